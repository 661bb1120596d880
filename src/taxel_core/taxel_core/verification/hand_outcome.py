"""The end of a hand policy's run: when the policy has finished, and whether the run has succeeded."""

import numpy as np

from taxel_core.calibration import ResponseParams
from taxel_core.hand import HandScales
from taxel_core.layout import PadLayout
from taxel_core.status import RunState
from taxel_core.timing import POLICY_PERIOD_S
from taxel_core.verification.measurement import HandMeasurement
from taxel_core.verification.verifier import GoalVerifier

NO_GOAL_CAUSE = "the task has no goal that the robot's sensors could confirm"


class HandOutcomeMonitor:
    """Verifies the goal once the hand is at rest or the episode has timed out.

    Args:
        scales: The task's scales.
        task_frame: The task frame (4, 4) in the arm's base frame.
        layout: The pads' layout.
        params: The pads' response parameters.

    Attributes:
        outcome: How the run has ended, or None if it continues.
        cause: Why it has not succeeded.
        probe_displacement: The displacement (6,) of the admittance's target that replaces the policy's action in this
            step. None while the policy is in control.
    """

    def __init__(self, scales: HandScales, task_frame: np.ndarray, layout: PadLayout, params: ResponseParams) -> None:
        self.outcome: RunState | None = None
        self.cause = ""
        self.probe_displacement: np.ndarray | None = None
        self._verifier = GoalVerifier(scales.goal, scales.tip_m, task_frame, layout, params) if scales.goal else None
        self._max_step_count = round(scales.episode_s / POLICY_PERIOD_S)
        self._step_count = 0
        self._has_moved = False
        self._failure_state: RunState | None = None  # Once the policy has ended: the outcome unless it is verified.

    def update(self, measurement: HandMeasurement, *, is_at_rest: bool) -> None:
        """Process one policy step. `is_at_rest` is the result of `HandInterface.is_finished`."""
        verifier = self._verifier
        if verifier:
            verifier.update(measurement)
        self._step_count += 1
        # Until the arm tracks the run, as in shadow mode, its target equals its pose.
        self._has_moved = self._has_moved or not np.array_equal(measurement.tool_pose, measurement.target_pose)
        self._failure_state = self._failure_state or self._detect_policy_end(is_at_rest=is_at_rest)
        if self._failure_state is None:
            return
        if verifier is None or not self._has_moved:
            self.outcome = self._failure_state
            self.cause = NO_GOAL_CAUSE if self.outcome == RunState.UNVERIFIED else ""
            return
        self.probe_displacement = verifier.verify()
        if verifier.is_finished:
            self.outcome = self._failure_state if verifier.error_message else RunState.SUCCEEDED
            self.cause = verifier.error_message or ""

    def _detect_policy_end(self, *, is_at_rest: bool) -> RunState | None:
        if is_at_rest and self._has_moved:
            return RunState.UNVERIFIED
        return RunState.TIMED_OUT if self._step_count > self._max_step_count else None
