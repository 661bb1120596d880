"""`taxel check`: self-tests of the installation, this computer, the pads and the gripper."""

import argparse
import sys
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from taxel_core.calibration import Calibration, Orientation
from taxel_core.errors import DeviceError, InvalidArgumentError
from taxel_core.faults import FaultCode
from taxel_core.io.files import check_writable
from taxel_core.sensors import DEFAULT_SENSOR, Sensor
from taxel_devices.check_result import CheckResult
from taxel_devices.gripper.transports.factory import TOOL_PORT, create_direct_link
from taxel_devices.tactile.interface import TactileReader
from taxel_devices.tactile.registry import create_reader
from taxel_devices.tactile.self_test import capture_frames, run_self_test
from taxel_devices.tactile.tsf85.reader import list_hub_ports
from taxel_tools import options
from taxel_tools.host_checks import check_host
from taxel_tools.orientation_check import apply_orientation, create_placeholder_calibration, detect_orientation
from taxel_tools.system_checks import check_gripper, check_installation

_MIN_DURATION_S = 1.5
_MAX_DURATION_S = 600
_CONNECTION_TEST_DURATION_S = 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.epilog = "With --port or --gripper-address, only the named devices are checked."
    parser.add_argument("--port", help="check the pads on this port, or on LEFT,RIGHT")
    options.add_pad_options(parser)
    options.add_gripper_link_options(parser)
    parser.add_argument(
        "--seconds",
        type=options.parse_positive_float,
        default=3.0,
        help="duration of the pad test and of the scheduling test (default: 3)",
    )
    parser.add_argument(
        "--touch",
        type=Path,
        metavar="FILE",
        help="detect the pads' orientation from one press on each, and store it in this calibration file",
    )
    options.add_force_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Run the self-tests or, with `--touch`, the orientation test."""
    if not _MIN_DURATION_S <= arguments.seconds <= _MAX_DURATION_S:
        raise InvalidArgumentError(
            f"--seconds must be in [{_MIN_DURATION_S}, {_MAX_DURATION_S}], got {arguments.seconds:g}"
        )
    sensor, row_count = options.resolve_pad_options(arguments)
    if arguments.touch:
        _run_orientation_test(arguments, sensor, row_count)
    else:
        _run_self_tests(arguments, sensor, row_count)


def _run_self_tests(arguments: argparse.Namespace, sensor: Sensor, row_count: int) -> None:
    failures = []
    if arguments.port or arguments.gripper_address:
        pad_ports = [arguments.port] if arguments.port else []
        gripper_address = arguments.gripper_address
    else:
        failures += _print_results("Installation", check_installation())
        failures += _print_results("This computer", check_host(arguments.seconds))
        pad_ports = list_hub_ports() or [""]  # With an empty port, the reader reports that no hub is connected.
        gripper_address = TOOL_PORT if Path(TOOL_PORT).exists() else ""

    for port in pad_ports:
        with closing(_open_reader(sensor, port, row_count)) as reader:
            results = run_self_test(reader, time.time_ns, arguments.seconds)
            failures += _print_results(f"Pads on {port}" if port else "Pads", results)
    if gripper_address:
        link = create_direct_link(arguments.gripper, gripper_address, options.GRIPPER_TIMEOUT_S)
        failures += _print_results(f"Gripper on {gripper_address}", check_gripper(link))

    if failures:
        raise DeviceError("; ".join(f"{failure.subject}: {failure.detail}" for failure in failures))
    print("All checks passed.")


def _run_orientation_test(arguments: argparse.Namespace, sensor: Sensor, row_count: int) -> None:
    path = arguments.touch
    if not sys.stdin.isatty():
        raise InvalidArgumentError("--touch is interactive and requires a terminal")
    check_writable(path, overwrite=arguments.force)
    calibration = Calibration.load(path) if path.exists() else None

    with closing(_open_reader(sensor, arguments.port or "", row_count)) as reader:
        capture = capture_frames(reader, time.time_ns, _CONNECTION_TEST_DURATION_S)
        if capture.fault:
            raise DeviceError.from_fault(capture.fault)
        if len(capture.counts) == 0:
            raise DeviceError("no data was received from the pads", FaultCode.LINK_FAILURE)
        if calibration and calibration.grid != capture.grid:
            raise InvalidArgumentError(f"{path} is for {calibration.grid}, but the port has {capture.grid}")
        orientation = detect_orientation(reader, time.time_ns, print)

    if calibration is None:
        oriented_calibration = create_placeholder_calibration(capture.grid, orientation)
    else:
        oriented_calibration = apply_orientation(calibration, orientation)
    oriented_calibration.save(path, overwrite=True)
    print(f"Wrote {path}, with {orientation}.")
    if calibration is None:
        command = f"taxel run sensor calibration:={path}"
        if sensor != DEFAULT_SENSOR:
            command += f" sensor:={sensor.name} port:={arguments.port}"
        print(f"Its gains are placeholders. Record with `{command}` running, then calibrate.")


def _open_reader(sensor: Sensor, port: str, row_count: int) -> TactileReader:
    return create_reader(sensor.name, port, Orientation(), time.time_ns, rows=row_count)


def _print_results(title: str, results: Iterable[CheckResult]) -> list[CheckResult]:
    """Print one section of results, and return its failures."""
    print(title)
    failures = []
    for result in results:
        print(f"  {result.status:5} {result.subject:16} {result.detail}", flush=True)
        if result.failed:
            print(f"{'':25}Hint: {result.hint}.")
            failures.append(result)
    return failures
