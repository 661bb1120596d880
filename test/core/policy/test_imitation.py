"""The encoding of an imitation policy's states and actions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.scripted_planner import START_POSE
from taxel_core import poses
from taxel_core.policy.imitation import decode_action, encode_state


@given(st.lists(st.floats(-1, 1), min_size=6, max_size=6), st.integers(-200, 200))
def test_action_is_in_decimetres_and_radians_and_round_trips(displacement, closure_ticks):
    pose = poses.apply_displacement(START_POSE, displacement)
    action = encode_state(START_POSE, pose, np.array(closure_ticks))
    assert action == pytest.approx([*np.multiply(displacement, [10, 10, 10, 1, 1, 1]), closure_ticks / 227], abs=1e-5)
    decoded_pose, decoded_ticks = decode_action(START_POSE, action)
    assert decoded_pose == pytest.approx(pose, abs=1e-5)
    assert decoded_ticks == pytest.approx(closure_ticks, abs=1e-3)
