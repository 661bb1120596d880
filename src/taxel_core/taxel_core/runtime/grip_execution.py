"""One run of a `grasp-force` policy: from G, F, C and the gripper position to the next position setpoint."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from msgspec.structs import replace

from taxel_core.calibration import ResponseParams
from taxel_core.errors import InvalidArgumentError
from taxel_core.faults import Fault, FaultCode
from taxel_core.force import CONTACT_THRESHOLD_N
from taxel_core.gripper_geometry import pad_poses
from taxel_core.layout import PadLayout
from taxel_core.policy.bundle import Bundle
from taxel_core.policy.grasp_force import GripInterface, GripScales
from taxel_core.runtime.actor import TactileRepresentations
from taxel_core.runtime.bundle_execution import BundleExecution
from taxel_core.runtime.robot_state import RobotState
from taxel_core.status import Device, PolicyStep, RunState


class GripExecution(BundleExecution):
    """Regulates the grip force until the run is stopped. It can start from any gripper position."""

    commanded_device = Device.GRIPPER
    _position_ticks: torch.Tensor  # Of the last step, shape (1,).

    def __init__(self, bundle: Bundle, layout: PadLayout, params: ResponseParams) -> None:
        super().__init__(bundle, layout, params)
        self._interface = GripInterface(GripScales.from_dict(bundle.info.scales), 1)

    @classmethod
    def from_robot_state(
        cls,
        bundle: Bundle,
        layout: PadLayout,
        params: ResponseParams,
        robot_state: RobotState,
        target_pose: np.ndarray | None,
    ) -> Self:
        return cls(bundle, layout, params)

    @staticmethod
    def check_bundle(bundle: Bundle, robot_state: RobotState, target_force_n: float) -> None:
        min_force_n, max_force_n = bundle.info.trained_ranges["target_n"]
        if not min_force_n <= target_force_n <= max_force_n:
            raise InvalidArgumentError(
                f"target_force_n must be in the policy's trained range of {min_force_n:g} to {max_force_n:g} N, "
                f"got {target_force_n:g}",
                FaultCode.OUT_OF_DISTRIBUTION,
            )
        grip_limit_n = robot_state.gripper_status.grip_limit_n  # 0 until the gripper has reported it.
        if 0 < grip_limit_n < target_force_n:
            raise InvalidArgumentError(
                f"target_force_n must be at most the grip limit of {grip_limit_n:g} N, got {target_force_n:g}"
            )

    @staticmethod
    def compute_start_pose(bundle: Bundle, target_pose: np.ndarray | None) -> np.ndarray | None:
        return None

    @staticmethod
    def compute_start_grip_n(bundle: Bundle) -> float | None:
        return None

    def describe_run(self, target_force_n: float) -> str:
        return f"holding {target_force_n:g} N"

    def find_start_fault(self, robot_state: RobotState, response: np.ndarray | None) -> Fault | None:
        return None

    def observe(
        self, robot_state: RobotState, stamp_ns: int, tactile: TactileRepresentations, mask: str, target_force_n: float
    ) -> PolicyStep:
        position_ticks = robot_state.get_position_ticks(stamp_ns)
        self.infer(tactile, position_ticks, mask, target_force_n)
        return self._create_step(stamp_ns, mask, target_force_n, position_ticks, task_frame=None)

    def act(self, step: PolicyStep, action: Sequence[float]) -> PolicyStep:
        return replace(step, action=list(action), setpoint_ticks=self.compute_setpoint_ticks(action))

    def get_outcome(self) -> RunState | None:
        return None

    def infer(self, tactile: TactileRepresentations, position_ticks: int, mask: str, target_force_n: float) -> None:
        """Run one step of the network. The result is in `actor`."""
        self._position_ticks = torch.tensor([float(position_ticks)])
        is_first_step = not self.actor.observation
        if is_first_step:
            # Without F in the mask, the measured force must not influence the policy.
            is_holding = "F" in mask and self._is_in_contact(tactile.force)
            self._interface.start(slice(None), self._position_ticks, torch.tensor([is_holding]))
        self._interface.limit_windup(self._position_ticks)
        proprioception = self._interface.compute_proprioception(self._position_ticks, torch.tensor([target_force_n]))
        self.actor.infer(tactile, pad_poses([position_ticks]), proprioception, mask)

    def compute_setpoint_ticks(self, action: Sequence[float]) -> int:
        """Apply an action to the last step, and return the new position setpoint."""
        actions = torch.from_numpy(self.actor.to_action_batch(action)).float()
        return int(self._interface.act(actions, self._position_ticks))

    def _is_in_contact(self, response: np.ndarray) -> bool:
        """Return whether both pads measure a force."""
        return bool(self._force_estimator.force_n(response.reshape(2, -1)).min() >= CONTACT_THRESHOLD_N)
