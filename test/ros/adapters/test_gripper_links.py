"""The separation of the gripper's ros2_control driver from ur_robot_driver."""

import shutil

import pytest
import yaml

from taxel_core.errors import InvalidArgumentError
from taxel_devices.gripper.transports.relays import get_joint_states_topic
from taxel_ros.adapters.gripper_links import create_gripper_link
from taxel_ros.bringup.processes import use_private_domain
from taxel_ros.bringup.profiles import Profile
from taxel_ros.client.connection import ClientConnection
from taxel_ros.node.settings import GripperSettings


@pytest.fixture
def build_gripper_parameters(tmp_path, monkeypatch):
    """A function that returns the parameters of `gripper` with `gripper:=action` on a UR5e. It starts no process."""

    def build_parameters(**overrides):
        arguments = {"gripper": "action", "arm": "ur5e", "robot_ip": "127.0.0.1"} | overrides
        Profile("real").build_processes(arguments, tmp_path)
        return yaml.safe_load((tmp_path / "gripper.yaml").read_text())["/**"]["ros__parameters"]

    monkeypatch.setattr(shutil, "which", lambda name: name)
    return build_parameters


def test_default_action_is_outside_the_namespace_of_the_ur_driver(build_gripper_parameters):
    parameters = build_gripper_parameters()
    assert get_joint_states_topic(parameters["address"]) == "/robotiq/joint_states"
    assert parameters["robot_joints_topic"] == "/joint_states"


@pytest.mark.parametrize(
    "overrides", [{"start_driver": "false"}, {"arm": "none"}, {"namespace": "left"}, {"gripper_address": "a/b/command"}]
)
def test_address_without_a_collision_is_unchanged(build_gripper_parameters, overrides):
    assert build_gripper_parameters(**overrides)["address"] == overrides.get("gripper_address", "")


@pytest.mark.parametrize("address", ["", "/robotiq_gripper_controller/gripper_cmd"])
def test_action_in_the_namespace_of_the_ur_driver_is_rejected(address):
    settings = GripperSettings(backend="action", address=address, robot_joints_topic="/joint_states")
    with use_private_domain(), ClientConnection() as connection, pytest.raises(InvalidArgumentError):
        create_gripper_link(connection.node, settings, 0.5)
