"""ACT with tactile input. Its transformer reads the sequence [latent, state, tactile tokens, image tokens]."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, override

import torch
from lerobot.policies.act.modeling_act import ACTPolicy
from torch import Tensor, nn

from lerobot_policy_taxel.configuration_taxel import TaxelACTConfig
from lerobot_policy_taxel.policies.base import TactilePolicy

_RGB_CHANNEL_COUNT = 3


class SmallBackbone(nn.Sequential):
    """A replacement for ACT's ResNet, with one strided convolution per element of `channels`."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        for in_channels, out_channels in pairwise((_RGB_CHANNEL_COUNT, *channels)):
            self.append(nn.Conv2d(in_channels, out_channels, kernel_size=3, stride=2, padding=1))
            self.append(nn.GroupNorm(1, out_channels))
            self.append(nn.SiLU())

    @override
    def forward(self, images: Tensor) -> dict[str, Tensor]:
        """Return the feature maps under the key that ACT reads."""
        return {"feature_map": super().forward(images)}


class TaxelACTPolicy(TactilePolicy, ACTPolicy):
    """The policy type `taxel_act`."""

    config_class = TaxelACTConfig
    name = "taxel_act"

    def __init__(self, config: TaxelACTConfig, **kwargs: Any) -> None:
        super().__init__(config, **kwargs)
        if config.image_channels and config.image_features:
            self.model.backbone = SmallBackbone(config.image_channels)
            self.model.encoder_img_feat_input_proj = nn.Conv2d(config.image_channels[-1], config.dim_model, 1)

    @override
    def _get_token_sizes(self) -> tuple[int, int]:
        return self.config.dim_model, self.config.dim_model

    @override
    @contextmanager
    def _inject_tokens(self, tactile_tokens: Tensor) -> Iterator[None]:
        """Insert the tokens with forward hooks, because ACT builds its sequence (tokens, n, size) inline."""
        image_start = self.model.encoder_1d_feature_pos_embed.num_embeddings

        def extend_position_embedding(embedding: Tensor) -> Tensor:
            """Insert zeros for the tactile tokens, which already include their position embedding."""
            zeros = embedding.new_zeros(tactile_tokens.shape[1], *embedding.shape[1:])
            return torch.cat([embedding[:image_start], zeros, embedding[image_start:]])

        def extend_encoder_input(_: nn.Module, args: tuple, kwargs: dict) -> tuple[tuple, dict]:
            sequence = args[0]
            position_embedding = kwargs["pos_embed"]
            image_tokens = sequence[image_start:].transpose(0, 1)
            inserted_tokens = tactile_tokens
            if self.cross is not None:
                # The position embedding lets the tactile tokens attend to image locations. ACT adds it again later.
                image_positions = position_embedding[image_start:].transpose(0, 1)
                image_tokens, inserted_tokens = self.cross(image_tokens + image_positions, tactile_tokens)
                image_tokens = image_tokens - image_positions
            extended_sequence = torch.cat(
                [sequence[:image_start], inserted_tokens.transpose(0, 1).to(sequence), image_tokens.transpose(0, 1)]
            )
            return (extended_sequence,), {**kwargs, "pos_embed": extend_position_embedding(position_embedding)}

        def extend_decoder_input(_: nn.Module, args: tuple, kwargs: dict) -> tuple[tuple, dict]:
            return args, {**kwargs, "encoder_pos_embed": extend_position_embedding(kwargs["encoder_pos_embed"])}

        with (
            self.model.encoder.register_forward_pre_hook(extend_encoder_input, with_kwargs=True),
            self.model.decoder.register_forward_pre_hook(extend_decoder_input, with_kwargs=True),
        ):
            yield
