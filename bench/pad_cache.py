"""The simulated pads' cached responses against recomputed ones, in training episodes with a noisy teacher.

python bench/pad_cache.py
"""

from functools import partial
from unittest import mock

import numpy as np
import torch
from torch import Tensor

from taxel_core.patches import indentation_patch
from taxel_sim.engines.mujoco_engine import MujocoEngine
from taxel_sim.tactile import pads as pads_module
from taxel_sim.tactile.observations import PadModel
from taxel_sim.tactile.pads import SimulatedPads
from taxel_sim.task_definition import GATED_MASK_SAMPLING
from taxel_sim.tasks import load_task_definition

STEP_COUNTS = {"grasp-force": 70, "alignment": 30, "insertion": 30}
CONTACT_THRESHOLD_N = 0.1


def compute_cache_errors(pads: SimulatedPads, force_n: np.ndarray, cached_responses: Tensor) -> Tensor:
    """Return the relative errors at the true pose and at the cached pose, shape (2, loaded pads)."""
    indices = np.flatnonzero(force_n > CONTACT_THRESHOLD_N)
    forces_n = torch.tensor(force_n.ravel()[indices]).float()
    true_gaps_mm = pads._surfaces.compute_gap_mm(indices, pads._surfaces.get_surface_poses_mm()[indices])
    gaps_mm = torch.stack([true_gaps_mm, torch.from_numpy(pads._gaps_mm[indices])])
    expected = pads._model(indentation_patch(gaps_mm, forces_n), forces_n)
    actual = cached_responses.view(force_n.size, -1)[indices]
    return (expected - actual).abs().amax(dim=2) / expected.amax(dim=2)


def measure_task(task: str) -> str:
    """Return one row of the result table."""
    errors = []
    miss_count = 0
    compute_responses = SimulatedPads.compute_responses

    def compute_and_compare(pads: SimulatedPads, force_n: np.ndarray) -> tuple[Tensor, Tensor]:
        nonlocal miss_count
        previous_cache = pads._unit_responses[0].copy()
        responses = compute_responses(pads, force_n)
        miss_count += (previous_cache != pads._unit_responses[0]).any(axis=(1, 2)).sum()
        if (force_n > CONTACT_THRESHOLD_N).any():
            errors.append(compute_cache_errors(pads, force_n, responses[0]))
        return responses

    torch.manual_seed(0)
    with mock.patch.object(SimulatedPads, "compute_responses", compute_and_compare):
        engine_factory = partial(MujocoEngine, threads=1)
        env = load_task_definition(task).create_training_env(96, engine_factory, [0], PadModel(), GATED_MASK_SAMPLING)
        for _ in range(STEP_COUNTS[task]):
            action = env.observe()["teacher"]
            env.step(action + 0.25 * torch.randn_like(action))
    at_true_pose, at_cached_pose = torch.cat(errors, dim=1)
    miss_rate = miss_count / len(at_true_pose)
    return f"{miss_rate:10.0%}{at_true_pose.quantile(0.99):17.1%}{at_true_pose.max():8.1%}{at_cached_pose.max():26.1%}"


def main() -> None:
    torch.set_num_threads(1)
    print(f"{'':24}{'miss rate':>10}{'99th percentile':>17}{'max':>8}{'max at the cached pose':>26}")
    for task in STEP_COUNTS:
        for tolerance_mm in (pads_module._POSE_TOLERANCE_MM, 10 * pads_module._POSE_TOLERANCE_MM):
            with mock.patch.object(pads_module, "_POSE_TOLERANCE_MM", tolerance_mm):
                print(f"{task:12}{tolerance_mm:6.3f} mm   {measure_task(task)}", flush=True)


if __name__ == "__main__":
    main()
