"""Clients that list and switch the arm's motion controllers."""

import time
from collections.abc import Sequence
from typing import Any, Protocol

from rclpy.node import Node
from rclpy.task import Future
from std_msgs.msg import String

from taxel_devices.arm.driver_state import DriverState, find_motion_controllers
from taxel_ros.adapters.vendor_interfaces import import_interfaces
from taxel_ros.transport import qos, topics
from taxel_ros.transport.latched import subscribe_latched
from taxel_ros.transport.timers import create_steady_timer

_LIST_PERIOD_S = 0.2
_LIST_TIMEOUT_S = 2.0


class ControllerManagerClient(Protocol):
    """Keeps `DriverState.controllers` up to date, and requests controller switches."""

    def switch_controllers(self, activate: Sequence[str], deactivate: Sequence[str]) -> None:
        """Request a switch without waiting for the result."""


class Ros2ControlClient:
    """A client of the controller manager of ros2_control. It polls, because the manager does not publish changes."""

    def __init__(self, node: Node, driver_state: DriverState, namespace: str) -> None:
        self._interfaces = import_interfaces("controller_manager_msgs.srv")
        self._driver_state = driver_state
        self._logger = node.get_logger()
        self._list_client: Any = node.create_client(
            self._interfaces.ListControllers, topics.join_namespace(namespace, topics.UR_LIST_CONTROLLERS)
        )
        self._switch_client: Any = node.create_client(
            self._interfaces.SwitchController, topics.join_namespace(namespace, topics.UR_SWITCH_CONTROLLER)
        )
        self._list_future: Future | None = None
        self._list_requested_s = 0.0
        create_steady_timer(node, _LIST_PERIOD_S, self._request_controller_list)

    def switch_controllers(self, activate: Sequence[str], deactivate: Sequence[str]) -> None:
        """Request a strict switch without waiting for the result."""
        request_type = self._interfaces.SwitchController.Request
        request = request_type(
            activate_controllers=activate, deactivate_controllers=deactivate, strictness=request_type.STRICT
        )
        self._switch_client.call_async(request).add_done_callback(self._on_switch_response)

    def _on_switch_response(self, future: Any) -> None:
        if not future.result().ok:
            self._logger.warning("the controller manager rejected the controller switch; see its log for the reason")
        self._request_controller_list()

    def _request_controller_list(self) -> None:
        if self._list_future is not None and not self._list_future.done():
            if time.monotonic() - self._list_requested_s < _LIST_TIMEOUT_S:
                return
            self._list_client.remove_pending_request(self._list_future)
            self._driver_state.controllers = None
        future = self._list_client.call_async(self._interfaces.ListControllers.Request())
        self._list_future = future
        self._list_requested_s = time.monotonic()
        future.add_done_callback(self._on_list_response)

    def _on_list_response(self, future: Any) -> None:
        controllers = [
            (controller.name, controller.state, controller.claimed_interfaces)
            for controller in future.result().controller
        ]
        self._driver_state.controllers = find_motion_controllers(controllers, self._driver_state.joint_names)


class EmulatedControllerManagerClient:
    """A client of `UrBridge`, which has one active controller and exchanges its name on `String` topics."""

    def __init__(self, node: Node, driver_state: DriverState, namespace: str) -> None:
        self._driver_state = driver_state
        switch_topic = topics.join_namespace(namespace, topics.UR_SWITCH_CONTROLLER)
        list_topic = topics.join_namespace(namespace, topics.UR_LIST_CONTROLLERS)
        self._switch_publisher = node.create_publisher(String, switch_topic, qos.PUBLISH)
        subscribe_latched(node, String, list_topic, self._on_controller_list)

    def switch_controllers(self, activate: Sequence[str], deactivate: Sequence[str]) -> None:
        """Request the controller in `activate`, which replaces the active one."""
        self._switch_publisher.publish(String(data=" ".join(activate)))

    def _on_controller_list(self, message: String) -> None:
        self._driver_state.controllers = tuple(message.data.split())
