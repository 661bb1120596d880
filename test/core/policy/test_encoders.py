"""The structure of the geometry encoder."""

from taxel_core.layout import TSF85
from taxel_core.policy.encoders import GeometryEncoder


def test_point_stages_reduce_56_taxels_to_32_to_8_and_cover_every_point():
    stages = GeometryEncoder(TSF85).stages
    assert [tuple(stage.membership.shape) for stage in stages] == [(32, 56), (8, 32), (1, 8)]
    assert all(stage.membership.sum(dim=0).min() >= 1 for stage in stages)


def test_no_first_stage_group_spans_both_pads():
    pad_indices = GeometryEncoder(TSF85).stages[0].neighbours // TSF85.taxel_count
    assert all(len(set(group)) == 1 for group in pad_indices.tolist())
