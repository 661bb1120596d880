"""`ContactTable` on the output of different spreadsheets, and on invalid files."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxel_core.errors import FileFormatError, SizeLimitError
from taxel_tools.calibrating import contact_table
from taxel_tools.calibrating.contact_table import ContactTable

HEADER = "pad,shape,u_mm,v_mm,angle_deg,width_mm,length_mm,force_n\n"
CSV_DIALECTS = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title": lambda text: "Pad, shape and force of the pokes\n\n" + text,
    "upper case": str.upper,
    "spaces": lambda text: text.replace(",", " , "),
    "empty rows and columns": lambda text: "".join(f",{line},,\n,,,\n" for line in text.splitlines()),
    "units in parentheses": lambda text: text.replace("_mm", " (mm)"),
    "units in cells": lambda text: text.replace(",0.0,3.8,", ",0.0°,3.8 mm,"),
    "typographic minus": lambda text: text.replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("dialect", CSV_DIALECTS)
def test_presses_are_independent_of_csv_dialect(tmp_path, session_table, session_presses, dialect):
    header_and_rows = "".join(session_table.read_text().splitlines(keepends=True)[:9])
    path = tmp_path / "table.csv"
    path.write_bytes(CSV_DIALECTS[dialect](header_and_rows).encode())
    for press, expected in zip(ContactTable(path).read_presses(), session_presses[:8], strict=True):
        assert (press.row, press.contact, press.force_n) == (expected.row, expected.contact, expected.force_n)
        np.testing.assert_array_equal(press.counts, expected.counts)


@pytest.mark.parametrize(
    ("text", "message_pattern"),
    [
        ("", "no header"),
        (HEADER, "no contacts"),
        (HEADER.replace(",force_n", "") + "left,disk,0,0,0,4,0", "lacks the column force_n"),
        (HEADER.replace("\n", ",U_MM\n"), "more than one column u_mm"),
        (HEADER + "\nleft,star,0,0,0,4,0,5", "line 3: shape .*disk.*'star'"),
        (HEADER + "left,disk,0,0,0,4,0,five", "line 2: force_n is 'five', not a number"),
        (HEADER + "left,disk,0,0,0,4,0,nan", "force_n is 'nan'"),
        (HEADER + "left,disk,0,0,0,4,0,-5", r"force_n .*\[0, 1000\].*-5"),
        (HEADER + "left,disk,0,0,0,0.004,0,5", r"width_mm .*\[0.1, .*0.004"),
        (HEADER + "left,disk,1,5,0,0,4,0,5", "9 cells for 8 columns"),
        ((HEADER + "left,disk,0,0,0,4,0,1.250").replace(",", ";"), "may be 1.25 or 1250"),
    ],
)
def test_error_message_names_cause_of_invalid_table(tmp_path, text, message_pattern):
    path = tmp_path / "table.csv"
    path.write_text(text)
    with pytest.raises(FileFormatError, match=message_pattern):
        ContactTable(path)


def test_counts_that_include_baseline_are_rejected(tmp_path, session_table):
    header, first_row = session_table.read_text().splitlines()[:2]
    cells = first_row.split(",")[:8] + ["11000"] * 28
    path = tmp_path / "table.csv"
    path.write_text(f"{header}\n{','.join(cells)}")
    table = ContactTable(path)
    with pytest.raises(FileFormatError, match="baseline"):
        table.read_presses()


def test_row_limit_is_enforced(session_table, monkeypatch):
    monkeypatch.setattr(contact_table, "MAX_ROW_COUNT", 100)
    with pytest.raises(SizeLimitError, match="100"):
        ContactTable(session_table)


@settings(max_examples=150)
@given(cell=st.text("0123456789.,-+eE ;\t\n\"'=x", max_size=40))
def test_arbitrary_force_cell_is_parsed_or_rejected_with_line_number(tmp_path_factory, cell):
    path = tmp_path_factory.getbasetemp() / "arbitrary.csv"
    path.write_text(f"{HEADER}left,disk,0,0,0,4,0,{cell}")
    try:
        force_n = ContactTable(path).force_n[0]
    except FileFormatError as error:
        assert re.search(r"line \d+", str(error))
    else:
        assert np.isnan(force_n) or 0 <= force_n <= 1000


def write_table_with_notes(path, notes, *, is_first_column=False, encoding="utf-8"):
    """Write one row per note. The force of each row is its position, counted from 1."""
    rows = [(HEADER.strip(), "note"), *((f"left,disk,0,0,0,4,0,{row}", note) for row, note in enumerate(notes, 1))]
    lines = [",".join(reversed(cells) if is_first_column else cells) for cells in rows]
    path.write_text("\n".join(lines) + "\n", encoding=encoding)
    return path


@pytest.mark.parametrize("note", ["#2 redo", '"#N/A"', "#", "note"])
def test_row_is_kept_whatever_its_first_cell(tmp_path, note):
    table = ContactTable(write_table_with_notes(tmp_path / "table.csv", ["a", note, "b"], is_first_column=True))
    assert table.force_n.tolist() == [1, 2, 3]
    assert table.warnings == []


def test_comment_is_skipped_and_commented_row_is_reported(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text(f"{HEADER}# Second day, new tip,,,\n#left,disk,0,0,0,4,0,1\n{HEADER}left,disk,0,0,0,4,0,2\n")
    table = ContactTable(path)
    assert table.force_n.tolist() == [2]
    (warning,) = table.warnings
    assert re.findall(r"\d+", warning) == ["3"]


def test_spreadsheet_error_in_required_first_column_is_rejected(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text(f"{HEADER}left,disk,0,0,0,4,0,1\n#REF!,disk,0,0,0,4,0,2\n")
    with pytest.raises(FileFormatError, match="line 3:"):
        ContactTable(path)


@pytest.mark.parametrize(
    "later_notes", [[], ["a", "b"], ['5"', "b"], ['"quoted"'], ["a"] * 8000], ids=lambda notes: str(notes[:3])
)
def test_unclosed_quote_is_rejected_with_its_line_number(tmp_path, later_notes):
    with pytest.raises(FileFormatError, match="line 3:"):
        ContactTable(write_table_with_notes(tmp_path / "table.csv", ["a", '"redo', *later_notes]))


def test_quoted_cell_may_have_several_lines(tmp_path):
    notes = ['"slipped,\nsee 2, 3, 4"', '5" tip', '"last\n"']
    assert ContactTable(write_table_with_notes(tmp_path / "table.csv", notes)).force_n.tolist() == [1, 2, 3]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("note", ["21 °C", "Müller's café", "±5 µm €"])
def test_text_is_independent_of_encoding(tmp_path, encoding, note):
    table = ContactTable(write_table_with_notes(tmp_path / "table.csv", ["a", note], encoding=encoding))
    assert table.force_n.tolist() == [1, 2]
    assert f",{note}," in table.format_with_response(np.zeros((2, 28)))
