"""The episodes, reward, metrics, teacher and reference controllers of `alignment`."""

import cmath
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from torch import Tensor

from taxel_core import poses
from taxel_core.hand import HandScales
from taxel_core.verification.shipped_tasks import (
    ALIGNMENT_TOLERANCE_M,
    ALIGNMENT_TOLERANCE_RAD,
    CYLINDER_LENGTH_M,
    add_shipped_goal,
)
from taxel_sim.hand.env import HandEnv
from taxel_sim.hand.task import HandState, HandTask
from taxel_sim.hand.world import Parts, Start
from taxel_sim.scene import Cylinder
from taxel_sim.tactile.observations import TRAINING_RANDOMIZATION, TactileRandomization, to_float_tensor
from taxel_sim.task_definition import Controller, ControllerFactory
from taxel_sim.tasks.alignment.taxel_line import TaxelLineEstimator

TRAINING_RADII_MM = (6, 8, 10, 12, 14)
INTERPOLATED_RADII_MM = (7, 9, 11, 13)
OUT_OF_RANGE_RADII_MM = (4, 16, 18)
TEST_RADII_MM = (*INTERPOLATED_RADII_MM, *OUT_OF_RANGE_RADII_MM)
GRIP_RANGE_N = (5.0, 30.0)
LENGTH_M = CYLINDER_LENGTH_M
TIP_M = 0.06  # From the pads' centre to the cylinder's tip.
MAX_OFFSET_M = 0.005  # Across the cylinder's axis.
MAX_TILT_RAD = math.radians(30)

_MASS_KG = 0.05
_PAD_FRICTION_RANGE = (0.6, 1.0)
_MAX_START_ERROR = np.repeat([0.01, math.radians(3)], 3)  # Of the hand's pose along each axis, in m and rad.
_TRAINING_GRIP_RANGE_N = (3.0, 36.0)  # Wider, because a real gripper closes in whole ticks and misses its target.
_START_AT_GOAL_PROBABILITY = 0.5

_MAX_REWARD_PER_STEP = 0.05
_ZERO_REWARD_ERROR = 70  # The position error in millimetres plus the angle error in degrees.
_GRASP_SCALES = (0.01, math.radians(10))  # Of the offset and the tilt in `felt`.
_TEACHER_GAIN = 0.5
_CALIBRATION_GRASP_COUNT = 500  # For the taxel-line estimator.


@dataclass(frozen=True)
class Alignment(HandTask):
    """Move the cylinder's tip to the target, `TIP_M` along the scene's z axis, and align it with that axis."""

    name = "alignment"
    test_episodes = 100 * len(TEST_RADII_MM)
    higher_is_better = ("pass_1mm", "pass_2mm")
    randomization = replace(TRAINING_RANDOMIZATION, gain_error=0.0, gain_spread=0.08)
    training_defaults: ClassVar = {
        "pretrain_iterations": 50,
        "distil_iterations": 30,
        "ppo_iterations": 0,
        "encoders_until": "pretrain",
        "distil_rate": 3e-4,
        "action_std": 0.1,
        "validation_episodes": 100,
    }

    @property
    def scales(self) -> HandScales:
        """The task frame is set by the target, and actions rotate the hand about the pads' centre."""
        return add_shipped_goal(Alignment.name, HandScales("target", tip_m=TIP_M, pivot_m=0.0, episode_s=5.0))

    @property
    def trained_ranges(self) -> Mapping[str, tuple[float, float]]:
        """See `HandTask.trained_ranges`."""
        max_start_m, max_start_rad = poses.compute_magnitudes(_MAX_START_ERROR).tolist()
        return {
            "grip_n": GRIP_RANGE_N,
            "opening_mm": (2 * min(TRAINING_RADII_MM), 2 * max(TRAINING_RADII_MM)),
            "start_mm": (0.0, 1000 * max_start_m),
            "start_deg": (0.0, math.degrees(max_start_rad)),
        }

    def parts(self) -> Parts:
        """Return the widest cylinder. There is no fixture."""
        return Parts(held=Cylinder("cylinder", size_m=_compute_size_m(max(TEST_RADII_MM))), mass_kg=_MASS_KG)

    def training_start(self, rng: np.random.Generator) -> Start:
        """Start near the nominal pose or near the goal, but never in between: such a pose would reveal the goal."""
        radius_mm = TRAINING_RADII_MM[rng.integers(len(TRAINING_RADII_MM))]
        at_goal = rng.random() < _START_AT_GOAL_PROBABILITY
        return _sample_start(rng, radius_mm, _TRAINING_GRIP_RANGE_N, at_goal=at_goal)

    def validation_start(self, rng: np.random.Generator, number: int) -> Start:
        """Cycle through the training radii."""
        return _sample_start(rng, TRAINING_RADII_MM[number % len(TRAINING_RADII_MM)], GRIP_RANGE_N)

    def test_start(self, rng: np.random.Generator, number: int) -> Start:
        """Cycle through the test radii."""
        return _sample_start(rng, TEST_RADII_MM[number % len(TEST_RADII_MM)], GRIP_RANGE_N)

    def reward(self, state: HandState, before: HandState) -> np.ndarray:
        """Return a reward that decreases with the logarithm of the tip's error."""
        position_mm, angle_deg = compute_tip_errors(state)
        return _MAX_REWARD_PER_STEP * (1 - np.log1p(position_mm + angle_deg) / np.log1p(_ZERO_REWARD_ERROR))

    def measure(self, state: HandState) -> dict[str, np.ndarray]:
        """Return the tip's errors, separately for out-of-range ("oor") radii, and the pass rates over all radii."""
        position_mm, angle_deg = compute_tip_errors(state)
        radius_mm = np.rint(500 * state.size_m[:, 0])
        is_out_of_range = np.isin(radius_mm, OUT_OF_RANGE_RADII_MM)
        return {
            "position_mm": np.where(is_out_of_range, np.nan, position_mm),
            "angle_deg": np.where(is_out_of_range, np.nan, angle_deg),
            "position_oor_mm": np.where(is_out_of_range, position_mm, np.nan),
            "angle_oor_deg": np.where(is_out_of_range, angle_deg, np.nan),
            "pass_1mm": (position_mm <= 1).astype(float),
            "pass_2mm": (position_mm <= 2).astype(float),
        }

    def is_successful(self, state: HandState) -> np.ndarray:
        """Return whether each cylinder is within the tolerances that the robot verifies."""
        position_mm, angle_deg = compute_tip_errors(state)
        return (position_mm <= 1000 * ALIGNMENT_TOLERANCE_M) & (angle_deg <= math.degrees(ALIGNMENT_TOLERANCE_RAD))

    def teacher(self, state: HandState) -> np.ndarray:
        """Apply proportional control with the true offset and tilt."""
        offset_m, tilt_rad = compute_grasp_pose(state)
        return self._compute_action(state.aim, offset_m, tilt_rad)

    def felt(self, state: HandState) -> np.ndarray:
        """Return the cylinder's offset and tilt in the grasp."""
        return np.column_stack(compute_grasp_pose(state)) / _GRASP_SCALES

    def references(self) -> Mapping[str, ControllerFactory]:
        """Return the teacher's control law on the taxel-line estimate of the grasp, and on the true grasp."""
        return {"taxel-line": self._create_taxel_line_controller, "true-pose": self._create_true_pose_controller}

    def _create_true_pose_controller(self, env: HandEnv) -> Controller:
        return lambda _observation: to_float_tensor(self.teacher(env.get_state()))

    def _create_taxel_line_controller(self, env: HandEnv) -> Controller:
        estimator = self._calibrate_taxel_line(env)

        def compute_action(observation: dict[str, Tensor]) -> Tensor:
            offset_m, tilt_rad = estimator.estimate_values(observation["force"]).T
            return to_float_tensor(self._compute_action(env.get_state().aim, offset_m, tilt_rad))

        return compute_action

    def _calibrate_taxel_line(self, env: HandEnv) -> TaxelLineEstimator:
        """Calibrate the estimator on training grasps, with the engine and the pads of `env`."""
        rng = np.random.default_rng(0)
        grasp_count = _CALIBRATION_GRASP_COUNT
        calibration_env = HandEnv(self, grasp_count, env.engine_factory, rng, TactileRandomization(), env.pad_model)
        calibration_env.reset(np.arange(grasp_count), [self.training_start(rng) for _ in range(grasp_count)])
        force_grids = calibration_env.observe()["force"]
        true_grasps = np.column_stack(compute_grasp_pose(calibration_env.get_state()))
        return TaxelLineEstimator(env.pad_model.layout, force_grids, true_grasps)

    def _compute_action(self, target_poses: np.ndarray, offset_m: np.ndarray, tilt_rad: np.ndarray) -> np.ndarray:
        """Return the action that moves `target_poses` part of the way to the pose that aligns the given grasp."""
        error = poses.compute_displacement(target_poses, poses.from_vector(_compute_goal(offset_m, tilt_rad)))
        return _TEACHER_GAIN * error / np.repeat(self.scales.step, 3)


def compute_grasp_pose(state: HandState) -> tuple[np.ndarray, np.ndarray]:
    """Return the cylinder's offset across its axis in metres and its tilt in radians, both in the pads' plane."""
    held_in_hand = poses.inverse(state.hand) @ state.held
    axis = held_in_hand[:, :3, 2]
    centre_m = held_in_hand[:, :3, 3]
    offset_m = centre_m[:, 1] * axis[:, 2] - centre_m[:, 2] * axis[:, 1]
    tilt_rad = np.arctan2(-axis[:, 1], axis[:, 2])
    return offset_m, tilt_rad


def compute_tip_errors(state: HandState) -> tuple[np.ndarray, np.ndarray]:
    """Return the tip's distance from the target in millimetres, and the angle between their axes in degrees."""
    axis = state.held[:, :3, 2]
    tip_m = state.held[:, :3, 3] + axis * LENGTH_M / 2
    position_mm = 1000 * poses.compute_norm(tip_m - [0, 0, TIP_M])[:, 0]
    angle_deg = np.degrees(np.arccos(axis[:, 2].clip(-1, 1)))
    return position_mm, angle_deg


def _compute_goal(offset_m: np.ndarray | float, tilt_rad: np.ndarray | float) -> np.ndarray:
    """Return the hand's pose that cancels a grasp's offset and tilt, as a position and a rotation vector (..., 6)."""
    goal = np.zeros((*np.shape(tilt_rad), 6))
    goal[..., 1] = -offset_m
    goal[..., 3] = -tilt_rad
    return goal


def _compute_size_m(radius_mm: float) -> tuple[float, float, float]:
    diameter_m = radius_mm / 500
    return diameter_m, diameter_m, LENGTH_M


def _sample_start(
    rng: np.random.Generator, radius_mm: float, grip_range_n: tuple[float, float], *, at_goal: bool = False
) -> Start:
    tilt_rad = rng.uniform(-MAX_TILT_RAD, MAX_TILT_RAD)
    offset_m = rng.uniform(-MAX_OFFSET_M, MAX_OFFSET_M)
    # The cylinder's centre in the pads' plane, as the complex number y + iz, rotated about the pads' centre.
    centre_m = complex(offset_m, TIP_M - LENGTH_M / 2) * cmath.exp(1j * tilt_rad)
    held_vector = (0, centre_m.real, centre_m.imag, tilt_rad, 0, 0)
    hand_vector = _MAX_START_ERROR * rng.uniform(-1, 1, 6)
    if at_goal:
        hand_vector += _compute_goal(offset_m, tilt_rad)
    held_pose, hand_pose = poses.from_vector([held_vector, hand_vector])
    return Start(
        held=held_pose,
        grip_n=rng.uniform(*grip_range_n),
        hand=hand_pose,
        size_m=_compute_size_m(radius_mm),
        pad_friction=rng.uniform(*_PAD_FRICTION_RANGE),
    )
