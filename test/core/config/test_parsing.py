"""Parsing of argument values."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taxel_core.config.parsing import parse_pose
from taxel_core.errors import InvalidArgumentError


@given(st.lists(st.floats(-1, 1), min_size=6, max_size=6), st.sampled_from([" ", ",", ", ", "\t"]))
def test_pose_is_parsed_from_list_text_and_urscript_syntax(values, separator):
    text = separator.join(map(repr, values))
    for variant in (values, text, f"[{text}]", f" p[{text}]"):
        assert parse_pose(variant, "target_pose") == tuple(values)


@pytest.mark.parametrize(
    ("text", "expected_hint"),
    [
        ("0 0 1", "6 numbers"),
        ("0 0 nan 0 0 0", "6 numbers"),
        ("-490 130 220 0 3 0", "millimetres"),
        ("0 0 1 180 0 0", "degrees"),
    ],
)
def test_invalid_pose_error_message_names_argument_and_cause(text, expected_hint):
    with pytest.raises(InvalidArgumentError, match=f"target_pose.*{expected_hint}"):
        parse_pose(text, "target_pose")
