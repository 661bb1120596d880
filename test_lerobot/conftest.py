"""Fixtures for the LeRobot plugin. These tests run in the plugin's own environment, and download nothing."""

import logging
import os
import sys
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# These must be set before LeRobot is imported, which is why the fixtures import it lazily.
os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "HF_HUB_OFFLINE": "1"}
logging.getLogger("draccus").setLevel(logging.INFO)
sys.path.insert(0, str(Path(__file__).parent))


@pytest.fixture(scope="session", autouse=True)
def temporary_home_directories(tmp_path_factory):
    """Redirects ROS logs and the dataset cache away from the user's directories."""
    import datasets

    cache_directory = str(tmp_path_factory.mktemp("cache"))
    os.environ["ROS_HOME"] = str(tmp_path_factory.mktemp("ros"))
    os.environ["HF_DATASETS_CACHE"] = cache_directory
    datasets.config.HF_DATASETS_CACHE = cache_directory


@pytest.fixture(scope="session")
def dataset_root(tmp_path_factory):
    """A dataset of `generate_episodes()`."""
    from synthetic_episodes import ACTION_NAMES, FPS, METADATA, generate_episodes

    from lerobot_policy_taxel.datasets import write_dataset

    root = tmp_path_factory.mktemp("dataset") / "data"
    write_dataset(root, generate_episodes(), FPS, metadata=METADATA, names={"action": ACTION_NAMES})
    return root


@pytest.fixture(scope="session")
def tiny_options(tmp_path_factory):
    """The `--policy.*` options of a tiny network, by architecture."""
    from tiny_policies import create_tiny_options

    return create_tiny_options(tmp_path_factory.mktemp("vlm"))


@pytest.fixture(scope="session")
def train_cached(tmp_path_factory, dataset_root, tiny_options):
    """A function that trains on `dataset_root`, once per set of arguments, and returns the `output_dir`."""
    from tiny_policies import train_policy

    @cache
    def train(architecture, step_count=1, **overrides):
        output_directory = tmp_path_factory.mktemp(architecture) / "run"
        return train_policy(dataset_root, output_directory, step_count, tiny_options[architecture] | overrides)

    return train
