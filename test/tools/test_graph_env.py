"""`GraphEnv`: reset and step through the real nodes."""

import signal
import time
from contextlib import closing
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest

from taxel_core.errors import RequestRejectedError
from taxel_core.faults import FaultCode
from taxel_core.status import RunState
from taxel_tools.graph_env import GraphEnv


class Rollout(NamedTuple):
    observations: np.ndarray  # Flattened, including the first, shape (steps + 1, features).
    rewards: list[float]
    last_info: dict


def roll_out(env, max_step_count, seed):
    """Reset `env`, and apply the bundle's suggested actions."""
    observation, info = env.reset(seed=seed)
    observations = [observation]
    rewards = []
    for _ in range(max_step_count):
        observation, reward, terminated, truncated, info = env.step(info["suggested"])
        observations.append(observation)
        rewards.append(reward)
        if terminated or truncated:
            break
    assert all(env.observation_space.contains(observation) for observation in observations)
    flattened = [gymnasium.spaces.flatten(env.observation_space, observation) for observation in observations]
    return Rollout(observations=np.array(flattened), rewards=rewards, last_info=info)


class TestAlignment:
    @pytest.fixture(scope="class")
    @classmethod
    def env(cls):
        with closing(gymnasium.make("Taxel/Graph-v0", task="alignment")) as env:
            yield env

    def test_episode_ends_in_success_and_is_determined_by_seed(self, env):
        episode = roll_out(env, 60, seed=3)
        assert episode.last_info["state"] == RunState.SUCCEEDED
        assert episode.last_info["metrics"]["pass_1mm"] == 1
        assert episode.rewards[-1] > episode.rewards[0]
        with pytest.raises(RequestRejectedError, match="reset"):
            env.step(np.zeros(6))
        assert not np.allclose(roll_out(env, 0, seed=4).observations, episode.observations[:1], atol=0.01)
        assert np.array_equal(roll_out(env, 8, seed=3).observations, episode.observations[:9])

    def test_non_finite_action_terminates_episode(self, env):
        env.reset(seed=3)
        _, _, terminated, truncated, info = env.step(np.full(6, np.nan))
        assert terminated
        assert not truncated
        assert info["code"] == FaultCode.NON_FINITE_COMMAND


class TestGraspForce:
    @pytest.fixture(scope="class")
    @classmethod
    def env(cls):
        with closing(GraphEnv("grasp-force")) as env:
            yield env

    def test_same_seed_repeats_observations(self, env):
        first = roll_out(env, 25, seed=1)
        second = roll_out(env, 24, seed=1)
        assert np.array_equal(second.observations, first.observations[:-1])

    def test_simulated_time_waits_for_slow_learner(self, env):
        roll_out(env, 1, seed=1)
        client = env._graph.client
        start_ns = client.get_time_ns()
        time.sleep(3.5)
        _, _, terminated, truncated, _ = env.step(np.zeros(1))
        assert not terminated
        assert not truncated
        assert client.get_time_ns() - start_ns == 100_000_000

    def test_hung_simulator_terminates_episode(self, env):
        roll_out(env, 1, seed=1)
        bridge_process = env._graph.session.graph.processes["sim_bridge"]
        bridge_process.send_signal(signal.SIGSTOP)
        _, _, terminated, _, info = env.step(np.zeros(1))
        bridge_process.send_signal(signal.SIGCONT)
        assert terminated
        assert info["code"] == FaultCode.SIMULATOR_FAILURE
