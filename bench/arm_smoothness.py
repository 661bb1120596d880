"""The smoothness of `goto` in real time on the simulated arm, whose controller keeps only the newest command.

python bench/arm_smoothness.py
"""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import Popen

import numpy as np
from sensor_msgs.msg import JointState

from taxel_devices.arm.admittance import CYCLE_S
from taxel_devices.arm.kinematics import JOINTS, Kinematics
from taxel_ros.sim.session import SimulationSession, start_simulation
from taxel_ros.transport import qos, topics

DISTANCE_M = 0.1
MOVE_COUNT = 2
STALL_DURATIONS_S = (0.0, 0.02, 0.05)
STALL_PERIOD_S = 0.3
SAMPLES_PER_CYCLE = 2


@contextmanager
def stall_periodically(process: Popen, duration_s: float) -> Iterator[None]:
    """Suspend `process` for `duration_s` once per `STALL_PERIOD_S`, as a busy computer does."""
    is_finished = threading.Event()

    def run_stalls() -> None:
        while duration_s and not is_finished.wait(STALL_PERIOD_S):
            process.send_signal(signal.SIGSTOP)
            time.sleep(duration_s)
            process.send_signal(signal.SIGCONT)

    thread = threading.Thread(target=run_stalls)
    thread.start()
    try:
        yield
    finally:
        is_finished.set()
        thread.join()


def measure_moves(session: SimulationSession, stall_duration_s: float) -> None:
    client = session.client
    samples: list[JointState] = []
    topic = topics.join_namespace(topics.SIM_NAMESPACE, topics.UR_JOINTS)
    subscription = client.node.create_subscription(JointState, topic, samples.append, qos.RECORD)
    with stall_periodically(session.graph.processes["arm"], stall_duration_s):
        for index in range(MOVE_COUNT):
            client.shift_arm([0, DISTANCE_M * (-1) ** index, 0])
    client.node.destroy_subscription(subscription)

    kinematics = Kinematics.load()
    joint_order = [samples[0].name.index(joint) for joint in JOINTS]
    joints_rad = np.array([sample.position for sample in samples[::SAMPLES_PER_CYCLE]])[:, joint_order]
    positions_m = np.array([kinematics.forward(sample_rad)[:3, 3] for sample_rad in joints_rad])
    speeds_m_per_s = np.linalg.norm(np.diff(positions_m, axis=0), axis=1) / CYCLE_S
    accelerations_m_per_s2 = np.linalg.norm(np.diff(positions_m, 2, axis=0), axis=1) / CYCLE_S**2
    print(
        f"stalls of {1000 * stall_duration_s:.0f} ms: {CYCLE_S * len(positions_m):.1f} s, "
        f"peak speed {1000 * speeds_m_per_s.max():.0f} mm/s, "
        f"peak acceleration {accelerations_m_per_s2.max():.1f} m/s², "
        f"RMS acceleration {np.sqrt(np.mean(accelerations_m_per_s2**2)):.2f} m/s²",
        flush=True,
    )


def main() -> None:
    with start_simulation(lockstep=False, task="alignment") as session:
        for stall_duration_s in STALL_DURATIONS_S:
            measure_moves(session, stall_duration_s)


if __name__ == "__main__":
    main()
