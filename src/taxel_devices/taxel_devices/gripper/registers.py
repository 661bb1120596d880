"""The command and status registers of the 2F-85, and the interface of every transport to them.

The comments give the names that Robotiq's manual uses.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol, Self

from taxel_core.faults import Fault, FaultCode

FAULT_MASK = 0x0F  # gFLT. The upper bits of its byte belong to an optional controller.
_ACTIVATE_BIT = 0
_GO_BIT = 3
_ACTIVATION_STATE_SHIFT = 4
_OBJECT_STATUS_SHIFT = 6


class ActivationState(IntEnum):
    """gSTA."""

    RESET = 0
    ACTIVATING = 1
    READY = 3


class ObjectStatus(IntEnum):
    """gOBJ."""

    MOVING = 0
    CONTACT_OPENING = 1
    CONTACT_CLOSING = 2
    AT_TARGET = 3


class HardwareFault(IntEnum):
    """gFLT. The first two clear automatically."""

    OVERHEATED = 0x08
    NO_COMMUNICATION = 0x09
    UNDERVOLTAGE = 0x0A
    AUTO_RELEASE_ACTIVE = 0x0B
    INTERNAL_FAULT = 0x0C
    ACTIVATION_FAILED = 0x0D
    OVERCURRENT = 0x0E
    AUTO_RELEASE_COMPLETED = 0x0F


# The faults that prevent motion. NO_COMMUNICATION does not, because any request clears it.
FAULT_DESCRIPTIONS: dict[int, str] = {
    HardwareFault.OVERHEATED: "it is too hot",
    HardwareFault.UNDERVOLTAGE: "its supply voltage is too low",
    HardwareFault.AUTO_RELEASE_ACTIVE: "its emergency release is running",
    HardwareFault.INTERNAL_FAULT: "it has an internal fault",
    HardwareFault.ACTIVATION_FAILED: "its activation failed",
    HardwareFault.OVERCURRENT: "it drew too much current",
    HardwareFault.AUTO_RELEASE_COMPLETED: "its emergency release has run",
}
NOT_ACTIVATED_FAULT = Fault(
    FaultCode.GRIPPER_NOT_ACTIVATED,
    "the gripper is not activated; clear its fingers and run `taxel gripper activate`",
)


@dataclass(frozen=True)
class CommandRegisters:
    """The registers that are written to the gripper."""

    activate: bool = True  # rACT. Clearing it resets the gripper, which then drops any object.
    go: bool = False  # rGTO. Clearing it stops the fingers, which keep their grip.
    target_ticks: int = 0  # rPR
    speed: int = 0  # rSP
    current: int = 0  # rFR

    def to_bytes(self) -> bytes:
        """Encode the six register bytes."""
        flags = self.activate << _ACTIVATE_BIT | self.go << _GO_BIT
        return bytes([flags, 0, 0, self.target_ticks, self.speed, self.current])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Decode the six register bytes."""
        flags, _, _, target_ticks, speed, current = data
        return cls(
            activate=bool(flags >> _ACTIVATE_BIT & 1),
            go=bool(flags >> _GO_BIT & 1),
            target_ticks=target_ticks,
            speed=speed,
            current=current,
        )


@dataclass(frozen=True)
class StatusRegisters:
    """The registers that are read from the gripper. The enums do not cover every value, so the fields are ints."""

    activated: bool  # gACT
    go: bool  # gGTO
    activation_state: int  # gSTA. See `ActivationState`.
    object_status: int  # gOBJ. See `ObjectStatus`.
    fault: int  # gFLT. See `HardwareFault`.
    target_ticks: int  # gPR, the echo of rPR
    position_ticks: int  # gPO

    @property
    def is_ready(self) -> bool:
        """Whether the activation is complete."""
        return self.activated and self.activation_state == ActivationState.READY

    @property
    def is_stalled(self) -> bool:
        """Whether the gripper has detected an object while closing, and has stopped."""
        return self.go and self.object_status == ObjectStatus.CONTACT_CLOSING

    def to_bytes(self) -> bytes:
        """Encode the six register bytes."""
        flags = (
            self.activated << _ACTIVATE_BIT
            | self.go << _GO_BIT
            | self.activation_state << _ACTIVATION_STATE_SHIFT
            | self.object_status << _OBJECT_STATUS_SHIFT
        )
        return bytes([flags, 0, self.fault, self.target_ticks, self.position_ticks, 0])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Decode the six register bytes."""
        flags, _, fault_byte, target_ticks, position_ticks, _ = data
        return cls(
            activated=bool(flags >> _ACTIVATE_BIT & 1),
            go=bool(flags >> _GO_BIT & 1),
            activation_state=flags >> _ACTIVATION_STATE_SHIFT & 0b11,
            object_status=flags >> _OBJECT_STATUS_SHIFT,
            fault=fault_byte & FAULT_MASK,
            target_ticks=target_ticks,
            position_ticks=position_ticks,
        )

    @classmethod
    def from_values(cls, values: Iterable[int]) -> Self:
        """Decode one integer per register, in the order of the fields."""
        activated, go, activation_state, object_status, fault_byte, target_ticks, position_ticks = values
        return cls(
            activated=bool(activated),
            go=bool(go),
            activation_state=activation_state,
            object_status=object_status,
            fault=fault_byte & FAULT_MASK,
            target_ticks=target_ticks,
            position_ticks=position_ticks,
        )


class GripperLink(Protocol):
    """A transport to the gripper's registers."""

    def exchange(self, command: CommandRegisters | None) -> StatusRegisters:
        """Write `command` unless it is None, and read the status.

        Raises:
            LinkError: If there is no valid response. The link remains usable.
        """

    def close(self) -> None:
        """Close the connection without changing the gripper's state."""
