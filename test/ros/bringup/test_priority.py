"""Scheduling priority. Each test runs in a child process, and reads the result from the kernel."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import json, os, resource, subprocess, sys, threading, time
from taxel_ros.bringup.priority import ProcessPriority, raise_thread_priority

def read_scheduling(thread_id):
    fields = open(f"/proc/{thread_id}/task/{thread_id}/stat").read().rpartition(")")[2].split()
    return {"nice": int(fields[16]), "level": int(fields[37]), "policy": int(fields[38])}

def report(thread_id=os.getpid()):
    print(json.dumps(read_scheduling(thread_id)))

def start_idle_thread():
    thread = threading.Thread(target=threading.Event().wait, daemon=True)
    thread.start()
    return thread.native_id
"""
NORMAL = {"nice": 0, "level": 0, "policy": os.SCHED_OTHER}
HIGH = {"nice": -10, "level": 0, "policy": os.SCHED_OTHER}
REAL_TIME = {"nice": -10, "level": 7, "policy": os.SCHED_RR}
NOBODY_USER_ID = 65534


def run_program(program):
    """Run `program` after `PRELUDE`, and return the JSON value of each line that it prints."""
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    result = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    assert not result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def real_time_permission():
    probe = "import os; os.nice(-10); os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(20))"
    if os.nice(0) or subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode:
        pytest.skip("this user may not use real-time priority")


def test_all_threads_are_raised_and_children_are_not(real_time_permission):
    reports = run_program("""
        existing_thread = start_idle_thread()
        with ProcessPriority(7, print) as priority:
            later_thread = start_idle_thread()
            priority.apply_load(0.1)
            report()
            report(existing_thread)
            report(later_thread)
            with subprocess.Popen("cat", stdin=subprocess.PIPE) as child:
                report(child.pid)
        report()
    """)
    assert reports == [REAL_TIME, REAL_TIME, REAL_TIME, NORMAL, HIGH]


@pytest.mark.wall_clock
def test_runaway_loop_loses_real_time_priority_until_it_ends(real_time_permission):
    reports = run_program("""
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        with ProcessPriority(7, lambda message: None) as priority:
            while read_scheduling(os.getpid())["level"]:
                sum(range(100_000))
            report()
            while not read_scheduling(os.getpid())["level"]:
                time.sleep(0.05)
            report()
            print(resource.getrlimit(resource.RLIMIT_RTTIME)[0])
    """)
    assert reports == [HIGH, REAL_TIME, 5_000_000]


def test_low_cpu_time_limit_selects_nice_value_only(real_time_permission):
    reports = run_program("""
        resource.setrlimit(resource.RLIMIT_RTTIME, (200_000, 200_000))
        with ProcessPriority(7, print):
            report()
    """)
    assert reports == [HIGH]


def test_unprivileged_user_runs_at_normal_priority_without_error(real_time_permission):
    reports = run_program(f"""
        resource.setrlimit(resource.RLIMIT_RTPRIO, (0, 0))
        resource.setrlimit(resource.RLIMIT_NICE, (0, 0))
        if os.getuid() == 0:
            os.setuid({NOBODY_USER_ID})
        with ProcessPriority(7, print) as priority:
            priority.apply_load(1.0)
            print(json.dumps(raise_thread_priority()))
            report()
    """)
    assert reports == ["normal", NORMAL]


def test_process_started_with_nice_keeps_its_value():
    before, after = run_program("""
        os.nice(5)
        report()
        with ProcessPriority(7, print):
            report()
    """)
    assert after == before
