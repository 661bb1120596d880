"""The point cloud of `tactile/geometry`, from the gripper position and the arm pose at a sample's stamp."""

import numpy as np

from taxel_core import poses
from taxel_core.gripper_geometry import OPEN_TICK, TOOL_CENTRE_M, pad_poses
from taxel_core.layout import PadLayout
from taxel_core.representations import compute_taxel_positions_m, fill_geometry, untouched_geometry
from taxel_core.timing import MAX_AGE_S, StampedBuffer, to_ns

# The columns of the four 3-vectors that depend on the arm pose: the taxel position, the pad centre, and the pad's axes.
_VECTOR_COLUMNS = [0, 1, 2, 7, 8, 9, 10, 11, 12, 13, 14, 15]
_IS_POINT = np.array([1, 1, 0, 0])[:, None]  # Points are translated, and directions are not.
_MAX_POSE_AGE_NS = to_ns(MAX_AGE_S)


class PointCloudBuilder:
    """Builds one point per taxel. The coordinates are cached until the gripper or the arm moves.

    Attributes:
        position_ticks: The caller adds the gripper positions.
        tool_poses: The caller adds the tool centre's position and quaternion in `base`.
    """

    _cloud: np.ndarray
    _vectors_in_tool_frame: np.ndarray

    def __init__(self, layout: PadLayout, *, has_arm: bool, pad_count: int = 2) -> None:
        self.position_ticks: StampedBuffer[int] = StampedBuffer()
        self.tool_poses: StampedBuffer[tuple[float, ...]] = StampedBuffer()
        self._layout = layout
        self._has_arm = has_arm
        self._point_count = pad_count * layout.taxel_count
        self._cached_ticks = -1
        self._cached_tool_pose: tuple[float, ...] = ()

    def build_cloud(self, stamp_ns: int, response: np.ndarray) -> np.ndarray | None:
        """Return each taxel's x, y and z followed by its G, shape (points, 16). The next call reuses the array.

        The frame is `base`, or the gripper's base frame if there is no arm. Returns None if the arm pose is stale.
        """
        # In lockstep, a gripper position with the sample's own stamp may or may not have arrived yet.
        ticks = self.position_ticks.get_at(stamp_ns - 1) if self.position_ticks else OPEN_TICK
        if ticks != self._cached_ticks:
            self._update_gripper_position(ticks)
        if self._has_arm:
            if stamp_ns - self.tool_poses.last_stamp_ns > _MAX_POSE_AGE_NS:
                return None
            tool_pose = self.tool_poses.get_at(stamp_ns)
            if tool_pose != self._cached_tool_pose:
                self._update_tool_pose(tool_pose)
        fill_geometry(self._cloud[:, 3:], response)
        return self._cloud

    def _update_gripper_position(self, ticks: int) -> None:
        self._cached_ticks = ticks
        self._cached_tool_pose = ()
        pads = pad_poses(ticks)
        columns = [compute_taxel_positions_m(self._layout, pads), untouched_geometry(self._layout, pads)]
        self._cloud = np.hstack(columns, dtype=np.float32)[: self._point_count]
        vectors = self._cloud[:, _VECTOR_COLUMNS].reshape(-1, 4, 3)
        self._vectors_in_tool_frame = vectors - _IS_POINT * [0, 0, TOOL_CENTRE_M]

    def _update_tool_pose(self, tool_pose: tuple[float, ...]) -> None:
        self._cached_tool_pose = tool_pose
        pose = poses.from_quaternion(tool_pose[:3], np.array(tool_pose[3:]))
        rotated = (self._vectors_in_tool_frame.reshape(-1, 3) @ pose[:3, :3].T).reshape(-1, 4, 3)
        self._cloud[:, _VECTOR_COLUMNS] = (rotated + _IS_POINT * pose[:3, 3]).reshape(len(rotated), -1)
