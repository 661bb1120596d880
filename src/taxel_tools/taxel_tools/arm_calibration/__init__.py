"""Calibration by the arm, which presses the pads on a probe that is fixed to the table."""
