"""`RemoteEngine`, with MuJoCo in the worker process."""

import os
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from support.simulation import MUJOCO_FACTORY
from taxel_core.errors import SimulationError
from taxel_core.layout import TSF85
from taxel_sim.engines.remote_engine import RemoteEngine, build_subprocess_environment
from taxel_sim.hand.mounts import FloatingHand
from taxel_sim.hand.world import HELD, HandWorld, Start, build_scene
from taxel_sim.tasks.alignment import Alignment

REMOTE_FACTORY = partial(RemoteEngine, "MuJoCo", sys.executable, "taxel_sim.engines.mujoco_engine:MujocoEngine")
SCENE = build_scene(TSF85, Alignment().parts(), FloatingHand())


def simulate_grips(engine_factory):
    world = HandWorld(TSF85, Alignment().parts(), FloatingHand(), 2, engine_factory)
    world.reset(np.arange(2), [Start(held=np.eye(4), grip_n=8.0), Start(held=np.eye(4), grip_n=20.0)])
    targets = world.get_mount_joints() + 0.002
    world.pin_held_part(world.get_pose(HELD))
    for _ in range(10):
        world.step(targets)
    return {
        "pad_forces_n": world.pad_forces_n,
        "held_poses": world.get_pose(HELD),
        "wrench": world.get_wrench(),
        "joints": world.get_mount_joints(),
    }


def test_outputs_equal_those_of_the_in_process_engine():
    remote_outputs = simulate_grips(REMOTE_FACTORY)
    assert remote_outputs["pad_forces_n"].min() > 1
    np.testing.assert_equal(remote_outputs, simulate_grips(MUJOCO_FACTORY))


@pytest.mark.parametrize(
    ("signal_number", "timeout_s", "expected_pattern"),
    [(signal.SIGKILL, 60, "MuJoCo.*SIGKILL"), (signal.SIGSTOP, 0.2, r"MuJoCo.*step.*0\.2 s")],
)
def test_every_call_raises_after_the_worker_dies_or_times_out(signal_number, timeout_s, expected_pattern):
    env_count = 1000  # A request is then larger than the pipe's buffer, so writing it blocks.
    engine = REMOTE_FACTORY(SCENE, env_count)
    targets = np.zeros((env_count, len(SCENE.servos)))
    engine.step(targets)
    engine.timeout_s = timeout_s
    os.kill(engine.pid, signal_number)
    for _ in range(2):
        with pytest.raises(SimulationError, match=expected_pattern):
            engine.step(targets)
    with pytest.raises(ProcessLookupError):
        os.kill(engine.pid, 0)


def test_crash_message_has_the_exit_status_and_the_last_output():
    with pytest.raises(SimulationError, match=r"(?s)Other exited with status 1.*No module named 'absent'"):
        RemoteEngine("Other", sys.executable, "absent:Engine", SCENE, 1)


def test_worker_exits_when_its_standard_input_closes():
    request_read_fd, request_write_fd = os.pipe()
    _, reply_write_fd = os.pipe()
    command = [sys.executable, "-m", "taxel_sim.engines.remote_worker", str(request_read_fd), str(reply_write_fd)]
    # The worker inherits the write end too, so the request pipe never reaches end-of-file.
    inherited_fds = (request_read_fd, request_write_fd, reply_write_fd)
    assert subprocess.run(command, input=b"", pass_fds=inherited_fds, timeout=60).returncode == 0


def test_another_interpreter_does_not_inherit_the_ros_wheel_libraries(monkeypatch):
    monkeypatch.setenv("_ROS_WHEELS_BOOTSTRAP_COMPLETE", "1")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{sys.prefix}/lib:/opt/cuda")
    environment = build_subprocess_environment("another/python")
    assert environment["LD_LIBRARY_PATH"] == "/opt/cuda"
    assert "_ROS_WHEELS_BOOTSTRAP_COMPLETE" not in environment
