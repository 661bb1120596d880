"""The self-test checks of a TSF-85 hub."""

from collections.abc import Iterator

import numpy as np

from taxel_core.layout import PADS, TSF85
from taxel_core.sensors import TSF85_SENSOR, Grid
from taxel_core.tactile.fault_detection import TaxelFault, find_faulty_taxels
from taxel_core.timing import MAX_AGE_S, REFRESH_RATE_HZ
from taxel_devices.check_result import CheckResult
from taxel_devices.tactile.interface import Capture
from taxel_devices.tactile.self_test import CABLE_HINT, TactileCheck, check_noise_and_drift, estimate_noise_counts
from taxel_devices.tactile.tsf85.frames import StreamRates
from taxel_devices.tactile.tsf85.protocol import PACKET_RATE_HZ, SAMPLE_PACKET_BYTES, PacketParser

_MIN_RATE_FRACTION = 0.9
_MAX_SKIPPED_FRACTION = 0.01
_BYTES_PER_FRAME = 2 * len(PADS) * SAMPLE_PACKET_BYTES  # Each finger sends two packets per frame.
_FRAMES_PER_READING = 9  # 500 Hz / 60 Hz, rounded up, so that the selected frames are distinct readings.
_CONNECTOR_HINT = "reseat the fingers' connectors"
_TAXEL_HINT = "clean the pad and reseat it; if that fails, have it replaced"


def check_hub(capture: Capture, parser: PacketParser, rates: StreamRates | None) -> Iterator[CheckResult]:
    """Check the identity, the rates and the taxels of a connected hub. The pads must have been unloaded."""
    yield CheckResult(TactileCheck.FIRMWARE, parser.firmware or "not reported")
    if parser.serial_numbers:
        yield CheckResult(TactileCheck.SERIAL_NUMBERS, ", ".join(parser.serial_numbers))
    frame_count = len(capture.counts)
    if rates is None or frame_count < REFRESH_RATE_HZ:
        return
    yield _check_rates(TactileCheck.PACKETS, rates.packets_hz, PACKET_RATE_HZ, CABLE_HINT)
    yield _check_rates(TactileCheck.FRESH_READINGS, rates.fresh_readings_hz, REFRESH_RATE_HZ, _CONNECTOR_HINT)
    skipped_fraction = parser.skipped_bytes / (_BYTES_PER_FRAME * frame_count)
    hint = CABLE_HINT if skipped_fraction > _MAX_SKIPPED_FRACTION else None
    yield CheckResult(TactileCheck.CORRUPT_PACKETS, f"{skipped_fraction:.1%} of the bytes", hint)
    is_continuous = np.diff(capture.times_s).max() <= MAX_AGE_S
    if is_continuous:
        yield from _check_taxels(capture.counts[::_FRAMES_PER_READING], capture.times_s[::_FRAMES_PER_READING])


def _check_rates(check: TactileCheck, finger_rates_hz: tuple[float, ...], nominal_hz: int, hint: str) -> CheckResult:
    is_slow = min(finger_rates_hz) < _MIN_RATE_FRACTION * nominal_hz
    detail = f"{finger_rates_hz[0]:.0f} and {finger_rates_hz[1]:.0f} Hz (nominal: {nominal_hz})"
    return CheckResult(check, detail, hint if is_slow else None)


def _check_taxels(readings: np.ndarray, times_s: np.ndarray) -> Iterator[CheckResult]:
    noise_counts = estimate_noise_counts(readings)
    yield from check_noise_and_drift(Grid(), readings, times_s, noise_counts)
    faulty_taxels = find_faulty_taxels(readings, max(noise_counts, TSF85_SENSOR.noise_counts))
    for index, fault in faulty_taxels.items():
        symptom: str = fault
        if fault == TaxelFault.STUCK:
            is_high = readings[0, index] > np.median(readings[0])
            symptom = "stuck high" if is_high else "dead, or stuck low"
        yield CheckResult(TactileCheck.TAXEL, f"{TSF85.describe_taxel(index)} is {symptom}", _TAXEL_HINT)
    if not faulty_taxels:
        yield CheckResult(TactileCheck.TAXELS, f"all {readings.shape[1]} are responsive and stable")
