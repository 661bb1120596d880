"""The self-test of tactile pads: capturing frames, and the checks that all sensors share."""

from collections.abc import Callable, Iterator
from enum import StrEnum

import numpy as np

from taxel_core.faults import Fault
from taxel_core.sensors import Grid
from taxel_core.timing import NS_PER_S, to_ns
from taxel_devices.check_result import CheckResult
from taxel_devices.tactile.interface import Capture, TactileFrame, TactileReader

CABLE_HINT = "try another cable and a dedicated USB port"
_READ_TIMEOUT_S = 0.002
_MAX_NOISE_RATIO = 3  # Relative to the sensor's nominal noise.
_MAX_DRIFT_COUNTS_PER_S = 3.0


class TactileCheck(StrEnum):
    """The subject of a self-test result. The value is the label that `taxel check` prints."""

    STREAM = "stream"
    FIRMWARE = "firmware"
    SERIAL_NUMBERS = "serial numbers"
    PACKETS = "packets"
    FRESH_READINGS = "fresh readings"
    CORRUPT_PACKETS = "damaged packets"
    LEFT_BOARD = "left board"
    RIGHT_BOARD = "right board"
    CORRUPT_FRAMES = "damaged frames"
    NOISE = "noise"
    DRIFT = "drift"
    ROWS = "rows"
    TAXEL = "taxel"
    TAXELS = "taxels"


def run_self_test(reader: TactileReader, now_ns: Callable[[], int], duration_s: float) -> list[CheckResult]:
    """Capture frames for `duration_s`, and evaluate them. The pads must be unloaded."""
    return list(reader.evaluate_capture(capture_frames(reader, now_ns, duration_s)))


def capture_frames(reader: TactileReader, now_ns: Callable[[], int], duration_s: float) -> Capture:
    """Read frames for `duration_s`, or until a port fails to open.

    For a device that may still be booting, the duration starts at the first frame.
    """
    startup_timeout_s = reader.startup_timeout_s
    is_starting = startup_timeout_s is not None
    deadline_ns = now_ns() + to_ns(duration_s if startup_timeout_s is None else startup_timeout_s)
    frames: list[TactileFrame] = []
    first_fault: Fault | None = None
    while (time_ns := now_ns()) < deadline_ns:
        frames += reader.read(_READ_TIMEOUT_S)
        if frames and first_fault is None:
            first_fault = reader.find_fault()
        if frames and is_starting:
            is_starting = False
            deadline_ns = time_ns + to_ns(duration_s)
        if not reader.connection_count:
            break
    # The frame size changes if a board restarts with other firmware.
    frames = [frame for frame in frames if len(frame.counts) == len(frames[-1].counts)]
    return Capture(
        counts=np.array([frame.counts for frame in frames], float),
        times_s=np.array([frame.stamp_ns for frame in frames]) / NS_PER_S,
        fault=first_fault or reader.find_fault(),
    )


def report_stream_fault(fault: Fault, device_name: str) -> CheckResult:
    """Convert a reader's fault to a failed check."""
    hint = f"fix the cause, replug the {device_name}, and check again"
    return CheckResult(TactileCheck.STREAM, fault.message, hint, fault.code)


def estimate_noise_counts(readings: np.ndarray) -> float:
    """Estimate the median standard deviation of the taxels as std(x[t + 1] - x[t]) / √2, which excludes drift.

    Args:
        readings: Distinct readings in counts, shape (readings, taxels).
    """
    return float(np.median(np.diff(readings, axis=0).std(axis=0)) / np.sqrt(2))


def check_noise_and_drift(
    grid: Grid, readings: np.ndarray, times_s: np.ndarray, noise_counts: float
) -> Iterator[CheckResult]:
    """Check the noise, and the median drift of the pad that drifts fastest.

    Args:
        grid: The pads.
        readings: Distinct readings in counts, shape (readings, taxels).
        times_s: Shape (readings,).
        noise_counts: The result of `estimate_noise_counts`.
    """
    is_noisy = noise_counts > _MAX_NOISE_RATIO * grid.sensor.noise_counts
    noise_hint = "leave the pads unloaded, and route their cables away from the motor cable"
    yield CheckResult(TactileCheck.NOISE, f"{noise_counts:.1f} counts", noise_hint if is_noisy else None)

    taxel_slopes = np.polyfit(times_s - times_s[0], readings, 1)[0]
    pad_slopes = np.median(taxel_slopes.reshape(grid.pad_count, -1), axis=1)
    drift_counts_per_s = pad_slopes[np.abs(pad_slopes).argmax()]
    is_drifting = abs(drift_counts_per_s) > _MAX_DRIFT_COUNTS_PER_S
    drift_hint = "let the pads warm up unloaded for a few minutes"
    yield CheckResult(TactileCheck.DRIFT, f"{drift_counts_per_s:+.1f} counts/s", drift_hint if is_drifting else None)
