"""The topics and services of `ur_robot_driver`, served by an emulated UR5e."""

import random
from functools import partial

import numpy as np
from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float64, Float64MultiArray, Header, String, UInt8
from std_srvs.srv import Trigger

from taxel_core.gripper_geometry import ARM_FRAME
from taxel_core.timing import SAMPLE_PERIOD_NS
from taxel_devices.arm.emulator import ArmEmulator
from taxel_devices.arm.kinematics import JOINTS, Kinematics
from taxel_ros.transport import messages, qos, topics
from taxel_ros.transport.raw_publishers import (
    FLOAT64_BYTES,
    RawPublisher,
    create_pose_publisher,
    create_wrench_publisher,
)

_SLOW_TOPICS_PERIOD_NS = 20_000_000  # Of the TCP pose and the speed scaling.
_JOINT_PAYLOAD_BYTES = FLOAT64_BYTES * len(JOINTS)


class _LatchedValuePublisher:
    """Publishes a `std_msgs` value on a latched topic whenever it changes."""

    def __init__(self, node: Node, message_type: type, topic: str) -> None:
        self._message_type = message_type
        self._publisher: Publisher = node.create_publisher(message_type, topic, qos.LATCHED)
        self._last_value: object = None

    def publish(self, value: object) -> None:
        if value != self._last_value:
            self._last_value = value
            self._publisher.publish(self._message_type(data=value))


class UrBridge:
    """Connects an `ArmEmulator` to the driver's topics in `namespace`. Call `publish_state` after each 4 ms step.

    The driver's own message and service types are replaced by standard types, so they need not be installed.
    """

    def __init__(self, node: Node, arm: ArmEmulator, kinematics: Kinematics, tf_prefix: str, namespace: str) -> None:
        arm.set_tool_length(kinematics.tool_length_m)
        self._arm = arm
        self._kinematics = kinematics
        # The joints are published in a shuffled order, because a subscriber must identify them by name.
        self._joint_order = random.Random(0).sample(range(len(JOINTS)), len(JOINTS))
        self._previous_joints_rad = arm.joints_rad
        self._last_slow_topics_ns = 0
        joint_names = [tf_prefix + JOINTS[index] for index in self._joint_order]

        def build_joint_state(payload: bytes) -> JointState:
            return JointState(header=Header(), name=joint_names, position=np.frombuffer(payload).tolist())

        resolve = partial(topics.join_namespace, namespace)
        self._joints_publisher = RawPublisher(node, resolve(topics.UR_JOINTS), build_joint_state, _JOINT_PAYLOAD_BYTES)
        self._wrench_publisher = create_wrench_publisher(
            node, resolve(topics.UR_WRENCH), f"{tf_prefix}tool0_controller"
        )
        self._tcp_publisher = create_pose_publisher(node, resolve(topics.UR_TCP), tf_prefix + ARM_FRAME)
        self._speed_scaling_publisher = node.create_publisher(Float64, resolve(topics.UR_SPEED_SCALING), qos.PUBLISH)
        self._program_publisher = _LatchedValuePublisher(node, Bool, resolve(topics.UR_PROGRAM))
        self._safety_publisher = _LatchedValuePublisher(node, UInt8, resolve(topics.UR_SAFETY))
        self._controller_publisher = _LatchedValuePublisher(node, String, resolve(topics.UR_LIST_CONTROLLERS))
        node.create_subscription(Float64MultiArray, resolve(topics.UR_COMMANDS), self._on_command, qos.SUBSCRIBE)
        node.create_subscription(String, resolve(topics.UR_SWITCH_CONTROLLER), self._on_switch, qos.SUBSCRIBE)
        node.create_service(Trigger, resolve(topics.UR_ZERO_WRENCH), self._on_zero_wrench)

    def reset(self) -> None:
        """Call this after the simulator has repositioned the arm. The next state is complete and not interpolated."""
        self._previous_joints_rad = self._arm.joints_rad
        self._last_slow_topics_ns = 0

    def publish_state(
        self, now_ns: int, *, drop_wrench: bool = False, drop_joints: bool = False, duplicate_joints: bool = False
    ) -> None:
        """Publish the arm's state. The joints are also published for the middle of the step, to give 500 Hz.

        Args:
            now_ns: The time at the end of the step.
            drop_wrench: Injects a fault: the wrench is not published.
            drop_joints: Injects a fault: the joints are not published.
            duplicate_joints: Injects a fault: zero joint positions are also published, as by a joint_state_publisher
                that was left running.
        """
        arm = self._arm
        self._program_publisher.publish(arm.program_running)
        self._safety_publisher.publish(int(arm.safety_mode))
        self._controller_publisher.publish(arm.controller if arm.accepts_commands else "")
        are_slow_topics_due = abs(now_ns - self._last_slow_topics_ns) >= _SLOW_TOPICS_PERIOD_NS
        if are_slow_topics_due:
            self._last_slow_topics_ns = now_ns
            self._tcp_publisher.publish(now_ns, messages.encode_pose(self._kinematics.forward(arm.joints_rad)))
            self._speed_scaling_publisher.publish(Float64(data=arm.speed_scaling_percent))
        if not drop_wrench:
            self._wrench_publisher.publish(now_ns, arm.read_wrench().tobytes())
        if not drop_joints:
            midpoint_rad = (self._previous_joints_rad + arm.joints_rad) / 2
            self._joints_publisher.publish(now_ns - SAMPLE_PERIOD_NS, midpoint_rad[self._joint_order].tobytes())
            self._joints_publisher.publish(now_ns, arm.joints_rad[self._joint_order].tobytes())
        if duplicate_joints and are_slow_topics_due:
            self._joints_publisher.publish(now_ns, bytes(_JOINT_PAYLOAD_BYTES))
        self._previous_joints_rad = arm.joints_rad

    def _on_command(self, message: Float64MultiArray) -> None:
        self._arm.receive_command(message.data)

    def _on_switch(self, message: String) -> None:
        self._arm.switch_controller(message.data)

    def _on_zero_wrench(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success = self._arm.program_running
        if response.success:
            self._arm.zero_wrench()
        return response
