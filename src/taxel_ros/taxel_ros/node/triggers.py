"""`std_srvs/Trigger` services whose handlers may be coroutines."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger

from taxel_core.errors import TaxelError


def create_trigger_service(node: Node, name: str, handler: Callable[[], str | Awaitable[str]]) -> None:
    """Create the service `~/name`.

    Before rclpy 7.1.11 (Jazzy) and 9.1.2, the `EventsExecutor` raises if a service callback is a coroutine. An
    asynchronous handler therefore runs as a task, and the response is sent when that task is done.

    Args:
        node: The node that owns the service.
        name: The private name of the service.
        handler: Returns the message of a successful response, directly or as an awaitable. If it raises `TaxelError`,
            the response reports failure with the error's message.
    """

    def on_request(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response | Future:
        try:
            result = handler()
        except TaxelError as error:
            response.message = str(error)
            return response
        if inspect.isawaitable(result):
            assert node.executor is not None
            return node.executor.create_task(_complete_response, result, response)
        response.message = result
        response.success = True
        return response

    def send_when_done(response: Trigger.Response | Future, request_header: object) -> None:
        if isinstance(response, Future):
            response.add_done_callback(lambda task: send_response(task.result(), request_header))
        else:
            send_response(response, request_header)

    service: Any = node.create_service(Trigger, f"~/{name}", on_request)
    send_response = service.send_response
    service.send_response = send_when_done


async def _complete_response(result: Awaitable[str], response: Trigger.Response) -> Trigger.Response:
    try:
        response.message = await result
        response.success = True
    except TaxelError as error:
        response.message = str(error)
    return response
