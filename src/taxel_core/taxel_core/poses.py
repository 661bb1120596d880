"""Rigid poses as 4 x 4 homogeneous matrices, in metres. Leading dimensions are batch dimensions.

A displacement is a 6-vector: a translation, then a rotation vector about the pose's own origin. Both are expressed
along the axes of the frame that the pose is given in. Quaternions are (w, x, y, z).

SciPy's `Rotation` is not used, because it is too slow for the 250 Hz control loop.
"""

import numpy as np
from numpy.typing import ArrayLike

_EPSILON = 1e-30  # Prevents a division by zero without changing any other result.


def _build_quaternion_basis() -> np.ndarray:
    """Return the matrix B (16, 9) that converts between a unit quaternion q and its rotation matrix R.

    With R and the outer product q ⊗ q flattened: R = (q ⊗ q) B, and 4 q ⊗ q = I + B R.
    """
    identity = np.eye(3)
    basis = np.zeros((4, 4, 3, 3))
    basis[0, 0] = identity
    cross_product_matrices = np.cross(identity[:, None], identity).swapaxes(1, 2)
    basis[0, 1:] = cross_product_matrices
    basis[1:, 0] = cross_product_matrices
    outer_products = np.einsum("ki,lj->klij", identity, identity)
    basis[1:, 1:] = outer_products + outer_products.swapaxes(0, 1) - np.einsum("kl,ij->klij", identity, identity)
    return basis.reshape(16, 9)


_QUATERNION_BASIS = _build_quaternion_basis()
_IDENTITY = np.eye(4)


def compute_norm(vectors: np.ndarray) -> np.ndarray:
    """Return the Euclidean norms (..., 1) of `vectors` (..., n)."""
    return np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True))


def from_quaternion(position_m: ArrayLike, quaternion: np.ndarray) -> np.ndarray:
    """Create poses (..., 4, 4) from positions (..., 3) and unit quaternions (..., 4)."""
    batch_shape = quaternion.shape[:-1]
    outer_product = (quaternion[..., None] * quaternion[..., None, :]).reshape(*batch_shape, 16)
    poses = np.zeros((*batch_shape, 4, 4))
    poses[..., :3, :3] = (outer_product @ _QUATERNION_BASIS).reshape(*batch_shape, 3, 3)
    poses[..., :3, 3] = position_m
    poses[..., 3, 3] = 1
    return poses


def to_quaternion(poses: np.ndarray) -> np.ndarray:
    """Return the unit quaternion (..., 4) of each pose, with the sign that makes its largest element positive."""
    outer_products = (poses[..., :3, :3].reshape(-1, 9) @ _QUATERNION_BASIS.T).reshape(-1, 4, 4) + _IDENTITY
    # Each row of 4 q ⊗ q is a multiple of q. The row with the largest diagonal element is the most accurate.
    row_indices = outer_products.diagonal(axis1=1, axis2=2).argmax(axis=1)
    rows = outer_products[np.arange(len(outer_products)), row_indices]
    return (rows / compute_norm(rows)).reshape(*poses.shape[:-2], 4)


def from_vector(vector: ArrayLike) -> np.ndarray:
    """Create poses from the six values that a UR teach pendant shows.

    Args:
        vector: x, y and z in metres, then a rotation vector in radians. Shape (..., 6).

    Returns:
        Poses of shape (..., 4, 4).
    """
    values = np.asarray(vector, dtype=float)
    rotation_vector = values[..., 3:]
    half_angle_rad = compute_norm(rotation_vector) / 2 + _EPSILON
    vector_part = rotation_vector * (np.sin(half_angle_rad) / (2 * half_angle_rad))
    quaternion = np.concatenate([np.cos(half_angle_rad), vector_part], axis=-1)
    return from_quaternion(values[..., :3], quaternion)


def to_vector(poses: np.ndarray) -> np.ndarray:
    """Convert poses (..., 4, 4) to the vectors (..., 6) of `from_vector`, with a rotation angle of at most π."""
    quaternion = to_quaternion(poses)
    cosine = quaternion[..., :1]
    sine = compute_norm(quaternion[..., 1:]) + _EPSILON
    scale = np.copysign(2 * np.arctan2(sine, np.abs(cosine)) / sine, cosine)
    return np.concatenate([poses[..., :3, 3], quaternion[..., 1:] * scale], axis=-1)


def shift(x_m: float = 0.0, y_m: float = 0.0, z_m: float = 0.0) -> np.ndarray:
    """Create the pose (4, 4) of a pure translation."""
    return from_vector([x_m, y_m, z_m, 0, 0, 0])


def inverse(poses: np.ndarray) -> np.ndarray:
    """Return the inverse (Rᵀ, -Rᵀ p) of each pose (R, p)."""
    inverted = poses.copy()
    inverted[..., :3, :3] = poses[..., :3, :3].swapaxes(-1, -2)
    inverted[..., :3, 3:] = -inverted[..., :3, :3] @ poses[..., :3, 3:]
    return inverted


def apply_displacement(poses: np.ndarray, displacement: ArrayLike) -> np.ndarray:
    """Translate poses (..., 4, 4), and rotate them about their own origins, by displacements (..., 6)."""
    transform = from_vector(displacement)
    displaced_poses = transform @ poses
    displaced_poses[..., :3, 3] = poses[..., :3, 3] + transform[..., :3, 3]
    return displaced_poses


def compute_displacement(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the displacement (..., 6) for which `apply_displacement(start, displacement)` is `end`."""
    transform = end @ inverse(start)
    transform[..., :3, 3] = end[..., :3, 3] - start[..., :3, 3]
    return to_vector(transform)


def rotate_vectors(poses: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Convert displacements or wrenches (..., 6) from the axes of `poses` to the axes of their parent frame."""
    halves = vectors.reshape(*vectors.shape[:-1], 2, 3)
    return (halves @ poses[..., :3, :3].swapaxes(-1, -2)).reshape(vectors.shape)


def compute_magnitudes(vectors: np.ndarray) -> np.ndarray:
    """Return the linear and the angular magnitude (..., 2) of displacements or wrenches (..., 6)."""
    return compute_norm(vectors.reshape(*vectors.shape[:-1], 2, 3))[..., 0]


def limit_magnitudes(vectors: np.ndarray, max_magnitudes: ArrayLike) -> np.ndarray:
    """Scale down the linear and the angular part of `vectors` (..., 6) to at most `max_magnitudes` (2,)."""
    scales = np.minimum(max_magnitudes / (compute_magnitudes(vectors) + _EPSILON), 1)
    return vectors * scales.repeat(3, axis=-1)


DOWN = from_vector([0, 0, 0, np.pi, 0, 0])  # The orientation of a tool whose z axis points down.
