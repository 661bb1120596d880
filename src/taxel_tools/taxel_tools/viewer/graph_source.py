"""Feeds the viewer from a running graph, and forwards the page's commands to that graph."""

import math
from queue import Queue
from typing import NoReturn

from taxel_core.errors import TaxelError
from taxel_ros.client import GraphClient
from taxel_ros.client.diagnostics import NodeDiagnostics, subscribe_diagnostics
from taxel_ros.client.recorder_subscriptions import RecorderSubscriptions
from taxel_tools.viewer.snapshot import SnapshotBuilder

_VIEWER_ROW_NAME = "viewer"  # The row of the diagnostics table that shows why the last command failed.


def stream_graph(snapshot_builder: SnapshotBuilder, command_queue: Queue[str], namespace: str) -> NoReturn:
    """Pass the graph's messages to `snapshot_builder` and execute the queued commands, until interrupted."""

    def on_diagnostics(node_name: str, diagnostics: NodeDiagnostics) -> None:
        snapshot_builder.set_diagnostics(node_name, diagnostics.message, diagnostics.values)

    with (
        GraphClient(namespace) as client,
        RecorderSubscriptions(client, may_lag=True).record_to(snapshot_builder.add_message),
    ):
        subscribe_diagnostics(client, on_diagnostics)
        while True:
            client.wait_for(lambda: not command_queue.empty(), math.inf, "no command was received")
            try:
                _execute_command(client, command_queue.get())
            except TaxelError as error:
                snapshot_builder.set_diagnostics(_VIEWER_ROW_NAME, str(error), {})
            else:
                snapshot_builder.remove_diagnostics(_VIEWER_ROW_NAME)


def _execute_command(client: GraphClient, command: str) -> None:
    """Execute `mask <mask>`. Any other command stops the robot."""
    command_name, _, mask = command.partition(" ")
    if command_name == "mask":
        client.set("policy", mask=mask)
    else:
        client.stop()
