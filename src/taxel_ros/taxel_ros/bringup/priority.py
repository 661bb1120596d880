"""Scheduling priority for the nodes, so that other programs on the computer do not delay their data.

Each thread gets the highest `Priority` that the system allows. Child processes start at normal priority. A process that
overloads its core loses real-time priority, so a runaway node cannot lock up the computer.
"""

import os
import resource
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Self

# Below the 50 of ros2_control's loop and of the kernel's interrupt threads, on which the nodes depend.
REAL_TIME_LEVEL = 20
NICE_VALUE = -10

_CALLING_THREAD = 0
_NICE_LIMIT_OFFSET = 20  # RLIMIT_NICE allows nice values down to this minus the limit.
_LOAD_PERIOD_S = 1.0
_MAX_LOAD_CORES = 0.9  # The nodes are periodic and share one GIL per process, so a full core means a backlog or a loop.
_MAX_LOAD_FRACTION = 0.5  # Of all cores. This is the lower limit only on a single core.
# A thread that spins while it holds the GIL also blocks the monitor. After this much CPU time without blocking, the
# kernel ends the process with SIGXCPU. It is then restarted in its stopped state.
_MAX_UNINTERRUPTED_CPU_US = 5_000_000


class Priority(StrEnum):
    """How the kernel schedules a thread."""

    REAL_TIME = "real-time"  # It preempts all ordinary programs.
    HIGH = "high"  # It has a negative nice value.
    NORMAL = "normal"


def get_thread_priority(thread_id: int = _CALLING_THREAD) -> Priority:
    """Return the priority of the thread with the kernel's `thread_id`."""
    if _get_policy(thread_id) in (os.SCHED_RR, os.SCHED_FIFO):
        return Priority.REAL_TIME
    return Priority.HIGH if os.getpriority(os.PRIO_PROCESS, thread_id) < 0 else Priority.NORMAL


def raise_thread_priority(thread_id: int = _CALLING_THREAD, level: int = REAL_TIME_LEVEL) -> Priority:
    """Raise a thread's priority as far as the system allows. New threads and processes do not inherit it.

    Args:
        thread_id: The kernel's ID of the thread. The default is the calling thread.
        level: The real-time priority. A lower RLIMIT_RTPRIO takes precedence.

    Returns:
        The resulting priority.
    """
    _set_policy(thread_id, os.SCHED_OTHER)  # Stops the inheritance, even if only the nice value can be changed.
    # Each limit is tried second, because it does not apply to a process with CAP_SYS_NICE.
    for nice_value in (NICE_VALUE, _NICE_LIMIT_OFFSET - _get_soft_limit(resource.RLIMIT_NICE)):
        with suppress(OSError):
            if NICE_VALUE <= nice_value < os.getpriority(os.PRIO_PROCESS, thread_id):
                os.setpriority(os.PRIO_PROCESS, thread_id, nice_value)
    # A desktop session may set a limit of 0.2 s, at which the kernel would kill a node that loads a model.
    is_real_time_safe = _get_soft_limit(resource.RLIMIT_RTTIME) >= _MAX_UNINTERRUPTED_CPU_US
    if is_real_time_safe and not _set_policy(thread_id, os.SCHED_RR, level):
        _set_policy(thread_id, os.SCHED_RR, min(level, _get_soft_limit(resource.RLIMIT_RTPRIO)))
    return get_thread_priority(thread_id)


class ProcessPriority:
    """A context manager that raises the priority of all threads of this process, including those that start later.

    A thread whose policy or positive nice value was chosen, as with `chrt` or `nice`, is left as it is. Real-time
    priority is suspended while the process is overloaded, and ends with the `with` block.

    Args:
        level: The real-time priority.
        log_warning: Called from the monitor thread when real-time priority is suspended.
    """

    def __init__(self, level: int, log_warning: Callable[[str], object]) -> None:
        self._level = level
        self._log_warning = log_warning
        self._max_load_cores = min(_MAX_LOAD_CORES, _MAX_LOAD_FRACTION * len(os.sched_getaffinity(0)))
        self._priorities_by_thread: dict[int, Priority] = {}
        self._shutdown_event = threading.Event()
        self._monitor_thread = threading.Thread(target=self._monitor_load, daemon=True)

    def __enter__(self) -> Self:
        if _get_soft_limit(resource.RLIMIT_RTTIME) > _MAX_UNINTERRUPTED_CPU_US:
            _, hard_limit_us = resource.getrlimit(resource.RLIMIT_RTTIME)
            resource.setrlimit(resource.RLIMIT_RTTIME, (_MAX_UNINTERRUPTED_CPU_US, hard_limit_us))
        self._monitor_thread.start()
        self._raise_new_threads()
        return self

    def __exit__(self, *_: object) -> None:
        self._shutdown_event.set()
        self._monitor_thread.join()
        self._suspend_real_time()

    def apply_load(self, load_cores: float) -> None:
        """Suspend or restore real-time priority, given the process's recent CPU time per second."""
        if load_cores <= self._max_load_cores:
            self._raise_new_threads()
        elif self._suspend_real_time():
            self._log_warning(f"the process uses {load_cores:.0%} of a core; its real-time priority is suspended")

    def _monitor_load(self) -> None:
        while True:
            start_s = time.monotonic()
            start_cpu_s = time.process_time()
            if self._shutdown_event.wait(_LOAD_PERIOD_S):
                return
            self.apply_load((time.process_time() - start_cpu_s) / (time.monotonic() - start_s))

    def _raise_new_threads(self) -> None:
        priorities_by_thread = {}
        for thread_directory in Path("/proc/self/task").iterdir():
            thread_id = int(thread_directory.name)
            with suppress(ProcessLookupError):  # The thread has exited.
                if thread_id in self._priorities_by_thread:
                    priorities_by_thread[thread_id] = self._priorities_by_thread[thread_id]
                elif _has_default_scheduling(thread_id):
                    # The monitor must be able to preempt a runaway thread.
                    level = self._level + 1 if thread_id == self._monitor_thread.native_id else self._level
                    priorities_by_thread[thread_id] = raise_thread_priority(thread_id, level)
        self._priorities_by_thread = priorities_by_thread

    def _suspend_real_time(self) -> bool:
        """Leave each raised thread with only its nice value. Returns whether any had real-time priority."""
        had_real_time = Priority.REAL_TIME in self._priorities_by_thread.values()
        # The calling thread is last, because a runaway thread could preempt it before it has demoted that one.
        for thread_id in sorted(self._priorities_by_thread, key=threading.get_native_id().__eq__):
            _set_policy(thread_id, os.SCHED_OTHER)
        self._priorities_by_thread = {}
        return had_real_time


def _has_default_scheduling(thread_id: int) -> bool:
    return _get_policy(thread_id) == os.SCHED_OTHER and os.getpriority(os.PRIO_PROCESS, thread_id) <= 0


def _get_policy(thread_id: int) -> int:
    return os.sched_getscheduler(thread_id) & ~os.SCHED_RESET_ON_FORK


def _set_policy(thread_id: int, policy: int, level: int = 0) -> bool:
    """Set a scheduling policy that children do not inherit, and return whether the system allowed it."""
    try:
        os.sched_setscheduler(thread_id, policy | os.SCHED_RESET_ON_FORK, os.sched_param(level))
    except OSError:
        return False
    return True


def _get_soft_limit(resource_id: int) -> int:
    soft_limit, _ = resource.getrlimit(resource_id)
    return sys.maxsize if soft_limit == resource.RLIM_INFINITY else soft_limit
