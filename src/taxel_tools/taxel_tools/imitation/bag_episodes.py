"""Conversion of the episodes in a bag to demonstrations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import Path
from typing import Any

import numpy as np

from taxel_core import poses
from taxel_core.calibration import Calibration
from taxel_core.errors import FileFormatError, TaxelError
from taxel_core.gripper_geometry import KNUCKLE_JOINT, to_nearest_tick
from taxel_core.policy.cameras import MAX_IMAGE_AGE_S, compute_scaled_size, decode_rgb_image, resize_image
from taxel_core.policy.imitation import Demonstration, RobotSample
from taxel_core.status import ArmState, ArmStatus, PolicyStep, TactileStatus
from taxel_core.timing import MAX_AGE_S, NS_PER_S, POLICY_PERIOD_S
from taxel_ros.transport import topics
from taxel_tools.bags.messages import decode_message
from taxel_tools.bags.reader import Bag, split_topic_name
from taxel_tools.imitation.episode_streams import EpisodeStreams, SkipReason, StreamValue, UnusableEpisodeError

_CAMERA_PREFIX = topics.CAMERA.format(name="")
_MEASUREMENT_TOPICS = (topics.ARM_POSE, topics.GRIPPER_JOINTS, topics.RESPONSE)
_EPISODE_TOPICS = {
    *_MEASUREMENT_TOPICS,
    topics.ARM_TARGET,
    topics.GRIPPER_COMMAND,
    topics.ARM_STATUS,
    topics.TACTILE_STATUS,
    topics.POLICY_STEP,
    topics.EPISODE_MARK,
}
_MAX_GRIPPER_COMMAND_AGE_S = 1.5 * POLICY_PERIOD_S
_NO_END_MARK_MESSAGE = "the recording was interrupted before its end mark"


class EpisodeMark(StrEnum):
    """The messages on `episode/mark`. Bags store these values."""

    BEGIN = auto()
    KEEP = auto()
    DISCARD = auto()


@dataclass(frozen=True, kw_only=True)
class SkippedData:
    """An episode, or a part of a bag, that yields no demonstration.

    Attributes:
        bag_path: The bag.
        episode_number: The number of the episode in its bag, counted from 1. None for an unreadable part.
        reason: The category of the cause.
        message: The description of the cause.
    """

    bag_path: Path
    episode_number: int | None
    reason: SkipReason
    message: str

    def __str__(self) -> str:
        subject = "part" if self.episode_number is None else f"episode {self.episode_number}"
        return f"{subject} of {self.bag_path}: {self.message}"


class EpisodeReader:
    """Reads the demonstrations of one dataset from bags, with one episode in memory at a time.

    The first episode determines the set of cameras, and each camera's first image determines its image size.
    """

    def __init__(self, max_image_size_px: int, on_skipped: Callable[[SkippedData], None]) -> None:
        """Images are scaled down to `max_image_size_px` on their longer side. `on_skipped` reports unusable data."""
        self._max_image_size_px = max_image_size_px
        self._on_skipped = on_skipped
        self._image_sizes: dict[str, tuple[int, int]] = {}
        self._camera_topics: list[str] = []

    def read_demonstrations(self, bag: Bag) -> Iterator[Demonstration]:
        """Yield each usable episode that is marked `EpisodeMark.KEEP`.

        Raises:
            FileFormatError: If the bag has no episode, holds several namespaces, or has an undecodable message.
        """
        episode: EpisodeStreams | None = None  # None between episodes, and after an error.
        episode_number = 0
        tactile_status = TactileStatus()
        for topic_name, message in _read_episode_messages(bag):
            try:
                if topic_name == topics.TACTILE_STATUS:
                    tactile_status = TactileStatus.from_json(message.data)
                elif topic_name != topics.EPISODE_MARK:
                    if episode is not None:
                        self._add_message(episode, topic_name, message)
                elif message.data == EpisodeMark.BEGIN:
                    if episode is not None:
                        self._report_skipped(bag, episode_number, SkipReason.NO_END_MARK, _NO_END_MARK_MESSAGE)
                    episode = EpisodeStreams()
                    episode_number += 1
                else:
                    if episode is not None and message.data == EpisodeMark.KEEP:
                        yield self._build_demonstration(episode, tactile_status)
                    episode = None
            except (TaxelError, ValueError, TypeError) as error:
                reason = error.reason if isinstance(error, UnusableEpisodeError) else SkipReason.INVALID_MESSAGE
                self._report_skipped(bag, episode_number, reason, str(error))
                episode = None

        for warning in bag.warnings:
            self._report_skipped(bag, None, SkipReason.UNREADABLE_FILE, warning)
        if episode is not None:
            self._report_skipped(bag, episode_number, SkipReason.NO_END_MARK, _NO_END_MARK_MESSAGE)
        if episode_number == 0:
            raise FileFormatError(f"{bag.path} has no episodes; record them with `taxel episodes`")

    def _report_skipped(self, bag: Bag, episode_number: int | None, reason: SkipReason, message: str) -> None:
        self._on_skipped(SkippedData(bag_path=bag.path, episode_number=episode_number, reason=reason, message=message))

    def _add_message(self, episode: EpisodeStreams, topic_name: str, message: Any) -> None:
        if topic_name == topics.POLICY_STEP:
            episode.add_value(topic_name, PolicyStep.from_json(message.data).stamp_ns, None)
        elif topic_name == topics.ARM_STATUS:
            if ArmStatus.from_json(message.data).state in (ArmState.IDLE, ArmState.FAULT):
                # The arm no longer tracks its last target. A status has no stamp, so the arm's last stamp is used.
                stamp_ns = episode.get_last_stamp_ns(topics.ARM_TARGET, topics.ARM_POSE)
                episode.add_value(topics.ARM_TARGET, stamp_ns, None)
        else:
            stamp = message.header.stamp
            episode.add_value(
                topic_name, stamp.sec * NS_PER_S + stamp.nanosec, self._extract_value(topic_name, message)
            )

    def _extract_value(self, topic_name: str, message: Any) -> StreamValue:
        if topic_name.startswith(_CAMERA_PREFIX):
            pixels = decode_rgb_image(message)
            size = self._image_sizes.setdefault(topic_name, compute_scaled_size(pixels, self._max_image_size_px))
            return resize_image(pixels, size)
        if topic_name == topics.RESPONSE:
            return message.data.view(np.float32)
        if topic_name in (topics.ARM_POSE, topics.ARM_TARGET):
            position = message.pose.position
            rotation = message.pose.orientation
            return position.x, position.y, position.z, rotation.w, rotation.x, rotation.y, rotation.z
        for joint_name, angle_rad in zip(message.name, message.position, strict=False):
            if joint_name.endswith(KNUCKLE_JOINT):
                return to_nearest_tick(angle_rad)
        return None

    def _build_demonstration(self, episode: EpisodeStreams, tactile_status: TactileStatus) -> Demonstration:
        if not self._camera_topics:
            self._camera_topics = sorted(name for name in episode.topic_names if name.startswith(_CAMERA_PREFIX))
        if not self._camera_topics:
            raise UnusableEpisodeError(SkipReason.NO_IMAGES, "it has no camera images")
        timesteps_ns = episode.compute_timesteps_ns([*_MEASUREMENT_TOPICS, *self._camera_topics])

        images = {
            name.removeprefix(_CAMERA_PREFIX): episode.sample_measurement(name, timesteps_ns, MAX_IMAGE_AGE_S)
            for name in self._camera_topics
        }
        samples = RobotSample(
            tool_pose=_to_pose_matrices(episode.sample_measurement(topics.ARM_POSE, timesteps_ns, MAX_AGE_S)),
            position_ticks=episode.sample_measurement(topics.GRIPPER_JOINTS, timesteps_ns, MAX_AGE_S),
            response=episode.sample_measurement(topics.RESPONSE, timesteps_ns, MAX_AGE_S),
            images=images,
        )
        arm_targets = episode.sample_command(topics.ARM_TARGET, topics.ARM_POSE, timesteps_ns, max_age_s=np.inf)
        setpoint_ticks = episode.sample_command(
            topics.GRIPPER_COMMAND, topics.GRIPPER_JOINTS, timesteps_ns, max_age_s=_MAX_GRIPPER_COMMAND_AGE_S
        )
        return Demonstration(
            samples=samples,
            target_poses=_to_pose_matrices(arm_targets),
            setpoint_ticks=setpoint_ticks,
            calibration=Calibration.from_dict(tactile_status.calibration or {}),
        )


def _read_episode_messages(bag: Bag) -> Iterator[tuple[str, Any]]:
    """Yield the relative topic name and the decoded message, for the topics that a demonstration uses."""
    bag_namespace = None
    for topic, _, data in bag:
        namespace, topic_name = split_topic_name(topic)
        if topic_name not in _EPISODE_TOPICS and not topic_name.startswith(_CAMERA_PREFIX):
            continue
        if bag_namespace is None:
            bag_namespace = namespace
        if namespace != bag_namespace:
            raise FileFormatError(
                f"{bag.path} holds the namespaces /{bag_namespace} and /{namespace}; record one hand per bag"
            )
        yield topic_name, decode_message(topic, data)


def _to_pose_matrices(values: np.ndarray) -> np.ndarray:
    """Convert positions and scalar-first quaternions, shape (steps, 7), to poses, shape (steps, 4, 4)."""
    return poses.from_quaternion(values[:, :3], values[:, 3:])
