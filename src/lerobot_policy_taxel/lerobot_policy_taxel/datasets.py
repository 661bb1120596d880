"""Writers of LeRobot datasets with tactile heat maps, in LeFlexiTac's layout."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from lerobot.datasets import LeRobotDataset
from lerobot.utils.constants import DEFAULT_FEATURES
from lerobot.utils.utils import SuppressProgressBars

from lerobot_policy_taxel.dataset_files import METADATA_PATH, FeatureInfo, read_info, read_metadata
from lerobot_policy_taxel.features import Frame, is_image_key, is_tactile_key, validate_frame
from taxel_core.errors import InvalidArgumentError, OutputExistsError, TaxelError
from taxel_core.io.files import is_absent_or_empty, write_text
from taxel_core.policy.imitation import ACTION_KEY, STATE_KEY

_REPO_ID = "local/taxel"  # LeRobot requires a repository ID even for a local directory, but does not store it.
_IMAGE_WRITER_THREAD_COUNT = 2


@dataclass(frozen=True)
class Episode:
    """One demonstration.

    Attributes:
        frames: One array per feature key, with time as its first axis.
        task: The natural-language instruction.
    """

    frames: Mapping[str, np.ndarray]
    task: str


class DatasetWriter:
    """Writes a dataset frame by frame. The first frame defines the features. The files are complete after `close`.

    Args:
        root: The directory of the dataset. It must be absent or empty, unless `append` is set.
        fps: The frame rate, a positive integer.
        metadata: JSON values to store in `meta/taxel.json`.
        names: The element names of vector features, by feature key.
        video: Whether to store the images as video, instead of as PNG files, which are lossless and decode faster.
        append: Whether to add episodes to an existing dataset with the same `fps`, `metadata` and `names`.

    Attributes:
        pending_frame_count: The number of frames in the current episode, which is not saved yet.

    Raises:
        InvalidArgumentError: `fps` is invalid, or an argument differs from the dataset to append to.
        OutputExistsError: `root` is not empty, and `append` is not set.
    """

    def __init__(
        self,
        root: Path,
        fps: int,
        *,
        metadata: Mapping[str, Any] | None = None,
        names: Mapping[str, Sequence[str]] | None = None,
        video: bool = False,
        append: bool = False,
    ) -> None:
        if fps < 1 or fps != int(fps):
            raise InvalidArgumentError(f"fps must be a positive integer, got {fps}")
        self._root = root
        self._fps = int(fps)
        self._metadata_json = _encode_metadata(metadata or {})
        self._element_names = {key: list(element_names) for key, element_names in (names or {}).items()}
        self._uses_video = video
        self._is_appending = append
        self._dataset: LeRobotDataset | None = None
        self._shapes: dict[str, tuple[int, ...]] = {}
        self.pending_frame_count = 0
        if append:
            self._dataset = self._reopen_dataset()
            self._shapes = _get_feature_shapes(self._dataset)
        else:
            _require_new_directory(root)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Discard the unsaved episode and finalize the files. A new dataset with no saved episode is deleted."""
        if self._dataset is None:
            return
        self.discard_episode()
        dataset = self._dataset
        self._dataset = None
        dataset.finalize()
        if not self._is_appending and not dataset.meta.total_episodes:
            shutil.rmtree(self._root)

    def add_frame(self, frame: Frame, task: str) -> None:
        """Append a copy of `frame` to the current episode.

        Raises:
            InvalidArgumentError: `frame` does not match the dataset's features, or has invalid values.
        """
        if self._dataset is None:
            self._dataset = self._create_dataset(frame)
            self._shapes = _get_feature_shapes(self._dataset)
        unknown_keys = frame.keys() - self._shapes.keys()
        if unknown_keys:
            raise InvalidArgumentError(f"the dataset has no feature {', '.join(sorted(unknown_keys))}")
        validate_frame(frame, self._shapes)
        copies = {key: np.array(values, np.uint8 if is_image_key(key) else np.float32) for key, values in frame.items()}
        self._dataset.add_frame({**copies, "task": task})
        self.pending_frame_count += 1

    def save_episode(self) -> None:
        """Write the current episode, and start a new one.

        Raises:
            InvalidArgumentError: The episode has no frames.
        """
        if self._dataset is None or not self.pending_frame_count:
            raise InvalidArgumentError("an episode must have at least one frame")
        # When run as root, the AV1 encoder leaves its calling thread at the highest real-time priority, so it is called
        # from a temporary thread.
        with SuppressProgressBars(), ThreadPoolExecutor(max_workers=1) as executor:
            executor.submit(self._dataset.save_episode).result()
        self.pending_frame_count = 0

    def discard_episode(self) -> None:
        """Drop the frames of the current episode."""
        if self._dataset is not None and self.pending_frame_count:
            self._dataset.clear_episode_buffer()
            self.pending_frame_count = 0

    def _create_dataset(self, first_frame: Frame) -> LeRobotDataset:
        missing_keys = {STATE_KEY, ACTION_KEY} - first_frame.keys()
        if missing_keys:
            raise InvalidArgumentError(f"a frame must contain {' and '.join(sorted(missing_keys))}")
        shapes = {key: np.shape(values) for key, values in first_frame.items()}
        features = {key: self._describe_feature(key, shape) for key, shape in shapes.items()}
        validate_frame(first_frame, shapes)
        if self._root.exists():
            self._root.rmdir()  # The directory is empty, and LeRobot fails if it already exists.
        dataset = LeRobotDataset.create(
            _REPO_ID,
            self._fps,
            features,
            root=self._root,
            use_videos=self._uses_video,
            image_writer_threads=_IMAGE_WRITER_THREAD_COUNT,
        )
        write_text(self._root / METADATA_PATH, self._metadata_json, overwrite=False)
        return dataset

    def _describe_feature(self, key: str, shape: tuple[int, ...]) -> dict[str, object]:
        """Return the entry of a feature in `meta/info.json`."""
        if is_image_key(key):
            if shape[2:] != (3,):
                raise InvalidArgumentError(f"{key} must have shape (height, width, 3), got {shape}")
            dtype = "video" if self._uses_video else "image"
            return {"dtype": dtype, "shape": shape, "names": ["height", "width", "channels"]}
        if is_tactile_key(key):
            if len(shape) != 2:
                raise InvalidArgumentError(f"{key} must have shape (rows, columns), got {shape}")
            return {"dtype": "float32", "shape": shape, "names": ["height", "width"]}
        if len(shape) != 1:
            raise InvalidArgumentError(f"{key} must be a vector, got shape {shape}")
        element_names = self._element_names.get(key)
        if element_names is not None and shape != (len(element_names),):
            raise InvalidArgumentError(f"{key} must have one value for each of {element_names}, got shape {shape}")
        return {"dtype": "float32", "shape": shape, "names": element_names}

    def _reopen_dataset(self) -> LeRobotDataset:
        info = read_info(self._root)
        stored_metadata = read_metadata(self._root)
        stored_names = {key: info.features.get(key, FeatureInfo()).names for key in self._element_names}
        self._require_stored_value("fps", self._fps, info.fps)
        self._require_stored_value("metadata", json.loads(self._metadata_json), stored_metadata)
        self._require_stored_value("names", self._element_names, stored_names)
        return LeRobotDataset.resume(_REPO_ID, root=self._root, image_writer_threads=_IMAGE_WRITER_THREAD_COUNT)

    def _require_stored_value(self, name: str, value: object, stored_value: object) -> None:
        if value != stored_value:
            raise InvalidArgumentError(
                f"cannot append to {self._root}: it was written with {name}={stored_value}, got {value}"
            )


def write_dataset(
    root: Path,
    episodes: Iterable[Episode],
    fps: int,
    *,
    metadata: Mapping[str, Any] | Callable[[], Mapping[str, Any]] | None = None,
    names: Mapping[str, Sequence[str]] | None = None,
    video: bool = False,
) -> int:
    """Write a dataset atomically: after an error, `root` is unchanged.

    Args:
        root: The directory of the dataset. It must be absent or empty.
        episodes: The episodes. They are consumed one at a time, so a generator needs memory for only one.
        fps: The frame rate, a positive integer.
        metadata: JSON values to store in `meta/taxel.json`, or a function that returns them after the last episode.
        names: The element names of vector features, by feature key.
        video: Whether to store the images as video, instead of as PNG files.

    Returns:
        The number of episodes.

    Raises:
        InvalidArgumentError: `fps` or an episode is invalid, or `episodes` is empty.
        OutputExistsError: `root` is not empty.
    """
    _require_new_directory(root)
    root.parent.mkdir(parents=True, exist_ok=True)
    initial_metadata = None if callable(metadata) else metadata
    episode_count = 0
    with tempfile.TemporaryDirectory(prefix=f".{root.name}.", dir=root.parent) as temporary_directory:
        temporary_root = Path(temporary_directory) / "dataset"
        with DatasetWriter(temporary_root, fps, metadata=initial_metadata, names=names, video=video) as writer:
            for episode in episodes:
                try:
                    _write_episode(writer, episode)
                except TaxelError as error:
                    raise type(error)(f"episode {episode_count}: {error}") from error
                episode_count += 1
        if not episode_count:
            raise InvalidArgumentError("there are no episodes to write")
        if callable(metadata):
            write_text(temporary_root / METADATA_PATH, _encode_metadata(metadata()), overwrite=True)
        temporary_root.replace(root)
    return episode_count


def _write_episode(writer: DatasetWriter, episode: Episode) -> None:
    frame_counts = {key: len(values) for key, values in episode.frames.items()}
    if len(set(frame_counts.values())) > 1:
        raise InvalidArgumentError(f"all features must have the same number of frames, got {frame_counts}")
    for frame_values in zip(*episode.frames.values(), strict=True):
        frame = dict(zip(episode.frames, frame_values, strict=True))
        writer.add_frame(frame, episode.task)
    writer.save_episode()


def _get_feature_shapes(dataset: LeRobotDataset) -> dict[str, tuple[int, ...]]:
    """Return the shapes of the features that the caller supplies, without LeRobot's timestamp and indices."""
    return {key: tuple(feature["shape"]) for key, feature in dataset.features.items() if key not in DEFAULT_FEATURES}


def _encode_metadata(metadata: Mapping[str, Any]) -> str:
    return json.dumps(dict(metadata), indent=2)


def _require_new_directory(root: Path) -> None:
    if not is_absent_or_empty(root):
        raise OutputExistsError(f"{root} already exists; choose another directory")
