"""The Gymnasium environments, used through Isaac Lab's own tools."""

import importlib.metadata
import subprocess
import sys

import gymnasium
import pytest
import torch
from isaaclab_rl.rsl_rl import RslRlVecEnvWrapper, create_rsl_rl_runner, handle_deprecated_rsl_rl_cfg
from isaaclab_tasks.utils import load_cfg_from_registry

import taxel_sim.isaac.tasks  # noqa: F401 (It registers the environments.)

ENV_COUNT = 4


def copy_actor_parameters(runner):
    return torch.nn.utils.parameters_to_vector(runner.alg.actor.parameters()).clone()


def run_seeded_rollout(env):
    """Return the policy's observation after three steps from a fixed seed."""
    env.unwrapped.reset(seed=3)
    for _ in range(3):
        observations, *_ = env.step(torch.full((ENV_COUNT, env.num_actions), 0.3))
    return observations["policy"]


@pytest.mark.parametrize("env_id", ["Taxel-GraspForce-v0", "Taxel-Alignment-v0", "Taxel-Insertion-v0"])
def test_rsl_rl_updates_policy_and_seeded_reset_is_reproducible(physics_cfg, env_id):
    env_cfg = load_cfg_from_registry(env_id, "env_cfg_entry_point")
    env_cfg.scene.num_envs = ENV_COUNT
    agent_cfg = load_cfg_from_registry(env_id, "rsl_rl_cfg_entry_point")
    agent_cfg.num_steps_per_env = 4
    agent_cfg = handle_deprecated_rsl_rl_cfg(agent_cfg, importlib.metadata.version("rsl-rl-lib"))
    env = RslRlVecEnvWrapper(gymnasium.make(env_id, cfg=env_cfg))
    runner = create_rsl_rl_runner(env, agent_cfg, log_dir=None)

    initial_parameters = copy_actor_parameters(runner)
    runner.learn(2)
    max_parameter_change = (copy_actor_parameters(runner) - initial_parameters).abs().max()
    assert 1e-5 < max_parameter_change < 0.1

    assert torch.equal(run_seeded_rollout(env), run_seeded_rollout(env))
    env.close()


def test_no_omniverse_package_is_installed():
    installed_names = {distribution.name.lower() for distribution in importlib.metadata.distributions()}
    assert "isaaclab" in installed_names
    assert not installed_names & {"omniverseclient", "ovphysx", "ovstage", "ovrtx"}


def test_modules_needed_before_launch_do_not_import_usd():
    modules = ", ".join(f"taxel_sim.isaac.{name}" for name in ("tasks", "sensor_cfg", "self_test", "worker"))
    program = f"import sys, {modules}; sys.exit('pxr' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
