"""The cross-validation folds of the probes, each with its own calibration."""

from dataclasses import dataclass

import numpy as np

from taxel_core.contacts import ContactFamily, Press
from taxel_core.identification import Identification
from taxel_core.identification.tsf85_fit import SHARED_PARAMETERS, FitConfig, FitResult
from taxel_core.identification.tsf85_solver import fit_response_model
from taxel_core.identification.validation import MAX_BETA_ERROR
from taxel_core.layout import PadLayout

FOLD_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class Fold:
    """A split of the presses, with a fit of Eq. 1 to the training presses only."""

    layout: PadLayout
    train_presses: list[Press]
    test_presses: list[Press]
    fit: FitResult

    def compute_response(self, pad_index: int, counts: np.ndarray) -> np.ndarray:
        """Convert baseline-free counts of one pad, shape (..., taxels), to r with this fold's gains."""
        return counts.clip(0) / self.fit.beta[pad_index]


def build_folds(identification: Identification) -> list[Fold]:
    """Split the presses that a calibration used, and fit each fold.

    The split is stratified by contact family and pad. Both presses of a grasp are in the same fold, and whole-pad
    contacts are always training data.

    Returns:
        `FOLD_COUNT` folds. An empty list if any fold has too few presses to determine every β.
    """
    layout = identification.calibration.layout
    shuffled_rows = _shuffle_rows_by_stratum(layout, identification.used)
    has_fitted_shared_parameters = identification.fit.shared_error.any()
    config = FitConfig(free_parameters=SHARED_PARAMETERS if has_fitted_shared_parameters else ())

    folds = []
    for fold_index in range(FOLD_COUNT):
        test_rows = set(shuffled_rows[fold_index::FOLD_COUNT])
        train_presses = [press for press in identification.used if press.row not in test_rows]
        test_presses = [press for press in identification.used if press.row in test_rows]
        if not train_presses or not test_presses:
            return []
        fit = fit_response_model(layout, train_presses, config)
        if not (fit.beta_error < MAX_BETA_ERROR * fit.beta).all():
            return []
        folds.append(Fold(layout=layout, train_presses=train_presses, test_presses=test_presses, fit=fit))
    return folds


def _shuffle_rows_by_stratum(layout: PadLayout, presses: list[Press]) -> list[int]:
    """Return the row numbers of the pokes and bars, sorted by family and pad, in random order within each stratum."""
    rng = np.random.default_rng(0)
    strata = {press.row: (press.contact.get_family(layout), press.pad_index) for press in presses}
    rows = [row for row, (family, _) in strata.items() if family is not ContactFamily.WHOLE_PAD]
    return sorted(rows, key=lambda row: (strata[row], rng.random()))
