"""The shipped insertion policy under mask GFC, with other time steps and grip forces.

Each of the first test episodes continues until the robot would end it, and is then compared with the true state.

    python bench/insertion.py [EPISODES [CASE ...]]
"""

import sys
from dataclasses import replace
from functools import partial
from typing import override

import numpy as np
import torch

from taxel_core.config.resources import get_shipped_model_path
from taxel_core.policy.bundle import Bundle
from taxel_learn.evaluation import Score, create_policy_controller_factory
from taxel_sim.engines.mujoco_engine import MujocoEngine
from taxel_sim.hand.definition import HandTaskDefinition
from taxel_sim.hand.task import HandState
from taxel_sim.tactile.observations import PadModel
from taxel_sim.tasks.insertion import Insertion

# The number of physics substeps, and the grip force in newtons.
CASES = {"nominal": (1, 20.0), "half-step": (2, 20.0), "15N": (1, 15.0), "25N": (1, 25.0)}


class InsertionWithoutEarlyEnd(Insertion):
    """Leaves the end of an episode to the robot's rule, which cannot observe success."""

    @override
    def ended(self, state: HandState) -> np.ndarray:
        return np.zeros(len(state.held), bool)

    @override
    def measure(self, state: HandState) -> dict[str, np.ndarray]:
        return super().measure(state) | {
            "seated": self.is_successful(state),
            "duration_s": state.elapsed_s,
            "peak_n": state.peak_fixture_force_n,
        }


def main() -> None:
    torch.set_num_threads(1)
    task = InsertionWithoutEarlyEnd()
    bundle = Bundle(get_shipped_model_path("insertion"))
    definition = HandTaskDefinition(task, bundle.info.scales)
    controller_factory = create_policy_controller_factory(bundle.step, bundle.info.state_size, "GFC")
    episode_count = int(sys.argv[1]) if sys.argv[1:] else 256
    starts = definition.sample_episodes("test", 0, episode_count)
    print("| Case | success | success_wide | Seated, ended | Seated, timed out | Not seated, ended | Median | Peak |")
    for case in sys.argv[2:] or CASES:
        substeps, grip_n = CASES[case]
        engine_factory = partial(MujocoEngine, threads=1, substeps=substeps)
        episodes = [replace(start, grip_n=grip_n) for start in starts]
        rng = np.random.default_rng(0)
        metrics = definition.run_episodes(episodes, engine_factory, rng, PadModel(), controller_factory)
        is_seated = metrics["seated"] > 0
        has_ended = metrics["duration_s"] < task.scales.episode_s - 0.05
        cells = [Score.from_values(metrics[name]).to_text(100, 1) for name in task.higher_is_better]
        cells += [str(rows.sum()) for rows in (is_seated & has_ended, is_seated & ~has_ended, ~is_seated & has_ended)]
        cells += [f"{np.median(metrics['duration_s']):.1f} s", f"{metrics['peak_n'].max():.0f} N"]
        print(f"| {case} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
