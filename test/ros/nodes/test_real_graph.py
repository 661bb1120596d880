"""The `real` and `hil` profiles on the wall clock, with the devices of `taxel emulate`."""

import re
import subprocess
from dataclasses import replace

import pytest

from support.graph import NODE_COMMAND, TAXEL_COMMAND, run_in_background, start_emulator_for_profile, wait_for_graph
from taxel_core.errors import RequestRejectedError
from taxel_core.faults import FaultCode
from taxel_core.status import GripperState
from taxel_ros.bringup.processes import Graph, use_private_domain
from taxel_ros.client import GraphClient
from taxel_tools.cli import main

pytestmark = pytest.mark.wall_clock


@pytest.mark.parametrize("backend", ["modbus", "urcap"])
def test_gripper_activates_on_request_and_a_baseline_follows(backend, capsys, tmp_path, monkeypatch):
    def is_start_rejected_for_gripper():
        return main(["start"]) != 0 and client.gripper.detail in capsys.readouterr().err

    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    with start_emulator_for_profile("--gripper", backend, "--inactive") as (profile_name, arguments):
        assignments = [f"{name}:={value}" for name, value in arguments.items()]
        with run_in_background(*TAXEL_COMMAND, "run", profile_name, *assignments), GraphClient() as client:
            wait_for_graph(client, lambda: client.gripper.state == GripperState.INACTIVE and client.policy.task)
            assert client.gripper.code == FaultCode.GRIPPER_NOT_ACTIVATED
            wait_for_graph(client, is_start_rejected_for_gripper, timeout_s=30)

            assert main(["status"]) == 1
            assert client.gripper.detail in capsys.readouterr().out
            assert main(["mask", "cg"]) == 0
            assert main(["gripper", "activate"]) == 0
            wait_for_graph(client, lambda: list(tmp_path.glob("taxel/baseline-*")), timeout_s=30)

            assert main(["gripper", "grip", "80"]) == 1
            assert "50 N" in capsys.readouterr().err  # The grip limit.


@pytest.mark.simulator
def test_hil_check_detects_a_wrong_calibration_and_a_slow_gripper(emulated_calibration, tmp_path, capsys):
    calibration_path = tmp_path / "pads.yaml"
    replace(emulated_calibration, beta=1.3 * emulated_calibration.beta).save(calibration_path)
    emulator_options = ["--gripper", "modbus", "--gripper-latency-s", "0.22", "--object-mm", "78"]
    with (
        start_emulator_for_profile(*emulator_options) as (_, arguments),
        Graph("hil", arguments | {"pads": "real", "arm": "none", "calibration": str(calibration_path)}),
        GraphClient() as client,
    ):
        wait_for_graph(client, lambda: client.policy.task and not client.tactile.fault)
        assert main(["hil", "--block-mm", "78"]) == 1
    output = capsys.readouterr()
    assert re.search(r"FAIL +real pads +difference +2\d", output.out), output
    assert re.search(r"FAIL +real gripper +latency", output.out), output


def test_start_is_rejected_with_a_message_that_names_a_duplicate_node():
    def is_start_rejected_for_duplicate():
        client.sleep(0.3)
        try:
            client.call_trigger("policy/start")
        except RequestRejectedError as error:
            return re.search("two nodes are named /(tactile_driver|response)", str(error))
        client.call_trigger("policy/stop")
        return False

    with (
        start_emulator_for_profile("--gripper", "urcap") as (profile_name, arguments),
        Graph(profile_name, arguments),
        GraphClient() as client,
    ):
        wait_for_graph(client, lambda: client.policy.task)
        with Graph("sensor", {"port": "/nonexistent"}):
            wait_for_graph(client, is_start_rejected_for_duplicate)


@pytest.mark.parametrize("executable", ["gripper", "arm", "tactile_driver"])
def test_real_device_exits_with_a_message_on_simulated_time(executable):
    with use_private_domain():
        command = [*NODE_COMMAND, executable, "--ros-args", "-p", "use_sim_time:=true"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2
    assert "cannot run on simulated time" in result.stderr
