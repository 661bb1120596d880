"""Height maps of mesh files."""

import re

import numpy as np
import pytest
import trimesh

from taxel_core.errors import FileAccessError, FileFormatError
from taxel_core.io.spelling import UnknownKeyError
from taxel_sim.objects.height_maps import FACE_AXIS_MM, NO_SURFACE_GAP_MM
from taxel_sim.objects.meshes import load_mesh_shapes

RADIUS_MM = np.hypot(*np.meshgrid(FACE_AXIS_MM, FACE_AXIS_MM))
PIXEL_AREA_MM2 = 0.25


@pytest.mark.parametrize(
    ("filename", "mm_per_unit"), [("ball.stl", 1000), ("Ball.STL", 1), ("ball.obj", 1000), ("ball.ply", 1)]
)
def test_sphere_in_metres_or_millimetres_gives_a_spherical_cap(tmp_path, filename, mm_per_unit):
    trimesh.creation.icosphere(4, 20 / mm_per_unit).apply_translation([0.3, 0, 0]).export(tmp_path / filename)
    (shape,) = load_mesh_shapes(tmp_path)
    is_central = RADIUS_MM < 12
    for face_mm in shape.get_gaps_mm():
        assert face_mm[is_central] == pytest.approx(20 - np.sqrt(20**2 - RADIUS_MM[is_central] ** 2), abs=0.04)
        assert (face_mm[RADIUS_MM > 20.5] == NO_SURFACE_GAP_MM).all()


def test_rotated_box_is_gripped_flat_along_its_thinnest_axis(tmp_path):
    box = trimesh.creation.box([0.05, 0.01, 0.02], trimesh.transformations.euler_matrix(0.4, 1.0, -0.7))
    box.export(tmp_path / "box.stl")
    (shape,) = load_mesh_shapes(tmp_path)
    flat_area_mm2 = (shape.get_gaps_mm() < 0.01).sum(axis=(1, 2)) * PIXEL_AREA_MM2
    assert flat_area_mm2 == pytest.approx([50 * 20, 50 * 20], rel=0.01)


def test_directory_without_meshes_is_rejected(tmp_path):
    with pytest.raises(FileAccessError, match=re.escape(str(tmp_path))):
        load_mesh_shapes(tmp_path)


def test_mesh_of_implausible_size_is_rejected(tmp_path):
    trimesh.creation.box([3, 2, 1]).export(tmp_path / "part.stl")
    with pytest.raises(FileFormatError, match=r"part\.stl\D* 3 "):
        load_mesh_shapes(tmp_path)


def test_truncated_mesh_is_rejected(tmp_path):
    path = tmp_path / "part.stl"
    trimesh.creation.box([30, 20, 10]).export(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(FileFormatError, match=r"part\.stl"):
        load_mesh_shapes(tmp_path)


def load_flat_areas_mm2(directory):
    return [(shape.get_gaps_mm()[0] < 0.01).sum() * PIXEL_AREA_MM2 for shape in load_mesh_shapes(directory)]


@pytest.mark.parametrize(
    ("text", "expected_areas_mm2"),
    [
        ("unit: in", [50.8 * 25.4, 50.8 * 25.4]),
        ("unit: cm\nfiles: {b.stl: {unit: in}}", [20 * 10, 50.8 * 25.4]),
        ("files: {a.stl: {length_mm: 040}, b.stl: {length_mm: 30}}", [40 * 20, 30 * 15]),
    ],
)
def test_sizes_file_sets_unit_or_length(tmp_path, text, expected_areas_mm2):
    for name in ("a.stl", "b.stl"):
        trimesh.creation.box([2, 1, 0.25]).export(tmp_path / name)
    (tmp_path / "meshes.yaml").write_text(text)
    assert load_flat_areas_mm2(tmp_path) == pytest.approx(expected_areas_mm2, rel=0.04)


@pytest.mark.parametrize("filename", ["meshes.yml", "Meshes.YAML"])
def test_sizes_file_is_found_under_variants_of_its_name(tmp_path, filename):
    trimesh.creation.box([6, 3, 1]).export(tmp_path / "part.stl")
    (tmp_path / filename).write_text("unit: CM")
    assert load_flat_areas_mm2(tmp_path) == pytest.approx([60 * 30])


@pytest.mark.parametrize(
    ("text", "error_class"),
    [
        ("units: in", UnknownKeyError),
        ("files: {bar.obj: {unit: in}}", UnknownKeyError),
        ("unit: ft", FileFormatError),
        ("unit: m", FileFormatError),
        ("{unit: in, length_mm: 20}", FileFormatError),
    ],
)
def test_invalid_sizes_file_is_rejected(tmp_path, text, error_class):
    trimesh.creation.box([6, 1, 0.5]).export(tmp_path / "bar.stl")
    (tmp_path / "meshes.yaml").write_text(text)
    with pytest.raises(error_class):
        load_mesh_shapes(tmp_path)


def test_assumed_size_is_printed_once(tmp_path, capsys):
    trimesh.creation.box([0.03, 0.02, 0.01]).export(tmp_path / "part.stl")
    load_mesh_shapes(tmp_path)
    load_mesh_shapes(tmp_path)
    assert re.findall(r"\d+", capsys.readouterr().err.replace(str(tmp_path), "")) == ["30", "20", "10"]


@pytest.mark.parametrize(
    "mesh",
    [
        pytest.param(trimesh.creation.annulus(r_min=26, r_max=32, height=10), id="hole larger than a pad"),
        pytest.param(trimesh.creation.box([150, 120, 100]), id="thicker than the opening"),
    ],
)
def test_shape_that_pads_cannot_grasp_is_rejected(tmp_path, mesh):
    mesh.export(tmp_path / "part.stl")
    with pytest.raises(FileFormatError):
        load_mesh_shapes(tmp_path)


def test_washer_and_rotated_cube_are_accepted(tmp_path):
    trimesh.creation.annulus(r_min=10, r_max=30, height=4).export(tmp_path / "washer.stl")
    trimesh.creation.box([80, 80, 80], trimesh.transformations.euler_matrix(0.4, 1, -0.7)).export(tmp_path / "cube.stl")
    assert len(load_mesh_shapes(tmp_path)) == 2


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig", "utf-16"])
def test_text_mesh_is_read_in_any_encoding(tmp_path, encoding):
    text = trimesh.creation.box([40, 30, 20]).export(file_type="obj", header=None)
    (tmp_path / "block.obj").write_text(text.strip() + "\n# Pièce d'essai\n", encoding=encoding)
    assert load_flat_areas_mm2(tmp_path) == pytest.approx([40 * 30])


def test_binary_ply_with_latin_1_comment_is_read(tmp_path):
    content = trimesh.creation.box([40, 30, 20]).export(file_type="ply")
    (tmp_path / "block.ply").write_bytes(content.replace(b"comment", "comment Pièce".encode("latin-1"), 1))
    assert load_flat_areas_mm2(tmp_path) == pytest.approx([40 * 30])


def test_scanned_objects_have_a_surface_under_the_pad(scanned_objects):
    shapes = load_mesh_shapes(scanned_objects)
    assert len(shapes) == 3
    assert all(shape.get_gaps_mm()[:, RADIUS_MM < 5].max() < 4 for shape in shapes)
