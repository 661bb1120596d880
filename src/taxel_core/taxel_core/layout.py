"""The positions of the taxels on a pad.

The pad frame has its origin at the pad's centre. u increases with the column and v with the row. Row 0 is at the
fingertip end, and taxel index = columns * row + column.
"""

from dataclasses import dataclass

import numpy as np

PADS = ("left", "right")  # In the order of the pad index.


@dataclass(frozen=True)
class PadLayout:
    """A grid of equal taxels that tile the active area of one pad. The defaults describe a Robotiq TSF-85.

    Attributes:
        rows: Number of taxels along v.
        columns: Number of taxels along u.
        size_mm: Extent of the active area along u and along v.
    """

    rows: int = 7
    columns: int = 4
    size_mm: tuple[float, float] = (25.0, 40.0)

    def __post_init__(self) -> None:
        if self.rows <= 0:
            raise ValueError(f"rows must be positive, got {self.rows}")
        if self.columns <= 0:
            raise ValueError(f"columns must be positive, got {self.columns}")
        if min(self.size_mm) <= 0:
            raise ValueError(f"size_mm must be positive, got {self.size_mm}")

    @property
    def taxel_count(self) -> int:
        """Number of taxels on one pad."""
        return self.rows * self.columns

    @property
    def pitch_mm(self) -> tuple[float, float]:
        """Distance between neighbouring taxels along u and along v."""
        return self.size_mm[0] / self.columns, self.size_mm[1] / self.rows

    def compute_centres_mm(self) -> np.ndarray:
        """Return the (u, v) position of each taxel's centre in index order, shape (taxels, 2)."""
        row, column = np.divmod(np.arange(self.taxel_count), self.columns)
        from_corner_mm = (np.stack([column, row], axis=-1) + 0.5) * self.pitch_mm
        return from_corner_mm - np.divide(self.size_mm, 2)

    def describe_taxel(self, index: int) -> str:
        """Return a label such as "right taxel 5 (row 1, column 1)". `index` runs over both pads, left pad first."""
        pad_index, taxel_index = divmod(index, self.taxel_count)
        row, column = divmod(taxel_index, self.columns)
        return f"{PADS[pad_index]} taxel {taxel_index} (row {row}, column {column})"


TSF85 = PadLayout()
# The FlexiTac sizes assume a pitch of 2 mm.
FLEXITAC = PadLayout(rows=12, columns=32, size_mm=(64.0, 24.0))
FLEXITAC_16 = PadLayout(rows=16, columns=32, size_mm=(64.0, 32.0))
