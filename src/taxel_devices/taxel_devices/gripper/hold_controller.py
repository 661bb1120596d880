"""The approach-and-hold force controller of `taxel gripper grip`, which is also the policy's classical baseline."""

from taxel_core.gripper_geometry import CLOSED_TICK, MAX_LEAD_TICKS
from taxel_core.timing import to_ns
from taxel_devices.gripper.stiffness_estimator import StiffnessEstimator

_APPROACH_STEP_TICKS = 2
_MAX_STEP_TICKS = 5
_GAIN = 0.7  # The fraction of the position error per step. It is below 1 because the stiffness is only an estimate.
_HYSTERESIS_TICKS = 0.1
_FORCE_TOLERANCE_N = 0.5
_SETTLING_TIME_NS = to_ns(0.6)


class HoldController:
    """Closes until contact, then moves to the tick at which the stiffness estimate predicts the target force.

    Args:
        stiffness: The estimate, which the caller keeps up to date.
        position_ticks: The initial finger position.

    Attributes:
        is_settled: Whether the fingers are in contact, and the setpoint has been constant for `_SETTLING_TIME_NS`.
    """

    def __init__(self, stiffness: StiffnessEstimator, position_ticks: int) -> None:
        self.is_settled = False
        self._stiffness = stiffness
        self._setpoint_ticks = position_ticks
        self._last_change_ns = 0
        self._was_in_contact = False

    def step(self, now_ns: int, position_ticks: int, target_n: float) -> int:
        """Return the next setpoint in ticks. Call it once per policy period."""
        if not self._was_in_contact:
            self._setpoint_ticks = position_ticks  # The approach, not this controller, has positioned the fingers.
            self._last_change_ns = now_ns
        self._was_in_contact = self._stiffness.in_contact
        if not self._stiffness.in_contact:
            step_ticks = _APPROACH_STEP_TICKS
        elif self._stiffness.n_per_tick is None:
            step_ticks = self._compute_probing_step(target_n, position_ticks)
        else:
            step_ticks = self._compute_tracking_step(target_n)
        setpoint_ticks = min(self._setpoint_ticks + step_ticks, position_ticks + MAX_LEAD_TICKS, CLOSED_TICK)
        if setpoint_ticks != self._setpoint_ticks:
            self._setpoint_ticks = setpoint_ticks
            self._last_change_ns = now_ns
        self.is_settled = self._stiffness.in_contact and now_ns - self._last_change_ns >= _SETTLING_TIME_NS
        return setpoint_ticks

    def _compute_probing_step(self, target_n: float, position_ticks: int) -> int:
        """Return a step of at most one tick from rest, which measures an unknown stiffness."""
        error_n = target_n - self._stiffness.force_n
        is_moving = position_ticks != self._setpoint_ticks
        if is_moving or abs(error_n) < _FORCE_TOLERANCE_N:
            return 0
        if error_n > 0:
            return 1
        return max(-1, self._stiffness.compute_min_holding_tick() - position_ticks)

    def _compute_tracking_step(self, target_n: float) -> int:
        """Return a step towards the predicted tick of `target_n`. It never opens far enough to drop the object."""
        error_ticks = self._stiffness.predict_tick(target_n) - self._setpoint_ticks
        if abs(error_ticks) < 0.5 + _HYSTERESIS_TICKS:
            return 0
        step_ticks = min(max(round(_GAIN * abs(error_ticks)), 1), _MAX_STEP_TICKS)
        if error_ticks > 0:
            return step_ticks
        min_step_ticks = self._stiffness.compute_min_holding_tick() - self._setpoint_ticks
        return min(0, max(-step_ticks, min_step_ticks))
