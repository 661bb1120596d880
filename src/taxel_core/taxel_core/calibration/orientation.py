"""The mapping from a device's finger ids and taxel order to the pad frames."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from taxel_core.calibration.file_format import StoredOrientation
from taxel_core.io.decoding import convert_record
from taxel_core.layout import PadLayout


@dataclass(frozen=True)
class Orientation:
    """How the pads are mounted, relative to the order in which the device reports their taxels.

    Attributes:
        left_finger: The device's finger id of the left pad, 0 or 1.
        flip_rows: Whether the device reports the rows in reverse order, for the left and the right pad.
        flip_columns: Whether the device reports the columns in reverse order, for the left and the right pad.
    """

    left_finger: int = 0
    flip_rows: tuple[bool, bool] = (False, False)
    flip_columns: tuple[bool, bool] = (False, False)

    def __post_init__(self) -> None:
        if self.left_finger not in (0, 1):
            raise ValueError(f"orientation.left_finger must be 0 or 1, got {self.left_finger!r}")
        _check_flips("flip_rows", self.flip_rows)
        _check_flips("flip_columns", self.flip_columns)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any] | None) -> Self:
        """Decode the key `orientation` of a calibration file. Raises `ValueError` if it is invalid."""
        stored = convert_record(values or {}, StoredOrientation, key="orientation", strict=True)
        return cls(left_finger=stored.left_finger, flip_rows=stored.flip_rows, flip_columns=stored.flip_columns)

    @property
    def finger_ids(self) -> tuple[int, int]:
        """The device's finger ids of the left and the right pad."""
        return self.left_finger, 1 - self.left_finger

    def compute_device_indices(self, layout: PadLayout, pad_count: int = 2) -> np.ndarray:
        """Return the index of each taxel in the device's order, left pad first. A single pad is the left pad.

        `device_counts[indices]` is in pad-frame order.
        """
        device_indices = np.arange(2 * layout.taxel_count).reshape(2, layout.rows, layout.columns)
        finger_ids = self.finger_ids if pad_count == 2 else (0,)
        indices_by_pad = []
        for pad_index, finger_id in enumerate(finger_ids):
            row_step = -1 if self.flip_rows[pad_index] else 1
            column_step = -1 if self.flip_columns[pad_index] else 1
            indices_by_pad.append(device_indices[finger_id, ::row_step, ::column_step])
        return np.ravel(indices_by_pad)

    def compute_indices_in(self, other: "Orientation", layout: PadLayout, pad_count: int = 2) -> np.ndarray:
        """Return the index that each taxel has under the orientation `other`.

        `values_under_other[indices]` is in the order of this orientation.
        """
        other_index_by_device_index = np.argsort(other.compute_device_indices(layout, pad_count))
        return other_index_by_device_index[self.compute_device_indices(layout, pad_count)]


def _check_flips(name: str, flips: object) -> None:
    if not isinstance(flips, tuple) or [type(flip) for flip in flips] != [bool, bool]:
        raise ValueError(f"orientation.{name} must be two booleans (left, right), got {flips!r}")
