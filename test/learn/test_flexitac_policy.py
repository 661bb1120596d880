"""The gated policy on FlexiTac pads: training, export, a run on the ROS graph, and its replay."""

from types import SimpleNamespace

import pytest

from taxel_core.errors import InvalidArgumentError
from taxel_core.policy.bundle import Bundle
from taxel_core.status import RunState
from taxel_learn.training.config import TrainConfig
from taxel_learn.training.export import export_bundle
from taxel_learn.training.trainer import Trainer
from taxel_ros.sim.session import start_simulation
from taxel_tools.bags.reader import Bag
from taxel_tools.replay.bag_steps import read_steps
from taxel_tools.replay.inference import replay_steps

CONFIG = TrainConfig(
    "grasp-force", sensor="flexitac", distil_iterations=1, ppo_iterations=0, envs=4, steps=4, validation_episodes=1
)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """A bag of a newly trained policy on the simulated graph."""
    directory = tmp_path_factory.mktemp("flexitac")
    bundle_path = directory / "policy.pt"
    bag_path = directory / "bag"
    trainer = Trainer(CONFIG, directory / "run", threads=1)
    trainer.train()
    export_bundle(trainer, bundle_path, overwrite=False)
    with start_simulation(sensor="flexitac", model=bundle_path, arm="none", record=bag_path) as session:
        session.client.sleep(0.5)
        session.start_policy(8.0, "GFC")
        session.client.sleep(1.5)
        final_state = session.client.policy.state
    return SimpleNamespace(bundle=Bundle(bundle_path), bag_path=bag_path, final_state=final_state)


def replay_recording(recording, calibration=None, mask=None):
    return replay_steps(read_steps(Bag(recording.bag_path), None), recording.bundle, calibration, mask)


def test_trained_policy_runs_on_graph(recording):
    assert recording.final_state == RunState.RUNNING


def test_replay_reproduces_recorded_actions(recording):
    result = replay_recording(recording)
    assert result.responses.shape[1] == 768
    assert result.skipped_step_count == 0
    assert len(result.times_s) >= 10
    assert result.max_action_difference < 1e-6


def test_replay_with_other_mask_changes_actions(recording):
    assert replay_recording(recording, mask="none").max_action_difference > 1e-6


def test_replay_rejects_calibration_of_other_sensor(recording, emulated_calibration):
    with pytest.raises(InvalidArgumentError, match="two TSF-85"):
        replay_recording(recording, emulated_calibration)
