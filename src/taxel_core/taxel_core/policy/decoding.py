"""Strict decoding of the records in a bundle."""

from collections.abc import Mapping
from dataclasses import Field, fields
from typing import Any, ClassVar, Protocol

from taxel_core.io.decoding import convert_record


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]


def decode_dataclass[RecordT: _Dataclass](values: Mapping[str, Any], record_type: type[RecordT]) -> RecordT:
    """Convert parsed JSON to a dataclass.

    An unknown key is an error, because ignoring it would run a policy with other settings than it was trained with.

    Raises:
        ValueError: A key is missing or unknown, or a value has the wrong type.
    """
    known_keys = {field.name for field in fields(record_type)}
    unknown_keys = [key for key in values if key not in known_keys]
    if unknown_keys:
        raise ValueError(f"{record_type.__name__} has no field {unknown_keys[0]!r}")
    return convert_record(values, record_type)
