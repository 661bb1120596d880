"""The reader of all YAML files. The schema decides the type of each value, not the way that the value is written.

YAML's own type inference reads `045` as 37, `no` as false, `1:30` as 90 and `1.10` as 1.1. Here, a value that the
schema declares as text stays as typed, and a number is decimal. A schema is any type that msgspec supports.
"""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from msgspec import inspect

from taxel_core.errors import FileAccessError, FileFormatError, SizeLimitError
from taxel_core.io.decoding import BOOLEANS_BY_TEXT, FiniteFloat, decode_record
from taxel_core.io.spelling import TYPO_SIMILARITY, UnknownKeyError, find_similar_name, format_name_hint

MAX_YAML_BYTES = 1 << 20
_MAX_EXPANDED_SIZE = 2 * MAX_YAML_BYTES  # Characters plus nodes, which no file without aliases exceeds.

_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()  # Common in text from a web page. YAML does not treat it as a space.
_PLAIN_TAG = "?"  # YAML's non-specific tag: an unquoted scalar whose type is not resolved yet.
# A node with any other tag has an explicit type, which PyYAML constructs or rejects.
_SCHEMA_TYPED_TAGS = (_PLAIN_TAG, *(f"tag:yaml.org,2002:{name}" for name in ("str", "timestamp", "seq", "map")))
_NULL_TEXTS = ("", "~", "null", "Null", "NULL")
_BOOLEAN_TEXTS = ("true", "True", "TRUE", "false", "False", "FALSE")
_INTEGER_PATTERN = re.compile(r"[-+]?(0|[1-9][0-9]*)")
_FLOAT_PATTERN = re.compile(r"([-+]?[0-9]+\.[0-9]*|\.[0-9]+)([eE][-+][0-9]+)?")
_NON_FINITE_FLOATS = {".inf": math.inf, "-.inf": -math.inf, ".nan": math.nan}
_SCALAR_DESCRIPTIONS: dict[type[inspect.Type], str] = {
    inspect.FloatType: "a number",
    inspect.IntType: "an integer",
    inspect.BoolType: "true or false",
}
_ANY_TYPE = inspect.AnyType()


def read_yaml(path: Path, schema: object = Any) -> dict[str, Any]:
    """Read a YAML file that contains a mapping. See `YamlFile` and `YamlFile.to_dict`."""
    return YamlFile(path).to_dict(schema)


class YamlFile:
    """A parsed YAML file that contains a mapping, whose values have no type yet.

    Raises:
        FileAccessError: If the file cannot be read.
        SizeLimitError: If the file is larger than `MAX_YAML_BYTES`.
        FileFormatError: If the content is not a valid YAML mapping, has a duplicate key, or has aliases that expand
            beyond the size limit.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._content = b""
        with self._translate_errors():
            if path.stat().st_size > MAX_YAML_BYTES:
                raise SizeLimitError(f"{path} is larger than the limit of {MAX_YAML_BYTES >> 20} MiB for a YAML file")
            self._content = path.read_bytes()
            self._loader = _UnresolvedLoader(self._content)
            root = self._loader.get_single_node()
            if not isinstance(root, yaml.MappingNode):
                raise FileFormatError(f"{path} must contain a mapping of `key: value` pairs")
            _validate_node(root, expanded_sizes={})
            self._loader.flatten_mapping(root)
        self._root = root

    def get_text(self, key: str) -> str | None:
        """Return the text of a top-level scalar, such as the version that selects the schema, or None."""
        for key_node, value_node in reversed(self._root.value):  # Merged entries come first, and may be overridden.
            if key_node.value == key and isinstance(value_node, yaml.ScalarNode):
                return value_node.value
        return None

    def to_dict(self, schema: object = Any) -> dict[str, Any]:
        """Return the content, with each scalar converted to the type that `schema` declares for it.

        A struct with `forbid_unknown_fields` accepts only its own keys. Any other struct accepts further keys, except
        those that are evidently one of the schema's keys, misspelt or at the wrong level.

        Raises:
            UnknownKeyError: If a key is not accepted.
            FileFormatError: If a scalar is not the declared number or boolean, or does not match its explicit YAML tag.
        """
        with self._translate_errors():
            return _ValueBuilder(self._path, self._loader, inspect.type_info(schema)).build_root(self._root)

    def decode[T](self, record_type: type[T]) -> T:
        """Return the content as a `record_type`.

        Raises:
            FileFormatError: If the content does not match `record_type`.
        """
        return decode_record(self.to_dict(record_type), record_type, self._path, strict=True)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        path = self._path
        try:
            yield
        except OSError as error:
            raise FileAccessError(f"cannot read {path}: {error.strerror}") from error
        except RecursionError as error:
            raise FileFormatError(f"{path} is nested too deeply or contains a recursive alias") from error
        except yaml.reader.ReaderError as error:
            raise FileFormatError(
                f"{path} has an invalid encoding: {error.reason} at position {error.position}; save it as UTF-8"
            ) from error
        except (yaml.YAMLError, ValueError, LookupError) as error:
            # PyYAML raises ValueError or LookupError for a value that does not match its tag.
            hint = " (it has no-break spaces; replace them)" if _NO_BREAK_SPACE in self._content else ""
            raise FileFormatError(f"{path} is not valid YAML{hint}: {error}") from error


class _UnresolvedLoader(yaml.SafeLoader):
    """A safe loader that gives each unquoted scalar the tag `_PLAIN_TAG`, except the merge key."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        is_plain_scalar = kind is yaml.ScalarNode and implicit[0] and value != "<<"
        return _PLAIN_TAG if is_plain_scalar else super().resolve(kind, value, implicit)


class _ValueBuilder:
    """Converts YAML nodes to built-in values, and checks their keys against a schema."""

    def __init__(self, path: Path, loader: yaml.SafeLoader, schema: inspect.Type) -> None:
        self._path = path
        self._loader = loader
        self._schema = schema

    def build_root(self, root: yaml.MappingNode) -> dict[str, Any]:
        """Return the content of the whole file."""
        return self._build_mapping(root, _get_alternatives(self._schema), key_prefix="")

    def _build_value(self, node: yaml.Node, schema: inspect.Type, key_path: str) -> object:
        alternatives = _get_alternatives(schema)
        if node.tag not in _SCHEMA_TYPED_TAGS:
            return self._loader.construct_object(node, deep=True)
        if isinstance(node, yaml.MappingNode):
            return self._build_mapping(node, alternatives, f"{key_path}.")
        if isinstance(node, yaml.SequenceNode):
            return [
                self._build_value(item, _get_item_type(alternatives, index), f"{key_path}[{index}]")
                for index, item in enumerate(node.value)
            ]
        try:
            return _convert_scalar(node.value, alternatives, is_plain=node.tag == _PLAIN_TAG)
        except ValueError as error:
            raise FileFormatError(f"{self._path}: {key_path} on line {node.start_mark.line + 1} {error}") from error

    def _build_mapping(self, node: yaml.MappingNode, alternatives: list[inspect.Type], key_prefix: str) -> dict:
        self._loader.flatten_mapping(node)
        for key_node, _ in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise ValueError(f"the key on line {key_node.start_mark.line + 1} is a list or a mapping")
        value_types: dict[str, inspect.Type] = {}
        default_type: inspect.Type = _ANY_TYPE
        for alternative in alternatives:
            if isinstance(alternative, inspect.StructType):
                value_types = {field.encode_name: field.type for field in alternative.fields}
                self._check_keys([key_node for key_node, _ in node.value], alternative, key_prefix)
            elif isinstance(alternative, inspect.DictType):
                default_type = alternative.value_type
        content: dict[str | int, object] = {}
        for key_node, value_node in node.value:
            key = key_node.value
            value = self._build_value(value_node, value_types.get(key, default_type), key_prefix + key)
            is_untyped_key = alternatives == [_ANY_TYPE] and key_node.tag == _PLAIN_TAG
            content[int(key) if is_untyped_key and _INTEGER_PATTERN.fullmatch(key) else key] = value
        return content

    def _check_keys(self, key_nodes: list[yaml.ScalarNode], struct: inspect.StructType, key_prefix: str) -> None:
        valid_keys = [field.encode_name for field in struct.fields]
        absent_keys = sorted(set(valid_keys) - {node.value for node in key_nodes})
        for node in key_nodes:
            if node.value in valid_keys:
                continue
            local_paths = {key: key_prefix + key for key in valid_keys}
            paths_by_key = dict(_list_key_paths(self._schema, key_prefix="")) | local_paths
            # A key that resembles one which the mapping already has, such as `meta` beside `beta`, is not a typo.
            similar_key = find_similar_name(node.value, paths_by_key, min_similarity=1)
            similar_key = similar_key or find_similar_name(node.value, absent_keys, TYPO_SIMILARITY)
            if struct.forbid_unknown_fields:
                similar_key = similar_key or find_similar_name(node.value, valid_keys)
            elif similar_key is None:
                continue

            key_path = key_prefix + node.value
            suggestion = paths_by_key[similar_key] if similar_key else None
            hint = f"did you mean {suggestion}?" if suggestion else format_name_hint(node.value, valid_keys)
            parent = f"{key_prefix.removesuffix('.')}: " if key_prefix else ""
            message = f"{self._path}: {parent}unknown key {node.value!r} on line {node.start_mark.line + 1}; {hint}"
            raise UnknownKeyError(message, key=key_path, suggestion=suggestion)


def _get_alternatives(schema: inspect.Type) -> list[inspect.Type]:
    return list(schema.types) if isinstance(schema, inspect.UnionType) else [schema]


def _get_item_type(alternatives: list[inspect.Type], index: int) -> inspect.Type:
    for alternative in alternatives:
        if isinstance(alternative, inspect.CollectionType):
            return alternative.item_type
        if isinstance(alternative, inspect.TupleType) and index < len(alternative.item_types):
            return alternative.item_types[index]
    return _ANY_TYPE


def _list_key_paths(schema: inspect.Type, key_prefix: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the dotted path of each struct field in `schema`. `NAME` stands for a key of a dictionary."""
    for alternative in _get_alternatives(schema):
        if isinstance(alternative, inspect.DictType):
            yield from _list_key_paths(alternative.value_type, f"{key_prefix}NAME.")
        elif isinstance(alternative, inspect.StructType):
            for field in alternative.fields:
                key_path = key_prefix + field.encode_name
                yield from _list_key_paths(field.type, f"{key_path}.")
                yield field.encode_name, key_path


def _convert_scalar(text: str, alternatives: list[inspect.Type], *, is_plain: bool) -> object:
    """Convert a scalar to one of the declared types. Raises `ValueError` if it is not a declared number or boolean."""
    declared = {type(alternative) for alternative in alternatives}
    if inspect.CustomType(FiniteFloat) in alternatives:
        declared.add(inspect.FloatType)
    accepts_text = inspect.StrType in declared
    if is_plain and text in _NULL_TEXTS and (not text or not accepts_text or inspect.NoneType in declared):
        return None

    if declared - {inspect.NoneType} == {inspect.StructType}:
        raise ValueError(f"must contain `key: value` pairs, got {text!r:.100}")

    non_text_types = declared & _SCALAR_DESCRIPTIONS.keys()
    if accepts_text and not non_text_types:
        return text
    if accepts_text or not non_text_types:
        return _infer_scalar(text) if is_plain else text

    if inspect.BoolType in declared and text.lower() in BOOLEANS_BY_TEXT:
        return BOOLEANS_BY_TEXT[text.lower()]
    if inspect.IntType in declared:
        with suppress(ValueError):
            return int(text)
    with suppress(ValueError):
        number = float(text)
        if inspect.FloatType in declared:
            return number
        if inspect.IntType in declared and number.is_integer():
            return int(number)
    expected = next(description for scalar_type, description in _SCALAR_DESCRIPTIONS.items() if scalar_type in declared)
    raise ValueError(f"must be {expected}, got {text!r:.100}")


def _infer_scalar(text: str) -> object:
    """Return a boolean or a number if YAML 1.1 and 1.2 both read `text` as that value, and else the text."""
    if text in _BOOLEAN_TEXTS:
        return BOOLEANS_BY_TEXT[text.lower()]
    if _INTEGER_PATTERN.fullmatch(text):
        return int(text)
    if _FLOAT_PATTERN.fullmatch(text):
        return float(text)
    return _NON_FINITE_FLOATS.get(text, text)


def _validate_node(node: yaml.Node, expanded_sizes: dict[yaml.Node, int]) -> int:
    """Check a node and its descendants, and return its size with all aliases expanded.

    Args:
        node: The node to check.
        expanded_sizes: The sizes of the nodes that are already checked, so that each aliased node is visited once.
    """
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1
    if node not in expanded_sizes:
        children = node.value
        if isinstance(node, yaml.MappingNode):
            _check_unique_keys([key for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
            children = chain.from_iterable(node.value)
        expanded_sizes[node] = 1 + sum(_validate_node(child, expanded_sizes) for child in children)
    if expanded_sizes[node] > _MAX_EXPANDED_SIZE:
        raise ValueError(f"its aliases expand to more than the limit of {MAX_YAML_BYTES >> 20} MiB")
    return expanded_sizes[node]


def _check_unique_keys(keys: list[yaml.ScalarNode]) -> None:
    first_occurrences: dict[str, yaml.ScalarNode] = {}
    for key in keys:
        first = first_occurrences.setdefault(key.value, key)
        if first is not key:
            raise ValueError(
                f"duplicate key {key.value} on lines {first.start_mark.line + 1} and {key.start_mark.line + 1}"
            )
