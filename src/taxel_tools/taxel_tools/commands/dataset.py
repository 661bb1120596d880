"""`taxel dataset`: converts the bags of `taxel episodes` to a LeRobot dataset."""

import argparse
import sys
from pathlib import Path

from taxel_tools import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("bags", type=Path, nargs="+", metavar="BAG", help="a bag from `taxel episodes`")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="new dataset directory")
    parser.add_argument("--task", required=True, help="task name; it selects the script and is SmolVLA's instruction")
    parser.add_argument(
        "--pixels", type=options.parse_positive_int, default=320, help="longest image side (default: %(default)s)"
    )
    parser.add_argument("--video", action="store_true", help="store the images as video: smaller, but slower to read")


def run(arguments: argparse.Namespace) -> None:
    """Write the dataset, and print a summary."""
    from taxel_tools.bags.reader import Bag
    from taxel_tools.imitation.bag_episodes import EpisodeReader
    from taxel_tools.imitation.dataset import write_demonstrations

    bags = [Bag(path) for path in arguments.bags]
    reader = EpisodeReader(arguments.pixels, lambda skipped: print(f"Skipped {skipped}.", file=sys.stderr))
    demonstrations = (demonstration for bag in bags for demonstration in reader.read_demonstrations(bag))
    episode_count = write_demonstrations(arguments.output, demonstrations, arguments.task, video=arguments.video)
    print(f"Wrote {episode_count} episodes of {arguments.task} to {arguments.output}.")
