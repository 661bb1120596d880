"""A model of the UR5e's force-torque sensor, shared by the arm's emulator and training.

The sensor is at the flange, and the robot reports its wrench about the tool centre. A force error therefore also
appears as a torque error, with the length of the tool as its lever.
"""

import math

import numpy as np

from taxel_devices.arm.admittance import CYCLE_S
from taxel_devices.arm.wrench_filter import FlangeTransform

# Each value is in N or Nm per axis, at the flange. The quoted precision of 3.5 N and 0.2 Nm is about four standard
# deviations of the sum of the noise and the drift.
WRENCH_NOISE = np.repeat([0.5, 0.03], 3)  # Standard deviation.
_DRIFT = np.repeat([0.8, 0.04], 3)  # The stationary standard deviation of a Gauss-Markov process.
_DRIFT_TIME_CONSTANT_S = 300.0
_MAX_INITIAL_BIAS = np.repeat([1.0, 0.04], 3)
_DRIFT_STEP = _DRIFT * math.sqrt(2 * CYCLE_S / _DRIFT_TIME_CONSTANT_S)


class WrenchSensor:
    """The sensors of a batch of arms. True and measured wrenches are in the tool's frame, about the tool centre.

    Attributes:
        flange: The position of the sensor relative to the tool centre.
        bias: The offset at the flange that zeroing changes, shape (sensor_count, 6).
    """

    def __init__(self, sensor_count: int, rng: np.random.Generator, flange: FlangeTransform) -> None:
        self.flange = flange
        self.bias = np.zeros((sensor_count, 6))
        self._drift = np.zeros((sensor_count, 6))
        self._noise_rng = rng
        (self._drift_rng,) = rng.spawn(1)
        self.reset(slice(None))

    def reset(self, indices: np.ndarray | slice) -> None:
        """Sample a new bias for the selected sensors, and restart their drift."""
        self.bias[indices] = _MAX_INITIAL_BIAS * self._drift_rng.uniform(-1, 1, self.bias[indices].shape)
        self._drift[indices] = 0

    def zero(self, true_wrenches: np.ndarray) -> None:
        """Set the bias so that `true_wrenches`, shape (sensor_count, 6), read zero at the current drift."""
        self.bias = -self.flange.to_flange(true_wrenches) - self._drift

    def measure_offsets(self, indices: np.ndarray, sample_count: int) -> np.ndarray:
        """Return the mean of `sample_count` samples of each selected sensor without a load, at the flange."""
        offsets = self.bias[indices] + self._drift[indices]
        return offsets + WRENCH_NOISE / math.sqrt(sample_count) * self._drift_rng.standard_normal(offsets.shape)

    def measure(self, true_wrenches: np.ndarray) -> np.ndarray:
        """Advance by `CYCLE_S`, and return `true_wrenches`, shape (sensor_count, 6), with bias, drift and noise."""
        shape = self.bias.shape
        self._drift *= 1 - CYCLE_S / _DRIFT_TIME_CONSTANT_S
        self._drift += _DRIFT_STEP * self._drift_rng.standard_normal(shape)
        noise = WRENCH_NOISE * self._noise_rng.standard_normal(shape)
        return true_wrenches + self.flange.to_tool_centre(self.bias + self._drift + noise)
