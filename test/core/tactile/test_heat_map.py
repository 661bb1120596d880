"""The heat map of a FlexiTac."""

import numpy as np
import pytest

from taxel_core.calibration import Calibration
from taxel_core.layout import FLEXITAC
from taxel_core.tactile.heat_map import compute_heat_map


def test_heat_map_is_taxel_force_normalized_to_fixed_range():
    calibration = Calibration.from_power_law(FLEXITAC, k_v=np.array([[2.0]]), m=0.5, sigma_mm=(1.0, 1.0))
    response = np.array([0, 51, 102, 204]) / calibration.beta[0, 0]  # 0, 1, 2 and 4 V.
    assert compute_heat_map(response, calibration) == pytest.approx([0, 0.25, 1, 1])
    assert compute_heat_map(response, calibration, (1, 5)) == pytest.approx([0, 0, 0, 0.75])
