"""The checks of this computer, on a simulated clock and on system files that the tests write."""

import os
from types import SimpleNamespace

import pytest

from taxel_tools import host_checks
from taxel_tools.host_checks import HostCheck, KernelType, check_host, check_network, detect_kernel_type

TCP_TABLE_HEADER = "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n"
ESTABLISHED = 0x01
TIME_WAIT = 0x06
LISTEN = 0x0A


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize(("stall_s", "is_failure"), [(0.0, False), (0.03, False), (0.05, True), (0.2, True)])
def test_one_long_stall_fails_the_latency_check(monkeypatch, stall_s, is_failure):
    times_s = [0.0]

    def sleep(duration_s):
        times_s.append(times_s[-1] + duration_s + (stall_s if len(times_s) == 100 else 0.0))

    monkeypatch.setattr(host_checks, "time", SimpleNamespace(monotonic=lambda: times_s[-1], sleep=sleep))
    results = {result.subject: result for result in check_host(1.0)}
    assert results[HostCheck.LATENCY].failed == is_failure
    assert not results[HostCheck.PRIORITY].failed


def test_check_leaves_the_priority_of_its_caller_unchanged():
    def get_scheduling():
        return os.sched_getscheduler(0), os.getpriority(os.PRIO_PROCESS, 0)

    scheduling = get_scheduling()
    list(check_host(0.01))
    assert get_scheduling() == scheduling


@pytest.mark.parametrize(
    ("release", "preemption", "boot_option", "expected_type"),
    [
        ("6.8.0-45-generic", "PREEMPT_DYNAMIC", "quiet", KernelType.GENERIC),
        ("6.8.0-45-generic", "PREEMPT_DYNAMIC", "preempt=full", KernelType.LOW_LATENCY),
        ("6.8.0-45-lowlatency", "PREEMPT_DYNAMIC", "quiet", KernelType.LOW_LATENCY),
        ("5.15.148-tegra", "PREEMPT", "quiet", KernelType.LOW_LATENCY),
        ("6.1.0-25-rt-amd64", "PREEMPT_RT", "quiet", KernelType.REAL_TIME),
    ],
)
def test_kernel_type_is_detected(tmp_path, release, preemption, boot_option, expected_type):
    write_file(tmp_path / "proc/version", f"Linux version {release} (gcc 13.2.0) #1 SMP {preemption} Fri Aug 30 2024\n")
    write_file(tmp_path / "proc/cmdline", f"root=/dev/sda1 ro {boot_option}\n")
    assert detect_kernel_type(tmp_path) == expected_type


@pytest.mark.parametrize(("table_name", "address"), [("tcp", "0" * 8), ("tcp6", "0" * 32)])
@pytest.mark.parametrize(
    ("sockets", "is_failure"),
    [
        ([(50000, LISTEN), (50005, LISTEN)], False),
        ([(50002, TIME_WAIT)], False),
        ([*((port, LISTEN) for port in range(50001, 50005)), (50001, ESTABLISHED)], False),
        ([(50004, LISTEN)], True),
        ([(50001, ESTABLISHED)], True),
    ],
    ids=["other ports", "closed", "driver", "other server", "ephemeral port"],
)
def test_port_check_fails_only_if_another_program_uses_a_port(tmp_path, table_name, address, sockets, is_failure):
    rows = [f"   0: {address}:{port:04X} {address}:0000 {state:02X} 00000000:00000000\n" for port, state in sockets]
    write_file(tmp_path / "proc/net" / table_name, TCP_TABLE_HEADER + "".join(rows))
    [result] = check_network(tmp_path)
    assert result.failed == is_failure


@pytest.mark.parametrize(("setting", "is_reported"), [("yes", True), ("no", False)])
def test_enabled_firewall_is_reported(tmp_path, setting, is_reported):
    write_file(tmp_path / "etc/ufw/ufw.conf", f"# /etc/ufw/ufw.conf\nENABLED={setting}\nLOGLEVEL=low\n")
    assert (HostCheck.FIREWALL in [result.subject for result in check_network(tmp_path)]) == is_reported
