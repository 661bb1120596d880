"""`tactile`: the nodes `tactile_driver` and `response` in one process, which pass the counts by a function call."""

from taxel_ros.node.executor import run_nodes
from taxel_ros.nodes.response import ResponseNode
from taxel_ros.nodes.tactile_driver import DriverNode


def main() -> None:
    """Run the two nodes."""
    run_nodes(lambda: ResponseNode(subscribe_counts=False), lambda response_node: DriverNode(response_node.on_counts))
