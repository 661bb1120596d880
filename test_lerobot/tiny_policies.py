"""Policies that train in seconds and need no download."""

import json
import sys
from unittest.mock import patch

import torchvision
import transformers
from lerobot.scripts import lerobot_train
from synthetic_episodes import TASK
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import nn

ARCHITECTURES = ("act", "diffusion", "smolvla")
MODEL_SUBDIRECTORY = "checkpoints/last/pretrained_model"


def create_tiny_options(vlm_directory):
    """Return the `--policy.*` options of each architecture, and write SmolVLA's VLM config to `vlm_directory`."""
    _write_vlm_config(vlm_directory)
    torchvision.models.resnet_tiny = _create_tiny_backbone
    common_options = {"device": "cpu", "n_action_steps": 4, "optimizer_lr": 3e-3}
    return {
        "act": {
            "type": "taxel_act",
            **common_options,
            "dim_model": 32,
            "n_heads": 2,
            "dim_feedforward": 32,
            "n_encoder_layers": 1,
            "n_vae_encoder_layers": 1,
            "image_channels": [4, 4, 4, 4],
            "chunk_size": 8,
            "dropout": 0.0,
            "kl_weight": 0.1,
        },
        "diffusion": {
            "type": "taxel_diffusion",
            **common_options,
            "down_dims": [16, 16],
            "horizon": 8,
            "diffusion_step_embed_dim": 16,
            "drop_n_last_frames": 0,
            "noise_scheduler_type": "DDIM",
            "num_inference_steps": 4,
            "spatial_softmax_num_keypoints": 4,
            "pretrained_backbone_weights": None,
            "scheduler_warmup_steps": 0,
            "prediction_type": "sample",
            "vision_backbone": "resnet_tiny",
        },
        "smolvla": {
            "type": "taxel_smolvla",
            **common_options,
            "vlm_model_name": str(vlm_directory),
            "num_vlm_layers": 2,
            "resize_imgs_with_padding": [32, 32],
            "chunk_size": 8,
            "num_steps": 4,
            "max_action_dim": 4,
            "max_state_dim": 4,
            "scheduler_warmup_steps": 0,
        },
    }


def _create_tiny_backbone(weights):
    """Diffusion Policy looks up its backbone in torchvision by name, and removes the last two layers."""
    return nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.ReLU(), nn.Conv2d(8, 8, 4, 4), nn.Identity(), nn.Identity())


def _write_vlm_config(directory):
    """Write the processor and the config of a tiny SmolVLM, which SmolVLA initializes with random weights."""
    special_tokens = {
        "fake_image_token": "<fake>",
        "global_image_token": "<global>",
        "image_token": "<image>",
        "end_of_utterance_token": "<end>",
        "video_token": "<video>",
    }
    vocabulary = ["<pad>", "<unk>", *special_tokens.values(), *TASK.split()]
    word_tokenizer = Tokenizer(models.WordLevel({token: index for index, token in enumerate(vocabulary)}, "<unk>"))
    word_tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=word_tokenizer, pad_token="<pad>", unk_token="<unk>", extra_special_tokens=special_tokens
    )
    processor = transformers.SmolVLMProcessor(
        transformers.SmolVLMImageProcessor(), tokenizer, transformers.SmolVLMVideoProcessor()
    )
    processor.save_pretrained(directory)

    layer_config = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2, "initializer_range": 0.1}
    text_config = {
        "model_type": "llama",
        "num_hidden_layers": 2,
        "num_key_value_heads": 2,
        "head_dim": 32,
        "pad_token_id": 0,
        "vocab_size": len(vocabulary),
    }
    config = transformers.SmolVLMConfig(
        text_config=layer_config | text_config,
        vision_config=layer_config | {"num_hidden_layers": 1, "image_size": 32, "patch_size": 8},
        image_token_id=vocabulary.index("<image>"),
        pad_token_id=0,
    )
    config.save_pretrained(directory)


def to_upstream_options(options):
    """Return `options` without Taxel's additions, and with the ResNet of LeRobot's own policy."""
    upstream_options = {name: value for name, value in options.items() if name != "image_channels"}
    if options["type"] == "taxel_smolvla":
        return upstream_options
    return upstream_options | {"vision_backbone": "resnet18", "pretrained_backbone_weights": None}


def run_lerobot_train(*arguments):
    """Run the unmodified `lerobot-train` in this process, which saves several seconds of imports."""
    with patch.object(sys, "argv", ["lerobot-train", *arguments]):
        lerobot_train.main()


def train_policy(dataset_root, output_directory, step_count, options, *extra_arguments):
    """Train a policy with the `--policy.*` values in `options`, and return `output_directory`."""
    policy_arguments = [f"--policy.{name}=" + json.dumps(value).strip('"') for name, value in options.items()]
    run_lerobot_train(
        f"--dataset.root={dataset_root}",
        "--dataset.repo_id=local/data",
        f"--output_dir={output_directory}",
        f"--steps={step_count}",
        "--batch_size=8",
        "--num_workers=0",
        "--trackio.enable=false",
        *policy_arguments,
        *extra_arguments,
    )
    return output_directory
