"""Tasks that move the hand, through the whole graph on the simulated arm.

python bench/hand_graph.py [alignment] [insertion] [period]
"""

import argparse
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
from measurement import read_cpu_time_s
from std_msgs.msg import String

from taxel_core import poses
from taxel_core.errors import TaxelError
from taxel_ros.bringup.processes import use_private_domain
from taxel_ros.sim.session import SimulationSession, start_simulation, start_simulation_in_current_domain
from taxel_ros.transport import topics
from taxel_tools.demos.hand import HandTrial, compute_metrics, run_trial

TIP_OFFSET_M = 0.06


def run_trials(label: str, session: SimulationSession, episode_numbers: range) -> list[HandTrial]:
    trials = []
    for number in episode_numbers:
        trial = run_trial(session, number)
        trials.append(trial)
        print(f"  episode {number}: {trial.format_metrics()} ({trial.outcome} after {trial.times_s[-1]:.1f} s)")
    metrics = compute_metrics(trials)[trials[0].mask]
    means = ", ".join(f"{name} {mean:.3f}" for name, mean in metrics.items() if mean is not None)
    outcomes = Counter(str(trial.outcome) for trial in trials)
    print(f"{label}, {len(trials)} trials: {means}; {dict(outcomes)}", flush=True)
    return trials


def measure_alignment() -> None:
    """Mask GC with a 5% error in each gain, from open fingers to the outcome."""
    with start_simulation(task="alignment", mask="GC") as session:
        session.client.set("sim_bridge", gain_error=0.05)
        run_trials("target below the hand", session, range(20))
        target_pose = poses.from_vector(session.client.policy.start_pose) @ poses.shift(z_m=TIP_OFFSET_M)
        moved_pose = poses.apply_displacement(target_pose, [0, 0.3, 0, 0, 0, np.pi / 2])
        session.set_target(poses.to_vector(moved_pose))
        run_trials("moved by 300 mm and yawed by 90°", session, range(20))


def measure_insertion() -> None:
    """Mask GFC on the first narrow starts of `taxel eval`."""
    with start_simulation(task="insertion", mask="GFC") as session:
        trials = run_trials("narrow starts", session, range(0, 100, 2))
        print("outcome and true success:", dict(Counter((str(t.outcome), t.metrics["success"]) for t in trials)))


def measure_period() -> None:
    """One hand and then two, in real time on two cores, each with its own simulator."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    for hand_count in (1, 2):
        with use_private_domain(), ExitStack() as stack:
            sessions = []
            for index in range(hand_count):
                context = start_simulation_in_current_domain(task="alignment", lockstep=False, namespace=f"hand{index}")
                sessions.append(stack.enter_context(context))
            _measure_skills(sessions)


def _measure_skills(sessions: list[SimulationSession], skill_count: int = 2) -> None:
    arrival_times_s = [_record_step_arrivals(session) for session in sessions]
    periods_ms = []
    outcomes: Counter[str] = Counter()
    start_s = time.monotonic()
    start_cpu_s = _read_cpu_time_per_node_s(sessions)
    for number in range(skill_count):
        for session in sessions:
            session.reset_episode(number)
        with ThreadPoolExecutor() as pool:
            outcomes.update(pool.map(_run_skill, sessions))
        for times_s in arrival_times_s:
            periods_ms += (1000 * np.diff(times_s)).tolist()
            times_s.clear()
    elapsed_s = time.monotonic() - start_s
    end_cpu_s = _read_cpu_time_per_node_s(sessions)
    cpu_percent = {node: round(100 * (end_cpu_s[node] - start_cpu_s[node]) / elapsed_s) for node in end_cpu_s}
    periods = "{:.1f} to {:.1f} ms, median {:.1f}".format(*np.percentile(periods_ms or [np.nan], [0, 100, 50]))
    print(f"{len(sessions)} hand(s): {len(periods_ms)} periods of {periods}; {dict(outcomes)}; CPU %: {cpu_percent}")


def _record_step_arrivals(session: SimulationSession) -> list[float]:
    times_s: list[float] = []
    session.client.subscribe(String, topics.POLICY_STEP, lambda _: times_s.append(time.monotonic()))
    return times_s


def _run_skill(session: SimulationSession) -> str:
    try:
        return session.client.run_skill()
    except TaxelError as error:
        return str(error)


def _read_cpu_time_per_node_s(sessions: list[SimulationSession]) -> dict[str, float]:
    """Return each node's CPU time, averaged over the hands."""
    return {
        node: read_cpu_time_s(session.graph.processes[node].pid for session in sessions) / len(sessions)
        for node in sessions[0].graph.processes
    }


def main() -> None:
    parts = {"alignment": measure_alignment, "insertion": measure_insertion, "period": measure_period}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    for name in parser.parse_args().parts or parts:
        print(f"# {parts[name].__doc__}", flush=True)
        parts[name]()


if __name__ == "__main__":
    main()
