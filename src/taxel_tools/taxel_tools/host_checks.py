"""The checks of `taxel check` on this computer's fitness for real-time control. They contact no other host."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from pathlib import Path

from taxel_core.timing import MAX_AGE_S
from taxel_devices.check_result import CheckResult
from taxel_ros.bringup.priority import Priority, raise_thread_priority

# Data passes two processes and one 20 ms gripper cycle within `MAX_AGE_S`. It is also the UR program's receive timeout.
_MAX_LATENCY_S = 0.04
_WAKE_PERIOD_S = 0.002
_PRIORITY_HINT = "for real-time priority, install docker/99-taxel-limits.conf and join the group dialout"
_UR_DRIVER_PORTS = range(50001, 50005)
_TCP_LISTEN_STATE = "0A"
_TCP_TIME_WAIT_STATE = "06"


class HostCheck(StrEnum):
    """The subjects of the results of `check_host`."""

    PRIORITY = "priority"
    LATENCY = "scheduling"
    KERNEL = "kernel"
    UR_PORTS = "UR driver ports"
    FIREWALL = "firewall"


class KernelType(StrEnum):
    """How much of the kernel can be preempted."""

    GENERIC = "generic"
    LOW_LATENCY = "low-latency"
    REAL_TIME = "real-time"


def check_host(duration_s: float) -> Iterator[CheckResult]:
    """Measure the scheduling latency for `duration_s`, and report the settings that a run on a robot depends on.

    The measurement decides whether the computer is fast enough, so a normal priority or kernel is not a failure.
    """
    with ThreadPoolExecutor(max_workers=1) as executor:  # The raised priority ends with this thread.
        priority = executor.submit(raise_thread_priority).result()
        latency_s = executor.submit(measure_max_latency_s, duration_s).result()
    priority_note = "" if priority == Priority.REAL_TIME else f"; {_PRIORITY_HINT}"
    yield CheckResult(HostCheck.PRIORITY, f"{priority}{priority_note}")
    yield evaluate_latency(latency_s)

    kernel_type = detect_kernel_type(Path("/"))
    kernel_note = "; UR recommends a low-latency or real-time kernel" if kernel_type == KernelType.GENERIC else ""
    yield CheckResult(HostCheck.KERNEL, f"{kernel_type}{kernel_note}")
    yield from check_network(Path("/"))


def measure_max_latency_s(duration_s: float) -> float:
    """Sleep repeatedly for `duration_s`, and return the longest delay of a wake-up."""
    max_latency_s = 0.0
    wake_s = time.monotonic()
    end_s = wake_s + duration_s
    while wake_s < end_s:
        expected_wake_s = wake_s + _WAKE_PERIOD_S
        time.sleep(_WAKE_PERIOD_S)
        wake_s = time.monotonic()
        max_latency_s = max(max_latency_s, wake_s - expected_wake_s)
    return max_latency_s


def evaluate_latency(latency_s: float) -> CheckResult:
    """Compare the longest scheduling latency with one process's share of `MAX_AGE_S`."""
    detail = (
        f"latency of at most {1000 * latency_s:.1f} ms "
        f"(limit: {1000 * _MAX_LATENCY_S:.0f} ms, because data older than {1000 * MAX_AGE_S:.0f} ms is a fault)"
    )
    hint = "allow real-time priority, use a low-latency kernel, or move other programs to another computer"
    return CheckResult(HostCheck.LATENCY, detail, hint if latency_s > _MAX_LATENCY_S else None)


def detect_kernel_type(root_directory: Path) -> KernelType:
    """Classify the kernel by its version string and its command line, in the files under `root_directory`."""
    lines = _read_lines(root_directory / "proc/version") + _read_lines(root_directory / "proc/cmdline")
    tokens = " ".join(lines).split()
    if "PREEMPT_RT" in tokens:
        return KernelType.REAL_TIME
    if "PREEMPT" in tokens or "preempt=full" in tokens or any(token.endswith("-lowlatency") for token in tokens):
        return KernelType.LOW_LATENCY
    return KernelType.GENERIC


def check_network(root_directory: Path) -> Iterator[CheckResult]:
    """Check that a UR can connect to its driver, as far as the files under `root_directory` show."""
    port_range = f"{_UR_DRIVER_PORTS[0]} to {_UR_DRIVER_PORTS[-1]}"
    states_by_port = _read_ur_port_states(root_directory)
    if not states_by_port:
        yield CheckResult(HostCheck.UR_PORTS, f"{port_range} are free")
    elif all(_TCP_LISTEN_STATE in states_by_port.get(port, ()) for port in _UR_DRIVER_PORTS):
        yield CheckResult(HostCheck.UR_PORTS, f"{port_range} are listening, as they are while ur_robot_driver runs")
    else:
        used_ports = ", ".join(map(str, sorted(states_by_port)))
        hint = f"ur_robot_driver needs {port_range}; find the program with `ss -tanp`, and stop it"
        yield CheckResult(HostCheck.UR_PORTS, f"another program uses {used_ports}", hint)

    # The rules are readable only by root.
    if "ENABLED=yes" in _read_lines(root_directory / "etc/ufw/ufw.conf"):
        yield CheckResult(HostCheck.FIREWALL, f"ufw is enabled; it must allow TCP ports {port_range} from a UR")


def _read_ur_port_states(root_directory: Path) -> dict[int, set[str]]:
    """Return the states of the local sockets on each of the UR driver's ports that is in use."""
    states_by_port: dict[int, set[str]] = {}
    for table_name in ("tcp", "tcp6"):
        for row in _read_lines(root_directory / "proc/net" / table_name)[1:]:
            _, local_address, _, state, *_ = row.split()
            port = int(local_address.rpartition(":")[2], 16)
            if port in _UR_DRIVER_PORTS and state != _TCP_TIME_WAIT_STATE:
                states_by_port.setdefault(port, set()).add(state)
    return states_by_port


def _read_lines(path: Path) -> list[str]:
    """Return the lines of a system file, or none if it is absent or not readable."""
    try:
        return path.read_text(errors="replace").splitlines()
    except OSError:
        return []
