"""The count noise of the simulated pads, and the effect of each tactile randomization on G, F and C."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from support.simulation import FLAT_EPISODE, NO_RANDOMIZATION, SPHERE_SHAPE, create_grasp_env
from taxel_core.calibration import ResponseParams
from taxel_core.force import ForceEstimator
from taxel_core.layout import TSF85
from taxel_sim.tactile.observations import PadModel, TactileRandomization

ENV_COUNT = 200
BETA = 1000.0
UNIFORM_STD_PER_HALF_WIDTH = 1 / 3**0.5


def observe_held_sphere(randomization):
    episode = replace(FLAT_EPISODE, shape=SPHERE_SHAPE, start_ticks=104)
    env = create_grasp_env([episode] * ENV_COUNT, randomization, PadModel(beta=np.full((2, 28), BETA)))
    for step_ticks in [4.0] * 8 + [0.0] * 6:  # Approach, press, and come to rest.
        env.step(torch.full((ENV_COUNT, 1), step_ticks))
        observation = env.observe()
    return observation


def compute_spreads(response):
    """Return the relative standard deviation of the force, and the standard deviation of the centre of pressure."""
    estimator = ForceEstimator(TSF85, ResponseParams())
    pad_responses = response.reshape(-1, 28).numpy()
    forces_n = estimator.force_n(pad_responses)
    centres_mm = estimator.compute_centre_of_pressure_mm(pad_responses)
    return forces_n.std() / forces_n.mean(), centres_mm.std(axis=0).mean()


@pytest.fixture(scope="module")
def nominal_observation():
    return observe_held_sphere(NO_RANDOMIZATION)


@pytest.fixture(scope="module")
def randomized_observation():
    return observe_held_sphere(TactileRandomization(force_scale=0.3, shift_mm=3.0, rotation_deg=5.0))


def test_force_grid_has_the_count_noise(nominal_observation):
    assert nominal_observation["force"][:, 0, 3, 1].std() == pytest.approx(4.2 / BETA, rel=0.2)


def test_geometry_randomization_scales_the_force_and_keeps_the_position(randomized_observation):
    force_spread, centre_spread_mm = compute_spreads(randomized_observation["geometry"][..., 3])
    assert force_spread == pytest.approx(0.3 * UNIFORM_STD_PER_HALF_WIDTH, rel=0.15)
    assert centre_spread_mm < 0.2


def test_force_grid_randomization_moves_the_patch_and_keeps_the_force(randomized_observation):
    force_spread, centre_spread_mm = compute_spreads(randomized_observation["force"])
    assert force_spread < 0.08
    assert centre_spread_mm == pytest.approx(3.0 * UNIFORM_STD_PER_HALF_WIDTH, rel=0.15)


def test_change_is_not_randomized(nominal_observation, randomized_observation):
    nominal_std = nominal_observation["change"][:, :, 3, 1:3].std()
    randomized_std = randomized_observation["change"][:, :, 3, 1:3].std()
    assert 0.9 < randomized_std / nominal_std < 1.1
