"""The emulated robots, through the interface that `sim_bridge` uses for every task."""

from dataclasses import asdict

import pytest

from support.simulation import MUJOCO_FACTORY
from taxel_core import poses
from taxel_devices.arm.kinematics import HOME_RAD, Kinematics
from taxel_sim.emulated_robot import EpisodeSetup, InjectedFault
from taxel_sim.tasks import load_bridge_task_definition

KINEMATICS = Kinematics.load(None)


def create_robot(task_name, calibration, *, has_simulated_arm):
    definition = load_bridge_task_definition(task_name, bundle_path="", mesh_directory="")
    robot = definition.create_emulated_robot(
        calibration, MUJOCO_FACTORY, KINEMATICS, has_simulated_arm=has_simulated_arm
    )
    target_pose = KINEMATICS.forward(HOME_RAD) @ poses.shift(z_m=0.1)
    robot.reset(EpisodeSetup(seed=0, episode=0, target_pose=target_pose, gripped=True))
    robot.step()
    return robot


@pytest.mark.parametrize("has_simulated_arm", [False, True])
def test_grasp_robot_has_an_arm_only_if_the_graph_simulates_one(emulated_calibration, has_simulated_arm):
    robot = create_robot("grasp-force", emulated_calibration, has_simulated_arm=has_simulated_arm)
    assert (robot.arm is not None) == has_simulated_arm


def test_grasp_robot_has_no_camera_or_ground_truth(emulated_calibration):
    robot = create_robot("grasp-force", emulated_calibration, has_simulated_arm=False)
    assert not robot.uses_admittance_target
    assert robot.render_camera_image(16) is None
    assert robot.sample_ground_truth() is None


def test_hand_robot_always_has_an_arm_and_ground_truth(emulated_calibration):
    robot = create_robot("alignment", emulated_calibration, has_simulated_arm=False)
    assert robot.arm is not None
    assert robot.uses_admittance_target
    assert list(asdict(robot.sample_ground_truth())) == ["metrics", "reward", "ended", "tip", "succeeded"]


def test_camera_fault_suppresses_images(emulated_calibration):
    robot = create_robot("alignment", emulated_calibration, has_simulated_arm=True)
    assert robot.render_camera_image(16).shape == (16, 16, 3)
    robot.inject_fault(InjectedFault.CAMERA_SILENT)
    assert robot.render_camera_image(16) is None


def test_bridge_ignores_arguments_that_do_not_apply_to_the_task(tmp_path):
    assert not load_bridge_task_definition("grasp-force", tmp_path / "absent.pt", "").moves_hand
    assert load_bridge_task_definition("alignment", "", tmp_path / "absent").moves_hand
