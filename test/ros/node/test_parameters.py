"""Conversion of ROS parameter values to settings."""

import pytest
from rclpy.parameter import Parameter

from taxel_core.errors import InvalidArgumentError
from taxel_ros.node.parameters import apply_parameters
from taxel_ros.node.settings import BridgeSettings


def apply_value(name, value):
    return apply_parameters(BridgeSettings(), [Parameter(name, value=value)])


def test_integer_is_accepted_for_a_float():
    block_mm = apply_value("block_mm", 30).block_mm
    assert block_mm == 30
    assert isinstance(block_mm, float)


def test_list_is_accepted_for_a_pose():
    assert apply_value("target_pose", [0.1, 0.2, 0.3, 0.0, 0.0, 1.5]).target_pose == "0.1 0.2 0.3 0.0 0.0 1.5"


@pytest.mark.parametrize(
    ("name", "value"),
    [("fault", False), ("episode", 1.0), ("episode", True), ("block_mm", "30"), ("block_mm", True), ("gripped", 1)],
)
def test_value_of_another_type_is_rejected(name, value):
    with pytest.raises(InvalidArgumentError, match=name):
        apply_value(name, value)
