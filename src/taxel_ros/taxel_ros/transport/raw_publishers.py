"""Publishers for the high-rate topics, which patch a serialized message instead of serializing each sample."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Wrench, WrenchStamped
from rclpy.node import Node
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header

from taxel_core.gripper_geometry import BASE_FRAME
from taxel_core.sensors import Grid
from taxel_core.timing import NS_PER_S
from taxel_ros.transport import qos, topics
from taxel_ros.transport.messages import (
    CDR_HEADER_BYTES,
    CLOUD_FIELDS,
    DTYPE_BY_ENCODING,
    POSE_VALUE_COUNT,
    STAMP_STRUCT,
    WRENCH_VALUE_COUNT,
    to_vector3,
)

PAD_WRENCH = struct.Struct("<3d")  # The normal force in N, then the moments about u and v in Nm.
FLOAT64_BYTES = 8
_FLOAT32_BYTES = 4


class RawPublisher:
    """Publishes a message in which only the stamp and one contiguous payload change.

    The message is serialized once, and again only if the size of the payload changes.

    Args:
        node: The node that owns the publisher.
        topic: The topic name.
        build_message: Builds the message around a payload, whose bytes must appear unchanged in the serialized form.
        payload_bytes: The expected size of the payload.
    """

    def __init__(self, node: Node, topic: str, build_message: Callable[[bytes], Any], payload_bytes: int) -> None:
        self._build_message = build_message
        message_type = self._build_template(payload_bytes)
        self._publisher: Any = node.create_publisher(message_type, topic, qos.PUBLISH)
        self._publish_serialized = self._publisher.handle.publish_raw  # `publish` adds a tenth to the CPU time.

    def has_subscribers(self) -> bool:
        """Return whether the topic has a subscriber."""
        return self._publisher.get_subscription_count() > 0

    def publish(self, stamp_ns: int, payload: bytes) -> None:
        """Publish the message with this stamp and payload."""
        if len(payload) != self._payload_bytes:
            self._build_template(len(payload))
        stamp = STAMP_STRUCT.pack(*divmod(stamp_ns, NS_PER_S))
        self._publish_serialized(
            b"".join((self._before_stamp, stamp, self._before_payload, payload, self._after_payload))
        )

    def _build_template(self, payload_bytes: int) -> type:
        """Serialize the message around a marker payload, store the constant parts, and return the message type."""
        # Upper-case ASCII letters are finite when read as floats, so the marker survives conversion to message fields.
        marker = bytes(ord("A") + index % 23 for index in range(payload_bytes))
        message = self._build_message(marker)
        template = serialize_message(message)
        payload_offset = template.index(marker)
        self._payload_bytes = payload_bytes
        self._before_stamp = template[:CDR_HEADER_BYTES]
        self._before_payload = template[CDR_HEADER_BYTES + STAMP_STRUCT.size : payload_offset]
        self._after_payload = template[payload_offset + payload_bytes :]
        return type(message)


def create_image_publisher(
    node: Node, topic: str, shape: tuple[int, int], encoding: str, frame_id: str
) -> RawPublisher:
    """Create an `Image` publisher of a fixed shape (height, width). The payload is the pixel data."""
    height, width = shape
    pixel_bytes = np.dtype(DTYPE_BY_ENCODING[encoding]).itemsize
    return RawPublisher(node, topic, partial(_make_image, shape, encoding, frame_id), height * width * pixel_bytes)


def create_grid_publisher(node: Node, topic: str, encoding: str, tf_prefix: str) -> RawPublisher:
    """Create an `Image` publisher whose payload is one value per taxel. The payload's size selects the grid shape."""
    value_bytes = np.dtype(DTYPE_BY_ENCODING[encoding]).itemsize

    def build_message(payload: bytes) -> Image:
        grid = Grid.from_taxel_count(len(payload) // value_bytes)
        return _make_image(grid.shape, encoding, tf_prefix + BASE_FRAME, payload)

    return RawPublisher(node, topic, build_message, Grid().taxel_count * value_bytes)


def create_counts_publisher(node: Node, tf_prefix: str) -> RawPublisher:
    """Create the publisher of `tactile/counts`. The payload is one uint16 per taxel."""
    return create_grid_publisher(node, topics.COUNTS, "16UC1", tf_prefix)


def create_pose_publisher(node: Node, topic: str, frame_id: str) -> RawPublisher:
    """Create a `PoseStamped` publisher. The payload is the result of `messages.encode_pose`."""

    def build_message(payload: bytes) -> PoseStamped:
        x_m, y_m, z_m, x, y, z, w = np.frombuffer(payload).tolist()
        pose = Pose(position=Point(x=x_m, y=y_m, z=z_m), orientation=Quaternion(x=x, y=y, z=z, w=w))
        return PoseStamped(header=Header(frame_id=frame_id), pose=pose)

    return RawPublisher(node, topic, build_message, POSE_VALUE_COUNT * FLOAT64_BYTES)


def create_wrench_publisher(node: Node, topic: str, frame_id: str) -> RawPublisher:
    """Create a `WrenchStamped` publisher. The payload is six float64 values: the force, then the torque."""

    def build_message(payload: bytes) -> WrenchStamped:
        values = np.frombuffer(payload).tolist()
        wrench = Wrench(force=to_vector3(values[:3]), torque=to_vector3(values[3:]))
        return WrenchStamped(header=Header(frame_id=frame_id), wrench=wrench)

    return RawPublisher(node, topic, build_message, WRENCH_VALUE_COUNT * FLOAT64_BYTES)


def create_pad_wrench_publisher(node: Node, topic: str, frame_id: str) -> RawPublisher:
    """Create a `WrenchStamped` publisher whose payload is a packed `PAD_WRENCH`. The other components are zero."""

    def build_message(payload: bytes) -> WrenchStamped:
        message = WrenchStamped(header=Header(frame_id=frame_id))
        message.wrench.force.z, message.wrench.torque.x, message.wrench.torque.y = PAD_WRENCH.unpack(payload)
        return message

    return RawPublisher(node, topic, build_message, PAD_WRENCH.size)


def create_cloud_publisher(node: Node, topic: str, frame_id: str) -> RawPublisher:
    """Create a `PointCloud2` publisher. The payload is float32 of shape (taxels, len(CLOUD_FIELDS))."""
    point_fields = [
        PointField(name=name, offset=_FLOAT32_BYTES * index, datatype=PointField.FLOAT32, count=1)
        for index, name in enumerate(CLOUD_FIELDS)
    ]
    point_bytes = _FLOAT32_BYTES * len(point_fields)

    def build_message(payload: bytes) -> PointCloud2:
        return PointCloud2(
            header=Header(frame_id=frame_id),
            height=1,
            width=len(payload) // point_bytes,
            fields=point_fields,
            point_step=point_bytes,
            row_step=len(payload),
            data=payload,
            is_dense=True,
        )

    return RawPublisher(node, topic, build_message, Grid().taxel_count * point_bytes)


def _make_image(shape: tuple[int, int], encoding: str, frame_id: str, data: bytes) -> Image:
    height, width = shape
    header = Header(frame_id=frame_id)
    return Image(header=header, height=height, width=width, encoding=encoding, step=len(data) // height, data=data)
