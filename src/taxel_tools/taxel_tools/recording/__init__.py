"""Recording of a running graph, with or without interactive guidance through a calibration protocol."""
