"""The 2F-85 through a third-party ROS driver. Messages are plain values here; `taxel_ros` converts and sends them."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from taxel_core.gripper_geometry import KNUCKLE_JOINT, to_knuckle_rad
from taxel_devices.gripper.ratings import FORCE_RANGE_N, REGISTER_MAX, SPEED_RANGE_MM_PER_S
from taxel_devices.gripper.registers import ActivationState, CommandRegisters, ObjectStatus, StatusRegisters
from taxel_devices.ports import LinkError

# In the order of the fields of `StatusRegisters`.
INPUT_FIELDS = ("g_act", "g_gto", "g_sta", "g_obj", "g_flt", "g_pr", "g_po")
_STATUS_TIMEOUT_S = 0.06
# Some drivers truncate to a register value and others round. With this offset, both give the same value.
_ROUNDING_OFFSET = 0.25


class DriverRelay(ABC):
    """A `GripperLink` to a driver that publishes its status periodically.

    Args:
        topic: The status topic, for error messages.
        send: Publishes a command, given the fields of its message.
        steady_s: The steady clock.
    """

    def __init__(
        self, topic: str, send: Callable[[dict[str, object]], None], steady_s: Callable[[], float] = time.monotonic
    ) -> None:
        self._topic = topic
        self._send = send
        self._steady_s = steady_s
        self._status: StatusRegisters | None = None
        self._status_time_s = 0.0

    def exchange(self, command: CommandRegisters | None) -> StatusRegisters:
        """See `GripperLink`."""
        if self._status is None or self._steady_s() - self._status_time_s > _STATUS_TIMEOUT_S:
            raise LinkError(f"the gripper's driver is not publishing on {self._topic}")
        if command is not None:
            self._send(self._convert_command(command, self._status))
        return self._status

    def close(self) -> None:  # noqa: B027
        """Do nothing, because the node owns the publishers and subscriptions."""

    def _store_status(self, status: StatusRegisters) -> None:
        self._status = status
        self._status_time_s = self._steady_s()

    @abstractmethod
    def _convert_command(self, command: CommandRegisters, status: StatusRegisters) -> dict[str, object]:
        """Return the fields of the driver's command message."""


class RegisterRelay(DriverRelay):
    """Uses the topics of `robotiq_2f_gripper_control`, which carry the raw registers."""

    def receive_status(self, fields: Mapping[str, int]) -> None:
        """Store the `INPUT_FIELDS` of a status message."""
        self._store_status(StatusRegisters.from_values(fields[name] for name in INPUT_FIELDS))

    def _convert_command(self, command: CommandRegisters, status: StatusRegisters) -> dict[str, object]:
        return {
            "r_act": int(command.activate),
            "r_gto": int(command.go),
            "r_atr": 0,
            "r_pr": command.target_ticks,
            "r_sp": command.speed,
            "r_fr": command.current,
        }


def get_joint_states_topic(action_name: str) -> str:
    """Return the joint state topic of the ros2_control node that serves `[NAMESPACE/]CONTROLLER/gripper_cmd`."""
    namespace_parts = action_name.split("/")[:-2]
    return "/".join([*namespace_parts, "joint_states"])


class ActionRelay(DriverRelay):
    """Uses the gripper action of ros2_control, which activates the gripper itself and reports only the position."""

    _go = False
    _target_ticks = 0

    def receive_position(self, position_ticks: int) -> None:
        """Store a position. The other registers are inferred from the last command."""
        status = StatusRegisters(
            activated=True,
            go=self._go,
            activation_state=ActivationState.READY,
            object_status=ObjectStatus.MOVING,
            fault=0,
            target_ticks=self._target_ticks,
            position_ticks=position_ticks,
        )
        self._store_status(status)

    def _convert_command(self, command: CommandRegisters, status: StatusRegisters) -> dict[str, object]:
        """Return the goal's `command`. The action has no stop, so a stop targets the current position."""
        self._go = command.go
        self._target_ticks = command.target_ticks if command.go else status.position_ticks
        return {
            "name": [KNUCKLE_JOINT],
            "position": [to_knuckle_rad(self._target_ticks + _ROUNDING_OFFSET)],
            "velocity": [(command.speed + _ROUNDING_OFFSET) / REGISTER_MAX * SPEED_RANGE_MM_PER_S[1] / 1000],
            "effort": [(command.current + _ROUNDING_OFFSET) / REGISTER_MAX * FORCE_RANGE_N[1]],
        }
