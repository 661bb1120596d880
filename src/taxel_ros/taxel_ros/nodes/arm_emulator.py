"""`arm_emulator`: a UR5e in free space, on the wall clock. It replaces the real arm in a dry run."""

import time

import numpy as np

from taxel_core.timing import MAX_AGE_S, to_ns
from taxel_devices.arm.admittance import CYCLE_S
from taxel_devices.arm.emulator import ArmEmulator
from taxel_devices.arm.kinematics import HOME_RAD
from taxel_ros.adapters.ur_bridge import UrBridge
from taxel_ros.node.base import TaxelNode
from taxel_ros.node.executor import run_nodes
from taxel_ros.node.settings import ArmEmulatorSettings, check_range
from taxel_ros.transport.timers import create_steady_timer

_DRIVER_NAMESPACE = "emulated"
_CYCLE_NS = to_ns(CYCLE_S)
_MAX_BACKLOG_NS = to_ns(MAX_AGE_S)  # Steps that are further behind the wall clock are skipped.


class ArmEmulatorNode(TaxelNode[ArmEmulatorSettings]):
    """Steps an `ArmEmulator` and serves the topics of `ur_robot_driver` for it."""

    def __init__(self) -> None:
        super().__init__("arm_emulator", ArmEmulatorSettings())
        settings = self.settings
        self.validate_settings(settings)
        self._arm = ArmEmulator(HOME_RAD, np.random.default_rng())
        self._emulated_time_ns = time.time_ns()
        self._bridge = UrBridge(self, self._arm, settings.load_kinematics(), settings.tf_prefix, _DRIVER_NAMESPACE)
        create_steady_timer(self, CYCLE_S, self._run_due_steps)

    def validate_settings(self, settings: ArmEmulatorSettings) -> None:
        check_range("latency_s", settings.latency_s, 0, 1)

    def _run_due_steps(self) -> None:
        self._arm.latency_s = self.settings.latency_s
        now_ns = time.time_ns()
        self._emulated_time_ns = max(self._emulated_time_ns, now_ns - _MAX_BACKLOG_NS)
        while self._emulated_time_ns + _CYCLE_NS <= now_ns:
            self._emulated_time_ns += _CYCLE_NS
            joints_rad = self._arm.step()
            self._arm.update_state(joints_rad, wrench=np.zeros(6))
            self._bridge.publish_state(self._emulated_time_ns)


def main() -> None:
    """Run the node."""
    run_nodes(ArmEmulatorNode)
