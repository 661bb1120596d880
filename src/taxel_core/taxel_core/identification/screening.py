"""Checks that exclude individual presses before a fit, and the estimation of missing positions."""

from collections.abc import Sequence, Sized
from dataclasses import replace

import numpy as np

from taxel_core.calibration import ResponseParams
from taxel_core.contacts import IndenterShape, Press
from taxel_core.errors import SizeLimitError
from taxel_core.indenters import IndenterBatch, locate
from taxel_core.layout import PadLayout

MAX_PRESS_COUNT = 20_000
MAX_TAXEL_FORCE_N = 20.0  # The paper finds that the readings compress above this force.
MIN_FORCE_N = 0.2
MIN_PEAK_COUNTS = 30.0
_TAXEL_FORCE_TOLERANCE_N = 0.05


def check_press_count(presses: Sized) -> None:
    """Raise `SizeLimitError` if there are more than `MAX_PRESS_COUNT` presses."""
    if len(presses) > MAX_PRESS_COUNT:
        raise SizeLimitError(f"{len(presses)} contacts exceed the limit of {MAX_PRESS_COUNT} for one calibration")


def find_weak_press_reason(press: Press, min_peak_counts: float) -> str:
    """Return the rejection reason if the force or the readings of a press are too small or NaN, else ""."""
    if not press.force_n >= MIN_FORCE_N:
        return f"the force of {press.force_n:.2f} N is below the minimum of {MIN_FORCE_N} N"
    if not press.counts.max() >= min_peak_counts:
        return f"no taxel of the {press.contact.pad} pad reached {min_peak_counts:g} counts"
    return ""


def screen_presses(layout: PadLayout, presses: Sequence[Press], params: ResponseParams) -> list[Press]:
    """Prepare presses for a fit of Eq. 1.

    Args:
        layout: The pad layout.
        presses: The presses. Those that already have a `problem` keep it.
        params: The parameters with which missing positions are estimated.

    Returns:
        The presses in the same order. Each has either a `problem` or a position.
    """
    screened = [replace(press, problem=press.problem or _find_reading_rejection_reason(press)) for press in presses]
    screened = _estimate_missing_positions(layout, screened, params)
    return _reject_invalid_loads(layout, screened)


def shift_press(press: Press, shift_mm: np.ndarray) -> Press:
    """Return a copy of `press` with its position shifted by (u, v). An unknown position is treated as the origin."""
    position_mm = np.nan_to_num([press.contact.u_mm, press.contact.v_mm])
    u_mm, v_mm = (position_mm + shift_mm).tolist()
    return replace(press, contact=replace(press.contact, u_mm=u_mm, v_mm=v_mm))


def _find_reading_rejection_reason(press: Press) -> str:
    reason = find_weak_press_reason(press, MIN_PEAK_COUNTS)
    if not reason and press.contact.shape == IndenterShape.SPHERE:
        return "the patch of a sphere depends on the pad's stiffness; spheres only validate the simulated pad"
    return reason


def _estimate_missing_positions(layout: PadLayout, presses: list[Press], params: ResponseParams) -> list[Press]:
    indices = [index for index, press in enumerate(presses) if not press.contact.has_position and not press.problem]
    if not indices:
        return presses
    counts = np.stack([presses[index].counts for index in indices])
    positions_mm = locate([presses[index].contact for index in indices], counts, params, layout)
    located = list(presses)
    for index, position_mm in zip(indices, positions_mm, strict=True):
        located[index] = shift_press(presses[index], position_mm)
    return located


def _reject_invalid_loads(layout: PadLayout, presses: list[Press]) -> list[Press]:
    indices = [index for index, press in enumerate(presses) if not press.problem]
    if not indices:
        return presses
    coverages = IndenterBatch(layout, [presses[index].contact for index in indices]).compute_coverage()
    checked = list(presses)
    for index, coverage in zip(indices, coverages, strict=True):
        checked[index] = replace(presses[index], problem=_find_load_rejection_reason(presses[index], coverage))
    return checked


def _find_load_rejection_reason(press: Press, coverage: np.ndarray) -> str:
    if not coverage.any():
        return "the contact is off the pad"
    max_taxel_force_n = press.force_n * coverage.max() / coverage.sum()
    if max_taxel_force_n > MAX_TAXEL_FORCE_N + _TAXEL_FORCE_TOLERANCE_N:
        return f"the contact puts {max_taxel_force_n:.1f} N on one taxel; the limit is {MAX_TAXEL_FORCE_N:g} N"
    return ""
