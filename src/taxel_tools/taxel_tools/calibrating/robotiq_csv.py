"""Reading of a recording from the CSV file of Robotiq's `record_data.py`. Finger 0 is assumed to be the left pad."""

from operator import itemgetter

import numpy as np

from taxel_core.errors import SizeLimitError
from taxel_core.layout import TSF85
from taxel_tools.calibrating.recording import Recording, SeriesBuilder, StampedSeries
from taxel_tools.tables import CsvTable, parse_integer

TIME_COLUMN = "Time(ms)"
TAXEL_COLUMNS = tuple(f"S{taxel}_{finger}" for finger in range(2) for taxel in range(TSF85.taxel_count))
MAX_FILE_BYTES = 8 * 2**30
_COUNTS_DTYPE = "<i4"  # Baseline-free counts can be negative.
_NS_PER_MS = 1_000_000
_MIN_TIME_DIGITS = 12  # A Unix time in milliseconds has 13 digits. Spreadsheets round it in scientific notation.


def read_robotiq_csv(table: CsvTable) -> Recording:
    """Read the raw counts. The first data row of the file is the baseline.

    Raises:
        SizeLimitError: If the file exceeds `MAX_FILE_BYTES`.
        FileFormatError: If a column is missing, or a row other than the last is invalid.
    """
    time_index, *taxel_indices = table.find_column_indices([TIME_COLUMN, *TAXEL_COLUMNS]).values()
    if table.path.stat().st_size > MAX_FILE_BYTES:
        raise SizeLimitError(f"{table.path} exceeds the limit of {MAX_FILE_BYTES // 2**30} GiB for Robotiq's CSV")
    get_taxel_cells = itemgetter(*taxel_indices)
    builder = SeriesBuilder(str(table.path), _COUNTS_DTYPE)
    baseline_counts = None
    row_error = None  # Raised only if another row follows, because a killed recorder truncates the last row.
    for line_number, cells in table.read_rows():
        if row_error is not None:
            raise row_error
        try:
            if baseline_counts is None:
                baseline_counts = _parse_counts(get_taxel_cells(cells))
                continue
            time_ns = _parse_time_ns(cells[time_index])
            if builder.accepts_sample(time_ns):
                builder.add_sample(time_ns, time_ns, _parse_counts(get_taxel_cells(cells)).tobytes())
        except (ValueError, OverflowError) as error:
            hint = "Robotiq's file must hold integer milliseconds and unscaled counts"
            row_error = table.create_error(line_number, f"{error}. {hint}")

    warnings = table.warnings
    if row_error is not None:
        warnings.append(f"the last row of {table.path.name} is incomplete and was dropped")
    counts = builder.build_series()
    assert baseline_counts is not None
    return Recording(counts=_restore_baseline(counts, baseline_counts), warnings=warnings + builder.warnings)


def _restore_baseline(counts: StampedSeries, baseline_counts: np.ndarray) -> StampedSeries:
    """Add the baseline if it was subtracted. The file does not record this, so the magnitude of the counts decides."""
    is_baseline_free = np.median(counts.values[::10]) < np.median(baseline_counts) / 2
    if is_baseline_free:
        return StampedSeries(counts.time_ns, counts.values + baseline_counts)
    return counts


def _parse_time_ns(cell: str) -> int:
    if cell.isdecimal():
        return int(cell) * _NS_PER_MS
    mantissa, exponent_mark, _ = cell.lower().partition("e")
    if exponent_mark and sum(map(str.isdigit, mantissa)) < _MIN_TIME_DIGITS:
        raise ValueError(f"the time {cell} was rounded by a spreadsheet")
    return parse_integer(cell) * _NS_PER_MS


def _parse_counts(cells: tuple[str, ...]) -> np.ndarray:
    try:
        return np.array(cells, _COUNTS_DTYPE)
    except ValueError:  # The slower parser also accepts thousands separators.
        return np.array([parse_integer(cell) for cell in cells], _COUNTS_DTYPE)
