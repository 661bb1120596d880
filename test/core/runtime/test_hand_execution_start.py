"""The checks of `HandExecution` before a run starts."""

import re

import numpy as np
import pytest

from taxel_core import poses
from taxel_core.calibration import ResponseParams
from taxel_core.config.resources import get_shipped_model_path
from taxel_core.errors import RequestRejectedError
from taxel_core.faults import FaultCode
from taxel_core.layout import TSF85
from taxel_core.policy.bundle import Bundle
from taxel_core.runtime.hand_execution import HandExecution

TARGET_POSE = poses.DOWN @ poses.shift(z_m=0.06)
POSITION_TICKS = 170
TILT = [0, 0, 0, 0.6, 0, 0]


@pytest.fixture(scope="module")
def alignment_bundle():
    return Bundle(get_shipped_model_path("alignment"))


def find_start_fault(bundle, target_pose, hand_displacement, grip_force_n):
    pads_centre_pose = poses.apply_displacement(poses.DOWN, hand_displacement)
    execution = HandExecution(bundle, TSF85, ResponseParams(), pads_centre_pose, target_pose)
    return execution.find_out_of_distribution_fault(POSITION_TICKS, grip_force_n)


def test_start_within_the_trained_ranges_has_no_fault(alignment_bundle):
    assert find_start_fault(alignment_bundle, TARGET_POSE, [0.005, 0, 0, 0, 0, 0], 15) is None


@pytest.mark.parametrize(
    ("target_pose", "hand_displacement", "grip_force_n", "expected_pattern"),
    [
        (TARGET_POSE, np.zeros(6), 0.1, "nothing.*5 to 30 N"),
        (TARGET_POSE, np.zeros(6), 45, "45 N.*5 to 30 N"),
        (TARGET_POSE, [0, 0.1, 0, 0, 0, 0], 15, r"100 mm\D* 0°"),
        (TARGET_POSE, [0, 0, 0, 0, 0, 1.57], 15, "90°"),
        (poses.from_vector(TILT) @ TARGET_POSE, TILT, 15, "34°.*vertical"),
    ],
    ids=["no grip", "high grip", "distance", "yaw", "tilt"],
)
def test_out_of_distribution_message_has_the_measured_value(
    alignment_bundle, target_pose, hand_displacement, grip_force_n, expected_pattern
):
    fault = find_start_fault(alignment_bundle, target_pose, hand_displacement, grip_force_n)
    assert fault.code == FaultCode.OUT_OF_DISTRIBUTION
    assert re.search(expected_pattern, fault.message)


def test_alignment_requires_a_target_pose(alignment_bundle):
    with pytest.raises(RequestRejectedError, match="target_pose"):
        HandExecution(alignment_bundle, TSF85, ResponseParams(), poses.DOWN, None)
