"""The `gripper` node's approach, for a batch of simulated grippers."""

import numpy as np

from taxel_core.force import CONTACT_THRESHOLD_N
from taxel_devices.gripper.approach import compute_window_ticks
from taxel_devices.gripper.ratings import DEFAULT_GRIP_LIMIT_N

_CONFIRMATION_CYCLES = 3  # From the fingers reaching a position until the pads have confirmed it to be free.


class BatchedApproach:
    """Closes the fingers by the approach window, from the first closing setpoint until the first contact.

    The node's force envelope is not applied, because it would regulate the force for a policy that measures none.
    """

    def __init__(self, env_count: int) -> None:
        self._window_ticks = np.zeros(env_count)
        self._has_begun_closing = np.zeros(env_count, bool)
        self._has_made_contact = np.zeros(env_count, bool)
        self._position_history_ticks = np.zeros((_CONFIRMATION_CYCLES, env_count))  # The oldest is first.
        self._force_history_n = np.zeros((_CONFIRMATION_CYCLES, env_count))

    def reset(self, env_ids: np.ndarray, position_ticks: np.ndarray, targets_n: np.ndarray) -> None:
        """Start an approach in each of `env_ids`, with one position and one target force for each."""
        self._window_ticks[env_ids] = [compute_window_ticks(target_n, DEFAULT_GRIP_LIMIT_N) for target_n in targets_n]
        self._has_begun_closing[env_ids] = False
        self._has_made_contact[env_ids] = False
        self._position_history_ticks[:, env_ids] = position_ticks
        self._force_history_n[:, env_ids] = 0

    def compute_targets(
        self, setpoint_ticks: np.ndarray, position_ticks: np.ndarray, force_n: np.ndarray
    ) -> np.ndarray:
        """Return the motors' targets, given their true positions and forces. Call it once per cycle of the node."""
        self._has_begun_closing |= setpoint_ticks > position_ticks.round()
        self._has_made_contact |= self._force_history_n[0] >= CONTACT_THRESHOLD_N
        approach_ticks = self._position_history_ticks[0].round() + self._window_ticks
        self._position_history_ticks = np.vstack([self._position_history_ticks[1:], position_ticks])
        self._force_history_n = np.vstack([self._force_history_n[1:], force_n])
        return np.where(self._has_begun_closing & ~self._has_made_contact, approach_ticks, setpoint_ticks)
