"""The parameters of the readout model."""

import math
from dataclasses import dataclass
from itertools import pairwise

MAX_HYSTERESIS_WEIGHT = 0.95  # For the sum of the weights. At 1, the signal would not return to zero.
MAX_CROSSTALK = 0.5
_MAX_TABLE_LENGTH = 64

Table = tuple[tuple[float, float], ...]  # (x, y) points, between which y is interpolated linearly.


@dataclass(frozen=True)
class ReadoutParams:
    """The parameters that all taxels share, in the order in which the inverse applies them. The default is no effect.

    A curve starts at the origin and keeps its last slope beyond its last point.

    Attributes:
        crosstalk: The fraction of the pad's mean signal that each taxel loses.
        hysteresis: (ratio, weight) of each play operator; see `taxel_core.readout.hysteresis`.
        taxel_curve: (signal, corrected signal) of one taxel.
        contact_curve: (level, corrected level) of a pad's contact, where the level is the sum of its signals over at
            most four taxels. This curve and `taxel_curve` describe the toe and the compression.
        spread_gains: (effective number of loaded taxels, gain). The gain is constant beyond the first and last point.
    """

    crosstalk: float = 0.0
    hysteresis: Table = ()
    taxel_curve: Table = ()
    contact_curve: Table = ()
    spread_gains: Table = ()

    def __post_init__(self) -> None:
        if not 0 <= self.crosstalk <= MAX_CROSSTALK:
            raise ValueError(f"crosstalk must be in [0, {MAX_CROSSTALK}], got {self.crosstalk}")
        for name in ("hysteresis", "taxel_curve", "contact_curve", "spread_gains"):
            _check_table(name, getattr(self, name))
        self._check_hysteresis()
        for name in ("taxel_curve", "contact_curve"):
            curve = getattr(self, name)
            _check_increasing(f"the inputs of {name}", [x for x, _ in curve])
            _check_increasing(f"the outputs of {name}", [y for _, y in curve])
        _check_increasing("the taxel counts of spread_gains", [taxel_count for taxel_count, _ in self.spread_gains])
        if not all(gain > 0 for _, gain in self.spread_gains):
            raise ValueError(f"the gains of spread_gains must be positive, got {self.spread_gains}")

    def _check_hysteresis(self) -> None:
        for ratio, weight in self.hysteresis:
            if ratio <= 1 or weight < 0:
                raise ValueError(f"hysteresis needs a ratio above 1 and a weight of 0 or more, got {ratio}, {weight}")
        total_weight = sum(weight for _, weight in self.hysteresis)
        if total_weight > MAX_HYSTERESIS_WEIGHT:
            raise ValueError(f"the hysteresis weights must sum to at most {MAX_HYSTERESIS_WEIGHT}, got {total_weight}")


def _check_table(name: str, table: Table) -> None:
    if len(table) > _MAX_TABLE_LENGTH:
        raise ValueError(f"{name} must have at most {_MAX_TABLE_LENGTH} points, got {len(table)}")
    if not all(math.isfinite(x + y) for x, y in table):
        raise ValueError(f"{name} must be finite, got {table}")


def _check_increasing(description: str, values: list[float]) -> None:
    if not all(previous < value for previous, value in pairwise([0.0, *values])):
        raise ValueError(f"{description} must be positive and increasing, got {values}")
