"""The rate of the joint targets, of which the robot's controller executes only the newest."""

import numpy as np
import pytest

from taxel_devices.arm.cycle_pacer import CyclePacer
from taxel_devices.arm.driver_state import FORWARD_CONTROLLER
from taxel_devices.arm.emulator import ArmEmulator

CYCLE_S = 0.004


@pytest.mark.parametrize(("is_lockstep", "expected_rad"), [(False, [0.003] * 3), (True, [0.001, 0.002, 0.003])])
def test_emulator_executes_only_the_newest_command_except_in_lockstep(is_lockstep, expected_rad):
    emulator = ArmEmulator(np.zeros(6), np.random.default_rng(0))
    emulator.is_lockstep = is_lockstep
    emulator.switch_controller(FORWARD_CONTROLLER)
    for angle_rad in (0.001, 0.002, 0.003):
        emulator.receive_command([angle_rad] * 6)
    assert [emulator.step()[0] for _ in range(3)] == pytest.approx(expected_rad)


def test_jitter_loses_no_cycle():
    pacer = CyclePacer()
    arrivals_s = CYCLE_S * np.arange(1000) + np.random.default_rng(0).uniform(0, 0.0019, 1000)
    assert all(pacer.admit_cycle(arrival_s) for arrival_s in arrivals_s)


def test_backlog_is_not_executed_faster_than_real_time():
    pacer = CyclePacer()
    pacer.admit_cycle(0.0)
    backlog_arrivals_s = 0.1 + 0.0011 * np.arange(25)
    cycle_count = sum(pacer.admit_cycle(arrival_s) for arrival_s in backlog_arrivals_s)
    assert cycle_count == pytest.approx(1 + np.ptp(backlog_arrivals_s) / CYCLE_S, abs=1)
