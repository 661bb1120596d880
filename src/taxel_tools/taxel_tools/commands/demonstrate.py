"""`taxel demonstrate`: generates a LeRobot dataset with the teacher of a simulated task."""

import argparse
from itertools import islice
from pathlib import Path

from taxel_core.sensors import DEFAULT_SENSOR
from taxel_tools import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    options.add_task_options(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="new dataset directory")
    parser.add_argument(
        "--episodes", type=options.parse_positive_int, default=1600, help="number of episodes (default: %(default)s)"
    )
    parser.add_argument(
        "--pixels", type=int, choices=(64, 96, 128, 224), default=64, help="image size (default: %(default)s)"
    )
    parser.add_argument(
        "--sensor",
        choices=options.SENSOR_NAMES,
        default=DEFAULT_SENSOR.name.value,
        help="sensor type (default: %(default)s)",
    )
    parser.add_argument("--calibration", type=Path, help="simulate the pads of this calibration file")
    parser.add_argument(
        "--seed", type=options.parse_non_negative_int, default=0, help="seed of the episodes (default: %(default)s)"
    )
    options.add_threads_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Write the dataset, and print a summary."""
    from taxel_tools.imitation.dataset import write_demonstrations
    from taxel_tools.imitation.environment import create_imitation_env

    env = create_imitation_env(arguments, arguments.sensor, arguments.pixels)
    demonstrations = islice(env.generate_demonstrations(arguments.seed), arguments.episodes)
    episode_count = write_demonstrations(arguments.output, demonstrations, env.task.name, video=False)
    print(f"Wrote {episode_count} episodes of {env.task.name} to {arguments.output}.")
