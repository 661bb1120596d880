"""The buffered streams of one recorded episode, and their resampling at the policy rate."""

from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum, auto
from typing import NamedTuple

import numpy as np

from taxel_core.errors import FileFormatError
from taxel_core.timing import NS_PER_S, POLICY_PERIOD_S, to_ns
from taxel_ros.transport import topics

MAX_EPISODE_S = 600.0
_PERIOD_NS = to_ns(POLICY_PERIOD_S)

# An image or a response, a position with a quaternion, or gripper ticks. None if a message carries no value.
type StreamValue = np.ndarray | tuple[float, ...] | int | None


class SkipReason(StrEnum):
    """Why an episode, or a part of a bag, yields no demonstration."""

    UNREADABLE_FILE = auto()  # A storage file is missing, truncated or corrupt.
    INVALID_MESSAGE = auto()
    NO_END_MARK = auto()
    TOO_LONG = auto()
    NO_IMAGES = auto()
    MISSING_TOPIC = auto()
    INSUFFICIENT_OVERLAP = auto()
    STALE_DATA = auto()


class UnusableEpisodeError(FileFormatError):
    """An episode cannot be converted to a demonstration."""

    def __init__(self, reason: SkipReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class _StampedValue(NamedTuple):
    """One message of a stream."""

    stamp_ns: int
    value: StreamValue


class EpisodeStreams:
    """The stamped values of one episode, by relative topic name."""

    def __init__(self) -> None:
        self._streams: defaultdict[str, list[_StampedValue]] = defaultdict(list)

    @property
    def topic_names(self) -> list[str]:
        """The topics that have at least one value."""
        return [name for name, stream in self._streams.items() if stream]

    def add_value(self, topic_name: str, stamp_ns: int, value: StreamValue) -> None:
        """Append a value. Raises `UnusableEpisodeError` if the episode exceeds `MAX_EPISODE_S`."""
        stream = self._streams[topic_name]
        stream.append(_StampedValue(stamp_ns, value))
        if topic_name == topics.ARM_POSE and stamp_ns - stream[0].stamp_ns > to_ns(MAX_EPISODE_S):
            raise UnusableEpisodeError(SkipReason.TOO_LONG, f"it exceeds the maximum duration of {MAX_EPISODE_S:g} s")

    def get_last_stamp_ns(self, *topic_names: str) -> int:
        """Return the stamp of the last value on any of the topics, or 0 if they have none."""
        streams = [self._streams[name] for name in topic_names]
        return max((stream[-1].stamp_ns for stream in streams if stream), default=0)

    def compute_timesteps_ns(self, required_topics: Sequence[str]) -> np.ndarray:
        """Return one time per policy period, from when all required topics have started until the last arm pose.

        If a policy ran, the times are aligned with its steps.

        Raises:
            UnusableEpisodeError: If a required topic is empty, or the interval is shorter than two periods.
        """
        missing_topics = [name for name in required_topics if not self._streams[name]]
        if missing_topics:
            raise UnusableEpisodeError(SkipReason.MISSING_TOPIC, f"it has no message on {', '.join(missing_topics)}")
        start_ns = max(self._streams[name][0].stamp_ns for name in required_topics)
        end_ns = self.get_last_stamp_ns(topics.ARM_POSE)
        policy_steps = self._streams[topics.POLICY_STEP]
        if policy_steps:
            start_ns += (policy_steps[0].stamp_ns - start_ns) % _PERIOD_NS
        if end_ns - start_ns < 2 * _PERIOD_NS:
            raise UnusableEpisodeError(
                SkipReason.INSUFFICIENT_OVERLAP,
                f"its streams overlap for less than {2 * POLICY_PERIOD_S:g} s; "
                "either it is too short, or a camera is stamped by a different clock",
            )
        return np.arange(start_ns, end_ns - _PERIOD_NS + 1, _PERIOD_NS)

    def sample_measurement(self, topic_name: str, timesteps_ns: np.ndarray, max_age_s: float) -> np.ndarray:
        """Return the latest value at each timestep. Raises `UnusableEpisodeError` if one is older than `max_age_s`."""
        values = self._get_latest_values(topic_name, timesteps_ns, max_age_s)
        for step_index, value in enumerate(values):
            if value is None:
                raise UnusableEpisodeError(
                    SkipReason.STALE_DATA,
                    f"{topic_name} is older than {1000 * max_age_s:.0f} ms at {step_index * POLICY_PERIOD_S:.1f} s",
                )
        return np.array(values)

    def sample_command(
        self, command_topic: str, state_topic: str, timesteps_ns: np.ndarray, max_age_s: float
    ) -> np.ndarray:
        """Return the command that is active at the end of each period. If none is, the measured state replaces it."""
        period_ends_ns = timesteps_ns + _PERIOD_NS - 1
        commands = self._get_latest_values(command_topic, period_ends_ns, max_age_s)
        states = self._get_latest_values(state_topic, period_ends_ns, np.inf)
        return np.array(
            [state if command is None else command for command, state in zip(commands, states, strict=True)]
        )

    def _get_latest_values(self, topic_name: str, times_ns: np.ndarray, max_age_s: float) -> list[StreamValue]:
        """Return the latest value at or before each time, or None where it is missing or older than `max_age_s`."""
        stream = sorted(self._streams[topic_name], key=lambda entry: entry.stamp_ns)
        indices = np.searchsorted([entry.stamp_ns for entry in stream], times_ns, side="right") - 1
        values = []
        for time_ns, index in zip(times_ns, indices, strict=True):
            is_fresh = index >= 0 and time_ns - stream[index].stamp_ns <= max_age_s * NS_PER_S
            values.append(stream[index].value if is_fresh else None)
        return values
