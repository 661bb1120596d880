"""The stateful filters of the tactile pipeline: a median per taxel, and the delay line for C."""

from collections import deque

import numpy as np

from taxel_core.sensors import Grid
from taxel_core.timing import MEDIAN_SAMPLES, SAMPLE_PERIOD_NS, SAMPLE_RATE_HZ, to_ns

_RING_SIZE = MEDIAN_SAMPLES - 1
_MAJORITY = MEDIAN_SAMPLES // 2 + 1
_MIDDLE_PAIR = slice(MEDIAN_SAMPLES // 2 - 1, MEDIAN_SAMPLES // 2 + 1)
_MAX_MEDIAN_DELAY_NS = to_ns(0.025)
_LAG_TOLERANCE_NS = to_ns(0.02)
_DELAY_CAPACITY_FACTOR = 20  # The delay line's capacity, as a multiple of the nominal number of samples in its lag.


class MedianFilter:
    """Each taxel's median over the last `MEDIAN_SAMPLES` samples. The first sample fills the whole window.

    The ring buffer holds the previous samples. The median is the new sample, clipped to their two middle values.

    A hub repeats each reading about eight times. The window therefore consists of a few runs of equal samples, and
    their lengths alone show that most samples leave the medians unchanged.
    """

    def __init__(self, taxel_count: int) -> None:
        self._ring = np.empty((taxel_count, _RING_SIZE), np.float32)
        self._sample_count = 0
        self._middle_pair: np.ndarray | None = None
        self._run_lengths: list[int] = []  # Oldest first. Their sum is `MEDIAN_SAMPLES`.
        self._last_sample_bytes = b""
        self._medians = np.empty(0, np.float32)

    def push(self, counts: np.ndarray, _stamp_ns: int = 0) -> np.ndarray:
        """Add a sample (taxels,) and return the medians as float32: the previous array, if they are unchanged."""
        sample_bytes = counts.tobytes()
        if self._sample_count == 0:
            self._ring[:] = counts[:, None]
            self._run_lengths = [MEDIAN_SAMPLES]
            self._medians = counts.astype(np.float32)
        elif self._advance_runs(is_repeat=sample_bytes == self._last_sample_bytes):
            low, high = self._get_middle_pair()
            medians = np.minimum(np.maximum(counts.astype(np.float32), low), high)
            if medians.tobytes() != self._medians.tobytes():
                self._medians = medians
        self._ring[:, self._sample_count % _RING_SIZE] = counts
        self._last_sample_bytes = sample_bytes
        self._sample_count += 1
        self._middle_pair = None
        return self._medians

    def prepare_next_sample(self) -> None:
        """Sort the ring buffer in advance if the samples do not repeat, to reduce the latency of `push`."""
        if len(self._run_lengths) > _MAJORITY:
            self._get_middle_pair()

    def clear(self) -> None:
        """Discard the previous samples."""
        self._sample_count = 0

    def _get_middle_pair(self) -> np.ndarray:
        """Return the two middle values of the ring buffer, shape (2, taxels)."""
        if self._middle_pair is None:
            self._middle_pair = np.sort(self._ring)[:, _MIDDLE_PAIR].T.copy()
        return self._middle_pair

    def _advance_runs(self, *, is_repeat: bool) -> bool:
        """Move one sample from the oldest run to the newest, and return whether a median can have changed.

        A median depends only on which sets of runs hold a majority of the window. A set becomes a majority if it has
        the newest run, lacks the oldest, and now has exactly `_MAJORITY` samples.
        """
        lengths = self._run_lengths
        if not is_repeat:
            lengths.append(0)
        lengths[0] -= 1
        lengths[-1] += 1
        subset_sizes = 1 << lengths[-1]  # Bit n is set if such a set has n samples.
        for length in lengths[1:-1]:
            subset_sizes |= subset_sizes << length
        if lengths[0] == 0:
            del lengths[0]
        return bool(subset_sizes >> _MAJORITY & 1)


class PacedMedianFilter:
    """A median filter for a board with a variable rate. Its window delays by at most 25 ms: 5 samples at 100 Hz."""

    def __init__(self) -> None:
        self._stamps_ns: deque[int] = deque(maxlen=MEDIAN_SAMPLES)
        self._samples: deque[np.ndarray] = deque(maxlen=MEDIAN_SAMPLES)

    def push(self, counts: np.ndarray, stamp_ns: int) -> np.ndarray:
        """Add a sample (taxels,) and return the medians as float32."""
        self._stamps_ns.append(stamp_ns)
        self._samples.append(counts)
        interval_count = len(self._samples) - 1
        span_ns = max(stamp_ns - self._stamps_ns[0], 1)
        half_window = min(interval_count // 2, _MAX_MEDIAN_DELAY_NS * interval_count // span_ns)
        window = np.array([self._samples[-1 - age] for age in range(2 * half_window + 1)], np.float32)
        return np.sort(window, axis=0)[half_window]

    def prepare_next_sample(self) -> None:
        """Do nothing, because the window depends on the next stamp."""

    def clear(self) -> None:
        """Discard the previous samples."""
        self._stamps_ns.clear()
        self._samples.clear()


def create_median_filter(grid: Grid) -> MedianFilter | PacedMedianFilter:
    """Create the median filter for a grid's sensor."""
    if grid.sensor.has_fixed_rate:
        return MedianFilter(grid.taxel_count)
    return PacedMedianFilter()


class DelayLine:
    """Returns the values whose stamp is `lag_s` earlier than the latest."""

    def __init__(self, lag_s: float) -> None:
        self._lag_ns = to_ns(lag_s)
        capacity = round(_DELAY_CAPACITY_FACTOR * lag_s * SAMPLE_RATE_HZ)
        self._entries: deque[tuple[int, np.ndarray]] = deque(maxlen=capacity)

    def push(self, stamp_ns: int, values: np.ndarray) -> np.ndarray:
        """Add `values` and return the delayed ones. Returns `values` if no entry has approximately that age."""
        entries = self._entries
        requested_ns = stamp_ns - self._lag_ns + SAMPLE_PERIOD_NS // 2
        entries.append((stamp_ns, values))
        while len(entries) > 1 and entries[1][0] <= requested_ns:
            entries.popleft()
        delayed_stamp_ns, delayed_values = entries[0]
        if 0 <= requested_ns - delayed_stamp_ns <= _LAG_TOLERANCE_NS:
            return delayed_values
        return values

    def clear(self) -> None:
        """Discard all entries."""
        self._entries.clear()
