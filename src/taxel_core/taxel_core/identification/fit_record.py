"""The keys `rejected_rows` and `fit`, which record in a calibration file how it was fitted."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from taxel_core.contacts import Press


def build_fit_record(
    fitted: str,
    forces_n: Collection[float],
    used: Sequence[Press],
    rejected: Sequence[Press],
    metrics: Mapping[str, Any],
) -> dict[str, Any]:
    """Return the content of `Calibration.extra` for a fitted calibration.

    Args:
        fitted: "all", or the key of the gains if the shared parameters were fixed.
        forces_n: The forces that the fit covers.
        used: The presses that the fit used.
        rejected: The presses that were excluded.
        metrics: The model's own error metrics, by stored key.
    """
    return {
        "rejected_rows": sorted({press.row for press in rejected}),
        "fit": {
            "fitted": fitted,
            "contacts_used": len(used),
            "force_range_n": [round(float(min(forces_n)), 2), round(float(max(forces_n)), 2)],
            **metrics,
        },
    }
