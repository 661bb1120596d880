"""Injection of typical field faults into the emulators of the pads and the gripper."""

from enum import StrEnum, auto

import numpy as np

from taxel_core.sensors import FLEXITAC_SENSOR, TSF85_SENSOR
from taxel_devices.gripper.emulation.emulator import GripperEmulator
from taxel_devices.gripper.emulation.servers import SerialLine
from taxel_devices.gripper.registers import HardwareFault
from taxel_devices.tactile.flexitac.protocol import MARKER
from taxel_devices.tactile.interface import TactileEmulator


class EmulatorFault(StrEnum):
    """The choices of `taxel emulate --fault`."""

    PAD_MISSING = auto()
    PAD_FROZEN = auto()
    SLOW_PACKETS = auto()
    SLOW_READINGS = auto()
    LOST_BYTES = auto()
    SILENT = auto()
    STREAM_STOPS = auto()
    REPLUG = auto()
    STUCK_HIGH = auto()
    DEAD_TAXEL = auto()
    FLICKER = auto()
    DRIFT = auto()
    FALSE_MARKER = auto()
    BOARD_RESETS = auto()
    GRIPPER_SLOW = auto()
    GRIPPER_LOCKED = auto()
    GRIPPER_HOT = auto()
    MODBUS_LOSS = auto()
    MODBUS_ECHO = auto()
    MODBUS_LATE = auto()

    @property
    def description(self) -> str:
        """The help text of the fault."""
        return _DESCRIPTIONS[self]

    @property
    def required_sensor(self) -> str | None:
        """The name of the only sensor that the fault applies to, or None if it applies to all."""
        return _REQUIRED_SENSORS.get(self)

    @property
    def needs_gripper(self) -> bool:
        """Whether the fault applies to the gripper."""
        return self in (EmulatorFault.GRIPPER_SLOW, EmulatorFault.GRIPPER_LOCKED, EmulatorFault.GRIPPER_HOT)

    @property
    def needs_modbus(self) -> bool:
        """Whether the fault applies to the gripper's serial line. Taxel tolerates each of these."""
        return self in (EmulatorFault.MODBUS_LOSS, EmulatorFault.MODBUS_ECHO, EmulatorFault.MODBUS_LATE)


_DESCRIPTIONS = {
    EmulatorFault.PAD_MISSING: "the right pad is unplugged",
    EmulatorFault.PAD_FROZEN: "the right pad repeats one reading",
    EmulatorFault.SLOW_PACKETS: "four of every five packets are dropped",
    EmulatorFault.SLOW_READINGS: "the taxels refresh at 20 Hz",
    EmulatorFault.LOST_BYTES: "one byte in 2000 is dropped",
    EmulatorFault.SILENT: "the device sends no data",
    EmulatorFault.STREAM_STOPS: "the stream stops in mid-packet every second, until the driver restarts it",
    EmulatorFault.REPLUG: "the device is unplugged for 0.5 s every 2 s",
    EmulatorFault.STUCK_HIGH: "one taxel is stuck high",
    EmulatorFault.DEAD_TAXEL: "one taxel reads zero",
    EmulatorFault.FLICKER: "one taxel has periodic spikes",
    EmulatorFault.DRIFT: "the readings drift up by 10 counts/s",
    EmulatorFault.FALSE_MARKER: "two FlexiTac taxels read as the frame marker, and one byte in 2000 is dropped",
    EmulatorFault.BOARD_RESETS: "a FlexiTac board resets in mid-frame every 4 s, and sends no data for 1 s",
    EmulatorFault.GRIPPER_SLOW: "the gripper takes 0.4 s to respond",
    EmulatorFault.GRIPPER_LOCKED: "the gripper stops moving and responding",
    EmulatorFault.GRIPPER_HOT: "the gripper reports that it is too hot",
    EmulatorFault.MODBUS_LOSS: "one of every four responses of the gripper is lost",
    EmulatorFault.MODBUS_ECHO: "the RS-485 adapter echoes each request",
    EmulatorFault.MODBUS_LATE: "the gripper's port connects 1 s after the first request, like the UR's tool port",
}
_REQUIRED_SENSORS: dict[EmulatorFault, str] = {
    EmulatorFault.PAD_FROZEN: TSF85_SENSOR.name,
    EmulatorFault.SLOW_PACKETS: TSF85_SENSOR.name,
    EmulatorFault.SLOW_READINGS: TSF85_SENSOR.name,
    EmulatorFault.STREAM_STOPS: TSF85_SENSOR.name,
    EmulatorFault.FALSE_MARKER: FLEXITAC_SENSOR.name,
    EmulatorFault.BOARD_RESETS: FLEXITAC_SENSOR.name,
}

_FAULTY_TAXEL = (0, 9)  # Finger and taxel index.
_FALSE_MARKER_TAXELS = slice(175, 177)
_MAX_COUNTS = 0xFFFF
_STUCK_HIGH_COUNTS = 30_000
_FLICKER_COUNTS = 400
_FLICKER_PERIOD_READINGS = 4
_SLOW_REFRESH_PERIOD_READINGS = 3
_SLOW_PACKET_PERIOD_MS = 5
_DRIFT_MS_PER_COUNT = 100
_SLOW_RESPONSE_S = 0.4
_RESPONSE_LOSS_PERIOD = 4
_CONNECTION_DELAY_S = 1.0
_REPLUG_PERIOD_MS = 2000
_UNPLUG_AT_MS = 1500
_STREAM_STOP_PERIOD_MS = 1000
_STREAM_STOP_AT_MS = 999
_TRUNCATED_PACKET_BYTES = 50
_BOARD_RESET_PERIOD_MS = 4000
_BOARD_RESET_AT_MS = 3000
_BOARD_TRUNCATE_AT_MS = 2986  # One frame period at 75 Hz before the reset.
_TRUNCATED_FRAME_BYTES = 200


def drop_random_bytes(data: bytes, rng: np.random.Generator, probability: float = 1 / 2000) -> bytes:
    """Drop each byte of `data` independently with `probability`."""
    return np.frombuffer(data, np.uint8)[rng.random(len(data)) >= probability].tobytes()


class FaultInjector:
    """Applies one fault to the emulators.

    Call `step` every millisecond, and pass the readings through `corrupt_counts` and the bytes through `corrupt_bytes`.

    Args:
        fault: The fault to inject, or None for none.
        start_ms: The emulator's uptime at which the fault starts.

    Attributes:
        gripper_line: Pass it to the gripper's `ModbusServer`.
    """

    def __init__(self, fault: EmulatorFault | None = None, start_ms: int = 0) -> None:
        self.gripper_line = SerialLine()
        self._fault = fault
        self._start_ms = start_ms
        self._elapsed_ms = -1  # Since the start of the fault. Negative before it.
        self._rng = np.random.default_rng(0)
        self._reading_count = 0
        self._previous_counts: np.ndarray | None = None

    @property
    def is_unplugged(self) -> bool:
        """Whether the ports of the pads should be closed now."""
        return self._is_active(EmulatorFault.REPLUG) and self._elapsed_ms % _REPLUG_PERIOD_MS >= _UNPLUG_AT_MS

    def step(self, uptime_ms: int, pads: TactileEmulator, gripper: GripperEmulator) -> None:
        """Advance to `uptime_ms`, and update the state of the emulators."""
        self._elapsed_ms = uptime_ms - self._start_ms
        pads.connected_fingers = [0] if self._is_active(EmulatorFault.PAD_MISSING) else [0, 1]
        if self.is_unplugged or self._is_stream_stop_phase(_STREAM_STOP_AT_MS):
            pads.stop_stream()
        gripper.response_delay_s = _SLOW_RESPONSE_S if self._is_active(EmulatorFault.GRIPPER_SLOW) else 0.0
        gripper.is_unresponsive = self._is_active(EmulatorFault.GRIPPER_LOCKED)
        if self._is_active(EmulatorFault.GRIPPER_HOT):
            gripper.fault = HardwareFault.OVERHEATED
        elif self._is_active(EmulatorFault.MODBUS_LOSS):
            self.gripper_line.response_loss_period = _RESPONSE_LOSS_PERIOD
        elif self._is_active(EmulatorFault.MODBUS_ECHO):
            self.gripper_line.has_echo = True
        elif self._is_active(EmulatorFault.MODBUS_LATE):
            self.gripper_line.connection_delay_s = _CONNECTION_DELAY_S

    def corrupt_counts(self, counts: np.ndarray) -> np.ndarray:
        """Apply the fault to a new reading of shape (fingers, taxels). `counts` may be modified in place."""
        self._reading_count += 1
        previous_counts = counts if self._previous_counts is None else self._previous_counts
        if self._is_active(EmulatorFault.SLOW_READINGS):
            if self._reading_count % _SLOW_REFRESH_PERIOD_READINGS != 0:
                counts = previous_counts
        elif self._is_active(EmulatorFault.PAD_FROZEN):
            counts[1] = previous_counts[1]
        elif self._is_active(EmulatorFault.DRIFT):
            counts = counts + self._elapsed_ms // _DRIFT_MS_PER_COUNT
        elif self._is_active(EmulatorFault.STUCK_HIGH):
            counts[_FAULTY_TAXEL] = _STUCK_HIGH_COUNTS
        elif self._is_active(EmulatorFault.DEAD_TAXEL):
            counts[_FAULTY_TAXEL] = 0
        elif self._is_active(EmulatorFault.FLICKER):
            if self._reading_count % _FLICKER_PERIOD_READINGS == 0:
                counts[_FAULTY_TAXEL] += _FLICKER_COUNTS
        elif self._is_active(EmulatorFault.FALSE_MARKER):
            counts[:, _FALSE_MARKER_TAXELS] = list(MARKER)
        self._previous_counts = counts
        return counts.clip(0, _MAX_COUNTS)

    def corrupt_bytes(self, data: bytes) -> bytes:
        """Apply the fault to the bytes that one port sends in the current millisecond."""
        if self._is_active(EmulatorFault.SILENT):
            return b""
        if self._is_active(EmulatorFault.SLOW_PACKETS) and self._elapsed_ms % _SLOW_PACKET_PERIOD_MS != 0:
            return b""
        if self._is_active(EmulatorFault.BOARD_RESETS):
            phase_ms = self._elapsed_ms % _BOARD_RESET_PERIOD_MS
            if phase_ms >= _BOARD_RESET_AT_MS:
                return b""
            if phase_ms >= _BOARD_TRUNCATE_AT_MS:
                return data[:_TRUNCATED_FRAME_BYTES]
        if self._is_active(EmulatorFault.LOST_BYTES) or self._is_active(EmulatorFault.FALSE_MARKER):
            return drop_random_bytes(data, self._rng)
        if self._is_stream_stop_phase(_STREAM_STOP_AT_MS - 1):
            return data[:_TRUNCATED_PACKET_BYTES]
        return data

    def _is_stream_stop_phase(self, phase_ms: int) -> bool:
        return self._is_active(EmulatorFault.STREAM_STOPS) and self._elapsed_ms % _STREAM_STOP_PERIOD_MS == phase_ms

    def _is_active(self, fault: EmulatorFault) -> bool:
        return self._fault == fault and self._elapsed_ms >= 0
