"""The robust least-squares fit of the counts c = β r(σ, η, γ) to presses.

The stated position and force of a press are never exact, and ignoring their errors would bias σ upwards. Each press
therefore has three unknown errors e = (u, v, force) with Gaussian priors, whose standard deviations are also estimated.
The solver minimizes

    Σ over presses of w ( |(c - β r) / s|² + |e / s_e|² ),    s² = noise_counts² + (relative β r)²

by Gauss-Newton iteration, where w is a weight that suppresses outliers and s_e is the standard deviation of e. The
errors e are eliminated press by press (`press_elimination`), so the cost of an iteration is linear in the number of
presses. Each iteration starts by solving for β in closed form.
"""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
import torch
from torch import Tensor

from taxel_core.calibration import ResponseParams
from taxel_core.contacts import ContactFamily, Press
from taxel_core.identification.press_elimination import LinearSystem, ReducedSystem, eliminate_press_errors
from taxel_core.identification.tsf85_fit import SHARED_PARAMETERS, FitConfig, FitResult, NoiseModel
from taxel_core.indenters import IndenterBatch, build_indenter_model
from taxel_core.layout import PADS, PadLayout

OUTLIER_THRESHOLD = 3.0  # A press whose χ² exceeds this multiple of the typical χ² is an outlier.
_MIN_FAMILY_SIZE = 8  # The number of presses from which a contact family has its own typical χ².

# Bounds and priors. The arrays are in the order of `SHARED_PARAMETERS`.
_SHARED_COUNT = len(SHARED_PARAMETERS)
_LOWER_BOUNDS = np.array([0.05, 0.05, 0.1, 0.1])
_UPPER_BOUNDS = np.array([10.0, 10.0, 2.5, 2.0])
_PRIOR_STD = np.array([0.45, 0.4, 0.15, 0.1])  # Around the initial values.
BETA_PRIOR_SPREAD = 0.25  # The prior standard deviation of β, relative to the typical β.
_MIN_TYPICAL_BETA = 1e-3
_LOCATED_POSITION_STD_MM = 2.0  # For a position that was estimated from the readings.
_WHOLE_PAD_POSITION_STD_MM = 1e-6  # The position of a face that covers the pad is meaningless, so it is held fixed.
_MIN_NOISE_MODEL = NoiseModel(noise_counts=0.3, relative=0.003, placement_mm=0.02, force_n=0.02)

# Finite-difference steps.
_RELATIVE_DIFFERENCE_STEP = 2e-3  # For the shared parameters.
_POSITION_DIFFERENCE_STEP_MM = 0.02

# Limits on the change in one iteration.
_MAX_RELATIVE_STEP = 0.25  # For the shared parameters.
_MAX_PRESS_ERROR_STEP = 0.5  # In millimetres for a position, and in newtons for a force.
_NOISE_SCALE_RANGE = (0.3, 3)

# Termination.
_MAX_ITERATIONS = 30
_SOFT_WEIGHT_ITERATIONS = 4  # Until the estimate is close, outliers are down-weighted instead of excluded.
_STEP_TOLERANCE = 0.25  # As a fraction of the standard errors.
_NOISE_MODEL_TOLERANCE = 0.1  # On the change in the logarithm of each standard deviation.


def fit_response_model(
    layout: PadLayout, presses: Sequence[Press], config: FitConfig, is_located: np.ndarray | bool = False
) -> FitResult:
    """Fit Eq. 1 and the gains β. A press with a relative residual above `OUTLIER_THRESHOLD` has no influence.

    Args:
        layout: The pad layout.
        presses: Presses with a position and a force.
        config: The initial values and the free parameters.
        is_located: Whether the position of each press was estimated from its readings, a scalar or shape (presses,).
    """
    solver = _GaussNewtonSolver(layout, presses, config, np.broadcast_to(is_located, len(presses)))
    for iteration in range(_MAX_ITERATIONS):
        result = solver.step(exclude_outliers=iteration >= _SOFT_WEIGHT_ITERATIONS)
        if solver.has_converged and iteration > _SOFT_WEIGHT_ITERATIONS:
            break
    return result


def solve_beta(response: np.ndarray, counts: np.ndarray, pad_indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Solve for the gains that minimize Σ w (c - β r)² + p (β - β̄)², which are (Σ w r c + p β̄) / (Σ w r² + p).

    β̄ is the gain that fits all taxels at once, and p = 1 / (`BETA_PRIOR_SPREAD` β̄)².

    Args:
        response: r, shape (presses, taxels).
        counts: c, shape (presses, taxels).
        pad_indices: The pad of each press, shape (presses,).
        weights: w, broadcastable to (presses, taxels).

    Returns:
        β, shape (2, taxels). β̄ for a taxel that was never loaded.
    """
    is_on_pad = np.eye(len(PADS))[pad_indices].T
    products = is_on_pad @ (weights * response * counts)
    squares = is_on_pad @ (weights * response**2)
    typical_beta = max(products.sum() / squares.sum(), _MIN_TYPICAL_BETA)
    prior_precision = (BETA_PRIOR_SPREAD * typical_beta) ** -2
    return (products + prior_precision * typical_beta) / (squares + prior_precision)


def _to_response_params(shared: np.ndarray) -> ResponseParams:
    sigma_u_mm, sigma_v_mm, eta, gamma = shared.tolist()
    return ResponseParams(sigma_mm=(sigma_u_mm, sigma_v_mm), eta=eta, gamma=gamma)


def _compute_robust_weights(relative_residual: np.ndarray, exclude_outliers: bool) -> np.ndarray:
    """Return w: 1 for an inlier, and 0 or (threshold / relative residual)² for an outlier."""
    exponent = np.inf if exclude_outliers else 2
    return (OUTLIER_THRESHOLD / np.maximum(relative_residual, OUTLIER_THRESHOLD)) ** exponent


class _GaussNewtonSolver:
    """The state of the iteration.

    The global parameter vector is (shared parameters, β of the left pad, β of the right pad). A press depends only on
    the shared parameters and on the β of its own pad, so its Jacobian has only those columns.
    """

    def __init__(self, layout: PadLayout, presses: Sequence[Press], config: FitConfig, is_located: np.ndarray) -> None:
        contacts = [press.contact for press in presses]
        self._layout = layout
        self._config = config
        self._indenters = IndenterBatch(layout, contacts, rasterize=config.rasterize)
        self._counts = np.stack([press.counts for press in presses])
        self._stated_force_n = np.array([press.force_n for press in presses])
        self._pad_indices = np.array([press.pad_index for press in presses])
        self._families = np.array([contact.get_family(layout) for contact in contacts])
        self._is_located = is_located
        self._is_free = np.isin(SHARED_PARAMETERS, config.free_parameters)
        # For each pad, the indices in the global parameter vector of the Jacobian's columns.
        beta_indices = _SHARED_COUNT + np.arange(len(PADS) * layout.taxel_count).reshape(len(PADS), -1)
        self._parameter_indices = np.array([np.r_[:_SHARED_COUNT, indices] for indices in beta_indices])

        initial = config.initial_params
        self._initial_shared = np.array([*initial.sigma_mm, initial.eta, initial.gamma])
        self._shared = self._initial_shared
        self._noise_model = NoiseModel()
        self._press_errors = np.zeros((len(presses), 3))  # u in mm, v in mm, force in N.
        self._beta_weights = np.ones_like(self._counts)  # w / s² of the previous iteration, for `solve_beta`.
        self.has_converged = False

    def step(self, *, exclude_outliers: bool) -> FitResult:
        """Run one iteration. Return the estimate at which it linearized, with that estimate's standard errors."""
        # 1. Linearize the model and eliminate the errors of each press.
        press_error_std = self._compute_press_error_std()
        beta, counts_std, system = self._linearize(press_error_std)
        reduced = eliminate_press_errors(system)

        # 2. Weight the presses and solve for the step in the global parameters.
        relative_residual = self._compute_relative_residuals(reduced.chi_squared)
        weights = _compute_robust_weights(relative_residual, exclude_outliers)
        global_step, standard_errors = self._solve_normal_equations(system, reduced, weights, beta)
        result = FitResult(
            params=_to_response_params(self._shared),
            beta=beta,
            shared_error=standard_errors[:_SHARED_COUNT] * self._is_free,
            beta_error=standard_errors[_SHARED_COUNT:].reshape(len(PADS), -1),
            noise_model=self._noise_model,
            shift_mm=self._press_errors[:, :2],
            relative_residual=relative_residual,
        )

        # 3. Limit the step and recover the step in the errors of each press.
        limited_step = self._limit_step(global_step)
        press_step, residual = reduced.back_substitute(limited_step[self._parameter_indices[self._pad_indices]])

        # 4. Update the estimate.
        noise_model = self._estimate_noise_model(system, reduced, press_step, residual, counts_std, weights)
        self.has_converged = self._is_converged(global_step, standard_errors, noise_model)
        self._noise_model = noise_model
        press_error_step = (press_step * press_error_std).clip(-_MAX_PRESS_ERROR_STEP, _MAX_PRESS_ERROR_STEP)
        self._press_errors = self._press_errors + press_error_step  # Not in place: `result` holds a view.
        self._shared = (self._shared + limited_step[:_SHARED_COUNT]).clip(_LOWER_BOUNDS, _UPPER_BOUNDS)
        self._beta_weights = weights[:, None] / counts_std**2
        return result

    def _compute_press_error_std(self) -> np.ndarray:
        """Return s_e, the prior standard deviation of the errors (u, v, force), shape (presses, 3)."""
        position_std_mm = np.where(self._is_located, _LOCATED_POSITION_STD_MM, self._noise_model.placement_mm)
        position_std_mm[self._families == ContactFamily.WHOLE_PAD] = _WHOLE_PAD_POSITION_STD_MM
        force_std_n = np.full_like(position_std_mm, self._noise_model.force_n)
        return np.column_stack([position_std_mm, position_std_mm, force_std_n])

    def _linearize(self, press_error_std: np.ndarray) -> tuple[np.ndarray, np.ndarray, LinearSystem]:
        """Solve for β, and return it with s and with the whitened linear system.

        ρ = (c - β r) / s,    A = (β / s) (∂r/∂e) s_e,    B = [ (β / s) ∂r/∂(σ, η, γ),  diag(r / s) ]
        """
        response, shared_derivatives, error_derivatives = self._differentiate_response()
        beta = solve_beta(response, self._counts, self._pad_indices, self._beta_weights)
        gains = beta[self._pad_indices]
        predicted = gains * response
        counts_std = self._noise_model.compute_counts_std(predicted)

        whitened_gains = (gains / counts_std)[..., None]
        beta_jacobian = (response / counts_std)[..., None] * np.eye(self._layout.taxel_count)
        system = LinearSystem(
            residual=(self._counts - predicted) / counts_std,
            press_errors=self._press_errors / press_error_std,
            press_jacobian=error_derivatives * whitened_gains * press_error_std[:, None],
            global_jacobian=np.concatenate([shared_derivatives * whitened_gains, beta_jacobian], axis=-1),
        )
        return beta, counts_std, system

    def _differentiate_response(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Evaluate r and its derivatives, by forward differences except for ∂r/∂F = γ r / F.

        Returns:
            r, shape (presses, taxels); its derivatives with respect to the shared parameters, shape
            (presses, taxels, 4); and its derivatives with respect to the press errors, shape (presses, taxels, 3).
        """
        # The model at the current estimate, followed by one model per free parameter with that parameter perturbed.
        perturbations = np.diag(self._shared * _RELATIVE_DIFFERENCE_STEP)[self._is_free]
        models = [
            build_indenter_model(self._layout, _to_response_params(shared), self._config.nodes_per_taxel)
            for shared in (self._shared, *(self._shared + perturbations))
        ]

        def compute_unit_responses(patches: Tensor) -> Tensor:
            return torch.stack([model.compute_unit_response(patches) for model in models], dim=-1)

        shift_mm = self._press_errors[:, :2]
        force_n = np.maximum(self._stated_force_n + self._press_errors[:, 2], self._stated_force_n / 2)[:, None]
        unit_responses = self._indenters.map_patches(compute_unit_responses, shift_mm)
        responses = unit_responses * force_n[..., None] ** [model.params.gamma for model in models]
        response = responses[..., 0]
        shared_derivatives = np.zeros((*response.shape, _SHARED_COUNT))
        shared_derivatives[..., self._is_free] = (responses[..., 1:] - responses[..., :1]) / perturbations.sum(axis=1)

        gamma = models[0].params.gamma
        error_derivatives = []
        for offset_mm in np.eye(2) * _POSITION_DIFFERENCE_STEP_MM:
            shifted = self._indenters.map_patches(models[0].compute_unit_response, shift_mm + offset_mm)
            error_derivatives.append((shifted * force_n**gamma - response) / _POSITION_DIFFERENCE_STEP_MM)
        error_derivatives.append(gamma * response / force_n)
        return response, shared_derivatives, np.stack(error_derivatives, axis=-1)

    def _compute_relative_residuals(self, chi_squared: np.ndarray) -> np.ndarray:
        """Divide each χ² by the typical χ², which is the median but at least the number of taxels.

        If the model fits a contact family less well than that, the typical χ² of its presses is the family's median.
        """
        overall_typical = max(np.median(chi_squared), self._layout.taxel_count)
        typical = np.full_like(chi_squared, overall_typical)
        for family in np.unique(self._families):
            is_member = (self._families == family) & ~self._is_located
            if is_member.sum() >= _MIN_FAMILY_SIZE:
                typical[is_member] = max(overall_typical, np.median(chi_squared[is_member]))
        return chi_squared / typical

    def _solve_normal_equations(
        self, system: LinearSystem, reduced: ReducedSystem, weights: np.ndarray, beta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the step Δ in the global parameters θ, and their standard errors sqrt(diag(H⁻¹)).

        H Δ = P (θ_initial - θ) + Σ w Bᵀρ',    H = P + Σ w BᵀB',    P is the precision of the prior
        """
        typical_beta = max(np.median(beta), _MIN_TYPICAL_BETA)
        prior_precision = np.r_[_PRIOR_STD, np.full(beta.size, BETA_PRIOR_SPREAD * typical_beta)] ** -2
        prior_residual = np.r_[(self._initial_shared - self._shared) * self._is_free, typical_beta - beta.ravel()]
        hessian = np.diag(prior_precision)
        gradient = prior_precision * prior_residual

        weighted_jacobian = system.global_jacobian * weights[:, None, None]
        for pad_index, indices in enumerate(self._parameter_indices):
            is_on_pad = self._pad_indices == pad_index
            pad_jacobian = weighted_jacobian[is_on_pad]
            pad_hessian = np.tensordot(pad_jacobian, reduced.global_jacobian[is_on_pad], axes=([0, 1], [0, 1]))
            hessian[np.ix_(indices, indices)] += pad_hessian
            gradient[indices] += np.tensordot(reduced.residual[is_on_pad], pad_jacobian)
        covariance = np.linalg.inv(hessian)
        return covariance @ gradient, np.sqrt(np.abs(np.diagonal(covariance)))

    def _limit_step(self, global_step: np.ndarray) -> np.ndarray:
        """Scale Δ down so that no shared parameter changes by more than `_MAX_RELATIVE_STEP`."""
        max_relative_change = np.abs(global_step[:_SHARED_COUNT] / self._shared).max()
        return min(1.0, _MAX_RELATIVE_STEP / (max_relative_change + 1e-12)) * global_step

    def _estimate_noise_model(
        self,
        system: LinearSystem,
        reduced: ReducedSystem,
        press_step: np.ndarray,
        residual: np.ndarray,
        counts_std: np.ndarray,
        weights: np.ndarray,
    ) -> NoiseModel:
        """Estimate the variance components: scale each standard deviation by sqrt(Σ w x² / Σ w dof).

        x is a whitened residual after the step, and dof is its degrees of freedom: 1 - diag(A C Aᵀ) for a reading, and
        1 - diag(C) for a press error. Each term counts in proportion to the component's fraction of its variance.
        """

        def compute_scale(squares: np.ndarray, degrees_of_freedom: np.ndarray, fraction: np.ndarray) -> float:
            total_squares = weights @ (fraction * squares).sum(axis=1)
            total_degrees_of_freedom = weights @ (fraction * degrees_of_freedom).sum(axis=1)
            return np.sqrt((total_squares + 1e-3) / (total_degrees_of_freedom + 1e-3))

        jacobian = system.press_jacobian
        reading_squares = residual**2
        reading_freedom = 1 - (jacobian @ reduced.press_covariance * jacobian).sum(axis=-1)
        error_squares = (system.press_errors + press_step) ** 2
        error_freedom = 1 - np.diagonal(reduced.press_covariance, axis1=1, axis2=2)

        additive_fraction = (self._noise_model.noise_counts / counts_std) ** 2
        is_stated_position = np.outer(~self._is_located, [1, 1, 0])
        is_force = np.array([0, 0, 1])
        scales = [  # In the order of the fields of `NoiseModel`.
            compute_scale(reading_squares, reading_freedom, additive_fraction),
            compute_scale(reading_squares, reading_freedom, 1 - additive_fraction),
            compute_scale(error_squares, error_freedom, is_stated_position),
            compute_scale(error_squares, error_freedom, is_force),
        ]
        scaled = np.clip(scales, *_NOISE_SCALE_RANGE) * astuple(self._noise_model)
        return NoiseModel(*np.maximum(scaled, astuple(_MIN_NOISE_MODEL)).tolist())

    def _is_converged(self, global_step: np.ndarray, standard_errors: np.ndarray, noise_model: NoiseModel) -> bool:
        is_step_small = (np.abs(global_step) <= _STEP_TOLERANCE * standard_errors).all()
        noise_model_change = np.abs(np.log(np.divide(astuple(noise_model), astuple(self._noise_model)))).max()
        return bool(is_step_small and noise_model_change < _NOISE_MODEL_TOLERANCE)
