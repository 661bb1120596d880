"""The base class of the executions that run a bundle."""

from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np

from taxel_core.calibration import ResponseParams
from taxel_core.force import ForceEstimator
from taxel_core.layout import PadLayout
from taxel_core.policy.bundle import Bundle
from taxel_core.runtime.actor import BundleActor, TactileRepresentations
from taxel_core.runtime.execution import Execution
from taxel_core.runtime.robot_state import RobotState
from taxel_core.status import Device, PolicyStep


class BundleExecution(Execution[TactileRepresentations]):
    """One run of a bundle. The class and static methods describe a type of task before any run exists."""

    commanded_device: ClassVar[Device]

    def __init__(self, bundle: Bundle, layout: PadLayout, params: ResponseParams) -> None:
        self.actor = BundleActor(bundle, layout, params)
        self._info = bundle.info
        self._force_estimator = ForceEstimator(layout, params)

    @classmethod
    @abstractmethod
    def from_robot_state(
        cls,
        bundle: Bundle,
        layout: PadLayout,
        params: ResponseParams,
        robot_state: RobotState,
        target_pose: np.ndarray | None,
    ) -> Self:
        """Create a run that starts from the robot's current state."""

    @staticmethod
    @abstractmethod
    def check_bundle(bundle: Bundle, robot_state: RobotState, target_force_n: float) -> None:
        """Raise `TaxelError` unless this robot can run `bundle` with this target force."""

    @staticmethod
    @abstractmethod
    def compute_start_pose(bundle: Bundle, target_pose: np.ndarray | None) -> np.ndarray | None:
        """Return the tool centre's expected pose (4, 4) at the start of a run, if it has one."""

    @staticmethod
    @abstractmethod
    def compute_start_grip_n(bundle: Bundle) -> float | None:
        """Return the expected grip force at the start of a run, or None if the policy grips by itself."""

    @abstractmethod
    def describe_run(self, target_force_n: float) -> str:
        """Return what the run does, for the response of the `start` service."""

    def _create_step(
        self, stamp_ns: int, mask: str, target_force_n: float, position_ticks: int, task_frame: list[float] | None
    ) -> PolicyStep:
        """Create the record of the actor's last step. Its setpoint is the measured position."""
        return PolicyStep(
            stamp_ns=stamp_ns,
            mask=mask,
            target_force_n=target_force_n,
            reset=self.actor.was_reset,
            action=self.actor.action,
            setpoint_ticks=position_ticks,
            observation={name: values[0].tolist() for name, values in self.actor.observation.items()},
            task_frame=task_frame,
        )
