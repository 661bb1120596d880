"""The gripper position and arm pose that `PointCloudBuilder` selects for a sample's stamp."""

import numpy as np
import pytest

from taxel_core.gripper_geometry import compute_pads_centre_pose
from taxel_core.layout import TSF85
from taxel_core.tactile.point_cloud import PointCloudBuilder

RESPONSE = np.arange(56, dtype=np.float32)
TOOL_DOWN_QUATERNION = (0, 1, 0, 0)  # The left finger is then on the +x side.


@pytest.fixture
def builder():
    """A builder with an open gripper at 10 ns, and a closed one 0.1 m further along x at 20 ns."""
    builder = PointCloudBuilder(TSF85, has_arm=True)
    for stamp_ns, ticks, x_m in ((10, 3, 0.4), (20, 230, 0.5)):
        builder.position_ticks.add(stamp_ns, ticks)
        builder.tool_poses.add(stamp_ns, (x_m, 0, 0.3, *TOOL_DOWN_QUATERNION))
    return builder


def test_no_cloud_before_the_first_arm_pose():
    assert PointCloudBuilder(TSF85, has_arm=True).build_cloud(10, RESPONSE) is None


def test_cloud_uses_the_latest_poses_before_the_stamp(builder):
    left_taxel = builder.build_cloud(19, RESPONSE)[5].copy()
    height_m = 0.3 - compute_pads_centre_pose(3)[2, 3]
    assert left_taxel[7:] == pytest.approx([0.4425, 0, height_m, 0, -1, 0, 0, 0, 1], abs=1e-6)
    assert left_taxel[[0, 1, 2, 6]] == pytest.approx([0.4425, 0.003125, height_m - 2 * 0.04 / 7, 5], abs=1e-6)
    assert builder.build_cloud(21, RESPONSE)[5, 7] == pytest.approx(0.5005, abs=1e-4)


def test_no_cloud_if_the_arm_pose_is_stale(builder):
    assert builder.build_cloud(200_000_000, RESPONSE) is None
