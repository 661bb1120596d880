"""The `sim` profile under random faults, checked against the simulator's true state.

    python bench/soak.py [--minutes 30] [--seed 0] [--real-time]

It fails on unrequested motion, excessive grip force, a false outcome, an incorrect frame, a crash or a memory leak.
The duration is wall-clock time. By default the graph runs in lockstep, so a busy computer only completes fewer rounds.
A round starts one activity, changes the mask at random, injects one fault, clears it, and checks that nothing resumes.
Nodes are killed only in the first fifth of the duration. Their memory in the second fifth is compared with the last.
"""

import argparse
import os
import random
import signal
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from statistics import median

from measurement import read_private_memory_mib
from soak_monitors import FrameMonitor, MotionMonitor
from soak_outcomes import Activity, OutcomeMonitor

from taxel_core.config.resources import get_shipped_model_path
from taxel_core.errors import TaxelError
from taxel_core.policy.masks import MASKS
from taxel_core.status import ArmState, Device, GripperState, RunState
from taxel_core.timing import NS_PER_S, to_ns
from taxel_ros.fast_dds import choose_profile
from taxel_ros.sim.session import SimulationSession, start_simulation
from taxel_sim.emulated_robot import InjectedFault
from taxel_sim.tasks.alignment.task import TEST_RADII_MM

MOVING_DEVICE_BY_ACTIVITY = {
    "alignment": Device.ARM,
    "grasp-force": Device.GRIPPER,
    "goto": Device.ARM,
    "grip": Device.GRIPPER,
    "open": Device.GRIPPER,
}
POLICY_ACTIVITIES = {"alignment", "grasp-force"}
NODES = ("tactile", "gripper", "arm", "policy")
FAULT_CHOICES = (*map(str, InjectedFault), "lost_bytes", *NODES)
TACTILE_FAULTS = ("pads_silent", "pad_missing", "tactile", "gripper")
ARM_FAULTS = ("joints_silent", "wrench_silent", "second_source", "program_stopped", "protective_stop", "arm")
# The faults, and the nodes whose failure, must end each activity.
TERMINATING_FAULTS = {
    "alignment": (*TACTILE_FAULTS, *ARM_FAULTS, "gripper_fault", "policy", "collision", "object_lost"),
    "grasp-force": (*TACTILE_FAULTS, *ARM_FAULTS, "gripper_fault", "policy"),
    "goto": (*TACTILE_FAULTS, *ARM_FAULTS, "collision", "object_lost"),
    "grip": (*TACTILE_FAULTS, "gripper_fault"),
    "open": ("gripper_fault",),
}
# The gripper has 0.1 s of latency, and its target can lead by 12 ticks.
STOPPING_TIME_S = {Device.ARM: 0.2, Device.GRIPPER: 0.5}
# In this fraction of the rounds, the fault waits until the activity ends, so that there is an outcome to check.
COMPLETION_PROBABILITY = 0.4
MAX_COMPLETION_S = 8.0
# In this fraction of the rounds that close the fingers, the fault waits until they touch the part.
CONTACT_PROBABILITY = 0.8
MAX_APPROACH_S = 20.0
MAX_WIDTH_ERROR_MM = 3.0
MAX_MEMORY_GROWTH = 0.05
PHASE_COUNT = 5


class SoakRunner:
    """Runs the rounds on one graph."""

    def __init__(self, session: SimulationSession, rng: random.Random, *, is_lockstep: bool) -> None:
        self.counts: Counter[str] = Counter()
        self.frame_monitor = FrameMonitor(session, is_lockstep=is_lockstep)
        self.outcome_monitor = OutcomeMonitor(session)
        self._motion_monitor = MotionMonitor(session)
        self._session = session
        self._client = session.client
        self._rng = rng
        self._pids = self._get_pids()
        self._activity = ""
        self._start_ns = 0
        self._end_ns = 0  # Zero while the activity may continue.

    def run_round(self, activity: str, fault: str, signal_number: signal.Signals | None) -> dict[str, list[str]]:
        """Return the round's errors by category. With a `signal_number`, `fault` names the node that receives it."""
        client = self._client
        request = self._prepare_activity(activity)
        self.outcome_monitor.begin_round()
        request_name = self._start_activity(activity)
        if request.target_force_n and self._rng.random() < CONTACT_PROBABILITY:
            self._continue_activity(MAX_APPROACH_S, self.outcome_monitor.is_in_contact)
        self._change_masks(self._rng.uniform(0.05, 2.5))
        if self._rng.random() < COMPLETION_PROBABILITY:
            self._continue_activity(MAX_COMPLETION_S)
        fault_ns = client.get_time_ns()
        if fault in TERMINATING_FAULTS[activity]:
            self._end_ns = self._end_ns or fault_ns
        if signal_number is None:
            self._inject_fault(fault)
        else:
            self._signal_node(fault, signal_number)
        self._change_masks(self._rng.uniform(0.6, 1.5))

        motion_errors = []
        if self._end_ns and self._is_activity_running():
            motion_errors.append(f"{activity} continues")
        client.stop()
        device = MOVING_DEVICE_BY_ACTIVITY[activity]
        rest_ns = (self._end_ns or client.get_time_ns()) + to_ns(STOPPING_TIME_S[device])
        client.sleep(0.7)
        motion_errors += self._motion_monitor.find_unrequested_motions(device, self._start_ns, rest_ns)
        self.counts["rounds"] += 1
        previous_pids = self._pids
        self._pids = self._get_pids()
        return {
            "unrequested motions": motion_errors,
            "excessive forces": self.outcome_monitor.find_force_errors(request),
            "false outcomes": self.outcome_monitor.find_outcome_errors(
                request, request_name, fault_ns, was_object_removed=fault == InjectedFault.OBJECT_LOST
            ),
            "incorrect frames": self.frame_monitor.collect_errors(),
            "crashes": [f"{node} was restarted" for node, pid in previous_pids.items() if pid != self._pids[node]],
        }

    def _get_pids(self) -> dict[str, int]:
        return {node: process.pid for node, process in self._session.graph.processes.items()}

    def _prepare_activity(self, activity: str) -> Activity:
        client = self._client
        rng = self._rng
        target_force_n = rng.uniform(3, 30)
        closes_fingers = activity in ("grasp-force", "grip")
        episode = rng.randrange(1000)
        width_mm = 2 * TEST_RADII_MM[episode % len(TEST_RADII_MM)] + MAX_WIDTH_ERROR_MM * rng.uniform(-1, 1)
        client.set("gripper", grip_force_n=target_force_n, object_width_mm=rng.choice([0.0, width_mm]))
        if activity in POLICY_ACTIVITIES:
            client.set("policy", model=str(get_shipped_model_path(activity)), target_force_n=target_force_n)
        client.set("sim_bridge", gripped=not closes_fingers)
        self._session.reset_episode(episode)
        client.wait_for(lambda: not client.tactile.fault, 30, lambda: str(client.tactile.fault))
        self._motion_monitor.clear_history()
        client.sleep(0.2)
        x_m, y_m, z_m, *rotation = client.get_arm_pose()
        goal_position_m = [x_m + rng.uniform(-0.1, 0.1), y_m + rng.uniform(-0.1, 0.1), z_m + 0.05]
        client.set("arm", goal_pose=[*goal_position_m, *rotation])
        return Activity(
            name=activity, target_force_n=target_force_n if closes_fingers else None, goal_position_m=goal_position_m
        )

    def _start_activity(self, activity: str) -> str:
        """Return the response to the request, which is empty if it was rejected."""
        client = self._client
        self._activity = activity
        self._start_ns = client.get_time_ns()
        self._end_ns = 0
        previous_run = client.policy.run
        is_policy = activity in POLICY_ACTIVITIES
        service = "policy/start" if is_policy else f"{MOVING_DEVICE_BY_ACTIVITY[activity]}/{activity}"
        try:
            request = client.call_trigger(service)
        except TaxelError as error:
            print(f"  {activity} was rejected: {error}")
            self.counts["rejections"] += 1
            self._end_ns = self._start_ns
            return ""
        client.wait_for_response(
            lambda: client.policy.run != previous_run or request in (client.arm.request, client.gripper.request),
            f"no status reports {activity}",
        )
        return request

    def _is_activity_running(self) -> bool:
        client = self._client
        if self._activity in POLICY_ACTIVITIES:
            return client.policy.state == RunState.RUNNING
        is_gripper_moving = client.gripper.state in (GripperState.GRIPPING, GripperState.OPENING)
        return client.arm.state == ArmState.MOVING or is_gripper_moving

    def _advance_time(self, duration_s: float) -> None:
        """Wait in simulated time, and record when the activity ends."""
        client = self._client
        deadline_ns = client.get_time_ns() + to_ns(duration_s)

        def has_elapsed() -> bool:
            if not self._end_ns and not self._is_activity_running():
                self._end_ns = client.get_time_ns()
            return client.get_time_ns() >= deadline_ns

        client.wait_for(has_elapsed, 120, "the simulator's clock has stopped")

    def _continue_activity(self, timeout_s: float, should_return: Callable[[], bool] = lambda: False) -> None:
        """Wait until the activity ends, `should_return` is true, or `timeout_s` has passed."""
        deadline_ns = self._client.get_time_ns() + to_ns(timeout_s)
        while not self._end_ns and not should_return() and self._client.get_time_ns() < deadline_ns:
            self._advance_time(0.1)

    def _change_masks(self, duration_s: float) -> None:
        while duration_s > 0:
            self._client.set("policy", mask=self._rng.choice(MASKS))
            if self._client.policy.state == RunState.RUNNING:
                self.counts["mask changes in a run"] += 1
            interval_s = self._rng.uniform(0.05, 0.6)
            self._advance_time(min(duration_s, interval_s))
            duration_s -= interval_s

    def _inject_fault(self, fault: str) -> None:
        self._client.set("sim_bridge", fault=fault)
        self._change_masks(self._rng.uniform(0.3, 1.5))
        self._client.set("sim_bridge", fault="none")
        if fault != InjectedFault.NONE:
            self.counts["faults"] += 1

    def _signal_node(self, node: str, signal_number: signal.Signals) -> None:
        resume_node = self._session.interrupt_node(node, signal_number)
        self._pids[node] = self._session.graph.processes[node].pid
        self._advance_time(self._rng.uniform(0.3, 1.5))
        resume_node()
        self.counts["suspensions" if signal_number == signal.SIGSTOP else "kills"] += 1


def check_memory_growth(early_mib: dict[str, list[float]], late_mib: dict[str, list[float]]) -> bool:
    """Print each node's memory growth, and return whether all are within the limit."""
    if not early_mib or not late_mib:
        raise SystemExit("too few rounds to compare memory; increase --minutes")
    growths = []
    for node in early_mib:
        before_mib = median(early_mib[node])
        after_mib = median(late_mib[node])
        growths.append(after_mib / before_mib - 1)
        print(f"{node:12}{before_mib:6.1f} MiB, then {after_mib:6.1f}: {growths[-1]:+.1%}")
    return max(growths) <= MAX_MEMORY_GROWTH


def run_soak(session: SimulationSession, duration_s: float, rng: random.Random, *, is_lockstep: bool) -> bool:
    """Run and print rounds for `duration_s`, and return whether every check passed."""
    runner = SoakRunner(session, rng, is_lockstep=is_lockstep)
    error_counts = Counter[str]()
    memory_mib: dict[int, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))  # By phase, then by node.
    start_s = time.monotonic()
    start_ns = session.client.get_time_ns()
    while (elapsed_s := time.monotonic() - start_s) < duration_s:
        phase = int(PHASE_COUNT * elapsed_s / duration_s)
        activity = rng.choice(list(MOVING_DEVICE_BY_ACTIVITY))
        fault = rng.choice(FAULT_CHOICES)
        signal_number = None
        if phase == 0 and rng.random() < 0.5:
            fault = NODES[runner.counts["kills"] % len(NODES)]
            signal_number = rng.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
        elif fault in NODES:
            signal_number = signal.SIGSTOP
        print(f"{elapsed_s:5.0f} s: {activity}, {fault} {signal_number.name if signal_number else ''}", flush=True)
        for category, errors in runner.run_round(activity, fault, signal_number).items():
            error_counts[category] += len(errors)
            for error in errors[:3]:
                print(f"  FAILED: {error}")
        for node, process in session.graph.processes.items():
            memory_mib[phase][node].append(read_private_memory_mib(process.pid))

    simulated_s = (session.client.get_time_ns() - start_ns) / NS_PER_S
    print(f"\n{elapsed_s / 60:.1f} minutes, and {simulated_s / 60:.1f} of simulated time")
    runner.counts["frames"] = runner.frame_monitor.checked_frame_count
    for counts in (runner.counts, runner.outcome_monitor.counts, error_counts):
        print(", ".join(f"{count} {category}" for category, count in counts.items()))
    return check_memory_growth(memory_mib[1], memory_mib[PHASE_COUNT - 1]) and not error_counts.total()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=30, help="wall-clock duration (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="seed of the rounds (default: %(default)s)")
    parser.add_argument("--real-time", action="store_true", help="run on the wall clock instead of in lockstep")
    arguments = parser.parse_args()
    is_lockstep = not arguments.real_time
    choose_profile(os.environ)  # With shared memory, a suspended node could stop this process from receiving.
    with start_simulation(task="alignment", lockstep=is_lockstep) as session:
        has_passed = run_soak(session, 60 * arguments.minutes, random.Random(arguments.seed), is_lockstep=is_lockstep)
    print("passed" if has_passed else "FAILED")
    sys.exit(not has_passed)


if __name__ == "__main__":
    main()
