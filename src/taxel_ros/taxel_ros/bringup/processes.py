"""Running the processes of a profile, for `taxel run`, the demo and the tests."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Self

from taxel_core.errors import GraphError
from taxel_ros.bringup.profiles import ProcessSpec, ProcessType, Profile, is_fatal_exit
from taxel_ros.fast_dds import get_domain_ports

_PR_SET_PDEATHSIG = 1  # The prctl option that selects the signal which a process receives when its parent dies.
_PRIVATE_DOMAIN_IDS = range(60, 100)
_ACTUATOR_PROCESSES = ("arm", "gripper")
_SHUTDOWN_TIMEOUT_S = 15


class Graph:
    """A context manager that runs the processes of a profile. They also stop if this process dies.

    Args:
        profile_name: One of `PROFILES`.
        arguments: Values of the profile's arguments, as text.
        output: The file for the processes' stdout and stderr. By default they inherit those of this process.

    Attributes:
        processes: The started processes by name.
    """

    def __init__(self, profile_name: str, arguments: Mapping[str, str], output: IO[str] | None = None) -> None:
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="taxel-")
        self._specs = Profile(profile_name).build_processes(arguments, Path(self._temporary_directory.name))
        self._output = output
        self.processes: dict[str, subprocess.Popen] = {}

    def __enter__(self) -> Self:
        for spec in self._specs:
            self._start_process(spec)
        return self

    def __exit__(self, *_: object) -> None:
        # The actuator nodes stop first, because they need the other processes to respond while they shut down.
        _stop_processes([process for name, process in self.processes.items() if name in _ACTUATOR_PROCESSES])
        _stop_processes(list(self.processes.values()))
        self._temporary_directory.cleanup()

    def check_processes(self) -> None:
        """Restart each process that was killed or exited cleanly.

        Raises:
            GraphError: If a process exited with an error.
        """
        for spec in self._specs:
            exit_code = self.processes[spec.name].poll()
            if exit_code is None:
                continue
            if is_fatal_exit(exit_code):
                raise GraphError(f"{spec.name} failed with exit code {exit_code}")
            print(f"{spec.name} was stopped; restarting it", file=self._output or sys.stderr)
            self._start_process(spec)

    def _start_process(self, spec: ProcessSpec) -> None:
        prctl = ctypes.CDLL(None).prctl

        def request_signal_on_parent_death() -> None:
            # The signal must be SIGINT: on any other, `ros2 launch` exits without stopping its child processes.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            prctl(_PR_SET_PDEATHSIG, signal.SIGINT)

        self.processes[spec.name] = subprocess.Popen(
            _build_command(spec),
            env=os.environ | dict(spec.environment),
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
            preexec_fn=request_signal_on_parent_death,
        )


def _build_command(spec: ProcessSpec) -> list[str]:
    match spec.process_type:
        case ProcessType.NODE:
            return [sys.executable, "-m", "taxel_ros", spec.name, "--ros-args", *spec.arguments]
        case ProcessType.TAXEL:
            return [sys.executable, "-m", "taxel_tools", *spec.arguments]
        case ProcessType.LAUNCH:
            return ["ros2", "launch", *spec.arguments]


def _stop_processes(processes: Sequence[subprocess.Popen]) -> None:
    """Send SIGINT to all processes, and kill those that do not exit within the timeout."""
    for process in processes:
        process.send_signal(signal.SIGINT)
    for process in processes:
        try:
            process.wait(_SHUTDOWN_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@contextmanager
def use_private_domain() -> Iterator[None]:
    """Put this process and its children in an unused ROS domain, with discovery limited to this computer.

    Raises:
        GraphError: If all candidate domains are in use.
    """
    for domain_id in _PRIVATE_DOMAIN_IDS:
        with socket.socket(socket.AF_UNIX) as lock_socket:
            try:
                # The abstract socket excludes another process that has chosen the domain but not yet opened its ports.
                lock_socket.bind(f"\0taxel-domain-{domain_id}")
                _check_ports_unused(domain_id)
            except OSError:
                continue
            previous_environment = dict(os.environ)
            os.environ.update(
                ROS_DOMAIN_ID=str(domain_id), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_STATIC_PEERS=""
            )
            try:
                yield
            finally:
                os.environ.clear()
                os.environ.update(previous_environment)
            return
    raise GraphError(f"the ROS domains {_PRIVATE_DOMAIN_IDS[0]} to {_PRIVATE_DOMAIN_IDS[-1]} are all in use")


def _check_ports_unused(domain_id: int) -> None:
    """Raise `OSError` if any UDP port of the domain is bound."""
    for port in get_domain_ports(domain_id):
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", port))
