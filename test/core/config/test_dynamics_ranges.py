"""The effect of measured dynamics on the training ranges and on a policy's start check."""

import pytest

from taxel_core.config.dynamics import Dynamics
from taxel_core.errors import FileFormatError
from taxel_core.faults import FaultCode


@pytest.fixture
def slow_gripper_dynamics(tmp_path):
    Dynamics(gripper_latency_s=0.2, arm_latency_s=0.03).save(tmp_path / "dynamics.yaml")
    return Dynamics.load(tmp_path / "dynamics.yaml")


def test_measured_latency_shifts_training_range(slow_gripper_dynamics):
    assert slow_gripper_dynamics.get_training_ranges("gripper")["gripper_latency_s"] == (0.18, 0.24)


def test_latency_outside_trained_range_is_out_of_distribution(slow_gripper_dynamics, bundle):
    fault = slow_gripper_dynamics.find_out_of_distribution_fault("gripper", bundle.info.trained_ranges)
    assert fault.code == FaultCode.OUT_OF_DISTRIBUTION
    for value in ("gripper_latency_s", "0.2", "[0.08, 0.14]"):
        assert value in fault.message


def test_latency_inside_trained_range_is_accepted(slow_gripper_dynamics):
    shifted_ranges = slow_gripper_dynamics.get_training_ranges("gripper")
    assert slow_gripper_dynamics.find_out_of_distribution_fault("gripper", shifted_ranges) is None
    assert slow_gripper_dynamics.find_out_of_distribution_fault("arm", {}) is None


def test_dynamics_file_with_implausible_latency_is_rejected(tmp_path):
    path = tmp_path / "dynamics.yaml"
    path.write_text("format_version: 1\ngripper_latency_s: 100")
    with pytest.raises(FileFormatError, match=r"dynamics\.yaml: gripper_latency_s.*\[0, 0\.45\]"):
        Dynamics.load(path)
