"""The result of one inference as a continuous action trajectory. Time is measured in dataset frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline, make_interp_spline

from lerobot_policy_taxel.actions.blending import compute_fade_out_weight
from lerobot_policy_taxel.actions.splines import decode_segment, get_domain

_MATCH_TOLERANCE = 0.1  # The L1 distance between two actions, in the action's units.
_MAX_SEARCH_FRACTION = 0.2  # Of the plan's duration.
_SEARCH_SAMPLE_COUNT = 64
_SEARCH_GROWTH_FACTOR = 1.5
_TIE_BREAK_COST_PER_FRAME = 1e-6


@dataclass(frozen=True)
class Plan:
    """An action trajectory. Frame 0 is the time of the observation from which it was inferred.

    Attributes:
        spline: The action as a function of the frame.
        bounds: The minimum and the maximum action, shape (2,) or (2, action size).
    """

    spline: BSpline
    bounds: ArrayLike = (-np.inf, np.inf)

    @classmethod
    def from_chunk(cls, actions: np.ndarray) -> Self:
        """Interpolate linearly between `actions` (frames, action size). The last action is held for one frame."""
        padded_actions = np.vstack([actions, actions[-1:]])
        return cls(spline=make_interp_spline(np.arange(len(padded_actions)), padded_actions, k=1))

    @classmethod
    def from_segment(cls, segment: np.ndarray, bounds: ArrayLike) -> Self:
        """Decode a B-spline segment. It is clipped to `bounds`, because a cubic overshoots a step."""
        return cls(spline=decode_segment(segment), bounds=bounds)

    @property
    def duration_frames(self) -> float:
        """The frame at which the plan ends. It is at least 1."""
        _, last_frame = get_domain(self.spline)
        return max(last_frame, 1.0)

    def evaluate(self, frames: ArrayLike) -> np.ndarray:
        """Return the actions (..., action size) at `frames` (...). Outside the plan, its end values are held."""
        min_action, max_action = np.asarray(self.bounds)
        clipped_frames = np.clip(frames, *get_domain(self.spline))
        return self.spline(clipped_frames).clip(min_action, max_action)

    def find_closest_frame(self, action: np.ndarray, elapsed_frames: float, dimension_mask: np.ndarray) -> float:
        """Return the frame near the start of the plan at which the plan is closest to `action`.

        The search covers [0, elapsed_frames], and widens until it finds a match or reaches its maximum width. Ties go
        to the frame nearest to `elapsed_frames`, so that a planned pause keeps its duration.

        Args:
            action: The current action, shape (action size,).
            elapsed_frames: The time since the plan's observation.
            dimension_mask: Which action dimensions to compare, shape (action size,).
        """
        window_frames = elapsed_frames
        max_window_frames = max(elapsed_frames, _MAX_SEARCH_FRACTION * self.duration_frames)
        while True:
            frames = np.append(np.linspace(0, window_frames, _SEARCH_SAMPLE_COUNT), elapsed_frames)
            distances = np.abs(self.evaluate(frames) - action)[:, dimension_mask].sum(axis=1)
            costs = distances + _TIE_BREAK_COST_PER_FRAME * np.abs(frames - elapsed_frames)
            best_index = costs.argmin()
            if distances[best_index] <= _MATCH_TOLERANCE or window_frames >= max_window_frames:
                return float(frames[best_index])
            window_frames = min(max(_SEARCH_GROWTH_FACTOR * window_frames, 1.0), max_window_frames)


@dataclass(frozen=True)
class ScheduledPlan:
    """A plan on the driver's timeline, with an offset that blends it with the previous plan.

    Attributes:
        plan: The trajectory.
        start_frame: The driver's frame that corresponds to frame 0 of `plan`.
        blend_start_frame: The driver's frame at which `offset` starts to fade out.
        blend_duration_frames: The duration of that fade.
        offset: The previous plan's action minus this plan's at the transition, shape (action size,).
    """

    plan: Plan
    start_frame: float
    blend_start_frame: float
    blend_duration_frames: float
    offset: np.ndarray

    @property
    def end_frame(self) -> float:
        """The driver's frame at which the plan ends."""
        return self.start_frame + self.plan.duration_frames

    def evaluate(self, frame: float) -> np.ndarray:
        """Return the action at the driver's frame `frame`."""
        offset_weight = compute_fade_out_weight(frame - self.blend_start_frame, self.blend_duration_frames)
        return self.plan.evaluate(frame - self.start_frame) + self.offset * offset_weight
