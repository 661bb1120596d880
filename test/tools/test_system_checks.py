"""The self-tests of `taxel check` against the emulators, on emulated time."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from support.stepped_bench import SteppedBench
from taxel_core.calibration import Calibration
from taxel_core.faults import FaultCode
from taxel_core.layout import FLEXITAC, FLEXITAC_16
from taxel_core.sensors import Grid, SensorName
from taxel_devices.fault_injection import EmulatorFault
from taxel_devices.gripper.emulation.servers import ModbusServer
from taxel_devices.gripper.registers import FAULT_DESCRIPTIONS, HardwareFault
from taxel_devices.gripper.transports.factory import create_direct_link
from taxel_devices.tactile.self_test import TactileCheck, run_self_test
from taxel_tools.system_checks import GripperCheck, check_gripper, check_installation

# For each injected fault: the subject of a failed check, its code, and a part of its message.
TSF85_FAILURES = {
    EmulatorFault.PAD_MISSING: (TactileCheck.STREAM, FaultCode.PAD_FAILURE, "right pad (finger 1) sends no data"),
    EmulatorFault.PAD_FROZEN: (TactileCheck.STREAM, FaultCode.PAD_FAILURE, "right pad (finger 1) is frozen"),
    EmulatorFault.SLOW_PACKETS: (TactileCheck.PACKETS, None, "200 and 200 Hz"),
    EmulatorFault.SLOW_READINGS: (TactileCheck.STREAM, FaultCode.PAD_FAILURE, "30 Hz"),
    EmulatorFault.LOST_BYTES: (TactileCheck.CORRUPT_PACKETS, None, "%"),
    EmulatorFault.SILENT: (TactileCheck.STREAM, FaultCode.LINK_FAILURE, "sends no data"),
    EmulatorFault.STREAM_STOPS: (TactileCheck.STREAM, FaultCode.LINK_FAILURE, "sends no data"),
    EmulatorFault.REPLUG: (TactileCheck.STREAM, FaultCode.LINK_FAILURE, "was unplugged"),
    EmulatorFault.STUCK_HIGH: (TactileCheck.TAXEL, None, "left taxel 9 (row 2, column 1) is stuck high"),
    EmulatorFault.DEAD_TAXEL: (TactileCheck.TAXEL, None, "left taxel 9 (row 2, column 1) is dead"),
    EmulatorFault.FLICKER: (TactileCheck.TAXEL, None, "left taxel 9 (row 2, column 1) is flickering"),
    EmulatorFault.DRIFT: (TactileCheck.DRIFT, None, "+"),
}
FLEXITAC_FAILURES = {
    EmulatorFault.PAD_MISSING: (TactileCheck.STREAM, FaultCode.LINK_FAILURE, "right sends no data"),
    EmulatorFault.LOST_BYTES: (TactileCheck.CORRUPT_FRAMES, None, "%"),
    EmulatorFault.SILENT: (TactileCheck.STREAM, FaultCode.LINK_FAILURE, "left sends no data"),
    EmulatorFault.REPLUG: (TactileCheck.STREAM, FaultCode.LINK_FAILURE, "is the device plugged in"),
    EmulatorFault.STUCK_HIGH: (TactileCheck.TAXEL, None, "left taxel 9 (row 0, column 9) is stuck high"),
    EmulatorFault.DEAD_TAXEL: (TactileCheck.TAXEL, None, "left taxel 9 (row 0, column 9) is dead"),
    EmulatorFault.FLICKER: (TactileCheck.TAXEL, None, "left taxel 9 (row 0, column 9) is flickering"),
    EmulatorFault.DRIFT: (TactileCheck.DRIFT, None, "+"),
    EmulatorFault.FALSE_MARKER: (TactileCheck.STREAM, FaultCode.STALE_DATA, "frame marker"),
    EmulatorFault.BOARD_RESETS: (TactileCheck.STREAM, FaultCode.LINK_FAILURE, "sends no data"),
}
GRIPPER_FAILURES = {
    EmulatorFault.GRIPPER_SLOW: (GripperCheck.RESPONSE_TIME, None, "ms"),
    EmulatorFault.GRIPPER_LOCKED: (GripperCheck.LINK, FaultCode.LINK_FAILURE, "no gripper responds"),
    EmulatorFault.GRIPPER_HOT: (
        GripperCheck.FAULT,
        FaultCode.GRIPPER_HARDWARE_FAULT,
        FAULT_DESCRIPTIONS[HardwareFault.OVERHEATED],
    ),
}


def list_pad_faults(sensor_name):
    pad_faults = [fault for fault in EmulatorFault if not fault.needs_gripper and not fault.needs_modbus]
    return [fault for fault in pad_faults if fault.required_sensor in (None, sensor_name)]


def check_pads(calibration, directory, duration_s=1.5, **bench_options):
    with closing(SteppedBench(calibration, directory, **bench_options)) as bench:
        return run_self_test(bench.reader, bench.advance_clock_ns, duration_s)


def get_failures(results):
    return [result for result in results if result.failed]


def get_detail(results, subject):
    [detail] = [result.detail for result in results if result.subject == subject]
    return detail


def assert_failure_reported(results, subject, code, message_part):
    failures = get_failures(results)
    details = [failure.detail for failure in failures if failure.subject == subject and failure.code == code]
    assert any(message_part in detail for detail in details), failures


def test_installation_check_passes_and_lists_shipped_policies():
    results = list(check_installation())
    assert get_failures(results) == []
    assert "grasp-force" in get_detail(results, "policies")


def test_healthy_tsf85_passes(emulated_calibration, tmp_path):
    assert get_failures(check_pads(emulated_calibration, tmp_path, 2.0)) == []


@pytest.mark.parametrize("fault", list_pad_faults(SensorName.TSF85))
def test_tsf85_failure_message_identifies_injected_fault(emulated_calibration, tmp_path, fault):
    assert_failure_reported(check_pads(emulated_calibration, tmp_path, 2.0, fault=fault), *TSF85_FAILURES[fault])


@pytest.mark.parametrize("grid", [Grid(FLEXITAC), Grid(FLEXITAC_16, pad_count=1)], ids=["12 rows", "16 rows"])
def test_healthy_flexitac_passes_and_reports_its_size(tmp_path, grid):
    results = check_pads(Calibration.from_nominal_values(grid), tmp_path)
    assert get_failures(results) == []
    assert f"{grid.layout.rows} rows" in get_detail(results, TactileCheck.LEFT_BOARD)
    assert str(grid.taxel_count) in get_detail(results, TactileCheck.TAXELS)


@pytest.mark.parametrize("fault", list_pad_faults(SensorName.FLEXITAC))
def test_flexitac_failure_message_identifies_injected_fault(tmp_path, fault):
    duration_s = 3.5 if fault == EmulatorFault.BOARD_RESETS else 1.6
    results = check_pads(Calibration.from_nominal_values(Grid(FLEXITAC)), tmp_path, duration_s, fault=fault)
    assert_failure_reported(results, *FLEXITAC_FAILURES[fault])


@pytest.fixture
def twelve_row_pad_on_16_row_board():
    """A calibration in which the first four rows of the board are not connected, and so read 0."""
    calibration = Calibration.from_nominal_values(Grid(FLEXITAC_16, pad_count=1))
    is_unconnected = np.arange(FLEXITAC_16.taxel_count) < 4 * FLEXITAC_16.columns
    return replace(calibration, rest_counts=np.where(is_unconnected, -10, 25)[None])


def test_12_row_pad_on_16_row_board_fails_row_check(twelve_row_pad_on_16_row_board, tmp_path):
    failures = get_failures(check_pads(twelve_row_pad_on_16_row_board, tmp_path))
    assert TactileCheck.ROWS in [failure.subject for failure in failures]


def test_12_row_pad_on_16_row_board_passes_with_rows_option(twelve_row_pad_on_16_row_board, tmp_path):
    results = check_pads(twelve_row_pad_on_16_row_board, tmp_path, rows=12)
    assert get_failures(results) == []
    assert str(FLEXITAC.taxel_count) in get_detail(results, TactileCheck.TAXELS)


@pytest.mark.parametrize("fault", [fault for fault in EmulatorFault if fault.needs_gripper])
def test_gripper_failure_message_identifies_injected_fault_without_motion(emulated_calibration, tmp_path, fault):
    with closing(SteppedBench(emulated_calibration, tmp_path, fault=fault)) as stepped:
        stepped.advance_clock_ns()  # Activates the fault.
        with closing(ModbusServer(stepped.bench.gripper, stepped.bench.lock)) as server:
            results = list(check_gripper(create_direct_link("modbus", server.address, 0.5)))
        assert stepped.bench.gripper.command.go is False
    assert_failure_reported(results, *GRIPPER_FAILURES[fault])


@pytest.mark.wall_clock
@pytest.mark.parametrize("fault", [fault for fault in EmulatorFault if fault.needs_modbus])
def test_gripper_is_read_over_an_imperfect_line(emulated_calibration, tmp_path, fault):
    with closing(SteppedBench(emulated_calibration, tmp_path, fault=fault)) as stepped:
        stepped.advance_clock_ns()  # Activates the fault.
        bench = stepped.bench
        with closing(ModbusServer(bench.gripper, bench.lock, line=bench.fault_injector.gripper_line)) as server:
            results = list(check_gripper(create_direct_link("modbus", server.address, 0.6)))
    assert [result.subject for result in results] == [GripperCheck.RESPONSE_TIME, GripperCheck.STATE]
