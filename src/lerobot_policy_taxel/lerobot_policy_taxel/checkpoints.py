"""Loading a checkpoint of `lerobot-train`, and inferring plans from numpy observations."""

import hashlib
import json
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from lerobot.configs import FeatureType, PreTrainedConfig
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.diffusion.configuration_diffusion import DiffusionConfig
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from torch import Tensor

from lerobot_policy_taxel.actions.plans import Plan
from lerobot_policy_taxel.configuration_taxel import TactilePolicyConfig
from lerobot_policy_taxel.dataset_files import read_info, read_metadata
from lerobot_policy_taxel.features import Frame, is_image_key, is_tactile_key
from taxel_core.errors import FileAccessError, FileFormatError, IncompatiblePolicyError
from taxel_core.faults import FaultCode
from taxel_core.io.decoding import decode_record
from taxel_core.policy.imitation import ACTION_KEY, STATE_KEY

_SUPPORTED_POLICY_TYPES = ("taxel_act", "taxel_diffusion", "taxel_smolvla", "act", "diffusion", "smolvla")
_MODEL_SUBDIRECTORIES = ("", "pretrained_model", "checkpoints/last/pretrained_model")
_PROCESSOR_FILENAMES = ("policy_preprocessor.json", "policy_postprocessor.json")
_INFERENCE_LOCK = threading.Lock()  # Drivers may share a network, and all of them share PyTorch's random generator.


class _ProcessorFile(msgspec.Struct):
    """The fields of a processor's file that the plugin checks."""

    steps: list[dict[str, object]]


class _TrainingDatasetEntry(msgspec.Struct):
    """The fields of `dataset` in `train_config.json` that the plugin uses."""

    root: str | None


class _TrainConfigFile(msgspec.Struct):
    """The fields of `train_config.json` that the plugin uses."""

    dataset: _TrainingDatasetEntry


class Checkpoint:
    """A trained ACT, Diffusion Policy or SmolVLA, with or without Taxel's extensions. Use `load_checkpoint`.

    Attributes:
        config: LeRobot's config of the policy.
        policy: The network.
        sha256: The hash of `model.safetensors`.
        shapes: The shape of each observation feature that the policy reads. An image is (height, width, 3).
        history_length: The number of frames that `infer_plan` takes.
        action_size: The number of action dimensions.
        action_names: Their names, or None if the dataset had none.
        fps: The frame rate of the training dataset.
        metadata: The content of that dataset's `meta/taxel.json`, or an empty dictionary.
        uses_bspline: Whether the policy predicts B-spline segments instead of action chunks.
        is_gated: Whether the policy has the gated encoder.
        mask: The mask with which a gated policy was saved, otherwise None.
    """

    fps: float
    metadata: dict[str, Any]
    action_names: list[str] | None

    def __init__(self, model_directory: Path, device: str, dataset_root: Path | None) -> None:
        config = _load_config(model_directory, device)
        _reject_unregistered_steps(model_directory)
        self.config = config
        self.policy = get_policy_class(config.type).from_pretrained(model_directory, config=config, strict=True)
        self._preprocessor, self._postprocessor = make_pre_post_processors(
            config, model_directory, preprocessor_overrides={"device_processor": {"device": config.device}}
        )
        with (model_directory / "model.safetensors").open("rb") as weights_file:
            self.sha256 = hashlib.file_digest(weights_file, "sha256").hexdigest()

        self.shapes = _get_input_shapes(config)
        self.history_length: int = config.n_obs_steps
        self.action_size: int = config.output_features[ACTION_KEY].shape[0]
        self.uses_bspline = False
        self.is_gated = False
        self.mask: str | None = None
        if isinstance(config, TactilePolicyConfig) and config.fps:
            self.fps = config.fps
            self._copy_tactile_config(config)
        else:
            self._read_dataset_properties(dataset_root or _find_training_dataset(model_directory))

    def get_action_range(self) -> np.ndarray:
        """Return the minimum and the maximum of the training dataset's actions, shape (2, `action_size`)."""
        if self.uses_bspline:
            return np.array(self.config.action_range)
        statistics = {name: values for step in self._postprocessor.steps for name, values in step.state_dict().items()}
        return np.array([statistics[f"{ACTION_KEY}.{bound}"].tolist() for bound in ("min", "max")])

    def infer_plan(self, frames: Sequence[Frame], task: str = "", mask: str | None = None, seed: int = 0) -> Plan:
        """Run the policy once.

        Args:
            frames: The last `history_length` observations, oldest first, one dataset frame apart.
            task: The instruction for SmolVLA.
            mask: The mask of a gated policy. The default is `self.mask`.
            seed: The seed of a generative policy's noise. PyTorch's global random state is left unchanged.

        Raises:
            IncompatiblePolicyError: The output of the policy is not finite.
        """
        batch = {key: self._stack_feature(key, frames) for key in self.shapes}
        predict = self.policy.predict_segment if self.uses_bspline else self.policy.predict_action_chunk
        with _INFERENCE_LOCK, torch.no_grad(), torch.random.fork_rng():
            if self.is_gated:
                self.config.tactile_mask = mask or self.mask
            torch.manual_seed(seed)
            prediction = predict(self._preprocessor({**batch, "task": [task]}))
            output_rows = self._postprocessor(prediction)[0].float().numpy()
        if not np.isfinite(output_rows).all():
            raise IncompatiblePolicyError("the policy returned a non-finite action", FaultCode.NON_FINITE_COMMAND)
        if self.uses_bspline:
            return Plan.from_segment(output_rows, self.config.action_range)
        return Plan.from_chunk(output_rows)

    def _stack_feature(self, key: str, frames: Sequence[Frame]) -> Tensor:
        """Return one feature as a batch of size 1. It has a time axis if the network expects one."""
        history = torch.from_numpy(np.stack([frame[key] for frame in frames])).float()
        if is_image_key(key):
            history = history.movedim(3, 1) / 255
        if is_tactile_key(key):
            return history[None]
        if isinstance(self.config, DiffusionConfig):
            return history[None, -self.config.n_obs_steps :]
        return history[-1:]

    def _copy_tactile_config(self, config: TactilePolicyConfig) -> None:
        self.metadata = json.loads(config.metadata_json)
        self.action_names = config.action_feature_names
        self.history_length = config.tactile_history_length
        self.uses_bspline = config.bspline
        self.is_gated = config.is_gated
        self.mask = config.tactile_mask if config.is_gated else None
        self.shapes |= {key: tuple(shape) for key, shape in config.tactile_shapes.items()}

    def _read_dataset_properties(self, dataset_root: Path) -> None:
        """Read from the training dataset what the configs of LeRobot's own policies do not store."""
        info = read_info(dataset_root)
        self.fps = info.fps
        self.metadata = read_metadata(dataset_root)
        action_names = info.features[ACTION_KEY].names
        self.action_names = action_names if isinstance(action_names, list) else None


def load_checkpoint(path: Path | str, device: str = "cpu", dataset: Path | None = None) -> Checkpoint:
    """Load a trained policy, and run one inference, because the first one is by far the slowest.

    Args:
        path: The `output_dir` of `lerobot-train`, one of its checkpoints, or a checkpoint's `pretrained_model`.
        device: The PyTorch device for inference.
        dataset: The dataset that supplies the frame rate and metadata for LeRobot's own policies, which store neither.
            The default is the dataset that the policy was trained on.

    Raises:
        FileAccessError: `path` contains no checkpoint, or a required dataset is missing.
        FileFormatError: A file is missing from the checkpoint or corrupt, or would execute arbitrary code.
        IncompatiblePolicyError: The policy is not supported, or its output is not finite.
    """
    model_directory = _find_model_directory(path)
    try:
        checkpoint = Checkpoint(model_directory, device, dataset)
        zero_frame = {key: np.zeros(shape) for key, shape in checkpoint.shapes.items()}
        checkpoint.infer_plan([zero_frame] * checkpoint.history_length)
    except (FileAccessError, IncompatiblePolicyError) as error:
        raise type(error)(f"cannot load {model_directory}: {error}", error.code) from error
    except Exception as error:  # LeRobot and its dependencies raise many exception types for a corrupt file.
        raise FileFormatError(f"cannot load {model_directory}: {error}") from error
    return checkpoint


def _find_model_directory(path: Path | str) -> Path:
    for subdirectory in _MODEL_SUBDIRECTORIES:
        directory = Path(path) / subdirectory
        if (directory / "config.json").is_file():
            return directory
    raise FileAccessError(f"{path} is not a directory with a checkpoint of lerobot-train")


def _load_config(model_directory: Path, device: str) -> PreTrainedConfig:
    config = PreTrainedConfig.from_pretrained(model_directory, cli_overrides=[f"--device={device}"])
    if config.type not in _SUPPORTED_POLICY_TYPES:
        raise IncompatiblePolicyError(
            f"the policy type must be one of {', '.join(_SUPPORTED_POLICY_TYPES)}, got {config.type}"
        )
    if isinstance(config, ACTConfig) and config.temporal_ensemble_coeff is not None:
        raise IncompatiblePolicyError(
            "temporal ensembling is not supported; set temporal_ensemble_coeff to null in config.json"
        )
    if isinstance(config, ACTConfig | DiffusionConfig):
        config.pretrained_backbone_weights = None  # The checkpoint contains the backbone, so skip the download.
    return config


def _reject_unregistered_steps(model_directory: Path) -> None:
    """Reject a processor step that is given as a class path, because LeRobot would import and call that class."""
    for filename in _PROCESSOR_FILENAMES:
        path = model_directory / filename
        for step in decode_record(json.loads(path.read_bytes()), _ProcessorFile, path).steps:
            if "registry_name" not in step:
                raise FileFormatError(f"{path} has a step without registry_name, which could run any code: {step}")


def _get_input_shapes(config: PreTrainedConfig) -> dict[str, tuple[int, ...]]:
    """Return the shapes of the `input_features` that the network reads, with images as (height, width, channels)."""
    shapes = {}
    for key, feature in config.input_features.items():
        is_unused_state = feature.type is FeatureType.STATE and key != STATE_KEY
        is_placeholder_camera = ".empty_camera_" in key
        if is_unused_state or is_placeholder_camera:
            continue
        if feature.type is FeatureType.VISUAL:
            shapes[key] = (*feature.shape[1:], feature.shape[0])
        else:
            shapes[key] = tuple(feature.shape)
    return shapes


def _find_training_dataset(model_directory: Path) -> Path:
    path = model_directory / "train_config.json"
    if path.exists():
        root = decode_record(json.loads(path.read_bytes()), _TrainConfigFile, path).dataset.root
        if root is not None and Path(root).is_dir():
            return Path(root)
    raise FileAccessError("the checkpoint does not store its fps; specify the directory of its training dataset")
