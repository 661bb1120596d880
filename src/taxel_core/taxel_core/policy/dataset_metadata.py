"""Statistics of an imitation dataset, which the robot uses to check the start and detect the end of a run."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from msgspec import field

from taxel_core import poses
from taxel_core.errors import FileFormatError, IncompatiblePolicyError, InvalidArgumentError, UnsupportedVersionError
from taxel_core.force import CONTACT_THRESHOLD_N
from taxel_core.gripper_geometry import MIN_GRIP_FORCE_N
from taxel_core.io.decoding import decode_record
from taxel_core.policy.imitation import (
    ACTION_KEY,
    FEATURE_UNITS,
    STATE_KEY,
    Demonstration,
    compute_longest_pause_s,
    decode_action,
    encode_state,
)
from taxel_core.timing import POLICY_PERIOD_S

FORMAT_VERSION = 1

_MAX_ROTATION_DEG = 170  # A rotation vector is discontinuous at 180°.


class DatasetMetadata(msgspec.Struct):
    """The content of a dataset's `meta/taxel.json`, which training copies into each checkpoint."""

    task: str
    sensor: str = ""
    origin: list[float] = field(default_factory=list)  # The first episode's start pose: x y z rx ry rz in `base`.
    start_range: list[list[float]] = field(default_factory=list)  # The minimum and maximum of the first states.
    start_grip_n: list[float] = field(default_factory=list)  # The minimum and maximum of the first grip forces.
    longest_s: float = 0.0  # The duration of the longest episode.
    longest_pause_s: float = 0.0  # Excludes the rest at the end of an episode.
    releases_object: bool = field(default=False, name="lets_go")

    @classmethod
    def from_checkpoint(cls, values: Mapping[str, Any], checkpoint_path: Path) -> Self:
        """Decode the metadata of a checkpoint.

        Raises:
            IncompatiblePolicyError: The checkpoint was not trained on a dataset that Taxel wrote.
            FileFormatError: The version is not supported, or a key is missing or invalid.
        """
        if not values.get("origin"):
            raise IncompatiblePolicyError(
                f"{checkpoint_path} was not trained on a dataset of `taxel dataset` or `taxel demonstrate`"
            )
        version = values.get("format_version")
        if version != FORMAT_VERSION:
            raise UnsupportedVersionError(
                f"{checkpoint_path} has format version {version!r}, but this Taxel reads {FORMAT_VERSION}"
            )
        for key in cls.__struct_encode_fields__:
            if key not in values:
                raise FileFormatError(f"{checkpoint_path}: the dataset metadata has no key {key}")
        return decode_record(values, cls, checkpoint_path)

    def to_dict(self) -> dict[str, Any]:
        """Return the values by their stored keys."""
        return {"format_version": FORMAT_VERSION, **msgspec.to_builtins(self)}

    def add_demonstration(self, demonstration: Demonstration) -> dict[str, np.ndarray]:
        """Update the statistics with an episode, and return its frames by their dataset keys.

        Raises:
            InvalidArgumentError: The episode has another sensor type, or rotates too far from the origin.
        """
        samples = demonstration.samples
        calibration = demonstration.calibration
        self.origin = self.origin or poses.to_vector(samples.tool_pose[0]).tolist()
        self.sensor = self.sensor or str(calibration.sensor)
        if calibration.sensor != self.sensor:
            raise InvalidArgumentError(
                f"all episodes of a dataset must have one sensor type, got {self.sensor} and {calibration.sensor}"
            )

        origin = poses.from_vector(self.origin)
        closure_ticks = demonstration.setpoint_ticks - samples.position_ticks[0]
        actions = encode_state(origin, demonstration.target_poses, closure_ticks)
        if poses.compute_norm(actions[:, 3:6]).max() > math.radians(_MAX_ROTATION_DEG):
            raise InvalidArgumentError(
                f"the hand rotates by more than {_MAX_ROTATION_DEG}° from the first episode's start pose, "
                "which an action cannot represent"
            )
        frames = samples.to_observation(origin, calibration) | {ACTION_KEY: actions}

        grip_forces_n = samples.compute_grip_force_n(calibration)
        self.start_range = _compute_bounds([*self.start_range, frames[STATE_KEY][0]])
        self.start_grip_n = _compute_bounds([*self.start_grip_n, grip_forces_n[0]])
        self.longest_s = max(self.longest_s, len(actions) * POLICY_PERIOD_S)
        self.longest_pause_s = max(self.longest_pause_s, compute_longest_pause_s(actions))
        has_gripped = np.maximum.accumulate(grip_forces_n) >= MIN_GRIP_FORCE_N
        self.releases_object |= bool((has_gripped & (grip_forces_n < CONTACT_THRESHOLD_N)).any())
        return frames

    def compute_start_pose(self) -> np.ndarray:
        """Return the tool pose (4, 4) at the centre of the range of the episodes' starts."""
        pose, _ = decode_action(poses.from_vector(self.origin), np.mean(self.start_range, axis=0))
        return pose

    def compute_distance_from_starts(self, tool_pose: np.ndarray) -> np.ndarray:
        """Return how far a pose is outside the range of the episodes' starts, as (metres, radians)."""
        state = encode_state(poses.from_vector(self.origin), tool_pose, np.zeros(()))
        excess = (state - state.clip(*np.array(self.start_range))) * FEATURE_UNITS
        return poses.compute_magnitudes(excess[:6])


def _compute_bounds(values: list) -> list:
    return [np.min(values, axis=0).tolist(), np.max(values, axis=0).tolist()]
