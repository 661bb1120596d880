"""`taxel predict`, checked against independent evaluations of Eq. 1."""

import csv
from pathlib import Path

import numpy as np

from support.synthetic import compute_true_response
from taxel_core.calibration import Calibration, ResponseParams
from taxel_core.contacts import Contact
from taxel_tools.cli import main

REFERENCE_TABLE = Path(__file__).parents[2] / "data" / "response_reference.csv"


def run_predict(*arguments):
    return main(["predict", *map(str, arguments)])


def read_responses(path):
    with path.open() as file:
        return np.array([[float(row[f"r{taxel}"]) for taxel in range(28)] for row in csv.DictReader(file)])


def test_prediction_matches_reference_quadrature(tmp_path):
    assert run_predict(REFERENCE_TABLE, "-o", tmp_path / "output.csv") == 0
    expected = read_responses(REFERENCE_TABLE)
    errors = abs(read_responses(tmp_path / "output.csv") - expected)
    assert (errors < 0.01 * expected.max(axis=1, keepdims=True)).all()


def test_existing_output_is_not_overwritten(tmp_path):
    output_path = tmp_path / "output.csv"
    output_path.write_text("previous content")
    assert run_predict(REFERENCE_TABLE, "-o", output_path) == 1
    assert output_path.read_text() == "previous content"


def test_prediction_uses_calibration_and_preserves_extra_columns(tmp_path):
    params = ResponseParams(sigma_mm=(2.2, 0.9), eta=1.1, gamma=0.8)
    Calibration(np.ones((2, 28)), params).save(tmp_path / "pads.yaml")
    (tmp_path / "input.csv").write_text(
        "Note;Pad;Shape;u_mm;v_mm;angle_deg;width_mm;length_mm;force_n\n"
        "=cmd;Left;Sphere;-2,5;3;;40;;12\n"
        "off the pad;left;disk;50;0;0;4;0;5\n"
    )
    output_path = tmp_path / "output.csv"
    assert run_predict(tmp_path / "input.csv", "-o", output_path, "--calibration", tmp_path / "pads.yaml") == 0

    assert output_path.read_text().splitlines()[1].startswith("'=cmd,left,sphere,-2.5,3.0,,40.0,,12.0,")
    expected = compute_true_response(Contact("left", "sphere", -2.5, 3, width_mm=40), 12, params)
    np.testing.assert_allclose(read_responses(output_path), [expected, np.zeros(28)], atol=0.015 * expected.max())


def test_missing_input_is_reported(tmp_path, capsys):
    assert run_predict(tmp_path / "absent.csv", "-o", tmp_path / "output.csv") == 1
    assert "absent.csv: No such file" in capsys.readouterr().err
