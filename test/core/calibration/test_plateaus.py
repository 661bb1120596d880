"""Plateau detection on noisy, piecewise linear loads."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxel_core.calibration.plateaus import PlateauDetector


def detect_plateaus(rate_hz, breakpoints):
    """Return the plateaus of a load that interpolates the (time_s, counts) pairs in `breakpoints`."""
    breakpoint_times_s, breakpoint_counts = zip(*breakpoints, strict=True)
    times_s = np.arange(0, breakpoint_times_s[-1], 1 / rate_hz)
    noise = np.random.default_rng(0).normal(0, 4.2, len(times_s))
    load_counts = np.interp(times_s, breakpoint_times_s, breakpoint_counts) + noise
    stamps_ns = (times_s * 1e9).astype(int).tolist()
    return [plateau for plateau in map(PlateauDetector().update, stamps_ns, load_counts) if plateau]


@settings(max_examples=25)
@given(st.sampled_from([60, 500]), st.floats(150, 3000), st.floats(1.5, 5))
def test_contact_has_one_plateau_at_any_rate_and_load(rate_hz, load_counts, hold_s):
    breakpoints = [(1, 0), (1.5, load_counts), (1.5 + hold_s, load_counts), (2 + hold_s, 0), (3 + hold_s, 0)]
    [plateau] = detect_plateaus(rate_hz, breakpoints)
    assert 1.4 < plateau.start_ns / 1e9 < 1.85
    assert plateau.end_ns / 1e9 == pytest.approx(1.5 + hold_s, abs=0.15)


def test_short_contact_and_ramp_have_no_plateau():
    short_contact = [(1, 0), (1.1, 500), (1.7, 500), (1.8, 0)]
    ramp = [(3, 0), (8, 900), (8.1, 0), (9, 0)]
    assert detect_plateaus(500, short_contact + ramp) == []
