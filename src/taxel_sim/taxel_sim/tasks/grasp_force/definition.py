"""The `TaskDefinition` of `grasp-force`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from taxel_core.calibration import Calibration
from taxel_core.config.dynamics import NOMINAL_DYNAMICS, Dynamics
from taxel_core.errors import TrainingError
from taxel_core.policy.grasp_force import GRASP_FORCE_TASK, TARGET_RANGE_N, GripInterface, GripScales
from taxel_devices.arm.kinematics import Kinematics
from taxel_sim.objects.splits import load_test_shapes, load_training_shapes
from taxel_sim.scene import EngineFactory
from taxel_sim.tactile.observations import PadModel, TactileRandomization
from taxel_sim.task_definition import ControllerFactory, EvaluationSplit, MaskSamplingConfig, TaskDefinition
from taxel_sim.tasks.grasp_force.emulated_robot import EmulatedGraspRobot
from taxel_sim.tasks.grasp_force.env import GraspEnv
from taxel_sim.tasks.grasp_force.episodes import (
    FRICTION_RANGE,
    MASS_RANGE_KG,
    STIFFNESS_RANGE_N_PER_MM,
    GraspEpisode,
    group_errors_by_metric,
    sample_numbered_episode,
)
from taxel_sim.tasks.grasp_force.evaluation import BatchedHoldController, compute_mean_errors_n, roll_out_episodes
from taxel_sim.tasks.grasp_force.training import STIFF_RANGE_N_PER_MM, GraspTrainingEnv

_MAX_EVALUATION_ENVS = 512


class GraspTaskDefinition(TaskDefinition[GraspEpisode]):
    """The `TaskDefinition` of `grasp-force`.

    Args:
        mesh_directory: Meshes to use instead of the generated shapes.
        scales: A bundle's scales. If given, evaluation uses them instead of the defaults, as the robot does.
        dynamics: The measured dynamics of the robot.
    """

    moves_hand = False

    def __init__(
        self,
        mesh_directory: Path | None = None,
        scales: Mapping[str, Any] | None = None,
        dynamics: Dynamics = NOMINAL_DYNAMICS,
    ) -> None:
        self.name = GRASP_FORCE_TASK
        self.action_size = GripInterface.action_size
        self.scales = scales or asdict(GripScales())
        self.trained_ranges = {
            "target_n": TARGET_RANGE_N,
            "stiffness_n_per_mm": (STIFFNESS_RANGE_N_PER_MM[0], STIFF_RANGE_N_PER_MM[1]),
            "mass_kg": MASS_RANGE_KG,
            "friction": FRICTION_RANGE,
            **dynamics.get_training_ranges("gripper"),
        }
        self.training_defaults = {}
        self.test_episode_count = 512
        self.higher_is_better = ()
        self.references = {
            "plain": partial(BatchedHoldController, use_true_force=False),
            "true-force": partial(BatchedHoldController, use_true_force=True),
        }
        self._mesh_directory = mesh_directory
        self._dynamics = dynamics

    def create_observation_terms(self) -> None:
        """Return None: the task has no observation terms of its own."""
        return

    def create_training_env(
        self,
        env_count: int,
        engine_factory: EngineFactory,
        seed: Sequence[int],
        pad_model: PadModel,
        mask_sampling: MaskSamplingConfig,
    ) -> GraspTrainingEnv:
        """See `TaskDefinition.create_training_env`."""
        shapes, _ = load_training_shapes(self._mesh_directory)
        return GraspTrainingEnv(env_count, engine_factory, shapes, seed, pad_model, mask_sampling, self._dynamics)

    def generate_initial_observations(
        self,
        env_count: int,
        engine_factory: EngineFactory,
        seed: Sequence[int],
        pad_model: PadModel,
        mask_sampling: MaskSamplingConfig,
    ) -> Iterator[dict[str, Tensor]]:
        """Raise `TrainingError`: the first observations of this task have no contact."""
        raise TrainingError(f"{self.name} cannot be pretrained, because its episodes start without contact")

    def sample_episodes(self, split: EvaluationSplit, seed: int, episode_count: int) -> list[GraspEpisode]:
        """See `TaskDefinition.sample_episodes`."""
        if split == "test":
            shapes = load_test_shapes(self._mesh_directory)
        else:
            _, shapes = load_training_shapes(self._mesh_directory)
        return [
            sample_numbered_episode(shapes, seed, number).apply_dynamics(self._dynamics)
            for number in range(episode_count)
        ]

    def run_episodes(
        self,
        episodes: Sequence[GraspEpisode],
        engine_factory: EngineFactory,
        rng: np.random.Generator,
        pad_model: PadModel,
        controller_factory: ControllerFactory,
    ) -> dict[str, np.ndarray]:
        """See `TaskDefinition.run_episodes`."""
        errors_n = self.compute_episode_errors_n(episodes, engine_factory, rng, pad_model, controller_factory)
        return group_errors_by_metric(errors_n, np.array([episode.target_n for episode in episodes]))

    def compute_episode_errors_n(
        self,
        episodes: Sequence[GraspEpisode],
        engine_factory: EngineFactory,
        rng: np.random.Generator,
        pad_model: PadModel,
        controller_factory: ControllerFactory,
    ) -> np.ndarray:
        """Run the episodes as `run_episodes` does, and return the mean absolute error of each, in their order."""
        scales = GripScales.from_dict(self.scales)
        errors_n = []
        for offset in range(0, len(episodes), _MAX_EVALUATION_ENVS):
            batch = episodes[offset : offset + _MAX_EVALUATION_ENVS]
            env = GraspEnv(len(batch), engine_factory, rng, scales, TactileRandomization(), pad_model)
            forces_n = roll_out_episodes(env, batch, controller_factory(env))
            errors_n.append(compute_mean_errors_n(forces_n, env.target_n))
        return np.concatenate(errors_n)

    def create_emulated_robot(
        self,
        calibration: Calibration,
        engine_factory: EngineFactory,
        kinematics: Kinematics,
        *,
        has_simulated_arm: bool,
    ) -> EmulatedGraspRobot:
        """See `TaskDefinition.create_emulated_robot`."""
        shapes = load_test_shapes(self._mesh_directory)
        return EmulatedGraspRobot(shapes, calibration, engine_factory, kinematics if has_simulated_arm else None)
