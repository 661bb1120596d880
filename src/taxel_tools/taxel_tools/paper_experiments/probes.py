"""The probes of section V-C, which recover a contact's position, force and temporal change from the response r."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from taxel_core.contacts import ContactFamily, Press, Trace
from taxel_core.force import ForceEstimator
from taxel_core.identification import Identification
from taxel_core.indenters import locate
from taxel_core.layout import TSF85
from taxel_core.representations import NOISE_FLOOR_SIGMAS, contact_change
from taxel_tools.paper_experiments.cross_validation import Fold
from taxel_tools.paper_experiments.regressors import train_network
from taxel_tools.paper_experiments.result import ExperimentResult

_NO_FOLDS_DESCRIPTION = "Not run: cross-validation requires several contacts on every taxel."
_CENTROID_THRESHOLD = 0.05  # The centroid ignores taxels below this fraction of the peak response.

_PAPER_FORCE_RMSE_BY_RANGE_N = {(0.5, 15.0): "1.7 to 1.9", (0.5, 80.0): "3.03 ± 0.57"}
_DECODER_INPUT_SCALE = 3
_DECODER_OUTPUT_SCALE_N = 20.0
_DECODER_HIDDEN_SIZE = 32
_DECODER_STEP_COUNT = 300

_LEVEL_BIN_EDGES_COUNTS = (10, 30, 100, 300, 1000, 10000)
_MIN_PLATEAU_STEP_COUNT = 4
_MIN_LEVEL_SIGMAS = NOISE_FLOOR_SIGMAS + 2  # Keeps the samples of a taxel above the noise floor, where C is zero.


class _ForceDecoder(nn.Module):
    """A GRU that estimates the force from a sequence of responses.

    It sorts the taxels by value, so that training contacts at one position generalize to all others.
    """

    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(TSF85.taxel_count, _DECODER_HIDDEN_SIZE, batch_first=True)
        self.head = nn.Linear(_DECODER_HIDDEN_SIZE, 1)

    def forward(self, response: Tensor) -> Tensor:
        """Map responses, shape (presses, steps, taxels), to scaled forces, shape (presses, steps)."""
        features, _ = self.gru(_DECODER_INPUT_SCALE * response.sort(dim=-1).values)
        return self.head(features).squeeze(-1)


class _ForceEstimates(NamedTuple):
    """The forces on the test presses of one fold, each with shape (presses, steps)."""

    true_n: np.ndarray
    decoder_n: np.ndarray
    closed_form_n: np.ndarray


def run_geometry_probe(folds: Sequence[Fold]) -> ExperimentResult:
    """Measure the position error of a matched filter and of the response centroid on held-out pokes."""
    title = "Contact geometry (G)"
    median_errors_mm = []
    for fold in folds:
        pokes = [press for press in fold.test_presses if press.contact.get_family(fold.layout) is ContactFamily.POKE]
        if pokes:
            median_errors_mm.append(_compute_median_position_errors_mm(fold, pokes))
    if not median_errors_mm:
        return ExperimentResult(title, _NO_FOLDS_DESCRIPTION)

    matched_filter_errors_mm, centroid_errors_mm = np.transpose(median_errors_mm)
    return ExperimentResult(
        title=title,
        description=(
            "The distance between a held-out poke's estimated and stated position: the mean and standard deviation of "
            f"the medians of {len(median_errors_mm)} folds, each with its own calibration. It includes the error in "
            "positioning the indenter, and is not meaningful for unlabelled pokes."
        ),
        header=("Probe", "Error (mm)", "Paper"),
        rows=[
            ("Matched filter", _format_mean_and_std(matched_filter_errors_mm), "0.48 ± 0.20"),
            ("Response centroid", _format_mean_and_std(centroid_errors_mm), "0.54 ± 0.08"),
        ],
    )


def run_force_probe(folds: Sequence[Fold]) -> ExperimentResult:
    """Measure the force error of a learned decoder and of `ForceEstimator` on held-out presses."""
    title = "Force distribution (F)"
    if not folds:
        return ExperimentResult(title, _NO_FOLDS_DESCRIPTION)
    fold_estimates = [_estimate_forces(fold) for fold in folds]

    rows = []
    for (min_force_n, max_force_n), paper_rmse in _PAPER_FORCE_RMSE_BY_RANGE_N.items():
        decoder_rmses_n = []
        closed_form_rmses_n = []
        for true_n, decoder_n, closed_form_n in fold_estimates:
            in_range = (true_n >= min_force_n) & (true_n <= max_force_n)
            if in_range.any():
                decoder_rmses_n.append(_compute_rms((decoder_n - true_n)[in_range]))
                closed_form_rmses_n.append(_compute_rms((closed_form_n - true_n)[in_range]))
        if decoder_rmses_n:
            rmse_cells = (_format_mean_and_std(decoder_rmses_n), _format_mean_and_std(closed_form_rmses_n))
            rows.append((f"{min_force_n:g} to {max_force_n:g} N", *rmse_cells, paper_rmse))

    if folds[0].test_presses[0].trace:
        sampling = "sampled at 10 Hz from first contact to release"
    else:
        sampling = "with one sample per contact, because a contact table has no time series"
    return ExperimentResult(
        title=title,
        description=(
            f"The RMSE in newtons on held-out contacts, {sampling}. Taxel's estimate is the force that the wrench "
            "topics publish."
        ),
        header=("Range", "Recurrent decoder", "Taxel's estimate", "Paper's decoder"),
        rows=rows,
    )


def run_change_probe(identification: Identification) -> ExperimentResult:
    """Compare the magnitude of C on plateaus with the magnitude that the sensor noise alone predicts."""
    title = "Temporal contact change (C)"
    noise_counts = identification.calibration.noise_counts
    traces = [press.trace for press in identification.used if press.trace]
    plateaus = [trace.counts[trace.on_plateau].clip(0) for trace in traces]
    samples = [
        _compute_change_ratios(counts, noise_counts) for counts in plateaus if len(counts) >= _MIN_PLATEAU_STEP_COUNT
    ]
    if not samples:
        return ExperimentResult(title, "Not run: it requires a recording, because a contact table has no time series.")

    levels_counts, variance_ratios = np.concatenate(samples).T
    rows = []
    for min_counts, max_counts in pairwise(_LEVEL_BIN_EDGES_COUNTS):
        in_bin = (levels_counts >= min_counts) & (levels_counts < max_counts)
        if in_bin.any():
            std_ratio = np.sqrt(variance_ratios[in_bin].mean())
            rows.append((f"{min_counts} to {max_counts}", str(in_bin.sum()), f"{std_ratio:.2f}"))
    return ExperimentResult(
        title=title,
        description=(
            f"The standard deviation of C on {len(samples)} plateaus, divided by the value predicted from the noise of "
            "the unloaded pads. A ratio near 1 means that a steady contact changes only by noise; hand tremor "
            "increases it. The paper reports 0.85 to 0.93."
        ),
        header=("Level (counts)", "Taxel plateaus", "Observed / predicted"),
        rows=rows,
    )


def _compute_median_position_errors_mm(fold: Fold, pokes: Sequence[Press]) -> np.ndarray:
    """Return the median error of the matched filter and of the centroid, shape (2,)."""
    response = np.stack([fold.compute_response(press.pad_index, press.counts) for press in pokes])
    matched_filter_mm = locate([press.contact for press in pokes], response, fold.fit.params, fold.layout)
    weights = response * (response > _CENTROID_THRESHOLD * response.max(axis=1, keepdims=True))
    centroids_mm = weights @ fold.layout.compute_centres_mm() / weights.sum(axis=1, keepdims=True)
    stated_mm = np.array([(press.contact.u_mm, press.contact.v_mm) for press in pokes])
    errors_mm = np.linalg.norm(np.stack([matched_filter_mm, centroids_mm]) - stated_mm, axis=-1)
    return np.median(errors_mm, axis=1)


def _estimate_forces(fold: Fold) -> _ForceEstimates:
    train_responses, train_forces_n = _build_sequences(fold, fold.train_presses)
    train_targets = train_forces_n / _DECODER_OUTPUT_SCALE_N
    decoder = train_network(_ForceDecoder, train_responses, train_targets, _DECODER_STEP_COUNT)
    test_responses, test_forces_n = _build_sequences(fold, fold.test_presses)
    return _ForceEstimates(
        true_n=test_forces_n.numpy(),
        decoder_n=decoder(test_responses).numpy() * _DECODER_OUTPUT_SCALE_N,
        closed_form_n=ForceEstimator(fold.layout, fold.fit.params).force_n(test_responses.numpy()),
    )


def _build_sequences(fold: Fold, presses: Sequence[Press]) -> tuple[Tensor, Tensor]:
    """Return the responses, shape (presses, steps, taxels), and the forces, shape (presses, steps), padded with NaN."""
    responses = []
    forces_n = []
    for press in presses:
        trace = press.trace or _create_single_step_trace(press)
        responses.append(torch.tensor(fold.compute_response(press.pad_index, trace.counts)))
        forces_n.append(torch.tensor(trace.force_n))
    padded_responses = pad_sequence(responses, batch_first=True)
    padded_forces_n = pad_sequence(forces_n, batch_first=True, padding_value=np.nan)
    return padded_responses.float(), padded_forces_n.float()


def _create_single_step_trace(press: Press) -> Trace:
    return Trace(counts=press.counts[None], force_n=np.array([press.force_n]), on_plateau=np.ones(1, bool))


def _compute_change_ratios(plateau_counts: np.ndarray, noise_counts: float) -> np.ndarray:
    """Compare the variance of C on one plateau with the variance due to noise.

    For a constant level L and the noise σ, C = (a - b) / (a + b + 1) has the standard deviation √2 σ / (2L + 1).

    Args:
        plateau_counts: Baseline-free counts, shape (steps, taxels).
        noise_counts: σ.

    Returns:
        L and the ratio of the variances for each loaded taxel, shape (loaded taxels, 2).
    """
    levels_counts = plateau_counts.mean(axis=0)
    expected_std = np.sqrt(2) * noise_counts / (2 * levels_counts + 1)
    change = contact_change(plateau_counts[1:], plateau_counts[:-1], noise_counts)
    variance_ratios = np.mean(change**2, axis=0) / expected_std**2
    is_loaded = levels_counts > _MIN_LEVEL_SIGMAS * noise_counts
    return np.column_stack([levels_counts, variance_ratios])[is_loaded]


def _compute_rms(values: np.ndarray) -> float:
    return np.sqrt(np.mean(values**2))


def _format_mean_and_std(values: Sequence[float] | np.ndarray) -> str:
    return f"{np.mean(values):.2f} ± {np.std(values):.2f}"
