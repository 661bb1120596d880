"""The response cache of the simulated pads, compared with uncached evaluation of Eq. 1."""

import numpy as np
import torch

from taxel_core.calibration import ResponseParams
from taxel_core.indenters import compute_tip_gap_mm
from taxel_core.layout import TSF85
from taxel_core.patches import indentation_patch
from taxel_core.response_model import ResponseModel
from taxel_sim.tactile.pads import SimulatedPads

ENV_COUNT = 70
PAD_COUNT = 2 * ENV_COUNT
STEP_COUNT = 12


def compute_sphere_gap_mm(positions_mm, diameter_mm):
    diameters_mm = torch.full((len(positions_mm),), diameter_mm)
    return compute_tip_gap_mm(TSF85, "sphere", torch.tensor(positions_mm).float(), diameters_mm)


class SphereSurfaces:
    """One sphere per pad. It counts how many gaps are computed."""

    def __init__(self):
        self.positions_mm = np.zeros((PAD_COUNT, 2))
        self.diameter_mm = 30.0
        self.computed_gap_count = 0

    def get_surface_poses_mm(self):
        return self.positions_mm

    def compute_gap_mm(self, pad_ids, poses_mm):
        self.computed_gap_count += len(pad_ids)
        return compute_sphere_gap_mm(poses_mm, self.diameter_mm)


def test_cached_responses_match_uncached_responses():
    rng = np.random.default_rng(0)
    surfaces = SphereSurfaces()
    model = ResponseModel(TSF85, ResponseParams())
    pads = SimulatedPads(TSF85, ResponseParams(), surfaces, ENV_COUNT)
    env_ids = np.arange(ENV_COUNT)
    misregistration = np.array([2.0, 0, 0])
    pads.reset(env_ids, misregistration)

    for step in range(STEP_COUNT):
        displacements_mm = rng.normal(0, 0.5, (PAD_COUNT, 2))
        is_moved = rng.random((PAD_COUNT, 1)) < 0.2
        surfaces.positions_mm += displacements_mm * is_moved
        if step == STEP_COUNT // 2:  # A reset must invalidate the cache, even if the poses are unchanged.
            surfaces.diameter_mm = 80.0
            pads.reset(env_ids, misregistration)
        forces_n = rng.choice([0, 4, 4.03, 7.6, 30], (ENV_COUNT, 2))
        pad_forces_n = torch.tensor(forces_n).float().ravel()

        shifts_mm = ([0, 0], misregistration[:2])
        for response, shift_mm in zip(pads.compute_responses(forces_n), shifts_mm, strict=True):
            gap_mm = compute_sphere_gap_mm(surfaces.positions_mm + shift_mm, surfaces.diameter_mm)
            expected = model(indentation_patch(gap_mm, pad_forces_n), pad_forces_n)
            errors = (response.view(PAD_COUNT, TSF85.taxel_count) - expected).abs()
            assert (errors <= 0.01 * expected.amax(dim=1, keepdim=True)).all()
    assert surfaces.computed_gap_count < PAD_COUNT * STEP_COUNT / 2
