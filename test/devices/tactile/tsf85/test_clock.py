"""The mapping from hub time to host time."""

import numpy as np
import pytest

from taxel_devices.tactile.tsf85.clock import HubClock


@pytest.mark.parametrize("drift", [-2e-4, 0, 2e-4])
def test_stamps_track_hub_drift_without_transport_jitter(drift):
    clock = HubClock()
    rng = np.random.default_rng(0)
    errors_ns = []
    for hub_us in range(0, 120_000_000, 2000):
        true_ns = 5 * 10**9 + round(1000 * hub_us * (1 + drift))
        clock.observe(hub_us, true_ns + round(rng.exponential(1e6)))
        errors_ns.append(clock.compute_stamp_ns(hub_us) - true_ns)
    assert np.abs(errors_ns[500:]).max() < 300_000


@pytest.mark.parametrize("jump_s", [-3600, 3600])
def test_stamps_track_host_clock_jump(jump_s):
    clock = HubClock()
    for hub_us in range(0, 3_000_000, 2000):
        jump_ns = jump_s * 10**9 if hub_us > 1_000_000 else 0
        host_ns = 10**13 + 1000 * hub_us + jump_ns
        clock.observe(hub_us, host_ns)
        stamp_ns = clock.compute_stamp_ns(hub_us)
    assert stamp_ns == host_ns
