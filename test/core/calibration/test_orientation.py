"""The mapping from the device's taxel order to the pad frames."""

import numpy as np

from taxel_core.calibration import Orientation
from taxel_core.layout import TSF85


def test_device_indices_swap_fingers_and_flip_each_pad():
    orientation = Orientation(left_finger=1, flip_rows=(True, False), flip_columns=(False, True))
    indices = orientation.compute_device_indices(TSF85)
    assert indices[:4].tolist() == [52, 53, 54, 55]
    assert indices[28:32].tolist() == [3, 2, 1, 0]
    assert np.sort(indices).tolist() == list(range(56))
