"""Readers for the two files that describe a dataset: LeRobot's `meta/info.json` and Taxel's `meta/taxel.json`."""

import json
from pathlib import Path
from typing import Any

import msgspec

from taxel_core.errors import FileAccessError, FileFormatError
from taxel_core.io.decoding import decode_record

METADATA_PATH = Path("meta/taxel.json")
_INFO_PATH = Path("meta/info.json")


class FeatureInfo(msgspec.Struct, frozen=True):
    """The fields of a feature in `meta/info.json` that the plugin uses."""

    names: object = None  # Usually a list with one name per element. Some datasets store a dictionary or null.


class DatasetInfo(msgspec.Struct, frozen=True):
    """The fields of `meta/info.json` that the plugin uses."""

    fps: int | float
    features: dict[str, FeatureInfo]


def read_info(root: Path) -> DatasetInfo:
    """Read `meta/info.json` of the dataset at `root`. LeRobot's own reader would request a missing file from the Hub.

    Raises:
        FileAccessError: The file cannot be read.
        FileFormatError: The file is corrupt.
    """
    path = root / _INFO_PATH
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise FileAccessError(f"{root} is not a LeRobot dataset: {error}") from error
    except ValueError as error:
        raise FileFormatError(f"{path} is not valid JSON: {error}") from error
    return decode_record(content, DatasetInfo, path)


def read_metadata(root: Path) -> dict[str, Any]:
    """Read the free-form metadata of the dataset at `root`. It is empty if Taxel did not write the dataset.

    Raises:
        FileFormatError: The file is not valid JSON.
    """
    path = root / METADATA_PATH
    if not path.exists():
        return {}
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise FileFormatError(f"{path} is not valid JSON: {error}") from error
