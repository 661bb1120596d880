"""A checkpoint on the ROS graph, trained by `lerobot-train` on simulated demonstrations."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from lerobot.datasets import LeRobotDataset

from taxel_core import poses
from taxel_core.calibration import Calibration
from taxel_core.config.resources import get_emulated_calibration_path
from taxel_core.errors import RequestFailedError, RequestRejectedError
from taxel_core.faults import FaultCode
from taxel_core.status import RunState
from taxel_core.timing import NS_PER_S
from taxel_ros.client import GraphClient
from taxel_ros.sim.session import start_simulation
from taxel_sim.engines.mujoco_engine import MujocoEngine
from taxel_sim.hand.demonstrations import ImitationEnv
from taxel_sim.tasks import load_task
from taxel_tools.cli import main
from taxel_tools.demos.hand import run_trial
from taxel_tools.imitation.dataset import write_demonstrations
from taxel_tools.imitation.recorder import EpisodeRecorder

TARGET_POSE = poses.from_vector([-0.49, -0.13, 0.22, 2.22144, 2.22144, 0])
GOAL_POSE = poses.apply_displacement(TARGET_POSE, [0.02, -0.01, 0.09, 0, 0, 0.2])
EXTRA_GRIP_TICKS = 40
PAD_RECOVERY_S = 2.0  # A pad's rate is measured over one second, so an earlier outage faults the next second too.
POSES_PER_PERIOD = 5  # Ground-truth samples per policy period.
POLICY_OPTIONS = {
    "type": "taxel_act",
    "device": "cpu",
    "tactile_encoder": "gated",
    "dim_model": 32,
    "dim_feedforward": 32,
    "n_encoder_layers": 1,
    "image_channels": [4, 4],
    "use_vae": False,
    "chunk_size": 6,
    "n_action_steps": 3,
}


def replace_actions_with_constant(demonstration):
    return replace(
        demonstration,
        target_poses=np.broadcast_to(GOAL_POSE, demonstration.target_poses.shape),
        setpoint_ticks=demonstration.setpoint_ticks + EXTRA_GRIP_TICKS,
    )


@pytest.fixture(scope="module")
def checkpoint_path(tmp_path_factory):
    """A policy that commands `GOAL_POSE` and a tighter grip. Its dataset has no other action, so one step trains it."""
    directory = tmp_path_factory.mktemp("constant")
    os.environ["ROS_HOME"] = str(directory)
    calibration = Calibration.load(get_emulated_calibration_path())
    env = ImitationEnv(load_task("alignment"), partial(MujocoEngine, threads=1), calibration, TARGET_POSE)
    demonstrations = map(replace_actions_with_constant, islice(env.generate_demonstrations(0), 12))
    write_demonstrations(directory / "data", demonstrations, "alignment", video=False)
    command = [
        Path(sys.executable).with_name("lerobot-train"),
        *(f"--policy.{name}={value}" for name, value in POLICY_OPTIONS.items()),
        f"--dataset.root={directory}/data",
        "--dataset.repo_id=local/data",
        f"--output_dir={directory}/run",
        "--steps=1",
        "--num_workers=0",
        "--trackio.enable=false",
    ]
    subprocess.run(command, check=True)
    return directory / "run"


@pytest.fixture(scope="module")
def session(checkpoint_path):
    with start_simulation(task="alignment", checkpoint=checkpoint_path) as simulation_session:
        yield simulation_session


def reset_to_gripped_part(session):
    session.client.set("sim_bridge", gripped=True, fault="none")
    session.reset_episode(0)
    session.client.sleep(PAD_RECOVERY_S)


def test_policy_reaches_goal_within_speed_and_force_limits(session):
    trial = run_trial(session, 0)
    assert session.client.policy.state == RunState.UNVERIFIED, trial.outcome  # `GOAL_POSE` aligns no cylinder.
    assert set(np.diff([step.stamp_ns for step in session.steps])) == {100_000_000}

    _, hand_poses = session.get_true_hand_poses()
    assert hand_poses[-1] == pytest.approx(GOAL_POSE, abs=5e-4)
    positions_m = hand_poses[:, :3, 3]
    distances_per_period_m = np.linalg.norm(positions_m[POSES_PER_PERIOD:] - positions_m[:-POSES_PER_PERIOD], axis=1)
    assert distances_per_period_m.max() < 0.052 * 0.1  # The speed limit of 0.05 m/s, with a margin of 4%.

    times_s, forces_n = session.get_true_force()
    initial_force_n = forces_n[times_s < 0][-1]
    assert forces_n[-1] > initial_force_n + 10
    assert forces_n.max() < 50


def test_mask_and_speed_parameters_apply_without_restart(session):
    session.client.set("policy", mask="fg", speed=2.0)
    with pytest.raises(RequestRejectedError, match="mask"):
        session.client.set("policy", mask="X")
    with pytest.raises(RequestRejectedError, match="speed"):
        session.client.set("policy", speed=9.0)

    reset_to_gripped_part(session)
    assert "2" in session.client.call_trigger("policy/start").split()  # The response gives the speed.
    session.client.sleep(0.3)
    assert session.steps[-1].mask == "GF"


@pytest.mark.parametrize(
    ("fault", "expected_code", "expected_source", "max_delay_s"),
    [
        ("camera_silent", FaultCode.STALE_DATA, "camera front", 0.35),
        ("pads_silent", FaultCode.STALE_DATA, "tactile", 0.15),
        ("collision", FaultCode.WRENCH_LIMIT, "wrist", 0.15),
    ],
)
def test_fault_stops_hand_and_keeps_grip(session, fault, expected_code, expected_source, max_delay_s):
    client = session.client
    reset_to_gripped_part(session)
    client.call_trigger("policy/start")
    client.sleep(0.3)
    client.set("sim_bridge", fault=fault)
    stop_deadline_ns = client.get_time_ns() + max_delay_s * NS_PER_S
    client.sleep(0.6)
    client.set("sim_bridge", fault="none")
    client.sleep(0.6)

    assert client.policy.state == RunState.FAULT
    assert client.policy.code == expected_code
    assert expected_source in client.policy.cause

    stamps_ns, hand_poses = session.get_true_hand_poses()
    positions_m = hand_poses[:, :3, 3]
    settling_distance_m = 0.05 * 0.005  # 5 ms at the speed limit.
    assert np.ptp(positions_m, axis=0).max() > settling_distance_m
    assert np.ptp(positions_m[stamps_ns > stop_deadline_ns], axis=0).max() < settling_distance_m
    assert np.abs(hand_poses[-1] - GOAL_POSE).max() > 0.002
    _, forces_n = session.get_true_force()
    assert forces_n[-1] > 5


def test_compare_reports_scores_with_confidence_intervals(checkpoint_path, tmp_path, capsys):
    json_path = tmp_path / "scores.json"
    assert main(["compare", "alignment", str(checkpoint_path), "--episodes", "4", "--json", str(json_path)]) == 0
    (scores,) = json.loads(json_path.read_text())["checkpoints"].values()
    assert scores["pass_2mm"]["mean"] == 0
    assert scores["pass_2mm"]["episodes"] == 4
    assert "0.0 [0.0, 49.0]" in capsys.readouterr().out


def test_compare_rejects_checkpoint_of_other_task(checkpoint_path):
    assert main(["compare", "insertion", str(checkpoint_path)]) == 1


def test_recorded_and_simulated_datasets_have_same_features(tmp_path):
    bag_path = tmp_path / "bag"
    command = [sys.executable, "-m", "taxel_tools", "episodes", bag_path, "--runs", "--count", "1"]
    # Only a verified run is saved, so this records the shipped bundle.
    with start_simulation(task="alignment") as session:
        reset_to_gripped_part(session)
        with subprocess.Popen(command) as recorder, ExitStack() as stack:
            stack.callback(recorder.kill)
            session.client.wait_for(lambda: bag_path.exists() or recorder.poll() is not None, 60, "no bag was created")
            session.client.run_policy(9)
            assert recorder.wait(30) == 0
    assert main(["dataset", str(bag_path), "-o", str(tmp_path / "recorded"), "--task", "reach"]) == 0
    assert main(["demonstrate", "alignment", "-o", str(tmp_path / "simulated"), "--episodes", "1"]) == 0

    recorded = LeRobotDataset("local/data", tmp_path / "recorded")
    simulated = LeRobotDataset("local/data", tmp_path / "simulated")
    assert recorded.features == simulated.features
    assert recorded.fps == 10
    assert recorded[0]["task"] == "reach"
    assert len(recorded) == pytest.approx(len(session.steps), abs=1)
    assert recorded[3]["observation.tactile.left"].max() > 0


def test_lagging_recorder_does_not_save_episode(session, monkeypatch):
    # A real robot does not wait for the recorder, so this recorder stays out of the lockstep.
    monkeypatch.setattr("taxel_ros.client.recorder_subscriptions.join_lockstep", lambda node: None)
    episode_marks = []

    def write_slowly(topic, type_name, log_ns, data):
        if topic.endswith("episode/mark"):
            episode_marks.append(data)
        time.sleep(0.05)

    def end_after_one_period():
        session.client.sleep(0.1)
        return True

    with GraphClient(watchdog=lambda: session.client.sleep(0.02)) as client:
        recorder = EpisodeRecorder(client, {"front": "camera/front"}, needs_policy=False)
        with pytest.raises(RequestFailedError) as raised:
            recorder.record_episode(
                write_slowly, has_started=lambda: True, has_ended=end_after_one_period, should_save=lambda: True
            )
    assert raised.value.code == FaultCode.DEADLINE_MISSED
    assert recorder.saved_count == 0
    assert len(episode_marks) == 1  # Only the mark that begins the episode.
