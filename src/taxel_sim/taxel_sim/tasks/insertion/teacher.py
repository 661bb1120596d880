"""The scripted teacher of `insertion`.

A policy could not imitate a teacher that moves straight to the hidden bore, so this one searches for it. Of the true
state it uses only what a policy can observe: the peg's pose in the hand, which the pads measure, and the pose of the
bore once the peg is in contact with it. It keeps no state, so its phase is a function of the current poses:

1. Hover. Move to the landing point, just above the face. Lean the peg so that its first corner (+x, +y), the leading
   corner, is the lowest. The phase ends when the hand has nearly reached that lean.
2. Search. Set the leading corner down and drag it diagonally towards +x and +y, then around a rounded square, until it
   drops into the mouth (`corner_in_mouth`).
3. Drag. Pull the leading corner into the bore's (+x, +y) corner. From the first wall on (`at_wall`), rotate the peg
   until it is square to the walls. At both walls (`at_two_walls`), reduce the lean.
4. Push. As the tip descends (`tip_in_bore`), straighten the peg and push it down and towards -x and -y. The remaining
   lean keeps the tip on those two walls, which have no ledges.

Translations are blended linearly between phases. The hand is under admittance control, so the teacher applies a force
by making the target lead the hand: 1 mm of lead is 1 N. Lengths are in millimetres, speeds are per policy step, and z
points down.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from taxel_core import poses
from taxel_core.hand import HandScales
from taxel_sim.hand.task import HandState
from taxel_sim.tasks.insertion.parts import TILT_RAD, PegAndBore

# A "ramp" is the pair of values at which a blending weight is 0 and 1.

# Phase conditions, in the fixture frame.
_CORNER_IN_MOUTH_DEPTH_MM = 0.7  # Of the leading corner.
_AT_WALL_MIN_OFFSET_MM = -6  # The tip's x or y exceeds this.
_AT_TWO_WALLS_MAX_OFFSET_MM = 2.5  # The tip's |x| and |y| are both below this.
_AT_TWO_WALLS_MAX_YAW_DEG = 5
_TIP_IN_BORE_DEPTH_MM = 1.5

# Rotation. A lean moves the peg's top by the same angle towards +x and towards +y.
_SEARCH_LEAN_DEG = 12.0
_AT_TWO_WALLS_LEAN_DEG = 8.0
_IN_BORE_LEAN_DEG = 1.5
_ROTATION_GAIN = 0.5
_IN_BORE_ROTATION_GAIN = 0.28
_IN_BORE_COMPLIANCE_GAINS = np.array([0.7, 0.7, 2.0])  # Rotate the target back towards the hand.

# Phase 1: hover.
LANDING_POINT_PEG_WIDTHS = -0.44  # The x and y of the landing point, from the start.
_HOVER_HEIGHT_MM = 5.0  # Of the tip, above its nominal start.
_HOVER_HORIZONTAL_GAIN = 0.5
_HOVER_MAX_HORIZONTAL_SPEED_MM = 1.4
_HOVER_VERTICAL_GAIN = 0.3
_HOVER_MAX_VERTICAL_SPEED_MM = 1
_HOVER_TO_SEARCH_LEAN_RAMP_DEG = (_SEARCH_LEAN_DEG - 5, _SEARCH_LEAN_DEG - 2)

# Phase 2: search. The loop is the rounded square (x⁴ + y⁴)^¼ = radius, centred on the landing point.
_LOOP_RADIUS_PEG_WIDTHS = 0.54
_LOOP_ENTRY_MARGINS_MM = (6, 2)  # Inside the loop: where the turn from the diagonal onto it starts and ends.
_LOOP_SATURATION_ERROR_MM = 4  # The radial error at which the radial correction equals the tangential speed.
_SEARCH_SPEED_MM = 1.8
_MAX_DESCENT_SPEED_MM = 1.5
_LANDED_LEAD_RAMP_MM = (1.5, 3.5)  # The corner has landed if the target leads the hand downwards by this much,
_LANDED_RADIUS_RAMP_MM = (2, 5)  # or if it is already this far from the landing point.
_MIN_NORM_MM3 = 1e-9

# Phases 3 and 4: proportional control of the lead, along the fixture's axes. The search uses the drag's z values.
_DRAG_LEAD_MM = np.array([4, 3.5, 5.5])
_DRAG_GAINS = np.array([0.3, 0.3, 0.5])
_PUSH_LEAD_MM = np.array([-3, -2.5, 10])
_PUSH_GAINS = np.array([0.25, 0.25, 0.28])
_DRAG_TO_PUSH_DEPTH_RAMP_MM = (1, 9)
# While dragging, the tip slides towards a wall that it has not reached, against the friction on the other wall.
_SLIDE_SPEED_MM = 0.8
_SLIDE_OFFSET_RAMP_MM = (0, -2)
_OVERSHOOT_OFFSET_RAMP_MM = (0.5, 1.5)  # Beyond the wall's position, the tip slides back instead.
_OVERSHOOT_SPEED_FACTOR = 2


@dataclass(frozen=True)
class InsertionProgress:
    """The conditions that select the teacher's phase. Each field has one row per environment.

    Attributes:
        corner_in_mouth: The peg's leading corner is below the face.
        at_wall: That corner is in the mouth, and near the +x or the +y wall.
        at_two_walls: That corner is in the mouth and at both walls, and the peg is about square to them.
        tip_in_bore: The centre of the peg's lower end is below the face.
        tip_mm: The position of that centre in the fixture frame, shape (n, 3).
        yaw_deg: The peg's rotation about the bore's axis.
    """

    corner_in_mouth: np.ndarray
    at_wall: np.ndarray
    at_two_walls: np.ndarray
    tip_in_bore: np.ndarray
    tip_mm: np.ndarray
    yaw_deg: np.ndarray

    @classmethod
    def from_state(cls, geometry: PegAndBore, state: HandState) -> Self:
        """Evaluate the conditions in the true state."""
        tip_pose = poses.inverse(state.fixture) @ geometry.compute_tip_pose(state.held)
        tip_mm = 1000 * tip_pose[:, :3, 3]
        corner_depth_mm = 1000 * geometry.compute_tip_corners_m(tip_pose)[:, 0, 2]
        yaw_rad = np.arctan2(tip_pose[:, 1, 0] - tip_pose[:, 0, 1], tip_pose[:, 0, 0] + tip_pose[:, 1, 1])
        yaw_deg = np.degrees(yaw_rad)

        corner_in_mouth = corner_depth_mm > _CORNER_IN_MOUTH_DEPTH_MM
        is_near_wall = tip_mm[:, :2].max(axis=1) > _AT_WALL_MIN_OFFSET_MM
        is_centred = np.abs(tip_mm[:, :2]).max(axis=1) < _AT_TWO_WALLS_MAX_OFFSET_MM
        is_square = np.abs(yaw_deg) < _AT_TWO_WALLS_MAX_YAW_DEG
        return cls(
            corner_in_mouth=corner_in_mouth,
            at_wall=corner_in_mouth & is_near_wall,
            at_two_walls=corner_in_mouth & is_centred & is_square,
            tip_in_bore=tip_mm[:, 2] > _TIP_IN_BORE_DEPTH_MM,
            tip_mm=tip_mm,
            yaw_deg=yaw_deg,
        )


def compute_teacher_action(geometry: PegAndBore, scales: HandScales, state: HandState) -> np.ndarray:
    """Return the teacher's action in units of `scales.step`, shape (n, 6). Each half has a norm of at most 1."""
    progress = InsertionProgress.from_state(geometry, state)
    tip_pose = geometry.compute_tip_pose(state.held)
    # Where the tip and the pivot would be if the hand were at the admittance's target.
    target_tip_pose = state.aim @ poses.inverse(state.hand) @ tip_pose
    target_pivot_m = (state.aim @ poses.shift(z_m=scales.pivot_m))[:, :3, 3]
    lead = poses.compute_displacement(tip_pose, target_tip_pose)
    lead_mm = 1000 * lead[:, :3]

    rotation_rad = _compute_rotation_rad(progress, state.fixture, tip_pose, lead_rad=lead[:, 3:])
    rotation_rad /= np.maximum(poses.compute_norm(rotation_rad) / scales.step[1], 1)

    # Phases 1 and 2.
    from_landing_mm = 1000 * target_pivot_m[:, :2] - LANDING_POINT_PEG_WIDTHS * geometry.peg_mm
    hover_mm = _compute_hover_step_mm(from_landing_mm, height_mm=1000 * (geometry.tip_m - target_tip_pose[:, 2, 3]))
    search_mm = _compute_search_step_mm(from_landing_mm, _LOOP_RADIUS_PEG_WIDTHS * geometry.peg_mm, lead_mm[:, 2])
    hand_lean_deg = -np.degrees(np.arcsin(state.aim[:, :1, 2]))  # Towards +x, which the grasp's tilt does not affect.
    search_weight = _compute_ramp(hand_lean_deg, *_HOVER_TO_SEARCH_LEAN_RAMP_DEG)
    above_face_mm = search_weight * search_mm + (1 - search_weight) * hover_mm

    # Phases 3 and 4. An action rotates about the pivot, so a translation is added to rotate about the true tip instead.
    pivot_correction_mm = 1000 * np.cross(rotation_rad, target_pivot_m - target_tip_pose[:, :3, 3])
    in_mouth_mm = _compute_wall_following_step_mm(progress, state.fixture, lead_mm) + pivot_correction_mm

    translation_mm = np.where(progress.corner_in_mouth[:, None], in_mouth_mm, above_face_mm)
    action = np.hstack([translation_mm / 1000, rotation_rad]) / np.repeat(scales.step, 3)
    return poses.limit_magnitudes(action, (1, 1))


def _compute_rotation_rad(
    progress: InsertionProgress, fixture_pose: np.ndarray, tip_pose: np.ndarray, lead_rad: np.ndarray
) -> np.ndarray:
    """Return the rotation (n, 3) of the target towards the lean of the current phase.

    The fixture's yaw is not observable until the peg is at a wall, so it is assumed to be zero until then. In the bore,
    the target complies with the rotation that the walls impose.
    """
    lean_deg = np.select(
        [progress.tip_in_bore, progress.at_two_walls], [_IN_BORE_LEAN_DEG, _AT_TWO_WALLS_LEAN_DEG], _SEARCH_LEAN_DEG
    )
    fixture_without_yaw = poses.from_vector([0, 0, 0, TILT_RAD, 0, 0])
    known_fixture_pose = np.where(progress.at_wall[:, None, None], fixture_pose, fixture_without_yaw)
    goal_pose = known_fixture_pose @ poses.from_vector(np.outer(np.radians(lean_deg), [0, 0, 0, 1, -1, 0]))
    error_rad = poses.compute_displacement(tip_pose, goal_pose)[:, 3:]

    tracking_rad = _ROTATION_GAIN * (error_rad - lead_rad)
    compliant_rad = _IN_BORE_ROTATION_GAIN * error_rad - _IN_BORE_COMPLIANCE_GAINS * lead_rad
    return np.where(progress.tip_in_bore[:, None], compliant_rad, tracking_rad)


def _compute_hover_step_mm(from_landing_mm: np.ndarray, height_mm: np.ndarray) -> np.ndarray:
    """Return the translation (n, 3) of phase 1, towards the hover height above the landing point."""
    horizontal_mm = -_HOVER_HORIZONTAL_GAIN * from_landing_mm
    down_mm = _HOVER_VERTICAL_GAIN * (height_mm - _HOVER_HEIGHT_MM)
    return np.column_stack(
        [
            horizontal_mm.clip(-_HOVER_MAX_HORIZONTAL_SPEED_MM, _HOVER_MAX_HORIZONTAL_SPEED_MM),
            down_mm.clip(-_HOVER_MAX_VERTICAL_SPEED_MM, _HOVER_MAX_VERTICAL_SPEED_MM),
        ]
    )


def _compute_search_step_mm(from_landing_mm: np.ndarray, loop_radius_mm: float, lead_z_mm: np.ndarray) -> np.ndarray:
    """Return the translation (n, 3) of phase 2.

    The path is a vector field of the position alone, so that a policy needs no memory to follow it.
    """
    radius_mm = np.linalg.norm(from_landing_mm, ord=4, axis=1, keepdims=True)
    outward = from_landing_mm**3 / (poses.compute_norm(from_landing_mm**3) + _MIN_NORM_MM3)  # Along ∇radius.
    tangent = outward[:, ::-1] * (-1, 1)
    radial_correction = ((loop_radius_mm - radius_mm) / _LOOP_SATURATION_ERROR_MM).clip(-1, 1)
    along_loop = tangent + outward * radial_correction
    along_diagonal = np.sqrt(0.5)  # The x and the y of a unit vector.
    entry_start_mm, entry_end_mm = (loop_radius_mm - margin_mm for margin_mm in _LOOP_ENTRY_MARGINS_MM)
    loop_weight = _compute_ramp(radius_mm, entry_start_mm, entry_end_mm)
    direction = loop_weight * along_loop + (1 - loop_weight) * along_diagonal

    landed_weight = np.maximum(
        _compute_ramp(lead_z_mm[:, None], *_LANDED_LEAD_RAMP_MM), _compute_ramp(radius_mm, *_LANDED_RADIUS_RAMP_MM)
    )
    horizontal_mm = landed_weight * _SEARCH_SPEED_MM * direction / poses.compute_norm(direction)
    down_mm = np.minimum(_DRAG_GAINS[2] * (_DRAG_LEAD_MM[2] - lead_z_mm), _MAX_DESCENT_SPEED_MM)
    slope_feedforward_mm = np.tan(TILT_RAD) * horizontal_mm[:, 1]
    return np.column_stack([horizontal_mm, down_mm + slope_feedforward_mm])


def _compute_wall_following_step_mm(
    progress: InsertionProgress, fixture_pose: np.ndarray, lead_mm: np.ndarray
) -> np.ndarray:
    """Return the translation (n, 3) of phases 3 and 4, which changes from dragging to pushing as the tip descends."""
    fixture_axes = fixture_pose[:, :3, :3]
    lead_in_fixture_mm = np.einsum("nji,nj->ni", fixture_axes, lead_mm)
    push_mm = _PUSH_GAINS * (_PUSH_LEAD_MM - lead_in_fixture_mm)
    drag_mm = _DRAG_GAINS * (_DRAG_LEAD_MM - lead_in_fixture_mm)

    offset_mm = progress.tip_mm[:, :2]
    slide_weight = _compute_ramp(offset_mm, *_SLIDE_OFFSET_RAMP_MM)
    overshoot_weight = _compute_ramp(offset_mm, *_OVERSHOOT_OFFSET_RAMP_MM)
    drag_mm[:, :2] += _SLIDE_SPEED_MM * (slide_weight - _OVERSHOOT_SPEED_FACTOR * overshoot_weight)

    push_weight = _compute_ramp(progress.tip_mm[:, 2:], *_DRAG_TO_PUSH_DEPTH_RAMP_MM)
    return np.einsum("nij,nj->ni", fixture_axes, push_weight * push_mm + (1 - push_weight) * drag_mm)


def _compute_ramp(values: np.ndarray, zero_at: float, one_at: float) -> np.ndarray:
    """Map `zero_at` to 0 and `one_at` to 1 linearly, and clip the result to [0, 1]."""
    return ((values - zero_at) / (one_at - zero_at)).clip(0, 1)
