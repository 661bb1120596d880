"""Known contacts: the pose and shape of an indenter, the force applied to it, and the resulting pad readings."""

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

import numpy as np

from taxel_core.layout import PADS, PadLayout

BOTH_PADS = "both"
MIN_LENGTH_MM = 0.1
MAX_LENGTH_MM = 1000.0
PAD_STIFFNESS_N_PER_MM = 50.0
_MIN_BAR_ASPECT_RATIO = 3


class IndenterShape(StrEnum):
    """The values of `Contact.shape`."""

    DISK = auto()
    HEXAGON = auto()
    RECTANGLE = auto()
    SPHERE = auto()


FLAT_SHAPES = (IndenterShape.DISK, IndenterShape.HEXAGON, IndenterShape.RECTANGLE)


class ContactFamily(StrEnum):
    """The three families of contacts in the paper's calibration protocol."""

    POKE = "poke"
    BAR = "bar"
    WHOLE_PAD = "whole pad"


@dataclass(frozen=True)
class Contact:
    """The shape and pose of an indenter on a pad, in the pad frame.

    Attributes:
        pad: "left", "right", or "both" for a grasp, which is described in the frame of the left pad.
        shape: A value of `IndenterShape`.
        u_mm: The position of the centre along u. NaN if it is unknown; calibration then estimates it from the readings.
        v_mm: The position of the centre along v. NaN if and only if `u_mm` is NaN.
        angle_deg: The rotation from u towards v.
        width_mm: The diameter of a disk or sphere, the width of a hexagon across the flats, or the extent of a
            rectangle along u at angle 0.
        length_mm: The extent of a rectangle along v at angle 0. Other shapes do not use it.
    """

    pad: str
    shape: str
    u_mm: float
    v_mm: float
    angle_deg: float = 0.0
    width_mm: float = 0.0
    length_mm: float = 0.0

    def __post_init__(self) -> None:
        _check_choice("pad", self.pad, (*PADS, BOTH_PADS))
        _check_choice("shape", self.shape, tuple(IndenterShape))
        _check_length("width_mm", self.width_mm)
        if self.shape == IndenterShape.RECTANGLE:
            _check_length("length_mm", self.length_mm)
        if math.isnan(self.u_mm) != math.isnan(self.v_mm):
            raise ValueError(f"u_mm and v_mm must both be given or both be omitted, got {self.u_mm}, {self.v_mm}")
        if max(abs(self.u_mm), abs(self.v_mm)) > MAX_LENGTH_MM:
            raise ValueError(f"u_mm and v_mm must be within ±{MAX_LENGTH_MM:g} mm, got {self.u_mm}, {self.v_mm}")
        if not math.isfinite(self.angle_deg + self.length_mm):
            raise ValueError(f"angle_deg and length_mm must be finite, got {self.angle_deg}, {self.length_mm}")

    def __str__(self) -> str:
        size = f"{self.width_mm:g}"
        if self.shape == IndenterShape.RECTANGLE:
            size += f" x {self.length_mm:g}"
        text = f"{self.pad}, {size} mm {self.shape}"
        if self.has_position:
            text += f" at ({self.u_mm:.1f}, {self.v_mm:.1f}) mm"
        if self.angle_deg:
            text += f", {self.angle_deg:g}°"
        return text

    @property
    def has_position(self) -> bool:
        """Whether `u_mm` and `v_mm` are known."""
        return not math.isnan(self.u_mm)

    def split_by_pad(self) -> tuple["Contact", ...]:
        """Return one contact per touched pad. The pads face each other, so a grasp is mirrored on the right pad."""
        if self.pad != BOTH_PADS:
            return (self,)
        left = replace(self, pad="left")
        right = replace(self, pad="right", u_mm=-self.u_mm, angle_deg=-self.angle_deg)
        return left, right

    def get_family(self, layout: PadLayout) -> ContactFamily:
        """Classify the contact by its size relative to the pad and by its aspect ratio."""
        length_mm = self.length_mm if self.shape == IndenterShape.RECTANGLE else self.width_mm
        short_side_mm, long_side_mm = sorted((self.width_mm, length_mm))
        if short_side_mm >= min(layout.size_mm):
            return ContactFamily.WHOLE_PAD
        if long_side_mm >= _MIN_BAR_ASPECT_RATIO * short_side_mm:
            return ContactFamily.BAR
        return ContactFamily.POKE


@dataclass(frozen=True, eq=False)
class Trace:
    """The time series of one press from first contact to release, sampled once per policy period.

    Attributes:
        counts: Baseline-free readings, shape (steps, taxels).
        force_n: The normal force, shape (steps,). NaN where it is unknown.
        on_plateau: Whether each step lies on the plateau, shape (steps,).
    """

    counts: np.ndarray
    force_n: np.ndarray
    on_plateau: np.ndarray


@dataclass(frozen=True, eq=False)
class Press:
    """A contact on one pad, with its normal force and its steady-state readings.

    Attributes:
        row: The number of the contact in its table or recording, counted from 1. Both presses of a grasp share it.
        contact: The contact. Its `pad` must be "left" or "right".
        force_n: The normal force. NaN if it is unknown.
        counts: Baseline-free readings, shape (taxels,).
        trace: The time series, if the press comes from a recording.
        problem: The reason for excluding the press from the fit. Empty if the press is usable.
    """

    row: int
    contact: Contact
    force_n: float = math.nan
    counts: np.ndarray = field(default_factory=lambda: np.empty(0))
    trace: Trace | None = None
    problem: str = ""

    def __post_init__(self) -> None:
        _check_choice("pad", self.contact.pad, PADS)

    @property
    def pad_index(self) -> int:
        """0 for the left pad and 1 for the right pad."""
        return PADS.index(self.contact.pad)


@dataclass(frozen=True, eq=False)
class Sweep:
    """One contact on one pad as a time series, which starts unloaded. The force may rise and fall in any order.

    Attributes:
        row: The number of the contact in its table or recording. A `Press` of the same contact has the same number.
        contact: The contact. Its `pad` must be "left" or "right".
        force_n: The normal force, shape (samples,). NaN where it is unknown.
        counts: Baseline-free readings, which may be negative, shape (samples, taxels).
    """

    row: int
    contact: Contact
    force_n: np.ndarray
    counts: np.ndarray

    def __post_init__(self) -> None:
        _check_choice("pad", self.contact.pad, PADS)
        if len(self.force_n) != len(self.counts):
            raise ValueError(f"force_n has {len(self.force_n)} samples, but counts has {len(self.counts)}")

    @property
    def pad_index(self) -> int:
        """0 for the left pad and 1 for the right pad."""
        return PADS.index(self.contact.pad)


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")


def _check_length(name: str, length_mm: float) -> None:
    if not MIN_LENGTH_MM <= length_mm <= MAX_LENGTH_MM:
        raise ValueError(f"{name} must be in [{MIN_LENGTH_MM:g}, {MAX_LENGTH_MM:g}], got {length_mm:g}")
