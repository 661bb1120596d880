"""The tactile encoders of the paper's section IV-A, and the gate that applies a mask to them.

Each encoder maps one representation to a 64-D latent. In shapes, n is the batch size.

The names of submodules, parameters and buffers are `state_dict` keys of stored files. TorchScript compiles each
`forward`, and cannot read module-level constants there, so those are copied to attributes.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from taxel_core.layout import PadLayout
from taxel_core.policy.masks import MASK_LETTERS
from taxel_core.representations import GEOMETRY_FIELDS, RESPONSE_FIELD, compute_point_coordinates

LATENT_SIZE = 64
RESPONSE_SCALE = 4.0  # Scales the response to a firm contact to about 1.
RESPONSE_EPSILON = 0.05  # Added to the total response in the denominator of a response-weighted mean.

_POSITION_SCALE_PER_M = 10.0
_PAD_SEPARATION_MM = 1000  # Used only for grouping, so that no local group spans both pads.
_POINT_STAGES = ((32, 5, 16), (8, 8, 32), (1, 8, 64))  # Group count, group size and feature width.


class SetAbstraction(nn.Module):
    """A PointNet++ stage for points with fixed coordinates, whose sampling and grouping are precomputed.

    A neighbour's feature is φ(its inputs, its coordinates) minus a linear term in its centre's coordinates. That is
    one term per point and one per centre, so φ runs once per point instead of once per pair.

    Args:
        coordinates: The points, shape (points, 3).
        centres: The point index of each group's centre, shape (groups,).
        neighbours: The point indices of each group, shape (groups, group size).
        input_size: The number of input features per point.
        width: The number of outputs of φ.
    """

    neighbours: Tensor
    membership: Tensor
    centre_coordinates: Tensor

    def __init__(self, coordinates: Tensor, centres: Tensor, neighbours: Tensor, input_size: int, width: int) -> None:
        super().__init__()
        self.epsilon = RESPONSE_EPSILON
        self.register_buffer("neighbours", neighbours)
        self.register_buffer("membership", torch.zeros(len(centres), len(coordinates)).scatter_(1, neighbours, 1.0))
        self.register_buffer("centre_coordinates", coordinates[centres])
        self.point = nn.Sequential(nn.Linear(input_size, width), nn.SiLU(), nn.Linear(width, width))
        self.centre = nn.Linear(3, 2 * width, bias=False)

    def forward(self, features: Tensor, response: Tensor) -> tuple[Tensor, Tensor]:
        """Pool each group's features by their maximum and by their response-weighted mean.

        The points are the first dimension, so grouping copies whole rows and the weighted mean is one matrix product.
        A single sample may omit the dimension n, which saves a third of the operations.

        Args:
            features: Shape (points, n, input_size).
            response: Shape (points, n, 1).

        Returns:
            Each group's centre coordinates and pooled features (groups, n, 3 + 2 x width), and its mean response.
        """
        group_count, group_size = self.neighbours.shape
        centres = self.centre_coordinates
        point_features = self.point(features)
        grouped = point_features.index_select(0, self.neighbours.flatten())
        centre_terms = self.centre(centres)
        if features.dim() == 2:
            maximum = grouped.view(group_count, group_size, -1).amax(dim=1)
            total_response = self.membership.mm(response)
            weighted_sum = self.membership.mm(point_features * response)
        else:
            batch_size = features.shape[1]
            # The gradient of `amax` costs several times as much as that of `max_pool2d`.
            channels_first = grouped.view(group_count, group_size, 1, -1).permute(0, 3, 1, 2)
            maximum = functional.max_pool2d(channels_first, (group_size, 1)).view(group_count, batch_size, -1)
            total_response = self.membership.mm(response.flatten(1)).unsqueeze(2)
            weighted_sum = self.membership.mm((point_features * response).flatten(1)).view_as(maximum)
            centres = centres.unsqueeze(1).expand(-1, batch_size, -1)
            centre_terms = centre_terms.unsqueeze(1)
        weighted_mean = weighted_sum.div_(total_response + self.epsilon)
        pooled = torch.cat([maximum, weighted_mean], dim=-1).sub_(centre_terms)
        return torch.cat([centres, pooled.relu_()], dim=-1), total_response / group_size


def sample_and_group(positions: Tensor, group_count: int, group_size: int) -> tuple[Tensor, Tensor]:
    """Select centres from `positions` (points, 3) by farthest-point sampling, and group the nearest points to each.

    On a fine grid, the groups are enlarged beyond `group_size` until every point belongs to one.

    Returns:
        The point indices of the centres (groups,) and of their neighbours (groups, group size).
    """
    distances = torch.cdist(positions.double(), positions.double()).round(decimals=6)
    centres = [0]
    while len(centres) < group_count:
        centres.append(int(distances[centres].amin(dim=0).argmax()))
    nearest = distances[centres].argsort(dim=1, stable=True)
    covering_size = int(nearest.argsort(dim=1).amin(dim=0).max()) + 1
    neighbours = nearest[:, : max(group_size, covering_size)].clone()  # safetensors cannot save a view.
    return torch.tensor(centres), neighbours


class GeometryEncoder(nn.Module):
    """E_G: a PointNet++ that reduces the taxels to 32 points, then 8, then one."""

    input_scale: Tensor

    def __init__(self, layout: PadLayout, pad_count: int = 2) -> None:
        super().__init__()
        scales = {"r": RESPONSE_SCALE} | dict.fromkeys(("ox", "oy", "oz"), _POSITION_SCALE_PER_M)
        self.register_buffer("input_scale", torch.tensor([scales.get(name, 1.0) for name in GEOMETRY_FIELDS]))
        self.response_field = RESPONSE_FIELD
        coordinates = torch.from_numpy(compute_point_coordinates(layout)[: pad_count * layout.taxel_count]).float()
        mm_per_unit = torch.tensor([layout.size_mm[0] / 2, layout.size_mm[1] / 2, _PAD_SEPARATION_MM])
        stages = []
        input_size = len(GEOMETRY_FIELDS)
        for group_count, group_size, width in _POINT_STAGES:
            centres, neighbours = sample_and_group(coordinates * mm_per_unit, group_count, group_size)
            stages.append(SetAbstraction(coordinates, centres, neighbours, input_size, width))
            coordinates = coordinates[centres]
            input_size = 3 + 2 * width
        self.stages = nn.ModuleList(stages)
        self.head = nn.Sequential(nn.Linear(input_size, LATENT_SIZE), nn.SiLU(), nn.Linear(LATENT_SIZE, LATENT_SIZE))

    def forward(self, geometry: Tensor) -> Tensor:
        """Encode G (n, pads x taxels, 13) as (n, 64)."""
        is_single_sample = geometry.shape[0] == 1
        points = geometry[0] if is_single_sample else geometry.transpose(0, 1).contiguous()
        features = points * self.input_scale
        response = features.narrow(-1, self.response_field, 1)
        for stage in self.stages:
            features, response = stage(features, response)
        return self.head(features if is_single_sample else features[0])


class GridEncoder(nn.Module):
    """E_F and E_C: an affine adapter per pad, a CNN that the pads share, and an MLP that fuses the pads."""

    profiles: Tensor
    windows: Tensor

    def __init__(self, layout: PadLayout, input_scale: float, channels: int = 16, pad_count: int = 2) -> None:
        super().__init__()
        self.input_scale = input_scale
        self.adapter_gain = nn.Parameter(torch.ones(pad_count, 1, 1))
        self.adapter_offset = nn.Parameter(torch.zeros(pad_count, 1, 1))
        self.cnn: Any = nn.Sequential(
            nn.Conv2d(2, channels, 3, padding=1), nn.SiLU(), nn.Conv2d(channels, channels, 3, padding=1), nn.SiLU()
        )
        self.register_buffer("profiles", _build_profile_weights(layout), persistent=False)
        self.fusion = create_latent_mlp(pad_count * channels * len(self.profiles))
        self.register_buffer("windows", _build_window_indices(layout, pad_count), persistent=False)

    def forward(self, grids: Tensor) -> Tensor:
        """Encode grids (n, pads, rows, columns) as (n, 64)."""
        adapted = torch.addcmul(self.adapter_offset, grids, self.input_scale * self.adapter_gain)
        # Pressure is approximately r², so the signed square is a second channel.
        maps = torch.stack([adapted, adapted * adapted.abs()], dim=4)
        if grids.shape[0] == 1:  # For one sample, the set-up of `conv2d` costs more than the convolution.
            maps = self._convolve_sample(maps.flatten(0, 3), self.cnn[0].weight, self.cnn[0].bias)
            maps = self._convolve_sample(maps, self.cnn[2].weight, self.cnn[2].bias)
        else:
            maps = self.cnn(maps.flatten(0, 1).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        maps = maps.reshape(-1, self.profiles.shape[1], self.cnn[2].weight.shape[0])
        pooled = torch.bmm(maps.transpose(1, 2), self.profiles.T.expand(maps.shape[0], -1, -1))
        return self.fusion(pooled.view(grids.shape[0], -1))

    def _convolve_sample(self, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Apply one layer of `cnn` to one sample (pads x taxels, channels), as a matrix product."""
        kernels = weight.permute(0, 2, 3, 1).flatten(1)
        zero_padding = torch.zeros_like(weight[:1, :, 0, 0])
        windows = torch.cat([zero_padding, maps]).index_select(0, self.windows)
        return functional.silu(functional.linear(windows.view(-1, kernels.shape[1]), kernels, bias), inplace=True)


class TactileGate(nn.Module):
    """Encodes the representations that the mask enables. A masked one is never read, and its latent is zero."""

    def __init__(self, encoders: dict[str, nn.Module]) -> None:
        super().__init__()
        self.latent = LATENT_SIZE
        self.sources = [MASK_LETTERS.index(letter) for letter in encoders]  # The representation of each encoder.
        self.encoders = nn.ModuleList(encoders.values())

    def forward(self, representations: list[Tensor], mask: Tensor) -> Tensor:
        """Encode [G, F, C] under a mask (n, 3) as latents (n, encoders, 64)."""
        latents = []
        enabled_counts: list[int] = mask.count_nonzero(0).tolist()
        for index, encoder in enumerate(self.encoders):
            source = self.sources[index]
            if enabled_counts[source] == mask.shape[0]:
                latent = encoder(representations[source])
            else:
                latent = mask.new_zeros(mask.shape[0], self.latent)
                if enabled_counts[source] > 0:
                    rows = mask[:, source].nonzero()[:, 0]
                    latent = latent.index_copy(0, rows, encoder(representations[source].index_select(0, rows)))
            latents.append(latent)
        return torch.stack(latents, dim=1)


def create_gated_encoders(layout: PadLayout, pad_count: int = 2) -> dict[str, nn.Module]:
    """Create E_G, E_F and E_C, keyed by the letter of their representation."""
    return {
        "G": GeometryEncoder(layout, pad_count),
        "F": GridEncoder(layout, RESPONSE_SCALE, pad_count=pad_count),
        "C": GridEncoder(layout, 1.0, pad_count=pad_count),
    }


def create_latent_mlp(input_size: int) -> nn.Sequential:
    """Create the output layers of an encoder."""
    return nn.Sequential(nn.Linear(input_size, 2 * LATENT_SIZE), nn.SiLU(), nn.Linear(2 * LATENT_SIZE, LATENT_SIZE))


def _build_profile_weights(layout: PadLayout) -> Tensor:
    """Return pooling weights (1 + rows + columns, taxels): a total, the row means and the column means.

    The means preserve the contact's position, and the total its intensity.
    """
    row_means = torch.eye(layout.rows).repeat_interleave(layout.columns, dim=1) / layout.columns
    column_means = torch.eye(layout.columns).repeat(1, layout.rows) / layout.rows
    return torch.cat([row_means.sum(dim=0, keepdim=True), row_means, column_means])


def _build_window_indices(layout: PadLayout, pad_count: int) -> Tensor:
    """Return the 1-based taxel indices of each taxel's 3 x 3 window, flattened. 0 is outside the pad."""
    indices = torch.arange(1, 1 + pad_count * layout.taxel_count).view(pad_count, layout.rows, layout.columns)
    return functional.pad(indices, (1, 1, 1, 1)).unfold(1, 3, 1).unfold(2, 3, 1).flatten()
