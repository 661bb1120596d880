"""`taxel gripper`: plain requests to the `gripper` node."""

import argparse
from contextlib import ExitStack

from taxel_tools import options

_GRIP_REQUEST = "grip"
_SUMMARIES = {
    "activate": "activate a gripper that is not ready; the fingers sweep their whole stroke",
    "open": "open the fingers, releasing any object",
    _GRIP_REQUEST: "close until the pads measure a target force, and hold that force",
    "stop": "stop the fingers, keeping the grip",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    request_parsers = options.add_request_parsers(parser, _SUMMARIES)
    request_parsers[_GRIP_REQUEST].add_argument(
        "force_n", type=float, metavar="N", help="target force on each pad, in newtons"
    )
    request_parsers[_GRIP_REQUEST].add_argument(
        "--object-width-mm",
        type=float,
        metavar="MM",
        help="the object's width to within 3 mm; the fingers close fast until they are near it",
    )


def run(arguments: argparse.Namespace) -> None:
    """Send the request, wait for it to finish, and print the result."""
    from taxel_ros.client import GraphClient

    with GraphClient(arguments.namespace) as client, ExitStack() as cleanup:
        if arguments.request == _GRIP_REQUEST:
            client.set("gripper", grip_force_n=arguments.force_n)
            if arguments.object_width_mm is not None:
                client.set("gripper", object_width_mm=arguments.object_width_mm)
                cleanup.callback(client.set, "gripper", object_width_mm=0.0)  # The next object may be wider.
        print(client.move_gripper(arguments.request))
