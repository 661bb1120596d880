"""A client's subscription to `/diagnostics`."""

from collections.abc import Callable
from dataclasses import dataclass

from diagnostic_msgs.msg import DiagnosticArray

from taxel_ros.client.connection import ClientConnection
from taxel_ros.transport import topics


@dataclass(frozen=True)
class NodeDiagnostics:
    """The diagnostics of one node.

    Attributes:
        message: "ok", or what is wrong.
        values: Rates, ages and states as text, by key.
    """

    message: str
    values: dict[str, str]


def subscribe_diagnostics(client: ClientConnection, callback: Callable[[str, NodeDiagnostics], object]) -> None:
    """Call `callback` with the name and the diagnostics of each node in the client's namespace."""

    def on_diagnostics(array: DiagnosticArray) -> None:
        for status in array.status:
            node_name = status.name.rpartition("/")[2]
            if client.node.resolve_topic_name(node_name) == status.name:
                values = {pair.key: pair.value for pair in status.values}
                callback(node_name, NodeDiagnostics(message=status.message, values=values))

    client.subscribe(DiagnosticArray, topics.DIAGNOSTICS, on_diagnostics)
