"""The training environment of a hand task."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from taxel_core.errors import SimulationError
from taxel_core.timing import POLICY_PERIOD_S
from taxel_sim.hand.env import HandEnv
from taxel_sim.hand.task import HandState, HandTask
from taxel_sim.scene import EngineFactory
from taxel_sim.tactile.observations import PadModel, to_float_tensor
from taxel_sim.task_definition import MaskSamplingConfig

_LATENCY_RANGE_S = (0.008, 0.032)  # With the servo lag, this is the nominal range of `Dynamics.arm_latency_s`.
_MASK_CHANGES_PER_EPISODE = 0.5  # On average. Each clears the policy's hidden state in mid-task, as on the robot.


class HandTrainingEnv:
    """The `TrainingEnv` of a hand task.

    `latency_offset_s` is the latency of the robot's arm minus the nominal latency.
    """

    _state: HandState

    def __init__(
        self,
        task: HandTask,
        env_count: int,
        engine_factory: EngineFactory,
        seed: Sequence[int],
        pad_model: PadModel,
        mask_sampling: MaskSamplingConfig,
        latency_offset_s: float = 0.0,
    ) -> None:
        self._task = task
        self._env_count = env_count
        self._mask_sampling = mask_sampling
        self._latency_offset_s = latency_offset_s
        self._rng = np.random.default_rng(seed)
        randomization = mask_sampling.select_randomization(task.randomization)
        self._env = HandEnv(task, env_count, engine_factory, self._rng, randomization, pad_model)
        self._steps_per_episode = round(task.training_episode_s / POLICY_PERIOD_S)
        self._mask_bits = torch.zeros(env_count, 3)
        self._remaining_steps = np.zeros(env_count, int)
        self.reset()
        # Shorten the first episodes at random, so that the environments do not all reset in the same step.
        self._remaining_steps = self._rng.integers(self._remaining_steps) + 1

    def reset(self) -> None:
        """Start a new episode in every environment."""
        env_ids = np.arange(self._env_count)
        self._start_episodes(env_ids)
        self._sample_masks(env_ids)

    def observe(self) -> dict[str, Tensor]:
        """See `TrainingEnv.observe`. Raises `SimulationError` if a hook of the task returns invalid values."""
        hook_results = {
            "privileged": self._task.privileged(self._state),
            "teacher": self._task.teacher(self._state),
            "felt": self._task.felt(self._state),
            "inferred": self._task.inferred(self._state),
        }
        hook_tensors = {
            hook: self._validate_hook_result(hook, values, expected_ndim=2)
            for hook, values in hook_results.items()
            if values is not None
        }
        return self._env.observe() | hook_tensors | {"mask": self._mask_bits.clone()}

    def step(self, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """See `TrainingEnv.step`. A mask change counts as a truncation, although the physical episode continues."""
        self._env.step(action)
        previous_state = self._state
        self._state = self._env.get_state()
        reward = self._task.reward(self._state, previous_state)
        terminated = self._task.ended(self._state)

        self._remaining_steps -= 1
        needs_reset = terminated | self._env.interface.is_finished() | (self._remaining_steps == 0)
        changes_mask = self._rng.random(self._env_count) < _MASK_CHANGES_PER_EPISODE / self._steps_per_episode
        done = needs_reset | changes_mask
        if needs_reset.any():
            self._start_episodes(np.flatnonzero(needs_reset))
        self._sample_masks(np.flatnonzero(done))

        reward_tensor = self._validate_hook_result("reward", reward, expected_ndim=1)
        return reward_tensor, torch.from_numpy(done), torch.from_numpy(done & ~terminated)

    def _validate_hook_result(self, hook: str, values: np.ndarray, expected_ndim: int) -> Tensor:
        """Convert a hook's result to a tensor. A wrong shape or a NaN would otherwise silently corrupt the network."""
        tensor = to_float_tensor(values)
        has_expected_shape = tensor.dim() == expected_ndim and len(tensor) == self._env_count
        if not has_expected_shape or not tensor.isfinite().all():
            expected_shape = f"({self._env_count},)" if expected_ndim == 1 else f"({self._env_count}, any)"
            raise SimulationError(
                f"`{hook}` of {self._task.name} must return finite values of shape {expected_shape}, "
                f"got {values!r:.200}"
            )
        return tensor

    def _start_episodes(self, env_ids: np.ndarray) -> None:
        self._env.reset(env_ids, [self._task.training_start(self._rng) for _ in env_ids])
        self._env.latency_s[env_ids] = self._rng.uniform(*_LATENCY_RANGE_S, len(env_ids)) + self._latency_offset_s
        self._remaining_steps[env_ids] = self._steps_per_episode
        self._state = self._env.get_state()

    def _sample_masks(self, env_ids: np.ndarray) -> None:
        """Sample new masks, and with them a new tactile randomization."""
        self._mask_bits[env_ids] = self._mask_sampling.sample_masks(self._rng, len(env_ids))
        self._env.tactile.reset(env_ids, self._mask_bits.numpy()[env_ids])
