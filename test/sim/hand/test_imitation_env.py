"""Parity between a simulated demonstration and its execution as an imitation run."""

from functools import partial

import numpy as np
import pytest

from support.scripted_planner import START_POSE, ScriptedPlanner
from taxel_core.policy.dataset_metadata import DatasetMetadata
from taxel_core.policy.imitation import ACTION_KEY, STATE_KEY
from taxel_sim.engines.mujoco_engine import MujocoEngine
from taxel_sim.hand.demonstrations import ImitationEnv
from taxel_sim.tasks import load_task

IMAGE_KEY = "observation.images.front"


def test_replayed_demonstration_completes_task_with_same_observations(emulated_calibration):
    class SingleEpisodeAlignment(type(load_task("alignment"))):
        def training_start(self, rng):
            return self.numbered_start(0, 0)

    env = ImitationEnv(SingleEpisodeAlignment(), partial(MujocoEngine, threads=1), emulated_calibration, START_POSE)
    metadata = DatasetMetadata("alignment")
    frames = metadata.add_demonstration(next(env.generate_demonstrations(0)))
    planner = ScriptedPlanner(frames[ACTION_KEY])
    metrics = env.run_trials(lambda: planner, metadata, 0, 1)

    assert metrics["position_mm"] < 0.1
    assert 0.1 < metrics["time_s"] < 4
    observed_states = np.array([observation[STATE_KEY] for observation in planner.observations[:15]])
    assert observed_states == pytest.approx(frames[STATE_KEY][:15], abs=1e-4)
    assert (planner.observations[0][IMAGE_KEY] == frames[IMAGE_KEY][0]).all()
    assert np.ptp(frames[IMAGE_KEY].astype(int), axis=0).max() > 100  # The images change during the episode.
