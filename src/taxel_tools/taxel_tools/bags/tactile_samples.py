"""The tactile samples of a bag, and their conversion to the r and C that the live graph computed."""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from taxel_core.calibration import Calibration
from taxel_core.errors import FileFormatError, InvalidArgumentError
from taxel_core.sensors import Grid
from taxel_core.status import TactileStatus
from taxel_core.tactile.conversion import ResponseConverter, ResponseSample
from taxel_core.timing import NS_PER_S, to_ns

COUNTS_TOPIC = "tactile/counts"
TACTILE_STATUS_TOPIC = "tactile/status"
READOUT_STATE_TOPIC = "tactile/readout_state"

_MAX_LOG_DELAY_NS = to_ns(2.0)  # Between a sample and a message of another topic that refers to it.
_STATUS_DELAY_NS = to_ns(0.02)  # Assumed for a status that lacks `baseline_stamp_ns`.


class RecordedSample(NamedTuple):
    """Raw counts (taxels of all pads,), with what the response node applied to them."""

    stamp_ns: int
    counts: np.ndarray
    status: TactileStatus
    readout_state: np.ndarray | None  # The hysteresis state after this sample, if it was recorded.


class SampleAligner:
    """Matches counts with statuses and hysteresis states by stamp, since a bag orders topics only by arrival.

    Attributes:
        last_stamp_ns: The stamp of the last counts.
    """

    def __init__(self) -> None:
        self.last_stamp_ns = 0
        self._status = TactileStatus()
        self._pending_counts: deque[tuple[int, np.ndarray]] = deque()
        self._pending_statuses: deque[tuple[int, TactileStatus]] = deque()
        self._pending_states: deque[tuple[int, np.ndarray]] = deque()

    def add_counts(self, image: Any) -> None:
        """Add a decoded message of `COUNTS_TOPIC`."""
        self.last_stamp_ns = _get_stamp_ns(image)
        self._pending_counts.append((self.last_stamp_ns, image.data.view(">u2" if image.is_bigendian else "<u2")))

    def add_status(self, status: TactileStatus) -> None:
        """Add a record of `TACTILE_STATUS_TOPIC`."""
        stamp_ns = status.baseline_stamp_ns or self.last_stamp_ns - _STATUS_DELAY_NS
        self._pending_statuses.append((stamp_ns, status))

    def add_readout_state(self, image: Any) -> None:
        """Add a decoded message of `READOUT_STATE_TOPIC`."""
        self._pending_states.append((_get_stamp_ns(image), np.frombuffer(image.data.tobytes(), "<f8")))

    def pop_settled_samples(self) -> Iterator[RecordedSample]:
        """Remove and yield the samples that no later message can refer to."""
        return self.pop_samples(self.last_stamp_ns - _MAX_LOG_DELAY_NS)

    def pop_samples(self, end_stamp_ns: int) -> Iterator[RecordedSample]:
        """Remove and yield the samples up to `end_stamp_ns`, and any from before the clock was set back."""
        while self._pending_counts and not end_stamp_ns < self._pending_counts[0][0] <= self.last_stamp_ns:
            stamp_ns, counts = self._pending_counts.popleft()
            for _, status in _pop_due_entries(self._pending_statuses, stamp_ns):
                self._status = status
            states = dict(_pop_due_entries(self._pending_states, stamp_ns))
            yield RecordedSample(stamp_ns, counts, self._status, states.get(stamp_ns))


class RecordedConverter:
    """Converts the recorded samples of one bag, in order.

    Args:
        calibration: Replaces the recorded calibration, unless it is None. If its gains or its readout differ, the
            recorded hysteresis states do not apply, and a load at the bag's start counts as rising.

    Attributes:
        calibration: The calibration that was applied to the last sample. None if there was none for its pads.
        is_state_known: False if the last sample depends on a hysteresis state from before the recording.
    """

    def __init__(self, calibration: Calibration | None = None) -> None:
        self.calibration: Calibration | None = None
        self.is_state_known = True
        self._replacement = calibration
        self._status = TactileStatus()
        self._converter: ResponseConverter | None = None
        self._recorded_indices = np.arange(0)  # For each taxel of `calibration`, its index in the recorded counts.
        self._uses_recorded_states = False

    @property
    def filtered_counts(self) -> np.ndarray | None:
        """The medians of the last sample, including the baseline."""
        return None if self._converter is None else self._converter.filtered_counts

    def convert(self, sample: RecordedSample) -> ResponseSample | None:
        """Process the next sample. Returns None while there is no baseline.

        Raises:
            InvalidArgumentError: If the replacement calibration is for other pads than the recording.
            FileFormatError: If the recorded calibration or hysteresis state is invalid.
        """
        status = sample.status
        converter = self._converter
        if converter is None or not self._is_converter_valid(sample):
            converter = self._converter = self._create_converter(sample)
            self._update_baseline(converter, sample)
        elif status is not self._status:
            self._update_baseline(converter, sample)
        self._status = status

        result = converter.push(sample.stamp_ns, sample.counts[self._recorded_indices])
        if self._uses_recorded_states and sample.readout_state is not None:
            try:
                converter.restore_readout_state(sample.readout_state)
            except ValueError as error:
                raise FileFormatError(f"{READOUT_STATE_TOPIC} does not match the calibration: {error}") from error
            self.is_state_known = True
        return result

    def _is_converter_valid(self, sample: RecordedSample) -> bool:
        if len(sample.counts) != len(self._recorded_indices):
            return False
        return sample.status is self._status or sample.status.calibration == self._status.calibration

    def _create_converter(self, sample: RecordedSample) -> ResponseConverter:
        grid = Grid.from_taxel_count(len(sample.counts))
        recorded = _decode_calibration(sample.status, grid)
        self.calibration = calibration = self._replacement or recorded
        if calibration is not None and calibration.grid != grid:
            raise InvalidArgumentError(
                f"the bag was recorded with {grid}, but the calibration is for {calibration.grid}"
            )

        self._recorded_indices = np.arange(grid.taxel_count)
        self._uses_recorded_states = False
        if calibration is not None and recorded is not None:
            self._recorded_indices = calibration.orientation.compute_indices_in(recorded.orientation, *grid)
            self._uses_recorded_states = _share_readout_state(calibration, recorded)
        self.is_state_known = not self._uses_recorded_states
        if calibration is None:
            return ResponseConverter(Calibration.from_nominal_values(grid), is_calibrated=False)
        return ResponseConverter(calibration)

    def _update_baseline(self, converter: ResponseConverter, sample: RecordedSample) -> None:
        status = sample.status
        if status.baseline_counts is None or len(status.baseline_counts) != len(sample.counts):
            converter.set_baseline(None)
            return
        counts = np.array(status.baseline_counts, np.float32)[self._recorded_indices]
        if converter.baseline_counts is not None and status.baseline_count == self._status.baseline_count:
            converter.correct_drift(counts)
        else:
            converter.set_baseline(counts)
            self.is_state_known |= status.baseline_stamp_ns == sample.stamp_ns  # The node has reset its state too.


def _get_stamp_ns(image: Any) -> int:
    return image.header.stamp.sec * NS_PER_S + image.header.stamp.nanosec


def _pop_due_entries[ValueT](entries: deque[tuple[int, ValueT]], stamp_ns: int) -> Iterator[tuple[int, ValueT]]:
    """Remove and yield the entries up to `stamp_ns`. One that is far ahead is from before the clock was set back."""
    while entries and not 0 < entries[0][0] - stamp_ns <= 2 * _MAX_LOG_DELAY_NS:
        yield entries.popleft()


def _decode_calibration(status: TactileStatus, grid: Grid) -> Calibration | None:
    """Return the calibration of a status, or None if it has none for `grid`."""
    if not status.calibration:
        return None
    try:
        calibration = Calibration.from_dict(status.calibration)
    except ValueError as error:
        raise FileFormatError(f"the calibration on {TACTILE_STATUS_TOPIC} is invalid: {error}") from error
    return calibration if calibration.grid == grid else None


def _share_readout_state(calibration: Calibration, recorded: Calibration) -> bool:
    """Return whether `calibration` has hysteresis, whose state equals that under the `recorded` calibration."""
    if calibration.readout is None or not calibration.readout.hysteresis:
        return False
    has_same_signal = calibration.orientation == recorded.orientation and np.allclose(calibration.beta, recorded.beta)
    return has_same_signal and calibration.readout == recorded.readout
