"""The life cycle of a policy run, for every type of policy: preconditions, step schedule and fault monitoring."""

import time
from abc import ABC, abstractmethod

import numpy as np
from msgspec.structs import replace

from taxel_core.errors import RequestRejectedError, TaxelError
from taxel_core.faults import Fault, FaultCode
from taxel_core.runtime.robot_state import RobotState
from taxel_core.status import ArmState, ArmStatus, Device, GripperStatus, PolicyStatus, RunId, RunState
from taxel_core.timing import Instant, to_ns

_MAX_UNACKNOWLEDGED_STEPS = 5  # After this many steps, each commanded device must report the run in its status.


class Supervisor(ABC):
    """The base class of the runners. It is initially stopped, and never restarts a run by itself.

    Attributes:
        commanded_devices: The nodes that a run sends commands to.
        mask: The tactile mask of the next step.
        status: The record for `policy/status`.
        due_ns: The next step uses the first sample stamped at or after this time. None while stopped.
    """

    commanded_devices: tuple[Device, ...]

    def __init__(self, robot_state: RobotState, mask: str) -> None:
        self.robot_state = robot_state
        self.mask = mask
        self.status = PolicyStatus(stopped_ns=time.time_ns())
        self.due_ns: int | None = None
        self._period_ns = 0
        self._step_count = 0
        self._gripper_request_at_start = ""
        self._acknowledged_devices: set[Device] = set()
        self._command_timeout_due_ns: int | None = None  # `due_ns` when a device first reported a command timeout.

    @property
    def is_running(self) -> bool:
        """Whether a run is in progress."""
        return self.due_ns is not None

    @abstractmethod
    def start(self, now: Instant, graph_fault: Fault | None, response: np.ndarray | None = None) -> str:
        """Start a run.

        Args:
            now: The current time.
            graph_fault: A fault that the node has found in the ROS graph, which prevents the start.
            response: The latest r. Only a `grasp-force` policy can start without it.

        Returns:
            A description of the run, for the service response.

        Raises:
            RequestRejectedError: The robot is not ready, or its state is outside the training distribution.
            IncompatiblePolicyError: The policy was trained for other pads or another robot.
        """

    def stop(self) -> None:
        """End any run at the user's request. The new `stopped_ns` also aborts a running script."""
        self.end_run(RunState.STOPPED)
        self.status = replace(self.status, stopped_ns=time.time_ns())

    def end_run(self, state: RunState, cause: str = "", code: FaultCode | None = None) -> None:
        """End the run, if one is in progress."""
        if self.is_running:
            self.due_ns = None
            self.status = replace(self.status, state=state, cause=cause, code=code)

    def find_start_fault(self, now: Instant) -> Fault | None:
        """Check the preconditions of any policy. The fault has the first code, and the messages of all that fail."""
        robot_state = self.robot_state
        candidates = [robot_state.find_fault(now), robot_state.tactile_status.fault]
        if robot_state.arm_status is not None and Device.ARM in self.commanded_devices and not self.is_running:
            candidates += _find_arm_start_faults(robot_state.arm_status)
        if robot_state.recorder_status is not None and not robot_state.recorder_status.bag:
            candidates.append(Fault(FaultCode.RECORDER_NOT_READY, "the recorder has not opened its bag"))
        faults = [fault for fault in candidates if fault is not None]
        if not faults:
            return None
        unique_messages = dict.fromkeys(fault.message for fault in faults)
        return Fault(faults[0].code, ". Also, ".join(unique_messages))

    def monitor(self, now: Instant, graph_fault: Fault | None = None) -> None:
        """End the run if there is a fault. Call this several times per policy period."""
        statuses = {device: self.robot_state.get_device_status(device) for device in self.commanded_devices}
        tracking = {device: status for device, status in statuses.items() if status.request == self.status.run}
        for status in tracking.values():
            is_cause_pending = self._is_waiting_for_tactile_data(status)
            if status.succeeded is False and not is_cause_pending:
                self._fail_run(status.detail, status.code)
                return

        preempted_devices = self._acknowledged_devices - tracking.keys()
        has_new_gripper_request = self.robot_state.gripper_status.request != self._gripper_request_at_start
        if Device.GRIPPER not in self.commanded_devices and has_new_gripper_request:
            preempted_devices.add(Device.GRIPPER)
        self._acknowledged_devices.update(tracking)
        unresponsive_devices = set(self.commanded_devices) - self._acknowledged_devices

        fault = graph_fault or self.robot_state.find_fault(now)
        if fault:
            self.end_run(RunState.FAULT, fault.message, fault.code)
        elif preempted_devices:
            cause = f"the {max(preempted_devices)} node received another request, or restarted"
            self.end_run(RunState.STOPPED, cause, FaultCode.PREEMPTED)
        elif unresponsive_devices and self._step_count > _MAX_UNACKNOWLEDGED_STEPS:
            cause = f"the {min(unresponsive_devices)} node does not accept the commands"
            self.end_run(RunState.FAULT, cause, FaultCode.TRACKING_FAILURE)

    def _is_waiting_for_tactile_data(self, status: ArmStatus | GripperStatus) -> bool:
        """Return whether a device's command timeout may be a consequence of missing tactile data.

        Without tactile data there are no commands, and a device times out before that data counts as stale. The
        timeout is reported only if the tactile data resumes. Otherwise the stale data is reported as the root cause.
        """
        if status.code != FaultCode.COMMAND_TIMEOUT:
            return False
        if self._command_timeout_due_ns is None:
            self._command_timeout_due_ns = self.due_ns
        return self.robot_state.tactile_stamp_ns < (self._command_timeout_due_ns or 0)

    def _prepare_start(self, now: Instant, graph_fault: Fault | None) -> None:
        """Raise `RequestRejectedError` unless a run can start, and discard the arm targets of the previous run."""
        if self.is_running:
            raise RequestRejectedError("the policy is already running", FaultCode.DEVICE_BUSY)
        fault = graph_fault or self.find_start_fault(now)
        if fault:
            raise RequestRejectedError.from_fault(fault)
        self.robot_state.target_poses.clear()

    def _check_start_distribution(self, fault: Fault | None) -> str:
        """Reject a start outside the training distribution, except in shadow mode, where nothing moves.

        Returns:
            A warning to append to the run's description. It is empty if there is no fault.
        """
        if fault is None:
            return ""
        if not self.robot_state.is_shadow_mode:
            raise RequestRejectedError.from_fault(fault)
        return f" (outside shadow mode, this start would be rejected: {fault})"

    def _begin_run(self, now: Instant, period_s: float, *, may_release: bool = False) -> None:
        self._period_ns = to_ns(period_s)
        self._step_count = 0
        self._acknowledged_devices = set()
        self._command_timeout_due_ns = None
        self._gripper_request_at_start = self.robot_state.gripper_status.request
        self.due_ns = self.robot_state.tactile_stamp_ns + self._period_ns
        run_id = RunId(now.ros_ns + 1, may_release)
        self.status = replace(self.status, state=RunState.RUNNING, cause="", code=None, run=run_id.to_frame_id())

    def _advance_schedule(self, stamp_ns: int) -> bool:
        """Count a step for the sample at `stamp_ns`. Returns False, and ends the run, if it is a period late."""
        assert self.due_ns is not None
        delay_ns = stamp_ns - self.due_ns
        if delay_ns >= self._period_ns:
            cause = f"the policy missed a step: it ran {delay_ns / 1e6:.0f} ms late"
            self.end_run(RunState.FAULT, cause, FaultCode.DEADLINE_MISSED)
            return False
        self.due_ns += self._period_ns
        self._step_count += 1
        return True

    def _fail_run(self, cause: str, code: FaultCode | None) -> None:
        self.end_run(RunState.DROPPED if code == FaultCode.OBJECT_LOST else RunState.FAULT, cause, code)

    def _end_run_with_error(self, error: TaxelError) -> None:
        self.end_run(RunState.FAULT, str(error), error.code or FaultCode.INFERENCE_FAILURE)


def _find_arm_start_faults(status: ArmStatus) -> list[Fault | None]:
    """Check that the arm is idle, can move and, unless in shadow mode, measures no load."""
    is_idle = status.state in (ArmState.IDLE, ArmState.FAULT)
    return [
        None if is_idle else Fault(FaultCode.DEVICE_BUSY, f"the arm is {status.state}"),
        status.start_fault,
        None if status.shadow else status.load_fault,
    ]
