"""Loading and saving calibration files."""

import numpy as np
import pytest
import yaml

from taxel_core.calibration import Calibration, ResponseParams
from taxel_core.errors import FileFormatError, OutputExistsError, UnsupportedVersionError
from taxel_core.io.spelling import UnknownKeyError
from taxel_core.layout import FLEXITAC

MINIMAL_CONTENT = {
    "format_version": 1,
    "sensor": "tsf85",
    "sigma_mm": [1.4, 1.1],
    "eta": 0.65,
    "gamma": 0.55,
    "beta": {"left": list(range(900, 928)), "right": list(range(1000, 1028))},
}
FLEXITAC_CONTENT = {"format_version": 1, "sensor": "flexitac", "m": 0.5}


def load_content(tmp_path, content):
    path = tmp_path / "pads.yaml"
    path.write_text(yaml.safe_dump(content))
    return Calibration.load(path)


def test_version_1_file_round_trips_with_unknown_keys(tmp_path):
    optional = {"serial_numbers": ["a", "b"], "orientation": {"flip_rows": [True, False]}, "lab": {"bay": 2}}
    load_content(tmp_path, MINIMAL_CONTENT | optional).save(tmp_path / "copy.yaml")
    copy = Calibration.load(tmp_path / "copy.yaml")
    assert copy.params == ResponseParams(sigma_mm=(1.4, 1.1), eta=0.65, gamma=0.55)
    assert copy.beta[1, 5] == 1005
    assert copy.serial_numbers == ("a", "b")
    assert copy.orientation.flip_rows == (True, False)
    assert copy.extra == {"lab": {"bay": 2}}


def test_numbers_as_text_and_upper_case_sensor_are_accepted(tmp_path):
    variants = {"format_version": "1", "sensor": "TSF85", "eta": "65e-2", "gamma": ".55e0"}
    assert (
        load_content(tmp_path, MINIMAL_CONTENT | variants).to_dict()
        == load_content(tmp_path, MINIMAL_CONTENT).to_dict()
    )


def test_tsf85_to_dict_has_stable_key_order_and_plain_types(tmp_path):
    """Study ledgers store a hash of `to_dict()`."""
    optional = {"rest_counts": MINIMAL_CONTENT["beta"], "orientation": {"left_finger": 1}, "serial_numbers": [7, 8]}
    content = load_content(tmp_path, MINIMAL_CONTENT | optional | {"emulated": True, "lab": 2}).to_dict()
    assert [(key, type(value)) for key, value in content.items()] == [
        ("format_version", int),
        ("sensor", str),
        ("sigma_mm", tuple),
        ("eta", float),
        ("gamma", float),
        ("beta", dict),
        ("noise_counts", float),
        ("rest_counts", dict),
        ("orientation", dict),
        ("serial_numbers", list),
        ("emulated", bool),
        ("lab", int),
    ]


def test_flexitac_to_dict_stores_uniform_gain_as_one_number():
    content = Calibration.from_power_law(FLEXITAC, np.array([[2.0]]), 0.5, (1.0, 1.0)).to_dict()
    assert list(content.items()) == [
        ("format_version", 1),
        ("sensor", "flexitac"),
        ("rows", 12),
        ("k_v", {"left": 2.0}),
        ("m", 0.5),
        ("sigma_mm", (1.0, 1.0)),
        ("noise_counts", 1.0),
    ]


def test_unsupported_format_version_is_rejected(tmp_path):
    with pytest.raises(UnsupportedVersionError, match=r"format_version.* 2"):
        load_content(tmp_path, MINIMAL_CONTENT | {"format_version": 3})


@pytest.mark.parametrize(
    ("overrides", "expected_pattern"),
    [
        ({"sensor": "gelsight"}, "tsf85.*gelsight"),
        ({"eta": "high"}, r"\beta\b.*'high'"),
        ({"gamma": float("nan")}, "gamma.*nan"),
        ({"sigma_mm": 1.5}, "sigma_mm"),
        ({"beta": {"left": [1] * 27, "right": [1] * 28}}, r"beta\.left.*28.*27"),
        ({"beta": {"left": [1] * 28}}, r"beta\.right"),
        ({"beta": {"left": [1] * 28, "right": [1] * 5 + [0] + [1] * 22}}, r"right taxel 5 \(row 1, column 1\)"),
        ({"orientation": {"left_finger": 2}}, "left_finger.*2"),
        ({"orientation": {"flip_row": [True, False]}}, r"orientation.*flip_row\b"),
    ],
)
def test_invalid_value_is_rejected_with_its_key(tmp_path, overrides, expected_pattern):
    with pytest.raises(FileFormatError, match=rf"pads\.yaml: .*{expected_pattern}"):
        load_content(tmp_path, MINIMAL_CONTENT | overrides)


def test_dates_in_unknown_keys_remain_text(tmp_path):
    """The tactile status contains the calibration as JSON, which has no date type."""
    path = tmp_path / "pads.yaml"
    path.write_text(yaml.safe_dump(MINIMAL_CONTENT) + "log: {2026-03-01: new pads, 2026-31-03: cleaned}")
    assert list(Calibration.load(path).extra["log"]) == ["2026-03-01", "2026-31-03"]


def test_save_does_not_overwrite_by_default(tmp_path):
    calibration = load_content(tmp_path, MINIMAL_CONTENT)
    path = tmp_path / "pads.yaml"
    original_content = path.read_bytes()
    with pytest.raises(OutputExistsError):
        calibration.save(path)
    assert path.read_bytes() == original_content
    assert list(tmp_path.iterdir()) == [path]


def load_with_text(tmp_path, text, content=MINIMAL_CONTENT):
    path = tmp_path / "pads.yaml"
    path.write_text(yaml.safe_dump(content) + text)
    return Calibration.load(path)


@pytest.mark.parametrize(
    ("content", "text", "expected_suggestion"),
    [
        (MINIMAL_CONTENT, "Orientation: {left_finger: 1}", "orientation"),
        (MINIMAL_CONTENT, "orientaton: {left_finger: 1}", "orientation"),
        (MINIMAL_CONTENT, "left_finger: 1", "orientation.left_finger"),
        (MINIMAL_CONTENT, "serial_number: A", "serial_numbers"),
        (MINIMAL_CONTENT, "orientation: {emulated: true}", "emulated"),
        (FLEXITAC_CONTENT, "k_v: {left: 1, Right: 2}", "k_v.right"),
        (FLEXITAC_CONTENT, "k_v: {left: 1}\ngamma: 0.6", "m"),
    ],
)
def test_misspelt_or_misplaced_key_is_rejected_with_suggestion(tmp_path, content, text, expected_suggestion):
    with pytest.raises(UnknownKeyError) as raised:
        load_with_text(tmp_path, text, content)
    assert raised.value.suggestion == expected_suggestion


@pytest.mark.parametrize(
    ("text", "expected"),
    [("[00123, 1.10]", ("00123", "1.10")), ("ABC", ("ABC",)), ("00123", ("00123",)), ("A1, B2", ("A1", "B2"))],
)
def test_serial_numbers_stay_as_typed(tmp_path, text, expected):
    load_with_text(tmp_path, f"serial_numbers: {text}").save(tmp_path / "copy.yaml")
    assert Calibration.load(tmp_path / "copy.yaml").serial_numbers == expected


@pytest.mark.parametrize(("text", "expected"), [('"false"', False), ("no", False), ("0", False), ("'True'", True)])
def test_emulated_is_read_as_boolean(tmp_path, text, expected):
    assert load_with_text(tmp_path, f"emulated: {text}").emulated is expected


def test_own_keys_that_resemble_known_keys_are_kept(tmp_path):
    calibration = load_with_text(tmp_path, "meta: 00123\nbeta_old: {3: 1.5}\norientation_note: no")
    assert calibration.extra == {"meta": "00123", "beta_old": {3: 1.5}, "orientation_note": "no"}
