"""The sweeps that the arm performs on each pad."""

from dataclasses import dataclass
from itertools import cycle

import numpy as np

from taxel_core.calibration.probe import BAR, FACE, TIP, ProbeIndenter
from taxel_core.layout import TSF85

DEFAULT_MAX_FORCE_N = 25.0
# A lower force leaves the exponent γ poorly determined. A higher one exceeds the travel of the arm's admittance.
MAX_FORCE_RANGE_N = (10.0, 30.0)

# The ends of the force ramps, as fractions of the maximum force. Unloading from several peaks, and reloading after a
# partial unloading, determine the hysteresis.
_FULL_SWEEP = (1.0,)
_TIP_PROFILES = (_FULL_SWEEP, (0.5,), (0.75,))
_PARTIAL_PROFILES = ((0.9, 0.3, 0.6), (0.5, 0.15, 0.9))
_PARTIAL_INTERVAL = 8  # Every eighth sweep of the tip has a partial unloading.
# Positions between taxels determine σ. They are (column, row) indices.
_OFF_CENTRE_INDICES = ((0.5, 0), (2, 0.5), (2.5, 1.5), (0.7, 2.3), (1.5, 3), (2.3, 3.7), (0.5, 4.5), (2, 5.5))
# Large contacts determine η. The two faces at the ends and the one in the middle cover nearly every taxel.
_BAR_V_MM = (-14.3, 0.0, 11.4)
_FACE_V_MM = (12.0, 0.0, -12.0)


@dataclass(frozen=True)
class PlannedSweep:
    """One press from unloaded to unloaded.

    Attributes:
        indenter: The part of the probe.
        position_mm: The (u, v) of its centre on the pad.
        forces_n: The ends of the consecutive force ramps. A last ramp to zero follows them.
    """

    indenter: ProbeIndenter
    position_mm: tuple[float, float]
    forces_n: tuple[float, ...]


def to_position_mm(column: float, row: float) -> tuple[float, float]:
    """Convert fractional taxel indices to (u, v) on a TSF-85."""
    u_mm, v_mm = (np.array([column, row]) + 0.5) * TSF85.pitch_mm - np.divide(TSF85.size_mm, 2)
    return float(u_mm), float(v_mm)


def plan_sweeps(max_force_n: float = DEFAULT_MAX_FORCE_N) -> list[PlannedSweep]:
    """Return the sweeps of one pad, in an order that keeps the moves between them short."""

    def plan_sweep(indenter: ProbeIndenter, position_mm: tuple[float, float], profile: tuple[float, ...]) -> None:
        sweeps.append(PlannedSweep(indenter, position_mm, tuple(max_force_n * fraction for fraction in profile)))

    def get_serpentine_key(indices: tuple[float, float]) -> tuple[int, float]:
        column, row = indices
        return int(row), -column if int(row) % 2 else column

    sweeps: list[PlannedSweep] = []
    centre_indices = [(column, row) for row in range(TSF85.rows) for column in range(TSF85.columns)]
    tip_profiles = cycle(_TIP_PROFILES)
    partial_profiles = cycle(_PARTIAL_PROFILES)
    for number, indices in enumerate(sorted([*centre_indices, *_OFF_CENTRE_INDICES], key=get_serpentine_key), 1):
        profiles = tip_profiles if number % _PARTIAL_INTERVAL else partial_profiles
        plan_sweep(TIP, to_position_mm(*indices), next(profiles))
    for indenter, positions_v_mm in ((FACE, _FACE_V_MM), (BAR, _BAR_V_MM)):
        for v_mm in positions_v_mm:
            plan_sweep(indenter, (0.0, v_mm), _FULL_SWEEP if v_mm else next(partial_profiles))
    return sweeps
