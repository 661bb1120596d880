"""Byte-level emulators of FlexiTac boards."""

import math
import threading
import time
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from taxel_core.calibration import Calibration
from taxel_core.layout import FLEXITAC
from taxel_core.sensors import FLEXITAC_SENSOR, Grid
from taxel_devices.ports import Pty
from taxel_devices.tactile.electronics import PadElectronics
from taxel_devices.tactile.flexitac.protocol import MARKER, get_nominal_rate_hz

_WAKE_MARGIN_S = 0.001  # The emulator's time is truncated to milliseconds, so wake this long after a frame is due.


class FlexitacEmulator:
    """The `TactileEmulator` of the boards of one hand, which stream from power-up and accept no commands.

    Each frame is sent in one piece at the end of its scan, followed by the marker that starts the next frame.

    Args:
        read_counts: Returns a new reading, shape (pads, taxels). It is called once per frame.
        pad_count: The number of boards.
        rate_hz: The frame rate.
    """

    def __init__(
        self, read_counts: Callable[[], np.ndarray], pad_count: int, rate_hz: int = FLEXITAC_SENSOR.rate_hz
    ) -> None:
        self.port_count = pad_count
        self.connected_fingers = list(range(pad_count))
        self._read_counts = read_counts
        self._rate_hz = rate_hz
        self._frame_count = 0

    def serve_commands(self, ptys: Sequence[Pty]) -> list[bytes]:
        """See `TactileEmulator`."""
        return [b""] * len(ptys)

    def run_until(self, uptime_ms: int) -> list[bytes]:
        """See `TactileEmulator`."""
        port_data = [b""] * self.port_count
        while self._frame_count < uptime_ms * self._rate_hz // 1000:
            counts = self._read_counts().clip(max=FLEXITAC_SENSOR.max_counts).astype(np.uint8)
            self._frame_count += 1
            for finger in range(self.port_count):
                if finger in self.connected_fingers:
                    port_data[finger] += counts[finger].tobytes() + MARKER
        return port_data

    def stop_stream(self) -> None:
        """Do nothing, because a board always streams."""


class RealtimeFlexitacEmulator:
    """Runs emulated boards on pseudo-terminals in a background thread, for testing a program that reads them.

    Args:
        calibration: The pads to emulate. The default is one nominal pad of 12 rows.

    Attributes:
        ports: The path of each board's port.
    """

    def __init__(self, calibration: Calibration | None = None) -> None:
        self.calibration = calibration or Calibration.from_nominal_values(Grid(FLEXITAC, 1))
        grid = self.calibration.grid
        self._ptys = [Pty() for _ in range(grid.pad_count)]
        self.ports = [pty.path for pty in self._ptys]
        self.set_forces(0.0)
        electronics = PadElectronics(self.calibration, np.random.default_rng())
        self._rate_hz = get_nominal_rate_hz(grid)
        self._emulator = FlexitacEmulator(
            lambda: electronics.sample_counts(self._response), grid.pad_count, self._rate_hz
        )
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._stream_until_closed, daemon=True)
        self._thread.start()

    def set_forces(self, taxel_forces_n: ArrayLike) -> None:
        """Set the force on each taxel. `taxel_forces_n` must broadcast to (pads, rows, columns)."""
        layout, pad_count = self.calibration.grid
        forces_n = np.broadcast_to(taxel_forces_n, (pad_count, layout.rows, layout.columns)).clip(0)
        pressures_n_per_mm2 = forces_n / math.prod(layout.pitch_mm)
        self._response = pressures_n_per_mm2**self.calibration.params.gamma

    def close(self) -> None:
        """Stop the thread and remove the ports."""
        self._stop_event.set()
        self._thread.join()
        for pty in self._ptys:
            pty.close()

    def _stream_until_closed(self) -> None:
        start_s = time.monotonic()
        while True:
            time_to_next_frame_s = (start_s - time.monotonic()) % (1 / self._rate_hz)
            if self._stop_event.wait(_WAKE_MARGIN_S + time_to_next_frame_s):
                return
            port_data = self._emulator.run_until(int(1000 * (time.monotonic() - start_s)))
            for pty, data in zip(self._ptys, port_data, strict=True):
                pty.write(data)
