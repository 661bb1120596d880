"""The paper's reference estimator for `alignment`: a line through the strongest taxel of each row."""

import numpy as np
from torch import Tensor

from taxel_core.layout import PadLayout

# A row whose peak is below this fraction of its pad's peak is beyond the cylinder's end, and is left out of the fit.
_MIN_ROW_PEAK_FRACTION = 0.3


class TaxelLineEstimator:
    """Estimates quantities that are linear in the two pads' lines, such as a cylinder's offset and tilt.

    The constructor calibrates the linear map by least squares.

    Args:
        layout: The pads' taxel grid.
        force_grids: F of the calibration grasps, shape (n, 2, rows, columns).
        true_values: The quantities to estimate in those grasps, shape (n, any).
    """

    def __init__(self, layout: PadLayout, force_grids: Tensor, true_values: np.ndarray) -> None:
        centres_mm = layout.compute_centres_mm().reshape(layout.rows, layout.columns, 2)
        self._column_u_mm = centres_mm[0, :, :1]
        self._row_v_mm = centres_mm[:, 0, 1]
        self._weights = np.linalg.lstsq(self._fit_lines(force_grids), true_values, rcond=None)[0]

    def estimate_values(self, force_grids: Tensor) -> np.ndarray:
        """Return the estimates (n, any) for F of shape (n, 2, rows, columns)."""
        return self._fit_lines(force_grids) @ self._weights

    def _fit_lines(self, force_grids: Tensor) -> np.ndarray:
        """Fit u = intercept + slope v on each pad. Returns both pads' coefficients and a constant, shape (n, 5)."""
        row_peaks, peak_columns = (values.numpy() for values in force_grids.max(dim=3))
        in_contact = row_peaks >= _MIN_ROW_PEAK_FRACTION * row_peaks.max(axis=2, keepdims=True)
        design = in_contact[..., None] * np.vander(self._row_v_mm, 2, increasing=True)
        coefficients = np.linalg.pinv(design) @ self._column_u_mm[peak_columns]
        grasp_count = len(force_grids)
        return np.column_stack([coefficients.reshape(grasp_count, 4), np.ones(grasp_count)])
