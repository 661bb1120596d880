"""Loading checkpoints, rejecting invalid ones, and fine-tuning those of LeRobot's own policies."""

import json
import re
import shutil
import sys
from contextlib import contextmanager

import pytest
import torch
from lerobot.policies.factory import make_pre_post_processors
from safetensors.torch import load_file, save_file
from synthetic_episodes import ACTION_NAMES, CAMERA_KEY, FPS, METADATA, PAD_KEY, TASK, make_frame
from tiny_policies import MODEL_SUBDIRECTORY, to_upstream_options, train_policy

from lerobot_policy_taxel.inference import load_checkpoint
from taxel_core.errors import FileAccessError, FileFormatError, IncompatiblePolicyError
from taxel_core.faults import FaultCode
from taxel_core.policy.imitation import STATE_KEY


@pytest.fixture
def model_directory(train_cached, tmp_path):
    """A copy of a checkpoint that the test may modify."""
    output_directory = train_cached("act", tactile_encoder="gated", bspline=True)
    return shutil.copytree(output_directory / MODEL_SUBDIRECTORY, tmp_path / "model")


@contextmanager
def edit_json(path):
    content = json.loads(path.read_text())
    yield content
    path.write_text(json.dumps(content))


def test_checkpoint_loads_without_training_dataset(model_directory):
    (model_directory / "train_config.json").unlink()
    checkpoint = load_checkpoint(model_directory)
    assert checkpoint.fps == FPS
    assert checkpoint.metadata == METADATA
    assert checkpoint.action_names == ACTION_NAMES
    assert checkpoint.shapes == {CAMERA_KEY: (64, 64, 3), STATE_KEY: (3,), PAD_KEY: (12, 32)}


@pytest.mark.parametrize("filename", ["policy_preprocessor.json", "policy_postprocessor.json"])
@pytest.mark.parametrize(
    ("step", "expected_in_error"),
    [
        pytest.param({"class": "untrusted_module.Step", "config": {}}, "registry_name", id="third_party_class"),
        pytest.param(
            {"class": "lerobot.processor.IdentityProcessorStep", "config": {}}, "registry_name", id="lerobot_class"
        ),
        pytest.param(
            {"registry_name": "action_tokenizer_processor", "config": {"trust_remote_code": True}},
            "trust_remote_code",
            id="remote_code",
        ),
    ],
)
def test_processor_step_that_imports_code_is_rejected(model_directory, filename, step, expected_in_error, monkeypatch):
    (model_directory / "untrusted_module.py").write_text("class Step: ...")
    monkeypatch.syspath_prepend(model_directory)
    with edit_json(model_directory / filename) as processor:
        processor["steps"].append(step)
    with edit_json(model_directory / "config.json") as config:
        config["trust_remote_code"] = True

    with pytest.raises(FileFormatError, match=expected_in_error):
        load_checkpoint(model_directory)
    assert "untrusted_module" not in sys.modules


@pytest.mark.parametrize(
    "corrupt_file",
    [
        pytest.param(lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]), id="truncated"),
        pytest.param(lambda path: path.write_bytes(b"[]"), id="wrong_type"),
        pytest.param(lambda path: path.unlink(), id="deleted"),
    ],
)
def test_corrupt_file_raises_error_with_directory(model_directory, corrupt_file):
    required_paths = set(model_directory.iterdir()) - {model_directory / "train_config.json"}
    for path in sorted(required_paths):
        original_content = path.read_bytes()
        corrupt_file(path)
        with pytest.raises((FileAccessError, FileFormatError), match=re.escape(str(model_directory))):
            load_checkpoint(model_directory)
        path.write_bytes(original_content)


@pytest.mark.parametrize(
    "overrides", [{"type": "unknown"}, {"chunk_size": "many"}, {"tactile_encoder": "cnn"}, {"unknown_field": 1}]
)
def test_invalid_config_is_rejected(model_directory, overrides):
    with edit_json(model_directory / "config.json") as config:
        config.update(overrides)
    with pytest.raises(FileFormatError, match=re.escape(str(model_directory))):
        load_checkpoint(model_directory)


def test_weights_with_non_finite_output_are_rejected(model_directory):
    weights_path = model_directory / "model.safetensors"
    weights = load_file(weights_path)
    save_file(weights | {"touch.places": weights["touch.places"] * torch.nan}, weights_path)
    with pytest.raises(IncompatiblePolicyError) as raised:
        load_checkpoint(model_directory)
    assert raised.value.code == FaultCode.NON_FINITE_COMMAND


@pytest.mark.parametrize(("architecture", "bspline"), [("act", False), ("diffusion", False), ("smolvla", True)])
def test_upstream_policy_loads_and_fine_tunes_with_tactile_input(
    architecture, bspline, dataset_root, tiny_options, tmp_path
):
    options = to_upstream_options(tiny_options[architecture])
    base_path = train_policy(dataset_root, tmp_path / "base", 1, options | {"type": architecture, "push_to_hub": False})
    base = load_checkpoint(base_path)
    assert base.fps == FPS
    assert set(base.shapes) == {CAMERA_KEY, STATE_KEY}

    options |= {"pretrained_path": str(base_path / MODEL_SUBDIRECTORY), "optimizer_lr": 1e-6, "bspline": bspline}
    tuned_path = train_policy(dataset_root, tmp_path / "tuned", 1, options, "--seed=1")
    tuned = load_checkpoint(tuned_path)
    tuned_parameters = dict(tuned.policy.named_parameters())
    for name, base_parameter in base.policy.named_parameters():
        common_region = tuple(slice(size) for size in base_parameter.shape)
        assert torch.allclose(base_parameter, tuned_parameters[name][common_region], atol=1e-4), name

    left_plan = tuned.infer_plan([make_frame(-1)] * tuned.history_length, TASK)
    right_plan = tuned.infer_plan([make_frame(1)] * tuned.history_length, TASK)
    assert (left_plan.evaluate(0) != right_plan.evaluate(0)).any()

    # A B-spline policy unnormalizes its own segments, so its postprocessor must be the identity.
    _, postprocessor = make_pre_post_processors(tuned.config, tuned_path / MODEL_SUBDIRECTORY)
    assert torch.equal(postprocessor(torch.ones(1, 3)), torch.ones(1, 3)) == bspline
