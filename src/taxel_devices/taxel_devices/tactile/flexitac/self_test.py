"""The self-test checks of FlexiTac boards."""

from collections.abc import Iterator, Sequence

import numpy as np

from taxel_core.layout import FLEXITAC, FLEXITAC_16, PADS
from taxel_core.sensors import FLEXITAC_SENSOR, Grid
from taxel_core.tactile.fault_detection import find_faulty_taxels
from taxel_core.timing import MAX_AGE_S
from taxel_devices.check_result import CheckResult
from taxel_devices.tactile.flexitac.board import Board
from taxel_devices.tactile.flexitac.protocol import get_nominal_rate_hz
from taxel_devices.tactile.interface import Capture
from taxel_devices.tactile.self_test import CABLE_HINT, TactileCheck, check_noise_and_drift, estimate_noise_counts

_BOARD_CHECKS = (TactileCheck.LEFT_BOARD, TactileCheck.RIGHT_BOARD)
_MIN_RATE_FRACTION = 0.7  # The vendor's own sample recording has 85% of the nominal rate.
_MAX_LOST_FRACTION = 0.02
_MIN_FRAME_COUNT = get_nominal_rate_hz(Grid(FLEXITAC_16)) / 2  # Half a second of the slowest board.
# The vendor specifies 10 to 40 counts at rest.
_MIN_REST_COUNTS = 5
_MAX_REST_COUNTS = 100
_UNUSED_ROWS_DEAD_FRACTION = 0.5
_MAX_LISTED_TAXELS = 5
_TAXEL_HINT = "unload the pad and reseat its flat cables; if that fails, replace it"


def check_boards(capture: Capture, boards: Sequence[Board]) -> Iterator[CheckResult]:
    """Check the rate and the losses of each board, and the taxels. The pads must have been unloaded."""
    for pad, check, board in zip(PADS, _BOARD_CHECKS, boards, strict=False):
        yield from _check_board(pad, check, board)
    if len(capture.counts) > _MIN_FRAME_COUNT and np.diff(capture.times_s).max() <= MAX_AGE_S:
        noise_counts = estimate_noise_counts(capture.counts)
        yield from check_noise_and_drift(capture.grid, capture.counts, capture.times_s, noise_counts)
        yield from _check_taxels(capture, max(noise_counts, FLEXITAC_SENSOR.noise_counts))


def _check_board(pad: str, check: TactileCheck, board: Board) -> Iterator[CheckResult]:
    parser = board.parser
    if parser.layout is None:
        return
    nominal_hz = get_nominal_rate_hz(Grid(parser.layout))
    rate_hz = board.frames_hz + board.lost_frames_hz
    detail = f"{parser.layout.rows} rows, {rate_hz:.0f} Hz (nominal: {nominal_hz})"
    yield CheckResult(check, detail, CABLE_HINT if rate_hz < _MIN_RATE_FRACTION * nominal_hz else None)

    lost_fraction = parser.lost_frame_count / (parser.frame_count + parser.lost_frame_count)
    detail = f"{lost_fraction:.1%} on the {pad} board"
    yield CheckResult(TactileCheck.CORRUPT_FRAMES, detail, CABLE_HINT if lost_fraction > _MAX_LOST_FRACTION else None)


def _check_taxels(capture: Capture, noise_counts: float) -> Iterator[CheckResult]:
    layout = capture.grid.layout
    rest_counts = np.median(capture.counts, axis=0)
    # A constant zero is a fault only on a pad whose other taxels rest clearly above zero.
    is_dead = (capture.counts.max(axis=0) == 0) & (np.median(rest_counts) >= _MIN_REST_COUNTS)
    if _has_unused_rows(is_dead.reshape(-1, layout.taxel_count)):
        hint = "for a pad of 12 rows, pass --rows 12 to this command and rows:=12 to a profile"
        yield CheckResult(TactileCheck.ROWS, "the first 4 of 16 rows read 0", hint)
        return

    symptoms: dict[int, str] = {**find_faulty_taxels(capture.counts, noise_counts, has_coarse_counts=True)}
    symptoms |= dict.fromkeys(np.flatnonzero(is_dead).tolist(), "dead")
    symptoms |= dict.fromkeys(np.flatnonzero(rest_counts > _MAX_REST_COUNTS).tolist(), "stuck high, or pressed")
    for index, symptom in list(symptoms.items())[:_MAX_LISTED_TAXELS]:
        yield CheckResult(TactileCheck.TAXEL, f"{layout.describe_taxel(index)} is {symptom}", _TAXEL_HINT)
    if len(symptoms) > _MAX_LISTED_TAXELS:
        yield CheckResult(TactileCheck.TAXELS, f"{len(symptoms) - _MAX_LISTED_TAXELS} more are faulty", _TAXEL_HINT)
    if not symptoms:
        rest_range = f"{rest_counts.min():.0f} to {rest_counts.max():.0f} counts"
        yield CheckResult(TactileCheck.TAXELS, f"all {len(rest_counts)} are stable, and rest at {rest_range}")


def _has_unused_rows(is_dead: np.ndarray) -> bool:
    """Return whether a 12-row pad is on a 16-row board, from the dead-taxel mask of shape (pads, taxels)."""
    extra_rows = is_dead[:, : is_dead.shape[1] - FLEXITAC.taxel_count]
    return extra_rows.size > 0 and bool((extra_rows.mean(axis=1) > _UNUSED_ROWS_DEAD_FRACTION).any())
