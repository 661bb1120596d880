"""The calibration of one or two pads."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import yaml

from taxel_core.calibration.file_format import (
    BASE_FORMAT_VERSION,
    FILE_SCHEMAS,
    FORMAT_VERSIONS,
    POWER_LAW_KEY_REPLACEMENTS,
    READOUT_FORMAT_VERSION,
    RESERVED_KEYS,
    StoredMetadata,
    StoredPadStatistics,
    StoredPowerLawParams,
    StoredVersion2Keys,
    decode_pad_values,
    encode_pad_values,
)
from taxel_core.calibration.orientation import Orientation
from taxel_core.calibration.parameters import ResponseParams, check_exponent
from taxel_core.errors import CalibrationError, FileFormatError, UnsupportedVersionError
from taxel_core.io.decoding import convert_record
from taxel_core.io.files import write_text
from taxel_core.io.spelling import UnknownKeyError
from taxel_core.io.yaml_files import YamlFile
from taxel_core.layout import PADS, PadLayout
from taxel_core.readout import ReadoutParams
from taxel_core.sensors import DEFAULT_SENSOR, FLEXITAC_SENSOR, SENSORS, CalibrationModel, Grid, Sensor

VOLTS_PER_COUNT = 5.0 / FLEXITAC_SENSOR.max_counts  # V_ref / D_max of a FlexiTac board.


class _FormatVersionError(ValueError):
    """`format_version` is missing or unsupported."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """The parameters that convert baseline-free counts c to the response r: c / β, corrected by `readout`.

    Attributes:
        beta: The gain β of each taxel in counts per unit of r, shape (pads, taxels), left pad first.
        params: The parameters of Eq. 1 that all taxels share.
        sensor: A `SensorName`. The constructor also accepts its value as a plain string.
        noise_counts: The standard deviation of a reading.
        rest_counts: The raw readings of the unloaded pads, shape (pads, taxels), or None if they are unknown.
        orientation: How the pads are mounted.
        serial_numbers: The serial numbers of the hub's fingers 0 and 1.
        emulated: Whether the calibration was made from an emulator. Such a calibration is rejected on real pads.
        extra: The other keys of the file, which are saved unchanged.
        readout: The hysteresis, toe, compression and crosstalk of the pads. None if they obey Eq. 1.
        taxel_noise_counts: The standard deviation of each taxel's readings, shape (pads, taxels), if it was measured.
        drift_counts: The standard deviation of a taxel's rest counts over a session. Zero if it is unknown.
        force_error_n: The mean absolute error of the force estimate on held-out contacts, if it was measured.
        calibrated_pads: The pads whose β was fitted. The β of another pad is a placeholder.
    """

    beta: np.ndarray
    params: ResponseParams = field(default_factory=ResponseParams)
    sensor: str = DEFAULT_SENSOR.name
    noise_counts: float = DEFAULT_SENSOR.noise_counts
    rest_counts: np.ndarray | None = None
    orientation: Orientation = field(default_factory=Orientation)
    serial_numbers: tuple[str, ...] = ()
    emulated: bool = False
    extra: Mapping[str, Any] = field(default_factory=dict)
    readout: ReadoutParams | None = None
    taxel_noise_counts: np.ndarray | None = None
    drift_counts: float = 0.0
    force_error_n: float | None = None
    calibrated_pads: tuple[str, ...] = PADS

    def __post_init__(self) -> None:
        object.__setattr__(self, "sensor", _get_sensor_by_name(self.sensor).name)
        if self.grid.sensor.name != self.sensor:
            raise ValueError(f"beta has shape {self.beta.shape}, which is not valid for sensor {self.sensor}")
        is_positive = self.beta.ravel() > 0
        if not is_positive.all():
            index = int(np.argmin(is_positive))
            taxel = self.layout.describe_taxel(index)
            raise ValueError(f"beta must be positive, got {self.beta.flat[index]} for {taxel}")
        if not self.noise_counts > 0:
            raise ValueError(f"noise_counts must be positive, got {self.noise_counts}")
        if self.taxel_noise_counts is not None and not (self.taxel_noise_counts > 0).all():
            raise ValueError(f"taxel_noise_counts must be positive, got {self.taxel_noise_counts.min()}")
        if not self.drift_counts >= 0:
            raise ValueError(f"drift_counts must not be negative, got {self.drift_counts}")
        if self.force_error_n is not None and not self.force_error_n >= 0:
            raise ValueError(f"force_error_n must not be negative, got {self.force_error_n}")
        if self.calibrated_pads not in (PADS, PADS[:1], PADS[1:]):
            raise ValueError(f"calibrated_pads must be [left], [right] or [left, right], got {self.calibrated_pads}")

    @property
    def grid(self) -> Grid:
        """The layout and the number of the calibrated pads."""
        sensor = SENSORS[self.sensor]
        if sensor.has_port_per_pad:
            return Grid.from_taxel_count(self.beta.size)
        # A hub always has the same grid. `beta` has another size only if it was fitted for a user-defined layout.
        return Grid(sensor.default_layout)

    @property
    def layout(self) -> PadLayout:
        """The layout of each pad."""
        return self.grid.layout

    @property
    def k_v(self) -> np.ndarray:
        """The power-law gain K of a FlexiTac: the voltage of each taxel under 1 N, shape (pads, taxels)."""
        return self.beta * _compute_volts_per_beta(self.layout, self.params)

    def get_taxel_noise_counts(self) -> np.ndarray:
        """Return each taxel's noise, shape (pads, taxels): the measured one, or else `noise_counts`."""
        if self.taxel_noise_counts is None:
            return np.full(self.beta.shape, self.noise_counts)
        return self.taxel_noise_counts

    def require_two_pads(self) -> None:
        """Raise `CalibrationError` if the calibration is for a single pad."""
        if self.grid.pad_count < len(PADS):
            raise CalibrationError(f"a gripper needs two pads, but the calibration is for {self.grid}")
        if self.calibrated_pads != PADS:
            raise CalibrationError(
                f"a gripper needs two pads, but only the {self.calibrated_pads[0]} pad is calibrated"
            )

    @classmethod
    def from_nominal_values(cls, grid: Grid) -> Self:
        """Return the calibration that is assumed for uncalibrated pads."""
        sensor = grid.sensor
        return cls(
            beta=np.full((grid.pad_count, grid.layout.taxel_count), sensor.beta),
            params=ResponseParams.from_sensor(sensor),
            sensor=sensor.name,
            noise_counts=sensor.noise_counts,
        )

    @classmethod
    def from_power_law(cls, layout: PadLayout, k_v: np.ndarray, m: float, sigma_mm: tuple[float, float]) -> Self:
        """Create a FlexiTac calibration from the power law V = K F^m, which is Eq. 1 with η = 1 and γ = m.

        Args:
            layout: The layout of each pad.
            k_v: K, the voltage of a taxel under 1 N, shape (pads, 1) or (pads, taxels).
            m: The force exponent.
            sigma_mm: The width of the pressure spreading along u and v.

        Raises:
            ValueError: If a parameter is outside its valid range.
        """
        if not (k_v > 0).all():
            raise ValueError(f"k_v must be positive, got {k_v.min():g}")
        check_exponent("m", m)
        params = ResponseParams(sigma_mm=sigma_mm, eta=FLEXITAC_SENSOR.eta, gamma=m)
        beta = k_v * np.ones(layout.taxel_count) / _compute_volts_per_beta(layout, params)
        return cls(beta=beta, params=params, sensor=FLEXITAC_SENSOR.name, noise_counts=FLEXITAC_SENSOR.noise_counts)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a calibration file.

        Raises:
            FileAccessError: If the file cannot be read.
            UnsupportedVersionError: If `format_version` is missing or unsupported.
            FileFormatError: If the content is invalid, or one of its keys is misspelt or at the wrong level. The
                message names the key.
        """
        file = YamlFile(Path(path).expanduser())
        try:
            version, sensor = _decode_header(file.get_text("format_version"), file.get_text("sensor"))
            content = file.to_dict(FILE_SCHEMAS[sensor.calibration_model, version])
            if sensor.calibration_model is CalibrationModel.POWER_LAW:
                _check_power_law_keys(content, path)
            return cls.from_dict(content)
        except _FormatVersionError as error:
            raise UnsupportedVersionError(f"calibration {path}: {error}") from error
        except ValueError as error:
            raise FileFormatError(f"calibration {path}: {error}") from error

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a calibration file atomically.

        Raises:
            OutputExistsError: If `path` exists and `overwrite` is false.
        """
        write_text(Path(path), self.to_yaml(), overwrite=overwrite)

    def to_yaml(self) -> str:
        """Return the text of the calibration file."""
        return yaml.safe_dump(self.to_dict(), sort_keys=False, default_flow_style=None, width=116)

    def to_dict(self) -> dict[str, Any]:
        """Return the content of the calibration file.

        Study ledgers store a hash of the result, so its keys, their order and the types of its values must not change.
        """
        version_2_content = self._encode_version_2_keys()
        version = READOUT_FORMAT_VERSION if version_2_content else BASE_FORMAT_VERSION
        content: dict[str, Any] = {"format_version": version, "sensor": str(self.sensor)}
        if self.grid.sensor.calibration_model is CalibrationModel.POWER_LAW:
            content |= self._encode_power_law()
        else:
            content |= asdict(self.params)
            content["beta"] = encode_pad_values(self.beta)
        content["noise_counts"] = self.noise_counts
        if self.rest_counts is not None:
            content["rest_counts"] = encode_pad_values(self.rest_counts)
        if self.orientation != Orientation():
            content["orientation"] = asdict(self.orientation)
        if self.serial_numbers:
            content["serial_numbers"] = list(self.serial_numbers)
        if self.emulated:
            content["emulated"] = self.emulated
        if pad_statistics := self._encode_pad_statistics():
            content["pad_statistics"] = pad_statistics
        return content | dict(self.extra) | version_2_content

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Self:
        """Decode the content of a calibration file. This is the inverse of `to_dict`.

        Raises:
            ValueError: If the content is invalid. The message names the key.
        """
        version, sensor = _decode_header(content.get("format_version"), content.get("sensor"))
        reserved_keys = RESERVED_KEYS[sensor.calibration_model, version]
        reserved = {key: value for key, value in content.items() if key in reserved_keys}
        extra = {key: value for key, value in content.items() if key not in reserved_keys}

        if sensor.calibration_model is CalibrationModel.POWER_LAW:
            calibration = cls._decode_power_law(reserved, sensor)
        else:
            calibration = cls._decode_contact_response(reserved, sensor)
        metadata = convert_record({"noise_counts": sensor.noise_counts} | reserved, StoredMetadata)
        rest_counts = None
        if "rest_counts" in reserved:
            rest_counts = decode_pad_values(reserved, "rest_counts", calibration.grid)
        return replace(
            calibration,
            noise_counts=float(metadata.noise_counts),
            rest_counts=rest_counts,
            orientation=Orientation.from_dict(reserved.get("orientation")),
            serial_numbers=metadata.get_serial_numbers(),
            emulated=bool(metadata.emulated),
            extra=extra,
            **_decode_pad_statistics(reserved.get("pad_statistics") or {}, calibration.grid),
            **_decode_version_2_keys(reserved),
        )

    def _encode_pad_statistics(self) -> dict[str, Any]:
        content: dict[str, Any] = {}
        if self.force_error_n is not None:
            content["force_error_n"] = float(self.force_error_n)
        if self.drift_counts:
            content["drift_counts"] = float(self.drift_counts)
        if self.taxel_noise_counts is not None:
            content["taxel_noise_counts"] = encode_pad_values(self.taxel_noise_counts)
        return content

    def _encode_version_2_keys(self) -> dict[str, Any]:
        content: dict[str, Any] = {}
        if self.calibrated_pads != PADS:
            content["calibrated_pads"] = list(self.calibrated_pads)
        if self.readout is not None:
            content["readout"] = {
                name: np.asarray(value, dtype=float).tolist() for name, value in asdict(self.readout).items()
            }
        return content

    def _encode_power_law(self) -> dict[str, Any]:
        k_v: dict[str, float | list[float]] = {}
        for pad, values in encode_pad_values(self.k_v).items():
            is_uniform = len(set(values)) == 1
            k_v[pad] = values[0] if is_uniform else values
        return {"rows": self.layout.rows, "k_v": k_v, "m": self.params.gamma, "sigma_mm": self.params.sigma_mm}

    @classmethod
    def _decode_contact_response(cls, content: dict[str, Any], sensor: Sensor) -> Self:
        beta = decode_pad_values(content, "beta", Grid(sensor.default_layout))
        return cls(beta=beta, params=ResponseParams.from_dict(content), sensor=sensor.name)

    @classmethod
    def _decode_power_law(cls, content: dict[str, Any], sensor: Sensor) -> Self:
        defaults = {"rows": sensor.default_layout.rows, "sigma_mm": sensor.sigma_mm}
        stored = convert_record(defaults | content, StoredPowerLawParams)
        layouts_by_rows = {layout.rows: layout for layout in sensor.layouts}
        layout = layouts_by_rows.get(int(stored.rows))
        if layout is None:
            raise ValueError(f"rows must be one of {', '.join(map(str, layouts_by_rows))}, got {stored.rows:g}")

        has_right_pad = isinstance(content.get("k_v"), dict) and "right" in content["k_v"]
        k_v = decode_pad_values(content, "k_v", Grid(layout, pad_count=2 if has_right_pad else 1))
        sigma_u_mm, sigma_v_mm = map(float, stored.sigma_mm)
        return cls.from_power_law(layout, k_v, float(stored.m), (sigma_u_mm, sigma_v_mm))


def _decode_header(version: object, sensor_name: object) -> tuple[int, Sensor]:
    """Decode the values of `format_version` and `sensor`, which select the schema."""
    supported = [str(supported_version) for supported_version in FORMAT_VERSIONS]
    if str(version) not in supported:
        raise _FormatVersionError(f"format_version must be {' or '.join(supported)}, got {version}")
    return int(str(version)), _get_sensor_by_name(str(sensor_name).lower())


def _decode_pad_statistics(content: Mapping[str, Any], grid: Grid) -> dict[str, Any]:
    """Return the fields of `Calibration` that the key `pad_statistics` holds."""
    stored = convert_record(content, StoredPadStatistics, key="pad_statistics")
    has_noise = stored.taxel_noise_counts is not None
    return {
        "force_error_n": None if stored.force_error_n is None else float(stored.force_error_n),
        "drift_counts": float(stored.drift_counts),
        "taxel_noise_counts": decode_pad_values(content, "taxel_noise_counts", grid) if has_noise else None,
    }


def _decode_version_2_keys(content: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of `Calibration` that only a file of version 2 holds."""
    stored = convert_record(content, StoredVersion2Keys)
    return {
        "readout": None if stored.readout is None else ReadoutParams(**msgspec.structs.asdict(stored.readout)),
        "calibrated_pads": PADS if stored.calibrated_pads is None else stored.calibrated_pads,
    }


def _check_power_law_keys(content: Mapping[str, Any], path: str | Path) -> None:
    for key, replacement in POWER_LAW_KEY_REPLACEMENTS.items():
        if key in content:
            message = f"calibration {path}: sensor {content['sensor']} has no key {key!r}; did you mean {replacement}?"
            raise UnknownKeyError(message, key=key, suggestion=replacement)


def _get_sensor_by_name(name: str) -> Sensor:
    if name not in SENSORS:
        raise ValueError(f"sensor must be one of {', '.join(SENSORS)}, got {name!r}")
    return SENSORS[name]


def _compute_volts_per_beta(layout: PadLayout, params: ResponseParams) -> float:
    """Return K / β. A force of 1 N on a taxel of area A gives the response r = (1 / A)^γ."""
    return VOLTS_PER_COUNT / math.prod(layout.pitch_mm) ** params.gamma
