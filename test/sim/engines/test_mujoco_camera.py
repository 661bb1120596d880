"""The ray-cast camera, compared with the pinhole model."""

import numpy as np

from taxel_core import poses
from taxel_sim.engines.mujoco_camera import RayCamera
from taxel_sim.scene import Box


def test_box_is_rendered_at_pinhole_projection():
    box = Box("box", (0.02, 0.04, 0.001))
    black = np.array([[0, 0, 0]])
    camera = RayCamera([box], black, 50, 2 * np.arctan(0.05 / 0.5))
    image = camera.render(poses.shift(0.02, -0.01, 0.5)[None], np.array([box.size_m]))
    is_box = image.max(axis=2) < 20
    assert np.argwhere(is_box)[[0, -1]].tolist() == [[10, 30], [29, 39]]
    assert is_box.sum() == 200
