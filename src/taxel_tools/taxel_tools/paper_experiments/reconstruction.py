"""Table I of the paper: the error of each model on held-out contacts."""

from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from taxel_core.contacts import ContactFamily, Press
from taxel_core.identification import Identification, compute_rmse_counts
from taxel_core.layout import PADS, PadLayout
from taxel_tools.paper_experiments.models import ABLATIONS, BASELINES, PROPOSED_MODEL_NAME
from taxel_tools.paper_experiments.result import ExperimentResult

_TITLE = "Response reconstruction (Table I)"
_MIN_POSITIONS_PER_TAXEL = 2


class Holdout(StrEnum):
    """What the training set excludes."""

    SPATIAL = "Spatial"  # The positions of the test presses.
    FAMILY = "Family"  # Those positions, and all bars.


_MODELS_BY_HOLDOUT = {Holdout.SPATIAL: BASELINES | ABLATIONS, Holdout.FAMILY: BASELINES}
_PAPER_RMSE_COUNTS = {  # Left / right pad for pokes, then for edges.
    Holdout.SPATIAL: {
        PROPOSED_MODEL_NAME: "18.7 / 18.1, 28.6 / 30.9",
        "MLP encoder": "13.3 / 13.9, 83.5 / 63.6",
        "CNN encoder": "15.1 / 13.9, 75.1 / 52.8",
        "Kernel ridge": "59.0 / 53.8, 140.3 / 119.4",
        "k-NN lookup": "13.7 / 11.0, 142.7 / 122.1",
        "Depth proxy": "49.1 / 49.0, 84.2 / 74.3",
        "No spreading": "22.4 / 25.2, 43.9 / 50.3",
        "Linear response": "23.0 / 37.8, 40.2 / 57.3",
        "Hertz-dome profile": "18.2 / 19.0, 32.5 / 33.8",
    },
    Holdout.FAMILY: {
        PROPOSED_MODEL_NAME: "20.4 / 19.1, 31.4 / 30.8",
        "MLP encoder": "15.0 / 12.3, 92.4 / 73.8",
        "CNN encoder": "17.3 / 11.5, 114.8 / 85.7",
    },
}


class _PressGroup(NamedTuple):
    """The key of the presses among which test positions are selected."""

    family: ContactFamily
    pad: str
    taxel_or_angle_deg: int  # The nearest taxel of a poke, or the angle of any other contact.


_PressesByPosition = dict[tuple[float, float], list[Press]]


def run_reconstruction(identification: Identification) -> ExperimentResult:
    """Fit each model to each training set, and report its median RMSE on the test presses."""
    layout = identification.calibration.layout
    train_sets, test_presses = split_presses(layout, identification.used)
    trained_pads = {press.pad_index for press in train_sets[Holdout.FAMILY]}
    if not test_presses or len(trained_pads) < len(PADS):
        requirement = f"bars, or pokes at {_MIN_POSITIONS_PER_TAXEL} or more positions on a taxel"
        return ExperimentResult(_TITLE, f"Not run: it requires {requirement}.")

    rows = []
    for holdout, models in _MODELS_BY_HOLDOUT.items():
        for model_name, predict in models.items():
            rmse_counts = compute_rmse_counts(test_presses, predict(layout, train_sets[holdout], test_presses))
            poke_cell = _format_median_rmse_by_pad(layout, test_presses, rmse_counts, ContactFamily.POKE)
            bar_cell = _format_median_rmse_by_pad(layout, test_presses, rmse_counts, ContactFamily.BAR)
            paper_cell = _PAPER_RMSE_COUNTS[holdout].get(model_name, "")
            rows.append((holdout.value, model_name, poke_cell, bar_cell, paper_cell))
    return ExperimentResult(
        title=_TITLE,
        description=(
            f"The median RMSE per contact in counts, left / right pad, on {len(test_presses)} contacts at held-out "
            "positions: one position per taxel, and every second position of the bar. The family holdout also "
            "excludes all bars from training."
        ),
        header=("Holdout", "Model", "Pokes", "Edges", "Paper"),
        rows=rows,
    )


def split_presses(layout: PadLayout, presses: Sequence[Press]) -> tuple[dict[Holdout, list[Press]], list[Press]]:
    """Return the training set of each holdout, and their common test set. Presses at one position are never split."""
    rng = np.random.default_rng(0)
    test_presses = []
    for group, presses_by_position in _group_presses(layout, presses).items():
        positions = sorted(presses_by_position)
        if group.family is ContactFamily.BAR:
            for position in positions[1::2]:
                test_presses += presses_by_position[position]
        elif group.family is ContactFamily.POKE and len(positions) >= _MIN_POSITIONS_PER_TAXEL:
            test_presses += presses_by_position[positions[rng.integers(len(positions))]]

    held_out_presses = set(test_presses)
    spatial_train_set = [press for press in presses if press not in held_out_presses]
    family_train_set = [
        press for press in spatial_train_set if press.contact.get_family(layout) is not ContactFamily.BAR
    ]
    return {Holdout.SPATIAL: spatial_train_set, Holdout.FAMILY: family_train_set}, test_presses


def _group_presses(layout: PadLayout, presses: Sequence[Press]) -> dict[_PressGroup, _PressesByPosition]:
    """Group the presses, and within each group collect those whose positions are equal when rounded to 0.1 mm."""
    groups: defaultdict[_PressGroup, _PressesByPosition] = defaultdict(dict)
    for press in presses:
        contact = press.contact
        family = contact.get_family(layout)
        if family is ContactFamily.POKE:
            distances_mm = np.linalg.norm(layout.compute_centres_mm() - (contact.u_mm, contact.v_mm), axis=1)
            group = _PressGroup(family, contact.pad, int(distances_mm.argmin()))
        else:
            group = _PressGroup(family, contact.pad, round(contact.angle_deg) % 180)
        position_mm = (round(contact.u_mm, 1), round(contact.v_mm, 1))
        groups[group].setdefault(position_mm, []).append(press)
    return groups


def _format_median_rmse_by_pad(
    layout: PadLayout, presses: Sequence[Press], rmse_counts: np.ndarray, family: ContactFamily
) -> str:
    """Return the median RMSE of one family's presses as "left / right"."""
    cells = []
    for pad in PADS:
        is_selected = [press.contact.pad == pad and press.contact.get_family(layout) is family for press in presses]
        cells.append(f"{np.median(rmse_counts[is_selected]):.1f}" if any(is_selected) else "none")
    return " / ".join(cells)
