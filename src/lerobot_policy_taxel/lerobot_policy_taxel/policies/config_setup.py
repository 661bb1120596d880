"""Completion of a policy's config from its dataset. LeRobot saves the config with every checkpoint."""

import json

import numpy as np
from lerobot.datasets import LeRobotDatasetMetadata

from lerobot_policy_taxel.actions.spline_targets import SplineTargets
from lerobot_policy_taxel.configuration_taxel import TactilePolicyConfig
from lerobot_policy_taxel.dataset_files import read_metadata
from lerobot_policy_taxel.features import is_tactile_key
from taxel_core.errors import InvalidArgumentError
from taxel_core.policy.imitation import ACTION_KEY, STATE_KEY, TACTILE_KEY_PREFIX

_MIN_TACTILE_PEAK = 0.05  # Prevents amplifying the noise of a dataset without contact.
# The spread to assume for a dimension that is constant in the dataset. With 0, an action always decodes to its
# constant. With 1, a change of the state at run time is measured in the state's own units.
_CONSTANT_DIMENSION_SPREADS = {ACTION_KEY: 0.0, STATE_KEY: 1.0}


def extract_tactile_features(config: TactilePolicyConfig) -> None:
    """Move the pads from `input_features`, which LeRobot normalizes, to `tactile_shapes`, which the encoder reads.

    Raises:
        InvalidArgumentError: The features do not support `tactile_encoder` or `cross_attention`.
    """
    pad_shapes = {
        key: list(feature.shape) for key, feature in sorted(config.input_features.items()) if is_tactile_key(key)
    }
    config.input_features = {key: feature for key, feature in config.input_features.items() if key not in pad_shapes}
    if not config.has_tactile_encoder:
        config.tactile_shapes = {}
    elif not config.tactile_shapes:  # A config from a checkpoint already has them.
        config.tactile_shapes = pad_shapes

    if config.has_tactile_encoder and not config.tactile_shapes:
        raise InvalidArgumentError(
            f"the dataset has no feature {TACTILE_KEY_PREFIX}<pad>; for a vision-only policy, set tactile_encoder=none"
        )
    if any(len(shape) != 2 for shape in config.tactile_shapes.values()):
        raise InvalidArgumentError(f"each pad must have shape (rows, columns), got {config.tactile_shapes}")
    if config.cross_attention and not config.image_features:
        raise InvalidArgumentError("cross_attention requires a dataset with a camera")


def copy_dataset_properties(config: TactilePolicyConfig, dataset: LeRobotDatasetMetadata) -> None:
    """Copy the frame rate, the metadata and the tactile peak of `dataset` to `config`."""
    config.fps = dataset.fps
    config.metadata_json = json.dumps(read_metadata(dataset.root))
    pad_peaks = [float(np.max(statistics["max"])) for key, statistics in dataset.stats.items() if is_tactile_key(key)]
    config.tactile_peak = max([_MIN_TACTILE_PEAK, *pad_peaks])


def fit_spline_targets(config: TactilePolicyConfig, dataset: LeRobotDatasetMetadata) -> SplineTargets:
    """Fit the training targets of a B-spline policy, and store their ranges in `config`."""
    targets = SplineTargets(dataset.root, config.bspline_tolerance, config.bspline_rows)
    config.bspline_range = targets.segment_range
    config.action_range = targets.action_range
    return targets


def correct_constant_statistics(dataset: LeRobotDatasetMetadata) -> None:
    """Replace the statistics of the constant action and state dimensions in `dataset.stats`.

    LeRobot builds its normalizers from these statistics afterwards. It would otherwise divide a constant dimension by a
    spread that is only rounding error.
    """
    for key, spread in _CONSTANT_DIMENSION_SPREADS.items():
        statistics = dataset.stats.get(key)
        if not statistics:
            continue
        is_constant = statistics["min"] == statistics["max"]
        margin = np.where(is_constant, spread, 0.0)
        statistics["mean"] = np.where(is_constant, statistics["min"], statistics["mean"])
        statistics["std"] = np.where(is_constant, spread, statistics["std"])
        statistics["min"] = statistics["min"] - margin
        statistics["max"] = statistics["max"] + margin
