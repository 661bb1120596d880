"""The printable peg and fixture of the `insertion` task. The meshes are in millimetres."""

import math

import numpy as np
import trimesh

from taxel_core import poses
from taxel_sim.tasks.insertion.parts import CHAMFER_MM, FACE_MM, FLOOR_MM, LEDGES_MM, TILT_RAD, PegAndBore

_CORNER_SIGNS = ((1, 1), (-1, 1), (-1, -1), (1, -1))


def build_meshes(dimensions: PegAndBore) -> dict[str, trimesh.Trimesh]:
    """Return the meshes by file name. Each rests on z = 0, in the orientation in which it is printed and used."""
    peg = trimesh.creation.box(bounds=[(0, 0, 0), (dimensions.peg_mm, dimensions.peg_mm, dimensions.peg_length_mm)])
    return {"peg.stl": peg, "fixture.stl": _build_fixture(dimensions)}


def _build_fixture(dimensions: PegAndBore) -> trimesh.Trimesh:
    """Loft the fixture's surface through its cross-sections, and place it on its base."""
    vertices = np.concatenate(_compute_cross_sections(dimensions))
    corners = np.arange(len(vertices)).reshape(-1, 4)
    next_corners = np.roll(corners, -1, axis=1)
    side_quads = np.dstack([corners[:-1], corners[1:], next_corners[1:], next_corners[:-1]]).reshape(-1, 4)
    base_quad = corners[0]
    floor_quad = corners[-1, ::-1]
    mesh = trimesh.Trimesh(vertices, np.vstack([base_quad, side_quads, floor_quad]))

    # Two cross-sections that share a corner produce degenerate triangles.
    has_distinct_vertices = (mesh.faces != np.roll(mesh.faces, 1, axis=1)).all(axis=1)
    mesh.update_faces(has_distinct_vertices)
    mesh.apply_transform(poses.DOWN @ poses.from_vector([0, 0, 0, TILT_RAD, 0, 0]))
    return mesh.apply_translation((0, 0, -mesh.bounds[0, 2]))


def _compute_cross_sections(dimensions: PegAndBore) -> list[np.ndarray]:
    """Return rectangles from the base, up the outside and down the bore. z is the depth below the top face."""
    half_bore_mm = dimensions.bore_mm / 2
    half_face_mm = FACE_MM / 2

    base = _create_square(half_face_mm, 0)  # The base is slanted, which tilts the bore.
    base[:, 2] = dimensions.bore_depth_mm + FLOOR_MM + (half_face_mm - base[:, 1]) * math.tan(TILT_RAD)
    sections = [
        base,
        _create_square(half_face_mm, 0),
        _create_square(half_bore_mm + CHAMFER_MM, 0),
        _create_square(half_bore_mm, CHAMFER_MM),
    ]
    for axis_name, (top_mm, bottom_mm) in LEDGES_MM.items():
        axis = "xy".index(axis_name)
        ledge_sections = [_create_square(half_bore_mm, top_mm), _create_square(half_bore_mm, bottom_mm)]
        for section in ledge_sections:
            section[:, axis] = section[:, axis].clip(max=half_bore_mm - dimensions.ledge_mm)
        sections += [_create_square(half_bore_mm, top_mm), *ledge_sections, _create_square(half_bore_mm, bottom_mm)]
    sections.append(_create_square(half_bore_mm, dimensions.bore_depth_mm))
    return sections


def _create_square(half_width_mm: float, depth_mm: float) -> np.ndarray:
    """Return the corners of a centred square, shape (4, 3)."""
    return np.array([(x * half_width_mm, y * half_width_mm, depth_mm) for x, y in _CORNER_SIGNS], float)
