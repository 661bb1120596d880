"""The sensor values that the verification uses."""

from dataclasses import dataclass

import numpy as np

from taxel_core import poses
from taxel_core.gripper_geometry import compute_pads_centre_pose


@dataclass(frozen=True)
class HandMeasurement:
    """What the robot measures at one policy step, in the arm's base frame.

    Attributes:
        tool_pose: The pose (4, 4) of the tool centre.
        target_pose: The admittance's target (4, 4) for the tool centre.
        position_ticks: The gripper position.
        response: r of both pads, shape (2 x taxels,).
        wrench: The external force in N, and the torque about the tool centre in Nm, shape (6,).
    """

    tool_pose: np.ndarray
    target_pose: np.ndarray
    position_ticks: int
    response: np.ndarray
    wrench: np.ndarray

    @property
    def pads_pose(self) -> np.ndarray:
        """The pose (4, 4) of the pads' centre."""
        return self.tool_pose @ compute_pads_centre_pose(self.position_ticks)

    def compute_wrench_at(self, pose: np.ndarray) -> np.ndarray:
        """Return the wrench (6,) about the origin of `pose`, and along its axes."""
        force_n, torque_nm = self.wrench.reshape(2, 3)
        lever_m = self.tool_pose[:3, 3] - pose[:3, 3]
        wrench = np.concatenate([force_n, torque_nm + np.cross(lever_m, force_n)])
        return poses.rotate_vectors(poses.inverse(pose), wrench)
