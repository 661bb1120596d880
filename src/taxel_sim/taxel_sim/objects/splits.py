"""The training, validation and test splits of the generated shapes or of a user's meshes."""

from pathlib import Path

from taxel_sim.objects.height_maps import ObjectShape, generate_shapes

_VALIDATION_STRIDE = 10


def load_training_shapes(mesh_directory: Path | None) -> tuple[list[ObjectShape], list[ObjectShape]]:
    """Return the training shapes and the validation shapes.

    Every tenth mesh in `mesh_directory` is held out for validation. With fewer than ten meshes, validation uses the
    generated shapes. Without a directory, both splits are generated.
    """
    if mesh_directory is None:
        return generate_shapes("train"), generate_shapes("validation")
    shapes = load_test_shapes(mesh_directory)
    held_out = shapes[_VALIDATION_STRIDE - 1 :: _VALIDATION_STRIDE]
    training_shapes = [shape for shape in shapes if shape not in held_out]
    return training_shapes, held_out or generate_shapes("validation")


def load_test_shapes(mesh_directory: Path | None) -> list[ObjectShape]:
    """Return all meshes in `mesh_directory` or, if it is None, the generated test shapes, which training never uses."""
    if mesh_directory is None:
        return generate_shapes("test")
    from taxel_sim.objects.meshes import load_mesh_shapes  # trimesh is slow to import.

    return load_mesh_shapes(mesh_directory)
