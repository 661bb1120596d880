"""Parity between `HandEnv` in training and `HandExecution` on the robot."""

import numpy as np
import pytest
import torch

from support.simulation import create_hand_env
from taxel_core import poses
from taxel_core.calibration import ResponseParams
from taxel_core.config.resources import get_shipped_model_path
from taxel_core.layout import TSF85
from taxel_core.policy.bundle import Bundle
from taxel_core.policy.masks import to_mask_bits
from taxel_core.runtime.actor import TactileRepresentations
from taxel_core.runtime.hand_execution import HandExecution
from taxel_core.timing import POLICY_PERIOD_S
from taxel_sim.hand.mounts import HAND
from taxel_sim.tasks.alignment import Alignment

TASK_TARGET_POSE = poses.DOWN @ poses.shift(z_m=0.06)


@pytest.fixture(scope="module")
def alignment_bundle():
    return Bundle(get_shipped_model_path("alignment"))


@pytest.mark.parametrize("world_to_base", [np.eye(4), poses.from_vector([0.3, -0.4, 0.2, 0, 0, np.pi / 2])])
def test_robot_observations_and_motions_equal_those_of_training_at_any_scene_pose(alignment_bundle, world_to_base):
    task = Alignment()
    env = create_hand_env(task, [task.numbered_start(7, 1)], seed=0)
    position_ticks = round(env.world.finger_ticks[0])
    hidden_state = alignment_bundle.create_initial_state()
    execution = HandExecution(alignment_bundle, TSF85, ResponseParams(), np.eye(4), world_to_base @ TASK_TARGET_POSE)

    for _ in range(20):
        observation = env.observe() | {"mask": torch.tensor([to_mask_bits("GFC")])}
        tactile = TactileRepresentations(*(observation[name][0].numpy() for name in ("geometry", "force", "change")))
        tool_pose = world_to_base @ env.world.get_pose(HAND)[0]
        target_pose = world_to_base @ env.target_poses[0]
        execution.infer(tactile, position_ticks, tool_pose, target_pose, "GFC")
        twist = execution.compute_twist(execution.actor.action)

        action, hidden_state = alignment_bundle.step(observation, hidden_state)
        env.step(action)

        torch.testing.assert_close(execution.actor.observation, observation, rtol=0, atol=1e-4)
        new_target_pose = poses.apply_displacement(target_pose, POLICY_PERIOD_S * twist)
        assert new_target_pose == pytest.approx(world_to_base @ env.target_poses[0], abs=1e-6)
