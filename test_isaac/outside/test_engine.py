"""The Isaac Lab engine compared with the MuJoCo engine, from Taxel's main Python environment."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from taxel_core import poses
from taxel_core.calibration import ResponseParams
from taxel_core.layout import TSF85
from taxel_devices.arm.kinematics import Kinematics
from taxel_sim.engines.factory import get_engine_factory
from taxel_sim.hand.mounts import HAND, FloatingHand
from taxel_sim.hand.world import HELD, HandWorld, Start
from taxel_sim.tactile.pads import SimulatedPads
from taxel_sim.tasks import load_task_definition
from taxel_sim.tasks.alignment.task import Alignment
from taxel_sim.tasks.grasp_force.arm_world import ArmGraspWorld
from taxel_sim.tasks.grasp_force.world import LIFT_M, GraspWorld
from taxel_sim.tasks.insertion import Insertion
from taxel_tools.cli import main

ENV_COUNT = 4
ENV_IDS = np.arange(ENV_COUNT)
GRIP_FORCES_N = np.array([3.0, 10.0, 20.0, 40.0])
TARGET_FORCE_N = 12.0
GRAVITY_M_PER_S2 = 9.81
ENGINE_FACTORIES = {name: get_engine_factory(name, 1) for name in ("isaac", "mujoco")}


def create_hand_world(task, engine):
    return HandWorld(TSF85, task.parts(), FloatingHand(), ENV_COUNT, ENGINE_FACTORIES[engine])


def compute_responses(world):
    pads = SimulatedPads(TSF85, ResponseParams(), world, ENV_COUNT)
    return pads.compute_responses(world.pad_forces_n)[0].numpy()


def compute_response_error(responses_by_engine):
    """Return the largest difference between the engines in any environment, as a fraction of MuJoCo's peak there."""
    differences = np.abs(responses_by_engine["isaac"] - responses_by_engine["mujoco"])
    return (differences.max(axis=1) / responses_by_engine["mujoco"].max(axis=1)).max()


@pytest.mark.parametrize(
    ("task", "held_pose_vector", "size_m"),
    [
        pytest.param(Alignment(), [0, 0.003, 0.01, 0.4, 0, 0], (0.016, 0.016, 0.08), id="cylinder"),
        pytest.param(Insertion(), [0, 0, 0, 0, 0, 0], None, id="face"),
        pytest.param(Insertion(), [0, 0.008, 0.035, 0.3, 0, 0], None, id="edge"),
    ],
)
def test_known_grip_gives_expected_force_and_same_response(task, held_pose_vector, size_m):
    distant_fixture_pose = poses.shift(z_m=0.3)
    starts = [
        Start(poses.from_vector(held_pose_vector), grip_force_n, fixture=distant_fixture_pose, size_m=size_m)
        for grip_force_n in GRIP_FORCES_N
    ]
    weight_n = GRAVITY_M_PER_S2 * task.parts().mass_kg
    responses_by_engine = {}
    for engine in ENGINE_FACTORIES:
        world = create_hand_world(task, engine)
        world.reset(ENV_IDS, starts)
        joint_targets = world.get_mount_joints()
        for _ in range(100):
            joint_targets += 5e-5
            world.step(joint_targets)
        np.testing.assert_allclose(world.pad_forces_n.mean(axis=1), GRIP_FORCES_N, rtol=0.01)
        np.testing.assert_allclose(world.get_wrench()[:, :3], [[0, 0, -weight_n]] * ENV_COUNT, atol=0.02)
        responses_by_engine[engine] = compute_responses(world)

    response_error = compute_response_error(responses_by_engine)
    print(f"r differs by {response_error:.2%} of the peak")
    assert response_error < 0.05


def press_peg_onto_fixture(engine):
    """Lower the peg until the contact force is 8 N, and return its poses and the wrist wrenches."""
    task = Insertion()
    world = create_hand_world(task, engine)
    world.reset(ENV_IDS, [task.numbered_start(0, episode_index) for episode_index in ENV_IDS])
    joint_targets = world.get_mount_joints()
    for _ in range(200):
        is_below_target_force = world.get_wrench()[:, 2] < 8
        joint_targets[is_below_target_force, 2] += 1e-4
        world.step(joint_targets)
    assert (world.get_wrench()[:, 2] > 5).all()
    return world.get_pose(HELD), world.get_wrench()


def test_peg_stops_on_fixture_at_same_pose_as_in_mujoco():
    isaac_poses, isaac_wrenches = press_peg_onto_fixture("isaac")
    mujoco_poses, mujoco_wrenches = press_peg_onto_fixture("mujoco")
    np.testing.assert_allclose(isaac_poses[:, :3, 3], mujoco_poses[:, :3, 3], atol=2e-4)
    relative_poses = poses.inverse(isaac_poses) @ mujoco_poses
    assert Rotation.from_matrix(relative_poses[:, :3, :3]).magnitude().max() < 0.005
    np.testing.assert_allclose(isaac_wrenches[:, 3:], mujoco_wrenches[:, 3:], atol=0.1)


def test_compliant_object_is_gripped_and_lifted_while_another_env_is_reset():
    episodes = load_task_definition("grasp-force").sample_episodes("test", 0, ENV_COUNT)
    responses_by_engine = {}
    for engine, engine_factory in ENGINE_FACTORIES.items():
        world = GraspWorld(TSF85, ENV_COUNT, engine_factory)
        world.reset(ENV_IDS, episodes)
        for step in range(1400):
            if step == 700:
                world.reset(ENV_IDS[:1], episodes[1:2])
            world.motor.target_ticks[:] = world.compute_ticks_at_force(TARGET_FORCE_N)
            world.step()
        np.testing.assert_allclose(world.get_grip_forces_n(), TARGET_FORCE_N, rtol=0.01)
        heights_m = world._engine.get_joint_positions("object")[:, 2]
        np.testing.assert_allclose(heights_m[1:] - heights_m[0], LIFT_M, atol=1e-3)
        responses_by_engine[engine] = compute_responses(world)
    assert compute_response_error(responses_by_engine) < 0.05


def test_full_arm_grips_compliant_object():
    kinematics = Kinematics.load()
    world = ArmGraspWorld(TSF85, kinematics, ENGINE_FACTORIES["isaac"])
    world.reset(ENV_IDS[:1], load_task_definition("grasp-force").sample_episodes("test", 0, 1))
    world.arm_targets_rad = world.get_mount_joints()
    world.motor.target_ticks[:] = world.compute_ticks_at_force(TARGET_FORCE_N)
    for _ in range(300):
        world.step()
    np.testing.assert_allclose(world.get_grip_forces_n(), TARGET_FORCE_N, rtol=0.02)
    expected_hand_pose = world._arm._base_pose @ kinematics.forward(world.arm_targets_rad[0])
    np.testing.assert_allclose(world.get_pose(HAND)[0], expected_hand_pose, atol=2e-4)


def test_self_test_passes_all_checks(capfd):
    assert main(["isaac"]) == 0
    assert capfd.readouterr().out.count("pass  ") == 3
