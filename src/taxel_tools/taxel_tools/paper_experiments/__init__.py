"""The experiments of sections V-B and V-C of the paper, run on the contacts of one calibration."""
