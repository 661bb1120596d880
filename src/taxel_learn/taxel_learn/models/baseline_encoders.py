"""The encoders of the baselines in the paper's Table IV. Each maps the response r to a 64-D latent."""

import torch
from torch import Tensor, nn

from taxel_core.layout import PadLayout
from taxel_core.policy.encoders import RESPONSE_EPSILON, GridEncoder, create_latent_mlp
from taxel_core.representations import compute_point_coordinates

_ACTIVE_RESPONSE = 0.02  # About five times the noise.
_TOTAL_RESPONSE_UNIT = 2
_CENTROID_SCALE = 4
_FEATURE_COUNT = 6  # A total and a 2-D centroid for each of two pads.


class BinaryEncoder(nn.Module):
    """The baseline that receives only whether each taxel is active."""

    def __init__(self, layout: PadLayout) -> None:
        super().__init__()
        self.threshold = _ACTIVE_RESPONSE
        self.grid = GridEncoder(layout, 1.0)

    def forward(self, grids: Tensor) -> Tensor:
        """Encode r (n, 2, rows, columns) as (n, 64)."""
        return self.grid((grids > self.threshold).float())


class CentreOfPressureEncoder(nn.Module):
    """The baseline that receives only each pad's total response and response-weighted centroid."""

    coordinates: Tensor

    def __init__(self, layout: PadLayout) -> None:
        super().__init__()
        # TorchScript cannot read module-level constants in `forward`.
        self.epsilon = RESPONSE_EPSILON
        self.total_unit = _TOTAL_RESPONSE_UNIT
        self.centroid_scale = _CENTROID_SCALE
        coordinates = compute_point_coordinates(layout)[: layout.taxel_count, :2]
        self.register_buffer("coordinates", torch.from_numpy(coordinates).float())
        self.mlp = create_latent_mlp(_FEATURE_COUNT)

    def forward(self, grids: Tensor) -> Tensor:
        """Encode r (n, 2, rows, columns) as (n, 64)."""
        response = grids.flatten(2)
        total = response.sum(dim=2, keepdim=True)
        centroid = self.centroid_scale * response @ self.coordinates / (total + self.epsilon)
        return self.mlp(torch.cat([total / self.total_unit, centroid], dim=2).flatten(1))
