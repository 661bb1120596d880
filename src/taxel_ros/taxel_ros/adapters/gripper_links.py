"""The four interfaces to the gripper. The message types of a ROS driver are imported only if it is selected."""

import math
from typing import Any

from rclpy.action import ActionClient
from rclpy.node import Node
from sensor_msgs.msg import JointState

from taxel_core.errors import InvalidArgumentError
from taxel_devices.gripper.registers import GripperLink
from taxel_devices.gripper.transports.factory import create_direct_link
from taxel_devices.gripper.transports.modbus import RETRY_INTERVAL_S
from taxel_devices.gripper.transports.relays import INPUT_FIELDS, ActionRelay, RegisterRelay, get_joint_states_topic
from taxel_devices.ports import LinkError
from taxel_ros.adapters.vendor_interfaces import import_interfaces
from taxel_ros.node.parameters import uses_simulated_time
from taxel_ros.node.settings import GripperBackend, GripperSettings
from taxel_ros.transport import qos, topics
from taxel_ros.transport.messages import find_knuckle_ticks

_DEFAULT_ACTION_NAME = "robotiq_gripper_controller/gripper_cmd"


def create_gripper_link(node: Node, settings: GripperSettings, timeout_s: float) -> GripperLink:
    """Create the link that `settings.backend` selects. `timeout_s` applies to a serial port or a socket.

    Raises:
        InvalidArgumentError: If the backend is unknown, or its driver would share a namespace with the arm's.
        MissingDependencyError: If the backend's message types are not installed.
    """
    backend = settings.backend.lower()
    match backend:
        case GripperBackend.MODBUS | GripperBackend.URCAP:
            # In lockstep, a response is late whenever the simulator is running a physics step, and is never lost.
            retry_interval_s = math.inf if uses_simulated_time(node) else RETRY_INTERVAL_S
            return create_direct_link(backend, settings.address, timeout_s, retry_interval_s)
        case GripperBackend.TOPICS:
            return _create_topics_link(node, settings.address)
        case GripperBackend.ACTION:
            action_name = settings.address or _DEFAULT_ACTION_NAME
            _check_driver_namespace(node, action_name, settings.robot_joints_topic)
            return _create_action_link(node, action_name)
    raise InvalidArgumentError(f"backend must be one of {', '.join(GripperBackend)}, got {settings.backend!r}")


def _create_topics_link(node: Node, namespace: str) -> GripperLink:
    """Connect to a driver that exposes the gripper's registers as two topics."""
    interfaces = import_interfaces("robotiq_2f_gripper_control.msg")
    command_type = interfaces.Robotiq2FGripperRobotOutput
    command_topic = topics.join_namespace(namespace, "Robotiq2FGripperRobotOutput")
    status_topic = topics.join_namespace(namespace, "Robotiq2FGripperRobotInput")
    publisher = node.create_publisher(command_type, command_topic, qos.PUBLISH)
    relay = RegisterRelay(status_topic, lambda fields: publisher.publish(command_type(**fields)))

    def on_status(message: object) -> None:
        relay.receive_status({name: getattr(message, name) for name in INPUT_FIELDS})

    node.create_subscription(interfaces.Robotiq2FGripperRobotInput, status_topic, on_status, qos.NEWEST)
    return relay


def _check_driver_namespace(node: Node, action_name: str, robot_joints_topic: str) -> None:
    """Reject a gripper driver in the namespace of the arm's. This node would also read back its own position there."""
    if not robot_joints_topic:
        return
    if node.resolve_topic_name(get_joint_states_topic(action_name)) == node.resolve_topic_name(robot_joints_topic):
        raise InvalidArgumentError(
            f"the action {action_name} is in the namespace of ur_robot_driver, and both drivers start a "
            "controller_manager; start the gripper's with `ros2 launch taxel_bringup robotiq_driver.launch.py`, and "
            f"pass gripper_address:=/robotiq/{_DEFAULT_ACTION_NAME}"
        )


def _create_action_link(node: Node, action_name: str) -> GripperLink:
    """Connect to a ros2_control gripper controller."""
    action_type = import_interfaces("control_msgs.action").ParallelGripperCommand
    action_client: Any = ActionClient(node, action_type, action_name)

    def send_goal(fields: dict[str, Any]) -> None:
        if not action_client.server_is_ready():
            raise LinkError(f"the action {action_name} has no server")
        action_client.send_goal_async(action_type.Goal(command=JointState(**fields)))

    def on_joints(message: JointState) -> None:
        position_ticks = find_knuckle_ticks(message)
        if position_ticks is not None:
            relay.receive_position(position_ticks)

    joints_topic = get_joint_states_topic(action_name)
    relay = ActionRelay(joints_topic, send_goal)
    node.create_subscription(JointState, joints_topic, on_joints, qos.SUBSCRIBE)
    return relay
