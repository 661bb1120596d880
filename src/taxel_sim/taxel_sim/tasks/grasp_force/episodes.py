"""The episodes of `grasp-force`: their parameters, their distribution, and the metric that each counts towards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from taxel_core.config.dynamics import NOMINAL_RANGES, Dynamics
from taxel_core.gripper_geometry import compute_ticks_at_opening
from taxel_core.policy.grasp_force import TARGET_RANGE_N
from taxel_devices.gripper.emulation.motor import LATENCY_S
from taxel_sim.gripper_model import DEFAULT_PAD_FRICTION
from taxel_sim.objects.height_maps import ObjectShape, sample_log_uniform

EPISODE_S = 8.0
SCORED_S = 3.0  # The error is averaged over this final part of an episode.
METRIC_TARGET_RANGES_N = {"mae_low_n": (0.0, 15.0), "mae_high_n": (15.0, 30.0)}  # Each is (low, high].

STIFFNESS_RANGE_N_PER_MM = (0.5, 12.5)
MASS_RANGE_KG = (0.03, 0.1)
FRICTION_RANGE = (0.6, 1.0)
# The gripper's own latency, which varies around 100 ms, plus that of the ROS graph.
TRAINING_LATENCY_RANGE_S = NOMINAL_RANGES["gripper_latency_s"]
MAX_TRAVEL_MM = 40.0  # The maximum compression of an object at its target force.
CLEARANCE_RANGE_MM = (4.0, 10.0)  # The initial opening minus the object's width.
_WIDTH_RANGE_MM = (15.0, 74.0)
_MIN_COMPRESSED_WIDTH_MM = 6.0
_CLEARANCE_PER_CLOSING_OFFSET = 8  # The offset along the closing axis is at most the clearance divided by this.
_MAX_U_OFFSET_MM = 3
_MAX_VERTICAL_OFFSET_MM = 5
_SPEED_SCALE_RANGE = (0.85, 1.2)


@dataclass(frozen=True)
class GraspEpisode:
    """The object, the grasp and the gripper of one episode. The policy observes only `target_n`.

    Attributes:
        shape: The object's two faces.
        target_n: The target grip force.
        stiffness_n_per_mm: The object's stiffness between its faces.
        width_mm: The object's uncompressed width.
        start_ticks: The fingers' initial position.
        mass_kg: The object's mass.
        friction: The friction coefficient between the pads and the object.
        offset_mm: The object's offset from the pads' centre: along the closing axis, along u, and upwards.
        roll_rad: The rotation of the faces about the closing axis.
        latency_s: The gripper's command latency.
        dead_band_ticks: The gripper's dead band.
        speed_scale: The fingers' true speed divided by the nominal one.
        stroke_scale: The true travel per tick divided by the nominal one.
    """

    shape: ObjectShape
    target_n: float
    stiffness_n_per_mm: float
    width_mm: float
    start_ticks: int
    mass_kg: float = 0.06
    friction: float = DEFAULT_PAD_FRICTION
    offset_mm: tuple[float, float, float] = (0.0, 0.0, 0.0)
    roll_rad: float = 0.0
    latency_s: float = LATENCY_S
    dead_band_ticks: float = 0.0
    speed_scale: float = 1.0
    stroke_scale: float = 1.0

    @property
    def max_target_n(self) -> float:
        """The largest target force that the object reaches within its maximum compression."""
        travel_mm = min(MAX_TRAVEL_MM, self.width_mm - _MIN_COMPRESSED_WIDTH_MM)
        return min(TARGET_RANGE_N[1], travel_mm * self.stiffness_n_per_mm)

    def apply_dynamics(self, dynamics: Dynamics) -> Self:
        """Return this episode with the gripper's parameters offset by a robot's deviation from the nominal ones."""
        return replace(
            self,
            latency_s=max(0.0, self.latency_s + dynamics.get_offset_from_nominal("gripper_latency_s")),
            dead_band_ticks=dynamics.get_offset_from_nominal("gripper_dead_band_ticks"),
            stroke_scale=self.stroke_scale + dynamics.get_offset_from_nominal("gripper_stroke_scale"),
        )


def sample_episode(
    rng: np.random.Generator, shape: ObjectShape, latency_range_s: tuple[float, float] = (LATENCY_S, LATENCY_S)
) -> GraspEpisode:
    """Sample an episode with the given shape, and with a target force that its object can reach."""
    stiffness_n_per_mm = sample_log_uniform(rng, *STIFFNESS_RANGE_N_PER_MM)
    target_n = rng.uniform(TARGET_RANGE_N[0], min(TARGET_RANGE_N[1], MAX_TRAVEL_MM * stiffness_n_per_mm))
    min_width_mm = max(_WIDTH_RANGE_MM[0], target_n / stiffness_n_per_mm + _MIN_COMPRESSED_WIDTH_MM)
    width_mm = rng.uniform(min_width_mm, _WIDTH_RANGE_MM[1])
    clearance_mm = rng.uniform(*CLEARANCE_RANGE_MM)
    return GraspEpisode(
        shape=shape,
        target_n=target_n,
        stiffness_n_per_mm=stiffness_n_per_mm,
        width_mm=width_mm,
        start_ticks=int(compute_ticks_at_opening(width_mm + clearance_mm)),
        mass_kg=rng.uniform(*MASS_RANGE_KG),
        friction=rng.uniform(*FRICTION_RANGE),
        offset_mm=(
            rng.uniform(-1, 1) * clearance_mm / _CLEARANCE_PER_CLOSING_OFFSET,
            rng.uniform(-_MAX_U_OFFSET_MM, _MAX_U_OFFSET_MM),
            rng.uniform(-_MAX_VERTICAL_OFFSET_MM, _MAX_VERTICAL_OFFSET_MM),
        ),
        roll_rad=rng.uniform(-np.pi, np.pi),
        latency_s=rng.uniform(*latency_range_s),
        speed_scale=rng.uniform(*_SPEED_SCALE_RANGE),
        stroke_scale=rng.uniform(*NOMINAL_RANGES["gripper_stroke_scale"]),
    )


def sample_numbered_episode(shapes: Sequence[ObjectShape], seed: int, number: int) -> GraspEpisode:
    """Return episode `number` of `taxel eval --seed`.

    It depends only on the arguments, so that a batched evaluation and the simulated graph run the same one.
    """
    return sample_episode(np.random.default_rng([seed, number]), shapes[number % len(shapes)])


def group_errors_by_metric(errors_n: np.ndarray, targets_n: np.ndarray) -> dict[str, np.ndarray]:
    """Return, for each metric, the errors of the episodes whose target is in its range."""
    return {
        metric: errors_n[(low_n < targets_n) & (targets_n <= high_n)]
        for metric, (low_n, high_n) in METRIC_TARGET_RANGES_N.items()
    }
