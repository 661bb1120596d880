"""The arm node's connection to `ur_robot_driver`, or to a `UrBridge` that emulates it.

The driver's own message types are imported only for a robot that is not emulated.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped, WrenchStamped
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float64, Float64MultiArray, UInt8
from std_srvs.srv import Trigger

from taxel_core.errors import DeviceError
from taxel_core.faults import FaultCode
from taxel_core.timing import to_ns
from taxel_devices.arm.driver_state import DriverState
from taxel_ros.adapters.controller_manager import (
    ControllerManagerClient,
    EmulatedControllerManagerClient,
    Ros2ControlClient,
)
from taxel_ros.adapters.vendor_interfaces import import_interfaces
from taxel_ros.transport import messages, qos, topics
from taxel_ros.transport.latched import subscribe_latched

_DRIVER_RESTART_GAP_NS = to_ns(1.0)  # After a longer gap in the joint states, the driver may have been restarted.


class UrLink:
    """Updates a `DriverState` from the driver's topics, and sends joint targets.

    Args:
        node: The node that owns the subscriptions and clients.
        driver_state: The state to update.
        on_joints: Called after each new joint position.
        namespace: The namespace of the driver.
        is_emulated: Whether the driver is a `UrBridge`.

    Attributes:
        commands_topic: The topic of the joint targets.
        controller_manager: The client that switches controllers.
    """

    def __init__(
        self, node: Node, driver_state: DriverState, on_joints: Callable[[], None], *, namespace: str, is_emulated: bool
    ) -> None:
        self._node = node
        self._driver_state = driver_state
        self._on_joints = on_joints
        self._serialized_tcp = b""

        resolve = partial(topics.join_namespace, namespace)
        self.commands_topic = resolve(topics.UR_COMMANDS)
        self._command_publisher = node.create_publisher(Float64MultiArray, self.commands_topic, qos.PUBLISH)
        self._zero_wrench_client: Any = node.create_client(Trigger, resolve(topics.UR_ZERO_WRENCH))
        self.controller_manager: ControllerManagerClient
        if is_emulated:
            self.controller_manager = EmulatedControllerManagerClient(node, driver_state, namespace)
            safety_mode_type = UInt8
        else:
            self.controller_manager = Ros2ControlClient(node, driver_state, namespace)
            safety_mode_type = import_interfaces("ur_dashboard_msgs.msg").SafetyMode

        subscribe_latched(node, safety_mode_type, resolve(topics.UR_SAFETY), self._on_safety_mode)
        self._program_subscription = subscribe_latched(node, Bool, resolve(topics.UR_PROGRAM), self._on_program_state)
        node.create_subscription(Float64, resolve(topics.UR_SPEED_SCALING), self._on_speed_scaling, qos.NEWEST)
        node.create_subscription(PoseStamped, resolve(topics.UR_TCP), self._on_tcp, qos.NEWEST, raw=True)
        node.create_subscription(WrenchStamped, resolve(topics.UR_WRENCH), self._on_wrench, qos.SUBSCRIBE, raw=True)
        node.create_subscription(JointState, resolve(topics.UR_JOINTS), self._on_joint_state, qos.SUBSCRIBE)

    def send_joints(self, joints_rad: np.ndarray) -> None:
        """Publish a joint target, shape (6,)."""
        self._command_publisher.publish(Float64MultiArray(data=joints_rad.tolist()))

    def update_tcp(self) -> None:
        """Decode the latest TCP pose. Only the checks before a motion need it, so it is not decoded at 500 Hz."""
        if self._serialized_tcp:
            self._driver_state.tcp = messages.to_pose_matrix(messages.read_pose(self._serialized_tcp))

    async def zero_wrench(self) -> None:
        """Zero the robot's force-torque sensor.

        Raises:
            DeviceError: If the driver's service is unavailable or reports failure.
        """
        client = self._zero_wrench_client
        if not client.service_is_ready():
            raise DeviceError(
                f"the service {client.service_name} is not available; is ur_robot_driver running?",
                FaultCode.LINK_FAILURE,
            )
        response = await client.call_async(Trigger.Request())
        if not response.success:
            raise DeviceError(
                "the robot did not zero its force-torque sensor; its program must be running", FaultCode.PROGRAM_STOPPED
            )

    def _on_safety_mode(self, message: Any) -> None:
        self._driver_state.safety_mode = message.data if isinstance(message, UInt8) else message.mode

    def _on_program_state(self, message: Bool) -> None:
        self._driver_state.program_running = message.data or self._driver_state.mock

    def _on_speed_scaling(self, message: Float64) -> None:
        self._driver_state.speed_scaling_percent = message.data

    def _on_tcp(self, serialized: bytes) -> None:
        self._serialized_tcp = serialized

    def _on_wrench(self, serialized: bytes) -> None:
        wrench = np.array(messages.read_doubles(serialized, messages.WRENCH_VALUE_COUNT))
        self._driver_state.receive_wrench(messages.read_stamp_ns(serialized), wrench, time.monotonic())

    def _on_joint_state(self, joints: JointState) -> None:
        stamp_ns = messages.to_nanoseconds(joints.header.stamp)
        previous_stamp_ns = self._driver_state.stamp_ns
        is_new_position = self._driver_state.receive_joints(stamp_ns, joints.name, joints.position, time.monotonic())
        if not is_new_position:
            return
        if previous_stamp_ns and stamp_ns - previous_stamp_ns > _DRIVER_RESTART_GAP_NS:
            self._resubscribe_program_state()
        self._on_joints()

    def _resubscribe_program_state(self) -> None:
        """Discard the program state, and receive it again from the latched topic if the same driver is still alive.

        The driver publishes the state only on a change, so a restarted driver never reports a stopped program.
        """
        self._driver_state.program_running = self._driver_state.mock
        topic = self._program_subscription.topic_name
        self._node.destroy_subscription(self._program_subscription)
        self._program_subscription = subscribe_latched(self._node, Bool, topic, self._on_program_state)
