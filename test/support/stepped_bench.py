"""Emulated benches that run on emulated time, which advances whenever the code under test reads the clock."""

from taxel_core.calibration import Orientation
from taxel_core.layout import PADS
from taxel_core.timing import NS_PER_S
from taxel_devices.fault_injection import FaultInjector
from taxel_devices.ports import Pty
from taxel_devices.tactile.registry import create_reader
from taxel_tools.emulation import EmulatedBench

_NS_PER_MS = 1_000_000
_GRIPPER_EXCHANGE_MS = 5


class SteppedBench:
    """An `EmulatedBench` with a reader on its pseudo-terminals. It also implements `GripperLink`."""

    def __init__(self, calibration, directory, *, fault=None, rows=0, object_width_mm=50.0, stiffness_n_per_mm=2.0):
        self.bench = EmulatedBench(calibration, "2.2.0", object_width_mm, stiffness_n_per_mm, activated=True)
        self.bench.fault_injector = FaultInjector(fault)
        self._ptys = [Pty(directory / pad) for pad in PADS[: self.bench.pads.port_count]]
        self._ms_per_clock_read = 20 if calibration.grid.sensor.has_fixed_rate else 40
        port = ",".join(pty.path for pty in self._ptys)
        self.reader = create_reader(calibration.sensor, port, Orientation(), self._get_time_ns, rows=rows)

    def advance_clock_ns(self):
        """Run the pads for some milliseconds, and return the new time."""
        for _ in range(self._ms_per_clock_read):
            self.bench.step_and_write(*self._ptys)
        return self._get_time_ns()

    def get_uptime_s(self):
        return self.bench.uptime_ms / 1000

    def exchange(self, command):
        """Write `command` to the gripper and read its status, which takes 5 ms."""
        if command:
            self.bench.gripper.write(command)
        status = self.bench.gripper.read()
        for _ in range(_GRIPPER_EXCHANGE_MS):
            self.bench.step()
        return status

    def close(self):
        self.reader.close()
        for pty in self._ptys:
            pty.close()

    def _get_time_ns(self):
        return NS_PER_S + _NS_PER_MS * self.bench.uptime_ms
