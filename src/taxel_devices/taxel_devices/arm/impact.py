"""Prediction of the peak force of a collision.

The arm follows its targets with a delay, so the force against a stiff obstacle keeps rising after the arm node has
stopped. The node must therefore stop before the measured force reaches its limit.
"""

import math

import numpy as np

from taxel_core.timing import NS_PER_S

_STOPPING_TIME_S = 0.05  # The latency of a target, plus the lookahead time of the robot's servo.
_MAX_STIFFNESS_N_PER_M = 5e4  # A faster rise of the force is not attributed to the hand's own motion.
# At a lower speed, such as a policy's, the admittance alone keeps a contact with that stiffness under 60 N.
_MIN_IMPACT_SPEED_M_PER_S = 0.028
_NOISE_MARGIN_SIGMAS = 4


class ImpactPredictor:
    """Extrapolates the force that opposes the hand's motion over the arm's stopping time.

    Attributes:
        force_rise_n: The predicted further rise of the force, as of the last `update`. It is never negative.
    """

    def __init__(self) -> None:
        self.force_rise_n = 0.0
        self._stamp_ns = 0
        self._position_m = np.zeros(3)
        self._force_n = np.zeros(3)

    def update(self, stamp_ns: int, position_m: np.ndarray, force_n: np.ndarray, noise_n: float) -> None:
        """Process one control cycle.

        Args:
            stamp_ns: The stamp of the sample.
            position_m: The measured position of the tool centre in `base`, shape (3,).
            force_n: The measured force along the axes of `base`, shape (3,).
            noise_n: The standard deviation of each component of `force_n`.
        """
        elapsed_s = (stamp_ns - self._stamp_ns) / NS_PER_S
        step_m = position_m - self._position_m
        distance_m = math.sqrt(step_m @ step_m)
        self.force_rise_n = 0.0
        if elapsed_s > 0 and distance_m >= _MIN_IMPACT_SPEED_M_PER_S * elapsed_s:
            measured_rise_n = float((self._force_n - force_n) @ step_m) / distance_m
            rise_n = min(measured_rise_n - _NOISE_MARGIN_SIGMAS * noise_n, _MAX_STIFFNESS_N_PER_M * distance_m)
            self.force_rise_n = max(0.0, rise_n * _STOPPING_TIME_S / elapsed_s)
        self._stamp_ns = stamp_ns
        self._position_m = position_m
        self._force_n = force_n
