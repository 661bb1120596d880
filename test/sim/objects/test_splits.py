"""The training, validation and test splits of the object shapes."""

import trimesh

from taxel_sim.objects.height_maps import SPLITS, generate_shapes
from taxel_sim.objects.splits import load_training_shapes


def test_generated_splits_are_disjoint():
    assert [len(numbers) for numbers in SPLITS.values()] == [600, 50, 50]
    distinct_shapes = {shape.get_gaps_mm().tobytes() for split in SPLITS for shape in generate_shapes(split)}
    assert len(distinct_shapes) == 700


def test_every_tenth_mesh_is_held_out_for_validation(tmp_path):
    for number in range(20):
        trimesh.creation.box([30 + number, 20, 10]).export(tmp_path / f"{number:02}.stl")
    training_shapes, validation_shapes = load_training_shapes(tmp_path)
    assert len(training_shapes) == 18
    assert [shape.name for shape in validation_shapes] == ["09", "19"]
