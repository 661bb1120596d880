"""An Isaac Lab environment that runs the training episodes of a Taxel task."""

from functools import cache, partial
from typing import Any, override

import torch
from isaaclab.envs import DirectRLEnv
from isaaclab.scene import InteractiveSceneCfg
from isaaclab.sim import SimulationCfg
from isaaclab.utils import replace
from isaaclab_newton.physics import NewtonCfg
from torch import Tensor

from taxel_core.calibration import Calibration
from taxel_core.errors import InvalidArgumentError
from taxel_core.policy.masks import MASK_LETTERS
from taxel_core.timing import POLICY_PERIOD_S
from taxel_sim.isaac.engine import IsaacEngine
from taxel_sim.isaac.launch import get_supported_version
from taxel_sim.isaac.tasks import TaskEnvCfg
from taxel_sim.tactile.observations import PadModel
from taxel_sim.task_definition import MaskSamplingConfig
from taxel_sim.tasks import load_task_definition

_ACTOR_OBSERVATION_KEYS = ("geometry", "force", "change", "proprioception")


class TaskEnv(DirectRLEnv):
    """A Taxel task as a `DirectRLEnv`.

    The task runs its own physics steps and resets, so this class overrides `step` and `reset` instead of the usual
    hooks. An observation has the keys "geometry", "force", "change" and "proprioception"; "policy", which is those four
    flattened and concatenated; and "critic", which is the privileged state and the proprioception.
    """

    def __init__(self, cfg: TaskEnvCfg, render_mode: str | None = None, **_: object) -> None:
        get_supported_version()
        if not isinstance(cfg.sim.physics, NewtonCfg):
            raise InvalidArgumentError(
                f"cfg.sim.physics must be a NewtonCfg, got {type(cfg.sim.physics).__name__}; "
                "Taxel's tasks run only on the Newton back end"
            )
        self._task_definition = load_task_definition(cfg.task, cfg.settings)
        self._env_count = cfg.scene.num_envs
        self._base_seed = cfg.seed
        self._unseeded_reset_count = 0
        if cfg.calibration:
            self._pad_model = PadModel.from_calibration(Calibration.load(cfg.calibration))
        else:
            self._pad_model = PadModel()

        # The first reset creates the engine, which initializes the base class. A process can hold only one simulation,
        # so later resets reuse that engine.
        start_simulation = partial(self._initialize_base_class, cfg, render_mode)
        self._engine_factory = cache(partial(IsaacEngine, start_simulation=start_simulation))
        observations, _extras = self.reset(cfg.seed)

        self.cfg.observation_space = observations["policy"].shape[1]
        self.cfg.state_space = observations["critic"].shape[1]
        self.cfg.action_space = self._task_definition.action_size
        self._configure_gym_env_spaces()

    @override
    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Start new episodes in all environments. Without `seed`, they are derived from the previous seed."""
        if seed is None:
            self._unseeded_reset_count += 1
        else:
            self._base_seed = seed
            self._unseeded_reset_count = 0
        self._training_env = self._task_definition.create_training_env(
            self._env_count,
            self._engine_factory,
            (self._base_seed, self._unseeded_reset_count),
            self._pad_model,
            MaskSamplingConfig(masks=(MASK_LETTERS,)),
        )
        self.episode_length_buf.zero_()
        return self._get_observations(), self.extras

    @override
    def step(self, action: Tensor) -> tuple[dict[str, Tensor], Tensor, Tensor, Tensor, dict[str, Any]]:
        """Advance by one policy period. Return the observations, rewards, terminations, truncations and extras."""
        rewards, is_done, is_truncated = (values.to(self.device) for values in self._training_env.step(action.cpu()))
        self.reward_buf = rewards
        self.episode_length_buf.add_(1)
        self.episode_length_buf.masked_fill_(is_done, 0)
        self.common_step_counter += 1
        is_terminated = is_done & ~is_truncated
        return self._get_observations(), rewards, is_terminated, is_truncated, self.extras

    @override
    def _get_observations(self) -> dict[str, Tensor]:
        observations = {key: values.to(self.device) for key, values in self._training_env.observe().items()}
        self.obs_buf = {key: observations[key] for key in _ACTOR_OBSERVATION_KEYS}
        self.obs_buf["policy"] = torch.hstack([observations[key].flatten(1) for key in _ACTOR_OBSERVATION_KEYS])
        self.obs_buf["critic"] = torch.hstack([observations["privileged"], observations["proprioception"]])
        return self.obs_buf

    def _initialize_base_class(
        self, cfg: TaskEnvCfg, render_mode: str | None, simulation_cfg: SimulationCfg, scene_cfg: InteractiveSceneCfg
    ) -> None:
        """Start the simulation with the user's `cfg`, and with the engine's timestep, solver settings and scene."""
        decimation = round(POLICY_PERIOD_S / simulation_cfg.dt)
        merged_simulation_cfg = replace(
            cfg.sim, dt=simulation_cfg.dt, physics=simulation_cfg.physics, render_interval=decimation
        )
        super().__init__(replace(cfg, sim=merged_simulation_cfg, scene=scene_cfg, decimation=decimation), render_mode)
