"""Elimination of the per-press unknowns from a linear least-squares problem, by the Schur complement.

All quantities are whitened, that is, divided by their standard deviations. The cost of one press is

    χ² = |ρ - A δ - B Δ|² + |e + δ|²

where ρ is the residual of the readings, e is the current estimate of the press's own errors, δ is the step in e, Δ is
the step in the global parameters, and A and B are the Jacobians with respect to e and to the global parameters.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class LinearSystem:
    """The whitened linearization of all presses.

    Attributes:
        residual: ρ, shape (presses, taxels).
        press_errors: e, shape (presses, 3).
        press_jacobian: A, shape (presses, taxels, 3).
        global_jacobian: B, shape (presses, taxels, parameters).
    """

    residual: np.ndarray
    press_errors: np.ndarray
    press_jacobian: np.ndarray
    global_jacobian: np.ndarray


@dataclass(frozen=True, eq=False)
class ReducedSystem:
    """A `LinearSystem` with δ eliminated. For any Δ, χ² is minimal at δ = δ₀ - G Δ, with the residual ρ' - B' Δ.

    Attributes:
        press_covariance: C = (I + AᵀA)⁻¹, the posterior covariance of e, shape (presses, 3, 3).
        press_step: δ₀ = C (Aᵀρ - e), shape (presses, 3).
        coupling: G = C AᵀB, shape (presses, 3, parameters).
        residual: ρ' = ρ - A δ₀, shape (presses, taxels).
        global_jacobian: B' = B - A G, shape (presses, taxels, parameters).
        chi_squared: The minimum of χ² at Δ = 0, which is |ρ'|² + |e + δ₀|², shape (presses,).
    """

    press_covariance: np.ndarray
    press_step: np.ndarray
    coupling: np.ndarray
    residual: np.ndarray
    global_jacobian: np.ndarray
    chi_squared: np.ndarray

    def back_substitute(self, global_step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return δ and the remaining residual for the step Δ of shape (presses, parameters)."""
        press_step = self.press_step - _multiply_batched(self.coupling, global_step)
        residual = self.residual - _multiply_batched(self.global_jacobian, global_step)
        return press_step, residual


def eliminate_press_errors(system: LinearSystem) -> ReducedSystem:
    """Minimize the χ² of each press over its own errors. `ReducedSystem` gives the equations."""
    jacobian = system.press_jacobian
    jacobian_transposed = jacobian.swapaxes(1, 2)
    covariance = np.linalg.inv(np.eye(3) + jacobian_transposed @ jacobian)
    gradient = _multiply_batched(jacobian_transposed, system.residual) - system.press_errors
    press_step = _multiply_batched(covariance, gradient)
    coupling = covariance @ jacobian_transposed @ system.global_jacobian
    residual = system.residual - _multiply_batched(jacobian, press_step)
    return ReducedSystem(
        press_covariance=covariance,
        press_step=press_step,
        coupling=coupling,
        residual=residual,
        global_jacobian=system.global_jacobian - jacobian @ coupling,
        chi_squared=(residual**2).sum(axis=1) + ((system.press_errors + press_step) ** 2).sum(axis=1),
    )


def _multiply_batched(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Multiply matrices of shape (presses, m, n) by vectors of shape (presses, n)."""
    return (matrices @ vectors[..., None])[..., 0]
