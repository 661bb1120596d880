"""The outcome of a run with an upright peg, in a closed-form model of the hand and its contacts."""

from dataclasses import replace

import numpy as np
import pytest

from taxel_core import poses
from taxel_core.calibration import ResponseParams
from taxel_core.gripper_geometry import compute_pads_centre_pose, compute_ticks_at_opening
from taxel_core.hand import Goal, HandScales
from taxel_core.layout import TSF85
from taxel_core.status import RunState
from taxel_core.verification.hand_outcome import HandOutcomeMonitor
from taxel_core.verification.measurement import HandMeasurement
from taxel_core.verification.shipped_tasks import add_shipped_goal

SCALES = HandScales("start", tip_m=0.07, pivot_m=0.07, episode_s=20.0, advance_m=0.036)
INSERTION_SCALES = add_shipped_goal("insertion", SCALES)
POSITION_TICKS = round(float(compute_ticks_at_opening(30)))
# The peg's top is 10 mm above the pads' centre, a quarter of the way into row 5.
PEG_RESPONSE = np.tile(np.repeat([0.15, 0.15, 0.15, 0.15, 0.15, 0.065, 0], 4), 2)
STIFFNESS_N_PER_M = 1000
STIFFNESS_NM_PER_RAD = 20
BORE_CLEARANCE_RAD = 0.02


def measure_hand(depth_m, force_n, twist_rad=0.0, torque_nm=0.0):
    tool_in_pads = poses.inverse(compute_pads_centre_pose(POSITION_TICKS))
    tool_pose = poses.DOWN @ poses.from_vector([0, 0, depth_m, 0, 0, twist_rad]) @ tool_in_pads
    lead = [0, 0, force_n / STIFFNESS_N_PER_M, 0, 0, torque_nm / STIFFNESS_NM_PER_RAD]
    wrench = poses.rotate_vectors(poses.DOWN, np.array([0, 0, -force_n, 0, 0, -torque_nm]))
    return HandMeasurement(tool_pose, tool_pose @ poses.from_vector(lead), POSITION_TICKS, PEG_RESPONSE, wrench)


def run_to_outcome(scales, face_m, rest_m, clearance_rad=BORE_CLEARANCE_RAD, force_n=10.0, wall_lever_m=np.inf):
    """Touch a surface at `face_m`, come to rest at `rest_m`, and then execute the probe."""
    monitor = HandOutcomeMonitor(scales, poses.DOWN, TSF85, ResponseParams())
    monitor.update(measure_hand(0, 0), is_at_rest=False)
    for _ in range(10):
        monitor.update(measure_hand(face_m, 4), is_at_rest=False)
    measurement = measure_hand(rest_m, force_n)
    monitor.update(measurement, is_at_rest=True)
    while monitor.outcome is None:
        target_pose = poses.apply_displacement(measurement.target_pose, monitor.probe_displacement)
        target = poses.to_vector(poses.DOWN @ target_pose @ compute_pads_centre_pose(POSITION_TICKS))
        twist_rad = np.clip(target[5], -clearance_rad, clearance_rad)
        torque_nm = STIFFNESS_NM_PER_RAD * (target[5] - twist_rad)
        measurement = measure_hand(rest_m, STIFFNESS_N_PER_M * (target[2] - rest_m), twist_rad, torque_nm)
        measurement.wrench[0] = torque_nm / wall_lever_m
        monitor.update(measurement, is_at_rest=False)
    return monitor.outcome


@pytest.mark.parametrize(
    ("face_m", "rest_m", "clearance_rad", "expected"),
    [
        (0.010, 0.050, BORE_CLEARANCE_RAD, RunState.SUCCEEDED),
        (0.030, 0.070, BORE_CLEARANCE_RAD, RunState.SUCCEEDED),
        (0.045, 0.045, np.inf, RunState.UNVERIFIED),
        (0.024, 0.050, BORE_CLEARANCE_RAD, RunState.UNVERIFIED),
        (0.010, 0.050, np.inf, RunState.UNVERIFIED),
    ],
    ids=["floor", "floor after a high start", "face", "ledge", "table beside the fixture"],
)
def test_insertion_succeeds_only_on_the_floor_of_a_bore(face_m, rest_m, clearance_rad, expected):
    assert run_to_outcome(INSERTION_SCALES, face_m, rest_m, clearance_rad) == expected


def test_peg_that_one_wall_resists_is_unverified():
    outcome = run_to_outcome(INSERTION_SCALES, 0.01, 0.05, wall_lever_m=0.015)
    assert outcome == RunState.UNVERIFIED


def test_task_without_a_goal_is_unverified():
    assert run_to_outcome(add_shipped_goal("own", SCALES), 0.01, 0.05) == RunState.UNVERIFIED


@pytest.mark.parametrize(("force_n", "expected"), [(4.0, RunState.SUCCEEDED), (0.5, RunState.UNVERIFIED)])
def test_own_goal_requires_its_press_force(force_n, expected):
    scales = replace(SCALES, goal=Goal(0.08, tilt_rad=0.05, press_n=2.0))
    assert run_to_outcome(scales, 0.01, 0.01, force_n=force_n) == expected
