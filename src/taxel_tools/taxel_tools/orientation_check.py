"""`taxel check --touch`: detection of the pads' orientation from one corner press on each pad."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from taxel_core.calibration import Calibration, Orientation
from taxel_core.config.resources import get_emulated_calibration_path
from taxel_core.errors import CalibrationError
from taxel_core.layout import PADS
from taxel_core.sensors import Grid
from taxel_devices.tactile.interface import TactileReader
from taxel_devices.tactile.orientation import find_pressed_taxel, infer_orientation
from taxel_devices.tactile.self_test import capture_frames

_PRESS_TIMEOUT_S = 30.0
_CAPTURE_DURATION_S = 0.25
_MAX_CAPTURE_COUNT = round(_PRESS_TIMEOUT_S / _CAPTURE_DURATION_S)


def detect_orientation(
    reader: TactileReader, now_ns: Callable[[], int], show_prompt: Callable[[str], object]
) -> Orientation:
    """Prompt the operator to press the corner of each pad that has taxel 0, and infer the orientation.

    Args:
        reader: A reader with the default orientation. The pads must be unloaded at the start.
        now_ns: The reader's clock.
        show_prompt: Displays an instruction to the operator.

    Raises:
        CalibrationError: If a press or a release times out, or the presses do not identify an orientation.
        DeviceError: If the pads stop sending data.
    """
    rest_capture = capture_frames(reader, now_ns, 2 * _CAPTURE_DURATION_S)

    def poll_pressed_taxel() -> int | None:
        return find_pressed_taxel(rest_capture, capture_frames(reader, now_ns, _CAPTURE_DURATION_S))

    corner_indices = []
    for pad in PADS[: rest_capture.grid.pad_count]:
        show_prompt(f"Look at the face of the {pad} pad with its fingertip down, and press its lower left corner.")
        corner_indices.append(_wait_for_press(poll_pressed_taxel))
        show_prompt("Release the pad.")
        _wait_for_release(poll_pressed_taxel)
    return infer_orientation(corner_indices, rest_capture.grid)


def create_placeholder_calibration(grid: Grid, orientation: Orientation) -> Calibration:
    """Return a calibration that only carries `orientation`. It is marked as emulated, so no policy runs on it."""
    if grid == Grid():
        template = Calibration.load(get_emulated_calibration_path())
    else:
        template = Calibration.from_nominal_values(grid)
    return replace(template, emulated=True, orientation=orientation, rest_counts=None)


def apply_orientation(calibration: Calibration, orientation: Orientation) -> Calibration:
    """Return `calibration` with another orientation, in which each physical taxel keeps its own values."""
    layout, pad_count = calibration.grid
    source_indices = orientation.compute_indices_in(calibration.orientation, layout, pad_count)

    def reorder_taxels(values: np.ndarray) -> np.ndarray:
        return values.ravel()[source_indices].reshape(pad_count, -1)

    rest_counts = calibration.rest_counts
    noise_counts = calibration.taxel_noise_counts
    source_pads = [PADS[index // layout.taxel_count] for index in source_indices[:: layout.taxel_count]]
    omitted_pads = {
        pad for pad, source in zip(PADS, source_pads, strict=False) if source not in calibration.calibrated_pads
    }
    return replace(
        calibration,
        orientation=orientation,
        beta=reorder_taxels(calibration.beta),
        rest_counts=None if rest_counts is None else reorder_taxels(rest_counts),
        taxel_noise_counts=None if noise_counts is None else reorder_taxels(noise_counts),
        calibrated_pads=tuple(pad for pad in PADS if pad not in omitted_pads),
    )


def _wait_for_press(poll_pressed_taxel: Callable[[], int | None]) -> int:
    for _ in range(_MAX_CAPTURE_COUNT):
        taxel_index = poll_pressed_taxel()
        if taxel_index is not None:
            return taxel_index
    raise CalibrationError(f"no press was detected within {_PRESS_TIMEOUT_S:g} s")


def _wait_for_release(poll_pressed_taxel: Callable[[], int | None]) -> None:
    for _ in range(_MAX_CAPTURE_COUNT):
        if poll_pressed_taxel() is None:
            return
    raise CalibrationError(f"the pad was not released within {_PRESS_TIMEOUT_S:g} s")
