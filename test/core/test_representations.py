"""The tactile representations G and C."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from taxel_core.gripper_geometry import pad_poses
from taxel_core.layout import TSF85
from taxel_core.representations import compute_taxel_positions_m, contact_change, fill_geometry, untouched_geometry

count_arrays = st.lists(st.floats(0, 4000), min_size=4, max_size=4).map(np.array)


def test_change_is_relative_difference_and_zero_below_noise_floor():
    change = contact_change(np.array([300.0, 0, 12, 13]), np.array([99.0, 199, 1, 0]), noise_counts=4.2)
    assert change == pytest.approx([201 / 400, -199 / 200, 0, 13 / 14])


@given(count_arrays, count_arrays)
def test_change_is_bounded_and_equal_in_numpy_and_torch(counts, previous_counts):
    change = contact_change(counts, previous_counts, 4.2)
    assert np.abs(change).max() <= 1
    assert contact_change(torch.tensor(counts), torch.tensor(previous_counts), 4.2).numpy() == pytest.approx(change)


def test_geometry_holds_taxel_coordinates_response_and_pad_pose():
    geometry = fill_geometry(untouched_geometry(TSF85, pad_poses(3)), np.arange(56.0))
    assert geometry[0] == pytest.approx([-0.75, -6 / 7, 0, 0, 0.0425, 0, 0.1324, 0, 1, 0, 0, 0, -1])
    assert geometry[28 + 4 * 6 + 2] == pytest.approx([0.25, 6 / 7, 1, 54, -0.0425, 0, 0.1324, 0, -1, 0, 0, 0, -1])


def test_row_zero_is_at_fingertip_and_opposite_columns_are_mirrored():
    left, right = compute_taxel_positions_m(TSF85, pad_poses(100)).reshape(2, 7, 4, 3)
    assert left[0, 0, 2] > left[6, 0, 2]
    assert left[..., 1:] == pytest.approx(right[:, ::-1, 1:])
