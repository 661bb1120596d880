"""The interface between a runner, which supervises runs, and the task-specific computation of one run."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from taxel_core.faults import Fault
from taxel_core.runtime.robot_state import RobotState
from taxel_core.status import PolicyStep, RunState


class Execution[TactileT](Protocol):
    """One run of a policy. `TactileT` is the tactile input of a step.

    `observe` and `act` are separate so that, in lockstep, an external program can replace the policy's action.
    """

    def find_start_fault(self, robot_state: RobotState, response: np.ndarray | None) -> Fault | None:
        """Return a fault if the robot's state, with the latest r, is outside the policy's training distribution."""

    def observe(
        self, robot_state: RobotState, stamp_ns: int, tactile: TactileT, mask: str, target_force_n: float
    ) -> PolicyStep:
        """Run the policy on the sample at `stamp_ns`. Returns the step with the policy's action, but no command."""

    def act(self, step: PolicyStep, action: Sequence[float]) -> PolicyStep:
        """Return the last observed step with `action` and its commands. Raises `TaxelError` for an invalid action."""

    def get_outcome(self) -> RunState | None:
        """Return how the run has ended, or None if it continues."""

    def get_cause(self) -> str:
        """Return why the outcome is no success. It is empty if the outcome needs no explanation."""
        return ""
