"""Subscriptions to the grip force and the finger position, for the nodes that monitor them."""

import time
from collections.abc import Callable
from functools import partial

from geometry_msgs.msg import WrenchStamped
from rclpy.node import Node
from sensor_msgs.msg import JointState

from taxel_core.layout import PADS
from taxel_core.status import TactileStatus
from taxel_devices.gripper.force_monitor import GripForceMonitor
from taxel_ros.transport import messages, qos, topics
from taxel_ros.transport.latched import subscribe_record

_FORCE_Z_INDEX = 2


def subscribe_grip_force(
    node: Node,
    monitor: GripForceMonitor,
    *,
    reference_topic: str | None = None,
    on_force: Callable[[], None] = lambda: None,
) -> None:
    """Update `monitor` from the tactile status and the wrench of each pad.

    Args:
        node: The node that owns the subscriptions.
        monitor: The monitor to update.
        reference_topic: A `WrenchStamped` topic with a reference force, which is the source after the pads.
        on_force: Called after each force sample.
    """

    def on_status(status: TactileStatus) -> None:
        monitor.tactile_status = status

    def on_wrench(source_index: int, serialized: bytes) -> None:
        force_n = messages.read_doubles(serialized, messages.WRENCH_VALUE_COUNT)[_FORCE_Z_INDEX]
        monitor.receive_force(source_index, messages.read_stamp_ns(serialized), force_n, time.monotonic())
        on_force()

    subscribe_record(node, topics.TACTILE_STATUS, TactileStatus, on_status)
    source_topics = [topics.WRENCH.format(pad=pad) for pad in PADS]
    if reference_topic is not None:
        source_topics.append(reference_topic)
    for source_index, topic in enumerate(source_topics):
        node.create_subscription(WrenchStamped, topic, partial(on_wrench, source_index), qos.NEWEST, raw=True)


def subscribe_finger_position(node: Node, callback: Callable[[int, int, float], None]) -> None:
    """Call `callback(stamp_ns, position_ticks, steady_s)` for each position that the gripper node publishes."""

    def on_joints(joints: JointState) -> None:
        position_ticks = messages.find_knuckle_ticks(joints)
        if position_ticks is not None:
            callback(messages.to_nanoseconds(joints.header.stamp), position_ticks, time.monotonic())

    node.create_subscription(JointState, topics.GRIPPER_JOINTS, on_joints, qos.SUBSCRIBE)
