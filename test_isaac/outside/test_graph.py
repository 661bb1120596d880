"""The ROS graph with Isaac Lab as its simulator."""

import os
import signal
from contextlib import closing
from pathlib import Path

import numpy as np

from taxel_core.faults import FaultCode
from taxel_core.status import RunState
from taxel_ros.sim.session import start_simulation
from taxel_tools.demos.hand import run_trial
from taxel_tools.graph_env import GraphEnv


def test_graph_completes_episode():
    with start_simulation(task="alignment", engine="isaac") as session:
        trial = run_trial(session, 0)
        assert session.client.policy.state == RunState.SUCCEEDED, trial.outcome
    assert trial.metrics["position_mm"] < 1


def run_seeded_steps(env):
    """Return the observation after three of the policy's own actions from a fixed seed."""
    _, info = env.reset(seed=5)
    for _ in range(3):
        observation, *_, info = env.step(info["suggested"])
    return observation


def list_child_pids(pid):
    children_paths = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child_pid) for path in children_paths for child_pid in path.read_text().split()]


def test_seeded_episode_is_reproducible_and_simulator_exit_is_fault():
    with closing(GraphEnv("alignment", engine="isaac")) as env:
        first_observation = run_seeded_steps(env)
        second_observation = run_seeded_steps(env)
        assert first_observation["force"].max() > 0.05
        np.testing.assert_equal(first_observation, second_observation)

        client = env._graph.client
        bridge_process = env._graph.session.graph.processes["sim_bridge"]
        os.kill(list_child_pids(bridge_process.pid)[0], signal.SIGKILL)
        client.wait_for(lambda: client.policy.state != RunState.RUNNING, 30, "the run did not end")
        assert client.policy.state == RunState.FAULT
        assert client.policy.code == FaultCode.SIMULATOR_FAILURE
        assert "Isaac Lab" in client.policy.cause
