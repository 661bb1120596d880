"""`taxel calibrate` on contact tables, and the same calibration through the documented Python API."""

import re
import shutil
from pathlib import Path

import pytest

from support.synthetic import assert_parameters_recovered, write_contact_table
from taxel_core.calibration import Calibration, ResponseParams
from taxel_tools.cli import main

PYTHON_API_TUTORIAL = Path(__file__).parents[3] / "docs" / "tutorials" / "python-api.md"
PREVIOUS_CONTENT = "previous content"


def run_calibrate(*arguments):
    return main(["calibrate", *map(str, arguments)])


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory, session_table, session_truth):
    """The output for a table with HTML markup in its name, compared with a calibration whose gains are 20% lower."""
    _, beta, _ = session_truth
    directory = tmp_path_factory.mktemp("calibrate")
    table_path = shutil.copy(session_table, directory / "<b>pokes.csv")
    Calibration(beta / 1.25).save(directory / "previous.yaml")
    assert run_calibrate(table_path, "-o", directory / "new.yaml", "--compare", directory / "previous.yaml") == 0
    return directory


@pytest.fixture(scope="module")
def report_html(output_directory):
    return (output_directory / "new.html").read_text()


@pytest.fixture
def short_table(tmp_path, short_protocol_session):
    _, presses = short_protocol_session
    return write_contact_table(tmp_path / "short.csv", presses)


@pytest.fixture
def existing_output(tmp_path):
    path = tmp_path / "pads.yaml"
    path.write_text(PREVIOUS_CONTENT)
    return path


def test_calibration_recovers_parameters_and_rejects_misplaced_rows(output_directory, session_truth):
    params, beta, misplaced_rows = session_truth
    calibration = Calibration.load(output_directory / "new.yaml")
    assert_parameters_recovered(calibration, params, beta)
    assert set(misplaced_rows) <= set(calibration.extra["rejected_rows"])
    assert len(calibration.extra["rejected_rows"]) <= 14


def test_report_escapes_input_name(report_html):
    assert "&lt;b&gt;pokes.csv" in report_html
    assert "<b>" not in report_html


def test_report_lists_rejected_rows_and_gains(output_directory, report_html, session_truth):
    _, _, misplaced_rows = session_truth
    assert all(f"<td>{row}</td>" in report_html for row in misplaced_rows)
    last_gain = Calibration.load(output_directory / "new.yaml").beta[1, 27]
    assert f">{last_gain:.0f} <small>" in report_html


def test_report_shows_gain_change_of_every_taxel(report_html):
    assert len(re.findall(r">\+2[2-7]\.\d% ", report_html)) == 56


def test_report_references_no_external_resource(report_html):
    assert not re.search(r'(src|href)="(?!data:|#)', report_html)


@pytest.mark.parametrize(
    ("options", "hinted_option"),
    [(["--beta-only"], "--force"), (["--force"], "--beta-only")],
    ids=["output exists", "data does not support the full fit"],
)
def test_failure_preserves_existing_output(short_table, existing_output, capsys, options, hinted_option):
    assert run_calibrate(short_table, "-o", existing_output, *options) == 1
    assert hinted_option in capsys.readouterr().err
    assert existing_output.read_text() == PREVIOUS_CONTENT
    assert not existing_output.with_suffix(".html").exists()


def test_calibration_is_preserved_if_report_cannot_be_written(short_table, existing_output, capsys):
    report_path = short_table / "report.html"  # Its parent is a file.
    assert run_calibrate(short_table, "-o", existing_output, "--report", report_path, "--beta-only", "--force") == 1
    assert str(report_path) in capsys.readouterr().err
    assert existing_output.read_text() == PREVIOUS_CONTENT


def test_error_message_for_output_that_would_overwrite_input(short_table, capsys):
    table_content = short_table.read_bytes()
    assert run_calibrate(short_table, "-o", short_table, "--beta-only", "--force") == 1
    assert "three different paths" in capsys.readouterr().err
    assert short_table.read_bytes() == table_content


def test_short_protocol_fits_gains_and_prints_message_for_each_skipped_experiment(short_table, existing_output, capsys):
    assert run_calibrate(short_table, "-o", existing_output, "--beta-only", "--force", "--study") == 0
    assert Calibration.load(existing_output).params == ResponseParams()
    assert capsys.readouterr().out.count("Not run") == 4


def test_missing_input_is_reported(tmp_path, capsys):
    assert run_calibrate(tmp_path / "absent.csv", "-o", tmp_path / "pads.yaml") == 1
    assert "absent.csv: No such file" in capsys.readouterr().err


def test_python_api_tutorial_runs(tmp_path, monkeypatch, session_table, session_truth):
    params, beta, _ = session_truth
    monkeypatch.chdir(tmp_path)
    shutil.copy(session_table, "contacts.csv")
    variables = {}
    for example in re.findall(r"```python\n(.*?)```", PYTHON_API_TUTORIAL.read_text(), re.DOTALL):
        exec(example, variables)

    assert_parameters_recovered(Calibration.load("pads.yaml"), params, beta)
    assert variables["G"].shape == (56, 13)
    assert variables["F"].shape == variables["C"].shape == (2, 7, 4)
    assert variables["force_n"][0] == pytest.approx(10, rel=0.2)
