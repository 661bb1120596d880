"""Demonstrations in which only the tactile data determines the action."""

import numpy as np

from lerobot_policy_taxel.datasets import Episode
from taxel_core.policy.imitation import ACTION_KEY, STATE_KEY

CAMERA_KEY = "observation.images.top"
PAD_KEY = "observation.tactile.primary"
FPS = 10
ACTION_NAMES = ["pan", "lift", "gripper"]
GRIPPER_POSITION = 0.3
TASK = "follow the press"
METADATA = {"robot": "synthetic"}


def make_heat_map(side, intensity=0.8):
    """Return a heat map with one contact, on the left (`side` -1) or the right (1) of the pad."""
    heat_map = np.zeros((12, 32), np.float32)
    first_column = 14 + 10 * side
    heat_map[4:8, first_column : first_column + 4] = intensity
    return heat_map


def make_frame(side, seed=0):
    """Return an observation with a contact on `side`. The image and the state are noise."""
    rng = np.random.default_rng(seed)
    return {
        CAMERA_KEY: rng.integers(0, 255, (64, 64, 3), np.uint8),
        STATE_KEY: rng.normal(size=3),
        PAD_KEY: make_heat_map(side),
    }


def generate_episodes(episode_count=4, frame_count=16):
    """Yield episodes in which `pan` equals the side of the contact, and `gripper` is constant.

    Each pair of episodes has the same noise, and contacts on opposite sides.
    """
    for episode_index in range(episode_count):
        side = -1 if episode_index % 2 else 1
        frames = [make_frame(side, seed=(episode_index // 2, step)) for step in range(frame_count)]
        features = {key: np.array([frame[key] for frame in frames]) for key in frames[0]}
        actions = [[side, 0.1 * np.sin(step / 3), GRIPPER_POSITION] for step in range(frame_count)]
        yield Episode(frames=features | {ACTION_KEY: np.array(actions)}, task=TASK)
