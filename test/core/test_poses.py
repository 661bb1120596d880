"""Pose arithmetic, compared with SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from taxel_core import poses

pose_vectors = st.lists(st.floats(-3.2, 3.2), min_size=6, max_size=6).map(np.array)


@given(pose_vectors)
def test_rotation_matrix_and_quaternion_match_scipy(vector):
    pose = poses.from_vector(vector)
    rotation = Rotation.from_rotvec(vector[3:])
    quaternion_xyzw = poses.to_quaternion(pose)[[1, 2, 3, 0]]
    assert pose[:3, :3] == pytest.approx(rotation.as_matrix(), abs=1e-12)
    assert abs(quaternion_xyzw @ rotation.as_quat()) == pytest.approx(1)


@given(pose_vectors)
def test_to_vector_inverts_from_vector(vector):
    pose = poses.from_vector(vector)
    assert poses.from_vector(poses.to_vector(pose)) == pytest.approx(pose, abs=1e-12)


@given(pose_vectors)
def test_inverse_matches_matrix_inverse(vector):
    pose = poses.from_vector(vector)
    assert poses.inverse(pose) == pytest.approx(np.linalg.inv(pose), abs=1e-12)


@given(pose_vectors, pose_vectors)
def test_apply_displacement_inverts_compute_displacement(start_vector, end_vector):
    start, end = poses.from_vector([start_vector, end_vector])
    displacement = poses.compute_displacement(start, end)
    assert poses.apply_displacement(start, displacement) == pytest.approx(end, abs=1e-12)
