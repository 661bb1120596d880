"""The inputs of `taxel calibrate`, the extraction of presses from them, and the calibration reports."""
