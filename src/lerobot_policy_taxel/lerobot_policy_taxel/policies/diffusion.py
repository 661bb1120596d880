"""Diffusion Policy with tactile input. The flattened tactile tokens are appended to the U-Net's conditioning."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, override

import torch
from lerobot.policies.diffusion.modeling_diffusion import (
    DiffusionConditionalUnet1d,
    DiffusionModel,
    DiffusionPolicy,
    DiffusionRgbEncoder,
)
from torch import Tensor, nn

from lerobot_policy_taxel.configuration_taxel import TaxelDiffusionConfig
from lerobot_policy_taxel.policies.base import TactilePolicy

_TACTILE_TOKEN_SIZE = 32  # With the defaults, a pad then adds twice as many values to the conditioning as a camera.
_VALUES_PER_KEYPOINT = 2


class SegmentDiffusionModel(DiffusionModel):
    """A diffusion model that returns all rows of its sample, because the rows of a segment are not timesteps."""

    @override
    def generate_actions(self, batch: dict[str, Tensor], noise: Tensor | None = None) -> Tensor:
        """Return normalized segments, shape (n, horizon, 1 + action size)."""
        conditioning = self._prepare_global_conditioning(batch)
        return self.conditional_sample(len(conditioning), global_cond=conditioning, noise=noise)


class TaxelDiffusionPolicy(TactilePolicy, DiffusionPolicy):
    """The policy type `taxel_diffusion`."""

    config_class = TaxelDiffusionConfig
    name = "taxel_diffusion"

    def __init__(self, config: TaxelDiffusionConfig, **kwargs: Any) -> None:
        super().__init__(config, **kwargs)
        if config.bspline:
            self.diffusion.__class__ = SegmentDiffusionModel
        if self.touch is not None:
            size_per_step = _compute_base_conditioning_size(config) + self.touch.flattened_size
            self.diffusion.unet = DiffusionConditionalUnet1d(config, global_cond_dim=size_per_step * config.n_obs_steps)
            self.diffusion.unet.register_load_state_dict_pre_hook(self._pad_vision_only_weights)
            if config.compile_model:
                self.diffusion.unet.compile(mode=config.compile_mode)

    @override
    def get_optim_params(self) -> Iterator[nn.Parameter]:
        """Return all parameters. The base class would omit the tokenizer and the cross-attention."""
        return self.parameters()

    def _pad_vision_only_weights(self, unet: nn.Module, state_dict: dict[str, Tensor], prefix: str, *_: object) -> None:
        """Append zero weights for the tactile tokens when loading a U-Net that was trained without them."""
        assert self.touch is not None
        tactile_size = self.touch.flattened_size * self.config.n_obs_steps
        for name, parameter in unet.named_parameters(prefix.removesuffix(".")):
            is_conditioning_layer = "cond_encoder" in name and name in state_dict
            if is_conditioning_layer and state_dict[name].shape[-1] + tactile_size == parameter.shape[-1]:
                state_dict[name] = nn.functional.pad(state_dict[name], (0, tactile_size))

    def _get_image_encoders(self) -> list[DiffusionRgbEncoder]:
        return [module for module in self.diffusion.modules() if isinstance(module, DiffusionRgbEncoder)]

    @override
    def _get_token_sizes(self) -> tuple[int, int]:
        image_encoders = self._get_image_encoders()
        image_token_size = image_encoders[0].pool.nets.in_channels if image_encoders else 0
        return image_token_size, _TACTILE_TOKEN_SIZE

    @override
    def _select_history(self, history: Tensor) -> Tensor:
        return history[:, -self.config.n_obs_steps :]

    @override
    @contextmanager
    def _inject_tokens(self, tactile_tokens: Tensor) -> Iterator[None]:
        def apply_cross_attention(_: nn.Module, __: tuple, feature_maps: Tensor) -> Tensor:
            """Use each cell of the feature maps as an image token. A shared backbone outputs all cameras at once."""
            nonlocal tactile_tokens
            assert self.cross is not None
            cells = feature_maps.movedim(1, 3)
            image_tokens = cells.reshape(len(tactile_tokens), -1, feature_maps.shape[1])
            image_tokens, tactile_tokens = self.cross(image_tokens, tactile_tokens)
            return image_tokens.reshape(cells.shape).movedim(3, 1)

        def extend_conditioning(_: nn.Module, args: tuple, kwargs: dict) -> tuple[tuple, dict]:
            conditioning = kwargs["global_cond"]
            flattened_tokens = tactile_tokens.reshape(len(conditioning), -1).to(conditioning)
            return args, {**kwargs, "global_cond": torch.cat([conditioning, flattened_tokens], dim=1)}

        with ExitStack() as hooks:
            hooks.enter_context(self.diffusion.unet.register_forward_pre_hook(extend_conditioning, with_kwargs=True))
            if self.cross is not None:
                for image_encoder in self._get_image_encoders():
                    hooks.enter_context(image_encoder.backbone.register_forward_hook(apply_cross_attention))
            yield


def _compute_base_conditioning_size(config: TaxelDiffusionConfig) -> int:
    """Return the number of conditioning values per observation step that come from the state and the cameras."""
    state_features = [config.robot_state_feature, config.env_state_feature]
    state_size = sum(feature.shape[0] for feature in state_features if feature)
    image_size = len(config.image_features) * _VALUES_PER_KEYPOINT * config.spatial_softmax_num_keypoints
    return state_size + image_size
