"""The kinematics of the 2F-85."""

import pytest

from taxel_core.gripper_geometry import (
    compute_opening_mm,
    compute_ticks_at_opening,
    pad_poses,
    to_knuckle_rad,
    to_nearest_tick,
)

TICKS = [3, 60, 117, 173, 230]


def test_linkage_matches_vendor_robot_description():
    forward_travel_mm = 1000 * pad_poses(TICKS)[:, 0, 0, 2] - 132.4
    assert compute_opening_mm(TICKS) == pytest.approx([85, 66.4, 45.5, 23.7, 1.0], abs=0.06)
    assert forward_travel_mm == pytest.approx([0, 6.5, 11.0, 13.4, 13.5], abs=0.06)


def test_ticks_round_trip_through_opening():
    assert compute_ticks_at_opening(compute_opening_mm(TICKS)) == pytest.approx(TICKS)


def test_ticks_round_trip_through_knuckle_angle():
    assert [to_nearest_tick(to_knuckle_rad(tick)) for tick in range(256)] == list(range(256))
