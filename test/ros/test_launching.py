"""Starting a profile with `ros2 launch`."""

import importlib.util
import shutil

import pytest

from support.graph import run_in_background, wait_for_graph
from taxel_core.config.resources import get_emulated_calibration_path
from taxel_ros.bringup.processes import use_private_domain
from taxel_ros.client import GraphClient


@pytest.mark.wall_clock
@pytest.mark.simulator
@pytest.mark.skipif(
    not (importlib.util.find_spec("launch_ros") and shutil.which("ros2")),
    reason="launch_ros and ros2 are not installed",
)
def test_ros2_launch_starts_a_working_graph():
    arguments = ["lockstep:=true", f"calibration:={get_emulated_calibration_path()}"]
    with (
        use_private_domain(),
        run_in_background("ros2", "launch", "taxel_bringup", "sim.launch.py", *arguments),
        GraphClient() as client,
    ):
        wait_for_graph(client, lambda: client.policy.task and client.tactile.fault is None, timeout_s=90)
        client.set("policy", mask="GF")
        assert client.call_trigger("policy/start") == "holding 5 N with mask GF"
