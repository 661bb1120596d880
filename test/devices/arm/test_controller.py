"""The logic of the `arm` node, on an emulated robot whose joints track their targets exactly."""

import numpy as np
import pytest

from support.arm_harness import CYCLE_S, DOWNWARD_TWIST, HOME_POSE, HOME_RAD, UR5E, ArmHarness, assert_move_rejected
from taxel_core import poses
from taxel_core.faults import FaultCode
from taxel_core.status import ArmState, GripperStatus
from taxel_devices.arm.driver_state import FORWARD_CONTROLLER, SafetyMode
from taxel_devices.arm.emulator import LATENCY_S, TRAJECTORY_CONTROLLER
from taxel_devices.arm.limits import ArmLimits


def test_move_switches_controller_follows_smooth_line_and_restores_controller():
    harness = ArmHarness()
    assert harness.sent_targets == []
    assert harness.emulator.controller == TRAJECTORY_CONTROLLER

    goal = poses.apply_displacement(HOME_POSE, [0.06, 0.08, 0, 0, 0, 0.5])
    harness.controller.move_to(goal)
    assert harness.run(1).state == ArmState.MOVING
    assert harness.emulator.controller == FORWARD_CONTROLLER

    status = harness.run(2.5)
    assert (status.succeeded, status.has_controller) == (True, False)
    assert harness.emulator.controller == TRAJECTORY_CONTROLLER
    assert UR5E.forward(harness.emulator.joints_rad) == pytest.approx(goal, abs=1e-6)

    assert np.array_equal(harness.sent_targets[0], HOME_RAD)
    path_m = np.array([UR5E.forward(joints_rad)[:3, 3] for joints_rad in harness.sent_targets]) - HOME_POSE[:3, 3]
    assert np.abs(np.cross(path_m, [0.6, 0.8, 0])).max() < 1e-6
    assert np.linalg.norm(np.diff(path_m, axis=0), axis=1).max() <= 0.05 * CYCLE_S
    assert np.linalg.norm(np.diff(path_m, 2, axis=0), axis=1).max() < 2.0 * CYCLE_S**2


@pytest.mark.parametrize("command_period_ms", [100, 20])
def test_twist_is_velocity_at_any_rate_until_timeout(command_period_ms):
    harness = ArmHarness()
    harness.run(1.2, DOWNWARD_TWIST, command_period_ms=command_period_ms)
    initial_height_m = harness.controller.pose[2, 3]
    harness.run(1, DOWNWARD_TWIST, command_period_ms=command_period_ms)
    assert harness.controller.pose[2, 3] - initial_height_m == pytest.approx(-0.02, abs=1e-5)

    harness.run(0.144)
    target_count = len(harness.sent_targets)
    status = harness.run(0.5)
    assert (status.succeeded, status.code) == (True, FaultCode.COMMAND_TIMEOUT)
    assert len(harness.sent_targets) == target_count
    assert harness.emulator.controller == TRAJECTORY_CONTROLLER


@pytest.mark.parametrize(
    ("twist", "expected_code"),
    [
        ([1e30, 0, 0, 0, 0, 0], None),
        ([0, 0, 1e6, 1e6, 0, 0], None),
        ([0, np.nan, 0, 0, 0, 0], FaultCode.NON_FINITE_COMMAND),
        ([np.inf] * 6, FaultCode.NON_FINITE_COMMAND),
    ],
)
def test_huge_or_non_finite_twist_gives_only_small_finite_steps(twist, expected_code):
    harness = ArmHarness()
    harness.run(0.3, DOWNWARD_TWIST)
    status = harness.run(0.5, twist)
    assert np.abs(np.diff(harness.sent_targets, axis=0)).max() <= 0.004
    assert status.code == expected_code
    assert (status.state == ArmState.FAULT) == (expected_code is not None)


def test_blocked_move_limits_contact_force_and_allows_retreat():
    harness = ArmHarness()
    harness.floor_height_m = HOME_POSE[2, 3] - 0.005
    harness.controller.move_to(poses.apply_displacement(HOME_POSE, [0, 0, -0.015, 0, 0, 0]))
    assert harness.run(2.5).code == FaultCode.MOTION_BLOCKED
    assert 10 < harness.contact_force_n < 30
    harness.controller.move_to(HOME_POSE)
    assert harness.run(3).succeeded
    assert harness.controller.pose == pytest.approx(HOME_POSE, abs=5e-4)


def test_wrench_limit_is_fault_that_allows_retreat():
    harness = ArmHarness(limits=ArmLimits(force_n=10))
    harness.floor_height_m = HOME_POSE[2, 3] - 0.005
    status = harness.run(2, DOWNWARD_TWIST)
    assert status.code == FaultCode.WRENCH_LIMIT
    assert "10 N and 1 Nm" in status.detail
    assert 0 < harness.contact_force_n <= harness.peak_contact_force_n < 12
    harness.controller.move_to(HOME_POSE)
    assert harness.run(3).succeeded


@pytest.mark.parametrize(
    ("joints_deg", "twist", "bound"),
    [
        ([0, -90, 90, -90, -90, 0], [0, 0, -1, 0, 0, 0], "lower z"),
        ([0, -90, 90, -90, -90, 350], [0, 0, 0, 0, 0, -1], "wrist_3_joint"),
        ([0, -60, 14, -45, -90, 0], [-0.004, 0, 0.004, 0, 0, 0], "elbow singularity"),
        ([0, -90, 90, -90, -14, 0], [0, 0, 0, -0.2, 0, 0], "wrist singularity"),
    ],
)
def test_stream_stops_before_each_bound_and_can_reverse(joints_deg, twist, bound):
    limits = ArmLimits(workspace_m=(-1, -1, HOME_POSE[2, 3] - 0.02, 1, 1, 1))
    harness = ArmHarness(np.radians(joints_deg), limits)
    start_pose = harness.controller.pose
    status = harness.run(2.5, twist)
    assert status.code == FaultCode.MOTION_LIMIT
    assert bound in status.detail
    assert limits.compute_margins(harness.emulator.joints_rad, harness.controller.pose[:3, 3]).min() >= 0
    assert harness.run(0.5, np.negative(twist), harness.create_run_name()).state == ArmState.FOLLOWING
    displacement = poses.compute_displacement(start_pose, harness.controller.pose)
    assert (poses.compute_magnitudes(displacement) < (0.02, 0.1)).all()


@pytest.mark.parametrize(
    ("translation_m", "bound"), [((-0.6, 0, 0), "reach"), ((0, 0, -0.32), "lower z"), ((0.47, 0, 0), "shoulder")]
)
def test_unsafe_path_is_rejected_before_motion_and_message_names_bound(translation_m, bound):
    harness = ArmHarness()
    assert_move_rejected(harness, poses.shift(*translation_m) @ HOME_POSE, FaultCode.MOTION_LIMIT, bound)
    assert harness.run(0.2).state == ArmState.IDLE
    assert harness.sent_targets == []


def test_move_is_rejected_while_program_is_stopped():
    harness = ArmHarness()
    harness.driver_state.program_running = False
    assert_move_rejected(harness, HOME_POSE, FaultCode.PROGRAM_STOPPED)


@pytest.mark.parametrize(("safety_mode", "cause"), [(7, "emergency stop"), (None, "has not been received")])
def test_move_is_rejected_in_unsafe_mode_and_message_names_mode(safety_mode, cause):
    harness = ArmHarness()
    harness.driver_state.safety_mode = safety_mode
    assert_move_rejected(harness, HOME_POSE, FaultCode.SAFETY_STOP, cause)


def test_move_is_rejected_without_forward_controller():
    harness = ArmHarness()
    harness.driver_state.controllers = None
    assert_move_rejected(harness, HOME_POSE, FaultCode.CONTROLLER_UNAVAILABLE)


def test_move_is_rejected_with_tcp_at_flange():
    harness = ArmHarness()
    harness.driver_state.tcp = harness.driver_state.tcp @ poses.shift(z_m=-0.1563)
    assert_move_rejected(harness, HOME_POSE, FaultCode.TCP_MISMATCH, "156 mm")


@pytest.mark.parametrize(
    ("joint_count", "joints_rad", "expected_code"),
    [
        pytest.param(6, HOME_RAD + 0.002, FaultCode.DEVICE_BUSY, id="still moving"),
        pytest.param(2, HOME_RAD, FaultCode.DUPLICATE_SOURCE, id="subset of joints"),
        pytest.param(6, np.zeros(6), FaultCode.DUPLICATE_SOURCE, id="position jump"),
    ],
)
def test_move_is_rejected_after_unexpected_joint_state(joint_count, joints_rad, expected_code):
    harness = ArmHarness()
    state = harness.driver_state
    state.receive_joints(state.stamp_ns + 1, state.joint_names[:joint_count], joints_rad, steady_s=1.2)
    assert_move_rejected(harness, HOME_POSE, expected_code)


def test_wrench_bias_blocks_motion_until_zeroed():
    harness = ArmHarness(wrench_bias_n=9.0)
    assert harness.run(0.5, DOWNWARD_TWIST).code == FaultCode.WRENCH_NOT_ZERO
    assert harness.sent_targets == []
    harness.emulator.zero_wrench()
    assert harness.run(0.1).start_fault is None


def test_controller_switch_timeout_is_fault():
    harness = ArmHarness()
    harness.executes_switches = False
    harness.controller.move_to(HOME_POSE)
    status = harness.run(2.5)
    assert (status.code, status.has_controller) == (FaultCode.CONTROLLER_UNAVAILABLE, False)
    assert FORWARD_CONTROLLER in status.detail
    assert harness.sent_targets == []


@pytest.mark.parametrize(
    ("program_running", "is_stuck", "expected_code"),
    [(False, False, FaultCode.PROGRAM_STOPPED), (True, True, FaultCode.TRACKING_FAILURE)],
)
def test_recovered_robot_ignores_old_target_and_old_run(program_running, is_stuck, expected_code):
    harness = ArmHarness()
    emulator = harness.emulator
    run_name = harness.create_run_name()
    harness.run(0.5, DOWNWARD_TWIST, run_name)

    emulator.program_running = program_running
    emulator.is_stuck = is_stuck
    status = harness.run(1, DOWNWARD_TWIST, run_name)
    assert (status.state, status.code) == (ArmState.FAULT, expected_code)
    stopped_joints_rad = emulator.joints_rad

    emulator.program_running = True
    emulator.is_stuck = False
    assert harness.run(1, DOWNWARD_TWIST, run_name).state == ArmState.FAULT
    assert np.array_equal(emulator.joints_rad, stopped_joints_rad)
    assert emulator.controller == TRAJECTORY_CONTROLLER


def test_safeguard_stop_resets_target_to_measured_position_and_message_names_it():
    harness = ArmHarness()
    harness.run(0.5, DOWNWARD_TWIST)
    target_before_stop_rad = harness.sent_targets[-1]
    harness.emulator.safety_mode = SafetyMode.SAFEGUARD_STOP
    harness.emulator.reset_joints(harness.emulator.joints_rad + 0.004)  # The braking distance.
    status = harness.run(0.3, DOWNWARD_TWIST)
    assert status.code == FaultCode.SAFETY_STOP
    assert "safeguard" in status.detail
    assert np.array_equal(harness.sent_targets[-1], harness.emulator.joints_rad)
    assert np.abs(harness.sent_targets[-1] - target_before_stop_rad).max() > 0.001


def test_stop_rejects_stream_until_it_pauses():
    harness = ArmHarness()
    harness.run(0.5, DOWNWARD_TWIST)
    harness.controller.stop()
    target_count = len(harness.sent_targets)
    assert harness.run(1, DOWNWARD_TWIST).state == ArmState.IDLE
    assert len(harness.sent_targets) == target_count
    harness.run(0.6)
    assert harness.run(0.3, DOWNWARD_TWIST).state == ArmState.FOLLOWING


def test_policy_run_does_not_resume_after_command_timeout():
    harness = ArmHarness()
    run_name = harness.create_run_name()
    assert harness.run(0.3, DOWNWARD_TWIST, run_name).state == ArmState.FOLLOWING
    harness.run(0.6)
    status = harness.run(0.3, DOWNWARD_TWIST, run_name)
    assert (status.state, status.code) == (ArmState.FAULT, FaultCode.COMMAND_TIMEOUT)


def test_shadow_mode_sends_no_target_and_switches_no_controller():
    harness = ArmHarness(shadow=True)
    harness.emulator.program_running = False
    assert harness.run(1, DOWNWARD_TWIST, harness.create_run_name()).state == ArmState.FOLLOWING
    harness.run(0.2)
    harness.controller.move_to(poses.apply_displacement(HOME_POSE, DOWNWARD_TWIST))
    assert harness.run(0.2).succeeded is True
    assert harness.sent_targets == []
    assert harness.emulator.controller == TRAJECTORY_CONTROLLER


@pytest.mark.parametrize(
    ("opening_ticks", "expected_state", "expected_code"),
    [(0, ArmState.FAULT, FaultCode.OBJECT_LOST), (4, ArmState.FOLLOWING, None)],
)
def test_contact_loss_is_fault_unless_fingers_opened(opening_ticks, expected_state, expected_code):
    harness = ArmHarness()
    harness.run(1, DOWNWARD_TWIST)
    harness.gripper_ticks -= opening_ticks
    harness.run(0.04, DOWNWARD_TWIST)
    harness.grip_force_n = 0.0
    status = harness.run(1, DOWNWARD_TWIST)
    assert (status.state, status.code) == (expected_state, expected_code)


def test_short_move_of_stuck_arm_fails_and_resets_target():
    harness = ArmHarness()
    harness.emulator.is_stuck = True
    harness.controller.move_to(poses.apply_displacement(HOME_POSE, [0, 0, -0.005, 0, 0, 0]))
    assert harness.run(2).code == FaultCode.TRACKING_FAILURE
    assert np.array_equal(harness.sent_targets[-1], HOME_RAD)


def test_pause_ends_the_motion_and_arm_does_not_move_on_play():
    harness = ArmHarness()
    harness.emulator.latency_s = LATENCY_S
    run_name = harness.create_run_name()
    harness.run(0.5, DOWNWARD_TWIST, run_name)
    harness.emulator.is_paused = True
    status = harness.run(0.3, DOWNWARD_TWIST, run_name)
    assert (status.state, status.code) == (ArmState.FAULT, FaultCode.PROGRAM_STOPPED)
    assert_move_rejected(harness, HOME_POSE, FaultCode.PROGRAM_STOPPED)

    paused_pose = harness.tool_pose
    harness.emulator.is_paused = False
    assert harness.run(0.3, DOWNWARD_TWIST, run_name).state == ArmState.FAULT
    assert harness.tool_pose == pytest.approx(paused_pose, abs=1e-6)
    assert harness.emulator.controller == TRAJECTORY_CONTROLLER


@pytest.mark.parametrize(
    ("speed_scaling_percent", "expected_code"),
    [(50.0, FaultCode.SPEED_SCALED), (np.nan, FaultCode.SPEED_SCALED), (None, FaultCode.STALE_DATA)],
)
def test_move_is_rejected_below_full_speed(speed_scaling_percent, expected_code):
    harness = ArmHarness()
    harness.driver_state.speed_scaling_percent = speed_scaling_percent
    assert_move_rejected(harness, HOME_POSE, expected_code)


def test_reported_object_loss_ends_and_rejects_motions_until_it_is_cleared():
    harness = ArmHarness()
    goal = poses.shift(z_m=0.01) @ HOME_POSE
    harness.controller.move_to(goal)
    harness.run(0.1)
    harness.controller.hand.receive_status(GripperStatus(is_object_lost=True))
    assert harness.run(0.2).code == FaultCode.OBJECT_LOST

    harness.controller.stop()
    assert_move_rejected(harness, goal, FaultCode.OBJECT_LOST)
    assert harness.run(0.2, DOWNWARD_TWIST, harness.create_run_name()).code == FaultCode.OBJECT_LOST

    harness.controller.hand.receive_status(GripperStatus(is_open=True))
    harness.controller.move_to(goal)
    assert harness.run(1.2).succeeded
