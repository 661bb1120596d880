"""The rates of the graph, the look-up of samples by stamp, and the detection of stale streams."""

from collections import deque
from dataclasses import dataclass

from taxel_core.faults import Fault, FaultCode

NS_PER_S = 1_000_000_000
SAMPLE_RATE_HZ = 500
SAMPLE_PERIOD_NS = NS_PER_S // SAMPLE_RATE_HZ
REFRESH_RATE_HZ = 60  # The rate at which a TSF-85 taxel takes a new reading.
MEDIAN_SAMPLES = 21  # The window of the median filter.
POLICY_PERIOD_S = 0.1
MAX_AGE_S = 0.1  # Older sensor data is a fault.

_BUFFER_CAPACITY = 64


def to_ns(seconds: float) -> int:
    """Convert seconds to whole nanoseconds."""
    return round(seconds * NS_PER_S)


@dataclass(frozen=True, slots=True)
class Instant:
    """One point in time, on the ROS clock and on the steady clock."""

    ros_ns: int
    steady_s: float


class StampedBuffer[ValueT]:
    """The latest values of a stream, with their stamps. One thread may add values while another reads."""

    def __init__(self) -> None:
        self.last_stamp_ns = -NS_PER_S
        self._entries: deque[tuple[int, ValueT]] = deque(maxlen=_BUFFER_CAPACITY)

    def __bool__(self) -> bool:
        return bool(self._entries)

    def add(self, stamp_ns: int, value: ValueT) -> None:
        """Append a value, and discard the oldest if the buffer is full."""
        self._entries.append((stamp_ns, value))
        self.last_stamp_ns = stamp_ns

    def clear(self) -> None:
        """Discard all values."""
        self._entries.clear()

    def get_at(self, stamp_ns: int) -> ValueT:
        """Return the latest value stamped at or before `stamp_ns`, or the oldest value if all are later."""
        entries = self._entries.copy()
        for entry_stamp_ns, value in reversed(entries):
            if entry_stamp_ns <= stamp_ns:
                return value
        return entries[0][1]


class StreamMonitor:
    """Detects a stale stream by its stamps, and by the steady clock, which keeps running if ROS time stops.

    Args:
        name: The subject of fault messages, such as "the wrist wrench".
        steady_timeout_s: The longest time without a message, on the steady clock. It is scaled by
            `max_age_s / MAX_AGE_S`, so a stream that may be older may also pause for longer.
        max_age_s: The largest age of the latest stamp, in ROS time.
    """

    def __init__(self, name: str, steady_timeout_s: float = MAX_AGE_S, max_age_s: float = MAX_AGE_S) -> None:
        self._name = name
        self._steady_timeout_s = steady_timeout_s * max_age_s / MAX_AGE_S
        self._max_age_s = max_age_s
        self._last_message: Instant | None = None

    def update(self, stamp_ns: int, steady_s: float) -> None:
        """Record a message's stamp, and the steady-clock time of its arrival."""
        self._last_message = Instant(stamp_ns, steady_s)

    def find_fault(self, now: Instant) -> Fault | None:
        """Return a `STALE_DATA` fault if the stream has not started, has timed out or is stamped in the future."""
        last_message = self._last_message
        if last_message is None:
            return self._create_fault("has not been received")
        age_s = (now.ros_ns - last_message.ros_ns) / NS_PER_S
        if age_s > self._max_age_s:
            return self._create_fault(f"is {age_s * 1000:.0f} ms old")
        elapsed_s = now.steady_s - last_message.steady_s
        if elapsed_s > self._steady_timeout_s:
            return self._create_fault(f"was last received {elapsed_s * 1000:.0f} ms ago")
        if age_s < -MAX_AGE_S:
            return self._create_fault(f"is stamped {-age_s * 1000:.0f} ms in the future; synchronize the clocks")
        return None

    def _create_fault(self, description: str) -> Fault:
        return Fault(FaultCode.STALE_DATA, f"{self._name} {description}")
