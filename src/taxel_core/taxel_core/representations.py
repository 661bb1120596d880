"""The three tactile representations. Training and the robot share this implementation.

- G (geometry): one point per taxel, with the 13 values of `GEOMETRY_FIELDS`.
- F (force): the response r, as one grid per pad.
- C (change): the relative change of each taxel's counts over one policy period.

The functions that take r or counts accept both numpy arrays and torch tensors.
"""

from typing import TYPE_CHECKING

import numpy as np

from taxel_core.layout import PadLayout

if TYPE_CHECKING:
    from torch import Tensor

# The taxel's normalized coordinates, its pad index and its response, then the pad's centre, u axis and v axis.
GEOMETRY_FIELDS = ("u", "v", "pad", "r", "ox", "oy", "oz", "ux", "uy", "uz", "vx", "vy", "vz")
RESPONSE_FIELD = GEOMETRY_FIELDS.index("r")
NOISE_FLOOR_SIGMAS = 3.0


def compute_point_coordinates(layout: PadLayout) -> np.ndarray:
    """Return q = (ū, v̄, pad) of both pads' taxels, shape (2 x taxels, 3). ū and v̄ are ±1 at the pad's edges."""
    normalized_uv = layout.compute_centres_mm() / np.divide(layout.size_mm, 2)
    pad_indices = np.repeat([0.0, 1.0], layout.taxel_count)
    return np.column_stack([np.tile(normalized_uv, (2, 1)), pad_indices])


def untouched_geometry(layout: PadLayout, pad_poses: np.ndarray) -> np.ndarray:
    """Create G with r = 0.

    The poses change far less often than r, so a caller can cache the result and pass it to `fill_geometry`.

    Args:
        layout: The taxel layout of one pad.
        pad_poses: Each pad's centre in metres, u axis and v axis. Shape (..., 2, 3, 3).

    Returns:
        G as float32, shape (..., 2 x taxels, 13).
    """
    batch_shape = pad_poses.shape[:-3]
    points = np.zeros((*batch_shape, 2 * layout.taxel_count, len(GEOMETRY_FIELDS)), np.float32)
    points[..., :RESPONSE_FIELD] = compute_point_coordinates(layout)
    points[..., RESPONSE_FIELD + 1 :] = np.repeat(pad_poses.reshape(*batch_shape, 2, 9), layout.taxel_count, axis=-2)
    return points


def fill_geometry[Array: (np.ndarray, "Tensor")](points: Array, response: Array) -> Array:
    """Write the response into G, in place.

    Args:
        points: G, shape (..., 2 x taxels, 13).
        response: r, shape (..., 2 x taxels), left pad first.

    Returns:
        `points`.
    """
    points[..., RESPONSE_FIELD] = response
    return points


def compute_taxel_positions_m(layout: PadLayout, pad_poses: np.ndarray) -> np.ndarray:
    """Return the taxel positions (2 x taxels, 3) in the frame of `pad_poses` (2, 3, 3)."""
    pad_centres_m = pad_poses[:, :1]
    pad_axes = pad_poses[:, 1:]
    return (pad_centres_m + layout.compute_centres_mm() / 1000 @ pad_axes).reshape(-1, 3)


def contact_change[Array: (np.ndarray, "Tensor")](
    counts: Array, earlier_counts: Array, noise_counts: "float | Array"
) -> Array:
    """Compute C = (c - c') / (c + c' + ε), which is Eq. 2 with ε = 1 count.

    The gain β cancels (Eq. 3), so C needs no calibration.

    Args:
        counts: c, the non-negative counts above the baseline, of any shape.
        earlier_counts: c', the same one policy period earlier.
        noise_counts: The standard deviation of the sensor noise, for all taxels or for each.

    Returns:
        C in [-1, 1], with the shape of `counts`. It is zero where both readings are below the noise floor.
    """
    noise_floor = NOISE_FLOOR_SIGMAS * noise_counts
    is_above_noise = (counts >= noise_floor) | (earlier_counts >= noise_floor)
    return (counts - earlier_counts) / (counts + earlier_counts + 1) * is_above_noise
