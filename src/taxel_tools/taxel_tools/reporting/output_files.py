"""Naming, checking and writing of the commands' output files."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from taxel_core.errors import OutputExistsError
from taxel_core.io.files import is_absent_or_empty, write_files, write_text

if TYPE_CHECKING:
    from trimesh import Trimesh


def make_timestamped_path(prefix: str, suffix: str = "") -> Path:
    """Return the default output path, `runs/<prefix>-<date>-<time><suffix>`."""
    return Path("runs") / f"{prefix}-{time.strftime('%Y%m%d-%H%M%S')}{suffix}"


def check_bag_writable(bag_directory: Path, *, resume: bool) -> None:
    """Raise `OutputExistsError` if `bag_directory` has content and `resume` is false."""
    if not resume and not is_absent_or_empty(bag_directory):
        raise OutputExistsError(f"{bag_directory} exists; pass --resume to append to it, or choose another name")


def format_json(content: object) -> str:
    """Return the text of an indented JSON file."""
    return json.dumps(content, indent=2) + "\n"


def write_json(path: Path, content: object, *, overwrite: bool) -> None:
    """Write indented JSON atomically."""
    write_text(path, format_json(content), overwrite=overwrite)


def write_meshes(meshes: Mapping[str, "Trimesh"], output_directory: Path, *, overwrite: bool) -> None:
    """Write each mesh as an STL file, and print its size. If one cannot be written, none is.

    Args:
        meshes: The meshes in millimetres, by file name.
        output_directory: The directory of the files.
        overwrite: Whether to replace existing files.

    Raises:
        OutputExistsError: If any of the files exists and `overwrite` is false.
    """
    from trimesh.exchange.stl import export_stl

    meshes_by_path = {output_directory / file_name: mesh for file_name, mesh in meshes.items()}
    write_files({path: export_stl(mesh) for path, mesh in meshes_by_path.items()}, overwrite=overwrite)
    for path, mesh in meshes_by_path.items():
        size = " x ".join(f"{extent_mm:.0f}" for extent_mm in mesh.extents)
        print(f"Wrote {path}, {size} mm.")
