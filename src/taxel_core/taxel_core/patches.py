"""Contact patches: the region of a pad that an object touches.

A patch is a raster over the pad, shape (..., pixels along v, pixels along u). Each value is the fraction of the pixel
that is in contact. The leading dimensions are batch dimensions.
"""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from taxel_core.contacts import FLAT_SHAPES, PAD_STIFFNESS_N_PER_MM, IndenterShape
from taxel_core.layout import PadLayout

PIXEL_MM = 0.5
_EDGE_FADE_FRACTION = 0.3  # The edge of an indentation fades over this fraction of its depth, for anti-aliasing.
_MIN_DEPTH_MM = 1e-4
_MIN_REMAINING_AREA_FRACTION = 0.05  # A transformed patch that keeps less of its area has left the pad.


@cache
def compute_pixel_centres_mm(layout: PadLayout) -> tuple[Tensor, Tensor]:
    """Return the u coordinates of the raster's columns and the v coordinates of its rows."""

    def compute_axis_mm(size_mm: float) -> Tensor:
        pixel_count = math.ceil(size_mm / PIXEL_MM)
        return ((torch.arange(pixel_count) + 0.5) / pixel_count - 0.5) * size_mm

    return compute_axis_mm(layout.size_mm[0]), compute_axis_mm(layout.size_mm[1])


def transform_pixels_to_frame_mm(layout: PadLayout, centre_mm: Tensor, angle_rad: Tensor) -> tuple[Tensor, Tensor]:
    """Express the pixel centres in another frame in the pad plane.

    Args:
        layout: The pad layout.
        centre_mm: The origin (u, v) of the frame, shape (..., 2).
        angle_rad: The rotation of the frame from u towards v, shape (...).

    Returns:
        The x and the y coordinate of each pixel, each with the shape of a patch.
    """
    u_mm, v_mm = (axis.to(centre_mm) for axis in compute_pixel_centres_mm(layout))
    du_mm = (u_mm - centre_mm[..., :1]).unsqueeze(-2)
    dv_mm = (v_mm - centre_mm[..., 1:]).unsqueeze(-1)
    cos = angle_rad.cos()[..., None, None]
    sin = angle_rad.sin()[..., None, None]
    return cos * du_mm + sin * dv_mm, cos * dv_mm - sin * du_mm


def sample_at_pad_pixels(
    layout: PadLayout, images: Tensor, size_mm: tuple[float, float], pose: Tensor, padding_mode: str
) -> Tensor:
    """Interpolate images bilinearly at the pixel centres of the pad.

    Args:
        layout: The pad layout.
        images: Shape (batch, y, x).
        size_mm: The extent of each image along x and y.
        pose: The position of each image's centre and its rotation, (u_mm, v_mm, angle_rad), shape (batch, 3).
        padding_mode: The value outside an image, as for `grid_sample`: "zeros", or "border" to repeat the edge.

    Returns:
        Shape (batch, pixels along v, pixels along u).
    """
    u_mm, v_mm = (axis.to(pose) for axis in compute_pixel_centres_mm(layout))
    du_mm = u_mm - pose[:, :1]
    dv_mm = v_mm - pose[:, 1:2]
    cos = pose[:, 2:].cos()
    sin = pose[:, 2:].sin()
    normalized_per_mm = 2 / pose.new_tensor(size_mm)  # `grid_sample` takes coordinates in [-1, 1].

    # (x, y) = du (cos, -sin) + dv (sin, cos), a term per column plus a term per row. One matrix product adds the terms
    # and interleaves x and y. As separate operations these would cost as much as the interpolation.
    column_terms = (du_mm[..., None] * (torch.cat([cos, -sin], dim=1) * normalized_per_mm)[:, None]).flatten(1)
    row_slopes = (torch.cat([sin, cos], dim=1) * normalized_per_mm).repeat(1, len(u_mm))
    grid = torch.stack([dv_mm, torch.ones_like(dv_mm)], dim=2) @ torch.stack([row_slopes, column_terms], dim=1)
    sampled = functional.grid_sample(
        images[:, None], grid.unflatten(2, (-1, 2)), mode="bilinear", padding_mode=padding_mode, align_corners=False
    )
    return sampled.squeeze(1)


def shape_patch(layout: PadLayout, shape: str, centre_mm: Tensor, angle_rad: Tensor, size_mm: Tensor) -> Tensor:
    """Rasterize flat indenters of one shape, anti-aliased and clipped to the pad.

    Args:
        layout: The pad layout.
        shape: One of `FLAT_SHAPES`.
        centre_mm: The position (u, v), shape (..., 2).
        angle_rad: The rotation from u towards v, shape (...).
        size_mm: (width, length), shape (..., 2). The width is a disk's diameter, a hexagon's width across the flats
            that face along u at angle 0, or a rectangle's extent along u at angle 0. Only a rectangle has a length.

    Returns:
        The patches, shape (..., pixels along v, pixels along u).

    Raises:
        ValueError: If `shape` is not a flat shape.
    """
    x_mm, y_mm = (axis.abs_() for axis in transform_pixels_to_frame_mm(layout, centre_mm, angle_rad))
    width_mm = size_mm[..., 0, None, None]
    length_mm = size_mm[..., 1, None, None]
    if shape == IndenterShape.DISK:
        return _compute_band_coverage(torch.hypot(x_mm, y_mm), width_mm)
    if shape == IndenterShape.HEXAGON:
        # The distance along the normal of the slanted flats, which is at 60° to x.
        slanted_mm = y_mm.mul_(math.sqrt(3) / 2).add_(x_mm, alpha=0.5)
        return _compute_band_coverage(torch.maximum(x_mm, slanted_mm), width_mm)
    if shape == IndenterShape.RECTANGLE:
        return _compute_band_coverage(x_mm, width_mm).mul_(_compute_band_coverage(y_mm, length_mm))
    raise ValueError(f"shape must be one of {', '.join(FLAT_SHAPES)}, got {shape!r}")


def _compute_band_coverage(distance_mm: Tensor, width_mm: Tensor) -> Tensor:
    """Return the fraction of a pixel that is inside a band, for a pixel at `distance_mm` from the centre line."""
    width_pixels = width_mm / PIXEL_MM
    coverage = torch.add((width_pixels + 1) / 2, distance_mm, alpha=-1 / PIXEL_MM)
    return coverage.clamp_min_(0).clamp_max_(width_pixels.clamp_max(1))


def compute_taxel_coverage(layout: PadLayout, patch: Tensor) -> Tensor:
    """Return the fraction of each taxel that a patch covers, shape (..., taxels)."""

    def compute_axis_weights(taxel_count: int, pixel_count: int) -> Tensor:
        """Return the fraction of each taxel's length that each pixel overlaps, shape (taxels, pixels)."""
        taxel_edges = torch.linspace(0, pixel_count, taxel_count + 1)[:, None]
        fraction_before_edge = (taxel_edges - torch.arange(pixel_count)).clamp(0, 1)
        return fraction_before_edge.diff(dim=0).to(patch) * taxel_count / pixel_count

    row_weights = compute_axis_weights(layout.rows, patch.shape[-2])
    column_weights = compute_axis_weights(layout.columns, patch.shape[-1])
    return (row_weights @ patch @ column_weights.T).flatten(-2)


def indentation_patch(gap_mm: Tensor, force_n: Tensor, stiffness_n_per_mm: float = PAD_STIFFNESS_N_PER_MM) -> Tensor:
    """Compute the region of the pad that a surface indents when it is pressed to the depth F / k.

    Args:
        gap_mm: The distance from each pixel to the surface along the pad's normal, with the shape of a patch. A
            constant offset has no effect.
        force_n: The normal force F, shape (...).
        stiffness_n_per_mm: The stiffness k of the pad.

    Returns:
        The patches, with the shape of `gap_mm`.
    """
    depth_mm = (force_n / stiffness_n_per_mm).clamp_min(_MIN_DEPTH_MM)[..., None, None]
    fade_mm = _EDGE_FADE_FRACTION * depth_mm
    no_contact_gap_mm = gap_mm.amin(dim=(-2, -1), keepdim=True) + (depth_mm + fade_mm / 2)
    return (no_contact_gap_mm - gap_mm).mul_(1 / fade_mm).clamp_(0, 1)


def transform_patch(layout: PadLayout, patch: Tensor, shift_mm: Tensor, angle_rad: Tensor) -> Tensor:
    """Rotate patches about the pad's centre and then translate them. A patch that would leave the pad is unchanged.

    Args:
        layout: The pad layout.
        patch: Shape (batch, pixels along v, pixels along u).
        shift_mm: The translation (u, v), shape (batch, 2).
        angle_rad: The rotation from u towards v, shape (batch,).
    """
    pose = torch.column_stack([shift_mm, angle_rad])
    transformed = sample_at_pad_pixels(layout, patch, layout.size_mm, pose, "zeros")
    is_off_pad = transformed.sum(dim=(-2, -1)) < _MIN_REMAINING_AREA_FRACTION * patch.sum(dim=(-2, -1))
    transformed[is_off_pad] = patch[is_off_pad]
    return transformed
