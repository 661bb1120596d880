"""The scheduling of a node's process."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.graph import NODE_COMMAND, run_in_background
from taxel_ros.bringup.priority import Priority, raise_thread_priority
from taxel_ros.bringup.processes import use_private_domain
from taxel_ros.client.connection import ClientConnection
from taxel_ros.client.diagnostics import subscribe_diagnostics
from taxel_ros.node.diagnostics import PRIORITY_KEY


@pytest.mark.parametrize(
    ("use_sim_time", "expected_policy", "expected_priority"),
    [("false", os.SCHED_RR | os.SCHED_RESET_ON_FORK, Priority.REAL_TIME), ("true", os.SCHED_OTHER, Priority.NORMAL)],
)
def test_node_has_real_time_priority_except_in_lockstep(use_sim_time, expected_policy, expected_priority):
    with ThreadPoolExecutor(max_workers=1) as executor:
        if os.nice(0) or executor.submit(raise_thread_priority).result() != Priority.REAL_TIME:
            pytest.skip("this user may not use real-time priority")
    diagnostics_by_node = {}
    command = [*NODE_COMMAND, "response", "--ros-args", "-p", f"use_sim_time:={use_sim_time}"]
    with use_private_domain(), run_in_background(*command) as process, ClientConnection() as client:
        subscribe_diagnostics(client, diagnostics_by_node.__setitem__)
        client.wait_for(lambda: "response" in diagnostics_by_node, 60, "no diagnostics")
        assert os.sched_getscheduler(process.pid) == expected_policy
    assert diagnostics_by_node["response"].values[PRIORITY_KEY] == expected_priority
