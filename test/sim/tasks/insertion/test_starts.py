"""The distribution of the test starts of `insertion`."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from taxel_core import poses
from taxel_sim.tasks.insertion import Insertion

SEED = 11
TIP_IN_PEG = poses.shift(z_m=0.04)
STARTS = [Insertion().numbered_start(SEED, number) for number in range(600)]
HELD_POSES = np.array([start.held for start in STARTS])
FIXTURE_POSES = np.array([start.fixture for start in STARTS])
TIP_TO_MOUTH_MM = 1000 * (FIXTURE_POSES - HELD_POSES @ TIP_IN_PEG)[:, :3, 3]


def assert_spans_range(values, half_width):
    assert -half_width <= values.min() < -0.97 * half_width
    assert 0.97 * half_width < values.max() <= half_width


def test_hand_starts_at_the_origin_with_the_nominal_grip():
    assert all((start.hand == np.eye(4)).all() and start.grip_n == 20 for start in STARTS)


def test_narrow_and_wide_starts_alternate():
    assert [start.group for start in STARTS] == ["narrow", "wide"] * 300
    assert_spans_range(TIP_TO_MOUTH_MM[::2, :2], 5)
    assert_spans_range(TIP_TO_MOUTH_MM[1::2, :2], 25)


def test_fixture_has_a_fixed_tilt_and_a_random_yaw():
    yaw_deg, pitch_deg, tilt_deg = Rotation.from_matrix(FIXTURE_POSES[:, :3, :3]).as_euler("ZYX", degrees=True).T
    assert tilt_deg == pytest.approx(10, abs=1e-9)
    assert pitch_deg == pytest.approx(0, abs=1e-9)
    assert_spans_range(yaw_deg, 15)


def test_grasp_errors_lie_in_the_pad_plane():
    rotation_deg = Rotation.from_matrix(HELD_POSES[:, :3, :3]).as_rotvec(degrees=True)
    nominal_pads_in_peg_mm = np.array([0, 0, -30])
    shift_mm = 1000 * np.linalg.inv(HELD_POSES)[:, :3, 3] - nominal_pads_in_peg_mm
    assert rotation_deg[:, 1:] == pytest.approx(0, abs=1e-9)
    assert shift_mm[:, 0] == pytest.approx(0, abs=1e-9)
    assert_spans_range(rotation_deg[:, 0], 15)
    assert_spans_range(shift_mm[:, 1:], 2.5)


def test_tip_starts_5_to_15_mm_above_the_mouth_unless_raised_to_clear_the_face():
    corners_in_peg = np.array([poses.shift(x_m, y_m, 0.04) for x_m in (-0.015, 0.015) for y_m in (-0.015, 0.015)])
    corners_in_fixture = np.linalg.inv(FIXTURE_POSES) @ HELD_POSES @ corners_in_peg[:, None]
    clearance_mm = -1000 * corners_in_fixture[..., 2, 3].max(axis=0)
    height_mm = TIP_TO_MOUTH_MM[:, 2]
    assert clearance_mm.min() > 0
    assert 5 <= height_mm.min() < 5.5
    assert 14.5 < height_mm[clearance_mm > 1].max() <= 15
