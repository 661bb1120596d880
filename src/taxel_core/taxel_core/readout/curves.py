"""The memoryless part of the readout model: the toe and the compression, as three invertible corrections."""

import numpy as np

from taxel_core.readout.parameters import ReadoutParams, Table

_LEVEL_TAXEL_COUNT = 4  # A small contact loads at most this many taxels, wherever it lies.
_EXTRAPOLATION_LENGTH = 1e3  # Far beyond any signal.
_MIN_TOTAL = 1e-9


class ReadoutCurves:
    """Applies `taxel_curve`, `contact_curve` and `spread_gains` to non-negative arrays of shape (..., taxels).

    The last two scale all taxels of a pad alike. They leave the effective number of loaded taxels, n = (Σ x)² / Σ x²,
    unchanged, so each has a closed-form inverse. The level of a contact is Σ x for n ≤ 4, which does not depend on the
    position of a small contact within a taxel, and 4 Σ x / n for a larger one, which follows its pressure.
    """

    def __init__(self, params: ReadoutParams) -> None:
        self._taxel_curve = _extend_curve(params.taxel_curve)
        self._contact_curve = _extend_curve(params.contact_curve)
        self._spread_gains = np.transpose(params.spread_gains or ((1.0, 1.0),))

    def to_response(self, signal: np.ndarray) -> np.ndarray:
        """Convert a signal without hysteresis and crosstalk to r."""
        corrected = np.interp(signal, *self._taxel_curve)
        level, taxel_count = measure_contact(corrected)
        corrected_level = np.interp(level, *self._contact_curve) * np.interp(taxel_count, *self._spread_gains)
        return corrected * (corrected_level / level)

    def to_signal(self, response: np.ndarray) -> np.ndarray:
        """Convert r to a signal without hysteresis and crosstalk."""
        corrected_level, taxel_count = measure_contact(response)
        level = np.interp(corrected_level / np.interp(taxel_count, *self._spread_gains), *self._contact_curve[::-1])
        return np.interp(response * (level / corrected_level), *self._taxel_curve[::-1])


def measure_contact(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the level and the effective number of loaded taxels of values (..., taxels), each of shape (..., 1)."""
    total = values.sum(axis=-1, keepdims=True) + _MIN_TOTAL
    typical_value = ((values * values).sum(axis=-1, keepdims=True) + _MIN_TOTAL**2) / total
    return np.minimum(total, _LEVEL_TAXEL_COUNT * typical_value), total / typical_value


def _extend_curve(curve: Table) -> np.ndarray:
    """Return the inputs and outputs (2, points) of a curve, from the origin to a far point on its last slope."""
    points = np.array([(0.0, 0.0), *(curve or ((1.0, 1.0),))])
    last_step = points[-1] - points[-2]
    far_point = points[-1] + last_step * (_EXTRAPOLATION_LENGTH / last_step.min())
    return np.vstack([points, far_point]).T.copy()
