"""The configs of the three policy types. LeRobot finds `modeling_taxel` and `processor_taxel` by this module's name.

The field names are command-line options and keys of `config.json`. The comment above a field is its `--help` text.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import override

from lerobot.configs import NormalizationMode, PolicyFeature, PreTrainedConfig
from lerobot.optim.schedulers import DiffuserSchedulerConfig
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.diffusion.configuration_diffusion import DiffusionConfig
from lerobot.policies.smolvla.configuration_smolvla import SmolVLAConfig

from taxel_core.errors import InvalidArgumentError
from taxel_core.policy.masks import parse_mask

_MIN_BSPLINE_ROWS = 12
_WARMUP_STEP_COUNT = 100


class TactileEncoderType(StrEnum):
    """The values of `tactile_encoder`."""

    CNN = "cnn"
    MLP = "mlp"
    GATED = "gated"
    NONE = "none"


@dataclass
class TactilePolicyConfig(PreTrainedConfig):
    """The fields that Taxel adds to the config of a LeRobot policy."""

    push_to_hub: bool = False
    # The encoder of the heat maps: cnn, mlp or gated, or none for a vision-only policy.
    tactile_encoder: str = TactileEncoderType.CNN.value
    # The number of tokens per pad for cnn and mlp. The gated encoder has one token each for G, F and C.
    tactile_tokens: int = 4
    # The representations that the gated encoder uses at inference. Training samples all eight masks uniformly.
    tactile_mask: str = "GFC"
    # Add cross-attention in both directions between the image tokens and the tactile tokens.
    cross_attention: bool = False
    # Predict the knots and control points of a cubic B-spline instead of a chunk of actions.
    bspline: bool = False
    # The maximum error of the spline fit to a demonstration, in the action's units.
    bspline_tolerance: float = 0.002
    # The number of knots per segment. It replaces the chunk length.
    bspline_rows: int = 16

    # Set from the dataset: the shape of each pad. Pads are not input_features, whose statistics are per column.
    tactile_shapes: dict[str, list[int]] = field(default_factory=dict)
    # Set from the dataset: the maximum value of the heat maps, by which they are divided.
    tactile_peak: float = 1.0
    # Set from the dataset: the minimum and the maximum of each column of the B-spline segments.
    bspline_range: list[list[float]] = field(default_factory=list)
    # Set from the dataset: the minimum and the maximum of each action dimension.
    action_range: list[list[float]] = field(default_factory=list)
    # Set from the dataset: the name of each action dimension.
    action_feature_names: list[str] | None = None
    # Set from the dataset: the frame rate.
    fps: float | None = None
    # Set from the dataset: the content of meta/taxel.json.
    metadata_json: str = "{}"

    @override
    def __post_init__(self) -> None:
        self._validate_options()
        self.tactile_mask = parse_mask(self.tactile_mask)
        if self.bspline:
            self._set_output_row_count(self.bspline_rows)
            self.n_action_steps: int = min(self.n_action_steps, self.bspline_rows)
            self.normalization_mapping: dict[str, NormalizationMode] = {
                **self.normalization_mapping,
                "ACTION": NormalizationMode.IDENTITY,  # The policy normalizes segments with `bspline_range`.
            }
        super().__post_init__()

    def _validate_options(self) -> None:
        if self.tactile_encoder not in TactileEncoderType:
            raise InvalidArgumentError(
                f"tactile_encoder must be one of {', '.join(TactileEncoderType)}, got {self.tactile_encoder!r}"
            )
        if self.cross_attention and not self.has_tactile_encoder:
            raise InvalidArgumentError("cross_attention requires a tactile_encoder other than none")
        if self.tactile_tokens < 1:
            raise InvalidArgumentError(f"tactile_tokens must be at least 1, got {self.tactile_tokens}")
        if not self.bspline_tolerance > 0:
            raise InvalidArgumentError(f"bspline_tolerance must be positive, got {self.bspline_tolerance}")
        if self.bspline_rows < _MIN_BSPLINE_ROWS:
            raise InvalidArgumentError(f"bspline_rows must be at least {_MIN_BSPLINE_ROWS}, got {self.bspline_rows}")

    def _set_output_row_count(self, row_count: int) -> None:
        """Set the field of the base config that determines how many rows the network predicts."""
        self.chunk_size = row_count

    @property
    def has_tactile_encoder(self) -> bool:
        """Whether the policy reads tactile data."""
        return self.tactile_encoder != TactileEncoderType.NONE

    @property
    def is_gated(self) -> bool:
        """Whether the policy has the gated encoder, and therefore a mask."""
        return self.tactile_encoder == TactileEncoderType.GATED

    @property
    def tactile_history_length(self) -> int:
        """The number of tactile frames per inference. The gated encoder needs one extra frame to compute C."""
        return self.n_obs_steps + 1 if self.is_gated else self.n_obs_steps

    @property
    @override
    def action_feature(self) -> PolicyFeature | None:
        """One row of the network's output. A row of a B-spline segment has a knot before the action dimensions."""
        feature = super().action_feature
        if feature is None or not self.bspline:
            return feature
        return PolicyFeature(type=feature.type, shape=(feature.shape[0] + 1,))

    @property
    @override
    def observation_delta_indices(self) -> list[int] | None:
        """The frame offsets that the dataset loads for each observation feature."""
        if self.tactile_history_length > 1:
            return list(range(1 - self.tactile_history_length, 1))
        return super().observation_delta_indices

    @property
    def image_observation_delta_indices(self) -> list[int] | None:
        """The frame offsets for images, if they need fewer than the pads. LeRobot looks up this property by name."""
        if self.tactile_history_length > self.n_obs_steps:
            return list(range(1 - self.n_obs_steps, 1))
        return None

    @property
    def state_observation_delta_indices(self) -> list[int] | None:
        """The frame offsets for the state, which equal those for images. LeRobot looks up this property by name."""
        return self.image_observation_delta_indices


@PreTrainedConfig.register_subclass("taxel_act")
@dataclass
class TaxelACTConfig(TactilePolicyConfig, ACTConfig):
    """ACT with tactile tokens."""

    # Channels of a small CNN that replaces the ResNet on a CPU, such as [16,32,64,64]. Each layer halves the image.
    image_channels: list[int] = field(default_factory=list)
    # Warm up the learning rate, then decay it to zero at the last step. By default, ACT's learning rate is constant.
    cosine_decay: bool = False

    @override
    def __post_init__(self) -> None:
        if self.image_channels:
            self.pretrained_backbone_weights = None
        super().__post_init__()

    @override
    def get_scheduler_preset(self) -> DiffuserSchedulerConfig | None:
        """Return the learning rate schedule, or None for a constant rate."""
        if not self.cosine_decay:
            return None
        return DiffuserSchedulerConfig(name="cosine", num_warmup_steps=_WARMUP_STEP_COUNT)


@PreTrainedConfig.register_subclass("taxel_diffusion")
@dataclass
class TaxelDiffusionConfig(TactilePolicyConfig, DiffusionConfig):
    """Diffusion Policy with tactile tokens."""

    # Redeclared, because the dataclass would otherwise inherit the default of `PreTrainedConfig` from its first base.
    n_obs_steps: int = DiffusionConfig.n_obs_steps

    @override
    def _set_output_row_count(self, row_count: int) -> None:
        self.horizon = row_count


@PreTrainedConfig.register_subclass("taxel_smolvla")
@dataclass
class TaxelSmolVLAConfig(TactilePolicyConfig, SmolVLAConfig):
    """SmolVLA with tactile tokens."""
