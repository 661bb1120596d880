"""`taxel status`: prints the state of the policy's run and the health of each node."""

import argparse
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from taxel_core.errors import GraphError, GraphTimeoutError, RequestFailedError
from taxel_tools import options
from taxel_tools.status_report import (
    NODE_NAMES,
    describe_failed_run,
    describe_node,
    describe_run,
    find_unhealthy_nodes,
)

if TYPE_CHECKING:
    from taxel_ros.client import GraphClient
    from taxel_ros.client.diagnostics import NodeDiagnostics

_MIN_LISTEN_S = 1.0  # For all nodes to be discovered, counted from the first node's diagnostics.
_NODE_TIMEOUT_S = 3.0  # Each node publishes its diagnostics once per second.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    options.add_namespace_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Print the status. The command fails if the last run has failed, or a node has an error or does not respond."""
    from taxel_ros.client import GraphClient

    with GraphClient(arguments.namespace) as client:
        diagnostics_by_node = _collect_diagnostics(client)
        policy_status = client.policy
    if policy_status.task:
        print(describe_run(policy_status))
    for node_name, diagnostics in diagnostics_by_node.items():
        print(describe_node(node_name, diagnostics))

    if describe_failed_run(policy_status):
        raise RequestFailedError("the last run has failed", policy_status.code)
    unhealthy_nodes = find_unhealthy_nodes(diagnostics_by_node)
    if unhealthy_nodes:
        raise GraphError(f"not all nodes are healthy: {', '.join(unhealthy_nodes)}")


def _collect_diagnostics(client: "GraphClient") -> dict[str, "NodeDiagnostics | None"]:
    """Return the diagnostics of each of Taxel's nodes in the namespace, or None for a node that sends none."""
    from taxel_ros.client.connection import DISCOVERY_TIMEOUT_S
    from taxel_ros.client.diagnostics import subscribe_diagnostics

    received: dict[str, NodeDiagnostics] = {}
    subscribe_diagnostics(client, received.__setitem__)
    error_message = "no node responds; is a graph running in this ROS domain and namespace?"
    client.wait_for(lambda: received.keys() & NODE_NAMES, DISCOVERY_TIMEOUT_S, error_message)
    listen_end_s = time.monotonic() + _MIN_LISTEN_S

    def get_diagnostics_by_node() -> dict[str, "NodeDiagnostics | None"]:
        discovered_nodes = client.node.get_node_names_and_namespaces()
        namespace = client.node.get_namespace()
        node_names = [name for name in NODE_NAMES if name in received or (name, namespace) in discovered_nodes]
        return {name: received.get(name) for name in node_names}

    def is_complete() -> bool:
        return time.monotonic() > listen_end_s and all(get_diagnostics_by_node().values())

    with suppress(GraphTimeoutError):
        client.wait_for(is_complete, _NODE_TIMEOUT_S, "a node does not respond")
    return get_diagnostics_by_node()
