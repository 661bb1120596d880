"""One run of an imitation policy: the check of its start, and the commands of each period from its plans."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from taxel_core import poses
from taxel_core.calibration import Calibration
from taxel_core.errors import IncompatiblePolicyError, InvalidArgumentError, RequestFailedError
from taxel_core.faults import Fault, FaultCode
from taxel_core.gripper_geometry import CLOSED_TICK, MIN_GRIP_FORCE_N, OPEN_TICK, RIGID_N_PER_TICK
from taxel_core.policy.cameras import decode_rgb_image, resize_image
from taxel_core.policy.dataset_metadata import DatasetMetadata
from taxel_core.policy.imitation import (
    FEATURE_UNITS,
    REST_MARGIN_S,
    STATE_KEY,
    RobotSample,
    compute_rest_duration_s,
    decode_action,
    encode_state,
)
from taxel_core.runtime.execution import Execution
from taxel_core.runtime.robot_state import RobotState
from taxel_core.status import PolicyStep, RunState
from taxel_core.timing import POLICY_PERIOD_S

SPEED_RANGE = (0.25, 4.0)  # As multiples of the demonstrations' speed.
PLAN_TIMEOUT_S = 2.0

_START_MARGIN = (0.01, np.radians(5))  # Metres and radians.
_REGION_MARGIN = np.repeat(_START_MARGIN, 3) / FEATURE_UNITS[:6]  # Around the demonstrated actions.
_GOAL_TOLERANCE = (0.001, np.radians(1))  # Metres and radians.
_TIMEOUT_FACTOR = 1.5  # The timeout of a run, as a multiple of the longest demonstration.


class Planner(Protocol):
    """A network that plans actions ahead in its own thread, such as `lerobot_policy_taxel.inference.Driver`."""

    speed: float

    def reset(self) -> None:
        """Discard all observations and plans."""

    def observe(self, time_s: float, observation: Mapping[str, np.ndarray]) -> None:
        """Submit the observation of a time since the start of the run."""

    def action(self, time_s: float) -> np.ndarray | None:
        """Return the planned action for a time, or None if no plan covers it."""


def check_speed(speed: float) -> None:
    """Raise `InvalidArgumentError` if `speed` is outside `SPEED_RANGE`."""
    min_speed, max_speed = SPEED_RANGE
    if not min_speed <= speed <= max_speed:
        raise InvalidArgumentError(f"speed must be in [{min_speed:g}, {max_speed:g}], got {speed:g}")


class ImitationExecution(Execution[np.ndarray]):
    """Executes a planner's actions. The robot holds its position while there is no plan.

    Args:
        planner: The policy.
        metadata: The metadata of the policy's dataset.
        calibration: The pads' calibration.
        position_ticks: The gripper position at the start.
        image_sizes: The height and width that the policy expects of each camera of the `RobotState`.
        action_range: The minimum and maximum (2, 7) of the demonstrated actions. The hand stays within a margin of it.

    Attributes:
        setpoint_ticks: The gripper setpoint of the last step.
        rest_s: How long the actions must rest for the run to end.
    """

    def __init__(
        self,
        planner: Planner,
        metadata: DatasetMetadata,
        calibration: Calibration,
        position_ticks: int,
        image_sizes: Mapping[str, tuple[int, ...]] | None = None,
        action_range: np.ndarray | None = None,
    ) -> None:
        if calibration.sensor != metadata.sensor:
            raise IncompatiblePolicyError(
                f"the policy was trained on {metadata.sensor} pads, but these are {calibration.sensor}"
            )
        self.setpoint_ticks = position_ticks
        self.rest_s = metadata.longest_pause_s + REST_MARGIN_S
        self._planner = planner
        self._metadata = metadata
        self._calibration = calibration
        self._image_sizes = image_sizes or {}
        self._action_range = action_range
        self._origin = poses.from_vector(metadata.origin)
        self._initial_ticks = position_ticks

        history_length = round(self.rest_s / SPEED_RANGE[0] / POLICY_PERIOD_S) + 2
        self._action_history: deque[np.ndarray] = deque(maxlen=history_length)
        self._state = np.zeros(7)  # The encoded state of the last step.
        self._target_pose = np.eye(4)  # The arm's target at the last step.
        self._target_error = np.zeros(6)  # From that target to the pose of the last planned action.
        self._step_count = 0
        self._has_plan = False
        self._has_moved = False
        self._time_without_plan_s = 0.0
        self._progress_s = 0.0  # The time with a plan, scaled by the speed if that is below 1.
        planner.reset()

    def find_start_fault(self, robot_state: RobotState, response: np.ndarray | None) -> Fault | None:
        assert response is not None
        sample, _ = self._read_sample(robot_state, robot_state.tactile_stamp_ns, response)
        return self.find_out_of_distribution_fault(sample)

    def observe(
        self, robot_state: RobotState, stamp_ns: int, tactile: np.ndarray, mask: str, target_force_n: float
    ) -> PolicyStep:
        sample, target_pose = self._read_sample(robot_state, stamp_ns, tactile)
        action = self._select_action(sample, target_pose)
        layout = self._calibration.layout
        response_grids = tactile.reshape(2, layout.rows, layout.columns)
        return PolicyStep(
            stamp_ns=stamp_ns,
            mask=mask,
            target_force_n=target_force_n,
            reset=self._step_count == 1,
            action=action.tolist(),
            setpoint_ticks=self.setpoint_ticks,
            observation={"state": self._state.tolist(), "force": response_grids.tolist()},
            task_frame=self._metadata.origin,
        )

    def act(self, step: PolicyStep, action: Sequence[float]) -> PolicyStep:
        twist = self._apply_action(np.array(action)) / POLICY_PERIOD_S
        return replace(step, action=list(action), setpoint_ticks=self.setpoint_ticks, twist=twist.tolist())

    def get_outcome(self) -> RunState | None:
        """Return `UNVERIFIED` once the hand has moved and come to rest on its target, which proves no success."""
        has_reached_goal = (poses.compute_magnitudes(self._target_error) < _GOAL_TOLERANCE).all()
        if self._has_moved and has_reached_goal:
            rest_duration_s = compute_rest_duration_s(np.array(self._action_history)) * min(self._planner.speed, 1)
            if rest_duration_s >= self.rest_s:
                return RunState.UNVERIFIED
        if self._progress_s > _TIMEOUT_FACTOR * self._metadata.longest_s + self.rest_s:
            return RunState.TIMED_OUT
        return None

    def find_out_of_distribution_fault(self, sample: RobotSample) -> Fault | None:
        """Check the grip force and the tool pose against the starts of the demonstrations."""
        grip_force_n = float(sample.compute_grip_force_n(self._calibration))
        min_force_n, max_force_n = self._metadata.start_grip_n
        is_object_missing = min_force_n >= MIN_GRIP_FORCE_N > grip_force_n
        is_force_in_range = min_force_n - RIGID_N_PER_TICK < grip_force_n < max_force_n + RIGID_N_PER_TICK
        if is_object_missing or not is_force_in_range:
            return Fault(
                FaultCode.OUT_OF_DISTRIBUTION,
                f"the pads hold {grip_force_n:.0f} N, "
                f"but the demonstrations started with {min_force_n:.0f} to {max_force_n:.0f} N",
            )
        distances = self._metadata.compute_distance_from_starts(sample.tool_pose)
        if (distances > _START_MARGIN).any():
            distance_m, angle_rad = distances
            return Fault(
                FaultCode.OUT_OF_DISTRIBUTION,
                f"the hand is {1000 * distance_m:.0f} mm and {np.degrees(angle_rad):.0f}° "
                "from the start poses of the demonstrations",
            )
        return None

    def step(self, sample: RobotSample, target_pose: np.ndarray) -> np.ndarray:
        """Observe and act without a `RobotState`, as a simulation does. Updates `setpoint_ticks`.

        Returns:
            The displacement (6,) of the arm's target `target_pose` in this period.

        Raises:
            RequestFailedError: There has been no plan for `PLAN_TIMEOUT_S`, or the action is not finite.
        """
        return self._apply_action(self._select_action(sample, target_pose))

    def _read_sample(
        self, robot_state: RobotState, stamp_ns: int, response: np.ndarray
    ) -> tuple[RobotSample, np.ndarray]:
        """Return the sensor values and the arm's target at a stamp."""
        tool_pose, target_pose = robot_state.get_tool_and_target_poses(stamp_ns)
        images = {
            camera: resize_image(decode_rgb_image(robot_state.get_image(camera, stamp_ns)), size)
            for camera, size in self._image_sizes.items()
        }
        position_ticks = np.array(robot_state.get_position_ticks(stamp_ns))
        sample = RobotSample(tool_pose=tool_pose, position_ticks=position_ticks, response=response, images=images)
        return sample, target_pose

    def _select_action(self, sample: RobotSample, target_pose: np.ndarray) -> np.ndarray:
        """Return the planned action or, if there is no plan, the action that holds the current targets."""
        observation = sample.to_observation(self._origin, self._calibration)
        time_s = self._step_count * POLICY_PERIOD_S
        self._planner.observe(time_s, observation)
        self._state = observation[STATE_KEY]
        self._target_pose = target_pose
        self._step_count += 1

        hold_action = encode_state(self._origin, target_pose, np.array(self.setpoint_ticks - self._initial_ticks))
        action = self._planner.action(time_s)
        self._has_plan = action is not None
        if action is None:
            self._time_without_plan_s += POLICY_PERIOD_S
            if self._time_without_plan_s > PLAN_TIMEOUT_S:
                raise RequestFailedError(
                    f"the policy has had no plan for {PLAN_TIMEOUT_S:g} s; its inference is too slow",
                    FaultCode.DEADLINE_MISSED,
                )
            return hold_action
        if not np.isfinite(action).all():
            raise RequestFailedError("the policy's action is not finite", FaultCode.NON_FINITE_COMMAND)
        self._record_planned_action(action, hold_action)
        return action

    def _record_planned_action(self, action: np.ndarray, hold_action: np.ndarray) -> None:
        history = self._action_history
        if not history:
            history.append(hold_action)  # So that the first action can count as a motion.
        history.append(action)
        # n resting actions span n - 1 periods. The extra half period is a margin for rounding.
        self._has_moved |= compute_rest_duration_s(np.array(history)) < (len(history) - 1.5) * POLICY_PERIOD_S
        self._time_without_plan_s = 0.0
        self._progress_s += POLICY_PERIOD_S * min(self._planner.speed, 1)

    def _limit_to_region(self, action: np.ndarray) -> np.ndarray:
        """Limit an action's pose to the range of the demonstrations' starts and actions, plus a margin."""
        if self._action_range is None:
            return action
        demonstrated = np.vstack([self._action_range, self._metadata.start_range])[:, :6]
        pose = action[:6].clip(demonstrated.min(axis=0) - _REGION_MARGIN, demonstrated.max(axis=0) + _REGION_MARGIN)
        return np.append(pose, action[6])

    def _apply_action(self, action: np.ndarray) -> np.ndarray:
        """Update `setpoint_ticks`, and return the displacement of the arm's target. Without a plan, nothing moves."""
        if not self._has_plan:
            return np.zeros(6)
        requested_pose, closure_ticks = decode_action(self._origin, self._limit_to_region(action))
        self.setpoint_ticks = min(max(round(self._initial_ticks + closure_ticks), OPEN_TICK), CLOSED_TICK)
        self._target_error = poses.compute_displacement(self._target_pose, requested_pose)
        return self._target_error
