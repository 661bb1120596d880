"""Subscription to a camera, whose images DDS splits into many fragments."""

from collections.abc import Callable

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import Image

from taxel_ros.transport import qos
from taxel_ros.transport.timers import create_steady_timer

_DISCOVERY_PERIOD_S = 0.25


def subscribe_camera(node: Node, topic: str, callback: Callable[[bytes], None]) -> None:
    """Call `callback` with each serialized image on `topic`.

    With best effort, one lost fragment loses the whole image. The subscription is therefore reliable if all publishers
    are, and is recreated when that changes.
    """
    subscription: Subscription | None = None

    def match_publisher_reliability() -> None:
        nonlocal subscription
        offered = {info.qos_profile.reliability for info in node.get_publishers_info_by_topic(topic)}
        if not offered:
            return
        is_reliable = offered == {ReliabilityPolicy.RELIABLE}
        reliability = ReliabilityPolicy.RELIABLE if is_reliable else qos.SUBSCRIBE.reliability
        if subscription is not None:
            if subscription.qos_profile.reliability == reliability:
                return
            node.destroy_subscription(subscription)
        qos_profile = QoSProfile(depth=qos.SUBSCRIBE.depth, reliability=reliability)
        subscription = node.create_subscription(Image, topic, callback, qos_profile, raw=True)

    create_steady_timer(node, _DISCOVERY_PERIOD_S, match_publisher_reliability)
