"""Force estimation from the response."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from support.response_reference import REFERENCE_ROWS, rasterize_disk, read_response
from taxel_core.calibration import ResponseParams
from taxel_core.contacts import Contact
from taxel_core.force import ForceEstimator
from taxel_core.indenters import predict
from taxel_core.layout import TSF85, PadLayout
from taxel_core.response_model import ResponseModel


def test_force_is_recovered_from_reference_responses():
    responses = np.array([read_response(row) for row in REFERENCE_ROWS])
    true_forces_n = [float(row["force_n"]) for row in REFERENCE_ROWS]
    relative_errors = np.abs(ForceEstimator(TSF85, ResponseParams()).force_n(responses) / true_forces_n - 1)
    assert np.median(relative_errors) < 0.05
    assert relative_errors.max() < 0.25


@given(st.floats(1.2, 2.5), st.floats(0.6, 1.0), st.floats(0.4, 1.0), st.floats(-6, 6), st.floats(6, 20))
def test_force_is_recovered_for_other_response_parameters(sigma_mm, eta, gamma, u_mm, diameter_mm):
    params = ResponseParams((sigma_mm, sigma_mm), eta, gamma)
    response = ResponseModel(TSF85, params)(rasterize_disk(u_mm, 3.0, diameter_mm), torch.tensor(12.0))
    assert ForceEstimator(TSF85, params).force_n(response.numpy()) == pytest.approx(12, rel=0.3)


def test_force_is_recovered_for_user_defined_layout():
    layout = PadLayout(rows=5, columns=5, size_mm=(20.0, 20.0))
    response = predict([Contact("left", "disk", 1.0, -1.0, width_mm=6.0)], 12.0, layout=layout)
    assert ForceEstimator(layout, ResponseParams()).force_n(response) == pytest.approx([12], rel=0.1)
