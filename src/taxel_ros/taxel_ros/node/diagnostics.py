"""Publishing a node's health on `/diagnostics`."""

import os
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Self

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from taxel_core.faults import Fault
from taxel_ros.bringup.priority import get_thread_priority
from taxel_ros.transport import qos, topics
from taxel_ros.transport.timers import create_steady_timer

DIAGNOSTICS_PERIOD_S = 1.0
PRIORITY_KEY = "priority"
_STARTUP_GRACE_PERIOD_S = 4.5  # Errors are not logged until then, as they usually mean that a node is still starting.


@dataclass(frozen=True, kw_only=True)
class HealthReport:
    """The content of one diagnostics message.

    Attributes:
        error_message: What is wrong, or None if the node is healthy.
        values: Rates, ages and states by key.
    """

    error_message: str | None = None
    values: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def from_fault(cls, fault: Fault | None, values: Mapping[str, object]) -> Self:
        """Create the report of a node that is healthy unless there is a `fault`."""
        return cls(error_message=fault.message if fault else None, values=values)


class DiagnosticsPublisher:
    """Publishes the result of `collect_report` once per `DIAGNOSTICS_PERIOD_S`, and logs each new error."""

    def __init__(self, node: Node, collect_report: Callable[[], HealthReport]) -> None:
        self._node = node
        self._collect_report = collect_report
        self._publisher = node.create_publisher(DiagnosticArray, topics.DIAGNOSTICS, qos.PUBLISH)
        self._logged_error_message: str | None = None
        self._start_time_s = time.monotonic()
        create_steady_timer(node, DIAGNOSTICS_PERIOD_S, self._publish_report)

    def _publish_report(self) -> None:
        report = self._collect_report()
        self._log_new_error(report.error_message)
        values = {**report.values, PRIORITY_KEY: get_thread_priority()}
        status = DiagnosticStatus(
            level=DiagnosticStatus.ERROR if report.error_message else DiagnosticStatus.OK,
            name=self._node.get_fully_qualified_name(),
            message=report.error_message or "ok",
            hardware_id=f"{socket.gethostname()}:{os.getpid()}",  # `DuplicateDetector` identifies a process by this.
            values=[KeyValue(key=key, value=_format_value(value)) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)

    def _log_new_error(self, error_message: str | None) -> None:
        is_starting = time.monotonic() - self._start_time_s <= _STARTUP_GRACE_PERIOD_S
        if is_starting or error_message == self._logged_error_message:
            return
        self._logged_error_message = error_message
        if error_message:
            self._node.get_logger().warning(error_message)


def _format_value(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else str(value)
