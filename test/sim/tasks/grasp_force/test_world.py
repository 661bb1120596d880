"""The physics of `grasp-force`."""

from dataclasses import replace

import numpy as np
import pytest

from support.simulation import EDGE_SHAPE, FLAT_EPISODE, FLAT_SHAPE, MUJOCO_FACTORY, SPHERE_SHAPE
from taxel_core.calibration import ResponseParams
from taxel_core.force import ForceEstimator
from taxel_core.gripper_geometry import compute_opening_mm
from taxel_core.layout import TSF85
from taxel_sim.tactile.pads import SimulatedPads
from taxel_sim.tasks.grasp_force.world import GraspWorld


def close_fingers(episodes, target_ticks, duration_s=2.0):
    world = GraspWorld(TSF85, len(episodes), MUJOCO_FACTORY)
    world.reset(np.arange(len(episodes)), episodes)
    world.motor.target_ticks[:] = target_ticks
    for _ in range(round(duration_s / world.step_s)):
        world.step()
    return world


def test_force_equals_that_of_the_object_pad_and_finger_springs_in_series():
    stiffnesses_n_per_mm = np.array([0.5, 2.0, 12.5, 1000.0])
    target_ticks = np.array([150, 130, 112, 108])
    episodes = [
        replace(FLAT_EPISODE, stiffness_n_per_mm=stiffness, mass_kg=0.03 + stiffness % 0.07)
        for stiffness in stiffnesses_n_per_mm
    ]
    world = close_fingers(episodes, target_ticks)

    compression_mm = FLAT_EPISODE.width_mm - compute_opening_mm(target_ticks)
    expected_n = compression_mm / (1 / stiffnesses_n_per_mm + 2 / 50 + 2 / 1000)
    assert expected_n.min() > 5
    assert world.pad_forces_n == pytest.approx(np.column_stack([expected_n, expected_n]), rel=0.01)


def test_object_that_friction_cannot_lift_drops_and_has_zero_grip_force():
    episode = replace(FLAT_EPISODE, stiffness_n_per_mm=0.5, mass_kg=0.1, friction=0.6)  # Lifting it takes 0.82 N.
    world = close_fingers([episode, episode], [108, 111], duration_s=8)
    assert world.detect_drops().tolist() == [True, False]
    assert world.get_grip_forces_n() == pytest.approx([0, 1.08], abs=0.1)


def test_flat_edge_and_spherical_faces_give_distinct_patches_that_carry_the_engine_force():
    world = close_fingers([replace(FLAT_EPISODE, shape=shape) for shape in (FLAT_SHAPE, EDGE_SHAPE, SPHERE_SHAPE)], 120)
    responses, _ = SimulatedPads(TSF85, ResponseParams(), world, 3).compute_responses(world.pad_forces_n)

    left_grids = responses.view(3, 2, 7, 4)[:, 0]
    is_loaded = left_grids > 0.5 * left_grids.amax(dim=(1, 2), keepdim=True)
    assert is_loaded.sum(dim=(1, 2)).tolist() == [28, 7, 2]
    assert is_loaded[1, :, 2].all()
    assert is_loaded[2, 3, 1:3].all()

    forces_n = ForceEstimator(TSF85, ResponseParams()).force_n(responses.view(3, 2, 28).numpy())
    assert forces_n == pytest.approx(world.pad_forces_n, rel=0.15)
