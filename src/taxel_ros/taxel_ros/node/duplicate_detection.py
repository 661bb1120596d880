"""Detection of a second source of commands or data."""

import time
from collections.abc import Iterable

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node

from taxel_core.faults import Fault, FaultCode
from taxel_core.status import ArmState, ArmStatus, GripperState, GripperStatus, is_policy_run
from taxel_ros.node.diagnostics import DIAGNOSTICS_PERIOD_S
from taxel_ros.transport import qos, topics

_UNIQUE_NODE_NAMES = ("tactile_driver", "response", "gripper", "arm", "policy")
_UNKNOWN_NODE_NAME = "_NODE_NAME_UNKNOWN_"  # Reported by the RMW until it has discovered a publisher's node.
_DUPLICATE_EXPIRY_S = 2.5 * DIAGNOSTICS_PERIOD_S


class DuplicateDetector:
    """Detects a second publisher on some topics, and a node that runs twice in the namespace.

    DDS lists the publishers of a killed node for many seconds after the node restarts, so counting publishers is not
    enough. Publishers are distinguished by their node's name. Two nodes of the same name are distinguished by their
    diagnostics: both are alive if the older one publishes after the newer one has.
    """

    def __init__(self, node: Node, monitored_topics: Iterable[str]) -> None:
        self._node = node
        self._monitored_topics = [node.resolve_topic_name(topic) for topic in monitored_topics]
        self._monitored_nodes = {node.resolve_topic_name(name) for name in _UNIQUE_NODE_NAMES}
        self._process_ids_by_node: dict[str, list[str]] = {}  # The process that published last is at the end.
        self._duplicate_node_name = ""
        self._duplicate_detected_s = 0.0
        node.create_subscription(DiagnosticArray, topics.DIAGNOSTICS, self._on_diagnostics, qos.SUBSCRIBE)

    def find_fault(self, device_status: ArmStatus | GripperStatus | None = None) -> Fault | None:
        """Return a fault if there is a duplicate node or publisher.

        Args:
            device_status: The status of the calling device node. While the device does not follow a policy run, the
                policy's publisher is not counted, so that another program can teleoperate the device.
        """
        if self._duplicate_node_name and time.monotonic() - self._duplicate_detected_s < _DUPLICATE_EXPIRY_S:
            return Fault(
                FaultCode.DUPLICATE_SOURCE,
                f"two nodes are named {self._duplicate_node_name}; give each graph its own namespace or ROS domain",
            )
        for topic in self._monitored_topics:
            if self._node.count_publishers(topic) <= 1:
                continue
            node_names = {info.node_name for info in self._node.get_publishers_info_by_topic(topic)}
            node_names.discard(_UNKNOWN_NODE_NAME)
            if device_status is not None and not _is_following_policy(device_status):
                node_names.discard("policy")
            if len(node_names) > 1:
                message = f"{topic} has a second publisher: {' and '.join(sorted(node_names))}"
                return Fault(FaultCode.DUPLICATE_SOURCE, message)
        return None

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            if status.name not in self._monitored_nodes:
                continue
            process_ids = self._process_ids_by_node.setdefault(status.name, [])
            if status.hardware_id not in process_ids:
                process_ids.append(status.hardware_id)
            elif status.hardware_id != process_ids[-1]:
                process_ids.remove(status.hardware_id)
                process_ids.append(status.hardware_id)
                self._duplicate_node_name = status.name
                self._duplicate_detected_s = time.monotonic()


def _is_following_policy(status: ArmStatus | GripperStatus) -> bool:
    return status.state in (ArmState.FOLLOWING, GripperState.FOLLOWING) and is_policy_run(status.request)
