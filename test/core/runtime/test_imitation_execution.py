"""The start checks, commands and outcome of an imitation run, with scripted plans."""

import msgspec
import numpy as np
import pytest

from support.scripted_planner import START_POSE, ScriptedPlanner
from taxel_core import poses
from taxel_core.errors import IncompatiblePolicyError, RequestFailedError
from taxel_core.faults import FaultCode
from taxel_core.policy.dataset_metadata import DatasetMetadata
from taxel_core.policy.imitation import ACTION_KEY, Demonstration, RobotSample
from taxel_core.runtime.imitation_execution import ImitationExecution
from taxel_core.runtime.imitation_runner import ImitationRunner
from taxel_core.runtime.robot_state import RobotState
from taxel_core.status import ArmStatus, GripperState, GripperStatus, RunState, TactileStatus
from taxel_core.timing import Instant

POSITION_TICKS = 150


def create_sample(tool_pose=START_POSE, response=0.1):
    return RobotSample(tool_pose, np.array(POSITION_TICKS), np.full(56, response, np.float32), {})


def create_vertical_demonstration(calibration, heights_mm, responses=None):
    """Return a demonstration that moves the tool through `heights_mm` above `START_POSE`."""
    tool_poses = np.array([poses.shift(z_m=height_mm / 1000) @ START_POSE for height_mm in heights_mm])
    responses = responses or [0.1] * len(heights_mm)
    samples = [create_sample(pose, response) for pose, response in zip(tool_poses, responses, strict=True)]
    setpoint_ticks = np.full(len(heights_mm), POSITION_TICKS)
    return Demonstration(RobotSample.from_samples(samples), tool_poses, setpoint_ticks, calibration)


def create_dataset(calibration, heights_mm):
    """Return the metadata and the actions of a dataset with one vertical demonstration."""
    metadata = DatasetMetadata("lower")
    frames = metadata.add_demonstration(create_vertical_demonstration(calibration, heights_mm))
    return metadata, frames[ACTION_KEY]


def run_to_outcome(calibration, metadata, actions, *, is_arm_blocked=False, action_range=None):
    """Return the outcome, the number of steps and the arm's last target."""
    execution = ImitationExecution(ScriptedPlanner(actions), metadata, calibration, POSITION_TICKS, None, action_range)
    target_pose = START_POSE
    step_count = 0
    while execution.get_outcome() is None:
        displacement = execution.step(create_sample(target_pose), target_pose)
        if not is_arm_blocked:
            target_pose = poses.apply_displacement(target_pose, displacement)
        step_count += 1
    return execution.get_outcome(), step_count, target_pose


@pytest.fixture
def metadata(emulated_calibration):
    """A dataset with starts 20 mm apart, in which one episode releases the object."""
    metadata = DatasetMetadata("lower")
    metadata.add_demonstration(create_vertical_demonstration(emulated_calibration, [0, -2, -4], [0.1, 0.1, 0.0]))
    metadata.add_demonstration(create_vertical_demonstration(emulated_calibration, [20, 0, -4]))
    return metadata


@pytest.fixture
def execution(metadata, emulated_calibration):
    return ImitationExecution(ScriptedPlanner([]), metadata, emulated_calibration, POSITION_TICKS)


def test_run_continues_through_demonstrated_pause_and_is_unverified_at_final_rest(emulated_calibration):
    metadata, actions = create_dataset(emulated_calibration, [0, -2, -4, *[-6] * 16, -8, *[-10] * 30])
    assert metadata.longest_pause_s == pytest.approx(1.5)
    assert not metadata.releases_object
    outcome, step_count, target_pose = run_to_outcome(emulated_calibration, metadata, actions)
    assert outcome == RunState.UNVERIFIED
    assert target_pose[2, 3] == pytest.approx(0.29)
    assert step_count == pytest.approx(21 + 15 + 7, abs=1)  # The motion, the longest pause and the rest margin.


def test_hand_stays_within_10_mm_of_the_demonstrated_actions(emulated_calibration):
    metadata, actions = create_dataset(emulated_calibration, [0, -10, -20])
    action_range = np.array([actions.min(axis=0), actions.max(axis=0)])
    _, _, target_pose = run_to_outcome(emulated_calibration, metadata, 10 * actions, action_range=action_range)
    assert target_pose[2, 3] == pytest.approx(START_POSE[2, 3] - 0.03)


@pytest.mark.parametrize(("heights_mm", "is_arm_blocked"), [([0] * 21, False), ([0, *[-5] * 21], True)])
def test_run_without_motion_times_out(emulated_calibration, heights_mm, is_arm_blocked):
    metadata, actions = create_dataset(emulated_calibration, heights_mm)
    outcome, _, _ = run_to_outcome(emulated_calibration, metadata, actions, is_arm_blocked=is_arm_blocked)
    assert outcome == RunState.TIMED_OUT


@pytest.mark.parametrize(
    ("last_action", "code"), [(None, FaultCode.DEADLINE_MISSED), (np.full(7, np.nan), FaultCode.NON_FINITE_COMMAND)]
)
def test_hand_holds_without_valid_plan_and_run_fails(emulated_calibration, last_action, code):
    metadata, actions = create_dataset(emulated_calibration, [-2, -4])
    planner = ScriptedPlanner([None, *actions, last_action])
    execution = ImitationExecution(planner, metadata, emulated_calibration, POSITION_TICKS)
    displacements = []
    with pytest.raises(RequestFailedError) as error:
        while execution.get_outcome() is None:
            displacements.append(execution.step(create_sample(), START_POSE))
    assert error.value.code == code
    assert np.flatnonzero(np.abs(displacements).max(axis=1)).tolist() == [1, 2]


def test_metadata_summarizes_demonstrations(metadata):
    assert metadata.releases_object
    assert metadata.compute_start_pose()[:3, 3] == pytest.approx([-0.5, -0.1, 0.31])


def test_start_near_demonstrations_is_accepted(execution):
    sample = create_sample(poses.shift(x_m=0.005, z_m=0.015) @ START_POSE)
    assert execution.find_out_of_distribution_fault(sample) is None


def test_start_far_from_demonstrations_is_out_of_distribution(execution):
    fault = execution.find_out_of_distribution_fault(create_sample(poses.shift(z_m=0.05) @ START_POSE))
    assert fault.code == FaultCode.OUT_OF_DISTRIBUTION
    assert "30 mm" in fault.message
    assert " 0°" in fault.message


def test_start_without_object_is_out_of_distribution(execution):
    fault = execution.find_out_of_distribution_fault(create_sample(response=0))
    assert fault.code == FaultCode.OUT_OF_DISTRIBUTION
    assert " 0 N" in fault.message


def test_different_sensor_type_is_rejected(metadata, emulated_calibration):
    flexitac_metadata = msgspec.structs.replace(metadata, sensor="flexitac")
    with pytest.raises(IncompatiblePolicyError, match="flexitac"):
        ImitationExecution(ScriptedPlanner([]), flexitac_metadata, emulated_calibration, POSITION_TICKS)


def test_runner_converts_planned_actions_to_twists(emulated_calibration):
    metadata, actions = create_dataset(emulated_calibration, [0, -2, -4])
    robot_state = RobotState(steady_timeout_s=0.1, has_arm=True)
    robot_state.set_tactile_status(TactileStatus(error_message=None, calibration=emulated_calibration.to_dict()))
    robot_state.set_gripper_status(GripperStatus(state=GripperState.IDLE))
    robot_state.set_arm_status(ArmStatus(start_message=None))
    robot_state.update_tactile_stamp(0, 0.0)
    robot_state.update_gripper_position(0, POSITION_TICKS, 0.0)
    robot_state.update_tool_pose(0, (*START_POSE[:3, 3], *poses.to_quaternion(START_POSE)), 0.0)
    runner = ImitationRunner(robot_state, ScriptedPlanner([None, *actions[1:]]), metadata, {}, sha256="")
    response = create_sample().response
    runner.start(Instant(0, 0.0), None, response)

    steps = [runner.step(runner.due_ns, response) for _ in range(3)]
    assert [step.reset for step in steps] == [True, False, False]
    assert [step.setpoint_ticks for step in steps] == [POSITION_TICKS] * 3
    assert [step.twist[2] for step in steps] == pytest.approx([0, -0.02, -0.04], abs=1e-6)  # The target stays fixed.
