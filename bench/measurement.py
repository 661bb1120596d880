"""Measurements of processes, shared by the benchmarks."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path

TAXEL_COMMAND = (sys.executable, "-m", "taxel_tools")


def measure_command(label: str, *command: object) -> None:
    """Run a command on one thread, and print its wall-clock time, CPU time and peak memory."""
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    start_s = time.monotonic()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=environment)
    _, wait_status, usage = os.wait4(process.pid, 0)
    if wait_status:
        raise SystemExit(f"{label} failed")
    elapsed_s = time.monotonic() - start_s
    cpu_s = usage.ru_utime + usage.ru_stime
    print(f"{label:40}{elapsed_s:7.2f} s{cpu_s:7.2f} s of CPU{usage.ru_maxrss / 1024:6.0f} MiB", flush=True)


def read_cpu_time_s(pids: Iterable[int]) -> float:
    """Return the CPU time that all threads of these processes have used."""
    paths = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in paths) / 1e9


def read_private_memory_mib(pid: int) -> float:
    """Return a process's resident memory that is not backed by a file."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"RssAnon:\s+(\d+)", status)[0]) / 1024
