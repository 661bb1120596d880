"""Ends a run that has nothing between its fingers, whatever the mask and even if no device node reports a loss."""

import numpy as np

from taxel_core.calibration import Calibration
from taxel_core.faults import Fault, FaultCode
from taxel_core.force import CONTACT_THRESHOLD_N, ForceEstimator, apply_noise_gate
from taxel_core.gripper_geometry import MIN_GRIP_FORCE_N
from taxel_core.timing import to_ns

HOLD_TIMEOUT_S = 0.2  # For a policy that moves the hand with a part in it.
GRIP_TIMEOUT_S = 2.0  # For a policy that closes the fingers itself, and may briefly back off from a rigid object.


class GripWatchdog:
    """Detects that, for `timeout_s`, neither pad has had contact and the fingers have closed no further."""

    def __init__(self, calibration: Calibration, timeout_s: float) -> None:
        self._calibration = calibration
        self._force_estimator = ForceEstimator(calibration.layout, calibration.params)
        self._timeout_s = timeout_s
        self._has_held = False
        self._max_position_ticks = -1  # Since the last contact.
        self._deadline_ns = 0

    def update(self, stamp_ns: int, response: np.ndarray, position_ticks: int) -> Fault | None:
        """Process r of a policy step. Returns `OBJECT_LOST`, or `NO_OBJECT` if the pads have never held anything."""
        forces_n = self._force_estimator.force_n(apply_noise_gate(response.reshape(2, -1), self._calibration))
        self._has_held = self._has_held or forces_n.mean() >= MIN_GRIP_FORCE_N
        if forces_n.max() >= CONTACT_THRESHOLD_N or position_ticks > self._max_position_ticks:
            self._max_position_ticks = position_ticks
            self._deadline_ns = stamp_ns + to_ns(self._timeout_s)
        if stamp_ns < self._deadline_ns:
            return None
        if self._has_held:
            return Fault(FaultCode.OBJECT_LOST, f"the pads have had no contact for {self._timeout_s:g} s")
        return Fault(FaultCode.NO_OBJECT, f"the fingers have been empty and at rest for {self._timeout_s:g} s")
