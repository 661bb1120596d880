"""Alignment skills in real time, beside busy loops on the same two cores. Fails if fewer than 95% succeed.

    python bench/busy_computer.py [--skills 20] [--loops 2] [--first-episode 0] [--known-width]

The nodes take the priority that the system allows this user. A success counts only if the simulator confirms it.
"""

import argparse
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from measurement import read_cpu_time_s

from taxel_core.errors import TaxelError
from taxel_core.status import RunState
from taxel_ros.bringup.priority import get_thread_priority
from taxel_ros.fast_dds import choose_profile
from taxel_ros.sim.session import SimulationSession, start_simulation
from taxel_sim.tasks.alignment.task import TEST_RADII_MM

CORE_COUNT = 2
MIN_SUCCESS_FRACTION = 0.95
BUSY_LOOP_PROGRAM = "import os\nparent_pid = os.getppid()\nwhile os.getppid() == parent_pid: pass"


@contextmanager
def run_busy_loops(loop_count: int) -> Iterator[list[int]]:
    """Run processes that never sleep, and yield their IDs. They also end if this process dies."""
    # Each has its own session, like a program in another terminal, so the kernel gives each a full share of the CPU.
    command = [sys.executable, "-c", BUSY_LOOP_PROGRAM]
    processes = [subprocess.Popen(command, start_new_session=True) for _ in range(loop_count)]
    try:
        yield [process.pid for process in processes]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def run_skill(session: SimulationSession, episode: int, *, is_width_known: bool) -> str:
    """Run and print one skill, and return its outcome or fault code."""
    start_s = time.monotonic()
    width_mm = 2.0 * TEST_RADII_MM[episode % len(TEST_RADII_MM)]
    try:
        session.client.set("gripper", object_width_mm=width_mm if is_width_known else 0.0)
        session.reset_episode(episode)
        outcome = detail = session.client.run_skill()
    except TaxelError as error:
        outcome = str(error.code or "failed")
        detail = str(error)
    if outcome == RunState.SUCCEEDED and not session.ground_truths[-1]["metrics"]["pass_2mm"]:
        outcome = detail = "falsely succeeded"
    print(f"episode {episode}: {detail} after {time.monotonic() - start_s:.1f} s", flush=True)
    return outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--skills", type=int, default=20, help="number of skills (default: %(default)s)")
    parser.add_argument("--loops", type=int, default=2, help="number of busy loops (default: %(default)s)")
    parser.add_argument("--first-episode", type=int, default=0, help="index of the first (default: %(default)s)")
    parser.add_argument("--known-width", action="store_true", help="set object_width_mm, for a faster approach")
    arguments = parser.parse_args()
    episodes = range(arguments.first_episode, arguments.first_episode + arguments.skills)

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORE_COUNT])
    choose_profile(os.environ)
    with start_simulation(task="alignment", lockstep=False) as session, run_busy_loops(arguments.loops) as loop_pids:
        pids_by_name = {name: [process.pid] for name, process in session.graph.processes.items()}
        pids_by_name["busy loops"] = loop_pids
        start_s = time.monotonic()
        start_cpu_s = {name: read_cpu_time_s(pids) for name, pids in pids_by_name.items()}
        outcomes = Counter(run_skill(session, episode, is_width_known=arguments.known_width) for episode in episodes)
        elapsed_s = time.monotonic() - start_s
        for name, pids in pids_by_name.items():
            load_cores = (read_cpu_time_s(pids) - start_cpu_s[name]) / elapsed_s
            priorities = ", ".join(map(get_thread_priority, pids))
            print(f"{name:12}{load_cores:5.0%} of a core, priority {priorities}")
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
    sys.exit(outcomes[RunState.SUCCEEDED] < MIN_SUCCESS_FRACTION * arguments.skills)


if __name__ == "__main__":
    main()
