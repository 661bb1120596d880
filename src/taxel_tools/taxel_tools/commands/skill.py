"""`taxel skill`: calls the `skill/run` service."""

import argparse

from taxel_tools import options
from taxel_tools.signals import install_interrupt_handlers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    options.add_namespace_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Run the task's script, and print its outcome. Ctrl-C stops the robot."""
    from taxel_ros.client import GraphClient

    install_interrupt_handlers()
    with GraphClient(arguments.namespace) as client:
        print(client.run_skill())
