"""The raw counts and the forces of the current press, and their conversion to one table of aligned samples."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.signal import savgol_filter

from taxel_core.errors import CalibrationError
from taxel_core.faults import Fault, FaultCode
from taxel_core.timing import MAX_AGE_S, NS_PER_S, Instant, StreamMonitor, to_ns

_MAX_REFERENCE_AGE_S = 0.5  # A load cell may send as few as five readings per second.
_MAX_STREAM_LENGTH = 50_000  # Samples. At 1 kHz, that is several times the longest press.
_FORCE_PERIOD_S = 0.02  # The forces are resampled at the rate of `arm/wrench`.
_SMOOTHING_WINDOW_LENGTH = 15  # A quadratic fit over 0.3 s reduces the wrist sensor's noise to 0.09 N.
_ROW_STRIDE = 2  # Of the resampled forces. Rows are then 40 ms apart, so no two share a reading of the taxels.
_REFERENCE_DELAYS_S = np.arange(-0.1, 0.5, 0.005)  # The candidates for the reference's lag behind the wrist sensor.
_REFERENCE_SCALE_RANGE = (0.7, 1.4)  # Relative to the wrist sensor.
# A taxel is touched if it exceeds its rest value by this many standard deviations, plus a margin for drift.
_CONTACT_SIGMAS = 8
_CONTACT_MARGIN_COUNTS = 20

type TimeRange = tuple[int, int]
"""A start and an end in nanoseconds."""


@dataclass(frozen=True, eq=False)
class PressSamples:
    """One press from rest to rest.

    Attributes:
        stamps_ns: Shape (samples,).
        force_n: The normal force by the reference, or by the wrist sensor if there is none, shape (samples,).
        wrist_force_n: The normal force by the wrist sensor, shape (samples,).
        counts: Raw counts in the order in which they were received, shape (samples, taxels of both pads).
        rise_counts: The counts at the peak force minus those at rest, and 0 where that is within the noise.
    """

    stamps_ns: np.ndarray
    force_n: np.ndarray
    wrist_force_n: np.ndarray
    counts: np.ndarray
    rise_counts: np.ndarray


class SampleStream:
    """The recent samples of one sensor."""

    def __init__(self, name: str, max_age_s: float = MAX_AGE_S) -> None:
        self.monitor = StreamMonitor(name, steady_timeout_s=math.inf, max_age_s=max_age_s)
        self.samples: deque[tuple[int, np.ndarray]] = deque(maxlen=_MAX_STREAM_LENGTH)

    def add(self, stamp_ns: int, values: np.ndarray) -> None:
        """Append a sample. A non-finite one is ignored, so a sensor that sends only those becomes stale."""
        if np.isfinite(values).all():
            self.monitor.update(stamp_ns, steady_s=0.0)
            self.samples.append((stamp_ns, values))

    def discard_history(self) -> None:
        """Keep only the latest sample."""
        while len(self.samples) > 1:
            self.samples.popleft()

    def to_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the stamps in nanoseconds, shape (samples,), and the values, shape (samples, channels)."""
        stamps_ns, values = zip(*self.samples, strict=True)
        return np.array(stamps_ns), np.array(values, dtype=float)

    def resample(self, stamps_ns: np.ndarray) -> np.ndarray:
        """Interpolate linearly at evenly spaced stamps. Returns shape (stamps, channels).

        A stream that is faster than `stamps_ns` is averaged first, so that all its samples reduce the noise.
        """
        sample_stamps_ns, values = self.to_arrays()
        times_ns = (sample_stamps_ns - stamps_ns[0]).astype(float)
        _, bin_indices = np.unique(np.rint(times_ns / (stamps_ns[1] - stamps_ns[0])), return_inverse=True)
        bin_times_ns, *bin_values = (
            np.bincount(bin_indices, column) / np.bincount(bin_indices) for column in (times_ns, *values.T)
        )
        return np.column_stack([np.interp(stamps_ns - stamps_ns[0], bin_times_ns, column) for column in bin_values])


class SensorLog:
    """Collects the samples of one press at a time. The caller adds each message to its stream.

    Attributes:
        counts: The raw counts of both pads.
        wrist_force: The force on the hand in `base` in N, shape (3,).
        reference: The force of a load cell in N, shape (1,) or (3,) in any frame. None if there is no load cell.
    """

    def __init__(self, *, has_reference: bool) -> None:
        self.counts = SampleStream("the tactile data")
        self.wrist_force = SampleStream("the wrist wrench")
        self.reference = SampleStream("the reference force", _MAX_REFERENCE_AGE_S) if has_reference else None
        self._streams = [stream for stream in (self.counts, self.wrist_force, self.reference) if stream]
        self._rest_counts = np.zeros(0)
        self._threshold_counts = np.zeros(0)

    def find_fault(self, now: Instant) -> Fault | None:
        """Return a fault if a stream is absent or stale."""
        return next((fault for stream in self._streams if (fault := stream.monitor.find_fault(now))), None)

    def start_press(self) -> None:
        """Discard the samples of the previous press."""
        for stream in self._streams:
            stream.discard_history()

    def measure_rest(self) -> None:
        """Take the samples since `start_press` as the rest counts and the noise of each taxel."""
        _, counts = self.counts.to_arrays()
        self._rest_counts = counts.mean(axis=0)
        self._threshold_counts = _CONTACT_SIGMAS * counts.std(axis=0) + _CONTACT_MARGIN_COUNTS

    def detect_contact(self) -> bool:
        """Return whether any taxel is above its rest counts. That needs no calibration."""
        _, counts = self.counts.samples[-1]
        return bool((counts - self._rest_counts > self._threshold_counts).any())

    def extract_press(self, direction: np.ndarray, first_rest: TimeRange, last_rest: TimeRange) -> PressSamples:
        """Align the streams, and zero the forces by interpolating between the two rests, which removes their drift.

        Args:
            direction: The unit vector of the normal force on the hand in `base`, shape (3,).
            first_rest: When the hand rested without contact before the press.
            last_rest: When it did so afterwards.

        Raises:
            CalibrationError: If the reference disagrees with the wrist sensor.
        """
        stamps_ns = np.arange(first_rest[0], last_rest[1], to_ns(_FORCE_PERIOD_S))
        rest_masks = [(start_ns <= stamps_ns) & (stamps_ns <= end_ns) for start_ns, end_ns in (first_rest, last_rest)]
        wrist_force_n = _zero_and_smooth(self.wrist_force.resample(stamps_ns) @ direction, rest_masks)
        force_n = wrist_force_n
        if self.reference is not None:
            force_n = _zero_and_smooth(_align_reference(self.reference, stamps_ns, wrist_force_n), rest_masks)

        count_stamps_ns, counts = self.counts.to_arrays()
        counts = counts[np.searchsorted(count_stamps_ns, stamps_ns).clip(max=len(counts) - 1)]
        rise_counts = counts[wrist_force_n.argmax()] - self._rest_counts
        rows = slice(None, None, _ROW_STRIDE)
        return PressSamples(
            stamps_ns=stamps_ns[rows],
            force_n=force_n[rows],
            wrist_force_n=wrist_force_n[rows],
            counts=counts[rows].astype(int),
            rise_counts=np.where(rise_counts > self._threshold_counts, rise_counts, 0),
        )


def _zero_and_smooth(force_n: np.ndarray, rest_masks: list[np.ndarray]) -> np.ndarray:
    indices = np.arange(len(force_n))
    rest_indices = [indices[mask].mean() for mask in rest_masks]
    offsets_n = np.interp(indices, rest_indices, [force_n[mask].mean() for mask in rest_masks])
    return np.asarray(savgol_filter(force_n - offsets_n, _SMOOTHING_WINDOW_LENGTH, polyorder=2))


def _align_reference(reference: SampleStream, stamps_ns: np.ndarray, wrist_force_n: np.ndarray) -> np.ndarray:
    """Return the reference at `stamps_ns` without its delay, along the direction in which the press loads it."""
    forces_n = reference.resample(stamps_ns)
    centred_wrist_n = wrist_force_n - wrist_force_n.mean()
    times_s = (stamps_ns - stamps_ns[0]) / NS_PER_S

    def advance_by(delay_s: float) -> np.ndarray:
        return np.column_stack([np.interp(times_s + delay_s, times_s, column) for column in forces_n.T])

    aligned_n = max(map(advance_by, _REFERENCE_DELAYS_S), key=lambda values: np.linalg.norm(centred_wrist_n @ values))
    slopes = centred_wrist_n @ aligned_n / (centred_wrist_n @ centred_wrist_n)
    scale = float(np.linalg.norm(slopes))
    min_scale, max_scale = _REFERENCE_SCALE_RANGE
    if not min_scale <= scale <= max_scale:
        raise CalibrationError(
            f"the reference force reads {scale:.3g} times the wrist sensor's force; it must measure the horizontal "
            "force on the probe, in newtons",
            FaultCode.TRACKING_FAILURE,
        )
    return np.asarray(aligned_n @ slopes / scale)
