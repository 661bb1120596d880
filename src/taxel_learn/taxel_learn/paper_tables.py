"""The simulation results in the paper's Tables II to IV, for comparison with Taxel's scores."""

from collections.abc import Mapping
from dataclasses import dataclass

from taxel_learn.training.config import POLICY_TYPES


@dataclass(frozen=True)
class PaperTable:
    """One table of the paper.

    Attributes:
        title: The table's heading.
        task: The name of the shipped task.
        metrics: The task's metrics, one per column.
        rows: The paper's values by mask, reference controller or baseline. None where the paper has no value.
        scale: The factor from a metric to the table's unit.
        digits: The number of decimals to print.
    """

    title: str
    task: str
    metrics: tuple[str, ...]
    rows: Mapping[str, tuple[float | None, ...]]
    scale: float = 1.0
    digits: int = 2

    def get_score_source(self, row: str) -> tuple[str, str]:
        """Return the name of the shipped bundle for a row, and the mask or reference controller to score."""
        if row in POLICY_TYPES:
            return f"{self.task}-{row}", "F"
        return self.task, row


_INSERTION_PERCENT = {
    "none": 52.6,
    "G": 53.4,
    "F": 60.8,
    "C": 57.2,
    "GF": 59.4,
    "GC": 60.4,
    "FC": 58.5,
    "GFC": 61.3,
    "binary": 59.9,
    "cop": 64.3,
    "cop-dr": 42.7,
    "r": 70.1,
    "r-dr": 65.7,
}

TABLES = {
    "II": PaperTable(
        title="Tactile alignment, terminal error",
        task="alignment",
        metrics=("position_mm", "angle_deg", "position_oor_mm", "angle_oor_deg"),
        rows={
            "none": (14.31, 20.35, 13.77, 19.67),
            "G": (0.62, 0.65, 1.06, 1.49),
            "F": (1.83, 1.97, 2.50, 2.74),
            "C": (9.91, 14.25, 9.77, 14.04),
            "GF": (0.69, 0.67, 0.98, 1.23),
            "GC": (0.60, 0.62, 0.94, 1.20),
            "FC": (1.69, 1.80, 2.15, 2.31),
            "GFC": (0.74, 0.65, 1.15, 1.40),
            "taxel-line": (2.20, 3.97, 2.21, 4.46),
        },
    ),
    "III": PaperTable(
        title="Grasp-force regulation, mean absolute error",
        task="grasp-force",
        metrics=("mae_low_n", "mae_high_n"),
        rows={
            "none": (1.61, 3.87),
            "G": (1.66, 2.26),
            "F": (0.95, 1.33),
            "C": (5.48, 6.13),
            "GF": (1.15, 1.50),
            "GC": (1.45, 2.72),
            "FC": (1.03, 1.38),
            "GFC": (1.25, 1.84),
            "true-force": (0.29, 0.37),
        },
    ),
    "IV": PaperTable(
        title="Adversarial peg insertion, success in percent",
        task="insertion",
        metrics=("success", "success_wide"),
        rows={row: (None, percent) for row, percent in _INSERTION_PERCENT.items()},
        scale=100,
        digits=1,
    ),
}
