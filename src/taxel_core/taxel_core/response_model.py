"""The effective contact response (Eq. 1 of the paper), for batches of arbitrary patches.

    r_j = [ mean over taxel j of (K_σ * P)^η ]^(γ/η),    P = F / |A| on the patch A, in N/mm²

The Gaussian kernel K_σ is separable and the spread pressure K_σ * P is smooth. The spread pressure is therefore
evaluated only at a few Gauss-Legendre nodes per taxel, with one small matrix product per axis.
"""

import numpy as np
import torch
from torch import Tensor

from taxel_core.calibration import ResponseParams
from taxel_core.layout import PadLayout
from taxel_core.patches import compute_pixel_centres_mm
from taxel_core.sensors import DEFAULT_SENSOR, CalibrationModel, get_sensor

NODES_PER_TAXEL = 4  # Quadrature nodes along each axis.
_CPU_CHUNK_SIZE = 256  # Patches per pass, so that the intermediate results stay in the CPU cache.
_LOG_EPSILON = 1e-30
_MIN_KERNEL_MASS = 1e-15  # Smaller kernel values are set to zero, because arithmetic on denormal floats is slow.


class ResponseModel(torch.nn.Module):
    """Eq. 1 for one pad layout and one set of parameters. Use `.to(device)` to run it on a GPU."""

    spread_u: Tensor  # Shape (pixels along u, nodes along u).
    spread_v: Tensor  # Shape (nodes along v, pixels along v).
    taxel_mean: Tensor  # The quadrature weights, shape (nodes, taxels). None if the model is linear.

    def __init__(self, layout: PadLayout, params: ResponseParams, nodes_per_taxel: int = NODES_PER_TAXEL) -> None:
        """Precompute the spreading and averaging matrices.

        Args:
            layout: The pad layout, which may be user-defined.
            params: σ, η and γ.
            nodes_per_taxel: The number of quadrature nodes per taxel along each axis.
        """
        super().__init__()
        self.layout = layout
        self.params = params
        u_mm, v_mm = compute_pixel_centres_mm(layout)
        spread_u, mean_u = _build_axis(u_mm, layout.size_mm[0], layout.columns, params.sigma_mm[0], nodes_per_taxel)
        spread_v, mean_v = _build_axis(v_mm, layout.size_mm[1], layout.rows, params.sigma_mm[1], nodes_per_taxel)

        sensor = get_sensor(layout, default=DEFAULT_SENSOR)
        self._is_linear = params.eta == 1 and sensor.calibration_model is CalibrationModel.POWER_LAW
        if self._is_linear:
            # With η = 1 there is no nonlinearity between the spreading and the mean, so they merge into one matrix.
            spread_u = mean_u.T @ spread_u
            spread_v = mean_v.T @ spread_v
        self.register_buffer("spread_u", spread_u.T.contiguous())
        self.register_buffer("spread_v", spread_v)
        self.register_buffer("taxel_mean", None if self._is_linear else torch.kron(mean_v, mean_u))
        self._pixel_area_mm2 = layout.size_mm[0] * layout.size_mm[1] / (len(u_mm) * len(v_mm))

    def forward(self, patch: Tensor, force_n: Tensor) -> Tensor:
        """Compute the response to a normal force on a patch.

        Args:
            patch: Shape (..., pixels along v, pixels along u).
            force_n: Shape (...). A negative force is treated as zero.

        Returns:
            The response r, shape (..., taxels). Zero for an empty patch.
        """
        return self.compute_unit_response(patch) * force_n.clamp_min(0).pow(self.params.gamma).unsqueeze(-1)

    def compute_unit_response(self, patch: Tensor) -> Tensor:
        """Return the response to 1 N, shape (..., taxels). The response to a force F is F^γ times this."""
        if patch.is_cpu and patch.dim() > 2 and len(patch) > _CPU_CHUNK_SIZE:
            return torch.cat([self.compute_unit_response(chunk) for chunk in patch.split(_CPU_CHUNK_SIZE)])
        area_mm2 = patch.sum(dim=(-2, -1)).unsqueeze(-1) * self._pixel_area_mm2
        spread = (self.spread_v @ (patch @ self.spread_u)).flatten(-2).add_(_LOG_EPSILON)
        # x^p is computed as 2^(p log2 x), which is twice as fast as `pow` on a CPU provided that x is not zero.
        mean = spread if self._is_linear else spread.log2_().mul_(self.params.eta).exp2_() @ self.taxel_mean
        log_pressure = mean.log2_().div_(self.params.eta) - area_mm2.log2()
        return torch.where(area_mm2 > 0, log_pressure.mul_(self.params.gamma).exp2_(), 0)


def _build_axis(
    pixel_centres_mm: Tensor, size_mm: float, taxel_count: int, sigma_mm: float, nodes_per_taxel: int
) -> tuple[Tensor, Tensor]:
    """Build the spreading and averaging matrices for one axis.

    Returns:
        The integral of the kernel over each pixel, evaluated at each node, shape (nodes, pixels), and the quadrature
        weights that average the nodes of each taxel, shape (nodes, taxels).
    """
    offsets, weights = np.polynomial.legendre.leggauss(nodes_per_taxel)  # On the interval [-1, 1].
    nodes_in_taxels = (np.arange(taxel_count)[:, None] + (offsets + 1) / 2).ravel()
    nodes_mm = nodes_in_taxels * size_mm / taxel_count - size_mm / 2
    distance_mm = (torch.from_numpy(nodes_mm)[:, None] - pixel_centres_mm).abs()
    half_pixel_mm = size_mm / len(pixel_centres_mm) / 2
    near_edge_cdf = torch.special.ndtr((half_pixel_mm - distance_mm) / sigma_mm)
    far_edge_cdf = torch.special.ndtr((-half_pixel_mm - distance_mm) / sigma_mm)
    mass = near_edge_cdf - far_edge_cdf
    mean = torch.kron(torch.eye(taxel_count), torch.from_numpy(weights / 2)[:, None])
    return torch.where(mass > _MIN_KERNEL_MASS, mass, 0).float(), mean.float()
