"""What a hand task declares for the robot: the goal that its sensors must confirm, and the region that it stays in."""

import math
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from taxel_core import poses

_DEFAULT_REACH_M = 0.06
_DEFAULT_ROTATION_RAD = math.radians(60)


@dataclass(frozen=True)
class Goal:
    """The conditions under which a run succeeds. Each one that is not None must hold.

    The held part must be a straight bar or cylinder. The pads measure its pose in their plane, and the wrist measures
    its contacts. The pads must still hold the part.

    Attributes:
        part_length_m: The part's length, from its top to its tip.
        position_m: The largest distance of the tip from its nominal position in the task frame.
        tilt_rad: The largest angle between the part's axis and the task frame's z axis.
        press_n: The lowest force with which the tip presses on a surface, along the part's axis.
        bore_depth_m: The part is seated in a bore this deep, which prevents it from rotating about its axis. To confirm
            that, the robot presses and twists the part at the end of a run.

    Raises:
        ValueError: A value is not positive and finite, or there is no condition.
    """

    part_length_m: float
    position_m: float | None = None
    tilt_rad: float | None = None
    press_n: float | None = None
    bore_depth_m: float | None = None

    def __post_init__(self) -> None:
        _check_positive_fields(self)
        if not (self.position_m or self.tilt_rad or self.press_n or self.bore_depth_m):
            raise ValueError("a Goal needs at least one of position_m, tilt_rad, press_n and bore_depth_m")


@dataclass(frozen=True)
class Region:
    """The limits of the pivot's target, relative to its nominal pose and along the task frame's axes.

    Attributes:
        lateral_m: Along x and along y, in each direction.
        backward_m: Against z.
        forward_m: Along z.
        rotation_rad: About any axis.

    Raises:
        ValueError: A value is not positive and finite.
    """

    lateral_m: float
    backward_m: float
    forward_m: float
    rotation_rad: float = _DEFAULT_ROTATION_RAD

    def __post_init__(self) -> None:
        _check_positive_fields(self)

    @classmethod
    def from_advance(cls, advance_m: float) -> Self:
        """Return the default region: 60 mm and 60° around the path on which the pivot advances by `advance_m`."""
        return cls(_DEFAULT_REACH_M, _DEFAULT_REACH_M, max(advance_m, 0) + _DEFAULT_REACH_M)

    def limit_displacements(self, requested: np.ndarray, current: np.ndarray) -> np.ndarray:
        """Limit the displacements `requested` (n, 6) to the region.

        A pivot whose displacement `current` is already outside is not pulled in, but it can move no further out.
        """
        min_m = np.minimum([-self.lateral_m, -self.lateral_m, -self.backward_m], current[:, :3])
        max_m = np.maximum([self.lateral_m, self.lateral_m, self.forward_m], current[:, :3])
        max_rotation_rad = np.maximum(self.rotation_rad, poses.compute_norm(current[:, 3:]))
        rotation_scale = max_rotation_rad / np.maximum(poses.compute_norm(requested[:, 3:]), max_rotation_rad)
        return np.hstack([requested[:, :3].clip(min_m, max_m), requested[:, 3:] * rotation_scale])


def _check_positive_fields(record: Goal | Region) -> None:
    for field in fields(record):
        value = getattr(record, field.name)
        if value is not None and not 0 < value < math.inf:
            raise ValueError(f"{type(record).__name__}.{field.name} must be positive and finite, got {value}")
