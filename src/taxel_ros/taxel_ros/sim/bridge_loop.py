"""The loop that steps an emulated robot, in real time or in lockstep."""

import threading
import time
from collections.abc import Callable

from rclpy.node import Node

from taxel_core.errors import TaxelError
from taxel_core.faults import Fault, FaultCode
from taxel_ros.sim.bridge_devices import BridgeDevices
from taxel_ros.sim.bridge_ground_truth import GroundTruthPublisher
from taxel_ros.transport.lockstep import TICK_S, LockstepServer
from taxel_ros.transport.messages import NS_PER_MS
from taxel_ros.transport.timers import create_steady_timer
from taxel_sim.emulated_robot import EmulatedRobot

# In real time, one timer callback runs at most this many physics steps. Any further backlog is skipped.
_MAX_STEPS_PER_CALLBACK = 12


class SimulationLoop:
    """Steps the robot and publishes its outputs. After a failure of the simulator, no more steps are taken.

    Args:
        robot: The emulated robot.
        robot_lock: Guards `robot` against the thread of the Modbus server.
        devices: The robot's ports and driver topics.
        ground_truth: The publisher of the robot's true state.
        on_fault: Called when the simulator fails.

    Attributes:
        fault: The failure of the simulator, or None.
    """

    def __init__(
        self,
        robot: EmulatedRobot,
        robot_lock: threading.Lock,
        devices: BridgeDevices,
        ground_truth: GroundTruthPublisher,
        on_fault: Callable[[], None],
    ) -> None:
        self.fault: Fault | None = None
        self._robot = robot
        self._robot_lock = robot_lock
        self._devices = devices
        self._ground_truth = ground_truth
        self._on_fault = on_fault
        self._start_steady_s = 0.0
        self._start_ros_ns = 0  # The ROS time at which the robot's uptime is zero.

    def start_lockstep(self, node: Node) -> None:
        """Step whenever all participants have acknowledged. ROS time is then the uptime of the emulated hub."""
        steps_per_tick = round(1000 * TICK_S / self._robot.step_ms)
        LockstepServer(node, lambda: self._run_steps(steps_per_tick))

    def start_real_time(self, node: Node) -> None:
        """Step at the pace of the steady clock. ROS time is then the wall clock."""
        self._start_steady_s = time.monotonic()
        self._start_ros_ns = time.time_ns()
        create_steady_timer(node, self._robot.step_ms / 1000, self._run_due_steps)

    def _get_time_ns(self) -> int:
        return self._start_ros_ns + NS_PER_MS * self._robot.uptime_ms

    def _run_due_steps(self) -> None:
        robot = self._robot
        lag_ms = int(1000 * (time.monotonic() - self._start_steady_s) - robot.uptime_ms)
        due_step_count = lag_ms // robot.step_ms
        if due_step_count:
            skipped_step_count = max(0, due_step_count - _MAX_STEPS_PER_CALLBACK)
            robot.uptime_ms += skipped_step_count * robot.step_ms
            self._run_steps(due_step_count - skipped_step_count)

    def _run_steps(self, step_count: int) -> int:
        """Run physics steps, write the pads' output to their ports, and return the new ROS time in nanoseconds."""
        robot = self._robot
        pad_ports = self._devices.pad_ports
        port_outputs = robot.pads.serve_commands(pad_ports)
        try:
            for _ in range(0 if self.fault else step_count):
                with self._robot_lock:
                    step_outputs = robot.step()
                # With real pads there are no ports, and the emulator's output is discarded.
                port_outputs = [output + new for output, new in zip(port_outputs, step_outputs, strict=False)]
                now_ns = self._get_time_ns()
                self._devices.publish_arm_state(now_ns)
                self._ground_truth.publish_due_topics(now_ns)
        except TaxelError as error:
            self.fault = Fault(FaultCode.SIMULATOR_FAILURE, f"the simulator has failed: {error}")
            self._on_fault()
        for port, output in zip(pad_ports, port_outputs, strict=True):
            port.write(output)
        return self._get_time_ns()
