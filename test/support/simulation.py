"""Engines, object shapes and environments for the tests of `taxel_sim`."""

from functools import partial

import numpy as np

from taxel_core.policy.grasp_force import GripScales
from taxel_sim.engines.mujoco_engine import MujocoEngine
from taxel_sim.hand.env import HandEnv
from taxel_sim.objects.height_maps import FACE_AXIS_MM, ObjectShape
from taxel_sim.tactile.observations import PadModel, TactileRandomization
from taxel_sim.tasks.grasp_force.env import GraspEnv
from taxel_sim.tasks.grasp_force.episodes import GraspEpisode

MUJOCO_FACTORY = partial(MujocoEngine, threads=1)
NO_RANDOMIZATION = TactileRandomization()
_X_MM, _Y_MM = np.meshgrid(FACE_AXIS_MM, FACE_AXIS_MM)


def _create_shape(gap_mm):
    return ObjectShape("test", partial(np.asarray, np.stack([gap_mm, gap_mm]), np.float32))


FLAT_SHAPE = _create_shape(np.zeros_like(_X_MM))
EDGE_SHAPE = _create_shape(np.abs(_X_MM - 3.125))  # Along the centres of the third column of taxels.
SPHERE_SHAPE = _create_shape((_X_MM**2 + _Y_MM**2) / 20)
FLAT_EPISODE = GraspEpisode(FLAT_SHAPE, target_n=10, stiffness_n_per_mm=2.0, width_mm=50.0, start_ticks=90)


def create_grasp_env(episodes, randomization=NO_RANDOMIZATION, pad_model=None):
    """Create a `GraspEnv` with one environment per episode, and reset it."""
    rng = np.random.default_rng(0)
    env = GraspEnv(len(episodes), MUJOCO_FACTORY, rng, GripScales(), randomization, pad_model or PadModel())
    env.reset(np.arange(len(episodes)), episodes)
    return env


def create_hand_env(task, starts, seed):
    """Create a `HandEnv` with one environment per start, and reset it."""
    env = HandEnv(task, len(starts), MUJOCO_FACTORY, np.random.default_rng(seed), NO_RANDOMIZATION, PadModel())
    env.reset(np.arange(len(starts)), starts)
    return env
