"""The link to `ur_robot_driver`. Like that driver, the peer publishes its program state only on a change."""

import pytest
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Header
from std_srvs.srv import Trigger

from taxel_core.errors import DeviceError
from taxel_core.faults import FaultCode
from taxel_core.timing import to_ns
from taxel_devices.arm.driver_state import DriverState
from taxel_devices.arm.kinematics import JOINTS, Kinematics
from taxel_ros.adapters.ur_link import UrLink
from taxel_ros.bringup.processes import use_private_domain
from taxel_ros.client.connection import ClientConnection
from taxel_ros.transport import messages, qos, topics


@pytest.fixture
def connection():
    with use_private_domain(), ClientConnection() as connection:
        yield connection


@pytest.fixture
def driver_state():
    return DriverState(Kinematics.load(), tf_prefix="", steady_timeout_s=0.1)


@pytest.fixture
def link(connection, driver_state):
    return UrLink(connection.node, driver_state, lambda: None, namespace="/", is_emulated=True)


@pytest.mark.usefixtures("link")
@pytest.mark.parametrize("is_driver_restarted", [False, True])
def test_program_running_resets_after_joint_state_timeout(connection, driver_state, is_driver_restarted):
    program_publisher = connection.node.create_publisher(Bool, topics.UR_PROGRAM, qos.LATCHED)
    joints_publisher = connection.node.create_publisher(JointState, topics.UR_JOINTS, qos.PUBLISH)

    def publish_joints_until_received(stamp_ns):
        message = JointState(header=Header(stamp=messages.to_stamp(stamp_ns)), name=JOINTS, position=[0.0] * 6)
        connection.wait_for_response(
            lambda: driver_state.stamp_ns == stamp_ns or joints_publisher.publish(message), "no joint state arrived"
        )

    program_publisher.publish(Bool(data=True))
    publish_joints_until_received(to_ns(1))
    connection.wait_for_response(lambda: driver_state.program_running, "no program state arrived")

    if is_driver_restarted:
        connection.node.destroy_publisher(program_publisher)
    publish_joints_until_received(to_ns(9))
    connection.sleep(0.3)
    expected_running = not is_driver_restarted
    connection.wait_for_response(
        lambda: driver_state.program_running == expected_running, f"program_running is not {expected_running}"
    )


def test_zero_wrench_raises_only_if_the_driver_reports_failure(connection, link):
    successes = iter([True, False])
    connection.node.create_service(Trigger, topics.UR_ZERO_WRENCH, lambda *_: Trigger.Response(success=next(successes)))
    connection.process_pending_messages()

    async def zero_wrench():
        try:
            await link.zero_wrench()
        except DeviceError as error:
            return error.code
        return None

    for expected_code in (None, FaultCode.PROGRAM_STOPPED):
        task = connection.node.executor.create_task(zero_wrench)
        connection.wait_for_response(task.done, "zero_wrench did not return")
        assert task.result() == expected_code
