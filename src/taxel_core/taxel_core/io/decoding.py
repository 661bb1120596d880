"""Conversion of parsed YAML or JSON content to typed records, with error messages that name the invalid key."""

import math
from pathlib import Path

import msgspec

from taxel_core.errors import FileFormatError

BOOLEANS_BY_TEXT = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_PATH_SEPARATOR = " - at `$"  # msgspec formats an error as "Reason - at `$.key[0]`".


class FiniteFloat(float):
    """A field type that accepts any finite value that `float()` accepts, including text.

    PyYAML cannot dump a subclass of float, so convert a decoded value with `float()` before storing it.
    """


def decode_record[T](content: object, record_type: type[T], source: str | Path, *, strict: bool = False) -> T:
    """Convert the parsed content of a file or message to `record_type`.

    Args:
        content: The output of a YAML or JSON parser.
        record_type: A `msgspec.Struct`, a dataclass, or any other type that msgspec supports.
        source: The path or description of the content, for the error message.
        strict: Whether to reject numbers and booleans that are given as text.

    Raises:
        FileFormatError: If `content` does not match `record_type`, or a `__post_init__` raises `ValueError`.
    """
    try:
        return convert_record(content, record_type, strict=strict)
    except ValueError as error:
        raise FileFormatError(f"{source}: {error}") from error


def convert_record[T](content: object, record_type: type[T], *, key: str = "", strict: bool = False) -> T:
    """Convert parsed content to `record_type`, for a caller that adds the source to the error itself.

    Args:
        content: The output of a YAML or JSON parser.
        record_type: A `msgspec.Struct`, a dataclass, or any other type that msgspec supports.
        key: The key of `content` in the enclosing document, for the error message.
        strict: Whether to reject numbers and booleans that are given as text.

    Raises:
        ValueError: If `content` does not match `record_type`. The message starts with the path of the invalid key.
    """
    try:
        return msgspec.convert(content, record_type, strict=strict, dec_hook=_decode_custom_type)
    except msgspec.ValidationError as error:
        raise ValueError(_format_validation_error(error, key)) from error


def _decode_custom_type(custom_type: type, value: object) -> object:
    if custom_type is object:  # msgspec has built-in support for `Any`, but not for `object`.
        return value
    if custom_type is not FiniteFloat:
        raise NotImplementedError(f"no decoder for {custom_type}")
    try:
        number = FiniteFloat(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        number = FiniteFloat(math.nan)
    if not math.isfinite(number):
        raise ValueError(f"expected a finite number, got {value!r:.100}")
    return number


def _format_validation_error(error: msgspec.ValidationError, key: str) -> str:
    """Return msgspec's message in the form "key.path: reason"."""
    reason, _, path = str(error).partition(_PATH_SEPARATOR)
    reason = reason[:1].lower() + reason[1:]
    key_path = (key + path.removesuffix("`")).removeprefix(".")
    return f"{key_path}: {reason}" if key_path else reason
