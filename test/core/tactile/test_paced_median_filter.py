"""The delay of the median filter for sensors without a fixed frame rate."""

import numpy as np
import pytest

from taxel_core.layout import FLEXITAC
from taxel_core.sensors import Grid
from taxel_core.tactile.filters import create_median_filter
from taxel_core.timing import NS_PER_S


@pytest.mark.parametrize(("rate_hz", "expected_delay_samples"), [(50, 1), (75, 1), (100, 2), (200, 5)])
def test_window_length_limits_step_delay_to_25_ms(rate_hz, expected_delay_samples):
    step_index = 30
    median_filter = create_median_filter(Grid(FLEXITAC))
    filtered = [
        median_filter.push(np.array([index >= step_index]), index * NS_PER_S // rate_hz)[0] for index in range(50)
    ]
    assert filtered.index(1) == step_index + expected_delay_samples
