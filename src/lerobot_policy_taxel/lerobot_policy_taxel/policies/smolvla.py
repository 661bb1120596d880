"""SmolVLA with tactile input. Its prefix is [image tokens, language tokens, tactile tokens, state]."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, override

import torch
from lerobot.policies.smolvla.modeling_smolvla import SmolVLAPolicy, VLAFlowMatching
from torch import Tensor

from lerobot_policy_taxel.configuration_taxel import TaxelSmolVLAConfig
from lerobot_policy_taxel.policies.base import Batch, TactilePolicy
from lerobot_policy_taxel.policies.cross_attention import CrossAttention
from taxel_core.policy.imitation import ACTION_KEY


class TactileFlowMatching(VLAFlowMatching):
    """SmolVLA's network, with tactile tokens in its prefix.

    Attributes:
        tactile_input: The tactile tokens and the cross-attention. The policy sets it for the duration of a call,
            because `embed_prefix` does not receive the batch. The tuple keeps PyTorch from registering the module.
    """

    tactile_input: tuple[Tensor, CrossAttention | None]

    @override
    def embed_prefix(
        self, images: list[Tensor], img_masks: list[Tensor], lang_tokens: Tensor, lang_masks: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the prefix tokens, which of them are not padding, and which of them start an attention block."""
        prefix, is_valid, is_block_start = super().embed_prefix(images, img_masks, lang_tokens, lang_masks, state)
        tactile_tokens, cross_attention = self.tactile_input
        # Padding may follow the state, which is therefore located as the only token that starts an attention block.
        state_start = int(is_block_start[0].int().argmax())
        language_start = state_start - lang_tokens.shape[1]
        image_tokens = prefix[:, :language_start]
        language_tokens = prefix[:, language_start:state_start]
        if cross_attention is not None:
            image_padding_mask = ~is_valid[:, :language_start]
            image_tokens, tactile_tokens = cross_attention(image_tokens, tactile_tokens, image_padding_mask)

        all_true = is_valid.new_ones(tactile_tokens.shape[:2])
        all_false = ~all_true
        return (
            torch.cat([image_tokens, language_tokens, tactile_tokens.to(prefix), prefix[:, state_start:]], dim=1),
            torch.cat([is_valid[:, :state_start], all_true, is_valid[:, state_start:]], dim=1),
            torch.cat([is_block_start[:, :state_start], all_false, is_block_start[:, state_start:]], dim=1),
        )


class TaxelSmolVLAPolicy(TactilePolicy, SmolVLAPolicy):
    """The policy type `taxel_smolvla`."""

    config_class = TaxelSmolVLAConfig
    name = "taxel_smolvla"

    def __init__(self, config: TaxelSmolVLAConfig, **kwargs: Any) -> None:
        super().__init__(config, **kwargs)
        if self.touch is not None:
            self.model.__class__ = TactileFlowMatching  # Constructing a new instance would load the VLM a second time.

    @override
    def _get_token_sizes(self) -> tuple[int, int]:
        token_size = self.model.state_proj.out_features
        return token_size, token_size

    @override
    def _pop_action(self, batch: Batch, **kwargs: Any) -> Tensor:
        """Manage the queue here, because SmolVLA's `select_action` bypasses `predict_action_chunk`."""
        queue = self._queues[ACTION_KEY]
        if not queue:
            actions = self.predict_action_chunk(batch, **kwargs)
            queue.extend(actions.transpose(0, 1)[: self.config.n_action_steps])
        return queue.popleft()

    @override
    @contextmanager
    def _inject_tokens(self, tactile_tokens: Tensor) -> Iterator[None]:
        self.model.tactile_input = (tactile_tokens, self.cross)
        try:
            yield
        finally:
            del self.model.tactile_input
