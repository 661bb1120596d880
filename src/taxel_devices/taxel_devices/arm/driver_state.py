"""The robot's state as `ur_robot_driver` reports it, and the checks of that state."""

from collections import deque
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from taxel_core import poses
from taxel_core.faults import Fault, FaultCode
from taxel_core.timing import NS_PER_S, Instant, StreamMonitor, to_ns
from taxel_devices.arm.kinematics import JOINTS, Kinematics

FORWARD_CONTROLLER = "forward_position_controller"


class SafetyMode(IntEnum):
    """The values of `ur_dashboard_msgs/SafetyMode` that Taxel distinguishes."""

    NORMAL = 1
    REDUCED = 2
    PROTECTIVE_STOP = 3
    SAFEGUARD_STOP = 5
    SYSTEM_EMERGENCY_STOP = 6
    ROBOT_EMERGENCY_STOP = 7


_OPERATIONAL_MODES = (SafetyMode.NORMAL, SafetyMode.REDUCED)
_STOP_DESCRIPTIONS: dict[int, str] = {
    SafetyMode.PROTECTIVE_STOP: "a protective stop",
    SafetyMode.SAFEGUARD_STOP: "a safeguard stop",
    SafetyMode.SYSTEM_EMERGENCY_STOP: "an emergency stop",
    SafetyMode.ROBOT_EMERGENCY_STOP: "an emergency stop",
}
# Command interfaces that move the arm without claiming a joint.
_NON_JOINT_MOTION_INTERFACES = ("trajectory_passthrough", "force_mode", "freedrive_mode", "motion_primitive")
_MAX_PLAUSIBLE_SPEED_RAD_PER_S = 2 * np.pi  # Twice the joints' maximum speed.
_JUMP_TOLERANCE_RAD = 0.01
_DUPLICATE_SOURCE_HOLD_NS = to_ns(1.0)
_REST_SAMPLE_COUNT = 25
_REST_TOLERANCE_RAD = 0.0005
_MIN_START_SPEED_SCALING_PERCENT = 90  # The forward controller ignores the scaling, so a slower arm lags its targets.
_MIN_RESET_INTERVAL_NS = to_ns(0.01)  # Jumps that are closer together alternate between two sources.
_TCP_TOLERANCE = (0.001, 0.01)  # m and rad.


def find_motion_controllers(
    controllers: Sequence[tuple[str, str, Sequence[str]]], joint_names: Sequence[str]
) -> tuple[str, ...] | None:
    """Select the active controllers that move this arm.

    Args:
        controllers: The name, the lifecycle state and the claimed interfaces of each loaded controller.
        joint_names: The arm's joints, including any prefix.

    Returns:
        Their names, or None if `FORWARD_CONTROLLER` is not loaded and configured.
    """
    if not any(name == FORWARD_CONTROLLER and state in ("active", "inactive") for name, state, _ in controllers):
        return None
    prefix = joint_names[0].removesuffix(JOINTS[0])
    motion_resources = {*joint_names, *(prefix + name for name in _NON_JOINT_MOTION_INTERFACES)}
    return tuple(
        name
        for name, state, interfaces in controllers
        if state == "active" and any(interface.partition("/")[0] in motion_resources for interface in interfaces)
    )


class DriverState:
    """The latest messages of the driver. The caller sets the last five attributes as their messages arrive.

    Args:
        kinematics: The arm's kinematics.
        tf_prefix: The prefix of the joint names.
        steady_timeout_s: See `StreamMonitor`.
        mock: Whether the driver runs mock hardware, which reports no program state, safety mode or TCP.
        is_simulated: Whether the arm is simulated. An isolated jump of its joints is then a reset of the simulator.

    Attributes:
        joints_rad: The joint angles, shape (6,).
        stamp_ns: The stamp of `joints_rad`.
        wrench: The wrench on the tool in the tool's frame, shape (6,).
        program_running: Whether the External Control program is running.
        speed_scaling_percent: The robot's speed scaling, which is 0 during a pause. None until it is received.
        safety_mode: A `SafetyMode` or another value of the message. None until it is received.
        tcp: The pose of the TCP that is configured on the pendant. None until it is received.
        controllers: The result of `find_motion_controllers`.
    """

    def __init__(
        self,
        kinematics: Kinematics,
        tf_prefix: str,
        steady_timeout_s: float,
        *,
        mock: bool = False,
        is_simulated: bool = False,
    ) -> None:
        self.kinematics = kinematics
        self.joint_names = [tf_prefix + name for name in JOINTS]
        self.mock = mock
        self.joints_rad = np.zeros(6)
        self.stamp_ns = 0
        self.wrench = np.zeros(6)
        self.program_running = mock
        self.speed_scaling_percent: float | None = None
        self.safety_mode: int | None = SafetyMode.NORMAL if mock else None
        self.tcp: np.ndarray | None = None
        self.controllers: tuple[str, ...] | None = None
        joints_name = f"the position of {self.joint_names[0]} and the arm's other joints"
        self._joints_monitor = StreamMonitor(joints_name, steady_timeout_s)
        self._wrench_monitor = StreamMonitor("the wrist wrench", steady_timeout_s)
        self._recent_joints_rad: deque[np.ndarray] = deque(maxlen=_REST_SAMPLE_COUNT)
        self._duplicate_source_ns = -_DUPLICATE_SOURCE_HOLD_NS  # When a second source was last detected.
        self._is_simulated = is_simulated
        self._last_reset_ns = 0

    def receive_joints(self, stamp_ns: int, names: Sequence[str], angles_rad: Sequence[float], steady_s: float) -> bool:
        """Process a `joint_states` message with its joints in any order. Return whether it updated `joints_rad`."""
        angle_by_name = dict(zip(names, angles_rad, strict=False))
        joints_rad = np.array([angle_by_name[name] for name in self.joint_names if name in angle_by_name])
        if not len(joints_rad) or not np.isfinite(joints_rad).all():
            return False
        # A second publisher appears as a subset of the joints, a stamp that does not advance, or a position jump.
        has_all_joints = len(joints_rad) == len(JOINTS)
        elapsed_s = (stamp_ns - self.stamp_ns) / NS_PER_S
        max_change_rad = _JUMP_TOLERANCE_RAD + _MAX_PLAUSIBLE_SPEED_RAD_PER_S * elapsed_s
        is_consistent = has_all_joints and elapsed_s > 0 and np.abs(joints_rad - self.joints_rad).max() < max_change_rad
        can_be_reset = self._is_simulated and stamp_ns - self._last_reset_ns >= _MIN_RESET_INTERVAL_NS
        if not is_consistent and has_all_joints and elapsed_s > 0 and can_be_reset:
            self._last_reset_ns = stamp_ns
            self._recent_joints_rad.clear()
        elif not is_consistent and self._recent_joints_rad:
            self._duplicate_source_ns = max(stamp_ns, self.stamp_ns)
        if has_all_joints:
            self.joints_rad = joints_rad
            self.stamp_ns = stamp_ns
            self._joints_monitor.update(stamp_ns, steady_s)
            self._recent_joints_rad.append(joints_rad)
        return has_all_joints

    def receive_wrench(self, stamp_ns: int, wrench: np.ndarray, steady_s: float) -> None:
        """Process a wrench. A non-finite one is ignored, except from mock hardware, where NaN is read as zero."""
        if self.mock or np.isfinite(wrench).all():
            self.wrench = np.nan_to_num(wrench) if self.mock else wrench
            self._wrench_monitor.update(stamp_ns, steady_s)

    def find_data_fault(self, now: Instant) -> Fault | None:
        """Return why the joint positions or the wrench are invalid, or None."""
        if abs(now.ros_ns - self._duplicate_source_ns) < _DUPLICATE_SOURCE_HOLD_NS:
            return Fault(
                FaultCode.DUPLICATE_SOURCE,
                "the arm's joints have two sources on joint_states; stop the one that is not ur_robot_driver",
            )
        return self._joints_monitor.find_fault(now) or self._wrench_monitor.find_fault(now)

    def find_stop_fault(self) -> Fault | None:
        """Return why the robot would not execute commands, or None."""
        if self.safety_mode is None:
            return Fault(FaultCode.SAFETY_STOP, "the robot's safety mode has not been received")
        if self.safety_mode not in _OPERATIONAL_MODES:
            description = _STOP_DESCRIPTIONS.get(self.safety_mode, f"safety mode {self.safety_mode}")
            return Fault(FaultCode.SAFETY_STOP, f"the robot is in {description}")
        if not self.program_running:
            message = "the robot's program is stopped; play External Control on the pendant"
            return Fault(FaultCode.PROGRAM_STOPPED, message)
        if self.speed_scaling_percent == 0 and not self.mock:
            return Fault(FaultCode.PROGRAM_STOPPED, "the robot's program is paused; press Play on the pendant")
        return None

    def find_takeover_fault(self) -> Fault | None:
        """Check the remaining preconditions of a motion. Call it only if `find_data_fault` returns None."""
        if self.controllers is None:
            message = f"{FORWARD_CONTROLLER} is not loaded, or the controller manager does not respond"
            return Fault(FaultCode.CONTROLLER_UNAVAILABLE, message)
        if np.ptp(self._recent_joints_rad, axis=0).max() > _REST_TOLERANCE_RAD:
            return Fault(FaultCode.DEVICE_BUSY, "the arm is still moving")
        return None if self.mock else self._find_speed_scaling_fault() or self._find_tcp_fault()

    def _find_speed_scaling_fault(self) -> Fault | None:
        if self.speed_scaling_percent is None:
            message = "the robot's speed scaling has not been received; is speed_scaling_state_broadcaster active?"
            return Fault(FaultCode.STALE_DATA, message)
        if not self.speed_scaling_percent >= _MIN_START_SPEED_SCALING_PERCENT:  # Also true for NaN.
            message = f"the robot runs at {self.speed_scaling_percent:.0f}% speed; set the pendant's slider to 100%"
            return Fault(FaultCode.SPEED_SCALED, message)
        return None

    def _find_tcp_fault(self) -> Fault | None:
        if self.tcp is None:
            return Fault(FaultCode.STALE_DATA, "the robot's TCP pose has not been received")
        tool_pose = self.kinematics.forward(self.joints_rad)
        errors = poses.compute_magnitudes(poses.compute_displacement(self.tcp, tool_pose))
        if (errors > _TCP_TOLERANCE).any():
            error_m, error_rad = errors
            expected_tcp = poses.to_vector(self.kinematics.tool).round(4).tolist()
            return Fault(
                FaultCode.TCP_MISMATCH,
                f"the robot's TCP is {1000 * error_m:.0f} mm and {np.degrees(error_rad):.0f}° from the tool centre; "
                f"set it to {expected_tcp} on the pendant, and pass this robot's own kinematics:=FILE",
            )
        return None
