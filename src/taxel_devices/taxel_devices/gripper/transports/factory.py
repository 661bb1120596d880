"""Creation of the two gripper links that do not need ROS."""

from contextlib import suppress

from taxel_devices.gripper.registers import GripperLink
from taxel_devices.gripper.transports.modbus import RETRY_INTERVAL_S, ModbusLink
from taxel_devices.gripper.transports.urcap import UrcapLink
from taxel_devices.ports import LinkError

TOOL_PORT = "/tmp/ttyUR"  # The virtual port that ur_robot_driver provides for the tool connector.
_WARM_UP_ATTEMPT_COUNT = 2


def create_direct_link(
    backend: str, address: str, timeout_s: float, retry_interval_s: float = RETRY_INTERVAL_S
) -> GripperLink:
    """Create a link. It connects at its first exchange.

    Args:
        backend: "modbus" or "urcap".
        address: For Modbus, a serial port, or an empty string for `TOOL_PORT`. For the URCap, HOST or HOST:PORT.
        timeout_s: The timeout of each response.
        retry_interval_s: See `ModbusLink`.
    """
    if backend == "modbus":
        return ModbusLink(address or TOOL_PORT, timeout_s, retry_interval_s)
    return UrcapLink(address, timeout_s)


def wait_for_connection(link: GripperLink) -> None:
    """Read the status until the gripper responds. The timeout of `link` must be at least 0.6 s.

    The socat process behind `TOOL_PORT` connects to the robot up to 1 s after the port is opened. It then forwards all
    earlier requests as one invalid frame.

    Raises:
        LinkError: If the last attempt fails.
    """
    for _ in range(_WARM_UP_ATTEMPT_COUNT):
        with suppress(LinkError):
            link.exchange(None)
            return
    link.exchange(None)
