"""The training environment of `grasp-force`, and its reward."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from taxel_core.config.dynamics import NOMINAL_DYNAMICS, Dynamics
from taxel_core.gripper_geometry import OPEN_TICK
from taxel_core.policy.grasp_force import TARGET_RANGE_N, GripScales
from taxel_sim.objects.height_maps import ObjectShape, sample_log_uniform
from taxel_sim.scene import EngineFactory
from taxel_sim.tactile.observations import TRAINING_RANDOMIZATION, PadModel
from taxel_sim.task_definition import GATED_MASK_SAMPLING, MaskSamplingConfig
from taxel_sim.tasks.grasp_force.env import GraspEnv
from taxel_sim.tasks.grasp_force.episodes import (
    STIFFNESS_RANGE_N_PER_MM,
    TRAINING_LATENCY_RANGE_S,
    GraspEpisode,
    sample_episode,
)

_EPISODE_STEP_RANGE = (40, 90)
# Long episodes train the LSTM's hidden state not to drift during a long hold.
_LONG_EPISODE_PROBABILITY = 0.02
_LONG_EPISODE_STEP_RANGE = (200, 600)

# Some episodes continue the previous grasp, as after a mask change. Some of those restart the run or change the target.
_CONTINUED_GRASP_PROBABILITY = 0.35
_RESTART_PROBABILITY = 0.3
_CONTINUED_GRASP_NEW_TARGET_PROBABILITY = 0.2
_NEW_TARGET_PROBABILITY_PER_STEP = 0.008

# Some objects are stiffer than any test object. A policy that is not trained on those oscillates between ticks.
_STIFF_OBJECT_PROBABILITY = 0.12
STIFF_RANGE_N_PER_MM = (STIFFNESS_RANGE_N_PER_MM[1], 500.0)
_OPEN_START_PROBABILITY = 0.05  # Of starting with the fingers fully open.

_MAX_REWARD_PER_STEP = 0.05
_ZERO_REWARD_ERROR_N = 50
_MOTION_PENALTY = 0.01  # As a fraction of the maximum reward.


def compute_grip_reward(error_n: np.ndarray, has_moved: np.ndarray | bool) -> np.ndarray:
    """Return one step's reward, from the absolute force error and whether the step changed the setpoint.

    reward = 0.05 (1 - ln(1 + error_n) / ln(51) - 0.01 has_moved)
    """
    error_penalty = np.log1p(error_n) / np.log1p(_ZERO_REWARD_ERROR_N)
    return _MAX_REWARD_PER_STEP * (1 - error_penalty - _MOTION_PENALTY * has_moved)


class GraspTrainingEnv:
    """The `TrainingEnv` of `grasp-force`."""

    def __init__(
        self,
        env_count: int,
        engine_factory: EngineFactory,
        shapes: Sequence[ObjectShape],
        seed: Sequence[int],
        pad_model: PadModel,
        mask_sampling: MaskSamplingConfig = GATED_MASK_SAMPLING,
        dynamics: Dynamics = NOMINAL_DYNAMICS,
    ) -> None:
        self._env_count = env_count
        self._shapes = shapes
        self._mask_sampling = mask_sampling
        self._dynamics = dynamics
        self._rng = np.random.default_rng(seed)
        randomization = mask_sampling.select_randomization(TRAINING_RANDOMIZATION)
        self._env = GraspEnv(env_count, engine_factory, self._rng, GripScales(), randomization, pad_model)
        self._mask_bits = torch.zeros(env_count, 3)
        self._remaining_steps = np.zeros(env_count, int)
        self._reset_grasps(np.arange(env_count))
        self._start_episodes(np.arange(env_count))
        # Shorten the first episodes at random, so that the environments do not all reset in the same step.
        self._remaining_steps = self._rng.integers(self._remaining_steps) + 1

    def observe(self) -> dict[str, Tensor]:
        """See `TrainingEnv.observe`."""
        env = self._env
        return {
            **env.observe(),
            **env.compute_privileged_observations(),
            "mask": self._mask_bits.clone(),
            "teacher": env.compute_teacher_action(),
        }

    def step(self, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """See `TrainingEnv.step`. An episode terminates when its object drops."""
        env = self._env
        env.step(action)
        error_n = np.abs(env.world.get_grip_forces_n() - env.target_n)
        reward = compute_grip_reward(error_n, has_moved=env.interface.last_step_ticks.numpy() != 0)

        self._remaining_steps -= 1
        has_dropped = env.world.detect_drops().copy()
        done = has_dropped | (self._remaining_steps == 0)
        truncated = done & ~has_dropped

        continues_grasp = truncated & self._sample_events(_CONTINUED_GRASP_PROBABILITY)
        self._reset_grasps(np.flatnonzero(done & ~continues_grasp))
        env.start_run(np.flatnonzero(continues_grasp & self._sample_events(_RESTART_PROBABILITY)))
        self._start_episodes(np.flatnonzero(done))
        self._resample_targets(continues_grasp)
        return torch.from_numpy(reward).float(), torch.from_numpy(done), torch.from_numpy(truncated)

    def _sample_events(self, probability: np.ndarray | float) -> np.ndarray:
        """Sample one Bernoulli variable per environment."""
        return self._rng.random(self._env_count) < probability

    def _resample_targets(self, continues_grasp: np.ndarray) -> None:
        """Change some environments' target force, to one that their object can reach."""
        probability = np.where(
            continues_grasp, _CONTINUED_GRASP_NEW_TARGET_PROBABILITY, _NEW_TARGET_PROBABILITY_PER_STEP
        )
        for env_id in np.flatnonzero(self._sample_events(probability)).tolist():
            max_target_n = self._env.world.episodes[env_id].max_target_n
            self._env.target_n[env_id] = sample_log_uniform(self._rng, TARGET_RANGE_N[0], max_target_n)

    def _reset_grasps(self, env_ids: np.ndarray) -> None:
        """Give environments a new object and gripper."""
        if len(env_ids):
            self._env.reset(env_ids, [self._sample_episode() for _ in env_ids])

    def _sample_episode(self) -> GraspEpisode:
        shape = self._shapes[int(self._rng.integers(len(self._shapes)))]
        episode = sample_episode(self._rng, shape, TRAINING_LATENCY_RANGE_S).apply_dynamics(self._dynamics)
        if self._rng.random() < _STIFF_OBJECT_PROBABILITY:
            episode = replace(episode, stiffness_n_per_mm=sample_log_uniform(self._rng, *STIFF_RANGE_N_PER_MM))
        if self._rng.random() < _OPEN_START_PROBABILITY:
            episode = replace(episode, start_ticks=OPEN_TICK)
        return episode

    def _start_episodes(self, env_ids: np.ndarray) -> None:
        """Sample new masks, episode lengths and tactile randomization. The physical state does not change."""
        self._mask_bits[env_ids] = self._mask_sampling.sample_masks(self._rng, len(env_ids))
        for env_id in env_ids:
            is_long = self._rng.random() < _LONG_EPISODE_PROBABILITY
            step_range = _LONG_EPISODE_STEP_RANGE if is_long else _EPISODE_STEP_RANGE
            self._remaining_steps[env_id] = self._rng.integers(*step_range)
        self._env.tactile.reset(env_ids, self._mask_bits.numpy()[env_ids])
