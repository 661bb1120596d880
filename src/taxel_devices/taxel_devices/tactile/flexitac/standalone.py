"""The latest reading of FlexiTac pads, for a program that does not use ROS."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from taxel_core.calibration import Calibration, Orientation
from taxel_core.errors import DeviceError, InvalidArgumentError
from taxel_core.faults import Fault, FaultCode
from taxel_core.sensors import FLEXITAC_SENSOR, Grid
from taxel_core.tactile.baseline import BaselineEstimator
from taxel_core.tactile.heat_map import compute_heat_map
from taxel_core.tactile.pipeline import TactilePipeline
from taxel_core.timing import MAX_AGE_S, to_ns
from taxel_devices.tactile.flexitac.board import BOOT_TIMEOUT_S
from taxel_devices.tactile.flexitac.reader import FlexitacReader
from taxel_devices.tactile.interface import TactileFrame

_READY_TIMEOUT_S = BOOT_TIMEOUT_S + 3.0  # Includes the time to take a baseline.
_READ_TIMEOUT_S = 0.02


class TactileReading(NamedTuple):
    """One frame and its heat map. The arrays have the shape (pads, rows, columns)."""

    stamp_ns: int  # On the clock of `time.time_ns`.
    counts: np.ndarray  # Raw.
    heat_map: np.ndarray  # After the median filter and baseline subtraction.


class BackgroundReader:
    """Reads FlexiTac pads in a background thread.

    The constructor returns once a baseline has been taken. The pads must be unloaded until then.

    Args:
        ports: One port per pad.
        calibration: Without one, the heat map uses the nominal K and m. Its range is fixed in either case.
        rows: See `FlexitacReader`. A calibration overrides it.

    Raises:
        InvalidArgumentError: If `calibration` is for another sensor or another number of pads.
        DeviceError: If no valid reading is available within `_READY_TIMEOUT_S`.
    """

    calibration: Calibration

    def __init__(self, ports: Sequence[str], calibration: Calibration | None = None, *, rows: int = 0) -> None:
        orientation = Orientation()
        if calibration:
            if calibration.sensor != FLEXITAC_SENSOR.name or len(calibration.beta) != len(ports):
                raise InvalidArgumentError(
                    f"the calibration is for {calibration.grid}, not for FlexiTac pads on {', '.join(ports)}",
                    FaultCode.CALIBRATION_MISMATCH,
                )
            orientation = calibration.orientation
            rows = calibration.layout.rows
        self._reader = FlexitacReader(ports, orientation, time.time_ns, rows=rows)
        self._requested_calibration = calibration
        self._pipeline: TactilePipeline | None = None
        self._latest: tuple[TactileFrame, np.ndarray] | None = None  # A frame and its response r.
        self._startup_event = threading.Event()
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._read_until_closed, daemon=True)
        self._thread.start()
        self._startup_event.wait(_READY_TIMEOUT_S)
        try:
            self.get_latest_reading()
        except DeviceError:
            self.close()
            raise

    @property
    def grid(self) -> Grid:
        """The layout and the number of the pads."""
        return self.calibration.grid

    def get_latest_reading(self) -> TactileReading:
        """Return the latest reading without blocking.

        Raises:
            DeviceError: If the pads have a fault, or the latest frame is older than `MAX_AGE_S`.
        """
        latest = self._latest
        if fault := self._reader.find_fault():
            raise DeviceError.from_fault(fault)
        if latest is None:
            pipeline_fault = self._pipeline.find_fault() if self._pipeline else None
            raise DeviceError.from_fault(pipeline_fault or Fault(FaultCode.STALE_DATA, "the pads have not started"))
        frame, response = latest
        age_ns = time.time_ns() - frame.stamp_ns
        if age_ns > to_ns(MAX_AGE_S):
            message = f"the last frame of {self.grid} on {self._reader.port} is {age_ns / 1e6:.0f} ms old"
            raise DeviceError(message, FaultCode.STALE_DATA)
        shape = (self.grid.pad_count, self.grid.layout.rows, -1)
        return TactileReading(
            stamp_ns=frame.stamp_ns,
            counts=frame.counts.reshape(shape),
            heat_map=compute_heat_map(response, self.calibration).reshape(shape),
        )

    def close(self) -> None:
        """Stop the thread and close the ports."""
        self._stop_event.set()
        self._thread.join()
        self._reader.close()

    def _read_until_closed(self) -> None:
        while not self._stop_event.is_set():
            for frame in self._reader.read(_READ_TIMEOUT_S):
                self._process_frame(frame)
            if not self._reader.connection_count:  # A port failed to open, so the constructor need not wait.
                self._startup_event.set()

    def _process_frame(self, frame: TactileFrame) -> None:
        if self._pipeline is None:
            self._pipeline = self._create_pipeline(len(frame.counts))
        sample = self._pipeline.push(frame.stamp_ns, frame.counts)
        if sample and sample.response is not None:
            self._latest = (frame, sample.response)
            self._startup_event.set()

    def _create_pipeline(self, taxel_count: int) -> TactilePipeline:
        grid = Grid.from_taxel_count(taxel_count)
        self.calibration = self._requested_calibration or Calibration.from_nominal_values(grid)
        baseline = BaselineEstimator(self.calibration, None, logging.getLogger(__name__).info, has_gripper=False)
        return TactilePipeline(self.calibration, baseline)
