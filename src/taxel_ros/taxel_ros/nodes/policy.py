"""`policy` with a bundle: computes commands at 10 Hz from G, F, C and the robot state."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from geometry_msgs.msg import PoseStamped
from rclpy.parameter import Parameter
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Float64MultiArray, String

from taxel_core import poses
from taxel_core.config.dynamics import Dynamics
from taxel_core.config.resources import get_shipped_model_path
from taxel_core.errors import InvalidArgumentError, RequestRejectedError
from taxel_core.faults import FaultCode
from taxel_core.gripper_geometry import ARM_FRAME
from taxel_core.hand import HandScales
from taxel_core.policy.bundle import Bundle
from taxel_core.policy.masks import parse_mask
from taxel_core.runtime.actor import TactileRepresentations
from taxel_core.runtime.bundle_runner import BundleRunner
from taxel_core.runtime.robot_state import RobotState
from taxel_core.status import PolicyStep, TactileStatus
from taxel_core.verification.precomputation import precompute_estimators
from taxel_core.verification.shipped_tasks import add_shipped_goal
from taxel_ros.node.executor import run_nodes
from taxel_ros.node.policy_base import PolicyNodeBase, parse_target_pose
from taxel_ros.node.settings import PolicySettings
from taxel_ros.transport import messages, qos, topics
from taxel_ros.transport.latched import subscribe_record

_TACTILE_TOPICS = {topics.GEOMETRY: PointCloud2, topics.FORCE: Image, topics.CHANGE: Image}
_QUATERNION_NORM_TOLERANCE = 0.01


class PolicyNode(PolicyNodeBase[PolicySettings, BundleRunner]):
    """Runs a bundle. With `external`, it publishes each observation and executes the action that it receives."""

    def __init__(self) -> None:
        super().__init__(PolicySettings(), _TACTILE_TOPICS, response_topic=topics.FORCE)
        settings = self.settings
        bundle = Bundle(settings.model or get_shipped_model_path(settings.task))
        mask = parse_mask(settings.mask or bundle.info.recommended_mask)
        robot_state = RobotState(self.scheduler.steady_timeout_s, has_arm=settings.has_arm)
        self.runner = BundleRunner(robot_state, bundle, mask, settings.target_force_n)
        self.runner.dynamics = Dynamics.load(settings.dynamics)
        self._validated_bundle = bundle  # Loaded by `validate_settings`, and put to use by `apply_settings`.
        self._model_path = str(bundle.path)
        self._pending_step: PolicyStep | None = None  # An observation whose action has not been executed yet.

        # An invalid initial target must end the node, whereas setting parameters would only return a failure.
        parse_target_pose(settings)
        self.set_parameters_atomically([Parameter("model", value=self._model_path), Parameter("mask", value=mask)])

        if settings.has_arm:
            self.create_subscription(PoseStamped, topics.POLICY_TARGET, self._on_target, qos.NEWEST, raw=True)
        if self.scheduler.is_lockstep:
            self._observation_publisher = self.create_publisher(String, topics.POLICY_OBSERVATION, qos.PUBLISH)
            self.create_subscription(Float64MultiArray, topics.POLICY_ACTION, self._on_external_action, qos.NEWEST)
        subscribe_record(self, topics.TACTILE_STATUS, TactileStatus, self._precompute_estimators)
        self.connect_runner()

    def validate_settings(self, settings: PolicySettings) -> None:
        parse_mask(settings.mask)
        parse_target_pose(settings)
        if settings.external and not self.scheduler.is_lockstep:
            raise InvalidArgumentError("external can be true only in lockstep")
        bundle = self.runner.bundle
        if settings.model != self._model_path:
            if self.runner.is_running:
                raise RequestRejectedError("model cannot change during a run; stop first", FaultCode.DEVICE_BUSY)
            bundle = Bundle(settings.model)
        if settings.target_force_n != self.runner.target_force_n or bundle is not self.runner.bundle:
            self.runner.check_bundle(bundle, settings.target_force_n)
        self._validated_bundle = bundle

    def apply_settings(self) -> None:
        settings = self.settings
        self.runner.mask = parse_mask(settings.mask)
        self.runner.target_force_n = settings.target_force_n
        self._model_path = settings.model
        is_new_bundle = self._validated_bundle is not self.runner.bundle
        self.runner.select_bundle(self._validated_bundle, parse_target_pose(settings))
        if is_new_bundle:
            self._precompute_estimators(self.runner.robot_state.tactile_status)
            # Return the memory of the old bundle and of the loading to the system, which the allocator would retain.
            ctypes.CDLL(None).malloc_trim(0)
        self.publish_status()

    def on_run_started(self) -> None:
        self._pending_step = None

    def run_step(self, stamp_ns: int, sample: Mapping[str, Any]) -> None:
        tactile = TactileRepresentations(
            geometry=messages.decode_geometry(sample[topics.GEOMETRY]),
            force=messages.decode_float_grid(sample[topics.FORCE]),
            change=messages.decode_float_grid(sample[topics.CHANGE]),
        )
        step = self.runner.observe(stamp_ns, tactile)
        self._pending_step = step
        if step is None:
            return
        if self.settings.external:
            self._observation_publisher.publish(String(data=step.to_json()))
        else:
            self._execute_action(step.action)

    def _precompute_estimators(self, tactile_status: TactileStatus) -> None:
        info = self.runner.bundle.info
        scales = add_shipped_goal(info.task, HandScales.from_dict(info.scales)) if info.moves_hand else None
        precompute_estimators(scales, tactile_status)

    def _on_external_action(self, message: Float64MultiArray) -> None:
        self._execute_action(message.data)

    def _execute_action(self, action: Sequence[float]) -> None:
        step = self._pending_step
        self._pending_step = None
        if step is not None:
            self.publish_commands(self.runner.act(step, action))
        self.publish_status()

    def _on_target(self, serialized: bytes) -> None:
        """Set `target_pose`. An invalid target clears it, so that the next run cannot use the previous target."""
        frame_id = deserialize_message(serialized, PoseStamped).header.frame_id
        expected_frame_id = self.settings.tf_prefix + ARM_FRAME
        pose_values = messages.read_pose(serialized)
        pose_text = " ".join(map(str, poses.to_vector(messages.to_pose_matrix(pose_values))))
        is_unit_quaternion = abs(np.linalg.norm(pose_values[3:]) - 1) < _QUATERNION_NORM_TOLERANCE
        if frame_id == expected_frame_id and is_unit_quaternion and self._set_target_pose(pose_text):
            return
        self._set_target_pose("")
        self.get_logger().warning(
            f"a target must be in metres in {expected_frame_id}, with a unit quaternion; "
            f"got {pose_values} in {frame_id!r}",
            throttle_duration_sec=5,
        )

    def _set_target_pose(self, pose_text: str) -> bool:
        """Set the parameter `target_pose`, and return whether the value was accepted."""
        return self.set_parameters_atomically([Parameter("target_pose", value=pose_text)]).successful


def main() -> None:
    """Run the node."""
    torch.set_num_threads(1)
    run_nodes(PolicyNode)
