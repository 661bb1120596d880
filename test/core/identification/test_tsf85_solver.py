"""The closed-form solution for the gains, compared with a general least-squares solver."""

import numpy as np
import pytest

from taxel_core.identification.tsf85_solver import BETA_PRIOR_SPREAD, solve_beta


def test_solve_beta_matches_regularized_least_squares():
    response, counts, weights = np.random.default_rng(0).uniform(0.1, 1, (3, 10, 28))
    pad_indices = np.arange(10) % 2
    beta = solve_beta(response, counts, pad_indices, weights)

    root_weights = np.sqrt(weights)
    design = root_weights * response
    targets = root_weights * counts
    [typical_beta], *_ = np.linalg.lstsq(design.reshape(-1, 1), targets.ravel(), rcond=None)
    right_taxel_5 = np.s_[1::2, 5]
    prior_weight = 1 / (BETA_PRIOR_SPREAD * typical_beta)
    design_matrix = np.append(design[right_taxel_5], prior_weight)[:, None]
    targets_with_prior = np.append(targets[right_taxel_5], prior_weight * typical_beta)
    [expected_beta], *_ = np.linalg.lstsq(design_matrix, targets_with_prior, rcond=None)
    assert beta[1, 5] == pytest.approx(expected_beta)
