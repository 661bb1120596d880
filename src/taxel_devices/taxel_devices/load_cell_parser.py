"""Parsing of one line from a load cell amplifier, a scale or a force gauge."""

import math
import re
from dataclasses import dataclass

_KILOGRAM_FORCE_N = 9.80665
_POUND_FORCE_N = 4.448222
NEWTONS_PER_UNIT = {
    **dict.fromkeys(("n", "newton", "newtons"), 1.0),
    "mn": 1e-3,
    "kn": 1e3,
    **dict.fromkeys(("g", "gf", "gram", "grams"), _KILOGRAM_FORCE_N / 1000),
    **dict.fromkeys(("kg", "kgf", "kgs"), _KILOGRAM_FORCE_N),
    **dict.fromkeys(("lb", "lbf", "lbs"), _POUND_FORCE_N),
    **dict.fromkeys(("oz", "ozf"), _POUND_FORCE_N / 16),
}
_SCALE_TOLERANCE = 0.01  # The relative difference at which `newtons_per_unit` contradicts a unit. It admits 9.81.

_UNIT = "|".join(NEWTONS_PER_UNIT)
# Digits that are attached to a word, as in HX711, belong to it. A number with a point may follow a prefix: wn000.40kg.
_NUMBER = r"(?:(?<![\w.])(?:\d+\.?\d*|\.\d+)|(?<=[a-z])\d+\.\d+)(?:e[-+]?\d+)?"
# The unit is neither the next label (n=5) nor a part of a torque or a rate (N m, lbf-in, g/s). Imada's gauges append
# T for a live reading and the comparator's result: +04.00NTO.
_UNIT_SUFFIX = rf"""[\s,;"']*(?:units?["']?\s*[:=][\s"']*)?[(\[]?(?P<unit>{_UNIT})(?:(?<=n)t[hol])?\b""" + (
    r"(?!\s*[:=]|[-./*·][a-z]| (?:m|cm|mm|in|ft)\b)"
)
_TOKEN_PATTERN = re.compile(
    r"(?P<numbered_label>[a-z]\w* \d{1,2}(?: [a-z]+)*(?= ?[:=](?!\d\d[:.]\d\d)))"  # Such as `Sensor 2:`.
    rf"|(?P<sign>(?<!\d)[-+]\s*)?(?P<number>{_NUMBER})(?:{_UNIT_SUFFIX})?"
    r"|(?P<word>[^\W\d]+(?=\d+\.\d)|\w+|\S)"
)
_LABEL_UNIT_PATTERN = re.compile(rf"(?:[(\[_]| in )(?P<unit>{_UNIT})\W*$")  # Such as `Mass (g):` or `force_n=`.
_GROUPED_DIGITS_PATTERN = re.compile(r"(?<![\d.])[1-9]\d{0,2}[, ']\d{3}(?!\d)$")
# Words that vary between the readings of one instrument: stability (ST/US, S/D) and direction (tension/compression).
_STABILITY_FLAGS = frozenset({"st", "us", "stable", "unstable", "?", "*"})
_LEADING_FLAGS = _STABILITY_FLAGS | {"s", "d", "sd"}
_FLAGS_AFTER_UNIT = _STABILITY_FLAGS | {"t", "c"}
_ERROR_WORDS = frozenset({"err", "error", "fault", "ol", "overload", "overflow", "timeout", "warning"})
# A quantity with one of these words in its label is a setting or a statistic, and not the current force.
_SETTING_WORDS = frozenset({"battery", "capacity", "factor", "limit", "max", "min", "offset", "peak", "tare"})


@dataclass(frozen=True)
class LineOptions:
    """What a load cell's lines do not state themselves.

    Attributes:
        newtons_per_unit: The scale of a reading that has no unit.
        field: A word of the reading's label, or its position among the numbers of a line, counted from 1. If empty,
            the reading is the only number with a unit of force, or else the only number.
        has_decimal_comma: Whether a comma between digits is a decimal separator.
    """

    newtons_per_unit: float | None = None
    field: str = ""
    has_decimal_comma: bool = False


@dataclass(frozen=True)
class Reading:
    """The number on a line that may be a force.

    Attributes:
        value: The number as it is printed.
        unit: A key of `NEWTONS_PER_UNIT`, or None if the line names no unit of force.
        line_format: The line's tokens, with a placeholder for each number. All readings of one quantity share it.
    """

    value: float
    unit: str | None
    line_format: tuple[str, ...]

    def to_newtons(self, newtons_per_unit: float | None) -> float:
        """Return the force. Raises `ValueError` if there is no scale, or `newtons_per_unit` contradicts the unit."""
        if self.unit is None:
            if newtons_per_unit is None:
                raise ValueError("the line has no unit (N, g, kg, lb or oz); pass --newtons-per-unit")
            return self.value * newtons_per_unit
        unit_scale = NEWTONS_PER_UNIT[self.unit]
        if newtons_per_unit is not None and not math.isclose(newtons_per_unit, unit_scale, rel_tol=_SCALE_TOLERANCE):
            raise ValueError(
                f"its unit is {unit_scale:g} N, which contradicts --newtons-per-unit {newtons_per_unit:g}; "
                "omit that option, or select a number without a unit with --load-cell-field"
            )
        return self.value * unit_scale


@dataclass(frozen=True)
class _Quantity:
    """One number of a line. `label_words` precede it, and `is_ambiguous` marks a possible tail of `1,250` or `0,45`."""

    value: float
    unit: str | None
    label_words: frozenset[str]
    is_ambiguous: bool


def parse_reading(line: str, options: LineOptions) -> Reading:
    """Parse a line such as `12.5`, `Load: -0.31 kg`, `Mass (g): 400` or `ST,GS,+ 120 g`.

    Raises:
        ValueError: If the line reports an error, has no reading, or is ambiguous.
    """
    text = line.lower().replace("\N{MINUS SIGN}", "-")
    if options.has_decimal_comma:
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    quantities, line_format = _tokenize_line(text)
    if not _ERROR_WORDS.isdisjoint(line_format):
        raise ValueError("the line reports an error or an overload")
    quantity = _select_field(quantities, options.field.lower()) if options.field else _select_force(quantities)
    if quantity.is_ambiguous and not options.field.isdecimal():
        raise ValueError(
            "a separator between digits is ambiguous; pass --load-cell-decimal-comma for a decimal comma, or the "
            "reading's position as --load-cell-field if it separates two numbers"
        )
    if not math.isfinite(quantity.value):
        raise ValueError("the number is out of range")
    return Reading(quantity.value, quantity.unit, line_format)


def _tokenize_line(text: str) -> tuple[list[_Quantity], tuple[str, ...]]:
    """Return the numbers of a lower-case line, and its format."""
    quantities: list[_Quantity] = []
    line_format = []
    label_start = 0
    flags = _LEADING_FLAGS
    for token in _TOKEN_PATTERN.finditer(text):
        if not token["number"]:
            if token[0] not in flags:
                line_format.append(token[0])
            continue
        label = text[label_start : token.start()]
        label_start = token.end()
        label_unit = _LABEL_UNIT_PATTERN.search(label)
        unit = token["unit"] or (label_unit["unit"] if label_unit else None)
        quantity = _Quantity(
            value=float((token["sign"] or "").strip() + token["number"]),
            unit=unit,
            label_words=_split_words(label),
            is_ambiguous=_may_continue_number(token),
        )
        quantities.append(quantity)
        line_format.append("<force>" if unit else "<number>")
        flags = _FLAGS_AFTER_UNIT if unit else _STABILITY_FLAGS
    return quantities, tuple(line_format)


def _may_continue_number(token: re.Match[str]) -> bool:
    """Return whether a number may be the digits after a decimal comma or a thousands separator."""
    prefix = token.string[: token.start("number")]
    if token.string.startswith(",", token.end("number")):  # Commas separate the fields of this line.
        return False
    integer_digits, point, _ = token["number"].partition(".")
    is_fraction = not point and re.search(r"\d,$", prefix)
    return bool(is_fraction or _GROUPED_DIGITS_PATTERN.search(prefix + integer_digits))


def _split_words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", text))


def _select_field(quantities: list[_Quantity], field: str) -> _Quantity:
    if field.isdecimal():
        matches = [quantity for position, quantity in enumerate(quantities, 1) if position == int(field)]
    else:
        matches = [quantity for quantity in quantities if _split_words(field) <= quantity.label_words]
    if len(matches) != 1:
        raise ValueError(f"--load-cell-field {field} matches {len(matches)} of the line's {len(quantities)} numbers")
    return matches[0]


def _select_force(quantities: list[_Quantity]) -> _Quantity:
    measurements = [quantity for quantity in quantities if _SETTING_WORDS.isdisjoint(quantity.label_words)]
    candidates = [quantity for quantity in measurements if quantity.unit] or measurements
    if not candidates:
        raise ValueError("the line has no reading")
    if len(candidates) > 1:
        raise ValueError(
            f"the line has {len(candidates)} numbers that may be the force; select one by its label or its position "
            "with --load-cell-field, or pass --load-cell-decimal-comma"
        )
    return candidates[0]
