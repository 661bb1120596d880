"""Calibration of TSF-85 pads from synthetic presses with known parameters."""

from dataclasses import replace

import numpy as np
import pytest

from support.synthetic import GroundTruth, assert_parameters_recovered, compute_true_response
from taxel_core.calibration import ResponseParams
from taxel_core.calibration.protocols import build_paper_protocol
from taxel_core.contacts import Contact, Press
from taxel_core.errors import CalibrationError, SizeLimitError
from taxel_core.identification import calibrate
from taxel_core.identification.screening import MAX_PRESS_COUNT

PAPER_PARAMS = ResponseParams()
MISPLACED_ROWS = {3, 50, 99, 150, 200, 277}


@pytest.fixture(
    scope="module",
    params=[
        ResponseParams(sigma_mm=(2.4, 1.9), eta=0.5, gamma=0.7),
        ResponseParams(sigma_mm=(0.9, 1.1), eta=0.9, gamma=0.4),
        ResponseParams(sigma_mm=(2.0, 0.9), eta=1.2, gamma=0.6),
    ],
)
def fitted_session(request):
    """A `GroundTruth`, and the result of calibrating its paper protocol with some misplaced pokes."""
    truth = GroundTruth(request.param, seed=21)
    return truth, calibrate(truth.simulate_presses(build_paper_protocol(), misplaced_rows=MISPLACED_ROWS))


def test_true_parameters_are_recovered(fitted_session):
    truth, result = fitted_session
    assert_parameters_recovered(result.calibration, truth.params, truth.beta)


def test_misplaced_pokes_are_rejected(fitted_session):
    _, result = fitted_session
    rejected_rows = set(result.calibration.extra["rejected_rows"])
    assert rejected_rows >= MISPLACED_ROWS
    assert len(rejected_rows) <= len(MISPLACED_ROWS) + 8


def test_rejection_message_identifies_misplacement(fitted_session):
    _, result = fitted_session
    assert all("misplaced" in press.problem for press in result.rejected if press.row in MISPLACED_ROWS)


def test_standard_errors_and_noise_model_match_true_errors(fitted_session):
    truth, result = fitted_session
    assert 0.4 < np.std((result.fit.beta - truth.beta) / result.fit.beta_error) < 1.5
    assert result.fit.noise_model.placement_mm == pytest.approx(truth.placement_mm, rel=0.3)


def test_rejection_message_names_cause_of_each_invalid_press(paper_protocol_session):
    truth, presses = paper_protocol_session
    on_one_taxel = Contact("left", "disk", u_mm=-3.125, v_mm=0, width_mm=4)
    on_two_taxels = replace(on_one_taxel, u_mm=0)

    def compute_counts(contact, force_n):
        return truth.beta[0] * compute_true_response(contact, force_n, truth.params)

    overloaded = Press(401, on_one_taxel, 25, compute_counts(on_one_taxel, 25))
    wrong_force = Press(402, on_one_taxel, 4.5, compute_counts(on_one_taxel, 9))
    off_pad = Press(403, replace(on_one_taxel, u_mm=40), 9, compute_counts(on_one_taxel, 9))
    no_response = Press(404, replace(on_one_taxel, pad="right"), 9, np.zeros(28))
    shared_load = Press(405, on_two_taxels, 25, compute_counts(on_two_taxels, 25))

    result = calibrate([*presses, overloaded, wrong_force, off_pad, no_response, shared_load])
    reasons = {press.row: press.problem for press in result.rejected}
    assert "25.0 N on one taxel" in reasons[overloaded.row]
    assert "do not match its force" in reasons[wrong_force.row]
    assert "off the pad" in reasons[off_pad.row]
    assert "no taxel of the right pad" in reasons[no_response.row]
    assert shared_load.row not in reasons


def test_model_mismatch_does_not_reject_valid_presses(paper_protocol_session):
    truth, presses = paper_protocol_session
    rng = np.random.default_rng(5)
    perturbed = [
        replace(press, counts=press.counts * rng.lognormal(0, 0.1, 28) * rng.lognormal(0, 0.05)) for press in presses
    ]
    result = calibrate(perturbed)
    assert len(result.rejected) <= 8
    assert np.median(abs(result.fit.beta - truth.beta) / result.fit.beta_error) < 3
    assert np.std(result.fit.beta / truth.beta) < 0.03


def test_short_protocol_determines_beta(short_protocol_session):
    truth, presses = short_protocol_session
    assert_parameters_recovered(calibrate(presses, fixed=PAPER_PARAMS).calibration, PAPER_PARAMS, truth.beta)


def test_single_force_error_message_suggests_beta_only(short_protocol_session):
    _, presses = short_protocol_session
    with pytest.raises(CalibrationError, match=r"(?s)γ is not determined.*--beta-only"):
        calibrate(presses)


def test_error_message_lists_unpressed_taxels(short_protocol_session):
    _, presses = short_protocol_session
    with pytest.raises(CalibrationError, match="No usable contact covers left taxels 0, 1, 2, 3, 4, 5, 6, 7"):
        calibrate(presses[12:], fixed=PAPER_PARAMS)


def test_pad_whose_contacts_are_all_rejected_is_an_error(short_protocol_session):
    _, presses = short_protocol_session
    with pytest.raises(CalibrationError, match="the right pad's taxels"):
        calibrate(
            [replace(press, counts=press.counts * (1 - press.pad_index)) for press in presses], fixed=PAPER_PARAMS
        )


def test_whole_pad_contacts_leave_spreading_at_its_prior(paper_protocol_session):
    _, presses = paper_protocol_session
    result = calibrate(presses[-40:], cross_validate=False)
    assert {"sigma_u_mm", "sigma_v_mm", "eta"} <= set(result.prior_parameters)
    assert result.calibration.params.sigma_mm == pytest.approx(PAPER_PARAMS.sigma_mm, rel=0.3)


def test_one_dead_taxel_is_reported(paper_protocol_session):
    truth, presses = paper_protocol_session
    gains = np.ones((2, 28))
    gains[1, 9] = 0
    result = calibrate([replace(press, counts=press.counts * gains[press.pad_index]) for press in presses])
    assert any("right taxel 9" in name for name in result.prior_parameters)
    assert_parameters_recovered(result.calibration, truth.params, truth.beta)


def test_error_message_names_dead_taxels(paper_protocol_session):
    _, presses = paper_protocol_session
    gains = np.ones((2, 28))
    gains[1, [0, 9, 26]] = 0
    with pytest.raises(CalibrationError, match="No response from right taxels 0, 9, 26"):
        calibrate([replace(press, counts=press.counts * gains[press.pad_index]) for press in presses])


@pytest.mark.parametrize(
    ("corrupt_press", "expected_pattern"),
    [
        (lambda press: replace(press, counts=1000 * press.counts / press.counts.max()), "scaled by its peak"),
        (lambda press: replace(press, counts=press.counts.reshape(7, 4)[::-1].ravel()), "mirror image.*flip_rows"),
        (lambda press: replace(press, force_n=0.0), "none of the 56 contacts.*0.00 N"),
        (lambda press: replace(press, counts=np.roll(press.counts, 9)), "median residual|do not support"),
    ],
    ids=["peak-normalized", "flipped rows", "zero force", "permuted taxels"],
)
def test_error_message_names_data_corruption(short_protocol_session, corrupt_press, expected_pattern):
    _, presses = short_protocol_session
    with pytest.raises(CalibrationError, match=expected_pattern):
        calibrate([corrupt_press(press) for press in presses], fixed=PAPER_PARAMS)


def test_too_many_presses_are_rejected(short_protocol_session):
    _, presses = short_protocol_session
    with pytest.raises(SizeLimitError, match=str(MAX_PRESS_COUNT)):
        calibrate(presses[:1] * (MAX_PRESS_COUNT + 1))
