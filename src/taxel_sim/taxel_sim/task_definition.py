"""The interface through which training, evaluation and `sim_bridge` use any task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from taxel_core.calibration import Calibration
from taxel_core.policy.masks import MASKS, to_mask_bits
from taxel_devices.arm.kinematics import Kinematics
from taxel_sim.emulated_robot import EmulatedRobot
from taxel_sim.scene import EngineFactory
from taxel_sim.tactile.observations import PadModel, SimulatedTactileSensor, TactileRandomization

EvaluationSplit = Literal["validation", "test"]

# Maps a batch of observations to a batch of actions. If the observations have the key "first", it marks the
# environments that have just started an episode.
Controller = Callable[[dict[str, Tensor]], Tensor]
# Creates a controller for a `BatchEnv`. A task's reference controllers take the task's own environment class and may
# read its true state. A policy must not.
ControllerFactory = Callable[[Any], Controller]


class BatchEnv(Protocol):
    """What the batched environments of all tasks have in common."""

    tactile: SimulatedTactileSensor


class RandomizationMode(StrEnum):
    """How training applies a task's tactile randomization."""

    SEPARATE = "separate"  # G and F each get their own.
    JOINT = "joint"  # F gets both its own and that of G, as in the paper's randomized baselines.
    DISABLED = "disabled"


@dataclass(frozen=True)
class MaskSamplingConfig:
    """The masks and the tactile randomization of training episodes.

    Attributes:
        masks: The masks to sample from, with equal probability per entry.
        randomization_mode: How the task's randomization ranges are applied.
    """

    masks: tuple[str, ...] = MASKS
    randomization_mode: RandomizationMode = RandomizationMode.SEPARATE

    def sample_masks(self, rng: np.random.Generator, episode_count: int) -> Tensor:
        """Sample the mask bits of new episodes, shape (episode_count, 3)."""
        candidates = torch.tensor([to_mask_bits(mask) for mask in self.masks])
        return candidates[rng.integers(len(self.masks), size=episode_count)]

    def select_randomization(self, task_ranges: TactileRandomization) -> TactileRandomization:
        """Apply `randomization_mode` to a task's randomization ranges."""
        if self.randomization_mode == RandomizationMode.DISABLED:
            return TactileRandomization()
        return replace(task_ranges, joint=self.randomization_mode == RandomizationMode.JOINT)


GATED_MASK_SAMPLING = MaskSamplingConfig()  # For the gated policy.


class TrainingEnv(Protocol):
    """A batch of environments that reset themselves when an episode ends. Tensors have one row per environment."""

    def observe(self) -> dict[str, Tensor]:
        """Return the observations. Call it once per step.

        The keys are `ACTOR_INPUTS`, "privileged" for the critic, and those of these supervision targets that the task
        has: "teacher" for the action, "felt" for the tactile encoders, and "inferred" for the hidden state.
        """

    def step(self, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Apply the actions and advance by one policy period.

        Returns:
            The reward, whether the episode is done, and whether it was truncated rather than terminated.
        """


class TaskDefinition[EpisodeT](ABC):
    """A task's training environment, its evaluation episodes and its emulated robot.

    `EpisodeT` is the task's description of one episode.

    Attributes:
        moves_hand: Whether the policy commands the arm. If not, it commands the gripper.
        name: The task's name in a bundle.
        action_size: The length of an action.
        scales: The scales of the observations and actions, as a bundle stores them.
        trained_ranges: The (min, max) of each quantity that the robot checks before a run.
        training_defaults: Values that override the defaults of `TrainConfig`.
        test_episode_count: The default number of episodes of `taxel eval`.
        higher_is_better: The metrics to maximize. All others are errors.
        references: The controllers that a policy is compared with, by name.
    """

    moves_hand: ClassVar[bool]
    name: str
    action_size: int
    scales: Mapping[str, Any]
    trained_ranges: Mapping[str, Sequence[float]]
    training_defaults: Mapping[str, Any]
    test_episode_count: int
    higher_is_better: Collection[str]
    references: Mapping[str, ControllerFactory]

    @abstractmethod
    def create_observation_terms(self) -> nn.Module | None:
        """Create the module that computes the task's own observations from the proprioception, inside the policy."""

    @abstractmethod
    def create_training_env(
        self,
        env_count: int,
        engine_factory: EngineFactory,
        seed: Sequence[int],
        pad_model: PadModel,
        mask_sampling: MaskSamplingConfig,
    ) -> TrainingEnv:
        """Create a batch of `env_count` training environments."""

    @abstractmethod
    def generate_initial_observations(
        self,
        env_count: int,
        engine_factory: EngineFactory,
        seed: Sequence[int],
        pad_model: PadModel,
        mask_sampling: MaskSamplingConfig,
    ) -> Iterator[dict[str, Tensor]]:
        """Generate the first observations of new training episodes indefinitely, under the mask GF, for pretraining.

        Raises:
            TrainingError: The task's episodes start without contact.
        """

    @abstractmethod
    def sample_episodes(self, split: EvaluationSplit, seed: int, episode_count: int) -> Sequence[EpisodeT]:
        """Sample evaluation episodes, which training does not use."""

    @abstractmethod
    def run_episodes(
        self,
        episodes: Sequence[EpisodeT],
        engine_factory: EngineFactory,
        rng: np.random.Generator,
        pad_model: PadModel,
        controller_factory: ControllerFactory,
    ) -> dict[str, np.ndarray]:
        """Run a controller on episodes, with count noise from `rng` and without tactile randomization.

        Returns:
            For each metric, the values of the episodes that count towards it.
        """

    @abstractmethod
    def create_emulated_robot(
        self,
        calibration: Calibration,
        engine_factory: EngineFactory,
        kinematics: Kinematics,
        *,
        has_simulated_arm: bool,
    ) -> EmulatedRobot:
        """Create one robot in the task's scene, behind the device emulators. Call its `reset` before its `step`.

        Args:
            calibration: The pads to simulate.
            engine_factory: Creates the physics engine.
            kinematics: The arm.
            has_simulated_arm: Whether the graph has a simulated arm. A task that moves the hand always simulates one.
        """
