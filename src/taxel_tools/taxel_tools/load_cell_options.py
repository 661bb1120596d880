"""The command-line options that select a load cell, which `taxel record` and `taxel autocalibrate` share."""

import argparse
from contextlib import AbstractContextManager, closing, nullcontext

from taxel_devices.load_cell import LoadCell
from taxel_devices.load_cell_parser import LineOptions
from taxel_tools import options


def add_reference_options(parser: argparse.ArgumentParser, title: str) -> argparse._MutuallyExclusiveGroup:
    """Add `--force-topic`, `--load-cell` and its options under `title`. Returns the group of the exclusive sources."""
    group = parser.add_argument_group(title)
    source = group.add_mutually_exclusive_group()
    source.add_argument("--force-topic", metavar="NAME", help="a WrenchStamped or Float64 topic, in newtons")
    source.add_argument("--load-cell", metavar="PORT", help="a serial port with one reading per line")
    group.add_argument(
        "--load-cell-baud", type=options.parse_positive_int, default=115200, help="baud rate (default: %(default)s)"
    )
    group.add_argument(
        "--newtons-per-unit", type=options.parse_positive_float, help="scale of a load cell that reports no unit"
    )
    group.add_argument(
        "--load-cell-field",
        default="",
        metavar="LABEL_OR_N",
        help="the force among several numbers: its label, or its position in the line, counted from 1",
    )
    group.add_argument("--load-cell-decimal-comma", action="store_true", help="read 0,45 as 0.45")
    return source


def open_load_cell(arguments: argparse.Namespace) -> AbstractContextManager[LoadCell | None]:
    """Open the port of `--load-cell` for the duration of a `with` block. The value is None without that option."""
    if not arguments.load_cell:
        return nullcontext()
    line_options = LineOptions(
        newtons_per_unit=arguments.newtons_per_unit,
        field=arguments.load_cell_field,
        has_decimal_comma=arguments.load_cell_decimal_comma,
    )
    return closing(LoadCell(arguments.load_cell, arguments.load_cell_baud, line_options))
