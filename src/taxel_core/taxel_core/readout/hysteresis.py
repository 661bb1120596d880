"""Rate-independent hysteresis as a sum of play operators whose widths are proportional to the signal s.

Operator k has a ratio ρ_k > 1, a weight w_k and a memory m_k, which each sample clips to [s, ρ_k s]. The signal without
hysteresis is

    x = s - Σ w_k (m_k - s) / (ρ_k - 1)

Under a rising load m_k = s, so x = s: loading shows no hysteresis. Far below a peak, x = (1 - Σ w) s.
An unloaded taxel has m_k = 0, so it forgets its history. The operators are homogeneous, and thus independent of β.
"""

from collections.abc import Sequence

import numpy as np

_MIN_SEGMENT_LENGTH = 1e-12


class PlayOperators:
    """The memories of the play operators of an array of taxels. Use one instance for one direction only.

    Attributes:
        memory: m, shape (operators, *shape).
    """

    def __init__(self, ratios: Sequence[float], shape: tuple[int, ...]) -> None:
        self._ratios = np.reshape(ratios, (-1, *(1,) * len(shape)))
        self._inverse_widths = 1 / (self._ratios - 1)
        self.memory = np.zeros((len(ratios), *shape))

    def update(self, signal: np.ndarray) -> np.ndarray:
        """Process a non-negative sample s, and return each (m_k - s) / (ρ_k - 1), shape (operators, *shape)."""
        self.memory = self._clip_memory(signal)
        return (self.memory - signal) * self._inverse_widths

    def remove_hysteresis(self, signal: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Process a non-negative sample s, and return x."""
        return subtract_lags(signal, self.update(signal), weights)

    def add_hysteresis(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Process a non-negative sample x, and return s. This is the exact inverse of `remove_hysteresis`.

        For the current memories, x is an increasing piecewise linear function of s, with corners at m_k / ρ_k and m_k.
        """
        corners = np.sort(np.concatenate([np.zeros((1, *values.shape)), self.memory / self._ratios, self.memory]), 0)
        corner_values = np.stack(
            [
                subtract_lags(corner, (self._clip_memory(corner) - corner) * self._inverse_widths, weights)
                for corner in corners
            ]
        )
        segment_lengths = np.maximum(np.diff(corner_values, axis=0), _MIN_SEGMENT_LENGTH)
        segment_fractions = ((values - corner_values[:-1]) / segment_lengths).clip(0, 1)
        above_last_corner = np.maximum(values - corner_values[-1], 0)
        signal = (segment_fractions * np.diff(corners, axis=0)).sum(axis=0) + above_last_corner
        self.memory = self._clip_memory(signal)
        return signal

    def _clip_memory(self, signal: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(self.memory, signal), self._ratios * signal)


def subtract_lags(signal: np.ndarray, lags: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return x, given s, the result of `PlayOperators.update` and w."""
    return signal - (weights @ lags.reshape(len(weights), signal.size)).reshape(signal.shape)
