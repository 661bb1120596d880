"""`taxel arm`: plain requests to the `arm` node."""

import argparse
from enum import StrEnum, auto

from taxel_core.config.parsing import parse_pose, parse_translation
from taxel_tools import options
from taxel_tools.signals import install_interrupt_handlers


class _ArmRequest(StrEnum):
    POSE = auto()
    GOTO = auto()
    MOVE = auto()
    ZERO = auto()


_SUMMARIES = {
    _ArmRequest.POSE.value: "print the tool centre's pose in `base`: x y z in metres and a rotation vector in radians",
    _ArmRequest.GOTO.value: "move the tool centre in a straight line to a pose, given in the format of `pose`",
    _ArmRequest.MOVE.value: "translate the tool centre by x y z in metres, along the axes of `base`",
    _ArmRequest.ZERO.value: "zero the wrist's force-torque sensor; the hand must be free of contact",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    request_parsers = options.add_request_parsers(parser, _SUMMARIES)
    request_parsers[_ArmRequest.GOTO].add_argument("values", nargs="+", metavar="POSE", help="x y z rx ry rz")
    request_parsers[_ArmRequest.MOVE].add_argument("values", nargs="+", metavar="SHIFT", help="x y z")


def run(arguments: argparse.Namespace) -> None:
    """Send the request, wait for it to finish, and print the result."""
    request = _ArmRequest(arguments.request)
    values: tuple[float, ...] = ()
    if request == _ArmRequest.GOTO:
        values = parse_pose(" ".join(arguments.values), "the pose")
    elif request == _ArmRequest.MOVE:
        values = parse_translation(" ".join(arguments.values), "the translation")

    from taxel_ros.client import GraphClient

    install_interrupt_handlers()
    with GraphClient(arguments.namespace) as client:
        match request:
            case _ArmRequest.POSE:
                print(" ".join(f"{value:.5f}" for value in client.get_arm_pose()))
            case _ArmRequest.GOTO:
                print(client.move_arm(values))
            case _ArmRequest.MOVE:
                print(client.shift_arm(values))
            case _ArmRequest.ZERO:
                print(client.zero_wrench())
