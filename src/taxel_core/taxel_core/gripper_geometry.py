"""Kinematics of the Robotiq 2F-85: from the position register to the knuckle angle, the opening and the pad poses.

A tick is one unit of the position register. Poses are in the gripper's base frame: z is the tool axis, towards the
fingertips, and the left finger is on +x. The tool centre has the same axes, and lies between the pads' centres at an
opening of 30 mm.
"""

import numpy as np
from numpy.typing import ArrayLike

BASE_FRAME = "robotiq_85_base_link"
ARM_FRAME = "base"
KNUCKLE_JOINT = "robotiq_85_left_knuckle_joint"

OPEN_TICK = 3
CLOSED_TICK = 230
MAX_LEAD_TICKS = 12  # The largest distance between a setpoint and the measured position.
RAD_PER_TICK = 0.7929 / (CLOSED_TICK - OPEN_TICK)
RIGID_N_PER_TICK = 9.5  # On a rigid object: two pads of 5e4 N/m in series, and 0.38 mm per tick.
MIN_GRIP_FORCE_N = 1.0  # The lowest force that counts as holding an object.
TOOL_CENTRE_M = 0.1453  # Along z.

_MAX_OPENING_MM = 85.0
_OPEN_PAD_Z_MM = 132.4
# The vector from the knuckle's axis to the fingertip's axis, with the fingers open.
_LINK_OUTWARD_MM = 37.15
_LINK_FORWARD_MM = 43.42


def to_knuckle_rad(tick: float) -> float:
    """Convert a value of the position register to the knuckle angle."""
    return (tick - OPEN_TICK) * RAD_PER_TICK


def to_nearest_tick(angle_rad: float) -> int:
    """Convert a knuckle angle to the nearest value of the position register."""
    return round(angle_rad / RAD_PER_TICK) + OPEN_TICK


def compute_opening_mm(ticks: ArrayLike) -> np.ndarray:
    """Return the distance between the pads' faces."""
    inward_mm, _ = _compute_fingertip_travel_mm(ticks)
    return _MAX_OPENING_MM - 2 * inward_mm


def compute_ticks_at_opening(opening_mm: ArrayLike) -> np.ndarray:
    """Invert `compute_opening_mm`. The result is not rounded."""
    outward_mm = _LINK_OUTWARD_MM - (_MAX_OPENING_MM - np.asarray(opening_mm)) / 2
    link_length_mm = np.hypot(_LINK_OUTWARD_MM, _LINK_FORWARD_MM)
    angle_rad = np.arccos(outward_mm / link_length_mm) - np.arctan2(_LINK_FORWARD_MM, _LINK_OUTWARD_MM)
    return OPEN_TICK + angle_rad / RAD_PER_TICK


def pad_poses(ticks: ArrayLike) -> np.ndarray:
    """Compute the poses of both pads in the gripper's base frame.

    Args:
        ticks: Values of the position register, of any shape (...).

    Returns:
        Shape (..., 2, 3, 3), left pad first. The rows of a pad are its centre in metres, its u axis and its v axis.
        u x v points towards the object.
    """
    half_opening_m = compute_opening_mm(ticks) / 2000
    _, forward_mm = _compute_fingertip_travel_mm(ticks)
    poses = np.zeros((*half_opening_m.shape, 2, 3, 3))
    poses[..., 0, 0] = half_opening_m[..., None] * [1, -1]
    poses[..., 0, 2] = (_OPEN_PAD_Z_MM + forward_mm[..., None]) / 1000
    poses[..., 1, 1] = [1, -1]
    poses[..., 2, 2] = -1
    return poses


def compute_pads_centre_pose(ticks: ArrayLike) -> np.ndarray:
    """Return the pose (..., 4, 4) of the midpoint between the pads' centres, in the tool centre's frame."""
    _, forward_mm = _compute_fingertip_travel_mm(ticks)
    offset_m = (_OPEN_PAD_Z_MM + forward_mm) / 1000 - TOOL_CENTRE_M
    pose = np.tile(np.eye(4), (*offset_m.shape, 1, 1))
    pose[..., 2, 3] = offset_m
    return pose


def compute_pad_poses_at_tool(tool_pose: np.ndarray, ticks: ArrayLike) -> np.ndarray:
    """Return `pad_poses` in the frame in which the tool centre has the pose `tool_pose` (..., 4, 4)."""
    poses = pad_poses(ticks) @ tool_pose[..., None, :3, :3].swapaxes(-1, -2)
    base_position_m = tool_pose[..., :3, 3] - TOOL_CENTRE_M * tool_pose[..., :3, 2]
    poses[..., 0, :] += base_position_m[..., None, :]
    return poses


def _compute_fingertip_travel_mm(ticks: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return a fingertip's inward and forward travel from the open position."""
    angle_rad = (np.asarray(ticks, dtype=float) - OPEN_TICK) * RAD_PER_TICK
    cosine = np.cos(angle_rad)
    sine = np.sin(angle_rad)
    inward_mm = _LINK_OUTWARD_MM * (1 - cosine) + _LINK_FORWARD_MM * sine
    forward_mm = _LINK_OUTWARD_MM * sine - _LINK_FORWARD_MM * (1 - cosine)
    return inward_mm, forward_mm
