"""Whether the fingers hold an object, have released it, or have lost it."""

import math

from taxel_core.force import CONTACT_THRESHOLD_N
from taxel_core.timing import to_ns
from taxel_devices.gripper.stiffness_estimator import StiffnessEstimator

# An object is held once this force has lasted this long. Brushing or pushing it gives a lower or a shorter force.
_MIN_HOLDING_FORCE_N = 2 * CONTACT_THRESHOLD_N
_MIN_HOLDING_DURATION_NS = to_ns(0.1)
# Long enough for the fingers to regain a contact that one tick of opening has ended.
_LOSS_TIMEOUT_NS = to_ns(0.3)


class ObjectTracker:
    """Detects a loss: the pads have held an object, and then measure no contact although it was not released.

    Durations are differences of the samples' stamps, so samples that arrive late or in bursts cannot cause a loss.

    Attributes:
        is_lost: It stays set until `reset`, or until the pads hold an object again.
    """

    def __init__(self, stiffness: StiffnessEstimator) -> None:
        self.is_lost = False
        self._stiffness = stiffness
        self._widest_held_tick = math.inf  # The most open position at which the object was held. Infinite if none is.
        self._holding_since_ns: int | None = None
        self._no_contact_since_ns: int | None = None

    def reset(self) -> None:
        """Discard the held object and its loss."""
        self.is_lost = False
        self._widest_held_tick = math.inf

    def update(self, *, may_release: bool) -> None:
        """Process the estimator's latest force.

        Args:
            may_release: Whether opening the fingers beyond the object is a release. Otherwise it is a loss.
        """
        stiffness = self._stiffness
        if stiffness.force_n < _MIN_HOLDING_FORCE_N:
            self._holding_since_ns = None
        elif self._holding_since_ns is None:
            self._holding_since_ns = stiffness.force_stamp_ns
        elif stiffness.force_stamp_ns - self._holding_since_ns >= _MIN_HOLDING_DURATION_NS:
            self._widest_held_tick = min(self._widest_held_tick, stiffness.max_force_tick)
            self.is_lost = False

        if stiffness.in_contact or self._widest_held_tick == math.inf:
            self._no_contact_since_ns = None
        elif may_release and stiffness.min_force_tick < self._widest_held_tick:
            self._widest_held_tick = math.inf
        elif self._no_contact_since_ns is None:
            self._no_contact_since_ns = stiffness.force_stamp_ns
        elif stiffness.force_stamp_ns - self._no_contact_since_ns >= _LOSS_TIMEOUT_NS:
            self._widest_held_tick = math.inf
            self.is_lost = True
