"""`taxel start`: calls the `policy/start` service, and reports a run that fails at once."""

import argparse
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

from taxel_core.status import RunState
from taxel_tools import options
from taxel_tools.status_report import describe_failed_run

if TYPE_CHECKING:
    from taxel_ros.client import GraphClient

_MONITOR_DURATION_S = 1.0  # A run whose commands a device does not accept ends within 0.7 s.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("--target-n", type=float, help="set the policy's target_force_n before starting")
    parser.add_argument(
        "--object-width-mm",
        type=float,
        metavar="MM",
        help="the object's width, to within 3 mm, for this run; the fingers close fast until they are near it",
    )
    options.add_namespace_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Start a run. The command fails if the run fails in its first second, and does not wait longer for it to end."""
    from taxel_ros.client import GraphClient

    with GraphClient(arguments.namespace) as client, ExitStack() as cleanup:
        if arguments.target_n is not None:
            client.set("policy", target_force_n=arguments.target_n)
        if arguments.object_width_mm is not None:
            # The gripper reads the width at the run's first command. It would be unsafe for a later, wider object.
            previous_width_mm = client.get_parameter("gripper", "object_width_mm")
            client.set("gripper", object_width_mm=arguments.object_width_mm)
            cleanup.callback(client.set, "gripper", object_width_mm=previous_width_mm)
        _start_run(client)


def _start_run(client: "GraphClient") -> None:
    from taxel_ros.client.graph_client import create_run_error

    previous_status = client.wait_for_policy_status()
    failure_description = describe_failed_run(previous_status)
    if failure_description:
        print(failure_description)
    print(client.call_trigger("policy/start"), flush=True)
    deadline_s = time.monotonic() + _MONITOR_DURATION_S

    def has_ended() -> bool:
        return client.policy.run != previous_status.run and client.policy.state != RunState.RUNNING

    client.wait_for_response(lambda: has_ended() or time.monotonic() > deadline_s, "the wait for the run did not end")
    if has_ended() and client.policy.state != RunState.SUCCEEDED:
        raise create_run_error(client.policy)
