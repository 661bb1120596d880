"""Checks for readings that were normalized or mirrored. A failed check raises `CalibrationError`."""

from collections.abc import Sequence

import numpy as np

from taxel_core.contacts import Press
from taxel_core.errors import CalibrationError
from taxel_core.indenters import predict
from taxel_core.layout import PADS, PadLayout

_MIN_SAMPLE_COUNT = 5  # The normalization and orientation checks are skipped with fewer frames or presses.
_NORMALIZED_FRAME_FRACTION = 0.8
_NORMALIZED_PEAK_TAXEL_COUNT = 4
_MIN_FLIPPED_SIMILARITY = 0.85
_MIN_SIMILARITY_INCREASE = 0.1
_FLIP_AXES = {"flip_rows": (1,), "flip_columns": (2,), "flip_rows and flip_columns": (1, 2)}


def check_not_peak_normalized(frames: np.ndarray) -> None:
    """Reject frames, shape (frames, taxels), that were each divided by their peak.

    In such data most frames have the same peak value, although the peak is on different taxels.
    """
    if len(frames) < _MIN_SAMPLE_COUNT:
        return
    peaks = frames.max(axis=1)
    is_loaded = peaks > 0
    median_peak = np.median(peaks[is_loaded]) if is_loaded.any() else np.nan
    has_median_peak = np.isclose(peaks, median_peak, rtol=1e-4)
    if has_median_peak.sum() <= _NORMALIZED_FRAME_FRACTION * is_loaded.sum():
        return
    peak_taxels = np.unique(frames.argmax(axis=1)[has_median_peak])
    if len(peak_taxels) >= _NORMALIZED_PEAK_TAXEL_COUNT:
        raise CalibrationError(
            f"the readings all peak at {median_peak:g}: each frame appears to be scaled by its peak, which removes the "
            "force information. Export the raw counts"
        )


def check_orientation(layout: PadLayout, presses: Sequence[Press]) -> None:
    """Reject a pad whose readings match the predicted ones better when flipped, by mean cosine similarity."""
    for pad_index, pad in enumerate(PADS):
        pad_presses = [press for press in presses if press.pad_index == pad_index]
        if len(pad_presses) < _MIN_SAMPLE_COUNT:
            continue
        measured = np.stack([press.counts / np.linalg.norm(press.counts) for press in pad_presses])
        expected = predict([press.contact for press in pad_presses], 1.0, layout=layout)
        expected /= np.linalg.norm(expected, axis=1, keepdims=True)
        similarity = np.mean((measured * expected).sum(axis=1))
        threshold = max(_MIN_FLIPPED_SIMILARITY, similarity + _MIN_SIMILARITY_INCREASE)

        grids = measured.reshape(-1, layout.rows, layout.columns)
        for setting, axes in _FLIP_AXES.items():
            flipped = np.flip(grids, axes).reshape(measured.shape)
            if np.mean((flipped * expected).sum(axis=1)) > threshold:
                raise CalibrationError(
                    f"the {pad} pad's readings are the mirror image of its contact positions. Correct the "
                    f"positions, or record again with the orientation's {setting} changed for that pad"
                )
