"""The episodes, reward, metrics and supervision targets of `insertion`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from taxel_core import poses
from taxel_core.hand import HandScales
from taxel_core.verification.shipped_tasks import GRIP_BELOW_TOP_MM, INSERTION_ADVANCE_MARGIN_MM, add_shipped_goal
from taxel_sim.hand.task import HandState, HandTask
from taxel_sim.hand.world import Start
from taxel_sim.tasks.insertion.observation_terms import InsertionObservationTerms
from taxel_sim.tasks.insertion.parts import PegAndBore
from taxel_sim.tasks.insertion.starts import (
    StartGroup,
    sample_start_above_fixture,
    sample_start_in_bore,
    sample_start_near_mouth,
)
from taxel_sim.tasks.insertion.teacher import LANDING_POINT_PEG_WIDTHS, InsertionProgress, compute_teacher_action

MAX_FORCE_N = 60.0  # An episode fails if the net force on the fixture exceeds this.
SEATED_TOLERANCE_M = 0.001  # From the peg's tip to the floor.
_PRESSING_LEAD_M = 0.007  # The hand presses on the floor when its target is this far below it.
_OPENING_TOLERANCE_MM = 2

_TRAINING_GRIP_RANGE_N = (15.0, 25.0)  # A real gripper closes in whole ticks, so it misses the nominal force.
_NARROW_START_PROBABILITY = 0.2
# Cumulative probabilities of the training starts. The remaining 10% are in the bore.
_ABOVE_FIXTURE_QUANTILE = 0.6
_NEAR_MOUTH_QUANTILE = 0.9

_REWARD_PER_M = 100
_GRASP_SCALES = np.array([0.01, *np.radians([7, 3, 2])])  # Of `felt`, in m and rad.
_YAW_SCALE_DEG = 6  # Of `inferred`.


@dataclass(frozen=True)
class Insertion(PegAndBore, HandTask):
    """Seat the peg in the bore. The task's parameters are the fields of `PegAndBore`."""

    name = "insertion"
    test_episodes = 2048
    higher_is_better = ("success", "success_wide")
    training_defaults: ClassVar = {
        "pretrain_iterations": 5,
        "distil_iterations": 32,
        "ppo_iterations": 0,
        "kept_rollouts": 32,
        "epochs": 8,
        "distil_batch": 384,
        "distil_rate": 4e-3,
        "state_latent": 128,
        "guided": 0.25,
        "envs": 128,
        "steps": 48,
        "action_std": 0.1,
        "validation_episodes": 32,
    }

    @property
    def scales(self) -> HandScales:
        """The task frame is the hand's start pose, and actions rotate the hand about the nominal tip."""
        scales = HandScales(
            "start",
            tip_m=self.tip_m,
            pivot_m=self.tip_m,
            episode_s=20.0,
            advance_m=(self.bore_depth_mm - INSERTION_ADVANCE_MARGIN_MM) / 1000,
            still=(0.001, math.radians(1.5)),  # Wider than the default, because a seated peg creeps in the pads.
            still_s=1.0,
        )
        return add_shipped_goal(Insertion.name, scales)

    @property
    def trained_ranges(self) -> Mapping[str, tuple[float, float]]:
        """See `HandTask.trained_ranges`."""
        return {
            "grip_n": _TRAINING_GRIP_RANGE_N,
            "opening_mm": (self.peg_mm - _OPENING_TOLERANCE_MM, self.peg_mm + _OPENING_TOLERANCE_MM),
        }

    def training_start(self, rng: np.random.Generator) -> Start:
        """Start above the fixture, near the mouth or in the bore, with a random grip force and grasp disturbance."""
        group = StartGroup.NARROW if rng.random() < _NARROW_START_PROBABILITY else StartGroup.WIDE
        start = sample_start_above_fixture(self, rng, group, disturbance_scale=rng.random() ** 2)
        start = replace(start, grip_n=rng.uniform(*_TRAINING_GRIP_RANGE_N))
        quantile = rng.random()
        if quantile < _ABOVE_FIXTURE_QUANTILE:
            return start
        if quantile < _NEAR_MOUTH_QUANTILE:
            return sample_start_near_mouth(self, rng, start)
        return sample_start_in_bore(self, rng, start)

    def test_start(self, rng: np.random.Generator, number: int) -> Start:
        """Start within 5 mm of the mouth on each horizontal axis if `number` is even, and otherwise within 25 mm."""
        return sample_start_above_fixture(self, rng, StartGroup.WIDE if number % 2 else StartGroup.NARROW)

    def reward(self, state: HandState, before: HandState) -> np.ndarray:
        """Reward the tip's progress towards the centre of the floor, plus 1 while the peg is seated."""
        progress_m = self._compute_distance_to_floor_m(before) - self._compute_distance_to_floor_m(state)
        return _REWARD_PER_M * progress_m + self.is_successful(state)

    def measure(self, state: HandState) -> dict[str, np.ndarray]:
        """Return the success of the narrow starts and of the wide starts."""
        is_successful = self.is_successful(state)
        is_wide = np.array([start.group == StartGroup.WIDE for start in state.starts])
        return {
            "success": np.where(is_wide, np.nan, is_successful),
            "success_wide": np.where(is_wide, is_successful, np.nan),
        }

    def ended(self, state: HandState) -> np.ndarray:
        """Terminate on failure, or once the hand presses the seated peg onto the floor."""
        is_pressing = (state.aim - state.hand)[:, 2, 3] > _PRESSING_LEAD_M
        return self._has_failed(state) | (self.is_successful(state) & is_pressing)

    def teacher(self, state: HandState) -> np.ndarray:
        """Return the action of the scripted search that the `teacher` module describes."""
        return compute_teacher_action(self, self.scales, state)

    def felt(self, state: HandState) -> np.ndarray:
        """Return the offset of the peg's top from its nominal position along the fingers, and the peg's rotation."""
        top_in_hand = poses.inverse(state.hand) @ state.held @ poses.shift(z_m=-self.peg_length_mm / 2000)
        z_and_rotation = poses.to_vector(top_in_hand)[:, 2:]
        return (z_and_rotation + [GRIP_BELOW_TOP_MM / 1000, 0, 0, 0]) / _GRASP_SCALES  # noqa: RUF005

    def inferred(self, state: HandState) -> np.ndarray:
        """Return the teacher's phase conditions and, once a wall makes it observable, the peg's yaw in the bore."""
        progress = InsertionProgress.from_state(self, state)
        yaw = np.tanh(progress.yaw_deg / _YAW_SCALE_DEG) * progress.at_wall
        return np.column_stack(
            [progress.corner_in_mouth, progress.at_wall, progress.at_two_walls, progress.tip_in_bore, yaw]
        )

    def terms(self) -> InsertionObservationTerms:
        """See `InsertionObservationTerms`."""
        return InsertionObservationTerms(self.scales, landing_m=LANDING_POINT_PEG_WIDTHS * self.peg_mm / 1000)

    def is_successful(self, state: HandState) -> np.ndarray:
        """Return whether each peg is seated and still held, and the force limit was never exceeded."""
        tip_m = self._compute_tip_position_m(state)
        is_within_walls = np.abs(tip_m[:, :2]).max(axis=1) < self.bore_mm / 2000
        is_at_floor = tip_m[:, 2] >= self.bore_depth_mm / 1000 - SEATED_TOLERANCE_M
        return is_within_walls & is_at_floor & ~self._has_failed(state)

    def _has_failed(self, state: HandState) -> np.ndarray:
        has_dropped = super().ended(state)
        return has_dropped | (state.peak_fixture_force_n > MAX_FORCE_N)

    def _compute_tip_position_m(self, state: HandState) -> np.ndarray:
        """Return the position of the peg's tip in the fixture frame, shape (n, 3)."""
        return (poses.inverse(state.fixture) @ self.compute_tip_pose(state.held))[:, :3, 3]

    def _compute_distance_to_floor_m(self, state: HandState) -> np.ndarray:
        return poses.compute_norm(self._compute_tip_position_m(state) - [0, 0, self.bore_depth_mm / 1000])[:, 0]
