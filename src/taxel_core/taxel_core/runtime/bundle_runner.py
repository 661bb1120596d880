"""The logic of the `policy` node for a bundle."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from taxel_core import poses
from taxel_core.calibration import Calibration
from taxel_core.config.dynamics import Dynamics
from taxel_core.errors import IncompatiblePolicyError, RequestRejectedError, TaxelError
from taxel_core.faults import Fault
from taxel_core.policy.bundle import Bundle
from taxel_core.runtime.actor import TactileRepresentations
from taxel_core.runtime.bundle_execution import BundleExecution
from taxel_core.runtime.execution import Execution
from taxel_core.runtime.grip_execution import GripExecution
from taxel_core.runtime.grip_watchdog import GRIP_TIMEOUT_S, HOLD_TIMEOUT_S, GripWatchdog
from taxel_core.runtime.hand_execution import HandExecution
from taxel_core.runtime.robot_state import RobotState
from taxel_core.runtime.supervisor import Supervisor
from taxel_core.status import PolicyStep
from taxel_core.timing import Instant, to_ns


class BundleRunner(Supervisor):
    """Starts and steps the runs of a bundle.

    Attributes:
        bundle: The policy of the next run.
        dynamics: The robot's identified dynamics, which must be within the bundle's trained ranges.
        target_force_n: The goal of a `grasp-force` policy. It can change during a run.
    """

    _execution: Execution[TactileRepresentations]
    _grip_watchdog: GripWatchdog

    def __init__(self, robot_state: RobotState, bundle: Bundle, mask: str, target_force_n: float) -> None:
        super().__init__(robot_state, mask)
        self.dynamics = Dynamics()
        self.target_force_n = target_force_n
        self.check_bundle(bundle, target_force_n)
        self.select_bundle(bundle, None)

    def check_bundle(self, bundle: Bundle, target_force_n: float) -> None:
        """Check that this robot can run `bundle` with this target force.

        Raises:
            IncompatiblePolicyError: The bundle needs an arm, and there is none.
            InvalidArgumentError: The target force is outside the trained range, or above the grip limit.
        """
        _get_execution_class(bundle).check_bundle(bundle, self.robot_state, target_force_n)

    def select_bundle(self, bundle: Bundle, target_pose: np.ndarray | None) -> None:
        """Set the bundle and the target pose of the next run."""
        execution_class = _get_execution_class(bundle)
        self.bundle = bundle
        self.commanded_devices = (execution_class.commanded_device,)
        self._target_pose = target_pose
        start_pose = execution_class.compute_start_pose(bundle, target_pose)
        self.status = replace(
            self.status,
            task=bundle.info.task,
            model_sha256=bundle.sha256,
            start_pose=None if start_pose is None else poses.to_vector(start_pose).tolist(),
            start_grip_n=execution_class.compute_start_grip_n(bundle),
        )

    def start(self, now: Instant, graph_fault: Fault | None, response: np.ndarray | None = None) -> str:
        self._prepare_start(now, graph_fault)
        self.check_bundle(self.bundle, self.target_force_n)
        self._check_dynamics()
        self._check_change_lag()
        calibration = Calibration.from_dict(self.robot_state.tactile_status.calibration or {})
        execution = _get_execution_class(self.bundle).from_robot_state(
            self.bundle, calibration.layout, calibration.params, self.robot_state, self._target_pose
        )
        warning = self._check_start_distribution(execution.find_start_fault(self.robot_state, response))
        self._execution = execution
        grip_timeout_s = HOLD_TIMEOUT_S if self.bundle.info.moves_hand else GRIP_TIMEOUT_S
        self._grip_watchdog = GripWatchdog(calibration, grip_timeout_s)
        self._begin_run(now, self.bundle.info.period_s)
        return f"{execution.describe_run(self.target_force_n)}{warning} with mask {self.mask}"

    def observe(self, stamp_ns: int, tactile: TactileRepresentations) -> PolicyStep | None:
        """Run the policy on a sample that is due. Returns the step with its action, or None if the sample is late."""
        if not self._advance_schedule(stamp_ns):
            return None
        step = self._execution.observe(self.robot_state, stamp_ns, tactile, self.mask, self.target_force_n)
        grip_fault = self._grip_watchdog.update(stamp_ns, tactile.force, self.robot_state.get_position_ticks(stamp_ns))
        if grip_fault and not self.robot_state.is_shadow_mode:
            self._fail_run(grip_fault.message, grip_fault.code)
        elif outcome := self._execution.get_outcome():
            self.end_run(outcome, self._execution.get_cause())
        return step

    def act(self, step: PolicyStep, action: Sequence[float]) -> PolicyStep | None:
        """Apply an action to the last observed step. Returns the step with its command, or None if the run ended."""
        if not self.is_running:
            return None
        try:
            return self._execution.act(step, action)
        except TaxelError as error:
            self._end_run_with_error(error)
            return None

    def _check_dynamics(self) -> None:
        (device,) = self.commanded_devices
        fault = self.dynamics.find_out_of_distribution_fault(device, self.bundle.info.trained_ranges)
        if fault:
            raise RequestRejectedError.from_fault(fault)

    def _check_change_lag(self) -> None:
        lag_s = self.robot_state.tactile_status.change_lag_s
        period_s = self.bundle.info.period_s
        if to_ns(lag_s) != to_ns(period_s):
            raise IncompatiblePolicyError(f"C has a lag of {lag_s} s, but the policy needs {period_s} s")


def _get_execution_class(bundle: Bundle) -> type[BundleExecution]:
    return HandExecution if bundle.info.moves_hand else GripExecution
