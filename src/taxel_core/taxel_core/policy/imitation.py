"""Observations and actions of an imitation policy. Datasets, the simulation and the robot share this implementation.

The state is the tool centre's displacement from the dataset's origin, which is a pose in `base`, and the gripper's
closure. The action is the displacement of the arm's target one period later, and the gripper's closure at that time
relative to the start of the episode.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from taxel_core import poses
from taxel_core.calibration import Calibration
from taxel_core.force import ForceEstimator, apply_noise_gate
from taxel_core.gripper_geometry import CLOSED_TICK, OPEN_TICK
from taxel_core.layout import PADS
from taxel_core.tactile.heat_map import compute_heat_map
from taxel_core.timing import POLICY_PERIOD_S

STATE_KEY = "observation.state"
ACTION_KEY = "action"
IMAGE_KEY_PREFIX = "observation.images."
TACTILE_KEY_PREFIX = "observation.tactile."

_POSE_NAMES = ("x_dm", "y_dm", "z_dm", "rx_rad", "ry_rad", "rz_rad")
FEATURE_NAMES = {STATE_KEY: (*_POSE_NAMES, "gripper_closed"), ACTION_KEY: (*_POSE_NAMES, "gripper_closing")}
# In metres, radians and ticks. The gripper's unit is its full stroke.
FEATURE_UNITS = np.array([0.1, 0.1, 0.1, 1, 1, 1, CLOSED_TICK - OPEN_TICK])

REST_MARGIN_S = 0.7  # A run ends once its actions have rested this much longer than any pause in the demonstrations.
_REST_TOLERANCE = np.repeat([0.0005, math.radians(0.5), 1.5], [3, 3, 1]) / FEATURE_UNITS
_FINAL_APPROACH_TOLERANCE = 3 * _REST_TOLERANCE


@dataclass(frozen=True)
class RobotSample:
    """The robot's sensor values at one timestep, or over an episode with time as each array's first dimension."""

    tool_pose: np.ndarray  # The tool centre in `base`, shape (4, 4).
    position_ticks: np.ndarray
    response: np.ndarray  # r of both pads, flattened.
    images: Mapping[str, np.ndarray]  # By camera name, shape (height, width, 3).

    @classmethod
    def from_samples(cls, samples: Sequence["RobotSample"]) -> Self:
        """Stack the timesteps of an episode."""
        return cls(
            tool_pose=np.array([sample.tool_pose for sample in samples]),
            position_ticks=np.array([sample.position_ticks for sample in samples]),
            response=np.array([sample.response for sample in samples]),
            images={name: np.array([sample.images[name] for sample in samples]) for name in samples[0].images},
        )

    def to_observation(self, origin: np.ndarray, calibration: Calibration) -> dict[str, np.ndarray]:
        """Return the state, the tactile heat maps and the images by their dataset keys."""
        layout = calibration.layout
        heat_maps = compute_heat_map(self.response, calibration)
        heat_maps = heat_maps.reshape(*self.position_ticks.shape, 2, layout.rows, layout.columns)
        return {
            STATE_KEY: encode_state(origin, self.tool_pose, self.position_ticks - OPEN_TICK),
            **{TACTILE_KEY_PREFIX + pad: heat_maps[..., index, :, :] for index, pad in enumerate(PADS)},
            **{IMAGE_KEY_PREFIX + name: image for name, image in self.images.items()},
        }

    def compute_grip_force_n(self, calibration: Calibration) -> np.ndarray:
        """Estimate the mean normal force of the two pads."""
        response = apply_noise_gate(self.response.reshape(*self.position_ticks.shape, 2, -1), calibration)
        return ForceEstimator(calibration.layout, calibration.params).force_n(response).mean(axis=-1)


@dataclass(frozen=True)
class Demonstration:
    """One episode, with one row per policy period."""

    samples: RobotSample
    target_poses: np.ndarray  # The arm's target one period later.
    setpoint_ticks: np.ndarray
    calibration: Calibration


def encode_state(origin: np.ndarray, pose: np.ndarray, closure_ticks: np.ndarray) -> np.ndarray:
    """Encode poses (..., 4, 4) and gripper closures (...) as states or actions (..., 7), in float32."""
    displacement = poses.compute_displacement(origin, pose)
    return (np.concatenate([displacement, closure_ticks[..., None]], axis=-1) / FEATURE_UNITS).astype(np.float32)


def decode_action(origin: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, float]:
    """Invert `encode_state` for one action. Returns the pose and the closure in ticks."""
    values = action * FEATURE_UNITS
    return poses.apply_displacement(origin, values[:6]), float(values[6])


def get_camera_sizes(shapes: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    """Return each camera's height and width, given the shapes of a policy's observations."""
    return {
        key.removeprefix(IMAGE_KEY_PREFIX): shape[:2]
        for key, shape in shapes.items()
        if key.startswith(IMAGE_KEY_PREFIX)
    }


def compute_rest_duration_s(actions: np.ndarray) -> float:
    """Return how long consecutive actions (steps, 7) have stayed within the rest tolerance of the last one."""
    differs_from_last = (np.abs(actions[::-1] - actions[-1]) > _REST_TOLERANCE).any(axis=1)
    resting_action_count = differs_from_last.argmax() if differs_from_last.any() else len(actions)
    return POLICY_PERIOD_S * float(resting_action_count - 1)


def compute_longest_pause_s(actions: np.ndarray) -> float:
    """Return the longest pause between the first and the last motion. A slow final approach is not a motion."""
    motion_steps = []
    reference_action = actions[0]
    for step, action in enumerate(actions):
        has_moved = (np.abs(action - reference_action) > _REST_TOLERANCE).any()
        is_far_from_end = (np.abs(actions[-1] - reference_action) > _FINAL_APPROACH_TOLERANCE).any()
        if has_moved and is_far_from_end:
            motion_steps.append(step)
            reference_action = action
    return POLICY_PERIOD_S * float(max(np.diff(motion_steps), default=1) - 1)
