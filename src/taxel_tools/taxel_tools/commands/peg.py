"""`taxel peg`: exports the printable peg and fixture of the insertion task."""

import argparse
from pathlib import Path
from typing import cast

from taxel_tools import options
from taxel_tools.reporting.output_files import write_meshes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("peg"), metavar="DIR", help="output directory (default: peg)"
    )
    options.add_set_option(parser, "set a dimension of the insertion task, such as bore_mm=31.5")
    options.add_force_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Write one STL file per part."""
    from taxel_sim.tasks import load_task
    from taxel_sim.tasks.insertion import Insertion
    from taxel_tools.printable.peg import build_meshes

    task = cast(Insertion, load_task(Insertion.name, dict(arguments.set)))
    write_meshes(build_meshes(task), arguments.output, overwrite=arguments.force)
