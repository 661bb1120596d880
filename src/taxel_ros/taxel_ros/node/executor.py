"""The main loop of a node executable."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import rclpy
from rclpy.experimental.events_executor import EventsExecutor
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future

from taxel_core.errors import TaxelError
from taxel_ros.bringup.priority import REAL_TIME_LEVEL, ProcessPriority
from taxel_ros.fast_dds import choose_profile
from taxel_ros.node.base import TaxelNode
from taxel_ros.node.parameters import uses_simulated_time

_SPIN_TIMEOUT_S = 0.05  # The `EventsExecutor` hangs if it spins without a timeout.
_ERROR_EXIT_CODE = 2
# These have long callbacks, such as loading a model, which the nodes that enforce the limits must be able to preempt.
_LOWER_PRIORITY_NODES = ("policy", "skill")
_LOWER_REAL_TIME_LEVEL = REAL_TIME_LEVEL - 5


def run_nodes(*node_factories: Callable[..., TaxelNode]) -> None:
    """Run nodes in this process until SIGINT or SIGTERM, and then close them in reverse order.

    A `TaxelError` is printed without a traceback, and the process exits with code 2.

    Args:
        node_factories: One per node. Each is called with the nodes that were created before it.
    """
    received_signals: list[int] = []
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda number, _: received_signals.append(number))
    choose_profile(os.environ)
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    nodes: list[TaxelNode] = []
    try:
        executor = EventsExecutor()
        for create_node in node_factories:
            node = create_node(*nodes)
            nodes.append(node)
            executor.add_node(node)
        # A full garbage collection would otherwise traverse every imported module, which takes over 100 ms with torch.
        gc.freeze()
        with _select_priority(nodes):
            while not received_signals:
                executor.spin_until_future_complete(Future(), _SPIN_TIMEOUT_S)
    except TaxelError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(_ERROR_EXIT_CODE)
    finally:
        for node in reversed(nodes):
            node.close()
        rclpy.shutdown()


def _select_priority(nodes: Sequence[TaxelNode]) -> AbstractContextManager[object]:
    """Return the scheduling priority of the process. Lockstep has no deadlines, and would starve other programs."""
    if any(map(uses_simulated_time, nodes)):
        return nullcontext()
    level = _LOWER_REAL_TIME_LEVEL if nodes[0].get_name() in _LOWER_PRIORITY_NODES else REAL_TIME_LEVEL
    return ProcessPriority(level, nodes[0].get_logger().warning)
