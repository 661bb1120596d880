"""The schema of the calibration file. Each field name in this module is a key in users' files."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec
import numpy as np

from taxel_core.io.decoding import FiniteFloat, convert_record
from taxel_core.layout import PADS
from taxel_core.sensors import CalibrationModel, Grid

# A file has the lowest version that can hold it. Version 2 adds `readout` and `calibrated_pads`, which change the
# meaning of the gains, so a release that would ignore them must reject the file.
BASE_FORMAT_VERSION = 1
READOUT_FORMAT_VERSION = 2
FORMAT_VERSIONS = (BASE_FORMAT_VERSION, READOUT_FORMAT_VERSION)


class StoredMetadata(msgspec.Struct):
    """The optional keys that all sensors share, except `rest_counts` and `orientation`."""

    noise_counts: FiniteFloat
    serial_numbers: list[str] | str | None = None  # Text holds one serial number, or several between commas.
    emulated: bool | None = None

    def get_serial_numbers(self) -> tuple[str, ...]:
        """Return the serial numbers, in either notation."""
        if self.serial_numbers and isinstance(self.serial_numbers, str):
            return tuple(serial_number.strip() for serial_number in self.serial_numbers.split(","))
        return tuple(self.serial_numbers or ())


class StoredResponseParams(msgspec.Struct):
    """The shared parameters of `CalibrationModel.CONTACT_RESPONSE`. Its gains are in the key `beta`."""

    sigma_mm: tuple[FiniteFloat, FiniteFloat]
    eta: FiniteFloat
    gamma: FiniteFloat


class StoredPowerLawParams(msgspec.Struct):
    """The shared parameters of `CalibrationModel.POWER_LAW`. Its gains are in the key `k_v`."""

    m: FiniteFloat
    rows: FiniteFloat
    sigma_mm: tuple[FiniteFloat, FiniteFloat]


class StoredOrientation(msgspec.Struct, forbid_unknown_fields=True):
    """The content of the key `orientation`."""

    left_finger: int = 0
    flip_rows: tuple[bool, bool] = (False, False)
    flip_columns: tuple[bool, bool] = (False, False)


class StoredPadValues(msgspec.Struct, forbid_unknown_fields=True):
    """Per-taxel values. `decode_pad_values` validates them."""

    left: list[float] | float
    right: list[float] | float | None = None


class StoredPadStatistics(msgspec.Struct, forbid_unknown_fields=True):
    """The content of the key `pad_statistics`."""

    force_error_n: FiniteFloat | None = None
    drift_counts: FiniteFloat = FiniteFloat(0)
    taxel_noise_counts: StoredPadValues | None = None


class StoredReadout(msgspec.Struct, forbid_unknown_fields=True):
    """The content of the key `readout`. `ReadoutParams` describes and validates the fields."""

    crosstalk: float = 0.0
    hysteresis: tuple[tuple[float, float], ...] = ()
    taxel_curve: tuple[tuple[float, float], ...] = ()
    contact_curve: tuple[tuple[float, float], ...] = ()
    spread_gains: tuple[tuple[float, float], ...] = ()


class StoredVersion2Keys(msgspec.Struct):
    """The keys that version 2 adds. In a file of version 1 they are the user's own."""

    readout: StoredReadout | None = None
    calibrated_pads: tuple[Literal["left", "right"], ...] | None = None


def _define_file_schema(model: CalibrationModel, version: int) -> type[msgspec.Struct]:
    """Return the schema of a whole file."""
    is_power_law = model is CalibrationModel.POWER_LAW
    params_type = StoredPowerLawParams if is_power_law else StoredResponseParams
    gains_key = "k_v" if is_power_law else "beta"
    fields = [*msgspec.structs.fields(params_type), *msgspec.structs.fields(StoredMetadata)]
    if version >= READOUT_FORMAT_VERSION:
        fields += msgspec.structs.fields(StoredVersion2Keys)
    return msgspec.defstruct(
        "CalibrationFile",
        [
            ("format_version", int),
            ("sensor", str),
            (gains_key, StoredPadValues),
            ("rest_counts", StoredPadValues),
            ("orientation", StoredOrientation),
            ("pad_statistics", dict[str, Any]),  # Untyped here, so that its keys stay free for users at the top level.
            *((field.name, field.type) for field in fields),
        ],
    )


FILE_SCHEMAS = {
    (model, version): _define_file_schema(model, version) for model in CalibrationModel for version in FORMAT_VERSIONS
}
# The keys of Eq. 1 that have no effect in a power-law file, each with the key that a user probably meant.
POWER_LAW_KEY_REPLACEMENTS = {"beta": "k_v", "gamma": "m", "eta": "m"}
_CONTACT_RESPONSE_KEYS = frozenset(
    FILE_SCHEMAS[CalibrationModel.CONTACT_RESPONSE, BASE_FORMAT_VERSION].__struct_fields__
)
# Every other key of a file is preserved in `Calibration.extra`.
RESERVED_KEYS = {key: _CONTACT_RESPONSE_KEYS.union(schema.__struct_fields__) for key, schema in FILE_SCHEMAS.items()}


def encode_pad_values(values: np.ndarray) -> dict[str, list[float]]:
    """Convert per-taxel values of shape (pads, taxels) to `{left: [...], right: [...]}` with 7 significant digits."""
    return {pad: [float(f"{value:.7g}") for value in pad_values] for pad, pad_values in zip(PADS, values, strict=False)}


def decode_pad_values(content: Mapping[str, Any], key: str, grid: Grid) -> np.ndarray:
    """Convert `content[key]` from the format of `encode_pad_values` to an array of shape (pads, taxels).

    For a sensor with a dense grid, a single number may replace the list of a pad. It applies to every taxel.

    Raises:
        ValueError: If a pad is missing, or does not have one finite number per taxel.
    """
    taxel_count = grid.layout.taxel_count
    values_by_pad = content.get(key)
    if not isinstance(values_by_pad, dict):
        raise ValueError(f"{key} must contain `left` and `right`, each with {taxel_count} numbers")

    decoded = []
    for pad in PADS[: grid.pad_count]:
        pad_key = f"{key}.{pad}"
        if pad not in values_by_pad:
            raise ValueError(f"{pad_key} is missing")
        stored = values_by_pad[pad]
        if grid.sensor.has_dense_grid and not isinstance(stored, list):
            values = [convert_record(stored, FiniteFloat, key=pad_key)] * taxel_count
        else:
            values = convert_record(stored, list[FiniteFloat], key=pad_key)
        if len(values) != taxel_count:
            raise ValueError(f"{pad_key} must have {taxel_count} numbers, got {len(values)}")
        decoded.append(values)
    return np.array(decoded, dtype=float)
