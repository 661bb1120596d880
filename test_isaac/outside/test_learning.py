"""`taxel train` and `taxel eval` with `--engine isaac`."""

import json

import pytest
import torch

from taxel_core.config.resources import get_shipped_model_path
from taxel_core.policy.bundle import Bundle
from taxel_learn.training.checkpoint import CHECKPOINT_FILENAME
from taxel_learn.training.config import Stage
from taxel_learn.training.defaults import build_train_config
from taxel_learn.training.trainer import Trainer
from taxel_tools.cli import main
from taxel_tools.options import TASKS


@pytest.mark.parametrize("task", TASKS)
def test_ppo_updates_gated_policy(task, tmp_path):
    model_path = get_shipped_model_path(task)
    overrides = {
        "engine": "isaac",
        "init": str(model_path),
        "envs": 4,
        "steps": 4,
        "pretrain_iterations": 0,
        "distil_iterations": 0,
        "ppo_iterations": 2,
    }
    trainer = Trainer(build_train_config(task, {}, overrides), tmp_path, threads=1)
    for _ in range(2):
        stage, _ = trainer.run_iteration()
        assert stage == Stage.PPO

    initial_weights = Bundle(model_path).weights
    trained_weights = dict(trainer.policy.named_parameters())
    max_change = max(
        (trained_weights[name] - initial_weights[name]).abs().max().item()
        for name in trained_weights.keys() & initial_weights.keys()
    )
    assert 0 < max_change < 0.1


def test_train_command_validates_and_saves_engine_in_checkpoint(tmp_path):
    options = (
        "--engine isaac --policy cop --pretrain-iterations 0 --distil-iterations 0 --ppo-iterations 1 "
        "--envs 2 --steps 2 --validation-episodes 2 --threads 1"
    )
    assert main(["train", "alignment", "-o", str(tmp_path), *options.split()]) == 0
    checkpoint = torch.load(tmp_path / CHECKPOINT_FILENAME, weights_only=True)
    assert checkpoint["config"]["engine"] == "isaac"
    assert checkpoint["scores"]


def evaluate_position_error_mm(engine, output_directory):
    json_path = output_directory / f"{engine}.json"
    options = f"--engine {engine} --masks GF --episodes 4 --threads 1"
    assert main(["eval", "alignment", *options.split(), "--json", str(json_path)]) == 0
    return json.loads(json_path.read_text())["masks"]["GF"]["position_mm"]


def test_shipped_alignment_policy_has_similar_error_as_in_mujoco(tmp_path):
    isaac_error_mm = evaluate_position_error_mm("isaac", tmp_path)
    mujoco_error_mm = evaluate_position_error_mm("mujoco", tmp_path)
    assert isaac_error_mm != mujoco_error_mm  # Equal values would mean that `--engine` had no effect.
    assert isaac_error_mm < min(1.5 * mujoco_error_mm, 1)
