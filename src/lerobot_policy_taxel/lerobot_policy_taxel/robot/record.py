"""Recording of teleoperated episodes with tactile data. It replaces `lerobot-record`, which drops the heat maps.

The comment above a config field is its `--help` text.
"""

import logging
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from lerobot.robots import RobotConfig
from lerobot.teleoperators import Teleoperator, TeleoperatorConfig, make_teleoperator_from_config
from lerobot.utils.cycle_timer import CycleTimer

from lerobot_policy_taxel.datasets import DatasetWriter
from lerobot_policy_taxel.robot.arm import RAMP_DURATION_S, LeRobotArm
from lerobot_policy_taxel.robot.metadata import build_hardware_metadata
from lerobot_policy_taxel.robot.operator_input import KeyEvent, OperatorInput
from lerobot_policy_taxel.robot.pads import HeatMapReader, PadsConfig
from taxel_core.errors import InvalidArgumentError
from taxel_core.policy.imitation import ACTION_KEY, STATE_KEY

_logger = logging.getLogger(__name__)


@dataclass
class DatasetConfig:
    """The dataset to record."""

    # The output directory. Nothing is uploaded.
    root: Path
    # The task instruction, as one sentence.
    single_task: str
    # The frame rate.
    fps: int = 30
    # The number of episodes to record.
    num_episodes: int = 50
    # The maximum duration of an episode.
    episode_time_s: float = 60.0
    # The maximum time between episodes, during which the arm tracks the teleoperator and nothing is recorded.
    reset_time_s: float = 60.0
    # Store the camera images as video instead of as PNG files.
    video: bool = True


@dataclass
class RecordConfig:
    """The options of taxel-lerobot-record."""

    robot: RobotConfig
    teleop: TeleoperatorConfig
    dataset: DatasetConfig
    pads: PadsConfig = field(default_factory=PadsConfig)
    # Append to an existing dataset.
    resume: bool = False
    # Disable the arm's torque at the end. Otherwise, and after any fault, the arm holds its position.
    relax: bool = False


def record_dataset(config: RecordConfig) -> None:
    """Validate the options, connect the devices, and record episodes until enough are saved or the operator stops."""
    _validate_dataset_config(config.dataset)
    arm = LeRobotArm(config.robot)
    teleoperator = make_teleoperator_from_config(config.teleop)
    arm.require_all_joints(teleoperator.action_features)
    _validate_angle_units(config.teleop, arm)
    writer = DatasetWriter(
        config.dataset.root,
        config.dataset.fps,
        metadata=build_hardware_metadata(arm, config.pads),
        names={STATE_KEY: arm.joint_names, ACTION_KEY: arm.joint_names},
        video=config.dataset.video,
        append=config.resume,
    )
    with ExitStack() as stack:
        stack.enter_context(writer)
        pads = stack.enter_context(closing(HeatMapReader(config.pads, config.pads.get_feature_keys())))
        stack.enter_context(teleoperator)
        stack.enter_context(arm.connect(relax=config.relax))
        operator_input = stack.enter_context(OperatorInput())
        stack.callback(writer.close)  # Finalize the files while signals still only set a flag.
        recorder = _TeleoperationRecorder(
            config=config.dataset,
            arm=arm,
            teleoperator=teleoperator,
            pads=pads,
            writer=writer,
            operator_input=operator_input,
        )
        recorder.record_episodes()


def _validate_dataset_config(config: DatasetConfig) -> None:
    if not config.num_episodes > 0:
        raise InvalidArgumentError(f"--dataset.num_episodes must be positive, got {config.num_episodes}")
    if not config.episode_time_s > 0:
        raise InvalidArgumentError(f"--dataset.episode_time_s must be positive, got {config.episode_time_s}")
    if not config.reset_time_s >= 0:
        raise InvalidArgumentError(f"--dataset.reset_time_s must be at least 0, got {config.reset_time_s}")


def _validate_angle_units(teleoperator_config: TeleoperatorConfig, arm: LeRobotArm) -> None:
    teleoperator_uses_degrees = getattr(teleoperator_config, "use_degrees", None)
    arm_uses_degrees = arm.metadata["use_degrees"]
    if teleoperator_uses_degrees is not None and teleoperator_uses_degrees != arm_uses_degrees:
        raise InvalidArgumentError(
            "--teleop.use_degrees must equal --robot.use_degrees, "
            f"got {teleoperator_uses_degrees} and {arm_uses_degrees}"
        )


@dataclass
class _TeleoperationRecorder:
    """The recording loop, on devices that are already connected."""

    config: DatasetConfig
    arm: LeRobotArm
    teleoperator: Teleoperator
    pads: HeatMapReader
    writer: DatasetWriter
    operator_input: OperatorInput

    def record_episodes(self) -> None:
        """Alternate between recording an episode and a reset phase, during which the operator can still reject it."""
        operator_input = self.operator_input
        saved_count = 0
        while saved_count < self.config.num_episodes and not operator_input.is_stop_requested:
            self.arm.restart_ramp()  # The teleoperator may have moved while the previous episode was being saved.
            self._track_teleoperator(RAMP_DURATION_S, can_exit_early=False)
            operator_input.consume_event(KeyEvent.RERECORD_EPISODE)  # Ignore a key press from before the episode.
            _logger.info("Recording episode %d of %d", saved_count + 1, self.config.num_episodes)
            self._record_frames()

            is_rerecord_requested = operator_input.consume_event(KeyEvent.RERECORD_EPISODE)
            is_empty = not self.writer.pending_frame_count
            should_discard = is_rerecord_requested or operator_input.is_interrupted or is_empty
            has_next_episode = should_discard or saved_count + 1 < self.config.num_episodes
            try:
                if has_next_episode and not operator_input.is_stop_requested:
                    _logger.info("Reset the scene")
                    self._track_teleoperator(self.config.reset_time_s, can_exit_early=True)
            finally:  # A fault during the reset phase must not lose the completed episode.
                if operator_input.consume_event(KeyEvent.RERECORD_EPISODE) or should_discard:
                    self.writer.discard_episode()
                else:
                    self.writer.save_episode()
                    saved_count += 1
                    _logger.info("Saved episode %d in %s", saved_count, self.config.root)

    def _record_frames(self) -> None:
        for _ in self.operator_input.iter_cycles(CycleTimer(self.config.fps), self.config.episode_time_s):
            frame = self.arm.observe() | self.pads.read()
            frame[ACTION_KEY] = self._send_teleoperator_action()
            self.writer.add_frame(frame, self.config.single_task)

    def _track_teleoperator(self, duration_s: float, *, can_exit_early: bool) -> None:
        timer = CycleTimer(self.config.fps, records_data=False)
        for _ in self.operator_input.iter_cycles(timer, duration_s, can_exit_early=can_exit_early):
            self._send_teleoperator_action()

    def _send_teleoperator_action(self) -> np.ndarray:
        """Command the arm to the teleoperator's joint positions, and return the positions that were sent."""
        target = self.arm.to_joint_vector(self.teleoperator.get_action())
        return self.arm.send_target(target)
