"""The validation and the storage of a goal, and the limits of a region."""

import json
import math
from dataclasses import asdict

import numpy as np
import pytest

from taxel_core import poses
from taxel_core.gripper_geometry import compute_pads_centre_pose
from taxel_core.hand import Goal, HandInterface, HandScales, Region

REGION = Region(lateral_m=0.01, backward_m=0.02, forward_m=0.03, rotation_rad=0.2)
SCALES = HandScales("start", tip_m=0.05, pivot_m=0.05, episode_s=5.0, goal=Goal(0.07, press_n=2.0), region=REGION)
HAND_COUNT = 32
POSITION_TICKS = np.full(HAND_COUNT, 120)


@pytest.mark.parametrize("values", [{}, {"press_n": 0.0}, {"position_m": math.nan}, {"tilt_rad": -0.1}])
def test_goal_without_a_valid_condition_is_rejected(values):
    with pytest.raises(ValueError):
        Goal(0.07, **values)


def test_goal_and_region_round_trip_through_json():
    assert HandScales.from_dict(json.loads(json.dumps(asdict(SCALES)))) == SCALES


def test_constant_actions_end_on_the_boundary_of_the_region():
    rng = np.random.default_rng(0)
    task_frames = poses.from_vector(rng.uniform(-1, 1, (HAND_COUNT, 6)))
    interface = HandInterface(SCALES, HAND_COUNT)
    interface.start(slice(None), task_frames)
    pads_in_tool = compute_pads_centre_pose(POSITION_TICKS)
    target_poses = task_frames @ poses.inverse(pads_in_tool)
    actions = rng.choice([-1.0, 1.0], (HAND_COUNT, 6))
    for _ in range(60):
        displacements = interface.act(actions, target_poses, POSITION_TICKS)
        displacements = interface.limit_to_region(displacements, target_poses, POSITION_TICKS)
        target_poses = poses.apply_displacement(target_poses, displacements)

    pivots = poses.to_vector(poses.inverse(task_frames) @ target_poses @ pads_in_tool @ poses.shift(z_m=0.05))
    expected_m = np.where(actions[:, :3] > 0, [0.01, 0.01, 0.08], [-0.01, -0.01, 0.03])
    assert pivots[:, :3] == pytest.approx(expected_m)
    assert np.linalg.norm(pivots[:, 3:], axis=1) == pytest.approx(0.2)


def test_pivot_outside_the_region_moves_only_inwards():
    current = np.array([[0.05, -0.05, 0, 0, 0, 0.5]])
    requested = np.array([[0.052, -0.048, 0, 0, 0, 0.51]])
    assert REGION.limit_displacements(requested, current)[0] == pytest.approx([0.05, -0.048, 0, 0, 0, 0.5])
