"""The arm's kinematics, against vendor data, an independent Denavit-Hartenberg model and the hand's xacro."""

import xml.etree.ElementTree as ET

import numpy as np
import pytest
import xacro
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from support.arm_files import write_kinematics
from taxel_core import poses
from taxel_core.config.resources import get_share_directory
from taxel_core.errors import FileFormatError
from taxel_core.gripper_geometry import compute_pad_poses_at_tool, to_knuckle_rad
from taxel_core.io.yaml_files import read_yaml
from taxel_devices.arm.kinematics import JOINTS, Kinematics, compute_tool_pose
from taxel_devices.arm.limits import ArmLimits

HOME_RAD = np.radians([0, -90, 90, -90, -90, 0])
FLANGE_KINEMATICS = Kinematics.load(tool=np.eye(4))
JOINT_ANGLES = st.lists(st.floats(-3.1, 3.1), min_size=6, max_size=6).map(np.array)
DH_D_M = (0.1625, 0, 0, 0.1333, 0.0997, 0.0996)
DH_A_M = (0, -0.425, -0.3922, 0, 0, 0)
DH_ALPHA_RAD = np.radians([90, 0, 0, 90, -90, 0])


def make_transform(xyz=(0, 0, 0), rpy=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", rpy).as_matrix()
    matrix[:3, 3] = xyz
    return matrix


def parse_vector(element, attribute):
    return np.fromstring(element.get(attribute, "0 0 0"), sep=" ")


def compute_urdf_link_poses(robot, knuckle_rad):
    """Return the pose of each link in `tool0`. Every revolute joint must be the knuckle or mimic it."""
    link_poses = {"tool0": np.eye(4)}
    for joint in robot.iter("joint"):
        origin = joint.find("origin")
        parent_pose = link_poses[joint.find("parent").get("link")]
        pose = parent_pose @ make_transform(parse_vector(origin, "xyz"), parse_vector(origin, "rpy"))
        if joint.get("type") == "revolute":
            mimic = joint.find("mimic")
            driving_joint = joint.get("name") if mimic is None else mimic.get("joint")
            assert driving_joint == "a_robotiq_85_left_knuckle_joint"
            pose = pose @ make_transform(rpy=knuckle_rad * parse_vector(joint.find("axis"), "xyz"))
        link_poses[joint.find("child").get("link")] = pose
    return link_poses


def test_forward_kinematics_match_vendor_reference_points():
    assert FLANGE_KINEMATICS.forward(np.zeros(6))[:3, 3] == pytest.approx((-0.8172, -0.2329, 0.0628), abs=1e-4)
    home_pose = FLANGE_KINEMATICS.forward(HOME_RAD)
    assert home_pose[:3, 2] == pytest.approx((0, 0, -1), abs=1e-4)
    assert home_pose[:3, 3] == pytest.approx((-0.4919, -0.1333, 0.4879), abs=1e-4)


@given(JOINT_ANGLES)
def test_nominal_kinematics_match_denavit_hartenberg_table(joints_rad):
    expected_pose = np.eye(4)
    for angle_rad, d_m, a_m, alpha_rad in zip(joints_rad, DH_D_M, DH_A_M, DH_ALPHA_RAD, strict=True):
        expected_pose = expected_pose @ make_transform((0, 0, d_m), (0, 0, angle_rad))
        expected_pose = expected_pose @ make_transform((a_m, 0, 0), (alpha_rad, 0, 0))
    assert FLANGE_KINEMATICS.forward(joints_rad) == pytest.approx(expected_pose, abs=1e-12)


def test_calibration_file_determines_forward_and_inverse_kinematics(tmp_path):
    origins = write_kinematics(tmp_path / "ur.yaml")
    kinematics = Kinematics.load(tmp_path / "ur.yaml", np.eye(4))
    joints_rad = HOME_RAD + 0.3
    expected_pose = np.eye(4)
    for angle_rad, origin in zip(joints_rad, origins.values(), strict=True):
        expected_pose = expected_pose @ make_transform(origin[:3], origin[3:]) @ make_transform(rpy=(0, 0, angle_rad))
    assert kinematics.forward(joints_rad) == pytest.approx(expected_pose, abs=1e-12)
    assert 0.001 < np.abs(FLANGE_KINEMATICS.forward(joints_rad) - expected_pose).max() < 0.02
    assert kinematics.plan_linear_path(HOME_RAD, expected_pose)[-1] == pytest.approx(joints_rad, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "expected_key"),
    [
        ("kinematics: {shoulder: {x: 0}}", r"kinematics\.shoulder: .*`y`"),
        ("kinematics: {shoulder: {x: .nan}}", r"kinematics\.shoulder\.x\b"),
        ("kinematics: 3", r": kinematics\b"),
    ],
)
def test_invalid_calibration_file_is_rejected_with_its_key(tmp_path, text, expected_key):
    (tmp_path / "ur.yaml").write_text(text)
    with pytest.raises(FileFormatError, match=expected_key):
        Kinematics.load(tmp_path / "ur.yaml")


@pytest.mark.parametrize(
    ("link", "key", "value"),
    [
        pytest.param("forearm", "x", -0.24355, id="UR3e"),
        pytest.param("shoulder", "z", 0.089159, id="UR5"),
        pytest.param("shoulder", "z", 162.5, id="millimetres"),
        pytest.param("upper_arm", "roll", 90, id="degrees"),
    ],
)
def test_calibration_file_of_another_model_or_unit_is_rejected(tmp_path, link, key, value):
    path = tmp_path / "ur.yaml"
    write_kinematics(path)
    content = yaml.safe_load(path.read_text())
    content["kinematics"][link][key] = value
    path.write_text(yaml.safe_dump(content))
    with pytest.raises(FileFormatError, match=rf"kinematics\.{link}"):
        Kinematics.load(path)


@given(JOINT_ANGLES)
def test_singularity_margins_are_factors_of_jacobian_determinant(joints_rad):
    step_rad = 1e-7
    pose = FLANGE_KINEMATICS.forward(joints_rad)
    displacements = [
        poses.compute_displacement(pose, FLANGE_KINEMATICS.forward(joints_rad + delta_rad))
        for delta_rad in step_rad * np.eye(6)
    ]
    determinant = np.linalg.det(np.array(displacements) / step_rad)
    margin_sine = np.sin(np.radians(10))
    factors = ArmLimits().compute_margins(joints_rad, np.zeros(3))[-3:] + np.array([0.05, margin_sine, margin_sine])
    assert abs(determinant) == pytest.approx(0.425 * 0.3922 * factors.prod(), abs=1e-6)


@pytest.mark.parametrize("position_ticks", [3, 120, 230])
def test_xacro_matches_pad_and_tool_centre_poses(tmp_path, position_ticks):
    (tmp_path / "robot.xacro").write_text(
        f"""<robot name="r" xmlns:xacro="http://wiki.ros.org/xacro"><link name="tool0"/>
        <xacro:include filename="{get_share_directory()}/config/hand.xacro"/>
        <xacro:taxel_hand parent="tool0" tf_prefix="a_" turn_deg="30"/></robot>"""
    )
    robot = ET.fromstring(xacro.process_file(str(tmp_path / "robot.xacro")).toxml())
    link_poses = compute_urdf_link_poses(robot, to_knuckle_rad(position_ticks))
    tool_pose = compute_tool_pose(rotation_deg=30)
    assert link_poses["a_tool_centre"] == pytest.approx(tool_pose)
    # The centre, the u axis and the v axis of each pad.
    pad_poses = np.array([link_poses[f"a_{side}_pad"][:3, [3, 0, 1]].T for side in ("left", "right")])
    assert pad_poses == pytest.approx(compute_pad_poses_at_tool(tool_pose, position_ticks), abs=1e-6)
    assert sum(float(mass.get("value")) for mass in robot.iter("mass")) == 1


def test_mock_hardware_start_pose_allows_motion_along_every_axis():
    angle_by_joint = read_yaml(get_share_directory() / "config" / "mock_joints.yaml")
    start_rad = np.array([angle_by_joint[name] for name in JOINTS])
    kinematics = Kinematics.load()
    for displacement in 0.05 * np.vstack([np.eye(6), -np.eye(6)]):
        goal = poses.apply_displacement(kinematics.forward(start_rad), displacement)
        for joints_rad in kinematics.plan_linear_path(start_rad, goal):
            assert (ArmLimits().compute_margins(joints_rad, kinematics.forward(joints_rad)[:3, 3]) > 0).all()
