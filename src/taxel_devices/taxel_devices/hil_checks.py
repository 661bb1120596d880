"""Hardware-in-the-loop metrics: rates, latencies, and the response to a known press compared with simulation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from taxel_core.timing import NS_PER_S, POLICY_PERIOD_S

BLOCK_TIP_MM = 12.0  # Diameter of the flat round tips of the test block.
_AVERAGING_WINDOW_S = 0.4
# The lag behind the target of a hand with zero latency: half of the ramp, plus the admittance's smoothing.
_RAMP_LAG_S = POLICY_PERIOD_S / 2 + 0.01
_LAG_SEARCH_RANGE_S = (-0.1, 0.5)
_LAG_RESOLUTION_S = 0.002

# The latency limits are slightly above the maximum latencies in training.
_MIN_PAD_RATE_HZ = 450
_MAX_PAD_AGE_MS = 30
_MAX_PAD_LATENCY_MS = 60
_MAX_REST_RESPONSE = 0.02
_MAX_RESPONSE_DIFFERENCE_PERCENT = 10
_MIN_GRIPPER_RATE_HZ = 40
_MAX_GRIPPER_LATENCY_MS = 190
_MIN_ARM_RATE_HZ = 200
_MAX_ARM_LATENCY_MS = 70


@dataclass(frozen=True)
class TimeSeries:
    """The messages of one topic.

    Attributes:
        stamps_s: Header stamps, shape (messages,).
        arrivals_s: Receive times, shape (messages,).
        values: Shape (messages, ...).
    """

    stamps_s: np.ndarray
    arrivals_s: np.ndarray
    values: np.ndarray

    @classmethod
    def from_rows(cls, rows: Sequence[tuple[int, int, ArrayLike]]) -> Self:
        """Create a series from rows of (stamp in ns, receive time in ns, value)."""
        return cls(
            stamps_s=np.divide([stamp_ns for stamp_ns, _, _ in rows], NS_PER_S),
            arrivals_s=np.divide([arrival_ns for _, arrival_ns, _ in rows], NS_PER_S),
            values=np.array([value for _, _, value in rows], float),
        )

    @property
    def rate_hz(self) -> float:
        """The mean message rate, or 0 for fewer than two messages."""
        if len(self.stamps_s) < 2:
            return 0.0
        return (len(self.stamps_s) - 1) / float(np.ptp(self.stamps_s))

    def compute_mean_before(self, end_s: float) -> np.ndarray:
        """Average the values in the window of `_AVERAGING_WINDOW_S` that ends at `end_s`."""
        in_window = (self.stamps_s > end_s - _AVERAGING_WINDOW_S) & (self.stamps_s <= end_s)
        return self.values[in_window].mean(axis=0)


@dataclass(frozen=True)
class HilRecording:
    """The topics recorded while the hand moved up and down, pressed the block and opened."""

    real_parts: Sequence[str]
    close_command_ns: int | None  # Time of the first command to close the fingers. None if there was no press.
    press_end_ns: int  # End of the last press.
    response: TimeSeries
    simulated_response: TimeSeries
    position_ticks: TimeSeries
    height_m: TimeSeries
    target_height_m: TimeSeries


@dataclass(frozen=True)
class HilMetric:
    """One measured value with its limits."""

    part: str
    name: str
    value: float
    unit: str
    minimum: float | None = None
    maximum: float | None = None

    @property
    def passed(self) -> bool:
        """Whether the value is within its limits. NaN fails any limit."""
        meets_minimum = self.minimum is None or self.value >= self.minimum
        meets_maximum = self.maximum is None or self.value <= self.maximum
        return meets_minimum and meets_maximum


def compute_hil_metrics(recording: HilRecording) -> Iterator[HilMetric]:
    """Yield the metrics of the pads, the gripper and, if it moved, the arm."""
    yield from _compute_pad_metrics(recording)
    yield from _compute_gripper_metrics(recording)
    if len(recording.target_height_m.values):
        latency_ms = 1000 * estimate_arm_latency_s(recording.height_m, recording.target_height_m)
        yield HilMetric("arm", "rate", recording.height_m.rate_hz, "Hz", minimum=_MIN_ARM_RATE_HZ)
        yield HilMetric("arm", "latency", latency_ms, "ms", maximum=_MAX_ARM_LATENCY_MS)


def _compute_pad_metrics(recording: HilRecording) -> Iterator[HilMetric]:
    measured = recording.response
    simulated = recording.simulated_response
    yield HilMetric("pads", "rate", measured.rate_hz, "Hz", minimum=_MIN_PAD_RATE_HZ)
    age_ms = 1000 * np.median(measured.arrivals_s - measured.stamps_s)
    yield HilMetric("pads", "age on arrival", age_ms, "ms", maximum=_MAX_PAD_AGE_MS)

    measured_mean = measured.compute_mean_before(recording.press_end_ns / NS_PER_S)
    simulated_mean = simulated.compute_mean_before(recording.press_end_ns / NS_PER_S)
    if recording.close_command_ns is None:
        yield HilMetric("pads", "response at rest", measured_mean.max(), "r", maximum=_MAX_REST_RESPONSE)
        return
    lag_s = estimate_lag_s(
        simulated.stamps_s, simulated.values.sum(axis=1), measured.stamps_s, measured.values.sum(axis=1)
    )
    yield HilMetric("pads", "latency", round(1000 * lag_s), "ms", maximum=_MAX_PAD_LATENCY_MS)
    difference_percent = 100 * np.abs(measured_mean - simulated_mean).max() / (simulated_mean.max() + 1e-9)
    yield HilMetric("pads", "difference", difference_percent, "%", maximum=_MAX_RESPONSE_DIFFERENCE_PERCENT)


def _compute_gripper_metrics(recording: HilRecording) -> Iterator[HilMetric]:
    positions = recording.position_ticks
    if recording.close_command_ns is not None:
        first_motion_s = positions.stamps_s[np.argmax(positions.values != positions.values[0])]
        latency_ms = 1000 * (first_motion_s - recording.close_command_ns / NS_PER_S)
        yield HilMetric("gripper", "latency", latency_ms, "ms", maximum=_MAX_GRIPPER_LATENCY_MS)
    yield HilMetric("gripper", "rate", positions.rate_hz, "Hz", minimum=_MIN_GRIPPER_RATE_HZ)


def estimate_arm_latency_s(height_m: TimeSeries, target_height_m: TimeSeries) -> float:
    """Estimate the lag of the measured height behind the ramps between its targets."""
    times_s = height_m.stamps_s
    targets_m = np.append(height_m.values[0], target_height_m.values)  # The initial height precedes the first target.
    active_target_m = targets_m[target_height_m.stamps_s.searchsorted(times_s, "right")]
    return estimate_lag_s(times_s, active_target_m, times_s, height_m.values) - _RAMP_LAG_S


def estimate_lag_s(
    reference_times_s: np.ndarray, reference: np.ndarray, signal_times_s: np.ndarray, signal: np.ndarray
) -> float:
    """Find the lag in `_LAG_SEARCH_RANGE_S` that maximizes the correlation of `signal` with the delayed `reference`.

    The result does not depend on the scale of either signal.
    """
    lags_s = np.arange(*_LAG_SEARCH_RANGE_S, _LAG_RESOLUTION_S)
    correlations = [
        np.corrcoef(np.interp(signal_times_s - lag_s, reference_times_s, reference), signal)[0, 1] for lag_s in lags_s
    ]
    return float(lags_s[np.argmax(np.nan_to_num(correlations))])
