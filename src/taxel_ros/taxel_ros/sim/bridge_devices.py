"""The connections between an emulated robot and the device nodes.

A simulated part is served on the interface of the real device: a serial port for the pads and the gripper, and the
topics of `ur_robot_driver` for the arm. A real part is never commanded; its simulated counterpart mirrors its position.
"""

import threading
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import JointState

from taxel_devices.arm.kinematics import JOINTS, Kinematics
from taxel_devices.gripper.emulation.servers import ModbusServer
from taxel_devices.ports import Pty
from taxel_ros.adapters.ur_bridge import UrBridge
from taxel_ros.node.settings import BridgeSettings
from taxel_ros.transport import messages, qos, topics
from taxel_sim.emulated_robot import EmulatedRobot, InjectedFault


class BridgeDevices:
    """Serves or mirrors the pads, the gripper and the arm, as `settings` selects.

    Args:
        node: The node that owns the publishers and subscriptions.
        robot: The emulated robot.
        robot_lock: Guards `robot` against the thread of the Modbus server.
        kinematics: The kinematics of the arm.
        settings: The bridge's parameters.

    Attributes:
        pad_ports: The ports of the emulated pads. The list is empty if the pads are real.
    """

    def __init__(
        self,
        node: Node,
        robot: EmulatedRobot,
        robot_lock: threading.Lock,
        kinematics: Kinematics,
        settings: BridgeSettings,
    ) -> None:
        self._robot = robot
        self._joint_names = [settings.tf_prefix + joint for joint in JOINTS]
        self._exit_stack = ExitStack()

        port_paths = settings.pads_port.split(",")[: robot.pads.port_count] if settings.pads_port else []
        self.pad_ports = [self._exit_stack.enter_context(closing(Pty(Path(path)))) for path in port_paths]

        if settings.gripper_port:
            self._exit_stack.callback(ModbusServer(robot.gripper, robot_lock, Path(settings.gripper_port)).close)
        else:
            node.create_subscription(JointState, topics.GRIPPER_JOINTS, self._on_real_gripper_joints, qos.NEWEST)

        self._ur_bridge: UrBridge | None = None
        if robot.arm and settings.is_arm_simulated:
            self._ur_bridge = UrBridge(node, robot.arm, kinematics, settings.tf_prefix, topics.SIM_NAMESPACE)
        elif robot.arm:
            joints_topic = topics.join_namespace(settings.driver_namespace, topics.UR_JOINTS)
            node.create_subscription(JointState, joints_topic, self._on_real_arm_joints, qos.NEWEST)
        if robot.uses_admittance_target:
            messages.subscribe_pose(node, topics.ARM_TARGET, self._on_arm_target)

    def publish_arm_state(self, now_ns: int) -> None:
        """Publish the driver's topics if the arm is simulated. Call this after each physics step."""
        if self._ur_bridge is None:
            return
        fault = self._robot.fault
        self._ur_bridge.publish_state(
            now_ns,
            drop_wrench=fault == InjectedFault.WRENCH_SILENT,
            drop_joints=fault == InjectedFault.JOINTS_SILENT,
            duplicate_joints=fault == InjectedFault.SECOND_SOURCE,
        )

    def reset_arm_state(self) -> None:
        """Call this after a reset of the robot, which repositions its arm."""
        if self._ur_bridge is not None:
            self._ur_bridge.reset()

    def close(self) -> None:
        """Close the emulated ports."""
        self._exit_stack.close()

    def _on_real_gripper_joints(self, joints: JointState) -> None:
        position_ticks = messages.find_knuckle_ticks(joints)
        if position_ticks is not None:
            self._robot.mirrored_ticks = position_ticks

    def _on_real_arm_joints(self, joints: JointState) -> None:
        position_by_name = dict(zip(joints.name, joints.position, strict=False))
        joints_rad = np.array([position_by_name.get(name, np.nan) for name in self._joint_names])
        if np.isfinite(joints_rad).all():
            self._robot.mirrored_joints_rad = joints_rad

    def _on_arm_target(self, _: int, pose: messages.PoseValues) -> None:
        self._robot.set_admittance_target(messages.to_pose_matrix(pose))
