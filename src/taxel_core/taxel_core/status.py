"""The status records that the nodes publish as JSON in a `std_msgs/String`, and the identifier of a policy run.

Bags store these records, so the JSON keys and the enum values are a file format.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, Self

import msgspec
from msgspec import field
from msgspec.structs import replace

from taxel_core.faults import Fault, FaultCode

SHADOW_MODE_DETAIL = "nothing moved, because this run is in shadow mode"

_RUN_PREFIX = "run "
_RELEASE_SUFFIX = " that lets go"


class Device(StrEnum):
    """The nodes that a policy can command."""

    ARM = auto()
    GRIPPER = auto()


class GripperState(StrEnum):
    """The `state` of `gripper/status`."""

    UNREACHABLE = auto()
    INACTIVE = auto()
    ACTIVATING = auto()
    IDLE = auto()
    OPENING = auto()
    GRIPPING = auto()
    FOLLOWING = auto()  # Tracking a command stream.
    FAULT = auto()


class ArmState(StrEnum):
    """The `state` of `arm/status`."""

    IDLE = auto()
    MOVING = auto()
    FOLLOWING = auto()  # Tracking a command stream.
    FAULT = auto()


class RunState(StrEnum):
    """The `state` of `policy/status`: idle, running, or how the last run ended."""

    IDLE = auto()
    RUNNING = auto()
    SUCCEEDED = auto()  # The sensors confirm that the goal has been reached.
    UNVERIFIED = auto()  # The hand has come to rest, but the sensors do not confirm the goal. This is no success.
    TIMED_OUT = "timed out"
    DROPPED = auto()
    STOPPED = auto()
    FAULT = auto()


class JsonRecord(msgspec.Struct, frozen=True, kw_only=True):
    """An immutable record with a JSON encoding. Unknown keys are ignored when it is decoded."""

    def to_dict(self) -> dict[str, Any]:
        """Return the values by their stored keys. Nested values are not copied."""
        return dict(zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True))

    def to_json(self) -> str:
        """Encode the record. Unlike msgspec, the `json` module preserves NaN and infinity."""
        return json.dumps(self.to_dict(), default=str)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Decode values by their stored keys.

        Raises:
            ValueError: A required key is missing, or a value has the wrong type.
        """
        try:
            return msgspec.convert(values, cls)
        except msgspec.ValidationError as error:
            raise ValueError(f"invalid {cls.__name__}: {error}") from error

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Decode a JSON object. Raises `ValueError` if `text` is not valid JSON or not a record of this type."""
        return cls.from_dict(json.loads(text))


class _SingleFaultStatus(JsonRecord, frozen=True, kw_only=True):
    """A status that reports at most one fault."""

    error_message: str | None = field(default=None, name="problem")
    code: FaultCode | None = None

    @property
    def fault(self) -> Fault | None:
        """The reported fault, if any."""
        return _decode_fault(self.code, self.error_message)

    def with_fault(self, fault: Fault | None) -> Self:
        """Return a copy that reports `fault`."""
        code, message = _encode_fault(fault)
        return replace(self, error_message=message, code=code)


class TactileSource(_SingleFaultStatus, frozen=True, kw_only=True):
    """`tactile/source`: the pads that the counts come from."""

    port: str = ""
    firmware: str = ""
    serial_numbers: list[str] = field(default_factory=list)
    emulated: bool = False
    orientation: dict[str, Any] = field(default_factory=dict)


class TactileStatus(_SingleFaultStatus, frozen=True, kw_only=True):
    """`tactile/status`: how the response r is computed, and why it is unavailable or unreliable."""

    error_message: str | None = field(default="no status has been received from the response node", name="problem")
    calibration: dict[str, Any] | None = None  # The content of the calibration file.
    baseline_counts: list[float] | None = None
    baseline_stamp_ns: int = 0  # Of the first sample from which `baseline_counts` is subtracted.
    change_lag_s: float = 0.0
    baseline_count: int = field(default=0, name="baselines")  # Reveals a new baseline that equals the previous one.


class SimStatus(_SingleFaultStatus, frozen=True, kw_only=True):
    """`sim/status`."""

    real_parts: list[str] = field(default_factory=list)


class GripperStatus(JsonRecord, frozen=True, kw_only=True):
    """`gripper/status`."""

    state: GripperState = GripperState.UNREACHABLE
    detail: str = "no status has been received from the gripper node"  # A fault's message, or a request's result.
    request: str = ""  # The run or service call that `state` and `detail` refer to.
    succeeded: bool | None = None  # None while that request is in progress.
    is_open: bool = field(default=False, name="open")
    grip_limit_n: float = 0.0
    code: FaultCode | None = None  # Classifies `detail`.
    peak_force_n: float = 0.0  # The largest measured force since the last grip or command stream began.
    is_object_lost: bool = field(default=False, name="object_lost")  # Stays set until the next open or grip.

    @property
    def fault(self) -> Fault | None:
        """Why the gripper is unavailable, or the fault that ended its last request."""
        is_unavailable = self.state in (GripperState.UNREACHABLE, GripperState.INACTIVE, GripperState.FAULT)
        if self.code is None and not is_unavailable and self.succeeded is not False:
            return None
        return _decode_fault(self.code, self.detail or f"the gripper state is {self.state}")


class ArmStatus(JsonRecord, frozen=True, kw_only=True):
    """`arm/status`. `state`, `detail`, `request`, `succeeded` and `code` have the meaning of `GripperStatus`'s."""

    state: ArmState = ArmState.IDLE
    detail: str = ""
    request: str = ""
    succeeded: bool | None = None
    hardware_message: str | None = field(default=None, name="unfit")
    start_message: str | None = field(default="no status has been received from the arm node", name="problem")
    load_message: str | None = field(default=None, name="load")
    has_controller: bool = False  # True until the robot's original controller has been restored.
    shadow: bool = False
    code: FaultCode | None = None
    hardware_code: FaultCode | None = field(default=None, name="unfit_code")
    start_code: FaultCode | None = field(default=None, name="problem_code")
    load_code: FaultCode | None = None

    @property
    def fault(self) -> Fault | None:
        """The fault that ended the last request."""
        if self.code is None and self.state != ArmState.FAULT and self.succeeded is not False:
            return None
        return _decode_fault(self.code, self.detail or f"the arm state is {self.state}")

    @property
    def hardware_fault(self) -> Fault | None:
        """A fault of the robot itself, which ends any run."""
        return _decode_fault(self.hardware_code, self.hardware_message)

    @property
    def start_fault(self) -> Fault | None:
        """Why no motion can start."""
        return _decode_fault(self.start_code, self.start_message)

    @property
    def load_fault(self) -> Fault | None:
        """The non-zero wrist wrench of an arm at rest."""
        return _decode_fault(self.load_code, self.load_message)

    def with_faults(
        self, *, hardware: Fault | None = None, start: Fault | None = None, load: Fault | None = None
    ) -> Self:
        """Return a copy with this `hardware_fault`, `start_fault` and `load_fault`."""
        hardware_code, hardware_message = _encode_fault(hardware)
        start_code, start_message = _encode_fault(start)
        load_code, load_message = _encode_fault(load)
        return replace(
            self,
            hardware_code=hardware_code,
            hardware_message=hardware_message,
            start_code=start_code,
            start_message=start_message,
            load_code=load_code,
            load_message=load_message,
        )


class SkillStatus(JsonRecord, frozen=True, kw_only=True):
    """`skill/status`."""

    step: str = ""  # The script step that is running.
    started_ns: int = 0  # Wall-clock time of the node's start.


class RecorderStatus(JsonRecord, frozen=True, kw_only=True):
    """`recorder/status`."""

    bag: str = ""  # The bag directory, once recording has started.


class PolicyStatus(JsonRecord, frozen=True, kw_only=True):
    """`policy/status`."""

    state: RunState = RunState.IDLE
    cause: str = ""
    run: str = ""  # The `RunId`, formatted as a `frame_id`.
    task: str = ""
    model_sha256: str = ""
    start_pose: list[float] | None = None  # The tool centre's expected pose at the start of a run that has a target.
    start_grip_n: float | None = None  # The expected grip force at the start. None if the policy grips by itself.
    stopped_ns: int = 0  # Wall-clock time of the last `stop`, or of the node's start. A change aborts a script.
    code: FaultCode | None = None  # Classifies `cause`.

    @property
    def fault(self) -> Fault | None:
        """The fault that ended the last run."""
        if self.code is None and self.state not in (RunState.FAULT, RunState.DROPPED):
            return None
        return _decode_fault(self.code, self.cause or f"the policy state is {self.state}")


class PolicyStep(JsonRecord, frozen=True, kw_only=True):
    """`policy/step`: the input and the output of one policy step."""

    stamp_ns: int
    mask: str
    target_force_n: float
    reset: bool  # Whether the hidden state was cleared before this step.
    action: list[float]
    setpoint_ticks: int
    observation: dict[str, Any]
    task_frame: list[float] | None = None  # Only from a policy that moves the hand.
    twist: list[float] | None = None  # Only from a policy that moves the hand.
    is_probing: bool = field(default=False, name="probing")  # `twist` verifies the outcome, and ignores `action`.


@dataclass(frozen=True, slots=True)
class RunId:
    """Identifies a policy run in the `frame_id` of its commands.

    A device node uses it to distinguish a new `start` from a run that the node has already ended.

    Attributes:
        start_ns: ROS time of the run's start.
        may_release: Whether the run may open the fingers while they hold an object.
    """

    start_ns: int
    may_release: bool = False

    def to_frame_id(self) -> str:
        """Format the identifier as "run N" or "run N that lets go"."""
        suffix = _RELEASE_SUFFIX if self.may_release else ""
        return f"{_RUN_PREFIX}{self.start_ns}{suffix}"

    @classmethod
    def from_frame_id(cls, frame_id: str) -> Self | None:
        """Parse a command's `frame_id`. Returns None if the command is from another program."""
        if not frame_id.startswith(_RUN_PREFIX):
            return None
        digits = frame_id.removeprefix(_RUN_PREFIX).removesuffix(_RELEASE_SUFFIX)
        if not digits.isdecimal():
            return None
        return cls(int(digits), frame_id.endswith(_RELEASE_SUFFIX))


def is_policy_run(frame_id: str) -> bool:
    """Return whether commands with this `frame_id` belong to a policy run."""
    return RunId.from_frame_id(frame_id) is not None


def may_release_object(frame_id: str) -> bool:
    """Return whether a command stream may release a held object. Only policy runs are restricted."""
    run_id = RunId.from_frame_id(frame_id)
    return run_id is None or run_id.may_release


def _decode_fault(code: FaultCode | None, message: str | None) -> Fault | None:
    """Combine two fields into a fault. A default record and a record of version 0.2.0 have no code."""
    if not message:
        return None
    return Fault(code or FaultCode.NO_STATUS, message)


def _encode_fault(fault: Fault | None) -> tuple[FaultCode | None, str | None]:
    if fault is None:
        return None, None
    return fault.code, fault.message
