"""The gripper and arm dynamics of one robot, as measured by `taxel identify`, and their YAML file."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import msgspec
import yaml

from taxel_core.errors import FileFormatError, InvalidArgumentError, UnsupportedVersionError
from taxel_core.faults import Fault, FaultCode
from taxel_core.io.files import write_text
from taxel_core.io.yaml_files import YamlFile

FORMAT_VERSION = 1
_VALID_RANGES = {
    "gripper_latency_s": (0.0, 0.45),
    "gripper_dead_band_ticks": (0, 5),
    "gripper_stroke_scale": (0.8, 1.2),
    "arm_latency_s": (0.0, 0.2),
}
# The ranges that training samples from if no measured dynamics are given.
NOMINAL_RANGES = {
    "gripper_latency_s": (0.08, 0.14),
    "gripper_dead_band_ticks": (0, 0),
    "gripper_stroke_scale": (0.97, 1.03),
    "arm_latency_s": (0.022, 0.046),
}
_NOMINAL_VALUES = {
    "gripper_latency_s": 0.1,
    "gripper_dead_band_ticks": 0,
    "gripper_stroke_scale": 1.0,
    "arm_latency_s": 0.034,
}


class _StoredDynamics(msgspec.Struct, forbid_unknown_fields=True):
    """The keys of a dynamics file."""

    format_version: int
    gripper_latency_s: int | float | None = None
    gripper_dead_band_ticks: int | float | None = None
    gripper_stroke_scale: int | float | None = None
    arm_latency_s: int | float | None = None


@dataclass(frozen=True)
class Dynamics:
    """The measured dynamics of a robot. A parameter that has not been measured is None.

    Attributes:
        gripper_latency_s: The delay between a position command and the motion of the fingers.
        gripper_dead_band_ticks: The largest position error for which the fingers do not move.
        gripper_stroke_scale: The actual width of one tick divided by the width in the linkage model.
        arm_latency_s: The delay of the hand's pose relative to the commanded pose.
    """

    gripper_latency_s: float | None = None
    gripper_dead_band_ticks: float | None = None
    gripper_stroke_scale: float | None = None
    arm_latency_s: float | None = None

    def __post_init__(self) -> None:
        for name, value in self.get_measured_values().items():
            minimum, maximum = _VALID_RANGES[name]
            if type(value) not in (int, float) or not minimum <= value <= maximum:
                raise InvalidArgumentError(f"{name} must be a number in [{minimum:g}, {maximum:g}], got {value!r}")

    @classmethod
    def load(cls, path: str | Path | None) -> Self:
        """Read a dynamics file. If `path` is empty or None, return dynamics without measured values.

        Raises:
            UnsupportedVersionError: If `format_version` is missing or unsupported.
            FileFormatError: If a key is unknown or a value is invalid.
        """
        if not path:
            return cls()
        file = YamlFile(Path(path).expanduser())
        version = file.get_text("format_version")
        if version != str(FORMAT_VERSION):
            raise UnsupportedVersionError(
                f"{path}: format_version must be {FORMAT_VERSION}, got {version!r}; "
                "specify a file written by `taxel identify`"
            )
        stored = file.decode(_StoredDynamics)
        try:
            return cls(**{name: getattr(stored, name) for name in _VALID_RANGES})
        except InvalidArgumentError as error:
            raise FileFormatError(f"{path}: {error}") from error

    def save(self, path: Path) -> None:
        """Write the measured values to a dynamics file, replacing any existing file."""
        content = {"format_version": FORMAT_VERSION, **self.get_measured_values()}
        write_text(path, yaml.safe_dump(content, sort_keys=False), overwrite=True)

    def get_measured_values(self) -> dict[str, float]:
        """Return the parameters that have been measured, by name."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def get_offset_from_nominal(self, name: str) -> float:
        """Return the measured value of a parameter minus its nominal value, or zero if it has not been measured."""
        nominal_value = _NOMINAL_VALUES[name]
        return self.get_measured_values().get(name, nominal_value) - nominal_value

    def get_training_ranges(self, part: str) -> dict[str, tuple[float, float]]:
        """Return the nominal ranges of the parameters of `part` ("gripper" or "arm"), shifted by their offsets."""
        ranges = {}
        for name, (minimum, maximum) in NOMINAL_RANGES.items():
            if name.startswith(part):
                offset = self.get_offset_from_nominal(name)
                ranges[name] = (max(0.0, round(minimum + offset, 6)), round(maximum + offset, 6))
        return ranges

    def find_out_of_distribution_fault(self, part: str, trained_ranges: Mapping[str, Sequence[float]]) -> Fault | None:
        """Return a fault if a measured parameter is outside the range that a policy was trained on.

        Args:
            part: The device that the policy commands, "gripper" or "arm".
            trained_ranges: The policy's (minimum, maximum) by parameter name. A missing range is the nominal one.
        """
        for name, value in self.get_measured_values().items():
            minimum, maximum = trained_ranges.get(name, NOMINAL_RANGES[name])
            if name.startswith(part) and not minimum <= value <= maximum:
                return Fault(
                    FaultCode.OUT_OF_DISTRIBUTION,
                    f"this robot's {name} is {value:g}, outside the policy's trained range "
                    f"[{minimum:g}, {maximum:g}]; train a policy for this robot with --dynamics FILE",
                )
        return None


NOMINAL_DYNAMICS = Dynamics()
