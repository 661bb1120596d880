"""The grip force, as the pads estimate it or, during their calibration, as the reference sensor measures it."""

import math

from taxel_core.faults import Fault
from taxel_core.force import CONTACT_THRESHOLD_N
from taxel_core.layout import PADS
from taxel_core.status import TactileStatus
from taxel_core.timing import Instant, StreamMonitor

REFERENCE_SOURCE = len(PADS)  # Sources 0 and 1 are the pads.
_MAX_UNLOADED_PAD_FORCE_N = CONTACT_THRESHOLD_N / 2


class GripForceMonitor:
    """Combines the latest forces of the pads and the reference sensor, and checks that they are valid.

    Args:
        steady_timeout_s: See `StreamMonitor`.

    Attributes:
        tactile_status: The latest status of the response node. The caller sets it.
        force_n: The grip force as of the last `update`.
        stamp_ns: The stamp of `force_n`.
        is_one_sided: Whether `force_n` is from the pads, and at least one of them is unloaded.
    """

    def __init__(self, steady_timeout_s: float) -> None:
        self.steady_timeout_s = steady_timeout_s
        self.tactile_status = TactileStatus()
        self.force_n = 0.0
        self.stamp_ns = 0
        self.is_one_sided = False
        source_names = [*(f"the {pad} pad's tactile data" for pad in PADS), "the reference force"]
        self._monitors = [StreamMonitor(name, steady_timeout_s) for name in source_names]
        self._stamps_ns = [0] * len(source_names)
        self._forces_n = [0.0] * len(source_names)

    @property
    def pads_stamp_ns(self) -> int:
        """The older of the two pads' latest stamps."""
        return min(self._stamps_ns[:REFERENCE_SOURCE])

    def receive_force(self, source: int, stamp_ns: int, force_n: float, steady_s: float) -> None:
        """Store the force of a pad or of `REFERENCE_SOURCE`. A non-finite force is ignored."""
        if math.isfinite(force_n):
            self._monitors[source].update(stamp_ns, steady_s)
            self._stamps_ns[source] = stamp_ns
            self._forces_n[source] = force_n

    def update(self, now: Instant) -> Fault | None:
        """Set `force_n` to the pads' mean, or to a fresh reference force if that is larger or the pads are faulty.

        Returns:
            The pads' fault if there is no valid force from any source, else None.
        """
        left_monitor, right_monitor, reference_monitor = self._monitors
        pad_fault = self.tactile_status.fault or left_monitor.find_fault(now) or right_monitor.find_fault(now)
        self.force_n = sum(self._forces_n[:REFERENCE_SOURCE]) / len(PADS)
        self.stamp_ns = self.pads_stamp_ns
        self.is_one_sided = min(self._forces_n[:REFERENCE_SOURCE]) < _MAX_UNLOADED_PAD_FORCE_N
        reference_n = self._forces_n[REFERENCE_SOURCE]
        prefers_reference = pad_fault is not None or reference_n > self.force_n
        if prefers_reference and reference_monitor.find_fault(now) is None:
            self.force_n = reference_n
            self.stamp_ns = self._stamps_ns[REFERENCE_SOURCE]
            self.is_one_sided = False
            return None
        return pad_fault
