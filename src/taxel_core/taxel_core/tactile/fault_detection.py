"""Detection of individual taxels that are stuck or flickering."""

from enum import StrEnum, auto

import numpy as np

_MEDIAN_STEP_SIGMAS = 0.954  # The median of |x[t + 1] - x[t]| for white Gaussian noise.
_MAX_NOISE_RATIO = 6  # The noisiest taxel of a real pad has 4.4 times the nominal noise. Beyond this it is vibration.
_SPIKE_SIGMAS = 12
_MIN_SPIKE_COUNT = 3  # Per window of readings.
_MAX_FLICKERING_TAXELS = 4  # More than this at once indicates vibration, not a fault.
_MIN_CHANGING_FRACTION = 0.75  # A constant taxel counts as stuck only if most other taxels change.


class TaxelFault(StrEnum):
    """The failure mode of one taxel."""

    STUCK = auto()
    FLICKERING = auto()


def measure_taxel_noise_counts(readings: np.ndarray, expected_counts: float | np.ndarray) -> np.ndarray:
    """Estimate each taxel's noise from the steps between readings, of which a contact changes only a few.

    Args:
        readings: Raw counts as floats without repeated samples, shape (readings, taxels).
        expected_counts: The nominal or calibrated noise, which is the lower bound of the result.
    """
    measured_counts = np.median(np.abs(np.diff(readings, axis=0)), axis=0) / _MEDIAN_STEP_SIGMAS
    return measured_counts.clip(expected_counts, _MAX_NOISE_RATIO * expected_counts)


def find_faulty_taxels(
    readings: np.ndarray, noise_counts: float | np.ndarray, *, has_coarse_counts: bool = False
) -> dict[int, TaxelFault]:
    """Find the faulty taxels in about one second of data.

    Args:
        readings: Raw counts without repeated samples, shape (readings, taxels).
        noise_counts: The expected standard deviation of the noise, for all taxels or for each.
        has_coarse_counts: Disables the detection of stuck taxels, for a sensor whose healthy taxels can be constant.

    Returns:
        The faults by taxel index.
    """
    readings = readings.astype(np.float32)
    differences = np.diff(readings, axis=0)
    faults: dict[int, TaxelFault] = {}

    # A spike is a large step that is followed by a large step in the opposite direction.
    is_large = np.abs(differences) > _SPIKE_SIGMAS * measure_taxel_noise_counts(readings, noise_counts)
    is_reversal = differences[1:] * differences[:-1] < 0
    spike_counts = (is_large[1:] & is_large[:-1] & is_reversal).sum(axis=0)
    flickering_indices = np.flatnonzero(spike_counts >= _MIN_SPIKE_COUNT).tolist()
    if len(flickering_indices) <= _MAX_FLICKERING_TAXELS:
        faults |= dict.fromkeys(flickering_indices, TaxelFault.FLICKERING)

    is_changing = differences.any(axis=0)
    if is_changing.mean() >= _MIN_CHANGING_FRACTION and not has_coarse_counts:
        faults |= dict.fromkeys(np.flatnonzero(~is_changing).tolist(), TaxelFault.STUCK)
    return faults
