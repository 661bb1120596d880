"""The admittance controller, compared with the closed-form response of a spring and damper."""

import numpy as np
import pytest

from taxel_core import poses
from taxel_devices.arm.admittance import CYCLE_S, Admittance, Compliance


def simulate_constant_wrench(admittance, wrench, duration_s):
    """Return the commanded pose of each cycle, as vectors (cycles, 6)."""
    cycle_count = round(duration_s / CYCLE_S)
    commanded = [admittance.step(np.array([wrench], float))[0] for _ in range(cycle_count)]
    return poses.to_vector(np.array(commanded))


def test_step_response_is_first_order_beyond_dead_band():
    trajectory = simulate_constant_wrench(Admittance(Compliance(), 1), [0, 13, 0, 0, 0, 1.15], 4)
    times_s = CYCLE_S * np.arange(1, len(trajectory) + 1)
    assert trajectory[:, 1] == pytest.approx((13 - 3) / 1000 * (1 - np.exp(-times_s * 1000 / 800)), abs=2e-5)
    assert trajectory[:, 5] == pytest.approx((1.15 - 0.15) / 20 * (1 - np.exp(-times_s * 20 / 20)), abs=1e-4)


def test_wrench_within_dead_band_causes_no_motion():
    assert not simulate_constant_wrench(Admittance(Compliance(), 1), [2, 2, 0, 0.1, 0, 0.1], 1).any()


def test_target_increments_give_constant_speed_and_are_limited():
    admittance = Admittance(Compliance(), 1)
    segments_m = []
    for increment_m in (0.002, 0.002, 0.002, 1e6, 0):
        admittance.move_target(np.array([[increment_m, 0, 0, 0, 0, 0]]))
        segments_m.append(simulate_constant_wrench(admittance, np.zeros(6), 0.1)[:, 0])
    positions_m = np.concatenate(segments_m)
    speeds_m_per_s = np.diff(positions_m) / CYCLE_S
    assert speeds_m_per_s[20:74] == pytest.approx(0.02, rel=0.01)
    assert speeds_m_per_s.max() <= 0.05 + 1e-9
    assert positions_m[-1] == pytest.approx(0.006 + 0.004)


def test_target_leads_blocked_hand_by_25_mm_maximum():
    admittance = Admittance(Compliance(), 1)
    for _ in range(60):
        admittance.move_target(np.array([[0, 0, 0.002, 0, 0, 0]]))
        for _ in range(25):
            contact_force_n = 2e4 * max(0, admittance.commanded[0, 2, 3])
            admittance.step(np.array([[0, 0, -contact_force_n, 0, 0, 0]]))
    assert admittance.target[0, 2, 3] - admittance.commanded[0, 2, 3] == pytest.approx(0.025, abs=1e-4)
    assert contact_force_n == pytest.approx(25, abs=3)  # The spring force, plus or minus the dry friction.
