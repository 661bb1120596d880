"""`taxel compare`: evaluates LeRobot checkpoints on the same simulated episodes."""

import argparse
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from taxel_core.errors import IncompatiblePolicyError
from taxel_core.io.files import check_writable
from taxel_tools import options
from taxel_tools.reporting.output_files import write_json

if TYPE_CHECKING:
    from taxel_learn.evaluation import Score
    from taxel_sim.hand.task import HandTask


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    options.add_task_options(parser)
    parser.add_argument(
        "checkpoints", type=Path, nargs="+", metavar="CHECKPOINT", help="an output directory of lerobot-train"
    )
    parser.add_argument(
        "--episodes", type=options.parse_positive_int, default=200, help="per checkpoint (default: %(default)s)"
    )
    parser.add_argument(
        "--speed", type=options.parse_positive_float, default=1.0, help="relative to the demonstrations (default: 1)"
    )
    parser.add_argument("--mask", help="for a gated encoder: any of the letters G, F and C, or none")
    parser.add_argument("--calibration", type=Path, help="simulate the pads of this calibration file")
    parser.add_argument(
        "--seed", type=options.parse_non_negative_int, default=0, help="seed of the episodes (default: 0)"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the scores to this file")
    options.add_force_option(parser)
    options.add_threads_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Evaluate each checkpoint, and print the comparison."""
    from taxel_core.runtime.imitation_execution import check_speed
    from taxel_tools.imitation.comparison import format_comparison

    if arguments.json:
        check_writable(arguments.json, overwrite=arguments.force)
    check_speed(arguments.speed)
    scores_by_path = {}
    for path in arguments.checkpoints:
        task, scores_by_path[str(path)] = _evaluate_checkpoint(path, arguments)
    print(format_comparison(scores_by_path, task.higher_is_better))
    if arguments.json:
        checkpoints = {
            path: {metric: asdict(score) for metric, score in scores.items()} for path, scores in scores_by_path.items()
        }
        content = {"task": task.name, "speed": arguments.speed, "checkpoints": checkpoints}
        write_json(arguments.json, content, overwrite=arguments.force)


def _evaluate_checkpoint(path: Path, arguments: argparse.Namespace) -> tuple["HandTask", Mapping[str, "Score"]]:
    """Simulate the sensor and image size that the checkpoint was trained with. Return the task and the scores."""
    from lerobot_policy_taxel.inference import Driver, load_checkpoint
    from taxel_core.policy.dataset_metadata import DatasetMetadata
    from taxel_core.policy.imitation import get_camera_sizes
    from taxel_sim.hand.camera import CAMERA_NAME, IMAGE_SIZE_PX
    from taxel_tools.imitation.comparison import compute_scores
    from taxel_tools.imitation.environment import create_imitation_env

    checkpoint = load_checkpoint(path)
    metadata = DatasetMetadata.from_checkpoint(checkpoint.metadata, path)
    camera_sizes = get_camera_sizes(checkpoint.shapes)
    image_size_px = camera_sizes[CAMERA_NAME][0] if CAMERA_NAME in camera_sizes else IMAGE_SIZE_PX
    env = create_imitation_env(arguments, metadata.sensor, image_size_px)
    if metadata.task != env.task.name:
        raise IncompatiblePolicyError(f"{path} was trained on {metadata.task}, not {env.task.name}")
    if camera_sizes.keys() - {CAMERA_NAME}:
        raise IncompatiblePolicyError(
            f"{path} was trained with the cameras {', '.join(camera_sizes)}, but the simulator has only {CAMERA_NAME}"
        )
    planner_factory = partial(
        Driver, checkpoint, blocking=True, speed=arguments.speed, mask=arguments.mask, task=metadata.task
    )
    return env.task, compute_scores(env.run_trials(planner_factory, metadata, arguments.seed, arguments.episodes))
