"""`policy` with a LeRobot checkpoint: computes commands at 10 Hz from images, tactile data and the robot state."""

import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image

from taxel_core.errors import InvalidArgumentError, MissingDependencyError
from taxel_core.policy.cameras import parse_cameras
from taxel_core.policy.dataset_metadata import DatasetMetadata
from taxel_core.policy.imitation import get_camera_sizes
from taxel_core.runtime.imitation_execution import check_speed
from taxel_core.runtime.imitation_runner import ImitationRunner
from taxel_core.runtime.robot_state import RobotState
from taxel_core.status import TactileStatus
from taxel_core.verification.precomputation import precompute_estimators
from taxel_core.verification.shipped_tasks import load_shipped_scales
from taxel_ros.node.executor import run_nodes
from taxel_ros.node.policy_base import PolicyNodeBase, parse_target_pose
from taxel_ros.node.settings import ImitationSettings
from taxel_ros.transport import messages, topics
from taxel_ros.transport.camera import subscribe_camera
from taxel_ros.transport.latched import subscribe_record
from taxel_ros.transport.lockstep import SIMULATED_CAMERA_PERIOD_NS, is_stream_ready


class ImitationNode(PolicyNodeBase[ImitationSettings, ImitationRunner]):
    """Runs a checkpoint. Inference runs in its own thread; in lockstep, simulated time waits for it."""

    def __init__(self) -> None:
        super().__init__(ImitationSettings(), {topics.RESPONSE: Image}, response_topic=topics.RESPONSE)
        try:
            from lerobot_policy_taxel.inference import Driver, load_checkpoint
        except ImportError as error:
            raise MissingDependencyError(
                "a checkpoint needs LeRobot; run `make lerobot`, and use the `taxel` command of that environment"
            ) from error
        settings = self.settings
        if not settings.has_arm:
            raise InvalidArgumentError("a checkpoint needs an arm; pass arm:=ur5e or a site file that has one")

        checkpoint_path = Path(settings.checkpoint).expanduser()
        checkpoint = load_checkpoint(checkpoint_path, settings.device)
        metadata = DatasetMetadata.from_checkpoint(checkpoint.metadata, checkpoint_path)
        image_sizes = get_camera_sizes(checkpoint.shapes)
        robot_state = RobotState(self.scheduler.steady_timeout_s, has_arm=True, cameras=image_sizes)
        self._planner = Driver(checkpoint, blocking=self.scheduler.is_lockstep, task=metadata.task)
        self.runner = ImitationRunner(
            robot_state, self._planner, metadata, image_sizes, checkpoint.sha256, checkpoint.get_action_range()
        )
        self.runner.scales = load_shipped_scales(metadata.task)
        self.validate_settings(settings)
        self.apply_settings()

        topic_overrides = parse_cameras(settings.cameras)
        for camera_name in image_sizes:
            topic = topic_overrides.get(camera_name, topics.CAMERA.format(name=camera_name))
            subscribe_camera(self, topic, partial(self._on_image, camera_name))
        subscribe_record(self, topics.TACTILE_STATUS, TactileStatus, partial(precompute_estimators, self.runner.scales))
        self.connect_runner()

    def validate_settings(self, settings: ImitationSettings) -> None:
        check_speed(settings.speed)
        parse_target_pose(settings)
        if settings.mask:
            self._planner.check_mask(settings.mask)

    def apply_settings(self) -> None:
        if self.settings.mask:
            self._planner.mask = self.settings.mask
        self.runner.mask = self._planner.mask or ""
        self._planner.speed = self.settings.speed
        self.runner.target_pose = parse_target_pose(self.settings)

    def is_input_ready(self, now_ns: int) -> bool:
        return super().is_input_ready(now_ns) and all(
            is_stream_ready(images.last_stamp_ns, now_ns, SIMULATED_CAMERA_PERIOD_NS)
            for images in self.runner.robot_state.images.values()
        )

    def run_step(self, stamp_ns: int, sample: Mapping[str, Any]) -> None:
        response = messages.decode_float_grid(sample[topics.RESPONSE])
        self.publish_commands(self.runner.step(stamp_ns, response))

    def close(self) -> None:
        super().close()
        self._planner.close()

    def _on_image(self, camera_name: str, serialized: bytes) -> None:
        stamp_ns = messages.read_stamp_ns(serialized)
        deserialize_image = partial(deserialize_message, serialized, Image)  # Called only if a step uses the image.
        self.runner.robot_state.update_image(camera_name, stamp_ns, deserialize_image, time.monotonic())
        self.scheduler.run_pending_tick()


def main() -> None:
    """Run the node."""
    torch.set_num_threads(1)
    run_nodes(ImitationNode)
