"""Export of demonstrations as a LeRobot dataset."""

from collections.abc import Iterable
from pathlib import Path

from lerobot_policy_taxel.datasets import Episode, write_dataset
from taxel_core.policy.dataset_metadata import DatasetMetadata
from taxel_core.policy.imitation import FEATURE_NAMES, Demonstration
from taxel_core.timing import POLICY_PERIOD_S

_FPS = round(1 / POLICY_PERIOD_S)


def write_demonstrations(
    output_directory: Path, demonstrations: Iterable[Demonstration], task_name: str, *, video: bool
) -> int:
    """Write a dataset, with one episode in memory at a time.

    Args:
        output_directory: The directory of the new dataset.
        demonstrations: The episodes.
        task_name: The task of all episodes.
        video: Whether to store the camera images as video.

    Returns:
        The number of episodes written.
    """
    metadata = DatasetMetadata(task_name)
    episodes = (Episode(metadata.add_demonstration(demonstration), task_name) for demonstration in demonstrations)
    return write_dataset(output_directory, episodes, _FPS, metadata=metadata.to_dict, names=FEATURE_NAMES, video=video)
