"""The evidence that a peg is seated: its depth below the first contact, and a probing motion.

The hand's advance alone is no evidence, because the fixture's height is unknown. The depth distinguishes the floor
from the face and from a ledge. The probe distinguishes the bore from a surface beside the fixture, and it pushes a peg
that friction has stopped on to the floor.
"""

import math
from collections import deque
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from taxel_core import poses
from taxel_core.verification.measurement import HandMeasurement

_CONTACT_FORCE_N = 3.0  # The wrist's noise and drift are well below this.
_LOCATING_STEPS = 6

_PRESS_FORCE_N = 11.0  # As much as the policies press with.
_PRESS_GAIN_M_PER_N = 0.00008  # Per step. Twice as much oscillates, because of the admittance's damping.
_MIN_FINAL_FORCE_N = 7.0
_TWIST_STEP_RAD = math.radians(0.5)
_SETTLING_TWIST_STEP_RAD = math.radians(0.1)
_MAX_TWIST_RAD = math.radians(7)  # Of the hand. The bore's clearance and the pads' compliance allow up to 4°.
_WALL_FORCE_N = 10.0  # The couple of this force across the peg's width exceeds that of the friction on any surface.
_SETTLING_STEPS = 6
_MAX_SETTLING_ADVANCE_M = 0.0005  # A seated peg creeps in the pads.
_MAX_PROBE_STEPS = 35
_MAX_PROBE_ADVANCE_M = 0.012


def has_contact(measurement: HandMeasurement) -> bool:
    """Return whether the wrist measures a force against the fingers' direction."""
    return bool(-measurement.compute_wrench_at(measurement.tool_pose)[2] >= _CONTACT_FORCE_N)


class FaceLocator:
    """Locates a point on the fixture's face: where the measured force acts on the peg's end in its first contacts.

    Args:
        tip_in_pads: The pose (4, 4) of the peg's tip, relative to the pads' centre.
        width_m: The peg's width.
        wrench_offset: The measured wrench (6,) just before the first contact, which is the sensor's drift.
    """

    def __init__(self, tip_in_pads: np.ndarray, width_m: float, wrench_offset: np.ndarray) -> None:
        self._tip_in_pads = tip_in_pads
        self._half_width_m = width_m / 2
        self._wrench_offset = wrench_offset
        self._points_m: list[np.ndarray] = []
        self._weights: list[float] = []

    def update(self, measurement: HandMeasurement) -> None:
        """Process one policy step."""
        if len(self._points_m) == _LOCATING_STEPS or not has_contact(measurement):
            return
        tip_pose = measurement.pads_pose @ self._tip_in_pads
        wrench = replace(measurement, wrench=measurement.wrench - self._wrench_offset).compute_wrench_at(tip_pose)
        press_force_n = max(-wrench[2], _CONTACT_FORCE_N)
        point_m = (np.array([wrench[4], -wrench[3]]) / press_force_n).clip(-self._half_width_m, self._half_width_m)
        self._points_m.append(tip_pose[:3, 3] + tip_pose[:3, :2] @ point_m)
        self._weights.append(press_force_n**2)  # The inverse of the point's variance.

    def compute_depth_m(self, tip_pose: np.ndarray) -> float:
        """Return how far a tip is below the face, along its own axis. `update` must have processed a contact."""
        face_point_m = np.average(self._points_m, axis=0, weights=self._weights)
        return float((tip_pose[:3, 3] - face_point_m) @ tip_pose[:3, 2])


class _Phase(Enum):
    TWIST_POSITIVE = auto()
    TWIST_NEGATIVE = auto()
    SETTLE = auto()


class SeatingProbe:
    """Presses the peg along its axis, twists it each way until the walls resist, and waits until it is at rest.

    Args:
        measurement: The state at the start.
        tip_in_pads: The pose (4, 4) of the peg's tip, relative to the pads' centre.
        width_m: The peg's width.

    Attributes:
        is_finished: Whether the probe has ended.
        error_message: Why the peg is not seated, once the probe has ended. None if it is.
    """

    def __init__(self, measurement: HandMeasurement, tip_in_pads: np.ndarray, width_m: float) -> None:
        self.is_finished = False
        self.error_message: str | None = None
        self._tip_in_pads = tip_in_pads
        self._width_m = width_m
        self._wall_torque_nm = _WALL_FORCE_N * width_m
        self._base_to_initial_tip = poses.inverse(measurement.pads_pose @ tip_in_pads)
        self._phase = _Phase.TWIST_POSITIVE
        self._step_count = 0
        self._settling_samples: deque[tuple[float, float]] = deque(maxlen=_SETTLING_STEPS)  # Depth and force.

    def step(self, measurement: HandMeasurement) -> np.ndarray:
        """Process one policy step. Returns the displacement (6,) of the admittance's target."""
        tip_pose = measurement.pads_pose @ self._tip_in_pads
        *_, depth_m, _, _, twist_rad = poses.to_vector(self._base_to_initial_tip @ tip_pose)
        wrench = measurement.compute_wrench_at(tip_pose)
        press_force_n = -wrench[2]
        torque_nm = wrench[5]
        # One wall resists with a net force, whose lever is at most half the peg's diagonal. A bore needs none.
        lateral_torque_nm = np.linalg.norm(wrench[:2]) * self._width_m / math.sqrt(2)
        is_resisted = abs(torque_nm) - lateral_torque_nm > self._wall_torque_nm

        self._step_count += 1
        if self._step_count > _MAX_PROBE_STEPS or depth_m > _MAX_PROBE_ADVANCE_M:
            self._finish("the part does not come to rest against the floor")
        elif abs(twist_rad) > _MAX_TWIST_RAD:
            self._finish("no bore prevents the part from rotating")
        elif self._phase == _Phase.TWIST_POSITIVE and is_resisted and torque_nm < 0:
            self._phase = _Phase.TWIST_NEGATIVE
        elif self._phase == _Phase.TWIST_NEGATIVE and is_resisted and torque_nm > 0:
            self._phase = _Phase.SETTLE
        elif self._phase == _Phase.SETTLE:
            self._check_settled(depth_m, press_force_n)

        press_step_m = _PRESS_GAIN_M_PER_N * (_PRESS_FORCE_N - press_force_n)
        step_at_tip = poses.from_vector([0, 0, press_step_m, 0, 0, self._compute_twist_step_rad(torque_nm)])
        next_target_pose = tip_pose @ step_at_tip @ poses.inverse(tip_pose) @ measurement.target_pose
        return poses.compute_displacement(measurement.target_pose, next_target_pose)

    def _compute_twist_step_rad(self, torque_nm: float) -> float:
        """Return the target's rotation about the peg's axis. While settling, it relieves the torque."""
        if self._phase == _Phase.SETTLE:
            return _SETTLING_TWIST_STEP_RAD * float(np.clip(torque_nm / self._wall_torque_nm, -1, 1))
        return _TWIST_STEP_RAD if self._phase == _Phase.TWIST_POSITIVE else -_TWIST_STEP_RAD

    def _check_settled(self, depth_m: float, press_force_n: float) -> None:
        self._settling_samples.append((depth_m, press_force_n))
        depths_m, forces_n = np.transpose(self._settling_samples)
        is_at_rest = len(depths_m) == _SETTLING_STEPS and depths_m[-1] - depths_m[0] <= _MAX_SETTLING_ADVANCE_M
        if is_at_rest and forces_n.mean() >= _MIN_FINAL_FORCE_N:
            self._finish(None)

    def _finish(self, error_message: str | None) -> None:
        self.is_finished = True
        self.error_message = error_message
