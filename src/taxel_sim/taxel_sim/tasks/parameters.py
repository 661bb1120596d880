"""Conversion of a hand task's parameters from text, as `--set NAME=VALUE` gives them and as a bundle stores them."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from types import GenericAlias

import msgspec
import yaml

from taxel_core.errors import InvalidArgumentError
from taxel_sim.hand.task import HandTask


def convert_parameters(task_class: type[HandTask], settings: Mapping[str, str]) -> dict[str, object]:
    """Convert each text in `settings` to the type of the default of the dataclass field with that name.

    A tuple is written as its elements, separated by commas. A number is decimal, and a boolean is YAML.

    Raises:
        InvalidArgumentError: The task has no such field, or a text is not a value of its field's type.
    """
    defaults: dict[str, object] = {}
    if is_dataclass(task_class):
        defaults = {field.name: field.default for field in fields(task_class)}
    parameters = {}
    for name, text in settings.items():
        if name not in defaults:
            valid_names = ", ".join(defaults) or "none"
            raise InvalidArgumentError(f"{task_class.name} has no parameter {name!r}; its parameters: {valid_names}")
        default = defaults[name]
        try:
            parameters[name] = msgspec.convert(_parse_text(text, default), _infer_type(default))
        except (ValueError, yaml.YAMLError, msgspec.ValidationError) as error:
            example = str(default).strip("()")
            raise InvalidArgumentError(
                f"{name} of {task_class.name} must be a value like {example}, got {text!r}"
            ) from error
    return parameters


def _infer_type(default: object) -> type | GenericAlias:
    """Return the type of a default, including the type of each element of a tuple."""
    if isinstance(default, tuple):
        return GenericAlias(tuple, tuple(_infer_type(element) for element in default))
    return type(default)


def _parse_text(text: str, default: object) -> object:
    """Parse `text` to built-in values, with the syntax for the type of `default`."""
    if isinstance(default, tuple):
        return [_parse_text(token, element) for token, element in zip(text.split(","), default, strict=True)]
    if isinstance(default, str):
        return text
    if isinstance(default, float):
        return float(text)  # YAML would read 1e-3 as a string, and 010 as octal.
    if type(default) is int:
        return int(text)
    return yaml.safe_load(text)
