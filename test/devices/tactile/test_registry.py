"""The reader and the emulator of every sensor, used only through their common interfaces."""

from contextlib import ExitStack, closing

import numpy as np
import pytest

from taxel_core.calibration import Orientation
from taxel_core.errors import InvalidArgumentError
from taxel_core.sensors import GRIDS
from taxel_devices.ports import Pty
from taxel_devices.tactile.registry import create_emulator, create_reader, get_driver


@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_reader_receives_the_counts_of_the_emulator(grid):
    counts = np.random.default_rng(0).integers(1, 80, (grid.pad_count, grid.layout.taxel_count))
    emulator = create_emulator(grid, lambda: counts)
    frames = []
    uptime_ms = 0
    with ExitStack() as stack:
        ptys = [stack.enter_context(closing(Pty())) for _ in range(emulator.port_count)]
        port = ",".join(pty.path for pty in ptys)
        reader = create_reader(grid.sensor.name, port, Orientation(), lambda: uptime_ms * 10**6, shared_clock=True)
        stack.callback(reader.close)
        while not frames and uptime_ms < 5000:
            uptime_ms += 10
            responses = emulator.serve_commands(ptys)
            for pty, response, data in zip(ptys, responses, emulator.run_until(uptime_ms), strict=True):
                pty.write(response + data)
            frames = reader.read(0.01)
        assert frames[-1].counts.tolist() == counts.ravel().tolist()
        assert bool(frames[-1].finger_samples) == reader.has_auxiliary_channels
        assert reader.is_emulated


def test_unknown_sensor_is_rejected():
    with pytest.raises(InvalidArgumentError, match="gelsight"):
        get_driver("gelsight")
