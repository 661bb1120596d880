"""B-spline actions: fitting a spline to an episode, cutting it into per-frame segments, and decoding a segment.

Time is measured in dataset frames. A segment is a matrix of shape (rows, 1 + action size). Its first column holds the
knots, relative to the frame to which the segment belongs. The other columns hold the control points. A cubic spline has
four fewer control points than knots, so the last four rows of those columns are unused.
"""

import math

import numpy as np
from scipy.interpolate import BSpline, generate_knots, make_lsq_spline
from scipy.ndimage import maximum_filter1d

_DEGREE = 3
_ORDER = _DEGREE + 1
_MAX_SEARCH_FRAMES = 256  # The run time of SciPy's knot search is about cubic in the number of frames.
_MIN_KNOT_SPACING_FRAMES = 1e-6  # Separates predicted knots, so that no knot span is empty.


def fit_spline(actions: np.ndarray, tolerance: float) -> BSpline:
    """Fit a cubic spline to an episode. All action dimensions share its knots.

    Args:
        actions: One action per frame, shape (frames, action size).
        tolerance: The maximum absolute error at any frame and in any dimension, in the action's units.
    """
    missing_frame_count = max(0, _ORDER - len(actions))
    actions = np.pad(actions.astype(float), ((0, missing_frame_count), (0, 0)), mode="edge")
    if len(actions) <= _MAX_SEARCH_FRAMES:
        return _fit_short_spline(actions, tolerance)
    return _fit_long_spline(actions, tolerance)


def _fit_short_spline(actions: np.ndarray, tolerance: float) -> BSpline:
    """Return the fit with the first knot vector of SciPy's search that meets `tolerance`."""
    frames = np.arange(len(actions), dtype=float)
    # A sum of squared errors below this bounds every single error, so the search cannot end before the fit is accurate.
    max_squared_error_sum = (tolerance / 2) ** 2
    for knots in generate_knots(frames, actions, k=_DEGREE, s=max_squared_error_sum):
        spline = make_lsq_spline(frames, actions, knots, _DEGREE)
        if np.abs(spline(frames) - actions).max() <= tolerance:
            break
    return spline


def _fit_long_spline(actions: np.ndarray, tolerance: float) -> BSpline:
    """Search for knots in short windows, then fit one spline, adding knots wherever it exceeds `tolerance`."""
    frame_count = len(actions)
    is_knot = np.zeros(frame_count, bool)
    window_count = math.ceil(frame_count / _MAX_SEARCH_FRAMES)
    for window in np.array_split(np.arange(frame_count), window_count):
        window_knots = _fit_short_spline(actions[window], tolerance).t[:-_ORDER]
        is_knot[window[window_knots.round().astype(int)]] = True

    # Each iteration doubles the neighbourhood in which knots are added. In the last one, every frame is a knot.
    frames = np.arange(frame_count, dtype=float)
    for iteration in range(frame_count.bit_length() + 2):
        # Omitting the second and the second-to-last frame keeps the control points from outnumbering the frames.
        interior_knots = frames[2:-2][is_knot[2:-2]]
        knots = np.pad([0, *interior_knots, frames[-1]], _DEGREE, mode="edge")
        spline = make_lsq_spline(frames, actions, knots, _DEGREE, method="norm-eq")
        exceeds_tolerance = np.abs(spline(frames) - actions).max(axis=1) > tolerance
        if not exceeds_tolerance.any():
            break
        is_knot |= maximum_filter1d(exceeds_tolerance, 2**iteration)
    return spline


def extract_segments(spline: BSpline, frame_count: int, row_count: int) -> np.ndarray:
    """Cut one segment per frame from `spline`, such that the frame lies in the segment's first knot span.

    After the end of the episode, the last action is held and there is a knot at every frame.

    Returns:
        Shape (frame_count, row_count, 1 + action size).
    """
    knots = np.concatenate([spline.t, spline.t[-1] + np.arange(1, row_count + 1)])
    control_points = np.pad(spline.c, ((0, len(knots) - len(spline.c)), (0, 0)), mode="edge")
    frames = np.arange(frame_count)[:, None]
    span_indices = np.searchsorted(knots, frames, side="right") - 1
    row_indices = span_indices - _DEGREE + np.arange(row_count)
    relative_knots = knots[row_indices] - frames
    return np.concatenate([relative_knots[:, :, None], control_points[row_indices]], axis=2)


def decode_segment(segment: np.ndarray) -> BSpline:
    """Return the spline of a segment. A network may predict unordered knots, so they are made strictly increasing."""
    monotonic_knots = np.maximum.accumulate(segment[:, 0].astype(float))
    knots = monotonic_knots + _MIN_KNOT_SPACING_FRAMES * np.arange(len(segment))
    control_points = segment[:-_ORDER, 1:].astype(float)
    return BSpline(knots, control_points, _DEGREE)


def get_domain(spline: BSpline) -> tuple[float, float]:
    """Return the first and the last time at which `spline` is defined."""
    return float(spline.t[spline.k]), float(spline.t[-spline.k - 1])
