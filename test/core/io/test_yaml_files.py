"""Reading YAML files against a schema."""

from typing import Any

import msgspec
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from taxel_core.errors import FileFormatError, SizeLimitError
from taxel_core.io.spelling import UnknownKeyError
from taxel_core.io.yaml_files import YamlFile, read_yaml

# Each anchor refers to the previous one twice, so the last one expands to 2^60 scalars.
EXPONENTIAL_ALIASES = b"0: &0 x\n" + b"".join(
    b"%d: &%d [*%d, *%d]\n" % (level + 1, level + 1, level, level) for level in range(60)
)
AMBIGUOUS_TEXTS = ["045", "089", "0x1F", "1_000", "1:30", "1e3", "no", "On", "2026-03-01", "="]


class Mount(msgspec.Struct, forbid_unknown_fields=True):
    angle_deg: float = 0.0


class Record(msgspec.Struct, forbid_unknown_fields=True):
    name: str = ""
    row_count: int = 0
    enabled: bool = False
    mount: Mount | None = None


@pytest.fixture(scope="module")
def write_yaml(tmp_path_factory):
    path = tmp_path_factory.mktemp("yaml") / "file.yaml"

    def write(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize("text", [*AMBIGUOUS_TEXTS, "1.10", "12", "true", "null", ".inf"])
def test_declared_text_stays_as_typed(write_yaml, text):
    assert read_yaml(write_yaml(f"{text}:\n- {text}"), dict[str, list[str]]) == {text: [text]}


@pytest.mark.parametrize("text", AMBIGUOUS_TEXTS)
def test_ambiguous_scalar_without_declared_type_is_text(write_yaml, text):
    assert read_yaml(write_yaml(f"note: {text}")) == {"note": text}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("row_count: 045", Record(row_count=45)),
        ("row_count: '1e1'", Record(row_count=10)),
        ("mount: {angle_deg: -020}", Record(mount=Mount(-20.0))),
        ("mount: {<<: {angle_deg: 5e-1}}", Record(mount=Mount(0.5))),
        ("enabled: 'false'", Record(enabled=False)),
        ("enabled: Yes", Record(enabled=True)),
        ("mount:", Record()),
    ],
)
def test_scalar_is_converted_to_declared_type(write_yaml, text, expected):
    assert YamlFile(write_yaml(text)).decode(Record) == expected


@pytest.mark.parametrize(
    "text", ["row_count: 1:30", "row_count: 1.5", "row_count: true", "enabled: maybe", "name: [a]"]
)
def test_value_of_another_type_is_rejected(write_yaml, text):
    with pytest.raises(FileFormatError):
        YamlFile(write_yaml(text)).decode(Record)


@pytest.mark.parametrize(
    ("text", "expected_key", "expected_suggestion"),
    [
        ("Name: a", "Name", "name"),
        ("rowcont: 1", "rowcont", "row_count"),
        ("angle_deg: 1", "angle_deg", "mount.angle_deg"),
        ("mount: {enabled: true}", "mount.enabled", "enabled"),
        ("mount: {angle: 1}", "mount.angle", "mount.angle_deg"),
        ("supplier: a", "supplier", None),
    ],
)
def test_unknown_key_is_rejected_with_suggestion(write_yaml, text, expected_key, expected_suggestion):
    with pytest.raises(UnknownKeyError) as raised:
        read_yaml(write_yaml(text), Record)
    assert (raised.value.key, raised.value.suggestion) == (expected_key, expected_suggestion)


TEXTS = st.text("0123456789.:_-+exno ", max_size=5) | st.sampled_from(AMBIGUOUS_TEXTS)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS,
    lambda values: st.lists(values, max_size=3) | st.dictionaries(TEXTS | st.integers(), values, max_size=1),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None)
@given(VALUES)
def test_output_of_pyyaml_is_read_unchanged(write_yaml, value):
    assert repr(read_yaml(write_yaml(yaml.safe_dump({"key": value})), dict[str, Any])) == repr({"key": value})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_encodings_are_read(write_yaml, encoding):
    assert read_yaml(write_yaml("name: Zoë\r\n".encode(encoding))) == {"name": "Zoë"}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(b"", id="empty"),
        pytest.param(b"a: [", id="truncated"),
        pytest.param(b"a: !!python/name:os.system", id="python tag"),
        pytest.param(b"a: !!python/object/apply:os.getcwd []", id="python tag on a list"),
        pytest.param(b"eta: 0.7\ngamma: 0.5\neta: 0.5", id="duplicate key"),
        pytest.param(b"[a]: 1", id="list as key"),
        pytest.param(EXPONENTIAL_ALIASES, id="exponential aliases"),
        pytest.param(b"a: &a [*a]", id="recursive alias"),
        pytest.param(b"a: " + b"[" * 2000, id="deep nesting"),
        pytest.param(b"a: !!bool maybe", id="value does not match tag"),
        pytest.param("name: Zoë\n".encode("cp1252"), id="Windows-1252"),
    ],
)
def test_invalid_yaml_is_rejected(write_yaml, content):
    with pytest.raises(FileFormatError):
        read_yaml(write_yaml(content))


def test_oversized_yaml_is_rejected(write_yaml):
    with pytest.raises(SizeLimitError):
        read_yaml(write_yaml(b"#" * 2**21))
