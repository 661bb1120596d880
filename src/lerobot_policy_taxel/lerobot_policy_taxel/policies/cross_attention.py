"""Cross-attention between image tokens and tactile tokens."""

from typing import override

from torch import Tensor, nn

from taxel_core.policy.encoders import LATENT_SIZE

_HEAD_COUNT = 4


class CrossAttention(nn.Module):
    """Attention from the image tokens to the tactile tokens and vice versa, each with a residual connection.

    The names of the submodules are keys of `model.safetensors`, so they cannot change.
    """

    def __init__(self, image_token_size: int, tactile_token_size: int) -> None:
        super().__init__()
        self.image_in = nn.Sequential(nn.LayerNorm(image_token_size), nn.Linear(image_token_size, LATENT_SIZE))
        self.touch_in = nn.Sequential(nn.LayerNorm(tactile_token_size), nn.Linear(tactile_token_size, LATENT_SIZE))
        self.to_touch = nn.MultiheadAttention(LATENT_SIZE, _HEAD_COUNT, batch_first=True)
        self.to_image = nn.MultiheadAttention(LATENT_SIZE, _HEAD_COUNT, batch_first=True)
        self.image_out = nn.Linear(LATENT_SIZE, image_token_size)
        self.touch_out = nn.Linear(LATENT_SIZE, tactile_token_size)

    @override
    def forward(
        self, image_tokens: Tensor, tactile_tokens: Tensor, image_padding_mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the updated image tokens and tactile tokens.

        Args:
            image_tokens: Shape (n, image tokens, image_token_size).
            tactile_tokens: Shape (n, tactile tokens, tactile_token_size).
            image_padding_mask: True for the image tokens that are padding, shape (n, image tokens).
        """
        image_latents = self.image_in(image_tokens.to(tactile_tokens))
        tactile_latents = self.touch_in(tactile_tokens)
        image_update, _ = self.to_touch(image_latents, tactile_latents, tactile_latents, need_weights=False)
        tactile_update, _ = self.to_image(
            tactile_latents, image_latents, image_latents, key_padding_mask=image_padding_mask, need_weights=False
        )
        updated_image_tokens = image_tokens + self.image_out(image_update).to(image_tokens)
        updated_tactile_tokens = tactile_tokens + self.touch_out(tactile_update)
        return updated_image_tokens, updated_tactile_tokens
