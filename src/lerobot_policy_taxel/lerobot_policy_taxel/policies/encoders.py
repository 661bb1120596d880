"""Encoders that convert tactile heat maps to tokens.

The names of submodules and parameters are keys of `model.safetensors`, so they cannot change.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import override

import numpy as np
import torch
from torch import Tensor, nn

from lerobot_policy_taxel.configuration_taxel import TactileEncoderType, TactilePolicyConfig
from taxel_core.errors import InvalidArgumentError
from taxel_core.layout import PadLayout
from taxel_core.policy.encoders import LATENT_SIZE, RESPONSE_SCALE, TactileGate, create_gated_encoders
from taxel_core.policy.masks import MASK_LETTERS, to_mask_bits
from taxel_core.representations import contact_change, fill_geometry, untouched_geometry

_CNN_CHANNELS = (1, 16, 32, 32)
_MAX_UNSTRIDED_SIZE = 8  # A convolution halves each axis that is longer than this.
_MLP_HIDDEN_SIZE = 256
_POSITION_EMBEDDING_STD = 0.1
# C is defined on counts. This scale puts its noise floor at about 1% of the dataset's peak.
_COUNTS_AT_PEAK = 255.0
_NOISE_COUNTS = 1.0


def _create_cnn(rows: int, columns: int, output_size: int) -> nn.Sequential:
    """Return three convolutions and a linear layer. Flattening, unlike pooling, preserves the contact's position."""
    layers: list[nn.Module] = [nn.Unflatten(1, (1, rows))]
    for in_channels, out_channels in pairwise(_CNN_CHANNELS):
        row_stride = 2 if rows > _MAX_UNSTRIDED_SIZE else 1
        column_stride = 2 if columns > _MAX_UNSTRIDED_SIZE else 1
        layers.append(nn.Conv2d(in_channels, out_channels, 3, stride=(row_stride, column_stride), padding=1))
        layers.append(nn.SiLU())
        rows = math.ceil(rows / row_stride)
        columns = math.ceil(columns / column_stride)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(_CNN_CHANNELS[-1] * rows * columns, output_size))


def _create_mlp(rows: int, columns: int, output_size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(rows * columns, _MLP_HIDDEN_SIZE),
        nn.SiLU(),
        nn.Linear(_MLP_HIDDEN_SIZE, _MLP_HIDDEN_SIZE),
        nn.SiLU(),
        nn.Linear(_MLP_HIDDEN_SIZE, output_size),
    )


_ENCODER_FACTORIES = {TactileEncoderType.CNN: _create_cnn, TactileEncoderType.MLP: _create_mlp}


class PerPadEncoder(nn.Module):
    """A separate CNN or MLP for each pad."""

    def __init__(self, config: TactilePolicyConfig) -> None:
        super().__init__()
        create_encoder = _ENCODER_FACTORIES[TactileEncoderType(config.tactile_encoder)]
        output_size = config.tactile_tokens * LATENT_SIZE
        self.pads = nn.ModuleList(
            create_encoder(rows, columns, output_size) for rows, columns in config.tactile_shapes.values()
        )
        self.token_count = config.tactile_tokens * len(self.pads)
        # A heat map is mostly zero, so with PyTorch's default initialization the biases would dominate the output.
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.kaiming_normal_(layer.weight)
                nn.init.zeros_(layer.bias)

    @override
    def forward(self, heat_maps: Sequence[Tensor]) -> Tensor:
        """Encode each pad's heat maps (n, steps, rows, columns) as latents (n x steps, tokens, LATENT_SIZE)."""
        latents = [encoder(pad_maps.flatten(0, 1)) for encoder, pad_maps in zip(self.pads, heat_maps, strict=True)]
        return torch.cat(latents, dim=1).unflatten(1, (self.token_count, LATENT_SIZE))


class GatedEncoder(nn.Module):
    """Computes G, F and C from the heat maps, and encodes them through Taxel's gate as one token each.

    A dataset has no pad poses, so G is expressed in each pad's own frame.
    """

    geometry_template: Tensor
    token_count = len(MASK_LETTERS)

    def __init__(self, config: TactilePolicyConfig) -> None:
        super().__init__()
        shapes = list(config.tactile_shapes.values())
        if len(shapes) > 2 or shapes[0] != shapes[-1]:
            raise InvalidArgumentError(
                f"the gated encoder requires one pad, or two pads of equal shape, got {config.tactile_shapes}"
            )
        rows, columns = shapes[0]
        layout = PadLayout(rows, columns, size_mm=(float(columns), float(rows)))  # A nominal pitch of 1 mm.
        self.config = config
        self.gate = TactileGate(create_gated_encoders(layout, pad_count=len(shapes)))
        points = untouched_geometry(layout, np.zeros((2, 3, 3)))[: len(shapes) * layout.taxel_count]
        self.register_buffer("geometry_template", torch.from_numpy(points), persistent=False)

    @override
    def forward(self, heat_maps: Sequence[Tensor]) -> Tensor:
        """Encode each pad's heat maps (n, 1 + steps, rows, columns) as latents (n x steps, 3, LATENT_SIZE)."""
        grids = torch.stack(list(heat_maps), dim=2)
        current = grids[:, 1:].flatten(0, 1)
        previous = grids[:, :-1].flatten(0, 1)
        force = current / RESPONSE_SCALE
        geometry = fill_geometry(self.geometry_template.repeat(len(current), 1, 1), force.flatten(1))
        change = contact_change(current * _COUNTS_AT_PEAK, previous * _COUNTS_AT_PEAK, noise_counts=_NOISE_COUNTS)
        step_count = grids.shape[1] - 1
        masks = self._select_masks(grids).repeat_interleave(step_count, dim=0)
        # The gate copies the latents into a tensor of the mask's dtype, which fails under autocast.
        with torch.autocast(grids.device.type, enabled=False):
            return self.gate([geometry, force, change], masks)

    def _select_masks(self, grids: Tensor) -> Tensor:
        """Return the mask bits (n, 3) of each sample: uniformly random in training, otherwise `tactile_mask`."""
        batch_size = len(grids)
        if self.training:
            return torch.randint(2, (batch_size, self.token_count), device=grids.device).to(grids)
        return grids.new_tensor(to_mask_bits(self.config.tactile_mask)).expand(batch_size, -1)


class TactileTokenizer(nn.Module):
    """An encoder, followed by a linear projection to the policy's token size and a position embedding.

    Attributes:
        places: The learned position embedding, shape (tokens, token_size).
    """

    def __init__(self, config: TactilePolicyConfig, token_size: int) -> None:
        super().__init__()
        self.input_scale = 1 / config.tactile_peak
        self.encoder = GatedEncoder(config) if config.is_gated else PerPadEncoder(config)
        self.projection = nn.Linear(LATENT_SIZE, token_size)
        self.places = nn.Parameter(_POSITION_EMBEDDING_STD * torch.randn(self.encoder.token_count, token_size))

    @property
    def flattened_size(self) -> int:
        """The number of values in the tokens of one observation step."""
        return self.places.numel()

    @override
    def forward(self, heat_maps: Sequence[Tensor]) -> Tensor:
        """Convert heat maps to tokens.

        Args:
            heat_maps: One tensor per pad, shape (n, tactile_history_length, rows, columns).

        Returns:
            Shape (n x n_obs_steps, tokens, token_size).
        """
        latents = self.encoder([pad_maps * self.input_scale for pad_maps in heat_maps])
        return self.projection(latents) + self.places
