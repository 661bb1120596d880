"""Stand a bar upright on a table. Its tilt in the grip and the table's height are hidden."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch

from taxel_core import poses
from taxel_core.hand import HandScales
from taxel_sim.hand.task import HandTask
from taxel_sim.hand.world import Parts, Start
from taxel_sim.scene import Box

TIP_M = 0.045  # From the pads' centre to the bar's foot.
PRESS_M = 0.004  # How far the hand's target should end up below the hand.


class Pressing(torch.nn.Module):
    """An observation of our own: how much of the last step down the hand has failed to make."""

    def forward(self, proprioception: torch.Tensor) -> torch.Tensor:
        return proprioception[:, 20:21] - proprioception[:, 8:9]


@dataclass(frozen=True)
class SetDown(HandTask):
    width_mm: float = 12.0  # A field is a parameter: --set width_mm=10

    name = "set-down"
    test_episodes = 200
    higher_is_better = ("success",)
    training_defaults: ClassVar = {
        "pretrain_iterations": 12,
        "distil_iterations": 50,
        "ppo_iterations": 0,
        "encoders_until": "pretrain",
        "envs": 64,
        "distil_rate": 1e-3,
        "validation_episodes": 32,
    }

    @property
    def scales(self):
        return HandScales("start", tip_m=TIP_M, pivot_m=TIP_M, episode_s=6.0, advance_m=0.003)

    @property
    def trained_ranges(self):
        return {"grip_n": (10, 25), "opening_mm": (self.width_mm,) * 2, "start_mm": (0, 0), "start_deg": (0, 0)}

    def parts(self):
        bar = Box("bar", (self.width_mm / 1000, self.width_mm / 1000, 0.07))
        return Parts(bar, mass_kg=0.04, fixture=(Box("table", (0.2, 0.2, 0.02), (0, 0, 0.01)),))

    def test_start(self, rng, number):
        tilt = poses.from_vector([0, 0, 0, math.radians(rng.uniform(-15, 15)), 0, 0])
        return Start(
            held=tilt @ poses.shift(y_m=rng.uniform(-0.002, 0.002), z_m=TIP_M - 0.035),
            grip_n=rng.uniform(10, 25),
            fixture=poses.shift(z_m=TIP_M + rng.uniform(0.006, 0.02)),  # z points down.
        )

    def training_start(self, rng):
        """Spread over the poses that a run goes through."""
        hand = poses.from_vector(rng.uniform(-1, 1, 6) * (0.003, 0.01, 0.003, 0.25, 0.05, 0.05))
        return replace(self.test_start(rng, 0), hand=hand)

    def terms(self):
        return Pressing()

    def reward(self, state, before):
        return (sum(errors(before)) - sum(errors(state))) / 20

    def measure(self, state):
        tilt_deg, gap_mm = errors(state)
        return {"tilt_deg": tilt_deg, "gap_mm": gap_mm, "success": (tilt_deg < 2) & (gap_mm < 0.5)}

    def teacher(self, state):
        """Turn the bar upright, and only then go down until the hand presses."""
        lean_rad = poses.to_vector(state.aim @ poses.inverse(state.hand) @ state.held)[:, 3:]
        lead_m = state.aim[:, 2, 3] - state.hand[:, 2, 3]
        action = np.zeros((len(lead_m), 6))
        action[:, 2] = 0.5 * (PRESS_M - lead_m) / self.scales.step[0] / (1 + (errors(state)[0] / 2) ** 2)
        action[:, 3:] = -0.5 * lean_rad / self.scales.step[1]
        return action


def errors(state):
    """The bar's tilt in degrees, and the height of its foot above the table in millimetres."""
    down = state.held[:, 2, 2].clip(-1, 1)
    return np.degrees(np.arccos(down)), 1000 * np.abs(state.fixture[:, 2, 3] - state.held[:, 2, 3] - 0.035 * down)
