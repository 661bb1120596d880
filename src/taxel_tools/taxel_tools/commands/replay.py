"""`taxel replay`: recomputes the actions of a recorded policy run, and writes an HTML report."""

import argparse
from pathlib import Path

from taxel_core.io.files import check_writable, write_text
from taxel_core.policy.masks import parse_mask
from taxel_tools import options
from taxel_tools.reporting.output_files import make_timestamped_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("bag", type=Path, help="a recording of a policy run")
    parser.add_argument("--calibration", type=Path, help="calibration file (default: the recorded calibration)")
    parser.add_argument("--model", type=Path, help="policy bundle (default: the shipped one, if it made the recording)")
    parser.add_argument("--mask", help="mask for all steps (default: the recorded mask of each step)")
    parser.add_argument("--task", help="the .py file of a custom task, to compare the response with its training range")
    parser.add_argument("--namespace", help="ROS namespace to replay, if the bag contains several")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="HTML report (default: a new file in runs/)")
    options.add_force_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Replay the bag, and write the report."""
    mask = None if arguments.mask is None else parse_mask(arguments.mask)
    report_path = arguments.output or make_timestamped_path("replay", ".html")
    check_writable(report_path, overwrite=arguments.force)

    from taxel_tools.replay.runner import replay_bag

    report_html = replay_bag(
        arguments.bag,
        namespace=arguments.namespace,
        model_path=arguments.model,
        calibration_path=arguments.calibration,
        mask=mask,
        task_file=arguments.task,
    )
    write_text(report_path, report_html, overwrite=arguments.force)
    print(f"Report: {report_path}")
