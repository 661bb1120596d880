"""Identification of a calibration from presses: screening, fitting, and validation of the result."""

from taxel_core.identification.tsf85_pipeline import Identification, calibrate, compute_rmse_counts, predict_counts

__all__ = ["Identification", "calibrate", "compute_rmse_counts", "predict_counts"]
