"""The box collider, compared with the convex hull of the Minkowski difference of the two boxes."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import warp as wp
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from taxel_sim.isaac.box_collider import BoxCollider, _ContactOutputs
from taxel_sim.isaac.box_geometry import MAX_BOX_CONTACT_POINTS

ENV_COUNT = 300
CORNER_SIGNS = np.array(list(itertools.product((-1, 1), repeat=3)))


def run_collider(centres_m, rotations, half_sizes_m):
    """Return the contact points of one pair of boxes per environment. The arguments have shape (envs, 2, ...)."""
    vec5 = wp.types.vector(5, wp.float32)
    model = SimpleNamespace(
        geom_size=wp.array(half_sizes_m, wp.vec3),
        pair_geom1=wp.array([0], int),
        pair_geom2=wp.array([1], int),
        pair_friction=wp.zeros((ENV_COUNT, 1), vec5),
        pair_solimp=wp.zeros((ENV_COUNT, 1), vec5),
        pair_solref=wp.zeros((ENV_COUNT, 1), wp.vec2),
    )
    buffer_shape = (ENV_COUNT * MAX_BOX_CONTACT_POINTS, 3)  # Only `efc_address` has the second axis.
    buffers = {
        name: wp.zeros(buffer_shape[: field.type.ndim], field.type.dtype)
        for name, field in _ContactOutputs.vars.items()
    }
    data = SimpleNamespace(
        nworld=ENV_COUNT,
        nacon=wp.zeros(1, int),
        contact=SimpleNamespace(**buffers),
        geom_xpos=wp.array(centres_m, wp.vec3),
        geom_xmat=wp.array(rotations, wp.mat33),
    )

    BoxCollider(pair_ids=np.zeros(1, int), device=wp.get_device())(model, data)
    point_count = data.nacon.numpy()[0]
    return SimpleNamespace(
        env_ids=data.contact.worldid.numpy()[:point_count],
        depths_m=-data.contact.dist.numpy()[:point_count],
        positions_m=data.contact.pos.numpy()[:point_count],
        normals=data.contact.frame.numpy()[:point_count, 0],
    )


def find_offset_for_depth(rotations, half_sizes_m, direction, depth_m):
    """Return the offset of the second box along `direction` at which the two boxes overlap by `depth_m`."""
    first_corners_m, second_corners_m = (CORNER_SIGNS * half_sizes_m[:, None]) @ rotations.swapaxes(1, 2)
    minkowski_difference_m = (first_corners_m[:, None] - second_corners_m).reshape(-1, 3)
    planes = ConvexHull(minkowski_difference_m).equations
    plane_distances_m = -planes[:, 3] - depth_m
    return direction / (planes[:, :3] @ direction / plane_distances_m).max()


def test_contact_depth_equals_overlap_at_random_orientations():
    rng = np.random.default_rng(0)
    rotations = Rotation.random(2 * ENV_COUNT, rng).as_matrix().reshape(ENV_COUNT, 2, 3, 3)
    half_sizes_m = rng.uniform(0.005, 0.03, (ENV_COUNT, 2, 3))
    expected_depths_m = rng.uniform(-2e-4, 4e-4, ENV_COUNT)
    centres_m = np.zeros((ENV_COUNT, 2, 3))
    for env_id, direction in enumerate(rng.normal(size=(ENV_COUNT, 3))):
        centres_m[env_id, 1] = find_offset_for_depth(
            rotations[env_id], half_sizes_m[env_id], direction, expected_depths_m[env_id]
        )

    points = run_collider(centres_m, rotations, half_sizes_m)

    env_ids = points.env_ids
    assert set(env_ids) == set(np.flatnonzero(expected_depths_m > 0))
    for env_id in set(env_ids):
        max_depth_m = points.depths_m[env_ids == env_id].max()
        assert max_depth_m == pytest.approx(expected_depths_m[env_id], rel=0.06, abs=2e-5)
    # Each normal points towards the second box, and each point lies within both boxes.
    assert (np.einsum("ni,ni->n", points.normals, centres_m[env_ids, 1]) > 0).all()
    local_positions_m = np.einsum("nbi,nbij->nbj", points.positions_m[:, None] - centres_m[env_ids], rotations[env_ids])
    assert (np.abs(local_positions_m) < half_sizes_m[env_ids] + 4e-4).all()


def test_nearly_parallel_faces_always_have_four_contact_points():
    rng = np.random.default_rng(1)
    pad_rotations = Rotation.random(ENV_COUNT, rng)
    yaws_rad = rng.uniform(-1, 1, ENV_COUNT)
    yaws_rad[::2] = 0
    rotation_vectors = np.outer(yaws_rad, [0, 0, 1]) + rng.normal(0, 1e-7, (ENV_COUNT, 3))
    part_rotations = pad_rotations * Rotation.from_rotvec(rotation_vectors)
    rotations = np.stack([pad_rotations.as_matrix(), part_rotations.as_matrix()], axis=1)
    centres_m = np.stack([np.zeros((ENV_COUNT, 3)), pad_rotations.apply([0.002, 0.01, 0.0176])], axis=1)
    half_sizes_m = np.tile([[0.0125, 0.02, 0.003], [0.015, 0.04, 0.015]], (ENV_COUNT, 1, 1))

    points = run_collider(centres_m, rotations, half_sizes_m)

    assert np.bincount(points.env_ids, minlength=ENV_COUNT).min() >= 4
    np.testing.assert_allclose(points.depths_m, 4e-4, atol=1e-6)
    np.testing.assert_allclose(points.normals, pad_rotations.apply([0, 0, 1])[points.env_ids], atol=1e-5)
