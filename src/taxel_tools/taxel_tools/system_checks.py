"""The installation and gripper checks of `taxel check`. None of them commands a motion."""

import importlib.util
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from enum import StrEnum

from taxel_core.config.resources import get_share_directory
from taxel_core.errors import TaxelError
from taxel_core.faults import FaultCode
from taxel_core.timing import MAX_AGE_S
from taxel_devices.check_result import CheckResult
from taxel_devices.gripper.registers import FAULT_DESCRIPTIONS, GripperLink, StatusRegisters
from taxel_devices.gripper.transports.factory import wait_for_connection
from taxel_devices.ports import LinkError

_MAIN_MODULE_BY_EXTRA = {"ros": "rclpy", "lab": "rosbags", "sim": "mujoco", "train": "rsl_rl"}
_STATUS_READ_COUNT = 3


class GripperCheck(StrEnum):
    """The subjects of the results of `check_gripper`."""

    LINK = "link"
    RESPONSE_TIME = "response time"
    FAULT = "fault"
    STATE = "state"


def check_installation() -> Iterator[CheckResult]:
    """Report the Python version, the installed extras, `ros2` and the shipped policies.

    A missing extra is not a failure, because a robot's computer needs only some of them.
    """
    yield CheckResult(subject="Python", detail=sys.version.split()[0])

    extras = []
    for extra, module_name in _MAIN_MODULE_BY_EXTRA.items():
        is_installed = importlib.util.find_spec(module_name) is not None
        extras.append(f"{extra} {'yes' if is_installed else 'no'}")
    yield CheckResult(subject="extras", detail=", ".join(extras))

    launch_detail = "yes" if shutil.which("ros2") else "no; `taxel run` starts the same graphs"
    yield CheckResult(subject="ros2 launch", detail=launch_detail)

    try:
        model_names = sorted(path.stem for path in get_share_directory().glob("models/*.pt"))
    except TaxelError as error:
        yield CheckResult(subject="policies", detail="none", hint=str(error))
    else:
        yield CheckResult(subject="policies", detail=", ".join(model_names))


def check_gripper(link: GripperLink) -> Iterator[CheckResult]:
    """Check the gripper's response time and status, then close `link`. No register is written."""
    with closing(link):
        try:
            wait_for_connection(link)
            status, response_time_s = _measure_response_time(link)
        except LinkError as error:
            yield CheckResult(
                subject=GripperCheck.LINK,
                detail=str(error),
                hint="fix the connection; if the gripper has locked up, cycle its power",
                code=error.code,
            )
            return

    is_slow = response_time_s > MAX_AGE_S
    yield CheckResult(
        subject=GripperCheck.RESPONSE_TIME,
        detail=f"{1000 * response_time_s:.0f} ms",
        hint="use Modbus on a dedicated port, with no other client" if is_slow else None,
    )
    if status.fault in FAULT_DESCRIPTIONS:
        yield CheckResult(
            subject=GripperCheck.FAULT,
            detail=FAULT_DESCRIPTIONS[status.fault],
            hint="remove the cause, then run `taxel gripper activate`",
            code=FaultCode.GRIPPER_HARDWARE_FAULT,
        )
    if status.is_ready:
        activation = "ready"
    else:
        activation = "not activated; run `taxel gripper activate`, which sweeps the fingers through their stroke"
    yield CheckResult(subject=GripperCheck.STATE, detail=f"at tick {status.position_ticks}, {activation}")


def _measure_response_time(link: GripperLink) -> tuple[StatusRegisters, float]:
    """Read the status several times. Return the last status and the longest round-trip time in seconds."""
    max_response_time_s = 0.0
    for _ in range(_STATUS_READ_COUNT):
        request_time_s = time.monotonic()
        status = link.exchange(None)
        max_response_time_s = max(max_response_time_s, time.monotonic() - request_time_s)
    return status, max_response_time_s
