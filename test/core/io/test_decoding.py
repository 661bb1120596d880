"""Conversion of parsed content to typed records."""

import msgspec
import pytest

from taxel_core.errors import FileFormatError
from taxel_core.io.decoding import FiniteFloat, decode_record


class Record(msgspec.Struct):
    gains: list[FiniteFloat]
    row_count: int = msgspec.field(default=1, name="rows")
    note: object = None


def test_numbers_as_text_are_converted():
    content = {"gains": [1, "1e-1", ".5e1"], "rows": "12", "note": {"bay": 2}}
    assert decode_record(content, Record, "file.yaml") == Record(gains=[1.0, 0.1, 5.0], row_count=12, note={"bay": 2})


def test_strict_decoding_rejects_number_as_text():
    with pytest.raises(FileFormatError, match=r"^file\.yaml: rows: "):
        decode_record({"gains": [], "rows": "12"}, Record, "file.yaml", strict=True)


@pytest.mark.parametrize("value", ["high", "nan", float("inf"), None, [1], pytest.param(10**400, id="overflow")])
def test_invalid_number_is_reported_with_source_and_key(value):
    with pytest.raises(FileFormatError, match=r"^file\.yaml: gains\[1\]: "):
        decode_record({"gains": [1, value]}, Record, "file.yaml")
