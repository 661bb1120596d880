"""Estimation of the delay between the tactile data and the reference force, by cross-correlation."""

from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage

from taxel_core.errors import CalibrationError
from taxel_core.timing import NS_PER_S
from taxel_tools.calibrating.recording import StampedSeries
from taxel_tools.calibrating.segments import BIN_S, RecordingSegment

MAX_DELAY_S = 1.0
_MAX_LAG_BINS = round(MAX_DELAY_S / BIN_S)
_LAG_COUNT = 2 * _MAX_LAG_BINS + 1
_DERIVATIVE_SIGMA_BINS = 2
_MIN_CORRELATION = 0.3  # The normalized cross-correlation at the peak.


def estimate_force_delay_ns(segments: Sequence[RecordingSegment], force: StampedSeries) -> int:
    """Return the time by which the reference force lags the tactile data. It is negative if the force leads.

    The estimate is the lag with the highest cross-correlation between the two signals' rates of change. A parabola
    through the peak and its two neighbours refines it to a fraction of a bin.

    Raises:
        CalibrationError: If there is no significant peak within ±`MAX_DELAY_S`.
    """
    results = [_cross_correlate(segment, force) for segment in segments]
    correlation = np.sum([segment_correlation for segment_correlation, _ in results], axis=0)
    sums_of_squares = np.sum([segment_squares for _, segment_squares in results], axis=0)

    peak_index = int(correlation.argmax())
    is_within_range = 0 < peak_index < _LAG_COUNT - 1
    is_significant = correlation[peak_index] > _MIN_CORRELATION * np.sqrt(sums_of_squares.prod())
    if not (is_within_range and is_significant):
        raise CalibrationError(
            f"the reference force does not correlate with the tactile data at any delay within ±{MAX_DELAY_S:g} s. "
            "Check the force sensor, or select another one with --force-topic"
        )
    before, peak, after = correlation[peak_index - 1 : peak_index + 2]
    vertex_index = peak_index + (before - after) / (2 * (before - 2 * peak + after))
    return round((vertex_index * BIN_S - MAX_DELAY_S) * NS_PER_S)


def _cross_correlate(segment: RecordingSegment, force: StampedSeries) -> tuple[np.ndarray, np.ndarray]:
    """Return the cross-correlation at each lag, shape (lags,), and the two signals' sums of squares, shape (2,)."""
    start_index, end_index = np.searchsorted(force.time_ns, [segment.start_ns, segment.end_ns])
    if end_index - start_index < 2:
        return np.zeros(_LAG_COUNT), np.zeros(2)
    bin_times_ns = segment.time_ns - segment.start_ns
    force_times_ns = force.time_ns[start_index:end_index] - segment.start_ns
    force_channels = force.values[start_index:end_index].T
    resampled_force = np.stack([np.interp(bin_times_ns, force_times_ns, channel) for channel in force_channels])

    # The magnitude of the derivative is independent of the reference's sign, axes and offset.
    force_rate = np.linalg.norm(_differentiate(resampled_force), axis=0)
    tactile_rate = np.abs(_differentiate(segment.energy.astype(float)))
    signals = np.stack([force_rate - force_rate.mean(), tactile_rate - tactile_rate.mean()])

    fft_length = fft.next_fast_len(len(bin_times_ns) + _LAG_COUNT, real=True)
    force_spectrum, tactile_spectrum = fft.rfft(signals, fft_length)
    circular_correlation = fft.irfft(force_spectrum * tactile_spectrum.conj(), fft_length)
    return np.roll(circular_correlation, _MAX_LAG_BINS)[:_LAG_COUNT], (signals**2).sum(axis=1)


def _differentiate(values: np.ndarray) -> np.ndarray:
    """Return the smoothed derivative along the last axis."""
    return ndimage.gaussian_filter1d(values, _DERIVATIVE_SIGMA_BINS, order=1)
