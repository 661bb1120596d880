"""The admittance controller of the hand, shared by training and the `arm` node.

The commanded pose is a reference that ramps to the target within one policy period, plus a deflection d with

    D ḋ = W - K d - friction

where W is the wrench on the tool centre, K the stiffness and D the damping. The dry friction acts as a dead band: a
smaller wrench causes no motion.
"""

import math
from dataclasses import dataclass

import numpy as np

from taxel_core.poses import apply_displacement, compute_displacement, limit_magnitudes
from taxel_core.timing import POLICY_PERIOD_S

CYCLE_S = 0.004
CYCLES_PER_POLICY_STEP = round(POLICY_PERIOD_S / CYCLE_S)
MAX_LEAD = (0.025, math.radians(5))  # The maximum distance of the target from the commanded pose, in m and rad.
# The speed of the target, relative to the speed limit. At the default limit, a collision with 50 N/mm then stays under
# 60 N, although the arm follows its targets 24 ms late.
_TARGET_SPEED_FRACTION = 0.8
_SMOOTHING_TIME_S = 0.01  # The time constant of the low-pass filter that smooths the corners of the ramps.


@dataclass(frozen=True)
class Compliance:
    """The parameters of the admittance. Each is a pair of a linear and an angular value."""

    stiffness: tuple[float, float] = (1000.0, 20.0)  # N/m and Nm/rad.
    dead_band: tuple[float, float] = (3.0, 0.15)  # N and Nm.
    damping: tuple[float, float] = (800.0, 20.0)  # Ns/m and Nms/rad. Less makes a position-controlled arm chatter.
    max_speed: tuple[float, float] = (0.05, 0.5)  # m/s and rad/s.

    @property
    def max_target_step(self) -> np.ndarray:
        """The largest displacement of the target in one policy period, in m and rad."""
        return _TARGET_SPEED_FRACTION * POLICY_PERIOD_S * np.array(self.max_speed)

    def compute_deflection_rate(self, wrench: np.ndarray, deflection: np.ndarray) -> np.ndarray:
        """Return ḋ in m/s and rad/s, before the speed limit. All arrays have shape (..., 6)."""
        net_wrench = wrench - np.repeat(self.stiffness, 3) * deflection
        return (net_wrench - limit_magnitudes(net_wrench, self.dead_band)) / np.repeat(self.damping, 3)


class Admittance:
    """The admittance of a batch of tools. Wrenches and increments are expressed in the frame that the poses are in.

    Attributes:
        target: The poses that the tools converge to without contact, shape (tool_count, 4, 4).
        commanded: The poses of the last step, shape (tool_count, 4, 4).
    """

    def __init__(self, compliance: Compliance, tool_count: int) -> None:
        self.target = np.tile(np.eye(4), (tool_count, 1, 1))
        self.commanded = self.target.copy()
        self._stiffness = np.repeat(compliance.stiffness, 3)
        self._dead_band = np.array(compliance.dead_band)
        self._cycle_over_damping = CYCLE_S / np.repeat(compliance.damping, 3)
        self._max_target_step = compliance.max_target_step
        self._max_reference_step = compliance.max_target_step / CYCLES_PER_POLICY_STEP
        self._max_cycle_step = np.array(compliance.max_speed) * CYCLE_S
        self._ramp = np.zeros((tool_count, 6))  # From the target to the linear ramp.
        self._reference = np.zeros((tool_count, 6))  # From the target to the smoothed ramp.
        self._deflection = np.zeros((tool_count, 6))  # From the smoothed ramp to the commanded pose.
        self._remaining_cycles = np.ones((tool_count, 1))

    def reset(self, indices: np.ndarray | slice, poses: np.ndarray) -> None:
        """Set the target and commanded poses of the selected tools to `poses`, and zero their ramp and deflection."""
        self.target[indices] = poses
        self.commanded[indices] = poses
        self._ramp[indices] = 0
        self._reference[indices] = 0
        self._deflection[indices] = 0

    def move_target(self, increment: np.ndarray) -> None:
        """Displace the targets, within `Compliance.max_target_step` and `MAX_LEAD`, and start a new ramp.

        Args:
            increment: Translation in m and rotation vector in rad, shape (tool_count, 6).
        """
        requested_target = apply_displacement(self.target, limit_magnitudes(increment, self._max_target_step))
        lead = limit_magnitudes(compute_displacement(self.commanded, requested_target), MAX_LEAD)
        self.target = apply_displacement(self.commanded, lead)
        # Re-express the ramp relative to the new target, so that the commanded pose is continuous.
        offset = -lead - self._deflection - self._reference
        self._ramp += offset
        self._reference += offset
        self._remaining_cycles[:] = CYCLES_PER_POLICY_STEP

    def step(self, wrench: np.ndarray) -> np.ndarray:
        """Advance by `CYCLE_S`.

        Args:
            wrench: The force in N and torque in Nm on each tool, shape (tool_count, 6).

        Returns:
            The poses to command, shape (tool_count, 4, 4).
        """
        self._ramp -= self._ramp / self._remaining_cycles
        self._remaining_cycles = np.maximum(self._remaining_cycles - 1, 1)

        net_wrench = wrench - self._stiffness * self._deflection
        friction = limit_magnitudes(net_wrench, self._dead_band)
        deflection_step = (net_wrench - friction) * self._cycle_over_damping
        reference_step = (self._ramp - self._reference) * (CYCLE_S / _SMOOTHING_TIME_S)
        reference_step = limit_magnitudes(reference_step, self._max_reference_step)

        # The speed limit applies to the total motion and to the deflection. The reference takes up the difference.
        total_step = limit_magnitudes(deflection_step + reference_step, self._max_cycle_step)
        deflection_step = limit_magnitudes(deflection_step, self._max_cycle_step)
        self._deflection += deflection_step
        self._reference += total_step - deflection_step
        self.commanded = apply_displacement(self.target, self._reference + self._deflection)
        return self.commanded
