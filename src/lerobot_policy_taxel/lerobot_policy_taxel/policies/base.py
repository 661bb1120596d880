"""The base class of the three policies. A subclass defines where the tactile tokens enter LeRobot's network."""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NoReturn, override

import numpy as np
import torch
from lerobot.datasets import LeRobotDatasetMetadata
from lerobot.policies.pretrained import PreTrainedPolicy
from torch import Tensor

from lerobot_policy_taxel.actions.plans import Plan
from lerobot_policy_taxel.actions.spline_targets import SplineTargets
from lerobot_policy_taxel.configuration_taxel import TactilePolicyConfig
from lerobot_policy_taxel.policies.config_setup import (
    copy_dataset_properties,
    correct_constant_statistics,
    extract_tactile_features,
    fit_spline_targets,
)
from lerobot_policy_taxel.policies.cross_attention import CrossAttention
from lerobot_policy_taxel.policies.encoders import TactileTokenizer
from taxel_core.errors import InvalidArgumentError, TrainingError
from taxel_core.policy.imitation import ACTION_KEY

Batch = dict[str, Any]  # LeRobot's batch: tensors by feature key, and some other values, such as the task strings.


class TactilePolicy(PreTrainedPolicy):
    """A mixin that adds tactile tokens and B-spline actions. List it before a LeRobot policy in a class's bases.

    Args:
        config: The policy's config. It is completed in place.
        dataset_meta: The training dataset. LeRobot passes it when it creates a policy for training.

    Attributes:
        touch: The tokenizer, or None for a vision-only policy. The name is a key prefix in `model.safetensors`.
        cross: The cross-attention, or None. The name is a key prefix in `model.safetensors`.
    """

    config_class = TactilePolicyConfig
    name = "taxel"
    config: TactilePolicyConfig

    def __init__(
        self, config: TactilePolicyConfig, dataset_meta: LeRobotDatasetMetadata | None = None, **_: object
    ) -> None:
        extract_tactile_features(config)
        self._spline_targets: SplineTargets | None = None
        if dataset_meta is not None:
            copy_dataset_properties(config, dataset_meta)
            correct_constant_statistics(dataset_meta)
            if config.bspline:
                self._spline_targets = fit_spline_targets(config, dataset_meta)
        # The base class calls `reset`, which needs this attribute.
        self._tactile_history: deque[dict[str, Tensor]] = deque(maxlen=config.tactile_history_length)
        super().__init__(config)

        self.touch: TactileTokenizer | None = None
        self.cross: CrossAttention | None = None
        if config.tactile_shapes:
            image_token_size, tactile_token_size = self._get_token_sizes()
            self.touch = TactileTokenizer(config, tactile_token_size)
            if config.cross_attention:
                self.cross = CrossAttention(image_token_size, tactile_token_size)

    @abstractmethod
    def _get_token_sizes(self) -> tuple[int, int]:
        """Return the size of the network's image tokens, and the size that its tactile tokens must have."""

    @abstractmethod
    def _inject_tokens(self, tactile_tokens: Tensor) -> AbstractContextManager[None]:
        """Return a context in which the network also receives `tactile_tokens` (n x n_obs_steps, tokens, size)."""

    def _select_history(self, history: Tensor) -> Tensor:
        """Return the steps of a feature (n, steps, ...) that the network takes. The default is the latest one."""
        return history[:, -1]

    def _pop_action(self, batch: Batch, **kwargs: Any) -> Tensor:
        """Return the next action of LeRobot's queue, which must be refilled through `predict_action_chunk`."""
        return super().select_action(batch, **kwargs)

    @override
    def wrap_with_peft(self, *_: object, **__: object) -> NoReturn:
        """Reject parameter-efficient fine-tuning."""
        raise TrainingError("PEFT is not supported, because it would neither train nor save the tactile encoder")

    @override
    def reset(self) -> None:
        """Clear the action queue and the tactile history before a new episode."""
        super().reset()
        self._tactile_history.clear()

    @override
    def forward(self, batch: Batch, *args: Any, **kwargs: Any) -> tuple[Tensor, dict | None]:
        """Return the training loss, and LeRobot's values to log."""
        if self.config.bspline:
            batch = self._replace_actions_with_segments(batch)
        with self._use_tactile_input(batch) as network_batch:
            return super().forward(network_batch, *args, **kwargs)

    @torch.no_grad()
    def predict_segment(self, batch: Batch, **kwargs: Any) -> Tensor:
        """Return the segments (n, rows, 1 + action size) of a B-spline policy, in frames and in the action's units."""
        self.eval()
        with self._use_tactile_input(batch) as network_batch:
            normalized_segments = super().predict_action_chunk(network_batch, **kwargs).float()
        centre, scale = self._compute_segment_normalization(like=normalized_segments)
        return normalized_segments * scale + centre

    @override
    @torch.no_grad()
    def predict_action_chunk(self, batch: Batch, **kwargs: Any) -> Tensor:
        """Return actions (n, frames, action size) at the dataset's rate.

        A B-spline policy samples its segments, so that LeRobot's tools can run it like any other policy.
        """
        if self.config.bspline:
            segments = self.predict_segment(batch, **kwargs)
            frames = np.arange(self.config.n_action_steps)
            plans = [Plan.from_segment(segment, self.config.action_range) for segment in segments.cpu().numpy()]
            return torch.from_numpy(np.stack([plan.evaluate(frames) for plan in plans])).to(segments)
        self.eval()
        with self._use_tactile_input(batch) as network_batch:
            return super().predict_action_chunk(network_batch, **kwargs)

    @override
    @torch.no_grad()
    def select_action(self, batch: Batch, **kwargs: Any) -> Tensor:
        """Return the action for one rollout step. `batch` holds each pad's current heat map (n, rows, columns)."""
        heat_maps = self._get_heat_maps(batch)
        # The first frame of an episode fills the whole history.
        repeat_count = 1 if self._tactile_history else self.config.tactile_history_length
        self._tactile_history.extend([heat_maps] * repeat_count)
        histories = {key: torch.cat([step[key] for step in self._tactile_history], dim=1) for key in heat_maps}
        return self._pop_action({**batch, **histories}, **kwargs)

    @contextmanager
    def _use_tactile_input(self, batch: Batch) -> Iterator[Batch]:
        """Inject the tactile tokens of `batch`, and yield the batch without the steps that only the encoder needs."""
        network_batch = dict(batch)
        for key, feature in self.config.input_features.items():
            has_time_axis = key in batch and batch[key].ndim == len(feature.shape) + 2
            if has_time_axis:
                network_batch[key] = self._select_history(batch[key])
        if self.touch is None:
            yield network_batch
            return

        history_length = self.config.tactile_history_length
        heat_maps = [pad_maps.expand(-1, history_length, -1, -1) for pad_maps in self._get_heat_maps(batch).values()]
        with self._inject_tokens(self.touch(heat_maps)):
            yield network_batch

    def _get_heat_maps(self, batch: Batch) -> dict[str, Tensor]:
        """Return each pad's heat maps as (n, steps, rows, columns). LeRobot's processors add no batch axis to a pad."""
        heat_maps = {}
        for key, shape in self.config.tactile_shapes.items():
            if key not in batch:
                raise InvalidArgumentError(f"the policy requires {key} with shape {shape}, but it is missing")
            if list(batch[key].shape[-2:]) != shape:
                raise InvalidArgumentError(f"the policy requires {key} with shape {shape}, got {batch[key].shape}")
            pad_maps = batch[key].float()
            heat_maps[key] = pad_maps if pad_maps.ndim == 4 else pad_maps.reshape(-1, 1, *shape)
        return heat_maps

    def _replace_actions_with_segments(self, batch: Batch) -> Batch:
        """Return `batch` with the normalized segment of each frame as the training target."""
        if self._spline_targets is None:
            raise TrainingError("training a B-spline policy requires the dataset; create the policy with dataset_meta")
        centre, scale = self._compute_segment_normalization(like=batch[ACTION_KEY])
        segments = torch.from_numpy(self._spline_targets.get_segments(batch["index"].cpu().numpy())).to(centre)
        padding_mask = segments.new_zeros(segments.shape[:2], dtype=torch.bool)
        return {**batch, ACTION_KEY: (segments - centre) / scale, "action_is_pad": padding_mask}

    def _compute_segment_normalization(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """Return the centre and the half-width of each segment column's range, with the dtype and device of `like`."""
        minimum, maximum = like.new_tensor(self.config.bspline_range)
        centre = (minimum + maximum) / 2
        half_width = ((maximum - minimum) / 2).clamp_min(self.config.bspline_tolerance)
        return centre, half_width
