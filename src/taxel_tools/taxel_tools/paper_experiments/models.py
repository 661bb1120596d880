"""The models of Table I. Each is fitted to training presses and predicts the counts of test presses."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from taxel_core.calibration import ResponseParams
from taxel_core.contacts import PAD_STIFFNESS_N_PER_MM, Press
from taxel_core.identification.tsf85_fit import FitConfig
from taxel_core.identification.tsf85_solver import fit_response_model, solve_beta
from taxel_core.indenters import IndenterBatch, build_indenter_model
from taxel_core.layout import PadLayout
from taxel_core.patches import shape_patch
from taxel_tools.paper_experiments import regressors
from taxel_tools.paper_experiments.regressors import PIXELS_PER_TAXEL, Regressor

# Takes the layout, the training presses and the test presses. Returns counts, shape (test presses, taxels).
CountsPredictor = Callable[[PadLayout, Sequence[Press], Sequence[Press]], np.ndarray]

MAX_REGRESSOR_PRESS_COUNT = 1000  # Per pad. The cost of kernel ridge regression grows with its cube.
_DOME_LAYER_COUNT = 6


def predict_with_response_model(
    config: FitConfig, layout: PadLayout, train_presses: Sequence[Press], test_presses: Sequence[Press]
) -> np.ndarray:
    """Fit Eq. 1, or the ablation that `config` describes, and return β r(1 N) F^γ for each test press."""
    fit = fit_response_model(layout, train_presses, config)
    model = build_indenter_model(layout, fit.params, config.nodes_per_taxel)
    indenters = IndenterBatch(layout, [press.contact for press in test_presses], rasterize=config.rasterize)
    unit_response = indenters.map_patches(model.compute_unit_response)
    return fit.beta[_get_pad_indices(test_presses)] * unit_response * _get_forces_n(test_presses) ** fit.params.gamma


def predict_with_depth_proxy(
    layout: PadLayout, train_presses: Sequence[Press], test_presses: Sequence[Press]
) -> np.ndarray:
    """Predict counts that are proportional to each taxel's mean penetration depth, with one fitted gain per taxel."""
    train_counts = np.stack([press.counts for press in train_presses])
    train_depths_mm = _compute_mean_depths_mm(layout, train_presses)
    gains = solve_beta(train_depths_mm, train_counts, _get_pad_indices(train_presses), np.ones(1))
    return gains[_get_pad_indices(test_presses)] * _compute_mean_depths_mm(layout, test_presses)


def predict_with_regressor(
    regressor: Regressor, layout: PadLayout, train_presses: Sequence[Press], test_presses: Sequence[Press]
) -> np.ndarray:
    """Fit one regressor per pad, from the image of √pressure to the counts."""
    train_images = _render_pressure_images(layout, train_presses)
    test_images = _render_pressure_images(layout, test_presses)
    train_counts = np.stack([press.counts for press in train_presses])
    scale_counts = train_counts.std()
    train_pad_indices = _get_pad_indices(train_presses)
    test_pad_indices = _get_pad_indices(test_presses)

    predicted_counts = np.zeros((len(test_presses), layout.taxel_count))
    for pad_index in np.unique(test_pad_indices):
        train_indices = np.flatnonzero(train_pad_indices == pad_index)
        train_indices = np.random.default_rng(0).permutation(train_indices)[:MAX_REGRESSOR_PRESS_COUNT]
        on_pad = test_pad_indices == pad_index
        targets = train_counts[train_indices] / scale_counts
        predicted_counts[on_pad] = regressor(train_images[train_indices], targets, test_images[on_pad]) * scale_counts
    return predicted_counts


def rasterize_dome(layout: PadLayout, shape: str, centre_mm: Tensor, angle_rad: Tensor, size_mm: Tensor) -> Tensor:
    """Rasterize the Hertzian pressure profile √(1 - ρ²), where ρ is 0 at the centre and 1 at the rim.

    The profile is the mean of several scaled flat patches. The arguments and the result are those of `shape_patch`.
    """
    heights = (torch.arange(_DOME_LAYER_COUNT) + 0.5) / _DOME_LAYER_COUNT
    scales = (1 - heights**2).sqrt()
    layers = [shape_patch(layout, shape, centre_mm, angle_rad, size_mm * scale) for scale in scales]
    return torch.stack(layers).mean(dim=0)


def _compute_mean_depths_mm(layout: PadLayout, presses: Sequence[Press]) -> np.ndarray:
    """Return the mean over each taxel of the penetration depth, which is F/k inside the patch and 0 outside."""
    coverage = IndenterBatch(layout, [press.contact for press in presses]).compute_coverage()
    return coverage * _get_forces_n(presses) / PAD_STIFFNESS_N_PER_MM


def _render_pressure_images(layout: PadLayout, presses: Sequence[Press]) -> np.ndarray:
    """Return the square root of the force on each pixel, shape (presses, 1, height, width)."""
    image_layout = replace(layout, rows=layout.rows * PIXELS_PER_TAXEL, columns=layout.columns * PIXELS_PER_TAXEL)
    coverage = IndenterBatch(image_layout, [press.contact for press in presses]).compute_coverage()
    pixel_forces_n = coverage / coverage.sum(axis=1, keepdims=True) * _get_forces_n(presses)
    return np.sqrt(pixel_forces_n).reshape(-1, 1, image_layout.rows, image_layout.columns)


def _get_pad_indices(presses: Sequence[Press]) -> np.ndarray:
    return np.array([press.pad_index for press in presses])


def _get_forces_n(presses: Sequence[Press]) -> np.ndarray:
    """Return the forces with shape (presses, 1)."""
    return np.array([[press.force_n] for press in presses])


PROPOSED_MODEL_NAME = "Proposed r"
BASELINES: dict[str, CountsPredictor] = {
    PROPOSED_MODEL_NAME: partial(predict_with_response_model, FitConfig()),
    "MLP encoder": partial(predict_with_regressor, regressors.predict_with_mlp),
    "CNN encoder": partial(predict_with_regressor, regressors.predict_with_cnn),
    "Kernel ridge": partial(predict_with_regressor, regressors.predict_with_kernel_ridge),
    "k-NN lookup": partial(predict_with_regressor, regressors.predict_with_neighbours),
    "Depth proxy": predict_with_depth_proxy,
}
_NO_SPREADING_CONFIG = FitConfig(
    initial_params=ResponseParams(sigma_mm=(0.05, 0.05)), free_parameters=("eta", "gamma"), nodes_per_taxel=12
)
_LINEAR_CONFIG = FitConfig(initial_params=ResponseParams(eta=1, gamma=1), free_parameters=("sigma_u_mm", "sigma_v_mm"))
ABLATIONS: dict[str, CountsPredictor] = {
    "No spreading": partial(predict_with_response_model, _NO_SPREADING_CONFIG),
    "Linear response": partial(predict_with_response_model, _LINEAR_CONFIG),
    "Hertz-dome profile": partial(predict_with_response_model, FitConfig(rasterize=rasterize_dome)),
}
