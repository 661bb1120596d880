"""Online baseline removal for a drifting reference force sensor."""

import statistics
from collections import deque

import numpy as np

from taxel_core.timing import to_ns
from taxel_tools.calibrating.recording import compute_gap_threshold_ns

_BASELINE_WINDOW_NS = to_ns(1.5)
_INTERVAL_HISTORY_LENGTH = 21


class ReferenceForce:
    """Subtracts from the reference force its baseline, which is measured before each contact.

    Only the guide and the gripper use the result. The bag stores the raw readings.

    Attributes:
        force_n: The magnitude of the latest baseline-free force.
    """

    def __init__(self) -> None:
        self.force_n = 0.0
        self._last_reading_ns = 0
        self._intervals_ns: deque[int] = deque([0], maxlen=_INTERVAL_HISTORY_LENGTH)
        self._unloaded_readings: deque[tuple[int, np.ndarray]] = deque()  # Time and force.
        self._baseline_n: np.ndarray | None = None

    def push(self, now_ns: int, force_n: np.ndarray, *, is_unloaded: bool) -> None:
        """Process a reading of shape (1,) or (3,). A non-finite reading is ignored."""
        if not np.isfinite(force_n).all():
            return
        self._intervals_ns.append(now_ns - self._last_reading_ns)
        self._last_reading_ns = now_ns
        if is_unloaded or self._baseline_n is None:
            self._add_unloaded_reading(now_ns, force_n)
            return
        if self._unloaded_readings:
            # The median rejects the loaded readings at the ends of a rest, where the reference leads or lags the pads.
            self._baseline_n = np.median([reading_n for _, reading_n in self._unloaded_readings], axis=0)
            self._unloaded_readings.clear()
        self.force_n = float(np.linalg.norm(force_n - self._baseline_n))

    def is_fresh(self, now_ns: int) -> bool:
        """Return False during a gap, as `taxel calibrate` defines it, and until the second reading after the gap."""
        threshold_ns = compute_gap_threshold_ns(statistics.median(self._intervals_ns))
        age_ns = now_ns - self._last_reading_ns
        return age_ns <= threshold_ns and self._intervals_ns[-1] <= threshold_ns

    def _add_unloaded_reading(self, now_ns: int, force_n: np.ndarray) -> None:
        self._unloaded_readings.append((now_ns, force_n))
        while self._unloaded_readings[0][0] < now_ns - _BASELINE_WINDOW_NS:
            self._unloaded_readings.popleft()
        self._baseline_n = force_n
        self.force_n = 0.0
