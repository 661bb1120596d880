"""Running a checkpoint on a LeRobot arm. It replaces `lerobot-rollout`, which drops the heat maps.

The comment above a config field is its `--help` text.
"""

import logging
import math
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from lerobot.policies.smolvla.configuration_smolvla import SmolVLAConfig
from lerobot.robots import RobotConfig
from lerobot.utils.cycle_timer import CycleTimer

from lerobot_policy_taxel.features import is_tactile_key, validate_frame
from lerobot_policy_taxel.inference import Checkpoint, Driver, load_checkpoint
from lerobot_policy_taxel.robot.arm import LeRobotArm
from lerobot_policy_taxel.robot.metadata import build_hardware_metadata
from lerobot_policy_taxel.robot.operator_input import OperatorInput
from lerobot_policy_taxel.robot.pads import HeatMapReader, PadsConfig
from taxel_core.errors import IncompatiblePolicyError, InvalidArgumentError

_MAX_SPEED = 4.0
_logger = logging.getLogger(__name__)


@dataclass
class RunConfig:
    """The options of taxel-lerobot-run."""

    robot: RobotConfig
    # The output_dir of lerobot-train, or one of its checkpoints.
    checkpoint: Path
    pads: PadsConfig = field(default_factory=PadsConfig)
    # Normalize the heat maps as LeFlexiTac does, for a policy that was trained on a LeFlexiTac dataset.
    leflexitac: bool = False
    # The task instruction for SmolVLA.
    task: str = ""
    # The duration of the run, in seconds.
    duration: float = 60.0
    # The execution speed, as a multiple of the demonstrations' speed.
    speed: float = 1.0
    # The representations that a gated policy uses: any of G, F and C, or none.
    mask: str | None = None
    # The PyTorch device for inference.
    device: str = "cpu"
    # Disable the arm's torque at the end. Otherwise, and after any fault, the arm holds its position.
    relax: bool = False


def run_policy(config: RunConfig) -> None:
    """Run the policy, with inference on a worker thread. While there is no plan, the arm holds its last target."""
    if not 0 < config.speed <= _MAX_SPEED:
        raise InvalidArgumentError(f"--speed must be in (0, {_MAX_SPEED:g}], got {config.speed:g}")
    if not config.duration > 0:
        raise InvalidArgumentError(f"--duration must be positive, got {config.duration:g}")
    checkpoint = load_checkpoint(config.checkpoint, config.device)
    arm = LeRobotArm(config.robot, checkpoint.action_names)
    tactile_shapes = {key: shape for key, shape in checkpoint.shapes.items() if is_tactile_key(key)}

    # Reject a mismatch before any device is connected.
    _validate_inputs_and_outputs(config, checkpoint, arm)
    _validate_metadata(config, checkpoint, arm, uses_pads=bool(tactile_shapes))
    if tactile_shapes:
        _validate_heat_map_scale(config, checkpoint)

    with ExitStack() as stack:
        driver = stack.enter_context(Driver(checkpoint, speed=config.speed, mask=config.mask, task=config.task))
        pads = None
        if tactile_shapes:
            pads = HeatMapReader(config.pads, list(tactile_shapes), leflexitac=config.leflexitac)
            stack.enter_context(closing(pads))
            validate_frame(pads.read(), tactile_shapes)
        stack.enter_context(arm.connect(relax=config.relax))
        operator_input = stack.enter_context(OperatorInput())
        control_rate_hz = math.ceil(checkpoint.fps * max(config.speed, 1))
        timer = CycleTimer(control_rate_hz, records_data=False)
        stack.callback(timer.log_run_summary)

        _logger.info("Running")
        for time_s in operator_input.iter_cycles(timer, config.duration):
            observation = arm.observe()
            if pads is not None:
                observation |= pads.read()
            driver.observe(time_s, observation)
            action = driver.action(time_s)
            if action is None:
                timer.note_starved_tick()
            else:
                arm.send_target(action)


def _validate_inputs_and_outputs(config: RunConfig, checkpoint: Checkpoint, arm: LeRobotArm) -> None:
    """Check the action size, and that every non-tactile input of the policy is available."""
    if checkpoint.action_size != len(arm.joint_names):
        raise IncompatiblePolicyError(
            f"the policy controls {checkpoint.action_size} joints, but the arm has {len(arm.joint_names)}"
        )
    for key, shape in checkpoint.shapes.items():
        if not is_tactile_key(key) and arm.shapes.get(key) != shape:
            raise IncompatiblePolicyError(
                f"the policy requires {key} with shape {shape}, but the robot provides {arm.shapes}"
            )
    if isinstance(checkpoint.config, SmolVLAConfig) and not config.task:
        raise InvalidArgumentError("SmolVLA requires --task, set to the instruction of its demonstrations")


def _validate_metadata(config: RunConfig, checkpoint: Checkpoint, arm: LeRobotArm, *, uses_pads: bool) -> None:
    """Check that the hardware settings equal those of the training dataset, for each one that the dataset stored."""
    run_metadata = build_hardware_metadata(arm, config.pads) if uses_pads else arm.metadata
    for name, value in run_metadata.items():
        training_value = checkpoint.metadata.get(name, value)
        if training_value != value:
            raise IncompatiblePolicyError(
                f"the policy was trained with {name}={training_value}, but this run has {name}={value}"
            )


def _validate_heat_map_scale(config: RunConfig, checkpoint: Checkpoint) -> None:
    """Check that `--leflexitac` is set if and only if the dataset has no Taxel metadata."""
    is_recorded_by_taxel = bool(checkpoint.metadata)
    if is_recorded_by_taxel and config.leflexitac:
        raise InvalidArgumentError("the policy's dataset was recorded by Taxel; omit --leflexitac")
    if not is_recorded_by_taxel and not config.leflexitac:
        raise InvalidArgumentError(
            "the policy's dataset was not recorded by Taxel; if it was recorded by LeFlexiTac, pass --leflexitac=true"
        )
