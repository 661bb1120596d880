"""Object surfaces as height maps, and the procedurally generated shapes that the shipped policies are trained on.

A face is a square raster (y, x). Each pixel holds the gap: the surface's depth below the face's highest point.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from taxel_core.layout import PadLayout
from taxel_core.patches import sample_at_pad_pixels

FACE_MM = 64.0
FACE_PIXELS = 128
FACE_AXIS_MM = ((np.arange(FACE_PIXELS) + 0.5) / FACE_PIXELS - 0.5) * FACE_MM  # Pixel centres, along x and along y.
NO_SURFACE_GAP_MM = 30.0

Split = Literal["train", "validation", "test"]
SPLITS: dict[Split, range] = {"train": range(600), "validation": range(600, 650), "test": range(650, 700)}

_SHAPE_SEED = 0xFACE
_FEATURE_COUNTS = [1, 2, 3]
_FEATURE_COUNT_PROBABILITIES = [0.55, 0.3, 0.15]
_FIRST_FEATURE_OFFSET_MM = 5  # The maximum distance of a feature from the face's centre, along each axis.
_OTHER_FEATURE_OFFSET_MM = 12
_MAX_FEATURE_RECESS_MM = 0.25  # Feature i is lowered by up to i times this.


@dataclass(frozen=True)
class ObjectShape:
    """The two opposite faces of an object.

    Attributes:
        name: The name in reports and logs.
        get_gaps_mm: Returns the faces as seen from the left and the right pad, shape (2, FACE_PIXELS, FACE_PIXELS).
    """

    name: str
    get_gaps_mm: Callable[[], np.ndarray]


def generate_shapes(split: Split) -> list[ObjectShape]:
    """Return the shapes of one split. Each depends only on its number, and is rasterized on first use."""
    return [
        ObjectShape(name=f"shape {number}", get_gaps_mm=partial(_generate_faces_mm, number)) for number in SPLITS[split]
    ]


def sample_gap_under_pad_mm(layout: PadLayout, faces_mm: Sequence[np.ndarray], poses: Tensor) -> Tensor:
    """Sample faces at the pixels of a pad.

    Args:
        layout: The pad.
        faces_mm: n height maps.
        poses: Each face's (u_mm, v_mm, angle_rad) in its pad's frame, shape (n, 3).

    Returns:
        The gap at each pixel, shape (n, v, u).
    """
    return sample_at_pad_pixels(layout, torch.from_numpy(np.stack(faces_mm)), (FACE_MM, FACE_MM), poses, "border")


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Sample a value in [low, high) whose logarithm is uniformly distributed."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


@cache
def _generate_faces_mm(shape_number: int) -> np.ndarray:
    rng = np.random.default_rng([_SHAPE_SEED, shape_number])
    return np.stack([_sample_face_mm(rng), _sample_face_mm(rng)]).astype(np.float32)


def _sample_face_mm(rng: np.random.Generator) -> np.ndarray:
    """Combine one to three features of nearly equal height, so that a higher force can bring more into contact."""
    gap_mm = np.full((FACE_PIXELS, FACE_PIXELS), NO_SURFACE_GAP_MM)
    for index in range(rng.choice(_FEATURE_COUNTS, p=_FEATURE_COUNT_PROBABILITIES)):
        max_offset_mm = _FIRST_FEATURE_OFFSET_MM if index == 0 else _OTHER_FEATURE_OFFSET_MM
        centre_mm = rng.uniform(-1, 1, 2) * max_offset_mm
        # Points are complex numbers x + iy, so that a multiplication rotates them.
        offsets_mm = FACE_AXIS_MM - centre_mm[0] + 1j * (FACE_AXIS_MM[:, None] - centre_mm[1])
        rotated_mm = offsets_mm * np.exp(1j * rng.uniform(0, 2 * np.pi))

        sample_feature = _FEATURE_SAMPLERS[rng.integers(len(_FEATURE_SAMPLERS))]
        feature_gap_mm = sample_feature(rng, rotated_mm.real, rotated_mm.imag)
        recess_mm = index * rng.uniform(0, _MAX_FEATURE_RECESS_MM)
        gap_mm = np.minimum(gap_mm, feature_gap_mm + recess_mm)
    return gap_mm - gap_mm.min()


# Each feature sampler returns the gap in millimetres at the points (x_mm, y_mm).


def _sample_dome(rng: np.random.Generator, x_mm: np.ndarray, y_mm: np.ndarray) -> np.ndarray:
    """Sample an elliptic paraboloid."""
    radius_x_mm = sample_log_uniform(rng, 4, 80)
    radius_y_mm = sample_log_uniform(rng, 4, 80)
    return x_mm**2 / (2 * radius_x_mm) + y_mm**2 / (2 * radius_y_mm)


def _sample_cylinder(rng: np.random.Generator, x_mm: np.ndarray, y_mm: np.ndarray) -> np.ndarray:
    """Sample a cylinder along y, with bevelled ends."""
    radius_mm = sample_log_uniform(rng, 3, 60)
    half_length_mm = rng.uniform(5, 40)
    return x_mm**2 / (2 * radius_mm) + np.maximum(np.abs(y_mm) - half_length_mm, 0)


def _sample_edge(rng: np.random.Generator, x_mm: np.ndarray, y_mm: np.ndarray) -> np.ndarray:
    """Sample a curved ridge with a flat crest."""
    bend_per_mm = rng.uniform(0, 0.03)
    crest_half_width_mm = rng.uniform(0, 2)
    flank_slope = rng.uniform(0.2, 1.5)
    crest_slope = rng.uniform(0, 0.005)
    distance_mm = np.abs(x_mm + y_mm**2 * bend_per_mm)
    return np.maximum(distance_mm - crest_half_width_mm, 0) * flank_slope + y_mm * crest_slope


def _sample_polygon(rng: np.random.Generator, x_mm: np.ndarray, y_mm: np.ndarray) -> np.ndarray:
    """Sample a flat polygon, from a small punch to larger than the pad, tilted by up to half a degree."""
    side_count = rng.integers(3, 10)
    stretch = sample_log_uniform(rng, 0.5, 2)
    inradius_mm = sample_log_uniform(rng, 2, 30)
    slope = rng.uniform(0, 0.009)
    normals_rad = np.arange(side_count)[:, None, None] * 2 * np.pi / side_count
    distance_mm = (x_mm * stretch * np.cos(normals_rad) + y_mm / stretch * np.sin(normals_rad)).max(axis=0)
    return np.maximum(distance_mm - inradius_mm, 0) + x_mm * slope


def _sample_ring(rng: np.random.Generator, x_mm: np.ndarray, y_mm: np.ndarray) -> np.ndarray:
    """Sample an elliptic torus."""
    aspect_ratio = rng.uniform(0.6, 1)
    ring_radius_mm = rng.uniform(4, 11)
    tube_radius_mm = rng.uniform(1, 6)
    return (np.hypot(x_mm, y_mm * aspect_ratio) - ring_radius_mm) ** 2 / (2 * tube_radius_mm)


def _sample_waves(rng: np.random.Generator, x_mm: np.ndarray, y_mm: np.ndarray) -> np.ndarray:
    """Sample a sum of plane waves on a shallow dome."""
    wave_count = 6
    dome_radius_mm = 200
    wave_vectors_per_mm = rng.normal(0, sample_log_uniform(rng, 0.1, 0.5), (2, wave_count, 1, 1))
    phases_rad = rng.uniform(0, 2 * np.pi, (wave_count, 1, 1))
    amplitude_mm = sample_log_uniform(rng, 0.03, 0.6)
    relief = np.cos(wave_vectors_per_mm[0] * x_mm + wave_vectors_per_mm[1] * y_mm + phases_rad).sum(axis=0)
    return (relief.max() - relief) * amplitude_mm + (x_mm**2 + y_mm**2) / (2 * dome_radius_mm)


# Domes and polygons are twice as likely as the other features.
_FEATURE_SAMPLERS = (
    _sample_dome,
    _sample_dome,
    _sample_cylinder,
    _sample_edge,
    _sample_polygon,
    _sample_polygon,
    _sample_ring,
    _sample_waves,
)
