"""The current request of a device node, its outcome, and the command streams that the node rejects."""

from dataclasses import dataclass
from typing import Self

from taxel_core.faults import Fault, FaultCode
from taxel_core.status import SHADOW_MODE_DETAIL, RunId
from taxel_core.timing import POLICY_PERIOD_S, to_ns

# One policy period, plus the time to compute and deliver the next command.
COMMAND_TIMEOUT_NS = to_ns(POLICY_PERIOD_S + 0.04)
_MAX_COMMAND_SKEW_NS = to_ns(POLICY_PERIOD_S)

OBJECT_LOST_FAULT = Fault(FaultCode.OBJECT_LOST, "the object was lost")
NON_FINITE_COMMAND_FAULT = Fault(FaultCode.NON_FINITE_COMMAND, "a command is not a finite number")


@dataclass(frozen=True)
class RequestOutcome:
    """The result of a request, as the node's status reports it."""

    succeeded: bool
    detail: str
    code: FaultCode | None = None

    @classmethod
    def from_fault(cls, fault: Fault) -> Self:
        """Create the outcome of a request that failed with `fault`."""
        return cls(succeeded=False, detail=fault.message, code=fault.code)


SHADOW_MODE_OUTCOME = RequestOutcome(succeeded=True, detail=SHADOW_MODE_DETAIL)
# A command stream normally ends by timing out, so this outcome is a success although it has a code.
COMMAND_TIMEOUT_OUTCOME = RequestOutcome(
    succeeded=True, detail="the command stream timed out; the grip is kept", code=FaultCode.COMMAND_TIMEOUT
)


class RequestTracker:
    """Tracks the current request, which is a service call or a command stream.

    After a fault, only a policy run that starts later is accepted. Streams of other programs are rejected until another
    request clears the fault.

    Attributes:
        name: The `frame_id` of the stream, or a unique name for the service call.
        outcome: None while the request is in progress.
        has_faulted: Whether a fault ended the request.
        now_ns: The ROS time of the last `update_time`.
    """

    def __init__(self) -> None:
        self.name = ""
        self.outcome: RequestOutcome | None = RequestOutcome(succeeded=True, detail="")
        self.has_faulted = False
        self.now_ns = 0
        self._request_count = 0
        self._min_run_start_ns: int | None = None  # Policy runs that started earlier are rejected.

    def update_time(self, now_ns: int) -> None:
        """Set the current time. The first call invalidates the runs that started before this node did."""
        self.now_ns = now_ns
        if self._min_run_start_ns is None:
            self._min_run_start_ns = now_ns

    def can_accept_command(self, run_name: str, stamp_ns: int) -> bool:
        """Return whether a command with this `frame_id` and stamp is from a valid stream, and is fresh."""
        run_id = RunId.from_frame_id(run_name)
        if run_id is None:
            is_invalidated = self.has_faulted
        else:
            is_invalidated = self._min_run_start_ns is None or run_id.start_ns < self._min_run_start_ns
        is_fresh = abs(self.now_ns - stamp_ns) <= _MAX_COMMAND_SKEW_NS
        return not is_invalidated and is_fresh

    def start_request(self, run_name: str | None = None, outcome: RequestOutcome | None = None) -> str:
        """Replace the current request, and return the name of the new one.

        Args:
            run_name: The `frame_id` of a command stream, or None for a service call.
            outcome: The outcome of a request that is complete immediately.
        """
        self._request_count += 1
        self.outcome = outcome
        self.has_faulted = False
        self.name = f"request {self._request_count} at {self.now_ns}" if run_name is None else run_name
        return self.name

    def fail_request(self, fault: Fault) -> None:
        """End the current request with `fault`, and invalidate all runs that have started."""
        self.outcome = RequestOutcome.from_fault(fault)
        self.has_faulted = True
        self.invalidate_runs()

    def invalidate_runs(self) -> None:
        """Reject all runs that have started, including the current one if its clock is ahead of this node's."""
        run_id = RunId.from_frame_id(self.name)
        run_start_ns = run_id.start_ns if run_id else 0
        self._min_run_start_ns = max(self.now_ns, run_start_ns) + 1
