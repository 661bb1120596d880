"""Trigger services with synchronous and asynchronous handlers.

These must also pass on Jazzy, whose executor does not accept a coroutine as a service callback.
"""

import pytest
from std_srvs.srv import Trigger

from taxel_core.errors import DeviceError, RequestRejectedError
from taxel_ros.bringup.processes import use_private_domain
from taxel_ros.client.connection import ClientConnection
from taxel_ros.node.triggers import create_trigger_service


@pytest.fixture(scope="module")
def connection():
    with use_private_domain(), ClientConnection() as connection:
        yield connection


def test_synchronous_handler_responds(connection):
    create_trigger_service(connection.node, "stop", lambda: "stopped")
    assert connection.call_trigger(f"{connection.node.get_name()}/stop") == "stopped"


def test_asynchronous_handler_responds_with_the_result_of_another_service(connection):
    node = connection.node
    successes = iter([True, False])
    node.create_service(Trigger, "upstream", lambda *_: Trigger.Response(success=next(successes)))
    upstream_client = node.create_client(Trigger, "upstream")
    connection.wait_for_response(upstream_client.service_is_ready, "the upstream service is not available")

    async def forward_request():
        response = await upstream_client.call_async(Trigger.Request())
        if not response.success:
            raise DeviceError("upstream failed")
        return "upstream succeeded"

    create_trigger_service(node, "forward", forward_request)
    assert connection.call_trigger(f"{node.get_name()}/forward") == "upstream succeeded"
    with pytest.raises(RequestRejectedError, match="upstream failed"):
        connection.call_trigger(f"{node.get_name()}/forward")
