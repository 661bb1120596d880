"""An adapter from FlexiTac pads to the tactile features of a LeRobot frame."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from taxel_core.calibration import Calibration
from taxel_core.errors import InvalidArgumentError, TaxelError
from taxel_core.layout import PADS
from taxel_core.policy.imitation import TACTILE_KEY_PREFIX
from taxel_devices.tactile.flexitac.standalone import BackgroundReader, TactileReading

_READ_TIMEOUT_S = 0.2  # After a stall of the whole process, the reader's thread needs time to process its backlog.
_POLL_INTERVAL_S = 0.01

# The defaults of LeFlexiTac's normalization.
_LEFLEXITAC_BASELINE_FRAME_COUNT = 30
_LEFLEXITAC_THRESHOLD_COUNTS = 25
_LEFLEXITAC_MAX_COUNTS = 100
_LEFLEXITAC_NOISE_SCALE_COUNTS = 30


@dataclass
class PadsConfig:
    """The FlexiTac pads."""

    # One serial port per pad, with the left pad first.
    ports: list[str] = field(default_factory=lambda: ["/dev/ttyUSB0"])
    # A file written by `taxel calibrate`. Without one, the heat maps use a nominal gain.
    calibration: Path | None = None

    def get_feature_keys(self) -> list[str]:
        """Return LeFlexiTac's feature key for each port.

        Raises:
            InvalidArgumentError: There are not one or two ports.
        """
        if not 1 <= len(self.ports) <= len(PADS):
            raise InvalidArgumentError(f"--pads.ports must have one or two ports, got {self.ports}")
        pad_names = PADS if len(self.ports) > 1 else ["primary"]
        return [f"{TACTILE_KEY_PREFIX}{name}" for name in pad_names]


class HeatMapReader:
    """Reads one heat map per pad. The constructor measures the baseline, so the pads must be unloaded until it returns.

    Args:
        config: The ports and the calibration.
        feature_keys: The feature key for each port.
        leflexitac: Whether to normalize the heat maps as LeFlexiTac does, instead of scaling them by force.
    """

    def __init__(self, config: PadsConfig, feature_keys: Sequence[str], *, leflexitac: bool = False) -> None:
        if len(feature_keys) != len(config.ports):
            raise InvalidArgumentError(
                f"--pads.ports must have one port for each of {', '.join(feature_keys)}, got {config.ports}"
            )
        self._feature_keys = feature_keys
        calibration = Calibration.load(config.calibration) if config.calibration else None
        self._reader = BackgroundReader(config.ports, calibration)
        self._leflexitac_baseline_counts: np.ndarray | None = None
        if leflexitac:
            try:
                self._leflexitac_baseline_counts = self._measure_baseline_counts()
            except TaxelError:
                self.close()
                raise

    def read(self) -> dict[str, np.ndarray]:
        """Return the latest heat map (rows, columns) of each pad, by feature key.

        Raises:
            DeviceError: No recent reading became available within the timeout.
        """
        reading = self._wait_for_reading()
        if self._leflexitac_baseline_counts is None:
            heat_maps = reading.heat_map
        else:
            heat_maps = normalize_by_frame_peak(reading.counts - self._leflexitac_baseline_counts)
        return dict(zip(self._feature_keys, heat_maps, strict=True))

    def close(self) -> None:
        """Close the serial ports."""
        self._reader.close()

    def _measure_baseline_counts(self) -> np.ndarray:
        samples = []
        for _ in range(_LEFLEXITAC_BASELINE_FRAME_COUNT):
            time.sleep(_POLL_INTERVAL_S)
            samples.append(self._wait_for_reading().counts)
        return np.median(samples, axis=0)

    def _wait_for_reading(self) -> TactileReading:
        """Retry for `_READ_TIMEOUT_S`, and let the error of the last attempt propagate."""
        for _ in range(round(_READ_TIMEOUT_S / _POLL_INTERVAL_S)):
            try:
                return self._reader.get_latest_reading()
            except TaxelError:
                time.sleep(_POLL_INTERVAL_S)
        return self._reader.get_latest_reading()


def normalize_by_frame_peak(counts: np.ndarray) -> np.ndarray:
    """Compute LeFlexiTac's heat maps, in which every firm press has a peak of 1.

    Args:
        counts: Counts minus the baseline, shape (pads, rows, columns).
    """
    signal_counts = (counts - _LEFLEXITAC_THRESHOLD_COUNTS).clip(0, _LEFLEXITAC_MAX_COUNTS)
    peak_counts = signal_counts.max(axis=(1, 2), keepdims=True)
    scale_counts = np.where(peak_counts >= _LEFLEXITAC_THRESHOLD_COUNTS, peak_counts, _LEFLEXITAC_NOISE_SCALE_COUNTS)
    return (signal_counts / scale_counts).astype(np.float32)
