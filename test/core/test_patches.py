"""Rasterization and transformation of contact patches."""

import numpy as np
import pytest
import torch

from support.response_reference import rasterize_disk
from taxel_core.calibration import ResponseParams
from taxel_core.layout import TSF85
from taxel_core.patches import PIXEL_MM, compute_pixel_centres_mm, indentation_patch, shape_patch, transform_patch
from taxel_core.response_model import ResponseModel


def test_transformed_disk_has_response_of_disk_at_transformed_position():
    model = ResponseModel(TSF85, ResponseParams())
    patches = rasterize_disk(4.0, 0.0, 6.0)[None]
    [transformed] = transform_patch(TSF85, patches, torch.tensor([[1.0, -2.0]]), torch.tensor([torch.pi / 2]))
    force_n = torch.tensor(10.0)
    expected = model(rasterize_disk(1.0, 2.0, 6.0), force_n)
    torch.testing.assert_close(model(transformed, force_n), expected, atol=0.004, rtol=0)


def test_only_patch_that_would_leave_pad_is_unchanged():
    patches = torch.stack([rasterize_disk(4.0, 0.0, 6.0), rasterize_disk(11.0, 0.0, 2.0)])
    transformed = transform_patch(TSF85, patches, torch.tensor([[5.0, 0.0], [5.0, 0.0]]), torch.zeros(2))
    assert not torch.allclose(transformed[0], patches[0])
    torch.testing.assert_close(transformed[1], patches[1])


def test_transformed_rectangle_matches_rectangle_at_transformed_pose():
    size_mm = torch.tensor([[5.0, 14.0]])
    angle_rad = torch.tensor([0.3])
    patch = shape_patch(TSF85, "rectangle", torch.tensor([[0.0, 4.0]]), torch.zeros(1), size_mm)
    expected_centre_mm = torch.tensor([[2 - 4 * np.sin(0.3), -1 + 4 * np.cos(0.3)]], dtype=torch.float32)
    expected = shape_patch(TSF85, "rectangle", expected_centre_mm, angle_rad, size_mm)
    transformed = transform_patch(TSF85, patch, torch.tensor([[2.0, -1.0]]), angle_rad)
    assert (transformed - expected).abs().max() < 0.25


@pytest.mark.parametrize(("radius_mm", "force_n"), [(5, 30), (20, 5), (20, 40)])
def test_sphere_patch_area_matches_indentation_depth(radius_mm, force_n):
    u_mm, v_mm = compute_pixel_centres_mm(TSF85)
    gap_mm = 3 + (u_mm**2 + v_mm[:, None] ** 2) / (2 * radius_mm)
    patch = indentation_patch(gap_mm, torch.tensor(float(force_n)))
    depth_mm = force_n / 50
    assert float(patch.sum()) * PIXEL_MM**2 == pytest.approx(2 * np.pi * radius_mm * depth_mm, rel=0.1)
