"""The configuration and the result of a fit of Eq. 1."""

from dataclasses import dataclass, field

import numpy as np

from taxel_core.calibration import ResponseParams
from taxel_core.indenters import Rasterizer
from taxel_core.patches import shape_patch
from taxel_core.response_model import NODES_PER_TAXEL

SHARED_PARAMETERS = ("sigma_u_mm", "sigma_v_mm", "eta", "gamma")  # The parameters that all taxels share.


@dataclass(frozen=True)
class FitConfig:
    """The model to fit. The default fits all parameters of Eq. 1, starting from the paper's values.

    Attributes:
        initial_params: The initial values of the free parameters, and the values of the fixed ones.
        free_parameters: The subset of `SHARED_PARAMETERS` to fit. β is always fitted.
        rasterize: The function that rasterizes the indenters.
        nodes_per_taxel: The number of quadrature nodes per taxel along each axis.
    """

    initial_params: ResponseParams = field(default_factory=ResponseParams)
    free_parameters: tuple[str, ...] = SHARED_PARAMETERS
    rasterize: Rasterizer = shape_patch
    nodes_per_taxel: int = NODES_PER_TAXEL


@dataclass(frozen=True)
class NoiseModel:
    """The standard deviations of the measurement errors. The defaults are the solver's initial estimates.

    Attributes:
        noise_counts: The additive noise of a reading.
        relative: The multiplicative noise of a reading, as a fraction of the predicted counts.
        placement_mm: The error of a stated position, along each axis.
        force_n: The error of a stated force.
    """

    noise_counts: float = 5.0
    relative: float = 0.03
    placement_mm: float = 0.3
    force_n: float = 0.1

    def compute_counts_std(self, counts: np.ndarray) -> np.ndarray:
        """Return the standard deviation of readings with the given expected counts."""
        return np.hypot(self.noise_counts, self.relative * counts)


@dataclass(frozen=True, eq=False)
class FitResult:
    """The fitted parameters and their uncertainty. Per-press arrays are in the order of the presses.

    Attributes:
        params: σ, η and γ.
        beta: The gains in counts per unit of r, shape (2, taxels).
        shared_error: The standard errors of `SHARED_PARAMETERS`, shape (4,). Zero for a fixed parameter.
        beta_error: The standard errors of `beta`, shape (2, taxels).
        noise_model: The estimated measurement errors.
        shift_mm: The fitted minus the stated position (u, v), shape (presses, 2).
        relative_residual: The χ² of each press divided by the typical χ², shape (presses,). About 1 for an inlier.
    """

    params: ResponseParams
    beta: np.ndarray
    shared_error: np.ndarray
    beta_error: np.ndarray
    noise_model: NoiseModel
    shift_mm: np.ndarray
    relative_residual: np.ndarray
