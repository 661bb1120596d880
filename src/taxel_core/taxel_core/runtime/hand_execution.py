"""One run of a policy that moves the hand: the check of its start, and a twist for each sample."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from msgspec.structs import replace

from taxel_core import poses
from taxel_core.calibration import ResponseParams
from taxel_core.errors import IncompatiblePolicyError, RequestRejectedError
from taxel_core.faults import Fault, FaultCode
from taxel_core.gripper_geometry import (
    MIN_GRIP_FORCE_N,
    RIGID_N_PER_TICK,
    compute_opening_mm,
    compute_pads_centre_pose,
    compute_ticks_at_opening,
)
from taxel_core.hand import HandInterface, HandScales
from taxel_core.layout import PadLayout
from taxel_core.policy.bundle import Bundle
from taxel_core.runtime.actor import TactileRepresentations
from taxel_core.runtime.bundle_execution import BundleExecution
from taxel_core.runtime.robot_state import RobotState
from taxel_core.status import Device, PolicyStep, RunState
from taxel_core.verification.hand_outcome import HandOutcomeMonitor
from taxel_core.verification.shipped_tasks import add_shipped_goal

_MAX_TILT_DEG = 10.0  # In training, the hand points down.
_START_MARGIN_MM = 1
_START_MARGIN_DEG = 1
_UNBOUNDED_RANGE = (0, np.inf)


class HandExecution(BundleExecution):
    """Moves the hand within the task's region until it comes to rest or times out, and then verifies the goal.

    Args:
        bundle: The policy.
        layout: The pads' layout.
        params: The pads' response parameters.
        pads_centre_pose: The current pose (4, 4) of the pads' centre.
        target_pose: The goal pose (4, 4) of the nominal tip, for a task whose frame is its target.
    """

    commanded_device = Device.ARM
    _target_poses: np.ndarray  # The admittance target of the last step, shape (1, 4, 4).
    _position_ticks: np.ndarray  # Of the last step, shape (1,).

    def __init__(
        self,
        bundle: Bundle,
        layout: PadLayout,
        params: ResponseParams,
        pads_centre_pose: np.ndarray,
        target_pose: np.ndarray | None,
    ) -> None:
        super().__init__(bundle, layout, params)
        scales = add_shipped_goal(bundle.info.task, HandScales.from_dict(bundle.info.scales))
        if scales.frame == "start":
            self.task_frame = pads_centre_pose
        elif target_pose is None:
            raise RequestRejectedError(
                f"{bundle.info.task} has no target; set target_pose, or publish it on policy/target"
            )
        else:
            self.task_frame = scales.compute_task_frame(target_pose)
        self._initial_pads_centre_pose = pads_centre_pose
        self._monitor = HandOutcomeMonitor(scales, self.task_frame, layout, params)
        self._interface = HandInterface(scales, 1)
        self._interface.start(slice(None), self.task_frame)

    @classmethod
    def from_robot_state(
        cls,
        bundle: Bundle,
        layout: PadLayout,
        params: ResponseParams,
        robot_state: RobotState,
        target_pose: np.ndarray | None,
    ) -> Self:
        return cls(bundle, layout, params, robot_state.get_pads_centre_pose(), target_pose)

    @staticmethod
    def check_bundle(bundle: Bundle, robot_state: RobotState, target_force_n: float) -> None:
        if robot_state.arm_status is None:
            raise IncompatiblePolicyError(f"{bundle.info.task} needs an arm; pass arm:=ur5e or a site file with one")

    @staticmethod
    def compute_start_pose(bundle: Bundle, target_pose: np.ndarray | None) -> np.ndarray | None:
        """Return the tool pose that puts the nominal tip on the target, for a part of the mean trained width."""
        if target_pose is None:
            return None
        position_ticks = compute_ticks_at_opening(np.mean(bundle.info.trained_ranges["opening_mm"]))
        task_frame = HandScales.from_dict(bundle.info.scales).compute_task_frame(target_pose)
        return task_frame @ poses.inverse(compute_pads_centre_pose(position_ticks))

    @staticmethod
    def compute_start_grip_n(bundle: Bundle) -> float | None:
        return float(np.mean(bundle.info.trained_ranges["grip_n"]))

    def describe_run(self, target_force_n: float) -> str:
        return f"running {self._info.task}"

    def find_start_fault(self, robot_state: RobotState, response: np.ndarray | None) -> Fault | None:
        assert response is not None
        position_ticks = robot_state.position_ticks.get_at(robot_state.tactile_stamp_ns)
        grip_force_n = float(self._force_estimator.force_n(response.reshape(2, -1)).mean())
        return self.find_out_of_distribution_fault(position_ticks, grip_force_n)

    def observe(
        self, robot_state: RobotState, stamp_ns: int, tactile: TactileRepresentations, mask: str, target_force_n: float
    ) -> PolicyStep:
        measurement = robot_state.get_hand_measurement(stamp_ns, tactile.force)
        position_ticks = measurement.position_ticks
        self.infer(tactile, position_ticks, measurement.tool_pose, measurement.target_pose, mask)
        self._monitor.update(measurement, is_at_rest=self._interface.is_finished()[0])
        task_frame = poses.to_vector(self.task_frame).tolist()
        return self._create_step(stamp_ns, mask, target_force_n, position_ticks, task_frame)

    def act(self, step: PolicyStep, action: Sequence[float]) -> PolicyStep:
        is_probing = self._monitor.probe_displacement is not None
        return replace(step, action=list(action), twist=self.compute_twist(action).tolist(), is_probing=is_probing)

    def get_outcome(self) -> RunState | None:
        return self._monitor.outcome

    def get_cause(self) -> str:
        return self._monitor.cause

    def find_out_of_distribution_fault(self, position_ticks: int, grip_force_n: float) -> Fault | None:
        """Check the grip force, the tilt and the start pose against the trained ranges.

        The part's width is deliberately not checked, so that generalization to other widths can be tested.
        """
        return self._check_grip_force(position_ticks, grip_force_n) or self._check_tilt() or self._check_start_pose()

    def infer(
        self,
        tactile: TactileRepresentations,
        position_ticks: int,
        tool_pose: np.ndarray,
        target_pose: np.ndarray,
        mask: str,
    ) -> None:
        """Run one step of the network. `target_pose` is the admittance target. The result is in `actor`."""
        self._target_poses = target_pose[None]
        self._position_ticks = np.array([position_ticks])
        proprioception, pad_poses = self._interface.observe(tool_pose[None], self._target_poses, self._position_ticks)
        self.actor.infer(tactile, pad_poses, torch.tensor(proprioception, dtype=torch.float32), mask)

    def compute_twist(self, action: Sequence[float]) -> np.ndarray:
        """Apply an action to the last step, and return the twist (6,) that executes it, or the probe, in one period."""
        actions = self.actor.to_action_batch(action)
        displacements = self._interface.act(actions, self._target_poses, self._position_ticks)
        if self._monitor.probe_displacement is not None:
            displacements = self._monitor.probe_displacement[None]
        displacements = self._interface.limit_to_region(displacements, self._target_poses, self._position_ticks)
        return displacements[0] / self._info.period_s

    def _check_grip_force(self, position_ticks: int, grip_force_n: float) -> Fault | None:
        min_force_n, max_force_n = self._info.trained_ranges["grip_n"]
        # The gripper can set the force only to within one tick.
        is_too_low = grip_force_n < max(min_force_n / 2, min_force_n - RIGID_N_PER_TICK)
        is_too_high = grip_force_n > max_force_n + RIGID_N_PER_TICK
        if not (is_too_low or is_too_high):
            return None
        grip = "nothing"
        if grip_force_n >= MIN_GRIP_FORCE_N:
            grip = f"{grip_force_n:.0f} N at an opening of {compute_opening_mm(position_ticks):.0f} mm"
        return Fault(
            FaultCode.OUT_OF_DISTRIBUTION,
            f"the pads hold {grip}, but the policy was trained on grips of {min_force_n:g} to {max_force_n:g} N",
        )

    def _check_tilt(self) -> Fault | None:
        tilt_deg = np.degrees(np.arccos(np.clip(-self.task_frame[2, 2], -1, 1)))
        if tilt_deg > _MAX_TILT_DEG:
            return Fault(
                FaultCode.OUT_OF_DISTRIBUTION,
                f"the task frame is {tilt_deg:.0f}° from vertical, but the policy was trained with the hand "
                "pointing down",
            )
        return None

    def _check_start_pose(self) -> Fault | None:
        displacement = poses.compute_displacement(self.task_frame, self._initial_pads_centre_pose)
        distance_m, angle_rad = poses.compute_magnitudes(displacement)
        distance_mm = 1000 * distance_m
        angle_deg = np.degrees(angle_rad)
        _, max_distance_mm = self._info.trained_ranges.get("start_mm", _UNBOUNDED_RANGE)
        _, max_angle_deg = self._info.trained_ranges.get("start_deg", _UNBOUNDED_RANGE)
        if distance_mm > max_distance_mm + _START_MARGIN_MM or angle_deg > max_angle_deg + _START_MARGIN_DEG:
            return Fault(
                FaultCode.OUT_OF_DISTRIBUTION,
                f"the hand is {distance_mm:.0f} mm and {angle_deg:.0f}° from its start pose, "
                f"but the policy was trained within {max_distance_mm:.0f} mm and {max_angle_deg:.0f}°",
            )
        return None
