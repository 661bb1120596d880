"""The physics of a held part."""

import numpy as np
import pytest

from taxel_core import poses
from taxel_core.errors import InvalidArgumentError
from taxel_core.layout import TSF85
from taxel_sim.engines.factory import get_engine_factory
from taxel_sim.hand.mounts import FloatingHand
from taxel_sim.hand.world import HELD, HandWorld, Parts, Start
from taxel_sim.scene import Box, Cylinder

GRIPS_N = [5, 15, 40]


@pytest.mark.parametrize("shape_class", [Cylinder, Box])
@pytest.mark.parametrize("mass_kg", [0.001, 0.01, 0.02])
def test_light_part_is_held_at_the_requested_force(shape_class, mass_kg):
    parts = Parts(held=shape_class("part", size_m=(0.02, 0.02, 0.08)), mass_kg=mass_kg)
    world = HandWorld(TSF85, parts, FloatingHand(), len(GRIPS_N), get_engine_factory("mujoco", threads=1))
    held_pose = poses.from_vector([0, 0.002, 0.01, 0.3, 0, 0])
    world.reset(np.arange(len(GRIPS_N)), [Start(held=held_pose, grip_n=grip_n) for grip_n in GRIPS_N])
    mount_targets = world.get_mount_joints()
    start_positions_m = world.get_pose(HELD)[:, :3, 3].copy()

    for _ in range(round(1 / world.step_s)):
        world.step(mount_targets)

    assert world.get_pose(HELD)[:, :3, 3] == pytest.approx(start_positions_m, abs=1e-4)
    assert world.pad_forces_n.mean(axis=1) == pytest.approx(GRIPS_N, rel=0.02)


def test_part_below_the_minimum_mass_is_rejected():
    with pytest.raises(InvalidArgumentError):
        Parts(held=Box("part", size_m=(0.02, 0.02, 0.08)), mass_kg=1e-5)
