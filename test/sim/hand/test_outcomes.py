"""The pose estimate and the outcomes of the `policy` node's logic, against the simulator's truth."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from taxel_core import poses
from taxel_core.calibration import ResponseParams
from taxel_core.config.resources import get_shipped_model_path
from taxel_core.faults import FaultCode
from taxel_core.layout import TSF85
from taxel_core.policy.bundle import Bundle
from taxel_core.runtime.actor import TactileRepresentations
from taxel_core.runtime.bundle_runner import BundleRunner
from taxel_core.runtime.robot_state import RobotState
from taxel_core.status import ArmStatus, GripperState, GripperStatus, RunState, TactileStatus
from taxel_core.timing import POLICY_PERIOD_S, Instant
from taxel_core.verification.part_pose import PartPoseEstimator
from taxel_sim.engines.mujoco_engine import MujocoEngine
from taxel_sim.hand.env import HandEnv
from taxel_sim.hand.mounts import HAND
from taxel_sim.tactile.observations import PadModel, TactileRandomization
from taxel_sim.tactile.transfer_pad import PadPerturbations
from taxel_sim.tasks.alignment import Alignment

TASK = Alignment()
TARGET_POSE = poses.DOWN @ poses.shift(z_m=0.06)


def create_env(starts, pad_model):
    engine_factory = partial(MujocoEngine, threads=1)
    env = HandEnv(TASK, len(starts), engine_factory, np.random.default_rng(0), TactileRandomization(), pad_model)
    env.reset(np.arange(len(starts)), starts)
    return env


def to_pose_values(pose):
    return (*pose[:3, 3], *poses.to_quaternion(pose))


@pytest.fixture(scope="module")
def alignment_bundle():
    return Bundle(get_shipped_model_path("alignment"))


@pytest.fixture
def env():
    return create_env([TASK.numbered_start(0, 0)], PadModel())


@pytest.fixture
def runner(alignment_bundle, emulated_calibration, env):
    """A started runner, for the hand of `env`."""
    robot_state = RobotState(steady_timeout_s=0.1, has_arm=True)
    calibration = emulated_calibration.to_dict()
    robot_state.set_tactile_status(TactileStatus(error_message=None, calibration=calibration, change_lag_s=0.1))
    robot_state.set_gripper_status(GripperStatus(state=GripperState.IDLE))
    robot_state.set_arm_status(ArmStatus(start_message=None))
    robot_state.update_tactile_stamp(0, 0.0)
    robot_state.update_gripper_position(0, round(env.world.finger_ticks[0]), 0.0)
    robot_state.update_tool_pose(0, to_pose_values(env.world.get_pose(HAND)[0]), 0.0)
    runner = BundleRunner(robot_state, alignment_bundle, "G", 5.0)
    runner.select_bundle(alignment_bundle, TARGET_POSE)
    runner.start(Instant(0, 0.0), None, env.observe()["force"].numpy().ravel())
    return runner


def run_step(runner, env, action=None, response_scale=1):
    """Run one step, with the policy's action unless `action` is given."""
    stamp_ns = runner.due_ns
    runner.robot_state.update_tool_pose(stamp_ns, to_pose_values(env.world.get_pose(HAND)[0]), 0.0)
    runner.robot_state.target_poses.add(stamp_ns, to_pose_values(env.target_poses[0]))
    observation = {name: values[0].numpy() for name, values in env.observe().items()}
    response = response_scale * observation["force"].ravel()
    step = runner.observe(
        stamp_ns, TactileRepresentations(observation["geometry"], response, observation["change"].ravel())
    )
    step = runner.act(step, action or step.action)
    if step is not None:
        env.move_targets(np.array([step.twist]) * POLICY_PERIOD_S)


@pytest.mark.parametrize(("mask", "expected"), [("G", RunState.SUCCEEDED), ("none", RunState.UNVERIFIED)])
def test_outcome_agrees_with_the_truth_whatever_the_mask(runner, env, mask, expected):
    runner.mask = mask
    while runner.is_running:
        run_step(runner, env)
    assert runner.status.state == expected
    assert TASK.is_successful(env.get_state())[0] == (expected == RunState.SUCCEEDED)


def test_hand_stays_in_the_region_whatever_the_actions(runner, env):
    while runner.is_running:
        run_step(runner, env, action=[0, 0, 1, 0, 0, 0])
    assert runner.status.state == RunState.UNVERIFIED
    assert env.get_state().hand[0, 2, 3] == pytest.approx(0.02, abs=5e-4)


def test_run_ends_when_the_pads_lose_the_part(runner, env):
    for response_scale in (1, 0, 0):
        run_step(runner, env, response_scale=response_scale)
    assert (runner.status.state, runner.status.code) == (RunState.DROPPED, FaultCode.OBJECT_LOST)


def test_tip_estimate_is_accurate_with_dead_taxels_and_gain_errors():
    starts = [TASK.numbered_start(2, number) for number in range(21)]
    starts = [replace(start, held=start.held @ poses.shift(z_m=index / 2000)) for index, start in enumerate(starts)]
    env = create_env(starts, PadModel(perturbations=PadPerturbations(gain_spread=0.03, dead_taxels=3)))
    estimator = PartPoseEstimator(TSF85, ResponseParams(), tip_m=0.06, length_m=0.08)
    responses = env.observe()["force"].flatten(1).numpy()
    for start, response in zip(starts, responses, strict=True):
        true_tip_pose = start.held @ poses.shift(z_m=0.04)
        assert estimator.estimate_pose(response).tip_pose[:3, 3] == pytest.approx(true_tip_pose[:3, 3], abs=0.001)
