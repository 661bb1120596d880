"""Conversion of the hub's timestamps to the host clock."""

from taxel_core.timing import to_ns

_MAX_DRIFT = 3e-4  # Relative frequency error. Well above that of any crystal.
_JUMP_THRESHOLD_NS = to_ns(0.05)
_JUMP_CONFIRMATION_NS = to_ns(1.0)
_MIN_STAMP_STEP_NS = 1000


class HubClock:
    """Maps hub time to host time as stamp = hub time + offset, which keeps the hub's even sample spacing.

    Transport delay is never negative, so the offset tracks the minimum of (arrival time - hub time). Between minima it
    rises by `_MAX_DRIFT` per unit of hub time, to track a hub whose clock is slow.
    """

    def __init__(self) -> None:
        self._offset_ns: int | None = None
        self._last_hub_ns = 0
        self._last_stamp_ns = 0
        self._delayed_since_ns: int | None = None

    def observe(self, hub_us: int, host_ns: int) -> None:
        """Update the offset from the newest sample, which has the hub time `hub_us` and had arrived by `host_ns`."""
        hub_ns = 1000 * hub_us
        observed_offset_ns = host_ns - hub_ns
        if (
            self._offset_ns is None
            or hub_ns < self._last_hub_ns
            or self._detect_host_jump(observed_offset_ns - self._offset_ns, host_ns)
        ):
            self._offset_ns = observed_offset_ns
            self._delayed_since_ns = None
        max_drift_ns = int(_MAX_DRIFT * max(hub_ns - self._last_hub_ns, 0))
        self._offset_ns = min(observed_offset_ns, self._offset_ns + max_drift_ns)
        self._last_hub_ns = hub_ns

    def compute_stamp_ns(self, hub_us: int) -> int:
        """Convert a sample's hub time to host time. Stamps increase strictly, unless the host clock was set back."""
        assert self._offset_ns is not None, "observe must be called first"
        stamp_ns = 1000 * hub_us + self._offset_ns
        if 0 <= self._last_stamp_ns - stamp_ns < _JUMP_THRESHOLD_NS:
            stamp_ns = self._last_stamp_ns + _MIN_STAMP_STEP_NS
        self._last_stamp_ns = stamp_ns
        return stamp_ns

    def _detect_host_jump(self, delay_ns: int, host_ns: int) -> bool:
        """Return whether the host clock was set forward. That causes a persistent delay, whereas a backlog clears."""
        if delay_ns < _JUMP_THRESHOLD_NS:
            self._delayed_since_ns = None
        elif self._delayed_since_ns is None:
            self._delayed_since_ns = host_ns
        return self._delayed_since_ns is not None and host_ns - self._delayed_since_ns > _JUMP_CONFIRMATION_NS
