"""Observations and actions of a policy that moves the hand. Training and the robot share this implementation.

Such a policy works in its task frame. The origin is the nominal position of the pads' centre, and the axes are the
tool's: z towards the fingertips, x towards the left pad. Moving that frame together with the hand changes no action.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from taxel_core import poses
from taxel_core.gripper_geometry import CLOSED_TICK, OPEN_TICK, compute_pad_poses_at_tool, compute_pads_centre_pose
from taxel_core.policy.decoding import decode_dataclass
from taxel_core.timing import POLICY_PERIOD_S
from taxel_core.verification.goal import Goal, Region

__all__ = ["Goal", "HandInterface", "HandScales", "Region"]


@dataclass(frozen=True)
class HandScales:
    """The parameters of a hand task that the robot needs. A bundle stores them.

    Each pair is a length in metres and an angle in radians.

    Attributes:
        frame: "target" if the task frame puts the nominal tip on a target pose, or "start" if it is the hand's pose
            at the start of the run.
        tip_m: The distance along z from the pads' centre to the nominal tip of the held part.
        pivot_m: The distance along z from the pads' centre to the pivot. Actions rotate about the pivot, and the
            policy observes its pose.
        episode_s: The timeout of a run.
        step: The largest displacement of one action.
        pose: The units of the observed pose.
        tracking: The units of the observed tracking error.
        advance_m: A run ends before its timeout only once the pivot has advanced this far along z.
        still: A run ends once the pivot has stayed within this tolerance for `still_s`.
        still_s: See `still`.
        goal: What the robot's sensors must confirm at the end of a run. Without one, no run succeeds.
        region: The limits of the pivot's target in a run. The default is `Region.from_advance(advance_m)`.
    """

    frame: Literal["target", "start"]
    tip_m: float
    pivot_m: float
    episode_s: float
    step: tuple[float, float] = (0.002, math.radians(1))
    pose: tuple[float, float] = (0.02, 0.25)
    tracking: tuple[float, float] = (0.01, 0.05)
    advance_m: float = -1.0
    still: tuple[float, float] = (0.0002, math.radians(0.2))
    still_s: float = 0.5
    goal: Goal | None = None
    region: Region | None = None

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Decode the `scales` of a bundle. Raises `ValueError` for a missing, unknown or invalid key."""
        return decode_dataclass(values, cls)

    def compute_task_frame(self, target_pose: np.ndarray) -> np.ndarray:
        """Return the pose of the pads' centre that puts the nominal tip at `target_pose`."""
        return target_pose @ poses.shift(z_m=-self.tip_m)


class HandInterface:
    """Computes the observations, and applies the actions, of a batch of n hands.

    An action (n, 6) displaces the pivot along the task frame's axes, in units of `scales.step`. Its linear and its
    angular magnitude are each limited to 1.
    """

    action_size = 6

    def __init__(self, scales: HandScales, env_count: int) -> None:
        self.scales = scales
        self.task_frames = np.tile(np.eye(4), (env_count, 1, 1))
        self.last_action = np.zeros((env_count, 6))
        self._pivot_offset = poses.shift(z_m=scales.pivot_m)
        history_length = round(scales.still_s / POLICY_PERIOD_S) + 1
        self._pivot_history = np.zeros((history_length, env_count, 6))  # The newest pose is first.
        self._step_counts = np.zeros(env_count, int)

    def start(self, env_ids: np.ndarray | slice, task_frames: np.ndarray) -> None:
        """Start a run for the hands `env_ids`, which must be at rest."""
        self.task_frames[env_ids] = task_frames
        self.last_action[env_ids] = 0
        self._step_counts[env_ids] = 0

    def observe(
        self, tool_poses: np.ndarray, target_poses: np.ndarray, position_ticks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute the observation. Call this once per step.

        Args:
            tool_poses: The measured poses of the tool centre, shape (n, 4, 4).
            target_poses: The targets of the admittance controller, shape (n, 4, 4).
            position_ticks: The gripper positions, shape (n,).

        Returns:
            The proprioception (n, 25), and the pad poses (n, 2, 3, 3) in the task frame for G. The proprioception
            holds the pivot's pose, velocity and tracking error, the last action and the gripper position. It has no
            goal term, because the goal is the task frame itself.
        """
        scales = self.scales
        world_to_task = poses.inverse(self.task_frames)
        pivot_in_tool = compute_pads_centre_pose(position_ticks) @ self._pivot_offset
        tool_in_task = world_to_task @ tool_poses
        pivot_poses = tool_in_task @ pivot_in_tool
        pivot_targets = world_to_task @ target_poses @ pivot_in_tool
        pivot_displacements = poses.compute_displacement(self._pivot_offset, pivot_poses)
        self._record_pivot(pivot_displacements)
        terms = (
            pivot_displacements / np.repeat(scales.pose, 3),
            (pivot_displacements - self._pivot_history[1]) / np.repeat(scales.step, 3),
            poses.compute_displacement(pivot_poses, pivot_targets) / np.repeat(scales.tracking, 3),
            self.last_action,
            2 * (position_ticks[:, None] - OPEN_TICK) / (CLOSED_TICK - OPEN_TICK) - 1,
        )
        return np.hstack(terms), compute_pad_poses_at_tool(tool_in_task, position_ticks)

    def act(self, action: np.ndarray, target_poses: np.ndarray, position_ticks: np.ndarray) -> np.ndarray:
        """Convert an action (n, 6) to the displacement (n, 6) of the admittance targets `target_poses`."""
        self.last_action = poses.limit_magnitudes(action, (1, 1))
        pivot_step = poses.rotate_vectors(self.task_frames, self.last_action * np.repeat(self.scales.step, 3))
        pivot_in_tool = compute_pads_centre_pose(position_ticks) @ self._pivot_offset
        pivot_targets = poses.apply_displacement(target_poses @ pivot_in_tool, pivot_step)
        return poses.compute_displacement(target_poses, pivot_targets @ poses.inverse(pivot_in_tool))

    def limit_to_region(
        self, displacements: np.ndarray, target_poses: np.ndarray, position_ticks: np.ndarray
    ) -> np.ndarray:
        """Shorten displacements (n, 6) of the admittance targets `target_poses` that would leave the task's region."""
        region = self.scales.region or Region.from_advance(self.scales.advance_m)
        pivot_in_tool = compute_pads_centre_pose(position_ticks) @ self._pivot_offset
        nominal_pivots = self.task_frames @ self._pivot_offset
        targets = np.array([target_poses, poses.apply_displacement(target_poses, displacements)])
        current, requested = poses.to_vector(poses.inverse(nominal_pivots) @ targets @ pivot_in_tool)
        limited = region.limit_displacements(requested, current)
        limited_targets = nominal_pivots @ poses.from_vector(limited) @ poses.inverse(pivot_in_tool)
        is_inside = (limited == requested).all(axis=1, keepdims=True)
        return np.where(is_inside, displacements, poses.compute_displacement(target_poses, limited_targets))

    def is_finished(self) -> np.ndarray:
        """Return whether each hand was at rest at the end of its task in the last observation, shape (n,)."""
        history = self._pivot_history
        is_at_rest = (poses.compute_magnitudes(history - history[0]) <= self.scales.still).all(axis=(0, 2))
        is_history_full = self._step_counts > len(history)
        has_advanced = history[0, :, 2] >= self.scales.advance_m
        return is_at_rest & is_history_full & has_advanced

    def _record_pivot(self, pivot_displacements: np.ndarray) -> None:
        is_first_step = self._step_counts == 0
        self._pivot_history[:, is_first_step] = pivot_displacements[is_first_step]
        self._pivot_history = np.concatenate([pivot_displacements[None], self._pivot_history[:-1]])
        self._step_counts += 1
