"""`taxel predict`: evaluates Eq. 1 for each row of a contact table."""

import argparse
from pathlib import Path

from taxel_core.calibration import Calibration, ResponseParams
from taxel_core.errors import InvalidArgumentError
from taxel_core.io.files import check_writable, write_text
from taxel_core.layout import PadLayout
from taxel_core.sensors import DEFAULT_SENSOR, SENSORS, describe_layout, get_sensor
from taxel_tools import options
from taxel_tools.reporting.console import print_warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("table", type=Path, help="contact table (CSV)")
    parser.add_argument("-o", "--output", type=Path, help="the table with columns r0, r1, ... added (default: stdout)")
    parser.add_argument(
        "--calibration", type=Path, help="use the pad layout, σ, η and γ of this file (default: nominal values)"
    )
    options.add_sensor_option(parser, "from the calibration, else from the table's counts, else tsf85")
    options.add_force_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Write or print the table with the predicted response."""
    from taxel_tools.calibrating.contact_table import ContactTable

    if arguments.output:
        check_writable(arguments.output, overwrite=arguments.force)
    calibration = Calibration.load(arguments.calibration) if arguments.calibration else None
    table = ContactTable(arguments.table)
    print_warnings(table.warnings)
    table.require_complete()
    layout = _resolve_layout(arguments, calibration, table.layout)
    params = calibration.params if calibration else ResponseParams.from_sensor(get_sensor(layout))

    from taxel_core.indenters import predict

    csv_text = table.format_with_response(predict(table.contacts, table.force_n, params, layout))
    if arguments.output:
        write_text(arguments.output, csv_text, overwrite=arguments.force)
        print(f"Wrote {arguments.output}, with the response to {len(table.contacts)} contacts.")
    else:
        print(csv_text, end="")


def _resolve_layout(
    arguments: argparse.Namespace, calibration: Calibration | None, table_layout: PadLayout | None
) -> PadLayout:
    """Return the layout of the calibration, else of the table's counts, else of `--sensor`. All must agree."""
    if calibration is not None:
        layout = calibration.layout
    else:
        layout = table_layout or SENSORS[arguments.sensor or DEFAULT_SENSOR.name].default_layout
    if table_layout not in (None, layout):
        raise InvalidArgumentError(
            f"the counts in {arguments.table} do not match the calibration, which is for {describe_layout(layout)}"
        )
    if arguments.sensor not in (None, get_sensor(layout).name):
        source = arguments.calibration or arguments.table
        raise InvalidArgumentError(f"{source} is for {describe_layout(layout)}; omit --sensor")
    return layout
