"""Each perturbation of the transfer pad, in isolation."""

import numpy as np
import pytest

from taxel_core.calibration import ResponseParams
from taxel_core.layout import TSF85
from taxel_sim.tactile.transfer_pad import PadPerturbations, PerturbedResponse


def apply_perturbations(perturbations, true_responses):
    """Apply one true response per policy step to all 56 taxels. Returns shape (steps, 56)."""
    pads = PerturbedResponse(perturbations, TSF85, ResponseParams(), 1, np.random.default_rng(0))
    pads.reset(np.arange(1))
    return np.array([pads.perturb_response(np.full((1, 56), response))[0] for response in true_responses])


def test_default_perturbations_change_nothing():
    assert apply_perturbations(PadPerturbations(), [0.3, 2.0, 0.0])[:, 0] == pytest.approx([0.3, 2.0, 0.0])


def test_slope_decreases_above_the_knee():
    taxel_area_mm2 = 6.25 * 40 / 7
    knee = (20 / taxel_area_mm2) ** 0.5
    responses = apply_perturbations(PadPerturbations(slope_above_knee=0.5), [knee, knee + 1])
    assert responses[:, 0] == pytest.approx([knee, knee + 0.5])


def test_hysteresis_retains_a_fraction_of_the_peak():
    responses = apply_perturbations(PadPerturbations(hysteresis=0.1), [0.2, 0.5, 0.2])
    assert responses[:, 0] == pytest.approx([0.2, 0.5, 0.23])


def test_baseline_drifts_at_the_given_rate():
    responses = apply_perturbations(PadPerturbations(drift_counts_per_s=5), [0] * 20)
    assert responses[-1, 0] == pytest.approx(10 / 1000)


def test_dead_taxel_reads_zero():
    assert (apply_perturbations(PadPerturbations(dead_taxels=1), [0.3]) == 0).sum() == 1


def test_gains_have_the_given_spread():
    responses = apply_perturbations(PadPerturbations(gain_spread=0.08), [0.3])
    assert np.log(responses).std() == pytest.approx(0.08, abs=0.02)
