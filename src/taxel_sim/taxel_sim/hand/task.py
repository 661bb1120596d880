"""The base class of hand tasks. `alignment`, `insertion` and a user's own task are each one subclass."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from torch import nn

from taxel_core import poses
from taxel_core.gripper_geometry import compute_pads_centre_pose
from taxel_core.hand import HandScales
from taxel_sim.hand.mounts import HAND
from taxel_sim.hand.world import HELD, HandWorld, Parts, Start
from taxel_sim.tactile.observations import TRAINING_RANDOMIZATION, TactileRandomization
from taxel_sim.task_definition import ControllerFactory

# Typical magnitudes, which scale the default `privileged` and `felt` to about 1.
_POSE_SCALES = np.repeat([0.03, 0.25], 3)  # m, rad
_WRENCH_SCALES = np.repeat([20.0, 1.0], 3)  # N, Nm
_PAD_FORCE_SCALE_N = 20
_IN_PLANE_POSE_SCALES = (0.01, 0.01, 0.2)  # y in m, z in m, rotation about x in rad
_SQRT_PAD_FORCE_SCALE = 5  # √N


@dataclass(frozen=True)
class HandState:
    """The true state of n environments, which the policy does not observe.

    Poses have shape (n, 4, 4) and are in the scene frame: the nominal pose of the pads' centre, with z along the
    fingers (downwards) and x towards the left pad.

    Attributes:
        hand: The pose of the pads' centre.
        aim: The pose that the pads' centre has at the admittance's target. Its offset from `hand`, times the
            admittance's stiffness, is the wrench that the hand applies.
        held: The pose of the held part's centre.
        fixture: The pose of the fixture.
        size_m: The size of the held part, shape (n, 3).
        wrench: The contact wrench on the hand in N and Nm, about the tool centre and along the scene's axes, shape
            (n, 6).
        pad_forces_n: The normal force on the left and right pad, shape (n, 2).
        peak_fixture_force_n: The largest net force on the fixture in any physics step of the episode, shape (n,).
        elapsed_s: The time since the start of the episode, shape (n,).
        starts: The initial conditions of each environment's episode.
    """

    hand: np.ndarray
    aim: np.ndarray
    held: np.ndarray
    fixture: np.ndarray
    size_m: np.ndarray
    wrench: np.ndarray
    pad_forces_n: np.ndarray
    peak_fixture_force_n: np.ndarray
    elapsed_s: np.ndarray
    starts: Sequence[Start]

    @classmethod
    def from_world(cls, world: HandWorld, target_poses: np.ndarray, elapsed_s: np.ndarray) -> Self:
        """Copy the state of `world`. `target_poses` (n, 4, 4) are the admittance's tool targets in the world frame."""
        world_to_scene = poses.inverse(world.scene_pose)
        pads_in_tool = compute_pads_centre_pose(world.finger_ticks)
        return cls(
            hand=world_to_scene @ world.get_pose(HAND) @ pads_in_tool,
            aim=world_to_scene @ target_poses @ pads_in_tool,
            held=world_to_scene @ world.get_pose(HELD),
            fixture=world_to_scene @ world.fixture_poses,
            size_m=world.size_m.copy(),
            wrench=poses.rotate_vectors(world_to_scene, world.get_wrench()),
            pad_forces_n=world.pad_forces_n.copy(),
            peak_fixture_force_n=world.peak_fixture_force_n.copy(),
            elapsed_s=elapsed_s.copy(),
            starts=[world.starts[env_id] for env_id in range(len(elapsed_s))],
        )


class HandTask(ABC):
    """A task in which the gripper holds a part and the policy moves the hand.

    A subclass is a frozen dataclass. Its fields are the task's parameters, which `--set NAME=VALUE` overrides. Hooks
    that take a `HandState` of n environments return one row per environment. The policy observes none of their results.

    Attributes:
        name: The task's name in a bundle. Required.
        test_episodes: The default number of episodes of `taxel eval`.
        higher_is_better: The metrics of `measure` to maximize when masks are ranked. All others are errors.
        randomization: The ranges of the tactile randomization in training. The default is the paper's.
        training_defaults: Values for the options of `taxel train`. The default is PPO alone, which needs no teacher.
    """

    name: ClassVar[str]
    test_episodes: ClassVar[int] = 512
    higher_is_better: ClassVar[tuple[str, ...]] = ()
    randomization: ClassVar[TactileRandomization] = TRAINING_RANDOMIZATION
    training_defaults: ClassVar[Mapping[str, Any]] = {
        "distil_iterations": 0,
        "ppo_iterations": 300,
        "ppo_rate": 5e-4,
        "ppo_batch": 1024,
        "action_std": 0.5,
        "discount": 0.98,
        "gae_lambda": 0.9,
    }

    @property
    @abstractmethod
    def scales(self) -> HandScales:
        """The task frame, the scales of observations and actions, and the conditions on which the robot ends a run."""

    @property
    @abstractmethod
    def trained_ranges(self) -> Mapping[str, tuple[float, float]]:
        """The (min, max) of each quantity that the robot checks before a run.

        `grip_n` and `opening_mm` are required. `start_mm` and `start_deg`, the hand's distance and angle from its
        nominal start pose, are optional.
        """

    @property
    def training_episode_s(self) -> float:
        """The maximum duration of a training episode. The default is `scales.episode_s`."""
        return self.scales.episode_s

    @abstractmethod
    def parts(self) -> Parts:
        """Return the held part and the fixture."""

    @abstractmethod
    def training_start(self, rng: np.random.Generator) -> Start:
        """Sample the initial conditions of a training episode. Take all randomness from `rng`."""

    def test_start(self, rng: np.random.Generator, number: int) -> Start:
        """Sample the initial conditions of a test episode. The default is `training_start`.

        Args:
            rng: The source of all randomness.
            number: The index of the episode, from 0, with which a task can cycle through its cases.
        """
        return self.training_start(rng)

    def validation_start(self, rng: np.random.Generator, number: int) -> Start:
        """Sample the initial conditions of a validation episode. The arguments and the default are `test_start`'s.

        Training uses these episodes to report its progress and to select the bundle's recommended mask.
        """
        return self.test_start(rng, number)

    @abstractmethod
    def reward(self, state: HandState, before: HandState) -> np.ndarray:
        """Compute the reward of one policy step. The critic learns best if an episode's return is of the order of 1.

        Args:
            state: The state after the step.
            before: The state before the step.

        Returns:
            Finite values, shape (n,).
        """

    @abstractmethod
    def measure(self, state: HandState) -> dict[str, np.ndarray]:
        """Compute the metrics of episodes that end in `state`.

        Returns:
            Each metric by name, shape (n,). NaN excludes an episode from that metric.
        """

    def is_successful(self, state: HandState) -> np.ndarray | None:
        """Return whether each episode has truly reached its goal, shape (n,). A simulated `taxel trials` counts this.

        The default is the metric "success" or, if `measure` has none, None: the task does not define success.
        """
        success = self.measure(state).get("success")
        return None if success is None else success == 1

    def ended(self, state: HandState) -> np.ndarray:
        """Return whether each episode terminates early, shape (n,). By default it does once neither pad has contact."""
        return state.pad_forces_n.max(axis=1) == 0

    def teacher(self, state: HandState) -> np.ndarray | None:
        """Compute the action of a controller that has the true state, for distillation and demonstrations.

        Returns:
            The pivot's translation and rotation vector along the task frame's axes, in units of `scales.step`, shape
            (n, 6). The default is None: the task has no teacher.
        """
        return None

    def privileged(self, state: HandState) -> np.ndarray:
        """Compute the observations that the critic gets in addition to the proprioception.

        Returns:
            Values of the order of 1, shape (n, any). The default is the held part's pose relative to the hand and to
            the fixture, the wrench, and the pad forces.
        """
        held_in_hand = poses.to_vector(poses.inverse(state.hand) @ state.held)
        held_in_fixture = poses.to_vector(poses.inverse(state.fixture) @ state.held)
        return np.hstack(
            [
                held_in_hand / _POSE_SCALES,
                held_in_fixture / _POSE_SCALES,
                state.wrench / _WRENCH_SCALES,
                state.pad_forces_n / _PAD_FORCE_SCALE_N,
            ]
        )

    def felt(self, state: HandState) -> np.ndarray | None:
        """Compute the supervision target of the encoders of G and F: quantities that one tactile sample determines.

        Returns:
            Values of the order of 1, shape (n, any), or None for no such supervision and no pretraining. The default
            is the held part's pose in the pads' plane and the square roots of the pad forces.
        """
        held_in_hand = poses.to_vector(poses.inverse(state.hand) @ state.held)
        in_plane_pose = held_in_hand[:, 1:4]
        return np.hstack([in_plane_pose / _IN_PLANE_POSE_SCALES, np.sqrt(state.pad_forces_n) / _SQRT_PAD_FORCE_SCALE])

    def inferred(self, state: HandState) -> np.ndarray | None:
        """Compute the supervision target of the LSTM during distillation: quantities that only a history determines.

        Returns:
            Values of the order of 1, shape (n, any). The default is None: no such supervision.
        """
        return None

    def terms(self) -> nn.Module | None:
        """Create the task's own observation terms, which become part of the policy and of its bundle.

        Returns:
            A module that TorchScript can compile, from the proprioception (n, 25) to shape (n, any). The default is
            None: no terms.
        """
        return None

    def references(self) -> Mapping[str, ControllerFactory]:
        """Return the controllers that `taxel eval` compares the policy with. The default is none.

        Returns:
            By name, a function that takes the `HandEnv` and returns a function from observations to actions (n, 6).
        """
        return {}

    def numbered_start(self, seed: int, number: int) -> Start:
        """Return test episode `number` of `taxel eval --seed`.

        It depends only on `seed` and `number`, so that a batched evaluation and the simulated graph run the same one.
        """
        return self.test_start(np.random.default_rng([seed, number]), number)
