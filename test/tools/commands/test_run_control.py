"""`taxel start`, `mask`, `stop` and `status` through DDS, with stand-ins for the policy and the gripper."""

import threading

import pytest
import rclpy
from msgspec.structs import replace
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from taxel_core.errors import RequestFailedError, RequestRejectedError
from taxel_core.faults import Fault, FaultCode
from taxel_core.status import GripperState, GripperStatus, PolicyStatus, RunState, SkillStatus
from taxel_ros.bringup.processes import use_private_domain
from taxel_ros.client import GraphClient
from taxel_ros.node.base import TaxelNode
from taxel_ros.node.settings import GripperSettings, PolicySettings
from taxel_ros.node.triggers import create_trigger_service
from taxel_ros.transport import topics
from taxel_ros.transport.latched import RecordPublisher
from taxel_tools.cli import main

RUN_FAULT = Fault(FaultCode.STALE_DATA, "cause 1")
GRIPPER_FAULT = Fault(FaultCode.GRIPPER_HARDWARE_FAULT, "cause 2")
IDLE_STATUS = PolicyStatus(task="grasp-force", stopped_ns=1)
FAULT_STATUS = replace(IDLE_STATUS, state=RunState.FAULT, cause=RUN_FAULT.message, code=RUN_FAULT.code, run="run 1")


class StandInGraph:
    """Nodes whose `policy/start` records the gripper's width and publishes `status_after_start`."""

    def __init__(self):
        policy = TaxelNode("policy", PolicySettings())
        self.gripper = TaxelNode("gripper", GripperSettings())
        skill = rclpy.create_node("skill_service")
        self.nodes = [policy, self.gripper, skill]
        self.policy_publisher = RecordPublisher(policy, topics.POLICY_STATUS)
        self.status_after_start = IDLE_STATUS
        self.width_at_start_mm = None
        gripper_status = GripperStatus(state=GripperState.FAULT, detail=GRIPPER_FAULT.message, code=GRIPPER_FAULT.code)
        RecordPublisher(self.gripper, topics.GRIPPER_STATUS).publish(gripper_status)
        RecordPublisher(skill, topics.SKILL_STATUS).publish(SkillStatus(started_ns=1))
        create_trigger_service(policy, "start", self._start_run)
        create_trigger_service(policy, "stop", str)
        create_trigger_service(self.gripper, "stop", str)
        create_trigger_service(self.gripper, "open", self._reject_request)
        skill.create_service(Trigger, "skill/run", lambda *_: Trigger.Response(message=f"run: {RUN_FAULT}"))

    def _start_run(self):
        self.width_at_start_mm = self.gripper.settings.object_width_mm
        self.policy_publisher.publish(self.status_after_start)
        return "started"

    def _reject_request(self):
        raise RequestRejectedError(f"cannot open: {GRIPPER_FAULT}")


@pytest.fixture(scope="module")
def graph():
    with use_private_domain():
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        graph = StandInGraph()
        executor = SingleThreadedExecutor()
        for node in graph.nodes:
            executor.add_node(node)
        shutdown_event = threading.Event()

        def spin_until_shutdown():
            while not shutdown_event.is_set():
                executor.spin_once(0.05)

        thread = threading.Thread(target=spin_until_shutdown)
        thread.start()
        yield graph
        shutdown_event.set()
        thread.join()
        executor.shutdown()
        for node in graph.nodes:
            node.destroy_node()
        rclpy.shutdown(uninstall_handlers=False)


@pytest.mark.parametrize(("argv", "expected_exit_code"), [(["mask", "GF"], 0), (["stop"], 0), (["status"], 1)])
def test_command_prints_the_fault_of_the_last_run(graph, capsys, argv, expected_exit_code):
    graph.policy_publisher.publish(FAULT_STATUS)
    assert main(argv) == expected_exit_code
    output = capsys.readouterr().out
    assert RUN_FAULT.code in output
    assert RUN_FAULT.message in output


def test_status_of_a_healthy_graph_succeeds(graph, capsys):
    graph.policy_publisher.publish(IDLE_STATUS)
    assert main(["status"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["grasp-force:", "policy", "gripper"]


def test_start_fails_if_the_run_faults_at_once(graph, capsys):
    graph.policy_publisher.publish(IDLE_STATUS)
    graph.status_after_start = FAULT_STATUS
    assert main(["start"]) == 1
    assert RUN_FAULT.message in capsys.readouterr().err


def test_start_after_a_fault_succeeds_and_sets_the_width_for_one_run(graph, capsys):
    graph.policy_publisher.publish(FAULT_STATUS)
    graph.status_after_start = replace(IDLE_STATUS, state=RunState.RUNNING, run="run 2")
    assert main(["start", "--object-width-mm", "40"]) == 0
    assert RUN_FAULT.message in capsys.readouterr().out
    assert (graph.width_at_start_mm, graph.gripper.settings.object_width_mm) == (40, 0)


def test_trigger_errors_have_the_code_of_their_status(graph):
    graph.policy_publisher.publish(FAULT_STATUS)
    with GraphClient() as client:
        client.wait_for(lambda: client.gripper.code and client.policy.code, 60, "no status")
        with pytest.raises(RequestRejectedError) as rejection:
            client.move_gripper("open")
        with pytest.raises(RequestFailedError) as failure:
            client.run_skill()
    assert (rejection.value.code, failure.value.code) == (GRIPPER_FAULT.code, RUN_FAULT.code)


def test_unknown_parameter_is_named_and_no_other_is_set(graph):
    with GraphClient() as client:
        with pytest.raises(RequestRejectedError, match=r"target_force\b.*target_force_n"):
            client.set("policy", mask="C", target_force=3.0)
        assert client.get_parameter("policy", "mask") != "C"
