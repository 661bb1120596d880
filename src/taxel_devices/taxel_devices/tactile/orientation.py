"""Inference of the pads' orientation from one press on a corner of each pad."""

import numpy as np

from taxel_core.calibration import Orientation
from taxel_core.errors import CalibrationError, DeviceError
from taxel_core.faults import FaultCode
from taxel_core.sensors import Grid
from taxel_devices.tactile.interface import Capture

_PRESS_THRESHOLD_NOISE_RATIO = 20  # Relative to the sensor's nominal noise.


def find_pressed_taxel(rest_capture: Capture, capture: Capture) -> int | None:
    """Return the index of the taxel with the largest rise over `rest_capture`, or None if no taxel is pressed.

    Raises:
        DeviceError: If `capture` has no frames.
    """
    if not len(capture.counts):
        if capture.fault:
            raise DeviceError.from_fault(capture.fault)
        raise DeviceError("the pads stopped sending frames", FaultCode.STALE_DATA)
    rise_counts = np.median(capture.counts, axis=0) - np.median(rest_capture.counts, axis=0)
    threshold_counts = _PRESS_THRESHOLD_NOISE_RATIO * capture.grid.sensor.noise_counts
    return int(rise_counts.argmax()) if rise_counts.max() > threshold_counts else None


def infer_orientation(corner_indices: list[int], grid: Grid) -> Orientation:
    """Infer which finger is the left pad, and which axes of each pad are flipped.

    Args:
        corner_indices: For each pad, left first, the index in the device's order of a press on the pad's taxel 0. A
            press may miss the corner by a quarter of the pad.
        grid: The pads.

    Raises:
        CalibrationError: If both presses are on one pad, or a press is not near a corner.
    """
    layout = grid.layout
    fingers, rows, columns = np.unravel_index(corner_indices, (grid.pad_count, layout.rows, layout.columns))
    if len(set(fingers)) < grid.pad_count:
        raise CalibrationError("both presses were on the same pad")
    row_flips = _infer_flips(rows, layout.rows)
    column_flips = _infer_flips(columns, layout.columns)
    return Orientation(int(fingers[0]), row_flips, column_flips)


def _infer_flips(indices: np.ndarray, axis_size: int) -> tuple[bool, bool]:
    """Return whether one axis is flipped on the left and the right pad, from the index of each press along it."""
    edge_distances = np.minimum(indices, axis_size - 1 - indices)
    if (edge_distances > axis_size // 4).any():
        raise CalibrationError("a press was in the middle of a pad; press its corner")
    flips = (indices >= axis_size / 2).tolist()
    has_right_pad = len(flips) > 1
    return flips[0], has_right_pad and flips[1]
