"""Records how the real and simulated parts of a `hil` graph respond to a known motion and a known press."""

from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import Image, JointState

from taxel_core.errors import RequestFailedError, RequestRejectedError
from taxel_core.policy.grasp_force import GRASP_FORCE_TASK
from taxel_devices.hil_checks import HilRecording, TimeSeries
from taxel_ros.client.graph_client import GraphClient
from taxel_ros.transport import messages, qos, topics

LIFT_HEIGHT_M = 0.01
PRESS_FORCES_N = (4.0, 12.0)
_PRESS_HOLD_S = 0.5
_RESET_SETTLE_S = 1.2
_SUBSCRIPTION_DELAY_S = 1.0  # For DDS to match new subscriptions, which then record the state at rest.
_GRAPH_TIMEOUT_S = 10
_READY_TIMEOUT_S = 5

type _Rows = list[tuple[int, int, Any]]  # The stamp, the arrival time and the value of each message.


def run_hil_probe(client: GraphClient, block_mm: float, stiffness_n_per_mm: float) -> HilRecording:
    """Raise and lower the arm, then press a test block at two forces and open the fingers.

    The presses are skipped if the pads are real and the gripper is not, because nothing can then press the pads.

    Args:
        client: A client of the `hil` graph.
        block_mm: The width of the test block.
        stiffness_n_per_mm: The stiffness of the test block.
    """
    _wait_until_ready(client)
    real_parts = client.simulator.real_parts if client.simulator else []
    client.set("sim_bridge", block_mm=block_mm, stiffness_n_per_mm=stiffness_n_per_mm, open_fingers=True)
    client.call_trigger("sim_bridge/reset")
    client.sleep(_RESET_SETTLE_S)

    if client.has_arm():
        height_m, target_height_m = probe_arm(client)
    else:
        height_m = TimeSeries.from_rows([])
        target_height_m = TimeSeries.from_rows([])

    response_rows = _record_topic(client, Image, topics.RESPONSE, messages.decode_grid)
    simulated_response_rows = _record_topic(client, Image, topics.TRUE_RESPONSE, messages.decode_grid)
    position_rows = _record_topic(client, JointState, topics.GRIPPER_JOINTS, messages.find_knuckle_ticks)
    client.sleep(_SUBSCRIPTION_DELAY_S)
    can_press = "pads" not in real_parts or "gripper" in real_parts
    close_command_ns = _press_block(client) if can_press else None
    press_end_ns = client.get_time_ns()

    client.move_gripper("open")
    client.set("sim_bridge", block_mm=0.0, stiffness_n_per_mm=0.0, open_fingers=False)
    return HilRecording(
        real_parts=real_parts,
        close_command_ns=close_command_ns,
        press_end_ns=press_end_ns,
        response=TimeSeries.from_rows(response_rows),
        simulated_response=TimeSeries.from_rows(simulated_response_rows),
        position_ticks=TimeSeries.from_rows(position_rows),
        height_m=height_m,
        target_height_m=target_height_m,
    )


def probe_arm(client: GraphClient) -> tuple[TimeSeries, TimeSeries]:
    """Raise and lower the hand by `LIFT_HEIGHT_M`. Return the heights of the tool centre and of its target.

    Raises:
        RequestFailedError: If the arm published no target, as in shadow mode.
    """
    height_rows = _record_topic(client, PoseStamped, topics.ARM_POSE, _get_height_m)
    target_height_rows = _record_topic(client, PoseStamped, topics.ARM_TARGET, _get_height_m)
    client.sleep(_SUBSCRIPTION_DELAY_S)
    client.shift_arm([0, 0, LIFT_HEIGHT_M])
    client.shift_arm([0, 0, -LIFT_HEIGHT_M])
    if not target_height_rows:
        raise RequestFailedError(client.arm.detail, client.arm.code)
    return TimeSeries.from_rows(height_rows), TimeSeries.from_rows(target_height_rows)


def _wait_until_ready(client: GraphClient) -> None:
    client.wait_for(
        lambda: client.simulator and client.policy.task,
        _GRAPH_TIMEOUT_S,
        "no status from the simulator and the policy; start `taxel run hil` in this ROS domain and namespace",
    )
    if client.policy.task != GRASP_FORCE_TASK:
        raise RequestRejectedError(f"the check needs task:={GRASP_FORCE_TASK}, got {client.policy.task}")
    client.wait_for(
        lambda: client.gripper.is_open and not client.tactile.fault,
        _READY_TIMEOUT_S,
        lambda: client.tactile.error_message or "the check needs open fingers around the block",
    )


def _press_block(client: GraphClient) -> int:
    """Grip at each of `PRESS_FORCES_N`, and return the ROS time at which the gripper accepted the first request."""
    request_times_ns = []
    for force_n in PRESS_FORCES_N:
        client.set("gripper", grip_force_n=force_n)
        request_times_ns.append(_grip_and_get_request_time_ns(client))
        client.sleep(_PRESS_HOLD_S)
    return request_times_ns[0]


def _grip_and_get_request_time_ns(client: GraphClient) -> int:
    """Return when the gripper accepted the request, which excludes the time that DDS took to discover the service."""
    first_seen_ns: dict[str, int] = {}
    with client.monitor_messages(lambda: first_seen_ns.setdefault(client.last_request, client.get_time_ns())):
        client.grip_nearest()
    return first_seen_ns[client.last_request]


def _record_topic(client: GraphClient, message_type: type, topic: str, get_value: Callable[[Any], object]) -> _Rows:
    """Subscribe to `topic`, and return a list to which a row is appended for each message."""
    rows: _Rows = []

    def on_message(message: Any) -> None:
        rows.append((messages.to_nanoseconds(message.header.stamp), client.get_time_ns(), get_value(message)))

    client.subscribe(message_type, topic, on_message, qos.RECORD)
    return rows


def _get_height_m(pose: PoseStamped) -> float:
    return pose.pose.position.z
