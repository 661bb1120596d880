"""`taxel hil`: checks a running hardware-in-the-loop graph."""

import argparse
from typing import TYPE_CHECKING

from taxel_core.errors import DeviceError
from taxel_tools import options
from taxel_tools.signals import install_interrupt_handlers

if TYPE_CHECKING:
    from taxel_devices.hil_checks import HilMetric


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    block = parser.add_argument_group("the test block between the fingers: a spring with flat round tips of 12 mm")
    block.add_argument("--block-mm", type=options.parse_positive_float, default=50.0, help="its width (default: 50)")
    block.add_argument(
        "--stiffness-n-per-mm", type=options.parse_positive_float, default=2.0, help="its stiffness (default: 2)"
    )
    options.add_namespace_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Run the test motion and presses, and print each metric with its limit."""
    from taxel_devices.hil_checks import compute_hil_metrics
    from taxel_ros.client import GraphClient
    from taxel_ros.client.hil_probe import LIFT_HEIGHT_M, PRESS_FORCES_N, run_hil_probe

    install_interrupt_handlers()
    print(
        f"The hand will move up by {1000 * LIFT_HEIGHT_M:g} mm and back, "
        f"then grip with up to {max(PRESS_FORCES_N):g} N.",
        flush=True,
    )
    with GraphClient(arguments.namespace) as client:
        recording = run_hil_probe(client, arguments.block_mm, arguments.stiffness_n_per_mm)

    metrics = list(compute_hil_metrics(recording))
    for metric in metrics:
        print(_format_metric(metric, is_real=metric.part in recording.real_parts))
    if recording.close_command_ns is None:
        print("The presses were skipped, because a simulated gripper cannot load real pads.")
    failed_names = [f"{metric.part} {metric.name}" for metric in metrics if not metric.passed]
    if failed_names:
        raise DeviceError(f"the check failed: {', '.join(failed_names)}")
    print("The check passed.")


def _format_metric(metric: "HilMetric", *, is_real: bool) -> str:
    status = "pass" if metric.passed else "FAIL"
    part = f"{'real' if is_real else 'simulated'} {metric.part}"
    value = f"{metric.value:.3g} {metric.unit}"
    limit = f"at most {metric.maximum:g}" if metric.minimum is None else f"at least {metric.minimum:g}"
    return f"{status}  {part:18} {metric.name:17} {value:>9}  ({limit})"
