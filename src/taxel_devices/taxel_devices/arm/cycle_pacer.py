"""The rate limit of the arm's control cycle on the steady clock.

After a stall of the process, the queued joint states arrive in a burst. `forward_position_controller` executes only
the newest target, so a cycle for each of them would make the arm jump. The motion is delayed instead.
"""

import math

from taxel_devices.arm.admittance import CYCLE_S

_MIN_MEAN_PERIOD_S = 0.98 * CYCLE_S  # The robot's clock may be slightly faster than this computer's.
_JITTER_TOLERANCE_S = CYCLE_S / 2


class CyclePacer:
    """Admits one cycle per `CYCLE_S` on average, and a cycle that is early by up to `_JITTER_TOLERANCE_S`."""

    def __init__(self) -> None:
        self._due_s = -math.inf

    def admit_cycle(self, steady_s: float) -> bool:
        """Return whether a cycle may run at `steady_s`. If so, the caller must run it."""
        if steady_s < self._due_s - _JITTER_TOLERANCE_S:
            return False
        self._due_s = max(self._due_s, steady_s) + _MIN_MEAN_PERIOD_S
        return True
