"""What a policy observes while it trains on `grasp-force`."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from support.gripper import GripperHarness
from support.simulation import FLAT_EPISODE, FLAT_SHAPE, MUJOCO_FACTORY, SPHERE_SHAPE, create_grasp_env
from taxel_core.gripper_geometry import OPEN_TICK, compute_ticks_at_opening
from taxel_sim.tactile.observations import PadModel
from taxel_sim.tasks.grasp_force.training import GraspTrainingEnv


def test_all_eight_masks_are_equally_likely():
    env = GraspTrainingEnv(1600, MUJOCO_FACTORY, [FLAT_SHAPE, SPHERE_SHAPE], [0], PadModel())
    _, mask_counts = env.observe()["mask"].unique(dim=0, return_counts=True)
    assert mask_counts.tolist() == pytest.approx([200] * 8, abs=45)


def test_proprioception_does_not_depend_on_the_object_after_contact():
    start_ticks = int(compute_ticks_at_opening(FLAT_EPISODE.width_mm - 1))
    episode = replace(FLAT_EPISODE, start_ticks=start_ticks)
    env = create_grasp_env([episode, replace(episode, stiffness_n_per_mm=0.6, width_mm=53, shape=SPHERE_SHAPE)])
    for step_ticks in [0.0] * 2 + [3.0] * 4 + [0.0] * 10:
        env.step(torch.full((2, 1), step_ticks))
    assert abs(np.diff(env.world.get_grip_forces_n())) > 3
    assert torch.equal(*env.observe()["proprioception"])


def test_approach_has_the_speed_of_the_gripper_node():
    env = create_grasp_env([replace(FLAT_EPISODE, target_n=2.0, start_ticks=OPEN_TICK)])
    harness = GripperHarness(object_mm=0)
    for _ in range(20):
        env.step(torch.full((1, 1), 5.0))
    harness.run(2, lambda: harness.position_ticks + 5, target_n=2.0)
    assert float(env.position_ticks) == pytest.approx(harness.position_ticks, abs=2)
