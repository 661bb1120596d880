"""The dataset, the checkpoint and the program of release 0.2.0 still work."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from lerobot.datasets import LeRobotDataset

from lerobot_policy_taxel.inference import load_checkpoint
from taxel_tools.cli import main

RELEASE = Path(__file__).parents[1] / "test" / "compatibility" / "v0.2.0"


def test_checkpoint_reproduces_its_released_scores(tmp_path):
    scores_path = tmp_path / "scores.json"
    argv = ["compare", "alignment", str(RELEASE / "lerobot_checkpoint"), "--episodes", "2", "--json", str(scores_path)]
    assert main(argv) == 0
    (scores,) = json.loads(scores_path.read_text())["checkpoints"].values()
    (expected,) = json.loads((RELEASE / "lerobot_scores.json").read_text())["checkpoints"].values()
    for metric in ("position_mm", "angle_deg"):
        assert scores[metric]["mean"] == pytest.approx(expected[metric]["mean"], rel=0.01)


def test_episode_bag_converts_to_the_released_features(tmp_path):
    assert main(["dataset", str(RELEASE / "episodes_bag"), "-o", str(tmp_path / "new"), "--task", "alignment"]) == 0
    converted = LeRobotDataset("local/new", tmp_path / "new")
    released = LeRobotDataset("local/released", shutil.copytree(RELEASE / "dataset", tmp_path / "released"))
    assert converted.num_episodes == 1
    assert converted.features.keys() == released.features.keys()


def test_driver_program(tmp_path, monkeypatch):
    checkpoint_directory = shutil.copytree(RELEASE / "lerobot_checkpoint", tmp_path / "runs" / "act")
    frame = {name: np.zeros(shape, np.uint8) for name, shape in load_checkpoint(checkpoint_directory).shapes.items()}
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(RELEASE / "programs" / "lerobot.py", {"time_s": 0.0, "frame": frame})
    assert names["driver"].speed == 2.0
