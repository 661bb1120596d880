"""Parsing and formatting of the values in profile arguments, command-line options and site files."""

import math

from taxel_core.errors import InvalidArgumentError

# Values beyond these limits were probably given in millimetres or degrees.
_MAX_POSITION_M = 2
_MAX_ROTATION_RAD = 2 * math.pi
_MAX_TRANSLATION_M = 1


def format_argument(value: object) -> str:
    """Return `value` as the text that follows `name:=` on a command line."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(format_argument, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def parse_numbers(value: object, count: int, name: str) -> tuple[float, ...]:
    """Parse exactly `count` finite numbers.

    Args:
        value: A number, a list, or text with spaces or commas between the numbers. The text may be enclosed in
            brackets, and may have the prefix `p` of a URScript pose.
        count: The expected number of values.
        name: The name of the value, for the error message.

    Raises:
        InvalidArgumentError: If `value` is not `count` finite numbers.
    """
    tokens = format_argument(value).strip().removeprefix("p").strip("[]()").replace(",", " ").split()
    try:
        numbers = tuple(map(float, tokens))
    except ValueError:
        numbers = ()
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        noun = "numbers" if count > 1 else "number"
        raise InvalidArgumentError(f"{name} must be {count} {noun}, got {value!r}")
    return numbers


def parse_pose(value: object, name: str) -> tuple[float, ...]:
    """Parse a position (x, y, z) in metres, followed by a rotation vector (rx, ry, rz) in radians."""
    pose = parse_numbers(value, 6, f"{name} (x y z rx ry rz)")
    if math.hypot(*pose[:3]) > _MAX_POSITION_M:
        raise InvalidArgumentError(
            f"the position in {name} must be within {_MAX_POSITION_M} m of the origin, got {value!r}; "
            "use metres, not millimetres"
        )
    if math.hypot(*pose[3:]) > _MAX_ROTATION_RAD:
        raise InvalidArgumentError(
            f"the rotation in {name} must be at most 2π rad, got {value!r}; use radians, not degrees"
        )
    return pose


def parse_translation(value: object, name: str) -> tuple[float, ...]:
    """Parse a translation (x, y, z) in metres."""
    translation_m = parse_numbers(value, 3, f"{name} (x y z)")
    if math.hypot(*translation_m) >= _MAX_TRANSLATION_M:
        raise InvalidArgumentError(
            f"{name} must be shorter than {_MAX_TRANSLATION_M} m, got {value!r}; use metres, not millimetres"
        )
    return translation_m
