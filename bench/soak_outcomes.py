"""The soak test's checks of the grip force and of the reported outcomes against the simulator's true state."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from geometry_msgs.msg import WrenchStamped

from taxel_core.faults import FaultCode
from taxel_core.status import ArmStatus, GripperStatus, PolicyStatus, RunState, is_policy_run
from taxel_core.timing import NS_PER_S, to_ns
from taxel_ros.sim.session import SimulationSession
from taxel_ros.transport import messages, topics
from taxel_ros.transport.latched import subscribe_record

# The peak force is at most the greater of this floor and the target plus this margin. On the soak's rigid part, that
# is tighter than the bound of two ticks' force.
_PEAK_FORCE_FLOOR_N = 20.0
_PEAK_FORCE_MARGIN_N = 10.0
_HELD_FORCE_N = 2.0
_CONTACT_FORCE_N = 0.1
_MAX_LOSS_DELAY_NS = to_ns(0.5)
_MIN_HOLD_DURATION_NS = to_ns(0.2)
_GRIP_TOLERANCE_N = 2.0  # Plus the fraction. This is the gripper's tolerance plus the error of the pads' estimate.
_GRIP_TOLERANCE_FRACTION = 0.2
_GOAL_TOLERANCE_M = 0.002
_TIMING_FAULT_CODES = (FaultCode.STALE_DATA, FaultCode.DEADLINE_MISSED, FaultCode.COMMAND_TIMEOUT)


@dataclass(frozen=True, kw_only=True)
class Activity:
    """What a round has requested.

    Attributes:
        name: A task of the policy, or `goto`, `grip` or `open`.
        target_force_n: The requested grip force, or None if the activity does not close the fingers.
        goal_position_m: The arm's goal, which only `goto` uses.
    """

    name: str
    target_force_n: float | None
    goal_position_m: list[float]


class OutcomeMonitor:
    """Checks each round's peak grip force, and each success, loss and timing fault that a node reports.

    Attributes:
        counts: The number of checked events, by type.
    """

    def __init__(self, session: SimulationSession) -> None:
        self.counts: Counter[str] = Counter()
        self._session = session
        self._client = client = session.client
        self._stamped_forces_n: list[tuple[int, float]] = []
        self._report_times_ns: dict[str, int] = {}  # When each type of report first arrived in this round.
        self._is_object_lost = False
        client.subscribe(WrenchStamped, topics.TRUE_FORCE, self._on_true_force)
        subscribe_record(client.node, topics.POLICY_STATUS, PolicyStatus, self._on_policy_status)
        subscribe_record(client.node, topics.GRIPPER_STATUS, GripperStatus, self._on_gripper_status)
        subscribe_record(client.node, topics.ARM_STATUS, ArmStatus, self._on_device_status)
        self._previous_requests = self._get_requests()

    def begin_round(self) -> None:
        """Discard the previous round. Call this just before the activity starts."""
        del self._stamped_forces_n[:-1]
        self._report_times_ns.clear()
        self._previous_requests = self._get_requests()

    def is_in_contact(self) -> bool:
        """Return whether the pads touch the part."""
        _, force_n = self._stamped_forces_n[-1]
        return force_n > _CONTACT_FORCE_N

    def find_force_errors(self, activity: Activity) -> list[str]:
        """Describe a peak force above the bound. Without a target, the force at the start takes its place."""
        forces_n = [force_n for _, force_n in self._stamped_forces_n]
        target_force_n = activity.target_force_n or forces_n[0]
        max_force_n = max(_PEAK_FORCE_FLOOR_N, target_force_n + _PEAK_FORCE_MARGIN_N)
        if max(forces_n) > _HELD_FORCE_N:
            self.counts["grasps" if activity.target_force_n else "held grips"] += 1
        if max(forces_n) <= max_force_n:
            return []
        return [f"the grip force peaked at {max(forces_n):.1f} N for a target of {target_force_n:.1f} N"]

    def find_outcome_errors(
        self, activity: Activity, request_name: str, fault_ns: int, *, was_object_removed: bool
    ) -> list[str]:
        """Describe the reports that contradict the true state.

        Args:
            activity: What the round has requested.
            request_name: The name that the arm or the gripper gave to that request.
            fault_ns: When the round's fault was injected.
            was_object_removed: Whether that fault removes the object.
        """
        errors = [self._check_run_success(), self._check_reported_loss(), self._check_timing_fault(fault_ns)]
        success_ns = self._report_times_ns.get(f"success of {request_name}")
        if success_ns and activity.name == "grip" and activity.target_force_n:
            errors.append(self._check_grip_success(activity.target_force_n, success_ns))
        if success_ns and activity.name == "goto":
            errors.append(self._check_motion_success(activity, success_ns))
        if was_object_removed and activity.name != "open":
            errors.append(self._check_true_loss(fault_ns))
        return [error for error in errors if error]

    def _check_run_success(self) -> str | None:
        report_ns = self._report_times_ns.get("run success")
        if report_ns is None:
            return None
        self.counts["run successes"] += 1
        truth = [truth for truth in self._session.ground_truths if truth["stamp_ns"] <= report_ns][-1]
        return None if truth["succeeded"] else f"the run succeeded with the true metrics {truth['metrics']}"

    def _check_grip_success(self, target_force_n: float, report_ns: int) -> str | None:
        self.counts["grip successes"] += 1
        errors_n = np.abs(self._get_forces_n(report_ns - _MIN_HOLD_DURATION_NS, report_ns) - target_force_n)
        if errors_n.min() <= _GRIP_TOLERANCE_N + _GRIP_TOLERANCE_FRACTION * target_force_n:
            return None
        return f"the grip succeeded {errors_n.min():.1f} N from its target of {target_force_n:.1f} N"

    def _check_motion_success(self, activity: Activity, report_ns: int) -> str | None:
        self.counts["motion successes"] += 1
        stamps_ns, hand_poses = self._session.get_true_hand_poses()
        distance_m = np.linalg.norm(hand_poses[stamps_ns <= report_ns][-1, :3, 3] - activity.goal_position_m)
        return None if distance_m <= _GOAL_TOLERANCE_M else f"goto succeeded {1000 * distance_m:.1f} mm from its goal"

    def _check_reported_loss(self) -> str | None:
        report_ns = self._report_times_ns.get("loss")
        if report_ns is None:
            return None
        self.counts["reported losses"] += 1
        min_force_n = self._get_forces_n(report_ns - _MAX_LOSS_DELAY_NS, report_ns).min(initial=np.inf)
        is_held = _HELD_FORCE_N < min_force_n < np.inf
        return f"the object was reported lost while it was held with {min_force_n:.1f} N" if is_held else None

    def _check_true_loss(self, fault_ns: int) -> str | None:
        """Check that an object which was held until `fault_ns` is reported lost, if it stays out of contact."""
        if self._get_forces_n(fault_ns - _MIN_HOLD_DURATION_NS, fault_ns).min() < _HELD_FORCE_N:
            return None
        later_forces_n = [(stamp_ns, force_n) for stamp_ns, force_n in self._stamped_forces_n if stamp_ns > fault_ns]
        loss_ns = next((stamp_ns for stamp_ns, force_n in later_forces_n if force_n < _CONTACT_FORCE_N), None)
        if loss_ns is None or self._get_forces_n(loss_ns, loss_ns + _MAX_LOSS_DELAY_NS).max() > _CONTACT_FORCE_N:
            return None
        self.counts["true losses"] += 1
        delay_ns = self._report_times_ns.get("loss", np.inf) - loss_ns
        return None if delay_ns <= _MAX_LOSS_DELAY_NS else f"the loss was reported after {delay_ns / NS_PER_S:.2f} s"

    def _check_timing_fault(self, fault_ns: int) -> str | None:
        is_spurious = self._report_times_ns.get("timing fault", fault_ns) < fault_ns
        return "the activity ended with a timing fault before any fault was injected" if is_spurious else None

    def _get_forces_n(self, start_ns: int, end_ns: int) -> np.ndarray:
        return np.array([force_n for stamp_ns, force_n in self._stamped_forces_n if start_ns <= stamp_ns <= end_ns])

    def _get_requests(self) -> tuple[str, ...]:
        return self._client.policy.run, self._client.gripper.request, self._client.arm.request

    def _record_report(self, report_type: str) -> None:
        self._report_times_ns.setdefault(report_type, self._client.get_time_ns())

    def _on_true_force(self, message: WrenchStamped) -> None:
        self._stamped_forces_n.append((messages.to_nanoseconds(message.header.stamp), message.wrench.force.z))

    def _on_policy_status(self, status: PolicyStatus) -> None:
        if status.run in self._previous_requests:
            return
        if status.state == RunState.SUCCEEDED:
            self._record_report("run success")
        elif status.state == RunState.DROPPED:
            self._record_report("loss")
        elif status.code in _TIMING_FAULT_CODES:
            self._record_report("timing fault")

    def _on_gripper_status(self, status: GripperStatus) -> None:
        if status.is_object_lost and not self._is_object_lost:
            self._record_report("loss")
        self._is_object_lost = status.is_object_lost
        self._on_device_status(status)

    def _on_device_status(self, status: ArmStatus | GripperStatus) -> None:
        if status.request in self._previous_requests:
            return
        is_stream_end = is_policy_run(status.request)  # The policy's status has the cause, if it is a fault.
        if status.succeeded:
            self._record_report(f"success of {status.request}")
        elif status.code in _TIMING_FAULT_CODES and not is_stream_end:
            self._record_report("timing fault")
