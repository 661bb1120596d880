"""Observations and actions of a `grasp-force` policy. Training and the robot share this implementation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from taxel_core.gripper_geometry import CLOSED_TICK, MAX_LEAD_TICKS, OPEN_TICK
from taxel_core.policy.decoding import decode_dataclass

GRASP_FORCE_TASK = "grasp-force"
TARGET_RANGE_N = (2.0, 40.0)

_GOAL_OFFSET = 1.5  # Approximately centres the scaled target force on zero.
_MIN_WINDUP_LIMIT_TICKS = 3  # Short steps are never discarded, so that they also reach a slow gripper.


@dataclass(frozen=True)
class GripScales:
    """The scales of observations and actions. A bundle stores those that it was trained with."""

    max_step_ticks: int = 5  # Approximately the fingers' travel in one period at their lowest speed.
    approach_ticks: int = 2  # The step size before contact.
    max_lead_ticks: int = MAX_LEAD_TICKS
    force_n: float = 10.0  # The unit of the observed target force.

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Decode the `scales` of a bundle. Raises `ValueError` for an unknown or invalid key."""
        return decode_dataclass(values, cls)


class GripInterface:
    """Computes the proprioception, and applies the actions, of a batch of n grippers.

    An action (n, 1) is a change of the position setpoint in ticks. It is rounded, so less than half a tick has no
    effect.
    """

    action_size = 1

    def __init__(self, scales: GripScales, env_count: int) -> None:
        self.scales = scales
        self.setpoint_ticks = torch.zeros(env_count)
        self.last_step_ticks = torch.zeros(env_count)
        self._previous_step_ticks = torch.zeros(env_count)  # The step before the last.

    def start(self, env_ids: Tensor | slice, position_ticks: Tensor, is_holding: Tensor) -> None:
        """Start a run from the current position: at rest where `is_holding`, otherwise as if in mid-approach."""
        self.setpoint_ticks[env_ids] = position_ticks
        self.last_step_ticks[env_ids] = torch.where(is_holding, 0.0, float(self.scales.approach_ticks))
        self._previous_step_ticks[env_ids] = 0

    def limit_windup(self, position_ticks: Tensor) -> None:
        """Discard the tracking error that the last two steps do not explain. Call it before each observation.

        A gripper executes a step within two periods, unless its node holds the fingers back or moves them ahead.
        """
        recent_steps_ticks = torch.stack([self.last_step_ticks, self._previous_step_ticks])
        max_lead_ticks = recent_steps_ticks.clamp_min(0).sum(dim=0).clamp_min(_MIN_WINDUP_LIMIT_TICKS)
        min_lead_ticks = recent_steps_ticks.clamp_max(0).sum(dim=0).clamp_max(-_MIN_WINDUP_LIMIT_TICKS)
        lead_ticks = self.setpoint_ticks - position_ticks
        self.setpoint_ticks = position_ticks + lead_ticks.clamp(min_lead_ticks, max_lead_ticks)

    def compute_proprioception(self, position_ticks: Tensor, target_force_n: Tensor) -> Tensor:
        """Return the gripper position, the tracking error, the last action and two goal terms, shape (n, 5).

        The hand's pose and velocity are omitted, because they are constant in the task frame, the gripper's base.
        """
        goal = target_force_n / self.scales.force_n
        terms = (
            2 * (position_ticks - OPEN_TICK) / (CLOSED_TICK - OPEN_TICK) - 1,
            (self.setpoint_ticks - position_ticks) / self.scales.max_step_ticks,
            2 * self.last_step_ticks / self.scales.max_step_ticks,
            goal - _GOAL_OFFSET,
            goal.log(),
        )
        return torch.stack(terms, dim=-1)

    def act(self, action: Tensor, position_ticks: Tensor) -> Tensor:
        """Apply an action and return the new setpoints (n,), in whole ticks."""
        max_step_ticks = self.scales.max_step_ticks
        max_lead_ticks = self.scales.max_lead_ticks
        setpoint_ticks = self.setpoint_ticks + action[:, 0].round().clamp(-max_step_ticks, max_step_ticks)
        setpoint_ticks = setpoint_ticks.clamp(position_ticks - max_lead_ticks, position_ticks + max_lead_ticks)
        setpoint_ticks = setpoint_ticks.clamp(OPEN_TICK, CLOSED_TICK)
        self._previous_step_ticks = self.last_step_ticks
        self.last_step_ticks = setpoint_ticks - self.setpoint_ticks
        self.setpoint_ticks = setpoint_ticks
        return setpoint_ticks
