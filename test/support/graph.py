"""Running `taxel` commands and nodes in the background of a test."""

import signal
import subprocess
import sys
from contextlib import contextmanager

from taxel_ros.bringup.processes import use_private_domain

TAXEL_COMMAND = [sys.executable, "-m", "taxel_tools"]
NODE_COMMAND = [sys.executable, "-m", "taxel_ros"]


@contextmanager
def run_in_background(*command):
    """Yield the process. On exit, send it SIGINT and assert that it exits with code 0."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()
    assert process.returncode == 0


@contextmanager
def start_emulator(*options):
    """Run `taxel emulate` in a private domain, and yield the argv of the `taxel` command that it suggests."""
    with use_private_domain(), run_in_background(*TAXEL_COMMAND, "emulate", *options) as process:
        process.stdout.readline()
        suggested_command = process.stdout.readline()
        yield suggested_command.split()[1:]


@contextmanager
def start_emulator_for_profile(*options):
    """Run `taxel emulate` like `start_emulator`, and yield the suggested profile and a dict of its arguments."""
    with start_emulator(*options) as (_, profile_name, *assignments):
        yield profile_name, dict(assignment.split(":=") for assignment in assignments)


def wait_for_graph(client, condition, timeout_s=60):
    """Spin `client` until `condition()` is truthy. A timeout reports the statuses of the graph."""
    client.wait_for(
        condition, timeout_s, lambda: f"{client.policy} {client.arm} {client.gripper} {client.tactile.fault}"
    )
