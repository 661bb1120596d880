"""A proxy for an engine that runs in a subprocess, possibly under another Python interpreter."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Sequence
from multiprocessing import Pipe
from pathlib import Path
from typing import IO

import numpy as np

from taxel_core.errors import SimulationError
from taxel_sim.engines.remote_protocol import BuildRequest, EngineCall, EngineFailure, EngineMethod, EngineSnapshot
from taxel_sim.scene import ResetState, Scene

_FIRST_CALL_TIMEOUT_S = 1800.0  # A simulator may compile kernels and shaders on the first call of each method.
_BASE_TIMEOUT_S = 10.0
_TIMEOUT_PER_ENV_S = 0.05
_QUOTED_OUTPUT_LINE_COUNT = 12


class RemoteEngine:
    """An `Engine` that forwards its calls over pipes to a worker process.

    Each reply carries the whole state, so a step is one round trip. The worker exits when this object is closed or
    garbage-collected, or when this process exits. If the worker dies or times out, that call and every later one raise
    `SimulationError`.

    Args:
        display_name: The simulator's name in error messages.
        python: The path of the worker's interpreter.
        entry_point: The `EngineFactory` to call in the worker, as "module:name".
        scene: The model of one environment.
        env_count: The number of environments.

    Attributes:
        timeout_s: The timeout of a call, except for the first call of each method.
        pid: The worker's process ID.
        close: Call it to kill the worker. `close.alive` is False afterwards.
    """

    def __init__(self, display_name: str, python: str, entry_point: str, scene: Scene, env_count: int) -> None:
        self.timeout_s = _BASE_TIMEOUT_S + _TIMEOUT_PER_ENV_S * env_count
        self._display_name = display_name
        self._body_indices = {body.name: index for index, body in enumerate(scene.bodies)}
        self._called_methods: set[EngineMethod] = set()
        self._failure: EngineFailure | None = None
        self._output = tempfile.TemporaryFile()  # noqa: SIM115

        worker_requests, self._requests = Pipe(duplex=False)
        self._replies, worker_replies = Pipe(duplex=False)
        with worker_requests, worker_replies:
            worker_fds = (worker_requests.fileno(), worker_replies.fileno())
            self._process = subprocess.Popen(
                [python, "-m", "taxel_sim.engines.remote_worker", *map(str, worker_fds)],
                stdin=subprocess.PIPE,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                pass_fds=worker_fds,
                env=build_subprocess_environment(python),
                process_group=0,  # So that Ctrl-C reaches only the parent.
            )
        self.pid = self._process.pid
        self.close = weakref.finalize(self, _shut_down_worker, self._process, self._output)
        build = BuildRequest(entry_point=entry_point, scene=scene, env_count=env_count)
        self._snapshot = self._request_snapshot("build", build, _FIRST_CALL_TIMEOUT_S)

    def reset(self, env_ids: np.ndarray, state: ResetState) -> None:
        """See `Engine.reset`."""
        self._call_method(EngineMethod.RESET, env_ids, state)

    def pin_joint(self, joint: str, position: np.ndarray) -> None:
        """See `Engine.pin_joint`."""
        self._call_method(EngineMethod.PIN_JOINT, joint, position)

    def step(self, servo_targets: np.ndarray) -> None:
        """See `Engine.step`."""
        self._call_method(EngineMethod.STEP, servo_targets)

    def get_body_poses(self, bodies: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """See `Engine.get_body_poses`."""
        indices = [self._body_indices[name] for name in bodies]
        return self._snapshot.body_positions_m[:, indices], self._snapshot.body_rotations[:, indices]

    def get_joint_positions(self, joint: str) -> np.ndarray:
        """See `Engine.get_joint_positions`."""
        return self._snapshot.joint_positions[joint]

    def get_pad_forces_n(self) -> np.ndarray:
        """See `Engine.get_pad_forces_n`."""
        return self._snapshot.pad_forces_n.copy()

    def get_contact_wrench(self, body: str) -> np.ndarray:
        """See `Engine.get_contact_wrench`."""
        return self._snapshot.contact_wrenches[body].copy()

    def _call_method(self, method: EngineMethod, *arguments: object) -> None:
        timeout_s = self.timeout_s if method in self._called_methods else _FIRST_CALL_TIMEOUT_S
        self._snapshot = self._request_snapshot(method, EngineCall(method=method, arguments=arguments), timeout_s)
        self._called_methods.add(method)

    def _request_snapshot(self, name: str, request: BuildRequest | EngineCall, timeout_s: float) -> EngineSnapshot:
        """Return the worker's state after `request`. After the first failure, always raise `SimulationError`."""
        if self._failure is None:
            reply = self._send_request(name, request, timeout_s)
            if isinstance(reply, EngineSnapshot):
                return reply
            self._failure = reply
            self.close()
        raise SimulationError(self._failure.message)

    def _send_request(
        self, name: str, request: BuildRequest | EngineCall, timeout_s: float
    ) -> EngineSnapshot | EngineFailure:
        """Send a request and wait for its reply. On timeout the worker is killed, which also unblocks a write."""
        start_s = time.monotonic()
        watchdog = threading.Timer(timeout_s, _kill_process_group, [self._process])
        watchdog.daemon = True
        watchdog.start()
        try:
            self._requests.send(request)
            return self._replies.recv()
        except (EOFError, OSError):
            if time.monotonic() - start_s >= timeout_s:
                return EngineFailure(f"{self._display_name} stalled: no reply to `{name}` within {timeout_s:g} s")
            return EngineFailure(self._build_exit_message())
        except KeyboardInterrupt:
            self.close()  # Otherwise the next request would receive the reply to this one.
            raise
        finally:
            watchdog.cancel()

    def _build_exit_message(self) -> str:
        """Wait for the worker to exit, and describe its exit status and last output."""
        status = self._process.wait()
        if status < 0:
            cause = f"{self._display_name} died ({signal.Signals(-status).name})"
        else:
            cause = f"{self._display_name} exited with status {status}"
        self._output.seek(0)
        last_lines = self._output.read().decode(errors="replace").strip().splitlines()[-_QUOTED_OUTPUT_LINE_COUNT:]
        if not last_lines or status == -signal.SIGKILL:
            return cause
        return "\n".join([f"{cause}. Its last output:", *last_lines])


def build_subprocess_environment(python: str) -> dict[str, str]:
    """Return the environment variables for a subprocess that runs the interpreter `python`.

    Another interpreter inherits neither this one's PYTHONPATH nor the shared libraries of its ROS wheels.
    """
    environment = dict(os.environ)
    if python == sys.executable:
        return environment
    environment.pop("PYTHONPATH", None)
    uses_ros_wheels = environment.pop("_ROS_WHEELS_BOOTSTRAP_COMPLETE", None)
    if uses_ros_wheels:
        directories = environment.pop("LD_LIBRARY_PATH", "").split(os.pathsep)
        external_directories = [path for path in directories if path and not Path(path).is_relative_to(sys.prefix)]
        if external_directories:
            environment["LD_LIBRARY_PATH"] = os.pathsep.join(external_directories)
    return environment


def _kill_process_group(process: subprocess.Popen) -> None:
    """Kill the whole group, because Isaac Sim's `python` is a shell script that starts the interpreter as a child."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)


def _shut_down_worker(process: subprocess.Popen, output: IO[bytes]) -> None:
    with process, output:
        _kill_process_group(process)
