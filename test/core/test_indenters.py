"""Eq. 1 for known indenters, compared with an independent evaluation on a fine grid."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from support.synthetic import compute_true_response
from taxel_core.calibration import ResponseParams
from taxel_core.contacts import FLAT_SHAPES, Contact
from taxel_core.indenters import predict

CONTACTS = st.builds(
    Contact,
    pad=st.just("left"),
    shape=st.sampled_from(FLAT_SHAPES),
    u_mm=st.floats(-11, 11),
    v_mm=st.floats(-18, 18),
    angle_deg=st.floats(-90, 90),
    width_mm=st.floats(4, 30),
    length_mm=st.floats(4, 60),
)
RESPONSE_PARAMS = st.builds(
    ResponseParams,
    sigma_mm=st.tuples(st.floats(1, 3), st.floats(1, 3)),
    eta=st.floats(0.5, 1.3),
    gamma=st.floats(0.4, 1),
)


@settings(max_examples=30)
@given(CONTACTS, RESPONSE_PARAMS, st.floats(0.5, 60))
def test_predicted_response_matches_fine_grid(contact, params, force_n):
    expected = compute_true_response(contact, force_n, params)
    # The fine grid resolves an edge only to 0.07 mm, which accounts for most of the tolerance.
    np.testing.assert_allclose(predict([contact], force_n, params)[0], expected, atol=0.03 * expected.max())
