"""The readout model, against closed forms and as its own inverse."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxel_core.calibration import Calibration
from taxel_core.errors import CalibrationError, FileFormatError
from taxel_core.readout import REAL_PAD_READOUT, ForwardReadout, InverseReadout, ReadoutParams, invert_series
from taxel_core.sensors import Grid

NOMINAL = Calibration.from_nominal_values(Grid())


def sample_params(rng):
    def sample_curve():
        return tuple(map(tuple, rng.uniform(0.05, 0.3, (4, 2)).cumsum(axis=0).tolist()))

    return ReadoutParams(
        crosstalk=rng.uniform(0, 0.3),
        hysteresis=tuple((rng.uniform(1.05, 10), rng.uniform(0, 0.3)) for _ in range(rng.integers(4))),
        taxel_curve=sample_curve(),
        contact_curve=sample_curve(),
        spread_gains=((1.0, rng.uniform(0.7, 1.4)), (6.0, rng.uniform(0.7, 1.4))),
    )


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 2**32))
def test_inverse_recovers_any_load_history(seed):
    rng = np.random.default_rng(seed)
    params = sample_params(rng)
    responses = (rng.uniform(-0.3, 1, (12, 2, 28)) * rng.uniform(-0.2, 2, (12, 2, 1))).clip(0)
    forward = ForwardReadout(params, (2, 28))
    inverse = InverseReadout(params, (2, 28))
    signals = np.array([forward.apply(response) for response in responses])
    np.testing.assert_allclose([inverse.apply(signal) for signal in signals], responses, atol=1e-6)
    np.testing.assert_allclose(invert_series(params, signals), responses, atol=1e-6)


def test_default_parameters_only_clip_negative_signals():
    signal = np.linspace(-1, 2, 28)
    np.testing.assert_allclose(InverseReadout(ReadoutParams(), (28,)).apply(signal), signal.clip(0))


def test_one_play_operator_matches_its_closed_form():
    params = ReadoutParams(hysteresis=((3.0, 0.4),))
    signal = np.array([0.5, 1.2, 0.8, 0.2, 0.5, 0.7, 0, 0.3])[:, None]
    expected = [0.5, 1.2, 0.8 - 0.2 * 0.4, 0.6 * 0.2, 0.5 - 0.2 * 0.1, 0.7, 0, 0.3]
    np.testing.assert_allclose(invert_series(params, signal)[:, 0], expected, atol=1e-9)


def test_result_is_independent_of_the_sample_rate():
    corners = np.outer([0, 0.9, 0.3, 0.6, 0.1], np.linspace(0.1, 1, 28))
    dense = np.concatenate([np.linspace(start, end, 10) for start, end in pairwise(corners)])
    expected = invert_series(REAL_PAD_READOUT, corners)[1:]
    np.testing.assert_allclose(invert_series(REAL_PAD_READOUT, dense)[9::10], expected, atol=1e-9)


def test_crosstalk_makes_unloaded_taxels_negative():
    signal = ForwardReadout(ReadoutParams(crosstalk=0.2), (4,)).apply(np.array([1.0, 0, 0, 0]))
    np.testing.assert_allclose(signal, [0.95, -0.05, -0.05, -0.05], atol=1e-9)


def test_reset_forgets_only_the_selected_pads():
    inverse = InverseReadout(ReadoutParams(hysteresis=((3.0, 0.4),)), (2, 1))
    inverse.apply(np.ones((2, 1)))
    inverse.reset(np.array([1]))
    np.testing.assert_allclose(inverse.apply(np.full((2, 1), 0.5))[:, 0], [0.4, 0.5])


@pytest.mark.parametrize(
    "arguments",
    [
        {"crosstalk": -0.1},
        {"hysteresis": ((1.0, 0.1),)},
        {"hysteresis": ((2.0, 0.6), (3.0, 0.6))},
        {"taxel_curve": ((0.1, 0.2), (0.2, 0.1))},
        {"contact_curve": ((0.1, float("nan")),)},
        {"spread_gains": ((1.0, 0.0),)},
    ],
)
def test_parameters_without_an_inverse_are_rejected(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        ReadoutParams(**arguments)


def test_calibration_file_keeps_readout_and_statistics(tmp_path):
    calibration = replace(
        NOMINAL,
        readout=REAL_PAD_READOUT,
        taxel_noise_counts=np.arange(1.0, 57).reshape(2, 28),
        drift_counts=40.0,
        force_error_n=1.5,
        calibrated_pads=("right",),
    )
    calibration.save(tmp_path / "pads.yaml")
    loaded = Calibration.load(tmp_path / "pads.yaml")
    assert loaded.to_dict() == calibration.to_dict()
    assert loaded.to_dict()["format_version"] == 2
    assert loaded.readout == REAL_PAD_READOUT
    assert not loaded.extra
    with pytest.raises(CalibrationError):
        loaded.require_two_pads()


def test_version_1_file_keeps_user_keys_that_later_versions_reserve(tmp_path):
    extra = {"readout": "USB hub", "drift_counts": "small", "crosstalk": 3}
    replace(NOMINAL, extra=extra, force_error_n=0.2).save(tmp_path / "pads.yaml")
    loaded = Calibration.load(tmp_path / "pads.yaml")
    assert (loaded.extra, loaded.readout, loaded.drift_counts, loaded.force_error_n) == (extra, None, 0, 0.2)


def test_misspelt_readout_key_is_rejected(tmp_path):
    text = replace(NOMINAL, readout=REAL_PAD_READOUT).to_yaml().replace("hysteresis", "hysterisis")
    (tmp_path / "pads.yaml").write_text(text)
    with pytest.raises(FileFormatError):
        Calibration.load(tmp_path / "pads.yaml")
