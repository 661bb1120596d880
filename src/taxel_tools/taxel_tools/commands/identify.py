"""`taxel identify`: measures the dynamics of the gripper or the arm, and adds them to a dynamics file."""

import argparse
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from taxel_core.config.dynamics import Dynamics
from taxel_core.errors import InvalidArgumentError, OutputExistsError
from taxel_core.status import Device
from taxel_devices.gripper.identification import STEP_TICKS, GripperIdentifier
from taxel_devices.gripper.ratings import MM_PER_TICK
from taxel_devices.gripper.transports.factory import create_direct_link, wait_for_connection
from taxel_tools import options
from taxel_tools.signals import install_interrupt_handlers

_MIN_BLOCK_WIDTH_MM = 10
_MAX_BLOCK_WIDTH_MM = 70


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "part",
        choices=(Device.GRIPPER.value, Device.ARM.value),
        help="the gripper, over a direct link, or the arm of a running graph",
    )
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("dynamics.yaml"), help="file to add to (default: %(default)s)"
    )
    parser.add_argument("--yes", action="store_true", help="move without confirmation")
    options.add_gripper_link_options(parser)
    parser.add_argument(
        "--block-mm", type=options.parse_positive_float, help="width of a rigid block, to measure the stroke per tick"
    )
    options.add_namespace_option(parser)
    options.add_force_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Measure the part, print the values, and save them."""
    path = arguments.output
    dynamics = Dynamics.load(path if path.exists() else None)
    is_already_measured = any(name.startswith(arguments.part) for name in dynamics.get_measured_values())
    if is_already_measured and not arguments.force:
        raise OutputExistsError(
            f"{path} already has the {arguments.part}'s values; choose another file or pass --force"
        )
    if arguments.block_mm and not _MIN_BLOCK_WIDTH_MM <= arguments.block_mm <= _MAX_BLOCK_WIDTH_MM:
        raise InvalidArgumentError(
            f"--block-mm must be in [{_MIN_BLOCK_WIDTH_MM}, {_MAX_BLOCK_WIDTH_MM}], got {arguments.block_mm:g}"
        )

    install_interrupt_handlers()
    measured_values = _measure_gripper(arguments) if arguments.part == Device.GRIPPER else _measure_arm(arguments)
    for name, value in measured_values.items():
        print(f"{name}: {value:g}")
    replace(dynamics, **measured_values).save(path)
    print(f"Wrote {path}. Pass it to train and eval as --dynamics, and to a profile as dynamics:=.")


def _confirm_motion(description: str, *, assume_yes: bool) -> None:
    """Announce a motion and, unless `assume_yes`, wait for Enter."""
    print(description, flush=True)
    if assume_yes:
        return
    if not sys.stdin.isatty():
        raise InvalidArgumentError("the motion was not started, because confirmation requires a terminal; pass --yes")
    input("Press Enter to continue, or Ctrl-C to cancel. ")


def _measure_gripper(arguments: argparse.Namespace) -> dict[str, float]:
    _confirm_motion(
        f"The open fingers will close by {STEP_TICKS} ticks, about 4 mm, and reopen, several times.",
        assume_yes=arguments.yes,
    )
    link = create_direct_link(arguments.gripper, arguments.gripper_address, options.GRIPPER_TIMEOUT_S)
    with ExitStack() as stack:
        stack.callback(link.close)
        wait_for_connection(link)
        identifier = stack.enter_context(GripperIdentifier(link, time.monotonic))
        measured_values = {
            "gripper_latency_s": round(identifier.measure_latency_s(), 3),
            "gripper_dead_band_ticks": identifier.measure_dead_band_ticks(),
        }
        if arguments.block_mm:
            _confirm_motion(
                "The fingers will close on the block with about 20 N. Place it between them.", assume_yes=arguments.yes
            )
            stroke_scale = round(identifier.measure_stroke_scale(arguments.block_mm), 3)
            measured_values["gripper_stroke_scale"] = stroke_scale
            print(f"One tick is {stroke_scale * MM_PER_TICK:.3f} mm on average.")
    return measured_values


def _measure_arm(arguments: argparse.Namespace) -> dict[str, float]:
    from taxel_devices.hil_checks import estimate_arm_latency_s
    from taxel_ros.client import GraphClient
    from taxel_ros.client.hil_probe import LIFT_HEIGHT_M, probe_arm

    _confirm_motion(f"The hand will move up by {1000 * LIFT_HEIGHT_M:g} mm and back.", assume_yes=arguments.yes)
    with GraphClient(arguments.namespace) as client:
        latency_s = estimate_arm_latency_s(*probe_arm(client))
    return {"arm_latency_s": round(max(0.0, latency_s), 3)}
