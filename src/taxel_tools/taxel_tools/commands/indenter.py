"""`taxel indenter`: exports the printable parts for calibration."""

import argparse
from pathlib import Path

from taxel_tools import options
from taxel_tools.reporting.output_files import write_meshes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("indenter"),
        metavar="DIR",
        help="output directory (default: indenter)",
    )
    options.add_force_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Write one STL file per part."""
    from taxel_tools.printable.indenters import build_meshes

    write_meshes(build_meshes(), arguments.output, overwrite=arguments.force)
