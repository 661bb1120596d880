"""Site files as the source of a profile's arguments. The tests build process lists and start no process."""

import shlex

import pytest
import yaml

from support.arm_files import write_kinematics
from taxel_core.config.resources import get_share_directory
from taxel_core.errors import FileFormatError, InvalidArgumentError
from taxel_ros.bringup.profiles import Profile


def write_site(tmp_path, text):
    path = tmp_path / "lab.yaml"
    path.write_text(text)
    return str(path)


@pytest.fixture
def build_processes(tmp_path, monkeypatch):
    """A function that returns a profile's processes by name, for a filled-in copy of the shipped site file."""
    monkeypatch.setattr("shutil.which", lambda name: name)
    text = (get_share_directory() / "config" / "site.yaml").read_text()
    text = text.replace("robot_ip:", "robot_ip: 192.0.2.7").replace("kinematics: ", "kinematics: ur.yaml")
    site_path = write_site(tmp_path, text + "tf_prefix: a_\n")
    write_kinematics(tmp_path / "ur.yaml")

    def build(profile_name, **overrides):
        processes = Profile(profile_name).build_processes({"site": site_path, **overrides}, tmp_path)
        return {process.name: process for process in processes}

    return build


@pytest.mark.parametrize(
    ("text", "error_class", "expected_pattern"),
    [
        ("scripts: {alignment: [jump]}", FileFormatError, "step 1 of alignment.*'jump'"),
        ("scripts: {alignment: [tare, wait]}", FileFormatError, "wait in step 2 of alignment.*1 number"),
        ("scripts: {alignment: [move: [0, 0, 50]]}", FileFormatError, "move.*millimetres"),
        ("scripts: {alignment: [grip: 0]}", FileFormatError, "grip.*positive"),
        ("scripts: {alignment: run}", FileFormatError, r"scripts\.alignment: "),
        ("scripts: [run]", FileFormatError, "scripts: "),
        ("robot_address: 1", InvalidArgumentError, r"lab\.yaml.*robot_address"),
        ("arm: ur5e", InvalidArgumentError, "robot_ip"),
    ],
)
def test_invalid_site_error_message_names_entry(tmp_path, text, error_class, expected_pattern):
    with pytest.raises(error_class, match=expected_pattern):
        Profile("real").build_processes({"site": write_site(tmp_path, text)}, tmp_path)


def test_site_file_configures_real_profile(build_processes, tmp_path):
    processes = build_processes("real")
    assert list(processes) == ["tactile", "ur_robot_driver", "gripper", "arm", "policy", "skill"]
    expected_arguments = {
        "robot_ip:=192.0.2.7",
        "use_tool_communication:=true",
        "tool_voltage:=24",
        f"kinematics_params_file:={tmp_path}/ur.yaml",
        "tf_prefix:=a_",
    }
    assert expected_arguments < set(processes["ur_robot_driver"].arguments)


def test_site_file_configures_sim_profile(build_processes):
    assert list(build_processes("sim")) == ["tactile", "gripper", "arm", "policy", "skill", "sim_bridge"]


def test_command_line_overrides_site_file(build_processes):
    mock_arguments = set(build_processes("real", arm="mock")["ur_robot_driver"].arguments)
    assert {"use_mock_hardware:=true", "robot_ip:=127.0.0.1", "use_tool_communication:=false"} < mock_arguments
    assert list(build_processes("real", arm="none")) == ["tactile", "gripper", "policy"]


@pytest.mark.parametrize("directory", ["", "~/"])
def test_driver_receives_absolute_kinematics_path(tmp_path, monkeypatch, directory):
    """xacro would resolve a relative path against the file that loads it."""
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    write_kinematics(tmp_path / "Lab's UR.yaml")
    processes = Profile("real").build_processes({"arm": "mock", "kinematics": f"{directory}Lab's UR.yaml"}, tmp_path)
    [driver] = [process for process in processes if process.name == "ur_robot_driver"]
    assert f"kinematics_params_file:={tmp_path}/Lab's UR.yaml" in shlex.split(" ".join(driver.arguments))


@pytest.mark.parametrize("profile_name", ["sim", "real", "hil"])
def test_kinematics_of_another_model_are_rejected_before_any_process_starts(build_processes, tmp_path, profile_name):
    write_kinematics(tmp_path / "ur.yaml", error=0.1)
    with pytest.raises(FileFormatError):
        build_processes(profile_name)


def test_site_values_reach_the_profile_as_typed(tmp_path):
    site_path = write_site(tmp_path, "grip_limit_n: 020\nlockstep: yes\n")
    Profile("sim").build_processes({"site": site_path}, tmp_path)
    parameters = yaml.safe_load((tmp_path / "gripper.yaml").read_text())["/**"]["ros__parameters"]
    assert (parameters["grip_limit_n"], parameters["use_sim_time"]) == (20.0, True)
