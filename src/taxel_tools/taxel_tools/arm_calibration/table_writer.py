"""The sweep table of a calibration by the arm, which grows by one sweep at a time."""

from collections import Counter
from pathlib import Path

from taxel_core.calibration import Orientation
from taxel_core.errors import CalibrationError, FileFormatError
from taxel_core.faults import FaultCode
from taxel_core.io.files import write_files
from taxel_core.layout import TSF85
from taxel_core.status import TactileSource
from taxel_core.timing import NS_PER_S
from taxel_tools.arm_calibration.procedure import RecordedSweep
from taxel_tools.tables import CsvTable, format_csv

_CONTACT_COLUMNS = ("shape", "u_mm", "v_mm", "angle_deg", "width_mm", "length_mm")
_COUNT_COLUMNS = tuple(f"c{index}" for index in range(TSF85.taxel_count))
_COLUMNS = ("time_s", "pad", "press", "force_n", *_CONTACT_COLUMNS, *_COUNT_COLUMNS)
_SESSION_GAP_S = 1.0  # Between the last time in the table and the first one of a resumed session.


class SweepTableWriter:
    """Appends sweeps to a table. An existing table is replaced only once there is a first sweep to write.

    Args:
        path: The table.
        resume: Whether to continue the existing table.

    Attributes:
        path: The table.
        sweep_counts: The number of sweeps in the table, by the name of the pad.

    Raises:
        FileAccessError: If `resume` is set and the table cannot be read.
        FileFormatError: If `resume` is set and this class did not write the table.
    """

    def __init__(self, path: Path, *, resume: bool) -> None:
        self.path = path
        self.sweep_counts: Counter[str] = Counter()
        self._source_path = path.with_suffix(".source.json")
        self._source: TactileSource | None = None
        self._start_time_s = 0.0
        self._first_stamp_ns: int | None = None
        if resume:
            self._read_existing_table()

    def set_source(self, source: TactileSource) -> None:
        """Set the pads' identity and orientation. Raises `CalibrationError` if the table is of other pads."""
        previous = self._source
        if previous and _get_identity(previous) != _get_identity(source):
            raise CalibrationError(
                f"{self.path} was recorded with other pads, or with another orientation; omit --resume",
                FaultCode.CALIBRATION_MISMATCH,
            )
        self._source = source

    def append(self, sweep: RecordedSweep) -> None:
        """Write one sweep. `set_source` must have been called."""
        assert self._source is not None
        if self._first_stamp_ns is None:
            self._first_stamp_ns = int(sweep.stamps_ns[0])
        times_s = self._start_time_s + (sweep.stamps_ns - self._first_stamp_ns) / NS_PER_S
        contact = sweep.contact
        geometry = (contact.u_mm, contact.v_mm, contact.angle_deg, contact.width_mm, contact.length_mm)
        contact_cells: list[str | float] = [contact.shape, *(round(value, 3) for value in geometry)]
        press_number = self.sweep_counts.total() + 1
        # The noise makes some forces at rest negative, which a sweep table reserves for dropped readings.
        samples = zip(times_s.tolist(), sweep.force_n.clip(0).tolist(), sweep.counts.tolist(), strict=True)
        text = format_csv(
            (round(time_s, 3), contact.pad, press_number, round(force_n, 3), *contact_cells, *counts)
            for time_s, force_n, counts in samples
        )
        if self.sweep_counts.total():
            with self.path.open("a", encoding="utf-8") as file:
                file.write(text)
        else:
            contents = {self.path: format_csv([_COLUMNS]) + text, self._source_path: self._source.to_json()}
            write_files(contents, overwrite=True)
        self.sweep_counts[contact.pad] += 1

    def _read_existing_table(self) -> None:
        table = CsvTable.from_file(self.path, _COLUMNS)
        if tuple(table.column_names) != _COLUMNS or not self._source_path.is_file():
            raise FileFormatError(f"{self.path} and {self._source_path.name} were not written by this command")
        self._source = TactileSource.from_json(self._source_path.read_text(encoding="utf-8"))
        pad_by_press = {}
        for line_number, cells in table.read_rows():
            time_text, pad, press_text = cells[:3]
            try:
                self._start_time_s = float(time_text) + _SESSION_GAP_S
                int(cells[len(_COLUMNS) - 1])
            except (ValueError, IndexError) as error:
                raise table.create_error(line_number, "the row is incomplete; delete the rows of its press") from error
            pad_by_press[press_text] = pad
        self.sweep_counts.update(pad_by_press.values())


def _get_identity(source: TactileSource) -> tuple[object, ...]:
    return source.serial_numbers, source.emulated, Orientation.from_dict(source.orientation)
