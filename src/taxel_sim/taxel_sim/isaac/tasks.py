"""Isaac Lab configurations of the tasks. Importing this module registers them with Gymnasium.

It can be imported before Isaac Lab is launched.
"""

import gymnasium
from isaaclab.envs import DirectRLEnvCfg
from isaaclab.scene import InteractiveSceneCfg
from isaaclab.sim import SimulationCfg
from isaaclab.utils import configclass
from isaaclab_newton.physics import NewtonCfg
from isaaclab_rl.rsl_rl import RslRlMLPModelCfg, RslRlOnPolicyRunnerCfg, RslRlPpoAlgorithmCfg

from taxel_sim.isaac.launch import get_device


@configclass
class TaskEnvCfg(DirectRLEnvCfg):
    """The configuration of a `TaskEnv`, which sets the scene's assets, the solver, the timestep and the spaces.

    Attributes:
        task: The name of a shipped task, or the path of a task file.
        settings: The task's parameters, as for `taxel train --set`.
        calibration: The path of a calibration file. If empty, the pads have the paper's parameters.
    """

    task: str = ""
    settings: dict[str, str] = {}  # noqa: RUF012
    calibration: str = ""
    seed: int = 0
    sim: SimulationCfg = SimulationCfg(physics=NewtonCfg(), device=get_device())
    scene: InteractiveSceneCfg = InteractiveSceneCfg(num_envs=1024, env_spacing=0.0)
    decimation: int = 25
    episode_length_s: float = 20.0
    observation_space: int = 1
    action_space: int = 1


@configclass
class GraspForceEnvCfg(TaskEnvCfg):
    """The configuration of `Taxel-GraspForce-v0`."""

    task: str = "grasp-force"


@configclass
class AlignmentEnvCfg(TaskEnvCfg):
    """The configuration of `Taxel-Alignment-v0`."""

    task: str = "alignment"


@configclass
class InsertionEnvCfg(TaskEnvCfg):
    """The configuration of `Taxel-Insertion-v0`."""

    task: str = "insertion"


@configclass
class PpoCfg(RslRlOnPolicyRunnerCfg):
    """Untuned PPO settings for an MLP on the flat observation. The gated policy is trained by `taxel train`."""

    experiment_name: str = "taxel"
    device: str = get_device()
    num_steps_per_env: int = 32
    max_iterations: int = 1000
    save_interval: int = 50
    obs_groups: dict[str, list[str]] = {"actor": ["policy"], "critic": ["critic"]}  # noqa: RUF012
    actor: RslRlMLPModelCfg = RslRlMLPModelCfg(
        hidden_dims=[256, 128],
        activation="elu",
        obs_normalization=True,
        distribution_cfg=RslRlMLPModelCfg.GaussianDistributionCfg(init_std=0.3),
    )
    critic: RslRlMLPModelCfg = RslRlMLPModelCfg(hidden_dims=[128, 128], activation="elu", obs_normalization=True)
    algorithm: RslRlPpoAlgorithmCfg = RslRlPpoAlgorithmCfg(
        num_learning_epochs=4,
        num_mini_batches=4,
        learning_rate=3e-4,
        schedule="adaptive",
        desired_kl=0.01,
        gamma=0.97,
        lam=0.9,
        entropy_coef=0.0,
        max_grad_norm=1.0,
        value_loss_coef=1.0,
        use_clipped_value_loss=False,
        clip_param=0.2,
    )


def _register_env(env_id: str, cfg_class: type[TaskEnvCfg]) -> None:
    gymnasium.register(
        env_id,
        "taxel_sim.isaac.task_env:TaskEnv",
        disable_env_checker=True,
        kwargs={
            "env_cfg_entry_point": f"{__name__}:{cfg_class.__name__}",
            "rsl_rl_cfg_entry_point": f"{__name__}:{PpoCfg.__name__}",
            "default_agent": "rsl_rl",
        },
    )


_register_env("Taxel-GraspForce-v0", GraspForceEnvCfg)
_register_env("Taxel-Alignment-v0", AlignmentEnvCfg)
_register_env("Taxel-Insertion-v0", InsertionEnvCfg)
