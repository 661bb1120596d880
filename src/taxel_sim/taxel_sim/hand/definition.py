"""The adapter from a `HandTask` to the `TaskDefinition` interface."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from taxel_core.calibration import Calibration
from taxel_core.config.dynamics import NOMINAL_DYNAMICS, Dynamics
from taxel_core.errors import SimulationError
from taxel_core.hand import HandInterface, HandScales
from taxel_core.timing import POLICY_PERIOD_S
from taxel_core.verification.shipped_tasks import add_shipped_goal
from taxel_devices.arm.kinematics import Kinematics
from taxel_sim.hand.emulated_robot import EmulatedHandRobot
from taxel_sim.hand.env import HandEnv
from taxel_sim.hand.task import HandTask
from taxel_sim.hand.training import HandTrainingEnv
from taxel_sim.hand.world import Start
from taxel_sim.scene import EngineFactory
from taxel_sim.tactile.observations import PadModel, TactileRandomization
from taxel_sim.task_definition import ControllerFactory, EvaluationSplit, MaskSamplingConfig, TaskDefinition

_MAX_EVALUATION_ENVS = 128
_REQUIRED_RANGES = ("grip_n", "opening_mm")


class HandTaskDefinition(TaskDefinition[Start]):
    """The `TaskDefinition` of a hand task.

    Args:
        task: The task, with its parameters.
        scales: A bundle's scales. If given, evaluation uses them instead of the task's, as the robot does.
        dynamics: The measured dynamics of the robot.

    Raises:
        SimulationError: `task.trained_ranges` lacks a range that the robot checks.
    """

    moves_hand = True

    def __init__(
        self, task: HandTask, scales: Mapping[str, Any] | None = None, dynamics: Dynamics = NOMINAL_DYNAMICS
    ) -> None:
        self.task = task
        self.name = task.name
        self.action_size = HandInterface.action_size
        self.scales = scales or asdict(task.scales)
        self.trained_ranges = {**task.trained_ranges, **dynamics.get_training_ranges("arm")}
        missing = [name for name in _REQUIRED_RANGES if name not in self.trained_ranges]
        if missing:
            raise SimulationError(
                f"trained_ranges of {task.name} must include {' and '.join(missing)}, which the robot checks"
            )
        self.training_defaults = task.training_defaults
        self.test_episode_count = task.test_episodes
        self.higher_is_better = task.higher_is_better
        self.references = task.references()
        self._latency_offset_s = dynamics.get_offset_from_nominal("arm_latency_s")

    def create_observation_terms(self) -> nn.Module | None:
        """See `TaskDefinition.create_observation_terms`."""
        return self.task.terms()

    def create_training_env(
        self,
        env_count: int,
        engine_factory: EngineFactory,
        seed: Sequence[int],
        pad_model: PadModel,
        mask_sampling: MaskSamplingConfig,
    ) -> HandTrainingEnv:
        """See `TaskDefinition.create_training_env`."""
        return HandTrainingEnv(
            self.task, env_count, engine_factory, seed, pad_model, mask_sampling, self._latency_offset_s
        )

    def generate_initial_observations(
        self,
        env_count: int,
        engine_factory: EngineFactory,
        seed: Sequence[int],
        pad_model: PadModel,
        mask_sampling: MaskSamplingConfig,
    ) -> Iterator[dict[str, Tensor]]:
        """See `TaskDefinition.generate_initial_observations`."""
        pretraining_masks = replace(mask_sampling, masks=("GF",))
        env = self.create_training_env(env_count, engine_factory, seed, pad_model, pretraining_masks)
        while True:
            yield env.observe()
            env.reset()

    def sample_episodes(self, split: EvaluationSplit, seed: int, episode_count: int) -> list[Start]:
        """See `TaskDefinition.sample_episodes`."""
        if split == "test":
            return [self.task.numbered_start(seed, number) for number in range(episode_count)]
        rng = np.random.default_rng(seed).spawn(1)[0]  # A spawned stream differs from that of every test episode.
        return [self.task.validation_start(rng, number) for number in range(episode_count)]

    def run_episodes(
        self,
        episodes: Sequence[Start],
        engine_factory: EngineFactory,
        rng: np.random.Generator,
        pad_model: PadModel,
        controller_factory: ControllerFactory,
    ) -> dict[str, np.ndarray]:
        """See `TaskDefinition.run_episodes`.

        An episode is measured in the step in which the task or the robot would end it, so the results are in order of
        completion. Its environment then starts the next pending episode.
        """
        scales = add_shipped_goal(self.name, HandScales.from_dict(self.scales))
        env_count = min(len(episodes), _MAX_EVALUATION_ENVS)
        env = HandEnv(self.task, env_count, engine_factory, rng, TactileRandomization(), pad_model)
        env.latency_s += self._latency_offset_s
        env.interface = HandInterface(scales, env_count)
        controller = controller_factory(env)

        pending = deque(episodes)
        is_running = np.zeros(env_count, bool)
        metrics_by_step = []
        while pending or is_running.any():
            is_starting = _start_pending_episodes(env, pending, is_idle=~is_running)
            is_running |= is_starting

            action = controller(env.observe() | {"first": torch.from_numpy(is_starting)})
            is_at_rest = env.interface.is_finished()
            env.step(action * torch.from_numpy(is_running & ~is_at_rest)[:, None], limit_to_region=True)

            state = env.get_state()
            timed_out = state.elapsed_s > scales.episode_s - POLICY_PERIOD_S / 2
            is_done = is_running & (is_at_rest | timed_out | self.task.ended(state))
            metrics_by_step.append({name: values[is_done] for name, values in self.task.measure(state).items()})
            is_running &= ~is_done

        metrics = {
            name: np.concatenate([step_metrics[name] for step_metrics in metrics_by_step], dtype=float)
            for name in metrics_by_step[0]
        }
        return {name: values[~np.isnan(values)] for name, values in metrics.items()}

    def create_emulated_robot(
        self,
        calibration: Calibration,
        engine_factory: EngineFactory,
        kinematics: Kinematics,
        *,
        has_simulated_arm: bool,
    ) -> EmulatedHandRobot:
        """See `TaskDefinition.create_emulated_robot`."""
        return EmulatedHandRobot(self.task, calibration, engine_factory, kinematics)


def _start_pending_episodes(env: HandEnv, pending: deque[Start], is_idle: np.ndarray) -> np.ndarray:
    """Move episodes from `pending` to idle environments. Returns which environments have started one."""
    is_starting = is_idle & (np.cumsum(is_idle) <= len(pending))
    if is_starting.any():
        env_ids = np.flatnonzero(is_starting)
        env.reset(env_ids, [pending.popleft() for _ in env_ids])
    return is_starting
