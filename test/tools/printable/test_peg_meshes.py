"""The meshes that `taxel peg` writes."""

import numpy as np
import pytest
import trimesh

from taxel_tools.cli import main

TILT_RAD = np.radians(10)


def run_peg_command(output_directory):
    return main(["peg", "-o", str(output_directory), "--set", "peg_mm=20", "--set", "bore_mm=21"])


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("peg")
    assert run_peg_command(directory) == 0
    return directory


def test_peg_has_the_requested_dimensions(output_directory):
    assert trimesh.load(output_directory / "peg.stl").extents == pytest.approx([20, 20, 80])


def test_fixture_is_a_solid_with_the_bore_chamfer_and_ledges(output_directory):
    mesh = trimesh.load(output_directory / "fixture.stl")
    block_mm3 = 120**2 * (50 + 60 * np.tan(TILT_RAD))
    bore_mm3 = 21**2 * 39
    chamfer_mm3 = (23**2 + 23 * 21 + 21**2) / 3
    ledges_mm3 = 2 * 21 * 3 * 0.6
    assert mesh.is_volume
    assert mesh.volume == pytest.approx(block_mm3 - bore_mm3 - chamfer_mm3 + ledges_mm3, abs=1)


def test_fixture_stands_on_its_tilted_base(output_directory):
    mesh = trimesh.load(output_directory / "fixture.stl")
    base_area_mm2 = mesh.area_faces[mesh.triangles_center[:, 2] < 1e-3].sum()
    assert base_area_mm2 == pytest.approx(120**2 / np.cos(TILT_RAD), rel=1e-4)


def test_existing_files_are_not_overwritten(output_directory, capsys):
    assert run_peg_command(output_directory) == 1
    assert str(output_directory) in capsys.readouterr().err
