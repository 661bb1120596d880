"""The conversion of a response to a force per taxel and to a heat map, as in the Mission Mimosa article.

From an ADC value D:

    V = D / D_max x V_ref,    F = (V / K)^(1/m),    H = clip((F - F_min) / (F_max - F_min), 0, 1)

This is Eq. 1 with η = 1 and γ = m, in other units: r = (F / A)^m on a taxel of area A, and K = β V_ref / (D_max A^m).
"""

import math

import numpy as np

from taxel_core.calibration import Calibration


def compute_taxel_forces_n(response: np.ndarray, calibration: Calibration) -> np.ndarray:
    """Return F for each value of r. It assumes uniform pressure, so on a TSF-85 it underestimates a sharp contact."""
    taxel_area_mm2 = math.prod(calibration.layout.pitch_mm)
    return taxel_area_mm2 * np.maximum(response, 0) ** (1 / calibration.params.gamma)


def compute_heat_map(
    response: np.ndarray, calibration: Calibration, range_n: tuple[float, float] | None = None
) -> np.ndarray:
    """Compute H. The range is fixed rather than normalized per frame, so a higher force is always brighter.

    Args:
        response: r, of any shape.
        calibration: The pads' calibration.
        range_n: F_min and F_max. The default is from 0 to the sensor's `heat_range_n`.

    Returns:
        H in [0, 1] as float32, with the shape of `response`.
    """
    min_force_n, max_force_n = range_n or (0.0, calibration.grid.sensor.heat_range_n)
    if not 0 <= min_force_n < max_force_n:
        raise ValueError(f"range_n must satisfy 0 <= F_min < F_max, got {range_n}")
    forces_n = compute_taxel_forces_n(response, calibration)
    return ((forces_n - min_force_n) / (max_force_n - min_force_n)).clip(0, 1).astype(np.float32)
