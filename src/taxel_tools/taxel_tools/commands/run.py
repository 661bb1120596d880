"""`taxel run`: starts a profile without `ros2 launch`."""

import argparse
import time
from collections.abc import Sequence
from contextlib import suppress

from taxel_core.errors import InvalidArgumentError
from taxel_ros.bringup.processes import Graph
from taxel_ros.bringup.profiles import PROFILES, Profile
from taxel_tools.signals import install_interrupt_handlers

_PROCESS_CHECK_PERIOD_S = 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("profile", choices=PROFILES, help="the profile to start")
    parser.add_argument("arguments", nargs="*", metavar="name:=value", help="profile arguments, as for `ros2 launch`")
    parser.add_argument("-s", "--show-args", action="store_true", help="list the profile's arguments and exit")


def run(arguments: argparse.Namespace) -> None:
    """Start the profile's processes, and monitor them until Ctrl-C."""
    if arguments.show_args:
        _print_profile_arguments(Profile(arguments.profile))
        return
    overrides = parse_overrides(arguments.arguments)

    # Import rclpy here, so that a missing ROS installation is reported once and not by every node.
    import taxel_ros.transport.qos  # noqa: F401

    install_interrupt_handlers()
    with suppress(KeyboardInterrupt), Graph(arguments.profile, overrides) as graph:
        while True:
            time.sleep(_PROCESS_CHECK_PERIOD_S)
            graph.check_processes()


def _print_profile_arguments(profile: Profile) -> None:
    print(profile.description)
    for name, argument in profile.arguments.items():
        default_assignment = f"{name}:={argument.default_text}"
        print(f"  {default_assignment:26} {argument.description}")


def parse_overrides(tokens: Sequence[str]) -> dict[str, str]:
    """Parse profile arguments of the form `name:=value`. Raises `InvalidArgumentError` for any other token."""
    overrides = {}
    for token in tokens:
        name, separator, value = token.partition(":=")
        if not separator:
            raise InvalidArgumentError(f"expected name:=value, got {token!r}")
        overrides[name] = value
    return overrides
