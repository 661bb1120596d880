"""Number parsing and formula escaping of CSV cells."""

import csv
import io

from hypothesis import given, settings
from hypothesis import strategies as st

from taxel_tools.tables import NumberParser, format_csv


@settings(max_examples=150)
@given(
    value=st.floats(-1e7, 1e7),
    decimal_count=st.integers(0, 5),
    marks=st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", " "), (".", "'")]),
)
def test_number_round_trips_with_any_decimal_and_thousands_mark(value, decimal_count, marks):
    decimal_mark, thousands_mark = marks
    cell = f"{value:,.{decimal_count}f}".translate(str.maketrans({".": decimal_mark, ",": thousands_mark}))
    unambiguous_cell = f"0{decimal_mark}5"
    parser = NumberParser([cell, unambiguous_cell], separator=";")
    assert parser.parse_float(cell) == float(f"{value:.{decimal_count}f}")


def test_format_csv_escapes_formulas_but_not_numbers():
    text = format_csv([["=1+1", "@x", "-3.5", -2.0, 'a,"b"']])
    assert next(csv.reader(io.StringIO(text))) == ["'=1+1", "'@x", "-3.5", "-2.0", 'a,"b"']
