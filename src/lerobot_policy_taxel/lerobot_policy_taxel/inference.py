"""Running a checkpoint: `Driver` accepts observations at any rate, and returns an action for any time.

The caller supplies all times; this module reads no clock. Internally, time is measured in dataset frames, which advance
at `fps * speed` per second.
"""

import math
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from lerobot_policy_taxel.actions.plans import Plan, ScheduledPlan
from lerobot_policy_taxel.checkpoints import Checkpoint, load_checkpoint
from lerobot_policy_taxel.features import Frame, validate_frame
from taxel_core.errors import InvalidArgumentError
from taxel_core.policy.masks import parse_mask

__all__ = ["Checkpoint", "Driver", "load_checkpoint"]

BLEND_DURATION_S = 0.1  # The duration of the transition from one plan to the next, at speed 1.
_TOLERANCE_FRAMES = 1e-3  # Absorbs the rounding error of times.
_LATENCY_SAFETY_FACTOR = 1.5  # Applied to the latency of the last inference to predict that of the next.


class _ClockReading(NamedTuple):
    """A time of the caller, and the corresponding frame."""

    time_s: float
    frame: float


class _StampedObservation(NamedTuple):
    """An observation, and the frame at which it was received."""

    frame: float
    observation: Frame


class Driver:
    """Executes the plans of a policy while a worker thread infers the next one. Call it from a single thread.

    Args:
        checkpoint: The policy.
        speed: The execution speed, as a multiple of the demonstrations' speed.
        mask: The mask of a gated policy. The default is the one in the checkpoint.
        blocking: Whether `observe` runs the inference in the calling thread, which makes the actions deterministic.
        task: The instruction for SmolVLA.
        seed: The noise seed of the first inference after a reset. It increases by one for each inference.
        replan_frames: The number of dataset frames between inferences. The default is the policy's `n_action_steps`.

    Attributes:
        task: The instruction for the next inference.
        inference_count: The number of inferences started since the last reset.

    Raises:
        InvalidArgumentError: `speed`, `mask` or `replan_frames` is invalid.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        *,
        speed: float = 1.0,
        mask: str | None = None,
        blocking: bool = False,
        task: str = "",
        seed: int = 0,
        replan_frames: float | None = None,
    ) -> None:
        self._checkpoint = checkpoint
        self._is_blocking = blocking
        self.task = task
        self._seed = seed
        self._replan_frames = checkpoint.config.n_action_steps if replan_frames is None else replan_frames
        if not self._replan_frames > 0:
            raise InvalidArgumentError(f"replan_frames must be positive, got {self._replan_frames}")
        action_names = checkpoint.action_names or [""] * checkpoint.action_size
        self._is_arm_dimension = np.array(["gripper" not in name for name in action_names])
        self.speed = speed
        self._mask = checkpoint.mask
        if mask is not None:
            self.mask = mask
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="inference")
        self.reset()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def speed(self) -> float:
        """The execution speed relative to the demonstrations. A change applies from the latest `time_s` received."""
        return self._speed

    @speed.setter
    def speed(self, speed: float) -> None:
        if not 0 < speed < math.inf:
            raise InvalidArgumentError(f"speed must be positive and finite, got {speed}")
        self._speed = speed

    @property
    def mask(self) -> str | None:
        """The mask of a gated policy, otherwise None. After a change, the next observation starts an inference."""
        return self._mask

    @mask.setter
    def mask(self, mask: str) -> None:
        self._mask = self.check_mask(mask)

    def check_mask(self, mask: str) -> str:
        """Return `mask` in its canonical form, without applying it.

        Raises:
            InvalidArgumentError: `mask` is invalid, or the policy is not gated.
        """
        if not self._checkpoint.is_gated:
            raise InvalidArgumentError(f"mask requires a policy with the gated encoder, got mask {mask!r}")
        return parse_mask(mask)

    def reset(self) -> None:
        """Discard all plans and observations before a new episode. The caller's time may then restart."""
        self._clock: _ClockReading | None = None
        self._history: deque[_StampedObservation] = deque()
        self._active_plan: ScheduledPlan | None = None
        self._last_action_frame: float | None = None
        self._pending_plan: Future[Plan] | None = None
        self._last_request_frame = 0.0
        self._last_request_mask = self._mask
        self._latency_frames = 0.0
        self.inference_count = 0

    def close(self) -> None:
        """Wait for a running inference, and stop the worker thread."""
        self._executor.shutdown(cancel_futures=True)

    def observe(self, time_s: float, observation: Frame) -> None:
        """Add an observation, and start an inference if one is due.

        Args:
            time_s: The time of the observation.
            observation: Arrays by feature key, with the shapes in `Checkpoint.shapes`. Other keys are ignored.

        Raises:
            InvalidArgumentError: `time_s` or `observation` is invalid.
        """
        validate_frame(observation, self._checkpoint.shapes)
        current_frame = self._advance_clock(time_s)
        observation_interval_frames = current_frame - self._history[-1].frame if self._history else 0.0
        self._append_observation(current_frame, observation)
        if self._pending_plan is None and self._is_inference_due(current_frame, observation_interval_frames):
            self._start_inference(current_frame)

    def action(self, time_s: float) -> np.ndarray | None:
        """Return the action (action size,) at `time_s`, or None before the first plan and after a plan has expired.

        If an inference failed on the worker thread, its exception is raised here or in `observe`.
        """
        current_frame = self._advance_clock(time_s)
        if self._active_plan is None or self._is_expired_at(current_frame):
            return None
        self._last_action_frame = current_frame
        return self._active_plan.evaluate(current_frame)

    def is_plan_expired(self, time_s: float) -> bool:
        """Return whether the latest plan has ended at `time_s`, and no new plan is ready."""
        return self._is_expired_at(self._advance_clock(time_s))

    def _is_expired_at(self, frame: float) -> bool:
        return self._active_plan is not None and frame > self._active_plan.end_frame + _TOLERANCE_FRAMES

    def _advance_clock(self, time_s: float) -> float:
        """Return the frame at `time_s`, and activate the pending plan if it is ready.

        A `time_s` before the latest one is converted too, but does not move the clock back.
        """
        if not math.isfinite(time_s):
            raise InvalidArgumentError(f"time_s must be finite, got {time_s}")
        previous = self._clock or _ClockReading(time_s=time_s, frame=0.0)
        current_frame = previous.frame + (time_s - previous.time_s) * self._checkpoint.fps * self._speed
        if time_s >= previous.time_s:
            self._clock = _ClockReading(time_s=time_s, frame=current_frame)

        future = self._pending_plan
        if future is not None and future.done():
            self._pending_plan = None
            self._activate_plan(future.result(), max(current_frame, previous.frame))
        return current_frame

    def _append_observation(self, current_frame: float, observation: Frame) -> None:
        """Store a copy of `observation`, and drop those that no later inference needs."""
        copied_observation = {key: np.array(observation[key]) for key in self._checkpoint.shapes}
        self._history.append(_StampedObservation(frame=current_frame, observation=copied_observation))
        oldest_needed_frame = current_frame - self._checkpoint.history_length + 1
        while len(self._history) > 1 and self._history[1].frame <= oldest_needed_frame:
            self._history.popleft()

    def _find_nearest_observation(self, frame: float) -> Frame:
        """Return the stored observation nearest to `frame`. A tie goes to the earlier one."""
        nearest = min(self._history, key=lambda entry: abs(entry.frame - frame + _TOLERANCE_FRAMES))
        return nearest.observation

    def _is_inference_due(self, current_frame: float, observation_interval_frames: float) -> bool:
        if self._active_plan is None or self._last_request_mask != self._mask:
            return True
        if current_frame + _TOLERANCE_FRAMES >= self._last_request_frame + self._replan_frames:
            return True
        # Start early if an inference from the next observation would not finish before the active plan ends.
        lead_frames = observation_interval_frames
        if not self._is_blocking:
            lead_frames += _LATENCY_SAFETY_FACTOR * self._latency_frames
        return current_frame + lead_frames > self._active_plan.end_frame + _TOLERANCE_FRAMES

    def _start_inference(self, current_frame: float) -> None:
        ages_frames = range(self._checkpoint.history_length - 1, 0, -1)
        observations = [self._find_nearest_observation(current_frame - age) for age in ages_frames]
        observations.append(self._history[-1].observation)
        seed = self._seed + self.inference_count
        infer_plan = partial(self._checkpoint.infer_plan, observations, self.task, self._mask, seed)
        self._last_request_frame = current_frame
        self._last_request_mask = self._mask
        self.inference_count += 1
        if self._is_blocking:
            self._activate_plan(infer_plan(), current_frame)
        else:
            self._pending_plan = self._executor.submit(infer_plan)

    def _activate_plan(self, plan: Plan, current_frame: float) -> None:
        """Schedule `plan` so that it continues the actions already returned without a discontinuity."""
        self._latency_frames = current_frame - self._last_request_frame
        blend_duration_frames = BLEND_DURATION_S * self._checkpoint.fps
        previous_plan = self._active_plan
        if previous_plan is None or self._last_action_frame is None:
            # The robot has not moved yet, so the plan starts from its beginning.
            self._active_plan = ScheduledPlan(
                plan=plan,
                start_frame=current_frame,
                blend_start_frame=current_frame,
                blend_duration_frames=blend_duration_frames,
                offset=np.zeros(self._checkpoint.action_size),
            )
            return

        # If the previous plan has expired, the robot has held its last action since then, and resumes from there.
        is_holding = self._is_expired_at(current_frame)
        progress_frame = self._last_action_frame if is_holding else current_frame
        entry_frame = max(0.0, progress_frame - self._last_request_frame)
        if self._checkpoint.uses_bspline:
            current_action = previous_plan.evaluate(progress_frame)
            entry_frame = plan.find_closest_frame(current_action, entry_frame, self._is_arm_dimension)
        start_frame = current_frame - entry_frame

        if is_holding:
            blend_start_frame = current_frame
        else:
            blend_start_frame = max(self._last_action_frame, current_frame - blend_duration_frames)
        comparison_frame = max(blend_start_frame, start_frame)  # The new plan is undefined before its start.
        previous_action = previous_plan.evaluate(progress_frame if is_holding else comparison_frame)
        self._active_plan = ScheduledPlan(
            plan=plan,
            start_frame=start_frame,
            blend_start_frame=blend_start_frame,
            blend_duration_frames=blend_duration_frames,
            offset=previous_action - plan.evaluate(comparison_frame - start_frame),
        )
