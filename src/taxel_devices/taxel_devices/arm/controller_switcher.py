"""Activation of the forward position controller for a motion, and restoration of the previous controllers after it."""

from collections.abc import Callable, Sequence

from taxel_core.faults import Fault, FaultCode
from taxel_core.timing import to_ns
from taxel_devices.arm.driver_state import FORWARD_CONTROLLER, DriverState

# Sends an asynchronous request with the controllers to activate, and those to deactivate.
SwitchControllers = Callable[[Sequence[str], Sequence[str]], None]
_SWITCH_TIMEOUT_NS = to_ns(2.0)
_SETTLING_TIME_NS = to_ns(0.12)  # For the arm to reach its last target, which the restored controller then holds.


class ControllerSwitcher:
    """Switches to `FORWARD_CONTROLLER` while it is needed. Call `update` periodically."""

    def __init__(self, driver_state: DriverState, switch_controllers: SwitchControllers) -> None:
        self._driver_state = driver_state
        self._switch_controllers = switch_controllers
        self._previous_controllers: tuple[str, ...] | None = None  # None while there is nothing to restore.
        self._switch_requested_ns = 0
        self._last_needed_ns = 0
        self._is_activated = False
        self._is_restoring = False

    @property
    def is_engaged(self) -> bool:
        """True from the request for the forward controller until the previous controllers are restored."""
        return self._previous_controllers is not None

    @property
    def can_command(self) -> bool:
        """Whether the forward controller has been activated, and its deactivation has not been requested."""
        return self._is_activated and not self._is_restoring

    def update(self, now_ns: int, *, is_needed: bool) -> Fault | None:
        """Advance the switch. Return a fault if the forward controller is needed and cannot be kept active."""
        active_controllers = self._driver_state.controllers or ()
        is_forward_active = FORWARD_CONTROLLER in active_controllers
        has_timed_out = now_ns - self._switch_requested_ns > _SWITCH_TIMEOUT_NS
        if self._is_restoring:
            was_forward_active = self._previous_controllers == (FORWARD_CONTROLLER,)
            if not is_forward_active or was_forward_active:
                self._previous_controllers = None
                self._is_activated = False
                self._is_restoring = False
            elif has_timed_out:
                self.restore_controllers(now_ns)
        elif not is_needed:
            self._restore_when_settled(now_ns, is_switch_finished=is_forward_active or has_timed_out)
        elif self._previous_controllers is None:
            self._previous_controllers = active_controllers
            self._switch_requested_ns = now_ns
            self._last_needed_ns = now_ns
            if not is_forward_active:
                self._switch_controllers([FORWARD_CONTROLLER], active_controllers)
        elif is_forward_active:
            self._is_activated = True
            self._last_needed_ns = now_ns
        elif self._is_activated or has_timed_out:
            self._is_activated = False
            return Fault(FaultCode.CONTROLLER_UNAVAILABLE, f"{FORWARD_CONTROLLER} is inactive")
        return None

    def restore_controllers(self, now_ns: int) -> None:
        """Request the switch back to the previous controllers, if there was a switch."""
        if self._previous_controllers is None:
            return
        self._is_restoring = True
        self._switch_requested_ns = now_ns
        is_forward_active = FORWARD_CONTROLLER in (self._driver_state.controllers or ())
        if is_forward_active and FORWARD_CONTROLLER not in self._previous_controllers:
            self._switch_controllers(self._previous_controllers, [FORWARD_CONTROLLER])

    def _restore_when_settled(self, now_ns: int, *, is_switch_finished: bool) -> None:
        # When the program stops, the driver deactivates its controllers, and later reactivates the same ones. The
        # switch back must wait for that.
        is_suspended = self._is_activated and self._driver_state.find_stop_fault() is not None
        is_settled = now_ns - self._last_needed_ns >= _SETTLING_TIME_NS
        if is_suspended:
            self._switch_requested_ns = now_ns
        elif self.is_engaged and is_switch_finished and is_settled:
            self.restore_controllers(now_ns)
