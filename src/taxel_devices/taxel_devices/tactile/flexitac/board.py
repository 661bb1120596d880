"""The connection to one FlexiTac board: stamping its frames, detecting faults, and reconnecting."""

import os
from collections import deque
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import serial

from taxel_core.faults import Fault, FaultCode
from taxel_core.sensors import FLEXITAC_SENSOR
from taxel_core.timing import MAX_AGE_S, NS_PER_S, to_ns
from taxel_devices.ports import LinkError, is_pty, open_serial
from taxel_devices.tactile.flexitac.protocol import BAUD, MARKER, FrameParser

FRAME_PERIOD_NS = NS_PER_S // FLEXITAC_SENSOR.rate_hz
BOOT_TIMEOUT_S = 3.0  # An Arduino resets when its port is opened, and sends nothing until it has booted.
_BOOT_TIMEOUT_NS = to_ns(BOOT_TIMEOUT_S)
_STREAM_TIMEOUT_NS = to_ns(MAX_AGE_S)
_RETRY_INTERVAL_NS = to_ns(0.5)
_MAX_LOST_FRACTION = 0.5  # Of the frames of one second.
_READ_BYTES = 1 << 16
_COLUMN_COUNT = FLEXITAC_SENSOR.layouts[0].columns


class Scan(NamedTuple):
    """One stamped frame of one board."""

    stamp_ns: int  # Of its last byte.
    counts: np.ndarray  # uint8, shape (rows, columns).


class _RateWindow(NamedTuple):
    """The start of a rate measurement, and the parser's counters at that time."""

    start_ns: int = 0
    frame_count: int = 0
    lost_frame_count: int = 0


class Board:
    """One board. When `connection` is readable, pass the result of `read` to `receive`. Call `monitor` frequently.

    Attributes:
        connection: The open serial port, or None.
        scans: The scans that the caller has not consumed yet, oldest first.
        frames_hz: The rate of intact frames in the last complete second.
        lost_frames_hz: The rate of lost frames in the last complete second.
    """

    def __init__(self, port: str) -> None:
        self.port = port
        self.parser = FrameParser()
        self.connection: serial.Serial | None = None
        self.scans: deque[Scan] = deque()
        self.is_emulated = False
        self.connection_count = 0
        self.frames_hz = 0.0
        self.lost_frames_hz = 0.0
        self._latest_scan: Scan | None = None
        self._link_fault: Fault | None = Fault(FaultCode.LINK_FAILURE, f"{port} has not been opened yet")
        self._last_attempt_ns: int | None = None
        self._last_data_ns = 0
        self._last_frame_ns = 0
        self._rate_window = _RateWindow()

    def find_fault(self) -> Fault | None:
        """Return the fault that makes the data invalid, or None."""
        if self._link_fault or self._latest_scan is None:
            return self._link_fault
        counts = self._latest_scan.counts
        max_counts = counts.max()
        if max_counts in (0, FLEXITAC_SENSOR.max_counts) and max_counts == counts.min():
            message = f"every taxel on {self.port} reads {max_counts}; check the pad's flat cable"
            return Fault(FaultCode.PAD_FAILURE, message)
        if self.lost_frames_hz > _MAX_LOST_FRACTION * (self.frames_hz + self.lost_frames_hz):
            return Fault(FaultCode.LINK_FAILURE, f"most frames on {self.port} are corrupt; check the USB cable")
        return None

    def read(self) -> bytes:
        """Read from a readable `connection`. If the board was unplugged, close it and return no bytes."""
        assert self.connection is not None
        with suppress(OSError):
            if data := os.read(self.connection.fileno(), _READ_BYTES):
                return data
        self.close()
        self._link_fault = Fault(FaultCode.LINK_FAILURE, f"the board on {self.port} was unplugged")
        return b""

    def receive(self, data: bytes, now_ns: int) -> None:
        """Parse bytes that had all arrived by `now_ns`. Buffered frames are backdated at the nominal byte rate."""
        self._last_data_ns = now_ns
        frames = self.parser.feed(data)
        if not frames:
            return
        ages_ns = [frame.trailing_byte_count * FRAME_PERIOD_NS // (len(frame.taxels) + len(MARKER)) for frame in frames]
        if self._latest_scan:
            elapsed_ns = now_ns - self._latest_scan.stamp_ns
            # If the frames arrived faster than the nominal rate, scale their ages to keep the stamps in order.
            if 0 <= elapsed_ns <= ages_ns[0]:
                ages_ns = [age_ns * elapsed_ns // (ages_ns[0] + FRAME_PERIOD_NS) for age_ns in ages_ns]
        for frame, age_ns in zip(frames, ages_ns, strict=True):
            counts = np.frombuffer(frame.taxels, np.uint8).reshape(-1, _COLUMN_COUNT)
            self._latest_scan = Scan(now_ns - age_ns, counts)
            self.scans.append(self._latest_scan)
        if self._link_fault:
            self._start_rate_window(now_ns)
        self._last_frame_ns = now_ns
        self._link_fault = None

    def monitor(self, now_ns: int) -> None:
        """Open the port if an attempt is due, detect timeouts, and update the rates."""
        if self.connection is not None:
            self._check_timeouts(now_ns)
        elif self._last_attempt_ns is None or abs(now_ns - self._last_attempt_ns) >= _RETRY_INTERVAL_NS:
            self._try_connect(now_ns)
        window = self._rate_window
        elapsed_ns = now_ns - window.start_ns
        if not 0 <= elapsed_ns < NS_PER_S:
            hz_per_frame = NS_PER_S / elapsed_ns
            self.frames_hz = hz_per_frame * (self.parser.frame_count - window.frame_count)
            self.lost_frames_hz = hz_per_frame * (self.parser.lost_frame_count - window.lost_frame_count)
            self._start_rate_window(now_ns)

    def close(self) -> None:
        """Close the port."""
        if self.connection is not None:
            self.connection.close()
            self.connection = None

    def _check_timeouts(self, now_ns: int) -> None:
        data_age_ns = now_ns - self._last_data_ns
        frame_age_ns = now_ns - self._last_frame_ns
        frame_timeout_ns = _BOOT_TIMEOUT_NS if self._link_fault else _STREAM_TIMEOUT_NS
        if data_age_ns > _STREAM_TIMEOUT_NS:
            self.parser.mark_discontinuity()
            has_sent_data = self._last_data_ns != self._last_attempt_ns
            if has_sent_data or data_age_ns > _BOOT_TIMEOUT_NS:
                self._link_fault = Fault(FaultCode.LINK_FAILURE, f"{self.port} sends no data")
        elif self.parser.is_ambiguous and frame_age_ns > _STREAM_TIMEOUT_NS:
            message = f"two pressed taxels on {self.port} read as the frame marker; briefly reduce the load"
            self._link_fault = Fault(FaultCode.STALE_DATA, message)
        elif frame_age_ns > frame_timeout_ns:
            message = f"{self.port} sends no FlexiTac frames; install the firmware with `flexitac-flash`"
            self._link_fault = Fault(FaultCode.LINK_FAILURE, message)

    def _start_rate_window(self, now_ns: int) -> None:
        self._rate_window = _RateWindow(now_ns, self.parser.frame_count, self.parser.lost_frame_count)

    def _try_connect(self, now_ns: int) -> None:
        self._last_attempt_ns = now_ns
        self._last_data_ns = now_ns
        self._last_frame_ns = now_ns
        try:
            self.connection = open_serial(self.port, 0, BAUD)
        except (LinkError, OSError) as error:
            self._link_fault = Fault(FaultCode.LINK_FAILURE, str(error))
            return
        self.parser.mark_discontinuity()
        self.is_emulated = is_pty(self.port)
        self.connection_count += 1
        self._link_fault = Fault(FaultCode.STALE_DATA, f"waiting for the first frame from {self.port}")
