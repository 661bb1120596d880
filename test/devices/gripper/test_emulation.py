"""The gripper emulator and its servers, against vendor examples, pymodbus and Taxel's own links."""

import socket
import threading
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymodbus.client import ModbusSerialClient

from taxel_devices.gripper.emulation.emulator import GripperEmulator
from taxel_devices.gripper.emulation.motor import GripperMotor
from taxel_devices.gripper.emulation.servers import ModbusServer, UrcapServer
from taxel_devices.gripper.registers import ActivationState, CommandRegisters, ObjectStatus, StatusRegisters
from taxel_devices.gripper.transports.modbus import ModbusLink
from taxel_devices.gripper.transports.urcap import UrcapLink
from taxel_devices.ports import LinkError, Pty

pytestmark = pytest.mark.wall_clock

STEP_S = 0.004
VENDOR_WRITE_FRAME = bytes.fromhex("09 10 03 E8 00 03 06 09 00 00 00 FF FF 72 19")


@pytest.fixture
def motor():
    return GripperMotor(1, STEP_S)


def run_emulator(emulator, motor, duration_s, force_n=0.0):
    for _ in range(round(duration_s / motor.step_s)):
        emulator.step()
        motor.step(np.array([force_n]))


def test_emulator_executes_vendor_example_write(motor):
    emulator = GripperEmulator(motor, activated=True)
    assert emulator.handle_modbus_frame(VENDOR_WRITE_FRAME).hex(" ") == "09 10 03 e8 00 03 01 30"
    assert emulator.command == CommandRegisters(go=True, target_ticks=0, speed=255, current=255)


def test_emulator_ignores_frame_with_invalid_crc(motor):
    emulator = GripperEmulator(motor, activated=True)
    assert emulator.handle_modbus_frame(VENDOR_WRITE_FRAME[:-1] + b"\0") == b""


@given(st.binary(max_size=24))
def test_garbage_does_not_change_command_registers(garbage):
    emulator = GripperEmulator(GripperMotor(1, STEP_S), activated=True)
    emulator.handle_modbus_frame(garbage)
    assert emulator.handle_urcap_line(garbage) == b"?\n"
    assert emulator.command == CommandRegisters()


def test_pymodbus_activates_and_moves_emulator(motor):
    emulator = GripperEmulator(motor, activated=False)
    with (
        closing(ModbusServer(emulator, threading.Lock())) as server,
        ModbusSerialClient(server.address, baudrate=115200) as client,
    ):
        client.write_registers(1000, [0x0100, 0, 0], device_id=9)
        run_emulator(emulator, motor, 0.5)
        assert client.read_input_registers(2000, count=3, device_id=9).registers[0] == 0x1100
        assert motor.position_ticks[0] > 100
        run_emulator(emulator, motor, 2)
        client.readwrite_registers(
            read_address=2000, read_count=3, write_address=1000, values=[0x0900, 40, 0], device_id=9
        )
        run_emulator(emulator, motor, 0.9)
        assert client.read_holding_registers(2000, count=3, device_id=9).registers == [0xF900, 40, 40 << 8]


@pytest.mark.parametrize(("server_class", "link_class"), [(ModbusServer, ModbusLink), (UrcapServer, UrcapLink)])
def test_link_moves_and_stops_fingers_with_latency(motor, server_class, link_class):
    emulator = GripperEmulator(motor, activated=True)
    move = CommandRegisters(go=True, target_ticks=200, current=29)
    stop = CommandRegisters(go=False, target_ticks=200, current=29)
    with closing(server_class(emulator, threading.Lock())) as server, closing(link_class(server.address, 5.0)) as link:
        assert link.exchange(move).target_ticks == 200
        assert emulator.command == move
        run_emulator(emulator, motor, 0.1)
        assert link.exchange(None).position_ticks == 3
        run_emulator(emulator, motor, 0.9)
        link.exchange(stop)
        run_emulator(emulator, motor, 0.9)
        assert link.exchange(None) == StatusRegisters(
            activated=True,
            go=False,
            activation_state=ActivationState.READY,
            object_status=ObjectStatus.MOVING,
            fault=0,
            target_ticks=200,
            position_ticks=3 + round(20 / 0.374),  # One second at 20 mm/s.
        )


def stall_emulator(motor):
    """Return an emulator whose fingers have stalled at the lowest current, on the way to tick 100."""
    emulator = GripperEmulator(motor, activated=True)
    emulator.write(CommandRegisters(go=True, target_ticks=100))
    run_emulator(emulator, motor, 0.5)
    run_emulator(emulator, motor, 0.1, force_n=60)
    assert emulator.read().object_status == ObjectStatus.CONTACT_CLOSING
    return emulator


def test_fingers_at_rest_ignore_a_step_of_one_tick(motor):
    emulator = GripperEmulator(motor, activated=True)
    for target_ticks, expected_ticks in [(4, 3), (5, 5)]:
        emulator.write(CommandRegisters(go=True, target_ticks=target_ticks))
        run_emulator(emulator, motor, 0.3)
        assert emulator.read().position_ticks == expected_ticks


def test_only_a_new_target_restarts_a_stalled_grip(motor):
    emulator = stall_emulator(motor)
    stalled_ticks = motor.position_ticks[0]
    emulator.write(CommandRegisters(go=True, target_ticks=100, current=255))
    run_emulator(emulator, motor, 0.3, force_n=10)
    assert motor.position_ticks[0] == stalled_ticks
    emulator.write(CommandRegisters(go=True, target_ticks=99))
    run_emulator(emulator, motor, 0.3, force_n=60)
    assert stalled_ticks < motor.position_ticks[0] < stalled_ticks + 1
    assert emulator.read().object_status == ObjectStatus.CONTACT_CLOSING


@pytest.mark.parametrize(("current", "expected"), [(29, ObjectStatus.CONTACT_OPENING), (255, ObjectStatus.AT_TARGET)])
def test_tight_grip_opens_only_at_high_current(motor, current, expected):
    emulator = stall_emulator(motor)
    emulator.write(CommandRegisters(go=True, target_ticks=3, current=current))
    run_emulator(emulator, motor, 0.6, force_n=60)
    assert emulator.read().object_status == expected


def test_modbus_timeout_message_names_the_supply():
    with closing(Pty()) as pty, pytest.raises(LinkError, match="24 V"):
        ModbusLink(pty.path, 0.02).exchange(None)


def test_urcap_timeout_raises_link_error():
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server, pytest.raises(LinkError) as error:
        UrcapLink(f"127.0.0.1:{unresponsive_server.getsockname()[1]}", 0.02).exchange(None)
    assert isinstance(error.value.__cause__, TimeoutError)
