"""The training targets of a B-spline policy. They are fitted to whole episodes, which a batch does not contain."""

from pathlib import Path

import numpy as np
import pyarrow.dataset

from lerobot_policy_taxel.actions.splines import extract_segments, fit_spline
from taxel_core.errors import FileAccessError
from taxel_core.policy.imitation import ACTION_KEY


class SplineTargets:
    """The segment of every frame of a dataset.

    Args:
        root: The directory of the dataset.
        tolerance: The maximum error of the fit, in the action's units.
        row_count: The number of rows of a segment.

    Attributes:
        action_range: The minimum and the maximum of each action dimension, shape (2, action size).
        segment_range: The minimum and the maximum of each segment column, shape (2, 1 + action size).

    Raises:
        FileAccessError: `root` has no data files.
    """

    def __init__(self, root: Path, tolerance: float, row_count: int) -> None:
        data_paths = sorted((root / "data").glob("*/*.parquet"))
        if not data_paths:
            raise FileAccessError(
                f"{root} has no data files; B-splines are fitted to whole episodes, so the dataset cannot be streamed"
            )
        table = pyarrow.dataset.dataset(data_paths).to_table(columns=["index", "episode_index", ACTION_KEY])
        table = table.sort_by("index")
        self._frame_indices = table["index"].to_numpy()
        actions = np.vstack(table[ACTION_KEY].to_numpy())
        episode_starts = np.flatnonzero(np.diff(table["episode_index"].to_numpy())) + 1

        episode_segments = []
        for episode_actions in np.split(actions, episode_starts):
            spline = fit_spline(episode_actions, tolerance)
            episode_segments.append(extract_segments(spline, len(episode_actions), row_count).astype(np.float32))
        self._segments = np.concatenate(episode_segments)

        self.action_range = [actions.min(axis=0).tolist(), actions.max(axis=0).tolist()]
        self.segment_range = [self._segments.min(axis=(0, 1)).tolist(), self._segments.max(axis=(0, 1)).tolist()]

    def get_segments(self, frame_indices: np.ndarray) -> np.ndarray:
        """Return the segments (n, rows, 1 + action size) of the frames with these values of the feature `index`."""
        return self._segments[np.searchsorted(self._frame_indices, frame_indices)]
