"""`taxel mask`: sets the `mask` parameter of the `policy` node."""

import argparse

from taxel_core.policy.masks import parse_mask
from taxel_tools import options
from taxel_tools.status_report import describe_failed_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("mask", help="any of the letters G, F and C, or none")
    options.add_namespace_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Validate the mask, and set the parameter. If the last run has failed, print its cause."""
    mask = parse_mask(arguments.mask)

    from taxel_ros.client import GraphClient

    with GraphClient(arguments.namespace) as client:
        client.set("policy", mask=mask)
        failure_description = describe_failed_run(client.wait_for_policy_status())
    print(f"the mask is {mask}")
    if failure_description:
        print(f"the policy is not running; {failure_description}")
