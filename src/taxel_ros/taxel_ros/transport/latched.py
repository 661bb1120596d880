"""Latched topics, and the status records that they carry as JSON."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.subscription import Subscription
from std_msgs.msg import String

from taxel_core.status import JsonRecord
from taxel_ros.transport import qos
from taxel_ros.transport.timers import create_steady_timer

_INITIAL_POLL_DELAY_S = 0.01


class RecordPublisher[RecordT: JsonRecord]:
    """Publishes a record on a latched topic whenever it changes.

    Attributes:
        last_record: The record of the last call to `publish`, or None before the first.
    """

    def __init__(self, node: Node, topic: str) -> None:
        self._publisher = node.create_publisher(String, topic, qos.LATCHED)
        self.last_record: RecordT | None = None

    def publish(self, record: RecordT) -> bool:
        """Publish `record` if it differs from the last one, and return whether it did."""
        has_changed = record != self.last_record
        self.last_record = record
        if has_changed:
            self._publisher.publish(String(data=record.to_json()))
        return has_changed


def subscribe_latched(
    node: Node, message_type: type, topic: str, callback: Callable[[Any], Any], *, raw: bool = False
) -> Subscription:
    """Subscribe to a latched topic.

    A message that arrives while the executor is registering the subscription does not wake the executor, and no other
    message may follow on a latched topic. The subscription is therefore polled once, shortly after its creation.
    """
    subscription: Any = node.create_subscription(message_type, topic, callback, qos.LATCHED, raw=raw)

    def poll_once() -> None:
        timer.cancel()
        if subscription not in node.subscriptions:
            return
        message_and_info = subscription.handle.take_message(message_type, raw)
        if message_and_info:
            callback(message_and_info[0])

    timer = create_steady_timer(node, _INITIAL_POLL_DELAY_S, poll_once)
    return subscription


def subscribe_record[RecordT: JsonRecord](
    node: Node, topic: str, record_type: type[RecordT], callback: Callable[[RecordT], None]
) -> None:
    """Call `callback` with each record that a `RecordPublisher` publishes on `topic`."""
    subscribe_latched(node, String, topic, lambda message: callback(record_type.from_json(message.data)))
