"""Conversion between arrays and standard messages.

The `read_*` functions take fields from a serialized (little-endian CDR) message, which spares the 500 Hz topics the
cost of deserialization.
"""

import math
import struct
from collections.abc import Callable, Sequence

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped, Twist, TwistStamped, Vector3
from rclpy.node import Node
from rclpy.subscription import Subscription
from sensor_msgs.msg import Image, JointState, PointCloud2
from std_msgs.msg import Header

from taxel_core import poses
from taxel_core.errors import DeviceError
from taxel_core.gripper_geometry import KNUCKLE_JOINT, to_nearest_tick
from taxel_core.representations import GEOMETRY_FIELDS
from taxel_core.sensors import Grid
from taxel_core.timing import NS_PER_S
from taxel_ros.transport import qos

NS_PER_MS = 1_000_000
CLOUD_FIELDS = ("x", "y", "z", *GEOMETRY_FIELDS)
DTYPE_BY_ENCODING = {"16UC1": "u2", "16SC1": "i2", "32FC1": "f4", "64FC1": "f8", "rgb8": "3u1"}
POSE_VALUE_COUNT = 7  # Position and quaternion.
WRENCH_VALUE_COUNT = 6  # Force and torque.

# A serialized message that starts with a header is laid out as: the CDR encapsulation header, the stamp, the length of
# frame_id as uint32, frame_id, and the other fields. Alignment is relative to the end of the encapsulation header.
CDR_HEADER_BYTES = 4
STAMP_STRUCT = struct.Struct("<iI")
_FRAME_ID_LENGTH_OFFSET = CDR_HEADER_BYTES + STAMP_STRUCT.size
_STAMP_AND_LENGTH_BYTES = STAMP_STRUCT.size + 4

_QUATERNION_NORM_EPSILON = 1e-30  # Prevents a division by zero for an all-zero quaternion.

type PoseValues = tuple[float, ...]
"""A pose as x, y, z in metres, followed by the quaternion w, x, y, z."""


def to_stamp(stamp_ns: int) -> Time:
    """Convert nanoseconds to a stamp."""
    return Time(sec=stamp_ns // NS_PER_S, nanosec=stamp_ns % NS_PER_S)


def to_nanoseconds(stamp: Time) -> int:
    """Convert a stamp to nanoseconds."""
    return int(stamp.sec * NS_PER_S + stamp.nanosec)


def read_stamp_ns(serialized: bytes) -> int:
    """Read the stamp of a serialized message that starts with a header."""
    seconds, nanoseconds = STAMP_STRUCT.unpack_from(serialized, CDR_HEADER_BYTES)
    return int(seconds * NS_PER_S + nanoseconds)


def read_doubles(serialized: bytes, count: int) -> tuple[float, ...]:
    """Read the `count` float64 values that follow the header of a serialized message, such as a pose or a wrench."""
    (frame_id_bytes,) = struct.unpack_from("<I", serialized, _FRAME_ID_LENGTH_OFFSET)
    aligned_header_bytes = (_STAMP_AND_LENGTH_BYTES + frame_id_bytes + 7) // 8 * 8
    return struct.unpack_from(f"<{count}d", serialized, CDR_HEADER_BYTES + aligned_header_bytes)


def read_pose(serialized: bytes) -> PoseValues:
    """Read the pose of a serialized `PoseStamped`."""
    *position_m, x, y, z, w = read_doubles(serialized, POSE_VALUE_COUNT)
    return (*position_m, w, x, y, z)


def to_pose_matrix(pose_values: Sequence[float]) -> np.ndarray:
    """Convert `PoseValues` to a homogeneous transform, shape (4, 4). The quaternion is normalized."""
    quaternion = np.array(pose_values[3:])
    return poses.from_quaternion(
        pose_values[:3], quaternion / (poses.compute_norm(quaternion) + _QUATERNION_NORM_EPSILON)
    )


def encode_pose(pose: np.ndarray) -> bytes:
    """Encode a transform, shape (4, 4), as the payload of a pose publisher: the position, then x, y, z and w."""
    return pose[:3, 3].tobytes() + poses.to_quaternion(pose)[[1, 2, 3, 0]].tobytes()


def subscribe_pose(node: Node, topic: str, callback: Callable[[int, PoseValues], object]) -> Subscription:
    """Call `callback` with the stamp in nanoseconds and the pose of each `PoseStamped` on `topic`."""

    def on_pose(serialized: bytes) -> None:
        callback(read_stamp_ns(serialized), read_pose(serialized))

    return node.create_subscription(PoseStamped, topic, on_pose, qos.SUBSCRIBE, raw=True)


def to_vector3(values: Sequence[float]) -> Vector3:
    """Convert three values to a `Vector3`."""
    x, y, z = values
    return Vector3(x=x, y=y, z=z)


def make_twist_message(stamp_ns: int, twist: Sequence[float], frame_id: str) -> TwistStamped:
    """Make a `TwistStamped` from a linear velocity in m/s followed by an angular velocity in rad/s."""
    return TwistStamped(
        header=Header(stamp=to_stamp(stamp_ns), frame_id=frame_id),
        twist=Twist(linear=to_vector3(twist[:3]), angular=to_vector3(twist[3:])),
    )


def decode_grid(image: Image) -> np.ndarray:
    """Return the values of a taxel grid, shape (taxels,).

    Raises:
        FileFormatError: If no supported sensor has as many taxels as the image has pixels.
        DeviceError: If the shape, the encoding or the data size does not match that sensor's grid.
    """
    byte_order = ">" if image.is_bigendian else "<"
    dtype = np.dtype(byte_order + DTYPE_BY_ENCODING.get(image.encoding, "u1"))
    grid = Grid.from_taxel_count(image.height * image.width)
    is_single_channel = image.encoding in DTYPE_BY_ENCODING and not dtype.shape
    has_grid_size = (image.height, image.width) == grid.shape and len(image.data) == grid.taxel_count * dtype.itemsize
    if not (is_single_channel and has_grid_size):
        row_count, column_count = grid.shape
        raise DeviceError(
            f"expected a single-channel {row_count} x {column_count} grid, "
            f"got a {image.height} x {image.width} {image.encoding} image of {len(image.data)} bytes"
        )
    return np.frombuffer(image.data, dtype)


def decode_float_grid(image: Image | None) -> np.ndarray:
    """Return the values of a `32FC1` grid from the response node without validation, or an empty array for None."""
    return np.frombuffer(image.data if image else b"", np.float32)


def decode_geometry(cloud: PointCloud2) -> np.ndarray:
    """Return the representation G from a `tactile/geometry` message, shape (taxels, 13)."""
    return np.frombuffer(cloud.data, np.float32).reshape(-1, len(CLOUD_FIELDS))[:, 3:]


def make_knuckle_message(stamp_ns: int, angle_rad: float, frame_id: str = "", tf_prefix: str = "") -> JointState:
    """Make a `JointState` that holds the gripper's knuckle joint."""
    header = Header(stamp=to_stamp(stamp_ns), frame_id=frame_id)
    return JointState(header=header, name=[tf_prefix + KNUCKLE_JOINT], position=[angle_rad])


def find_knuckle_angle_rad(message: JointState) -> float | None:
    """Return the position of the knuckle joint, whatever its name prefix, or None if the message has none."""
    for name, angle_rad in zip(message.name, message.position, strict=False):
        if name.endswith(KNUCKLE_JOINT):
            return angle_rad
    return None


def find_knuckle_ticks(message: JointState) -> int | None:
    """Return the knuckle angle as a value of the position register, or None if it is absent or not finite."""
    angle_rad = find_knuckle_angle_rad(message)
    if angle_rad is None or not math.isfinite(angle_rad):
        return None
    return to_nearest_tick(angle_rad)
