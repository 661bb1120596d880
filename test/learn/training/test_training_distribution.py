"""The distribution of the first observations of `alignment` training episodes."""

from functools import partial

import numpy as np
import pytest

from taxel_sim.engines.mujoco_engine import MujocoEngine
from taxel_sim.tactile.observations import PadModel
from taxel_sim.task_definition import GATED_MASK_SAMPLING
from taxel_sim.tasks import load_task_definition

HAND_TILT_COLUMN = 3
GRIPPER_POSITION_COLUMN = 24
PART_TILT_COLUMN = 1  # Of the auxiliary target "felt".


@pytest.fixture(scope="module")
def observations():
    definition = load_task_definition("alignment")
    env = definition.create_training_env(1600, partial(MujocoEngine, threads=1), [0], PadModel(), GATED_MASK_SAMPLING)
    return env.observe()


def test_masks_are_sampled_uniformly(observations):
    _, mask_counts = observations["mask"].unique(dim=0, return_counts=True)
    assert mask_counts.tolist() == pytest.approx([200] * 8, abs=45)


@pytest.mark.parametrize("column", [HAND_TILT_COLUMN, GRIPPER_POSITION_COLUMN])
def test_proprioception_is_uncorrelated_with_hidden_part_tilt(observations, column):
    proprioception = observations["proprioception"]
    is_near_nominal = proprioception[:, HAND_TILT_COLUMN].abs() < 0.2
    part_tilts = observations["felt"][is_near_nominal, PART_TILT_COLUMN]
    assert abs(np.corrcoef(proprioception[is_near_nominal, column], part_tilts)[0, 1]) < 0.1
