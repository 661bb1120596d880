"""The selection of the controllers that a motion must deactivate, and the detection of a second joint source."""

import numpy as np
import pytest

from taxel_core.faults import FaultCode
from taxel_core.timing import Instant, to_ns
from taxel_devices.arm.driver_state import FORWARD_CONTROLLER, DriverState, find_motion_controllers
from taxel_devices.arm.emulator import TRAJECTORY_CONTROLLER
from taxel_devices.arm.kinematics import JOINTS, Kinematics

JOINT_NAMES = [f"a_{joint}" for joint in JOINTS]
CONTROLLERS = [
    ("io_and_status_controller", "active", ["a_gpio/standard_digital_output_cmd_0"]),
    ("other_arm", "active", ["b_elbow_joint/position"]),
    ("passthrough_trajectory_controller", "active", ["a_trajectory_passthrough/abort"]),
    (TRAJECTORY_CONTROLLER, "active", ["a_elbow_joint/position"]),
]


def test_motion_controllers_are_those_that_claim_this_arm():
    controllers = [*CONTROLLERS, (FORWARD_CONTROLLER, "inactive", [])]
    expected = ("passthrough_trajectory_controller", TRAJECTORY_CONTROLLER)
    assert find_motion_controllers(controllers, JOINT_NAMES) == expected


def test_motion_controllers_are_none_without_forward_controller():
    assert find_motion_controllers(CONTROLLERS, JOINT_NAMES) is None


@pytest.mark.parametrize(
    ("is_simulated", "angles_rad", "expected_code"),
    [
        (True, [0, 0, 1, 1], None),
        (True, [0, 0, 1, 0], FaultCode.DUPLICATE_SOURCE),
        (False, [0, 0, 1, 1], FaultCode.DUPLICATE_SOURCE),
    ],
)
def test_only_an_isolated_jump_of_a_simulated_arm_is_a_reset(is_simulated, angles_rad, expected_code):
    state = DriverState(Kinematics.load(), "a_", 0.1, is_simulated=is_simulated)
    for index, angle_rad in enumerate(angles_rad):
        stamp_ns = to_ns(1 + 0.002 * index)
        state.receive_joints(stamp_ns, JOINT_NAMES, [angle_rad] * 6, steady_s=1.0)
        state.receive_wrench(stamp_ns, np.zeros(6), steady_s=1.0)
    fault = state.find_data_fault(Instant(stamp_ns, 1.0))
    assert (fault and fault.code) == expected_code
