"""The report of a lost object, against the true force of an emulated spring."""

import numpy as np
import pytest

from support.gripper import RIGID_N_PER_MM, GripperHarness
from taxel_core.faults import FaultCode
from taxel_core.status import GripperState


@pytest.mark.parametrize("seed", range(8))
def test_erratic_stream_with_jitter_keeps_a_rigid_object_until_it_is_removed(seed):
    rng = np.random.default_rng(seed)
    harness = GripperHarness(rng.uniform(82, 83), RIGID_N_PER_MM, jitter_rng=rng)
    run_name = harness.create_run_name()
    target_n = rng.uniform(2, 15)

    def sample_setpoint():
        return harness.position_ticks + rng.integers(-5, 6)

    harness.run(2, lambda: 255, run_name, target_n)
    status = harness.run(3, sample_setpoint, run_name, target_n)
    assert (status.state, status.is_object_lost) == (GripperState.FOLLOWING, False)
    assert harness.force_n > 0.5
    harness.object_mm = 0
    status = harness.run(0.5, sample_setpoint, run_name, target_n)
    assert (status.succeeded, status.code) == (False, FaultCode.OBJECT_LOST)


def test_loss_is_reported_while_the_stream_opens_the_fingers():
    harness = GripperHarness(82.0)
    harness.run_grip(5)
    harness.object_mm = 0
    assert harness.run(0.5, lambda: harness.position_ticks - 5, target_n=5).code == FaultCode.OBJECT_LOST


@pytest.mark.parametrize("is_stopped", [False, True])
@pytest.mark.parametrize("next_request", ["open", "grip"])
def test_loss_is_reported_until_the_next_open_or_grip(is_stopped, next_request):
    harness = GripperHarness(82.0)
    harness.run_grip(3)
    if is_stopped:
        harness.controller.stop()
    harness.object_mm = 0
    assert harness.run(0.5).is_object_lost
    harness.controller.stop()
    status = harness.run(1)
    assert (status.is_object_lost, status.code) == (True, FaultCode.OBJECT_LOST)
    if next_request == "open":
        harness.controller.open()
    else:
        harness.controller.start_grip(3)
    status = harness.run(0.5)
    assert (status.is_object_lost, status.code) == (False, None)


def test_policy_run_that_closes_on_nothing_ends():
    harness = GripperHarness(object_mm=0)
    harness.motor.reset_position(slice(None), 220)
    harness.restart_controller()
    status = harness.run(2, lambda: harness.position_ticks + 2, target_n=5)
    assert (status.state, status.succeeded, status.code) == (GripperState.IDLE, False, FaultCode.NO_OBJECT)
