"""The logic of the `policy` node for a LeRobot checkpoint."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from taxel_core import poses
from taxel_core.calibration import Calibration
from taxel_core.errors import TaxelError
from taxel_core.faults import Fault, FaultCode
from taxel_core.gripper_geometry import MIN_GRIP_FORCE_N
from taxel_core.hand import HandScales
from taxel_core.policy.dataset_metadata import DatasetMetadata
from taxel_core.runtime.execution import Execution
from taxel_core.runtime.grip_watchdog import HOLD_TIMEOUT_S, GripWatchdog
from taxel_core.runtime.imitation_execution import ImitationExecution, Planner
from taxel_core.runtime.robot_state import RobotState
from taxel_core.runtime.supervisor import Supervisor
from taxel_core.status import Device, PolicyStep, RunState
from taxel_core.timing import POLICY_PERIOD_S, Instant
from taxel_core.verification.hand_outcome import NO_GOAL_CAUSE
from taxel_core.verification.verifier import GoalVerifier


class ImitationRunner(Supervisor):
    """Starts and steps the runs of an imitation policy.

    Args:
        robot_state: The node's sensor data.
        planner: The policy.
        metadata: The metadata of the policy's dataset.
        image_sizes: The height and width that the policy expects of each camera.
        sha256: The checkpoint's hash.
        action_range: The minimum and maximum (2, 7) of the demonstrated actions, which limit the hand's motion.

    Attributes:
        scales: Those of the task that was demonstrated. Without their goal, no run can succeed.
        target_pose: The goal pose (4, 4) of the nominal tip, if the task's frame is its target.
    """

    commanded_devices = (Device.ARM, Device.GRIPPER)
    _execution: Execution[np.ndarray]
    _grip_watchdog: GripWatchdog
    _last_step: PolicyStep

    def __init__(
        self,
        robot_state: RobotState,
        planner: Planner,
        metadata: DatasetMetadata,
        image_sizes: Mapping[str, tuple[int, ...]],
        sha256: str,
        action_range: np.ndarray | None = None,
    ) -> None:
        super().__init__(robot_state, mask="")
        self.scales: HandScales | None = None
        self.target_pose: np.ndarray | None = None
        self._action_range = action_range
        self._verifier: GoalVerifier | None = None
        self._planner = planner
        self._metadata = metadata
        self._image_sizes = image_sizes
        min_grip_n, max_grip_n = metadata.start_grip_n
        starts_with_object = min_grip_n >= MIN_GRIP_FORCE_N
        self.status = replace(
            self.status,
            task=metadata.task,
            model_sha256=sha256,
            start_pose=poses.to_vector(metadata.compute_start_pose()).tolist(),
            start_grip_n=(min_grip_n + max_grip_n) / 2 if starts_with_object else None,
        )

    def start(self, now: Instant, graph_fault: Fault | None, response: np.ndarray | None = None) -> str:
        robot_state = self.robot_state
        self._prepare_start(now, graph_fault)
        calibration = Calibration.from_dict(robot_state.tactile_status.calibration or {})
        position_ticks = robot_state.get_position_ticks(robot_state.tactile_stamp_ns)
        self._execution = ImitationExecution(
            self._planner, self._metadata, calibration, position_ticks, self._image_sizes, self._action_range
        )
        self._grip_watchdog = GripWatchdog(calibration, HOLD_TIMEOUT_S)
        self._verifier = self._create_verifier(calibration)
        warning = self._check_start_distribution(self._execution.find_start_fault(robot_state, response))
        self._begin_run(now, POLICY_PERIOD_S, may_release=self._metadata.releases_object)
        return f"running {self.status.task}{warning} at {self._planner.speed:g} times the demonstrations' speed"

    def step(self, stamp_ns: int, response: np.ndarray) -> PolicyStep | None:
        """Run the policy on r of a sample that is due. Returns the step with its commands, or None if the run ended."""
        if not self._advance_schedule(stamp_ns):
            return None
        measurement = self.robot_state.get_hand_measurement(stamp_ns, response)
        fault = self._grip_watchdog.update(stamp_ns, response, measurement.position_ticks)
        may_be_empty = self._metadata.releases_object or self.robot_state.is_shadow_mode
        if fault and fault.code == FaultCode.OBJECT_LOST and not may_be_empty:
            self._fail_run(fault.message, fault.code)
            return None
        if self._verifier:
            self._verifier.update(measurement)
        if outcome := self._execution.get_outcome():
            return self._verify_outcome(outcome, stamp_ns)
        try:
            step = self._execution.observe(self.robot_state, stamp_ns, response, self.mask, target_force_n=0.0)
            self._last_step = self._execution.act(step, step.action)
        except TaxelError as error:
            self._end_run_with_error(error)
            return None
        return self._last_step

    def _create_verifier(self, calibration: Calibration) -> GoalVerifier | None:
        scales = self.scales
        if scales is None or scales.goal is None:
            return None
        if scales.frame == "start":
            task_frame = self.robot_state.get_pads_centre_pose()
        elif self.target_pose is not None:
            task_frame = scales.compute_task_frame(self.target_pose)
        else:
            return None
        return GoalVerifier(scales.goal, scales.tip_m, task_frame, calibration.layout, calibration.params)

    def _verify_outcome(self, failure_state: RunState, stamp_ns: int) -> PolicyStep | None:
        """Return the next step of a probe or, if there is none, end the run. Unless verified, in `failure_state`."""
        verifier = self._verifier
        if verifier is None:
            self.end_run(failure_state, "target_pose is not set" if self.scales else NO_GOAL_CAUSE)
            return None
        twist = verifier.verify() / POLICY_PERIOD_S
        if verifier.is_finished:
            self.end_run(failure_state if verifier.error_message else RunState.SUCCEEDED, verifier.error_message or "")
            return None
        return replace(self._last_step, stamp_ns=stamp_ns, twist=twist.tolist(), is_probing=True)
