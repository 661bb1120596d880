"""The arm's response to the wrist wrench: the sensor's errors, the weight of a part, and collisions."""

import numpy as np
import pytest

from support.arm_harness import DOWNWARD_TWIST, HOME_POSE, ArmHarness
from taxel_core import poses
from taxel_core.faults import FaultCode
from taxel_devices.arm.contact_estimator import ContactEstimator
from taxel_devices.arm.emulator import LATENCY_S
from taxel_devices.arm.wrench_filter import FlangeTransform
from taxel_devices.arm.wrench_sensor import WrenchSensor

TOOL_LENGTH_M = 0.1563
TABLE_STIFFNESS_N_PER_M = 2e4


def create_harness_with_part(weight_n, centre_offset_m=0.0):
    """Return a harness that holds a part which stands on a table. Its centre of mass is offset along x of `base`."""
    harness = ArmHarness()
    harness.emulator.latency_s = LATENCY_S

    def compute_load(tool_pose):
        force_n = np.array([0, 0, -min(weight_n, TABLE_STIFFNESS_N_PER_M * (tool_pose[2, 3] - HOME_POSE[2, 3]))])
        return np.concatenate([force_n, np.cross([centre_offset_m, 0, 0], force_n)])

    harness.compute_load = compute_load
    return harness


def move_from_home(harness, x_m=0.0, z_m=0.0):
    """Move to a translation of the home pose, and return the final status."""
    harness.controller.move_to(poses.shift(x_m=x_m, z_m=z_m) @ HOME_POSE)
    while (status := harness.run(0.2)).succeeded is None or status.has_controller:
        pass
    return status


def test_sensor_force_error_has_the_tool_length_as_its_lever():
    sensor = WrenchSensor(4000, np.random.default_rng(0), FlangeTransform())
    errors = sensor.measure(np.zeros((4000, 6)))
    slope_m, _ = np.polyfit(errors[:, 0], errors[:, 4], 1)
    assert slope_m == pytest.approx(-TOOL_LENGTH_M, abs=0.005)


def test_sensor_drifts_after_zeroing():
    sensor = WrenchSensor(20, np.random.default_rng(0), FlangeTransform())
    true_wrenches = np.ones((20, 6))
    sensor.zero(true_wrenches)
    forces_n = np.array([sensor.measure(true_wrenches)[:, :3] for _ in range(7500)])
    assert forces_n[:250].mean(axis=0).std() < 0.08
    assert 0.25 < forces_n[-250:].mean(axis=0).std() < 0.5


@pytest.mark.parametrize("bias", [[1, 0, 0, 0, 0, 0], [3.5, 0, 0, 0, 0.2, 0], [0, 0, 3.5, 0, 0, 0.2]])
def test_bias_within_the_quoted_precision_neither_blocks_nor_deflects_a_move(bias):
    harness = ArmHarness()
    harness.emulator.wrench_bias[:] = bias
    assert all(harness.run(0.02).load_fault is None for _ in range(15))
    assert move_from_home(harness, z_m=0.01).succeeded
    assert harness.tool_pose == pytest.approx(poses.shift(z_m=0.01) @ HOME_POSE, abs=2e-5)


def test_offset_at_rest_is_removed_from_a_contact():
    harness = ArmHarness(wrench_bias_n=2.0)
    harness.compute_load = lambda _: np.array([0, 0, 10.0, 0, 0, 0])
    harness.run(0.1)
    wrenches = []
    for _ in range(50):
        harness.run(0.004)
        wrenches.append(harness.controller.contact.contact_wrench)
    mean_wrench = np.mean(wrenches, axis=0)
    assert mean_wrench[:3] == pytest.approx([0, 0, -10], abs=0.4)
    assert mean_wrench[3:] == pytest.approx(np.zeros(3), abs=0.06)


def test_dead_band_follows_the_measured_noise_and_ignores_a_brief_contact():
    rng = np.random.default_rng(0)
    dead_bands_n = []
    for noise_n, contact_n in ((0.1, 0), (0.1, 30), (1.5, 0)):
        estimator = ContactEstimator(FlangeTransform())
        forces_n = noise_n * rng.standard_normal(400)
        forces_n[360:390] += contact_n
        for force_n in forces_n:
            estimator.update(HOME_POSE, np.array([0, 0, force_n, 0, 0, 0]), is_idle=True)
        dead_bands_n.append(estimator.dead_band[0])
    assert dead_bands_n == pytest.approx([3.63, 3.63, 5.5], rel=0.05)


@pytest.mark.parametrize(("weight_n", "centre_offset_m"), [(5.0, 0.0), (9.81, 0.03)])
def test_part_is_lifted_carried_and_put_down(weight_n, centre_offset_m):
    harness = create_harness_with_part(weight_n, centre_offset_m)
    status = move_from_home(harness, z_m=0.02)
    assert (status.succeeded, status.load_fault) == (True, None)
    assert harness.controller.contact.payload.weight_n == pytest.approx(weight_n, abs=1.5)
    assert move_from_home(harness, x_m=0.01, z_m=0.02).succeeded
    assert move_from_home(harness, x_m=0.01).succeeded

    harness.grip_force_n = 0.0
    harness.compute_load = lambda _: np.zeros(6)
    assert harness.run(0.1).load_fault is None


@pytest.mark.parametrize("stiffness_n_per_m", [1e3, 2e4])
def test_obstacle_above_a_lifted_part_is_not_adopted_as_weight(stiffness_n_per_m):
    harness = create_harness_with_part(weight_n=3.0)
    compute_weight = harness.compute_load

    def compute_load(tool_pose):
        penetration_m = max(0, tool_pose[2, 3] - HOME_POSE[2, 3] - 0.01)
        return compute_weight(tool_pose) - np.array([0, 0, stiffness_n_per_m * penetration_m, 0, 0, 0])

    harness.compute_load = compute_load
    assert move_from_home(harness, z_m=0.02).succeeded is False
    assert harness.controller.contact.payload.weight_n == pytest.approx(3, abs=1.5)


@pytest.mark.parametrize(("weight_n", "grip_force_n"), [(9.81, 0.0), (20.0, 10.0)])
def test_downward_force_is_contact_if_no_part_is_held_or_it_is_too_large(weight_n, grip_force_n):
    harness = create_harness_with_part(weight_n)
    harness.grip_force_n = grip_force_n
    harness.run(0.02)
    assert move_from_home(harness, z_m=0.02).code == FaultCode.MOTION_BLOCKED


@pytest.mark.parametrize("distance_m", [0.01, 0.01005, 0.0101])  # The contact starts at different phases of a cycle.
@pytest.mark.parametrize("is_stream", [False, True])
def test_collision_with_stiff_wall_stays_under_the_wrench_limit(distance_m, is_stream):
    harness = ArmHarness()
    harness.emulator.latency_s = LATENCY_S
    harness.floor_stiffness_n_per_m = 5e4
    harness.floor_height_m = HOME_POSE[2, 3] - distance_m
    status = harness.run(0.8, 10 * DOWNWARD_TWIST) if is_stream else move_from_home(harness, z_m=-distance_m - 0.005)
    assert status.code == FaultCode.WRENCH_LIMIT
    assert harness.peak_contact_force_n < 60
    assert harness.contact_force_n < 20


def test_stiff_contact_at_a_policy_speed_is_no_collision():
    harness = ArmHarness()
    harness.emulator.latency_s = LATENCY_S
    harness.floor_stiffness_n_per_m = 5e4
    harness.floor_height_m = HOME_POSE[2, 3] - 0.004
    assert harness.run(0.5, DOWNWARD_TWIST).code is None
    assert 20 < harness.peak_contact_force_n < 60
