"""An emulated SO-101 for LeRobot's own driver: six STS3215 servos on a pseudo-terminal, and a camera."""

import json
import threading
import time
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from lerobot.cameras import CameraConfig

from taxel_devices.ports import Pty

JOINT_NAMES = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
CENTRE_TICKS = 2048
_MAX_TICKS = 4095
_MAX_SPEED_TICKS_PER_S = 3000
_STS3215_MODEL_NUMBER = 777
_HEADER = b"\xff\xff"
_PREFIX_SIZE = 4  # The header, the servo ID and the length of the remainder.


class Register(IntEnum):
    """Addresses in a servo's control table."""

    MODEL_NUMBER = 3
    MAX_POSITION = 11
    TORQUE_ENABLE = 40
    GOAL_POSITION = 42
    PRESENT_POSITION = 56


class Instruction(IntEnum):
    """Instructions of the Feetech protocol."""

    PING = 1
    READ = 2
    WRITE = 3
    SYNC_READ = 0x82
    SYNC_WRITE = 0x83


class ServoBusEmulator:
    """The servos of one arm. With torque enabled, a servo moves to its goal at its maximum speed.

    Attributes:
        port: The path of the pseudo-terminal.
        positions_ticks: The present positions. A test sets them to move an arm whose torque is disabled.
        goal_history: The goal positions after each synchronous write to them.
        on_update: A function that the emulator's thread calls in each cycle.
    """

    def __init__(self):
        self._pty = Pty()
        self._stop_event = threading.Event()
        self._control_tables = np.zeros((len(JOINT_NAMES), 256), np.uint8)
        self._get_register(Register.MODEL_NUMBER)[:] = _STS3215_MODEL_NUMBER
        self._get_register(Register.MAX_POSITION)[:] = _MAX_TICKS
        self._get_register(Register.GOAL_POSITION)[:] = CENTRE_TICKS
        self.port = self._pty.path
        self.positions_ticks = np.full(len(JOINT_NAMES), float(CENTRE_TICKS))
        self.goal_history = []
        self.on_update = lambda: None
        self._thread = threading.Thread(target=self._serve_requests, daemon=True)
        self._thread.start()

    @property
    def torque_enabled(self):
        """One boolean per servo."""
        return self._control_tables[:, Register.TORQUE_ENABLE].astype(bool)

    def create_arguments(self, role, calibration_directory):
        """Write a calibration file, and return the arguments that select this arm as the `robot` or the `teleop`."""
        limits = {"drive_mode": 0, "homing_offset": 0, "range_min": 0, "range_max": _MAX_TICKS}
        calibration = {name: {"id": servo_id} | limits for servo_id, name in enumerate(JOINT_NAMES, start=1)}
        (calibration_directory / "arm.json").write_text(json.dumps(calibration))
        device_type = {"robot": "so101_follower", "teleop": "so101_leader"}[role]
        options = {"type": device_type, "port": self.port, "id": "arm", "calibration_dir": calibration_directory}
        return [f"--{role}.{name}={value}" for name, value in options.items()]

    def close(self):
        self._stop_event.set()
        self._thread.join()
        self._pty.close()

    def _get_register(self, address):
        """Return a writable view of one 16-bit register of all servos."""
        return self._control_tables[:, address : address + 2].view("<u2")[:, 0]

    def _serve_requests(self):
        buffer = b""
        previous_time_s = time.monotonic()
        while not self._stop_event.is_set():
            buffer += self._pty.read(0.01)
            time_s = time.monotonic()
            self._move_servos(time_s - previous_time_s)
            previous_time_s = time_s
            buffer = self._process_packets(buffer)

    def _move_servos(self, elapsed_s):
        max_step_ticks = _MAX_SPEED_TICKS_PER_S * elapsed_s
        errors_ticks = self._get_register(Register.GOAL_POSITION) - self.positions_ticks
        self.positions_ticks += self.torque_enabled * errors_ticks.clip(-max_step_ticks, max_step_ticks)
        self.on_update()
        self._get_register(Register.PRESENT_POSITION)[:] = self.positions_ticks.round()

    def _process_packets(self, buffer):
        """Execute the complete packets in `buffer`, and return the remaining bytes."""
        while len(buffer) >= _PREFIX_SIZE:
            packet_size = _PREFIX_SIZE + buffer[3]
            if len(buffer) < packet_size:
                break
            packet = buffer[:packet_size]
            buffer = buffer[packet_size:]
            assert packet.startswith(_HEADER)
            assert sum(packet[2:]) % 256 == 255
            self._execute_instruction(servo_id=packet[2], instruction=packet[4], parameters=list(packet[5:-1]))
        return buffer

    def _execute_instruction(self, servo_id, instruction, parameters):
        if instruction == Instruction.SYNC_WRITE:
            address, size, *rows = parameters
            for target_id, *data in np.reshape(rows, (-1, 1 + size)):
                self._control_tables[target_id - 1, address : address + size] = data
            if address == Register.GOAL_POSITION:
                self.goal_history.append(self._get_register(Register.GOAL_POSITION).astype(int))
        elif instruction in (Instruction.READ, Instruction.SYNC_READ):
            address, size, *target_ids = parameters
            for target_id in target_ids or [servo_id]:
                self._send_status(target_id, self._control_tables[target_id - 1, address : address + size].tolist())
        else:
            assert instruction in (Instruction.PING, Instruction.WRITE)
            if parameters:
                address, *data = parameters
                self._control_tables[servo_id - 1, address : address + len(data)] = data
            self._send_status(servo_id, [])

    def _send_status(self, servo_id, data):
        body = [servo_id, len(data) + 2, 0, *data]
        checksum = ~sum(body) % 256
        self._pty.write(_HEADER + bytes([*body, checksum]))


@CameraConfig.register_subclass("grey")
@dataclass
class GreyCameraConfig(CameraConfig):
    """LeRobot finds `GreyCamera` by the name of this class."""


class GreyCamera:
    """A camera whose constant image has no information about the contact."""

    def __init__(self, config):
        self.height = config.height
        self.width = config.width
        self.is_connected = False

    def connect(self):
        self.is_connected = True

    def read_latest(self):
        return np.full((self.height, self.width, 3), 128, np.uint8)

    def disconnect(self):
        self.is_connected = False
