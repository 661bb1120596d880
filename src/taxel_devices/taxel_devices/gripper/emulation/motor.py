"""A batched model of the 2F-85's motor, shared by training and the emulators."""

import numpy as np

from taxel_core.gripper_geometry import CLOSED_TICK, OPEN_TICK
from taxel_devices.gripper.ratings import (
    DEFAULT_GRIP_LIMIT_N,
    compute_current_for_limit,
    compute_speed_ticks_per_s,
    compute_stall_force_n,
)

LATENCY_S = 0.1  # As measured in the paper.
MAX_LATENCY_S = 0.5


class GripperMotor:
    """Self-locking drives that track a delayed target at constant speed, and stall at a force.

    All attributes but `step_s` are arrays of shape (gripper_count,). Write to them to command or randomize the motors.

    Attributes:
        position_ticks: The finger position, not rounded.
        target_ticks: The commanded position. NaN stops the fingers.
        latency_s: The delay of the target, at most `MAX_LATENCY_S`.
        speed_ticks_per_s: The rated speed.
        speed_scale: The ratio of the true to the rated speed.
        dead_band_ticks: Fingers at rest ignore a target within this distance.
        stall_n: The grip force at which closing stops.
        release_n: The grip force from which the fingers cannot open.
        restart_ticks: How far stalled fingers close, whatever the force, when they get a new target.
        regrasps: Whether stalled fingers close again by themselves when the force falls.
        stalled: Whether the fingers were stopped short of a closing target in the last step.
        jammed: Whether the force prevented opening in the last step.
    """

    def __init__(self, gripper_count: int, step_s: float) -> None:
        self.step_s = step_s
        self.position_ticks = np.full(gripper_count, float(OPEN_TICK))
        self.target_ticks = self.position_ticks.copy()
        self.latency_s = np.full(gripper_count, LATENCY_S)
        self.speed_ticks_per_s = np.full(gripper_count, compute_speed_ticks_per_s(0))
        self.speed_scale = np.ones(gripper_count)
        self.dead_band_ticks = np.zeros(gripper_count)
        self.stall_n = np.full(gripper_count, compute_stall_force_n(compute_current_for_limit(DEFAULT_GRIP_LIMIT_N)))
        self.release_n = np.full(gripper_count, np.inf)
        self.restart_ticks = np.zeros(gripper_count)
        self.regrasps = np.ones(gripper_count, bool)
        self.stalled = np.zeros(gripper_count, bool)
        self.jammed = np.zeros(gripper_count, bool)
        history_length = round(MAX_LATENCY_S / step_s) + 1
        self._target_history = np.tile(self.target_ticks, (history_length, 1))  # A ring buffer.
        self._active_target_ticks = self.target_ticks.copy()
        self._remaining_restart_ticks = np.zeros(gripper_count)
        self._has_detected_object = np.zeros(gripper_count, bool)  # Since the fingers last moved.
        self._is_at_rest = np.ones(gripper_count, bool)
        self._all_indices = np.arange(gripper_count)
        self._step_count = 0

    def reset_position(self, indices: np.ndarray | slice, ticks: np.ndarray | float) -> None:
        """Set the selected grippers at rest at `ticks`, and discard their delayed targets."""
        self.position_ticks[indices] = ticks
        self.target_ticks[indices] = ticks
        self._target_history[:, indices] = ticks
        self.stalled[indices] = False
        self._remaining_restart_ticks[indices] = 0
        self._has_detected_object[indices] = False
        self._is_at_rest[indices] = True

    def step(self, force_n: np.ndarray) -> None:
        """Advance by `step_s` against the grip force `force_n`, shape (gripper_count,)."""
        history_length = len(self._target_history)
        self._target_history[self._step_count % history_length] = self.target_ticks
        delayed_steps = self._step_count - np.rint(self.latency_s / self.step_s).astype(int)
        self._step_count += 1
        delayed_target_ticks = self._target_history[delayed_steps % history_length, self._all_indices]

        error_ticks = delayed_target_ticks.clip(OPEN_TICK, CLOSED_TICK) - self.position_ticks
        # The comparison is negated so that a NaN target counts as being at rest.
        self._is_at_rest = ~(np.abs(error_ticks) > self.dead_band_ticks * self._is_at_rest)
        max_travel_ticks = self.speed_ticks_per_s * self.speed_scale * self.step_s
        travel_ticks = np.where(self._is_at_rest, 0, error_ticks.clip(-max_travel_ticks, max_travel_ticks))
        is_new_target = delayed_target_ticks != self._active_target_ticks
        self._active_target_ticks = delayed_target_ticks
        self.position_ticks += self._apply_load(travel_ticks, force_n, is_new_target)

    def _apply_load(self, travel_ticks: np.ndarray, force_n: np.ndarray, is_new_target: np.ndarray) -> np.ndarray:
        """Update the object detection, and return the part of `travel_ticks` that the force permits."""
        is_closing = travel_ticks > 0
        restarts = is_closing & is_new_target & self._has_detected_object
        remaining_ticks = np.where(restarts, self.restart_ticks, self._remaining_restart_ticks * is_closing)
        stays_stalled = self.stalled & ~is_new_target & ~self.regrasps
        is_blocked = is_closing & ((force_n >= self.stall_n) | stays_stalled)
        self.stalled = is_blocked & (remaining_ticks == 0)
        self.jammed = (travel_ticks < 0) & (force_n >= self.release_n)

        travel_ticks = np.where(is_blocked, np.minimum(travel_ticks, remaining_ticks), travel_ticks * ~self.jammed)
        self._remaining_restart_ticks = (remaining_ticks - travel_ticks).clip(0) * is_closing
        self._has_detected_object = self.stalled | (self._has_detected_object & (travel_ticks == 0))
        return travel_ticks
