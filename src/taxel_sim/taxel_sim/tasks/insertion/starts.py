"""The initial conditions of `insertion`: above the fixture, as in every test episode, or part of the way in."""

import math
from dataclasses import replace
from enum import StrEnum

import numpy as np

from taxel_core import poses
from taxel_core.verification.shipped_tasks import GRIP_BELOW_TOP_MM
from taxel_sim.hand.world import Start
from taxel_sim.tasks.insertion.parts import TILT_RAD, PegAndBore


class StartGroup(StrEnum):
    """The values of `Start.group`, which set the range of the mouth's horizontal offset from the peg's tip."""

    NARROW = "narrow"
    WIDE = "wide"


GRIP_N = 20.0
MAX_MOUTH_OFFSETS_M = {StartGroup.NARROW: 0.005, StartGroup.WIDE: 0.025}  # Along x and along y.
_HEIGHT_RANGE_M = (0.005, 0.015)  # Of the tip above the mouth's centre.
_MIN_CLEARANCE_M = 0.0005  # Between the peg's lowest corner and the face.
_MAX_YAW_RAD = math.radians(15)
_PAD_FRICTION_RANGE = (0.6, 1.0)
_FIXTURE_FRICTION_RANGE = (0.33, 0.67)

_MAX_GRASP_TILT_RAD = math.radians(15)
_MAX_GRASP_SHIFT_M = 0.0025
# How far hard contact can displace the peg in the pads, in m and rad.
_MAX_GRASP_DISTURBANCE = np.array([0.0001, 0.001, 0.003, *np.radians([10, 1.5, 0.8])])

_NEAR_MOUTH_LEAN_RANGE_DEG = (6, 15)
_IN_BORE_OFFSET_FRACTION = 0.4  # Of the clearance. At 0.5 the peg would be in contact with the walls.
_IN_BORE_DEPTH_MARGIN_MM = 2  # From the mouth and from the floor.


def sample_start_above_fixture(
    geometry: PegAndBore, rng: np.random.Generator, group: StartGroup, disturbance_scale: float = 0.0
) -> Start:
    """Sample a start with the hand at the scene's origin, and the bore's mouth somewhere below the peg's tip.

    Args:
        geometry: The peg and the bore.
        rng: The source of randomness.
        group: Selects the range of the mouth's offset.
        disturbance_scale: From 0 to 1. At 1 the peg may also be displaced in the pads as far as hard contact can.
    """
    held_pose = _sample_held_pose(geometry, rng, disturbance_scale)
    fixture_pose = _sample_fixture_pose(geometry, rng, geometry.compute_tip_pose(held_pose), MAX_MOUTH_OFFSETS_M[group])
    return Start(
        held=held_pose,
        grip_n=GRIP_N,
        fixture=fixture_pose,
        pad_friction=rng.uniform(*_PAD_FRICTION_RANGE),
        fixture_friction=rng.uniform(*_FIXTURE_FRICTION_RANGE),
        group=group.value,
    )


def sample_start_near_mouth(geometry: PegAndBore, rng: np.random.Generator, start: Start) -> Start:
    """Move the hand of `start` so that the peg leans, with its lowest corner just above the mouth or the face."""
    offset_m = rng.uniform(-geometry.peg_mm, geometry.peg_mm / 5, 2) / 1000
    lean_rad = np.radians(rng.uniform(*_NEAR_MOUTH_LEAN_RANGE_DEG, 2))
    yaw_rad = rng.uniform(-_MAX_YAW_RAD, _MAX_YAW_RAD)
    tip_in_fixture = poses.from_vector([*offset_m, 0, lean_rad[0], -lean_rad[1], yaw_rad])
    tip_in_fixture[2, 3] -= _compute_lift_to_clear_m(geometry, tip_in_fixture)
    return _move_tip_to(geometry, start, tip_in_fixture)


def sample_start_in_bore(geometry: PegAndBore, rng: np.random.Generator, start: Start) -> Start:
    """Move the hand of `start` so that the peg is at a random depth, just clear of the two walls without ledges."""
    offset_m = (geometry.bore_mm - geometry.peg_mm) * _IN_BORE_OFFSET_FRACTION / 1000
    depth_mm = rng.uniform(_IN_BORE_DEPTH_MARGIN_MM, geometry.bore_depth_mm - _IN_BORE_DEPTH_MARGIN_MM)
    return _move_tip_to(geometry, start, poses.shift(-offset_m, -offset_m, depth_mm / 1000))


def _sample_held_pose(geometry: PegAndBore, rng: np.random.Generator, disturbance_scale: float) -> np.ndarray:
    """Sample the pose of the peg's centre relative to the pads' centre."""
    across_m, along_m = rng.uniform(-_MAX_GRASP_SHIFT_M, _MAX_GRASP_SHIFT_M, 2)
    tilt = poses.from_vector([0, 0, 0, rng.uniform(-_MAX_GRASP_TILT_RAD, _MAX_GRASP_TILT_RAD), 0, 0])
    disturbance = poses.from_vector(disturbance_scale * rng.uniform(-_MAX_GRASP_DISTURBANCE, _MAX_GRASP_DISTURBANCE))
    nominal_centre_m = (geometry.peg_length_mm / 2 - GRIP_BELOW_TOP_MM) / 1000
    return disturbance @ tilt @ poses.shift(0, across_m, along_m + nominal_centre_m)


def _sample_fixture_pose(
    geometry: PegAndBore, rng: np.random.Generator, tip_pose: np.ndarray, max_offset_m: float
) -> np.ndarray:
    """Sample the pose of a tilted fixture below `tip_pose`, and lower it if the peg would be in contact with it."""
    offset_m = rng.uniform(-max_offset_m, max_offset_m, 2)
    height_m = rng.uniform(*_HEIGHT_RANGE_M)
    yaw_rad = rng.uniform(-_MAX_YAW_RAD, _MAX_YAW_RAD)
    mouth_m = tip_pose[:3, 3] + [*offset_m, height_m]
    fixture_pose = poses.from_vector([*mouth_m, 0, 0, yaw_rad]) @ poses.from_vector([0, 0, 0, TILT_RAD, 0, 0])
    lift_m = _compute_lift_to_clear_m(geometry, poses.inverse(fixture_pose) @ tip_pose)
    fixture_pose[2, 3] += max(0, lift_m) / math.cos(TILT_RAD)
    return fixture_pose


def _move_tip_to(geometry: PegAndBore, start: Start, tip_in_fixture: np.ndarray) -> Start:
    tip_in_hand = geometry.compute_tip_pose(start.held)
    return replace(start, hand=start.fixture @ tip_in_fixture @ poses.inverse(tip_in_hand))


def _compute_lift_to_clear_m(geometry: PegAndBore, tip_in_fixture: np.ndarray) -> float:
    """Return how far the tip must rise along the bore's axis to have the minimum clearance. Negative if it has more."""
    return float(geometry.compute_tip_corners_m(tip_in_fixture)[:, 2].max()) + _MIN_CLEARANCE_M
