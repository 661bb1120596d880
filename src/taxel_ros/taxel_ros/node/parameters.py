"""Conversion between ROS parameters and a node's settings dataclass."""

from array import array
from collections.abc import Iterable
from dataclasses import fields, replace

import msgspec
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from taxel_core.errors import InvalidArgumentError
from taxel_ros.node.settings import NodeParameters

_TYPE_DESCRIPTIONS = {str: "a string", float: "a number", int: "an integer", bool: "true or false"}


def declare_settings[SettingsT: NodeParameters](node: Node, defaults: SettingsT) -> SettingsT:
    """Declare a parameter for each field of `defaults`, and return the settings with the node's overrides applied.

    Raises:
        InvalidArgumentError: If an override has the wrong type.
    """
    parameters = []
    for settings_field in fields(defaults):
        descriptor = ParameterDescriptor(
            description=settings_field.metadata["description"],
            read_only=not settings_field.metadata["live"],
            dynamic_typing=True,  # `apply_parameters` checks the type, and accepts an integer for a float.
        )
        parameters.append(node.declare_parameter(settings_field.name, settings_field.default, descriptor))
    return apply_parameters(defaults, parameters)


def apply_parameters[SettingsT: NodeParameters](settings: SettingsT, parameters: Iterable[Parameter]) -> SettingsT:
    """Return a copy of `settings` with the values of `parameters`. Parameters that are not fields are ignored.

    Raises:
        InvalidArgumentError: If a value has the wrong type.
    """
    field_types = {settings_field.name: type(settings_field.default) for settings_field in fields(settings)}
    values = {
        parameter.name: _convert_value(parameter.name, parameter.value, field_types[parameter.name])
        for parameter in parameters
        if parameter.name in field_types
    }
    return replace(settings, **values)


def _convert_value(name: str, value: object, value_type: type) -> object:
    if value_type is str and isinstance(value, list | array):
        # A pose that was given as a list of numbers.
        return " ".join(map(str, value))
    try:
        return msgspec.convert(value, value_type)
    except msgspec.ValidationError:
        raise InvalidArgumentError(f"{name} must be {_TYPE_DESCRIPTIONS[value_type]}, got {value!r}") from None


def uses_simulated_time(node: Node) -> bool:
    """Return the node's parameter `use_sim_time`."""
    return bool(node.get_parameter("use_sim_time").value)
