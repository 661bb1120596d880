"""Eq. 1, compared with reference values and with its analytic properties."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from support.response_reference import REFERENCE_ROWS, rasterize_disk, read_columns, read_response
from taxel_core.calibration import ResponseParams
from taxel_core.layout import TSF85
from taxel_core.patches import indentation_patch, sample_at_pad_pixels, shape_patch
from taxel_core.response_model import ResponseModel

MODEL = ResponseModel(TSF85, ResponseParams())
LINEAR_MODEL = ResponseModel(TSF85, ResponseParams(eta=1, gamma=1))
TAXEL_AREA_MM2 = 25 * 40 / 28


def test_response_matches_float64_quadrature_within_one_percent_of_peak():
    for row in REFERENCE_ROWS:
        centre_mm = read_columns(row, "u_mm", "v_mm")
        angle_deg, force_n = read_columns(row, "angle_deg", "force_n")
        size_mm = read_columns(row, "width_mm", "length_mm")
        patch = shape_patch(TSF85, row["shape"], centre_mm, angle_deg.deg2rad(), size_mm)
        expected = read_response(row)
        assert (MODEL(patch, force_n) - expected).abs().max() < 0.01 * expected.max(), row


def test_uniform_pressure_gives_pressure_to_the_gamma_on_interior_taxels():
    response = MODEL(torch.ones(80, 50), torch.tensor(20.0)).view(7, 4)
    assert response[1:-1, 1:-1] == pytest.approx((20 / 1000) ** 0.5, rel=1e-4)


@given(st.floats(-3, 3), st.floats(-9, 9), st.floats(1, 6), st.floats(0.1, 60))
def test_linear_model_conserves_force(u_mm, v_mm, diameter_mm, force_n):
    response = LINEAR_MODEL(rasterize_disk(u_mm, v_mm, diameter_mm), torch.tensor(force_n))
    assert float(response.sum() * TAXEL_AREA_MM2) == pytest.approx(force_n, rel=0.01)


@given(st.floats(0.1, 20), st.floats(0.1, 5))
def test_response_scales_with_force_to_the_gamma(force_n, scale):
    response, scaled_response = MODEL(rasterize_disk(2.0, -5.0, 4.0), torch.tensor([force_n, force_n * scale]))
    torch.testing.assert_close(scaled_response, response * scale**0.5, rtol=1e-4, atol=1e-7)


def test_empty_patch_or_zero_force_gives_zero_response():
    patches = torch.stack([torch.zeros(80, 50), torch.ones(80, 50)])
    assert MODEL(patches, torch.tensor([5.0, 0.0])).abs().max() < 1e-6


def test_chunked_batch_matches_individual_patches():
    generator = torch.Generator().manual_seed(0)
    patches = torch.rand(300, 80, 50, generator=generator) ** 20
    forces_n = torch.rand(300, generator=generator)
    torch.testing.assert_close(MODEL(patches, forces_n), torch.stack(list(map(MODEL, patches, forces_n))))


def test_patches_and_model_run_on_device_of_their_arguments():
    pose = torch.zeros(3, 3, device="meta")
    forces_n = pose[:, 0]
    patch = shape_patch(TSF85, "hexagon", centre_mm=pose[:, :2], angle_rad=pose[:, 2], size_mm=pose[:, :2])
    gap_mm = sample_at_pad_pixels(TSF85, patch, TSF85.size_mm, pose, "border")
    model = ResponseModel(TSF85, ResponseParams()).to("meta")
    assert model(indentation_patch(gap_mm, forces_n), forces_n).shape == (3, 28)
