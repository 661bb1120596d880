"""`taxel stop`: calls the `stop` services of the policy, the arm and the gripper."""

import argparse

from taxel_tools import options
from taxel_tools.status_report import describe_failed_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    options.add_namespace_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Stop all motion. The gripper keeps its grip. If the last run had already failed, print its cause."""
    from taxel_ros.client import GraphClient

    with GraphClient(arguments.namespace) as client:
        client.stop()
        failure_description = describe_failed_run(client.wait_for_policy_status())
    print(f"stopped; {failure_description or 'the grip is kept'}")
