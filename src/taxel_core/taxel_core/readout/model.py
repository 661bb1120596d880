"""The readout model in both directions. The simulator, the emulators, the live graph and replay share it.

    r ─curves─▶ ─hysteresis─▶ ─crosstalk─▶ signal = (counts - baseline) / β

The model is rate-independent, so any sample rate gives the same result, and a repeated sample changes nothing.
"""

from types import EllipsisType

import numpy as np

from taxel_core.readout.curves import ReadoutCurves
from taxel_core.readout.hysteresis import PlayOperators
from taxel_core.readout.parameters import ReadoutParams

type PadIndex = np.ndarray | int | slice | EllipsisType


class _Readout:
    """The state of an array of pads.

    Args:
        params: The parameters of all pads.
        shape: The shape of a sample, (..., taxels of one pad).
    """

    def __init__(self, params: ReadoutParams, shape: tuple[int, ...]) -> None:
        self._crosstalk = params.crosstalk
        self._curves = ReadoutCurves(params)
        self._operators = PlayOperators([ratio for ratio, _ in params.hysteresis], shape)
        self._weights = np.array([weight for _, weight in params.hysteresis])

    @property
    def memory(self) -> np.ndarray:
        """The whole state, shape (operators, *shape). Assign a copy to continue from a saved state."""
        return self._operators.memory

    @memory.setter
    def memory(self, values: np.ndarray) -> None:
        self._operators.memory = np.reshape(values, self._operators.memory.shape)

    def reset(self, index: PadIndex = ...) -> None:
        """Forget the history of the pads at `index` of the first axis. A load on them then counts as rising."""
        self._operators.memory[:, index] = 0


class ForwardReadout(_Readout):
    """Converts the response r to the signal of a real pad."""

    def apply(self, response: np.ndarray) -> np.ndarray:
        """Process the next sample of r ≥ 0, and return the signal, which crosstalk can make negative."""
        signal = self._operators.add_hysteresis(self._curves.to_signal(response), self._weights)
        return signal - self._crosstalk * signal.mean(axis=-1, keepdims=True)


class InverseReadout(_Readout):
    """Converts the signal of a real pad to the response r."""

    def apply(self, signal: np.ndarray) -> np.ndarray:
        """Process the next sample of the signal, and return r ≥ 0 as float64."""
        without_crosstalk = remove_crosstalk(signal, self._crosstalk)
        return self._curves.to_response(self._operators.remove_hysteresis(without_crosstalk, self._weights))


def remove_crosstalk(signal: np.ndarray, crosstalk: float) -> np.ndarray:
    """Add back the fraction of the mean that each taxel of a signal (..., taxels) has lost, and clip at 0."""
    total_weight = crosstalk / (1 - crosstalk) / signal.shape[-1]
    return np.maximum(signal + total_weight * signal.sum(axis=-1, keepdims=True), 0)


def invert_series(params: ReadoutParams, signal: np.ndarray) -> np.ndarray:
    """Convert a signal of shape (samples, ..., taxels), which starts without history, to r."""
    operators = PlayOperators([ratio for ratio, _ in params.hysteresis], signal.shape[1:])
    weights = np.array([weight for _, weight in params.hysteresis])
    corrected = remove_crosstalk(signal, params.crosstalk)
    for index, sample in enumerate(corrected if params.hysteresis else ()):
        corrected[index] = operators.remove_hysteresis(sample, weights)
    return ReadoutCurves(params).to_response(corrected)
