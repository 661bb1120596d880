"""Recomputes the actions of recorded steps, optionally with another calibration, bundle or mask."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from taxel_core.calibration import Calibration
from taxel_core.errors import FileFormatError, IncompatiblePolicyError
from taxel_core.policy.bundle import Bundle
from taxel_core.representations import RESPONSE_FIELD, fill_geometry
from taxel_core.runtime.actor import BundleActor, TactileRepresentations
from taxel_core.status import PolicyStep
from taxel_core.tactile.conversion import ResponseSample
from taxel_core.timing import NS_PER_S, POLICY_PERIOD_S
from taxel_tools.bags.tactile_samples import RecordedConverter
from taxel_tools.replay.bag_steps import RecordedStep

_MAX_STEP_INTERVAL_NS = 1.5 * POLICY_PERIOD_S * NS_PER_S  # A longer interval means that a step is missing.


@dataclass(frozen=True)
class ReplayResult:
    """The arrays have one row for each step that could be replayed."""

    times_s: np.ndarray  # Relative to the first replayed step, shape (steps,).
    recorded_actions: np.ndarray  # Shape (steps, action size).
    replayed_actions: np.ndarray  # Shape (steps, action size).
    responses: np.ndarray  # The response r that the policy received, shape (steps, taxels of both pads).
    skipped_step_count: int  # Steps of runs that started before the bag or that lack a sample.

    @property
    def max_action_difference(self) -> float:
        """The largest absolute difference between a replayed and a recorded action component."""
        return float(np.abs(self.replayed_actions - self.recorded_actions).max())


class _RunReplayer:
    """Replays one run in open loop: the robot state is the recorded one, whatever the replayed actions are."""

    def __init__(self, bundle: Bundle, calibration: Calibration) -> None:
        calibration.require_two_pads()
        self._actor = BundleActor(bundle, calibration.layout, calibration.params)

    def replay_step(self, step: PolicyStep, sample: ResponseSample, mask: str) -> tuple[list[float], np.ndarray]:
        """Return the action, and the response r that the policy received, shape (taxels of both pads,)."""
        assert sample.response is not None
        observation = step.observation
        geometry = np.array(observation["geometry"])
        tactile = TactileRepresentations(
            geometry=fill_geometry(geometry, sample.response), force=sample.response, change=sample.change
        )
        # Each point of G ends with the pose of its pad. The first point is on the left pad, the last on the right.
        pad_poses = geometry[[0, -1], RESPONSE_FIELD + 1 :].reshape(1, 2, 3, 3)
        self._actor.infer(tactile, pad_poses, torch.tensor([observation["proprioception"]]), mask)
        return self._actor.action, self._actor.observation["force"].numpy().ravel()


def replay_steps(
    steps: Iterable[RecordedStep], bundle: Bundle, calibration: Calibration | None, mask: str | None
) -> ReplayResult:
    """Run recorded steps through a bundle.

    Args:
        steps: The output of `read_steps`.
        bundle: The policy.
        calibration: Replaces the recorded calibration, unless it is None.
        mask: Replaces the recorded mask of every step, unless it is None.

    Raises:
        IncompatiblePolicyError: If the bundle is for another task than the recording.
        InvalidArgumentError: If the calibration is for other pads than the recording.
        FileFormatError: If no step can be replayed.
    """
    rows = []
    skipped_step_count = 0
    converter = RecordedConverter(calibration)
    replayer: _RunReplayer | None = None
    previous_step: PolicyStep | None = None
    for recorded in steps:
        _check_task(recorded, bundle)
        step = recorded.step
        is_consecutive = previous_step is not None and step.stamp_ns - previous_step.stamp_ns < _MAX_STEP_INTERVAL_NS
        has_mask_changed = previous_step is not None and step.mask != previous_step.mask
        previous_step = step

        # A recorded mask change also sets `reset`. With a fixed replacement mask, that reset must not be replayed.
        is_reset_overridden = mask is not None and is_consecutive and has_mask_changed and replayer is not None
        sample = _convert_samples(converter, recorded)
        if step.reset and not is_reset_overridden and converter.calibration:
            replayer = _RunReplayer(bundle, converter.calibration)
        elif not is_consecutive:
            replayer = None

        if replayer is None or sample is None:
            replayer = None  # The hidden state is unknown until the next reset.
            skipped_step_count += 1
            continue
        action, response = replayer.replay_step(step, sample, mask or step.mask)
        rows.append((step.stamp_ns, step.action, action, response))

    if not rows:
        raise FileFormatError("the bag contains no policy run from its first step, with counts and a calibration")
    stamps_ns, recorded_actions, replayed_actions, responses = map(np.array, zip(*rows, strict=True))
    return ReplayResult(
        times_s=(stamps_ns - stamps_ns[0]) / NS_PER_S,
        recorded_actions=recorded_actions,
        replayed_actions=replayed_actions,
        responses=responses,
        skipped_step_count=skipped_step_count,
    )


def _convert_samples(converter: RecordedConverter, recorded: RecordedStep) -> ResponseSample | None:
    """Convert the samples up to a step, and return the step's own. None if the bag lacks what its r depends on."""
    result = None
    for sample in recorded.samples:
        result = converter.convert(sample)
    if result is None or result.response is None or not converter.is_state_known:
        return None
    return result if recorded.samples[-1].stamp_ns == recorded.step.stamp_ns else None


def _check_task(recorded: RecordedStep, bundle: Bundle) -> None:
    recorded_task = recorded.policy_status.task
    if recorded_task and recorded_task != bundle.info.task:
        raise IncompatiblePolicyError(
            f"the bag is a recording of {recorded_task}, but {bundle.path} is a policy for {bundle.info.task}"
        )
