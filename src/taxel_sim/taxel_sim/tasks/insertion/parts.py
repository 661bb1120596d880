"""The geometry of the peg and the fixture.

The fixture frame is at the centre of the bore's mouth, with z into the bore. The pads close along x, and the fixture is
tilted about x so that its +y side is low. The upper ledge is on the +y wall, and the lower ledge on the +x wall.
"""

import math
from dataclasses import dataclass

import numpy as np

from taxel_core import poses
from taxel_core.errors import InvalidArgumentError
from taxel_core.verification.shipped_tasks import GRIP_BELOW_TOP_MM
from taxel_sim.hand.mounts import to_pose_arguments
from taxel_sim.hand.world import Parts
from taxel_sim.scene import Box, Vector

FACE_MM = 120.0  # The side length of the fixture's top face.
CHAMFER_MM = 1.0
FLOOR_MM = 10.0  # The thickness of the bore's floor.
LEDGES_MM = {"y": (12.0, 15.0), "x": (26.0, 29.0)}  # The depths of each ledge's top and bottom, by its wall.
TILT_RAD = math.radians(10)

_WALLS = ("x", "y", "minus_x", "minus_y")  # Each is 90° about z from the previous one.
_CORNER_SIGNS = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])
_PEG_MASS_KG = 0.05
_FINGERTIP_REACH_MM = 25.0  # How far the pads extend beyond their centre, at any tilt of the peg.
_MAX_WIDTH_MM = 80.0  # Limited by the gripper's opening.
_MIN_BORE_DEPTH_MM = LEDGES_MM["x"][1] + 1


@dataclass(frozen=True)
class PegAndBore:
    """The dimensions of a square peg and its square bore.

    Attributes:
        peg_mm: The peg's width.
        peg_length_mm: The peg's length.
        bore_mm: The bore's width.
        bore_depth_mm: The bore's depth.
        ledge_mm: How far each ledge protrudes from its wall.

    Raises:
        InvalidArgumentError: The dimensions do not give a feasible scene.
    """

    peg_mm: float = 30.0
    peg_length_mm: float = 80.0
    bore_mm: float = 31.0
    bore_depth_mm: float = 40.0
    ledge_mm: float = 0.6

    def __post_init__(self) -> None:
        if not 0 < self.bore_mm <= _MAX_WIDTH_MM:
            raise InvalidArgumentError(f"bore_mm must be in (0, {_MAX_WIDTH_MM:g}], got {self.bore_mm:g}")
        if not 0 < self.peg_mm < self.bore_mm:
            raise InvalidArgumentError(f"peg_mm must be in (0, bore_mm) = (0, {self.bore_mm:g}), got {self.peg_mm:g}")
        if not 0 < self.ledge_mm < self.bore_mm / 2:
            raise InvalidArgumentError(
                f"ledge_mm must be in (0, bore_mm / 2) = (0, {self.bore_mm / 2:g}), got {self.ledge_mm:g}"
            )
        if not math.isfinite(self.peg_length_mm):
            raise InvalidArgumentError(f"peg_length_mm must be finite, got {self.peg_length_mm:g}")
        max_depth_mm = self.peg_length_mm - GRIP_BELOW_TOP_MM - _FINGERTIP_REACH_MM
        if not _MIN_BORE_DEPTH_MM <= self.bore_depth_mm <= max_depth_mm:
            raise InvalidArgumentError(
                f"bore_depth_mm must be at least {_MIN_BORE_DEPTH_MM:g} to contain both ledges, and at most "
                f"{max_depth_mm:g} for the fingers to clear the face with peg_length_mm={self.peg_length_mm:g}, "
                f"got {self.bore_depth_mm:g}"
            )

    @property
    def tip_m(self) -> float:
        """The distance from the pads' centre to the nominal tip."""
        return (self.peg_length_mm - GRIP_BELOW_TOP_MM) / 1000

    def parts(self) -> Parts:
        """Return the peg and the fixture. This implements `HandTask.parts`."""
        peg = Box("peg", size_m=_to_metres(self.peg_mm, self.peg_mm, self.peg_length_mm))
        floor = Box(
            "floor",
            size_m=_to_metres(FACE_MM, FACE_MM, FLOOR_MM),
            position_m=_to_metres(0, 0, self.bore_depth_mm + FLOOR_MM / 2),
        )
        wall_boxes = [box for index in range(len(_WALLS)) for box in self._create_wall_boxes(index)]
        return Parts(held=peg, mass_kg=_PEG_MASS_KG, fixture=(floor, *wall_boxes))

    def compute_tip_pose(self, peg_pose: np.ndarray) -> np.ndarray:
        """Return the pose of the centre of the peg's lower end, from the pose (..., 4, 4) of the peg's centre."""
        return peg_pose @ poses.shift(z_m=self.peg_length_mm / 2000)

    def compute_tip_corners_m(self, tip_pose: np.ndarray) -> np.ndarray:
        """Return the four corners (..., 4, 3) of the peg's lower end. The first is on its +x and +y sides."""
        corners_in_tip_m = _CORNER_SIGNS * self.peg_mm / 2000
        return tip_pose[..., None, :3, 3] + corners_in_tip_m @ tip_pose[..., :3, :2].swapaxes(-1, -2)

    def _create_wall_boxes(self, wall_index: int) -> list[Box]:
        """Create one side of the bore: the wall, the face above it, its ledge if it has one, and the chamfer."""
        wall = _WALLS[wall_index]
        rotation = poses.from_vector([0, 0, 0, 0, 0, wall_index * math.pi / 2])
        wall_mm = self.bore_mm / 2  # From the bore's axis.
        boxes = [
            _create_slab(f"wall_{wall}", rotation, wall_mm, (CHAMFER_MM, self.bore_depth_mm)),
            _create_slab(f"face_{wall}", rotation, wall_mm + CHAMFER_MM, (0, self.bore_depth_mm)),
        ]
        if wall in LEDGES_MM:
            boxes.append(_create_slab(f"ledge_{wall}", rotation, wall_mm - self.ledge_mm, LEDGES_MM[wall]))

        # The chamfer is one side of a square bar, rotated by 45°, in the step between the wall and the face.
        bar_mm = CHAMFER_MM * math.sqrt(2)
        bar_pose = poses.from_vector([*_to_metres(wall_mm + CHAMFER_MM, 0, CHAMFER_MM), 0, math.pi / 4, 0])
        bar_size_m = _to_metres(bar_mm, self.bore_mm + 2 * CHAMFER_MM, bar_mm)
        boxes.append(Box(f"chamfer_{wall}", size_m=bar_size_m, **to_pose_arguments(rotation @ bar_pose)))
        return boxes


def _create_slab(name: str, rotation: np.ndarray, inner_mm: float, depth_range_mm: tuple[float, float]) -> Box:
    """Create a box that spans x from `inner_mm` to the fixture's edge and the full face in y, then apply `rotation`."""
    outer_mm = FACE_MM / 2
    top_mm, bottom_mm = depth_range_mm
    pose = rotation @ poses.shift(*_to_metres((inner_mm + outer_mm) / 2, 0, (top_mm + bottom_mm) / 2))
    return Box(name, size_m=_to_metres(outer_mm - inner_mm, FACE_MM, bottom_mm - top_mm), **to_pose_arguments(pose))


def _to_metres(x_mm: float, y_mm: float, z_mm: float) -> Vector:
    return x_mm / 1000, y_mm / 1000, z_mm / 1000
