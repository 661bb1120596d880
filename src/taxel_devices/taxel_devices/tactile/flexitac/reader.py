"""The reader of one FlexiTac pad, or of two pads whose boards are not synchronized."""

import select
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from taxel_core.calibration import Orientation
from taxel_core.errors import InvalidArgumentError
from taxel_core.faults import Fault, FaultCode
from taxel_core.layout import PADS
from taxel_core.sensors import FLEXITAC_SENSOR, Grid
from taxel_core.timing import NS_PER_S, to_ns
from taxel_devices.check_result import CheckResult
from taxel_devices.tactile.flexitac.board import BOOT_TIMEOUT_S, FRAME_PERIOD_NS, Board, Scan
from taxel_devices.tactile.flexitac.self_test import check_boards
from taxel_devices.tactile.interface import Capture, TactileFrame
from taxel_devices.tactile.self_test import report_stream_fault

ROW_COUNTS = tuple(layout.rows for layout in FLEXITAC_SENSOR.layouts)
_STARTUP_TIMEOUT_S = BOOT_TIMEOUT_S + 0.5
_MAX_PAIR_SKEW_NS = FRAME_PERIOD_NS * 6 // 10  # The other pad's nearest scan is within half a period.
# A simulator writes all frames of a tick to one port, and then to the other.
_SIMULATED_PAIRING_TIMEOUT_NS = 3 * FRAME_PERIOD_NS
_MAX_HOLD_NS = to_ns(0.05)  # For this long, a pad's last scan substitutes for lost ones.
_MIN_STAMP_STEP_NS = 1000


def parse_ports(text: str) -> list[str]:
    """Parse `PORT` or `LEFT,RIGHT`. Ports are never detected automatically, because opening one resets its Arduino.

    Raises:
        InvalidArgumentError: If there are no ports or more than two, or if both are the same device.
    """
    ports = text.replace(",", " ").split()
    if not 0 < len(ports) <= len(PADS):
        raise InvalidArgumentError(f"FlexiTac pads need a port such as /dev/ttyUSB0, or LEFT,RIGHT; got {text!r}")
    if len({Path(port).resolve() for port in ports}) < len(ports):
        raise InvalidArgumentError(f"{text} names one port twice; each pad needs its own port")
    return ports


class FlexitacReader:
    """The `TactileReader` of FlexiTac pads. It returns every scan while all boards send, and never writes to a port.

    Args:
        ports: One port per pad.
        orientation: How the pads are mounted.
        now_ns: The clock that frames are stamped with.
        rows: The rows of each pad, or 0 for all rows that its board sends. A 12-row pad on a 16-row board occupies
            the last 12 rows.
        shared_clock: Whether the boards are a simulator's emulators that run on the clock `now_ns`.

    Attributes:
        grid: The grid of the last frame, or None before the first.

    Raises:
        InvalidArgumentError: If `ports` or `rows` is invalid.
    """

    has_auxiliary_channels = False
    firmware = ""
    serial_numbers: tuple[str, ...] = ()

    def __init__(
        self,
        ports: Sequence[str],
        orientation: Orientation,
        now_ns: Callable[[], int],
        *,
        rows: int = 0,
        shared_clock: bool = False,
    ) -> None:
        if rows not in (0, *ROW_COUNTS):
            raise InvalidArgumentError(f"rows must be {' or '.join(map(str, ROW_COUNTS))} for a FlexiTac, got {rows}")
        self.boards = [Board(port) for port in parse_ports(",".join(ports))]
        self.port = ",".join(board.port for board in self.boards)
        self.grid: Grid | None = None
        self._orientation = orientation
        self._now_ns = now_ns
        self._requested_rows = rows
        self._pairing_timeout_ns = _SIMULATED_PAIRING_TIMEOUT_NS if shared_clock else _MAX_PAIR_SKEW_NS
        self._current_scans: list[Scan | None] = [None] * len(self.boards)
        self._taxel_order = np.empty(0, int)
        self._last_stamp_ns = 0
        self._row_fault: Fault | None = None

    @property
    def is_emulated(self) -> bool:
        """See `TactileReader`."""
        return all(board.is_emulated for board in self.boards)

    @property
    def connection_count(self) -> int:
        """See `TactileReader`."""
        return min(board.connection_count for board in self.boards)

    @property
    def startup_timeout_s(self) -> float | None:
        """See `TactileReader`."""
        return _STARTUP_TIMEOUT_S if self.grid is None else None

    def read(self, timeout_s: float) -> list[TactileFrame]:
        """See `TactileReader`."""
        oldest_ns = self._get_oldest_scan_ns()
        if oldest_ns is not None:
            pairing_deadline_ns = oldest_ns + self._pairing_timeout_ns
            timeout_s = min(timeout_s, max(0, pairing_deadline_ns - self._now_ns()) / NS_PER_S)
        now_ns = self._poll_boards(timeout_s)
        frames = []
        while (oldest_ns := self._get_oldest_scan_ns()) is not None:
            has_all_scans = all(board.scans for board in self.boards)
            if not has_all_scans and 0 <= now_ns - oldest_ns < self._pairing_timeout_ns:
                break
            if frame := self._pop_frame(oldest_ns):
                frames.append(frame)
        return frames

    def find_fault(self) -> Fault | None:
        """See `TactileReader`."""
        for board in self.boards:
            if fault := board.find_fault():
                return fault
        return self._row_fault

    def get_diagnostics(self) -> dict[str, object]:
        """See `TactileReader`."""
        values: dict[str, object] = {"rows": self.grid.layout.rows if self.grid else "unknown"}
        are_pads_swapped = self._orientation.left_finger and len(self.boards) > 1
        pads = PADS[::-1] if are_pads_swapped else PADS
        for pad, board in zip(pads, self.boards, strict=False):
            values[f"{pad}_frames_hz"] = board.frames_hz
            values[f"{pad}_lost_frames_hz"] = board.lost_frames_hz
        return values

    def evaluate_capture(self, capture: Capture) -> Iterator[CheckResult]:
        """See `TactileReader`."""
        if capture.fault:
            yield report_stream_fault(capture.fault, "board")
        yield from check_boards(capture, self.boards)

    def close(self) -> None:
        """Close the ports."""
        for board in self.boards:
            board.close()

    def _poll_boards(self, timeout_s: float) -> int:
        """Wait at most `timeout_s` for data, pass it to the boards, and return the time of reception."""
        board_by_connection = {board.connection: board for board in self.boards if board.connection}
        readable, _, _ = select.select(list(board_by_connection), [], [], timeout_s)
        readable_boards = [board_by_connection[connection] for connection in readable]
        received = [(board, board.read()) for board in readable_boards]
        now_ns = self._now_ns()  # After the reads, so that all bytes have arrived by this time.
        for board, data in received:
            board.receive(data, now_ns)
        for board in self.boards:
            board.monitor(now_ns)
        return now_ns

    def _get_oldest_scan_ns(self) -> int | None:
        return min((board.scans[0].stamp_ns for board in self.boards if board.scans), default=None)

    def _pop_frame(self, oldest_ns: int) -> TactileFrame | None:
        """Combine the oldest pending scan with the other pad's simultaneous scan, or else with its previous one."""
        for index, board in enumerate(self.boards):
            if board.scans and board.scans[0].stamp_ns - oldest_ns <= _MAX_PAIR_SKEW_NS:
                self._current_scans[index] = board.scans.popleft()
        scans = [scan for scan in self._current_scans if scan and abs(oldest_ns - scan.stamp_ns) <= _MAX_HOLD_NS]
        if len(scans) < len(self.boards):
            return None

        row_counts = [len(scan.counts) for scan in scans]
        expected_rows = self._requested_rows or max(row_counts)
        min_rows = min(row_counts)
        if min_rows < expected_rows:
            port = self.boards[row_counts.index(min_rows)].port
            self._row_fault = Fault(
                FaultCode.PAD_FAILURE,
                f"{port} sends {min_rows} rows, not {expected_rows}; flash matching firmware, or pass rows:=12",
            )
            return None
        self._row_fault = None

        counts = np.concatenate([scan.counts[-expected_rows:] for scan in scans], dtype=np.uint16).ravel()
        if len(counts) != len(self._taxel_order):
            self.grid = Grid.from_taxel_count(len(counts))
            self._taxel_order = self._orientation.compute_device_indices(*self.grid)
        stamp_ns = max(scan.stamp_ns for scan in scans)
        if 0 <= self._last_stamp_ns - stamp_ns < _MAX_HOLD_NS:  # Stamps must increase strictly.
            stamp_ns = self._last_stamp_ns + _MIN_STAMP_STEP_NS
        self._last_stamp_ns = stamp_ns
        return TactileFrame(stamp_ns, counts[self._taxel_order])
