"""Conversion of a task's parameters from text."""

from dataclasses import dataclass

import pytest

from taxel_core.errors import InvalidArgumentError
from taxel_sim.tasks.alignment import Alignment
from taxel_sim.tasks.parameters import convert_parameters


@dataclass(frozen=True)
class ParameterizedTask(Alignment):
    width_mm: float = 12.0
    peg_count: int = 1
    has_chamfer: bool = False
    label: str = "bar"
    grip_range_n: tuple[float, int] = (5.0, 30)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("width_mm", "9", 9.0),
        ("width_mm", "1e-1", 0.1),
        ("width_mm", ".5", 0.5),
        ("peg_count", "3", 3),
        ("has_chamfer", "True", True),
        ("has_chamfer", "yes", True),
        ("label", "1,2", "1,2"),
        ("grip_range_n", "2, 8", (2.0, 8)),
    ],
)
def test_text_is_converted_to_the_type_of_the_default(name, text, expected):
    value = convert_parameters(ParameterizedTask, {name: text})[name]
    assert repr(value) == repr(expected)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("width_mm", "wide"),
        ("peg_count", "2.0"),
        ("peg_count", "true"),
        ("peg_count", "["),
        ("has_chamfer", "1"),
        ("grip_range_n", "2"),
        ("grip_range_n", "2,8,9"),
        ("grip_range_n", "2,8.5"),
    ],
)
def test_text_of_another_type_is_rejected(name, text):
    with pytest.raises(InvalidArgumentError, match=name):
        convert_parameters(ParameterizedTask, {name: text})


def test_unknown_parameter_is_rejected_with_the_valid_names():
    with pytest.raises(InvalidArgumentError, match=r"depth_mm.*width_mm, peg_count"):
        convert_parameters(ParameterizedTask, {"depth_mm": "3"})
