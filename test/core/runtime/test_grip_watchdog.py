"""`GripWatchdog`: when a run has nothing between its fingers."""

import numpy as np
import pytest

from taxel_core.faults import FaultCode
from taxel_core.runtime.grip_watchdog import GripWatchdog
from taxel_core.timing import POLICY_PERIOD_S, to_ns

HELD = 0.1  # r of every taxel.


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        ([(0, 10 + index // 2) for index in range(100)], None),
        ([(HELD, 100), *[(0, 99)] * 15] * 3, None),
        ([(0, 230)] * 30, (20, FaultCode.NO_OBJECT)),
        ([(HELD, 100), *[(0, 98), (0, 100)] * 15], (20, FaultCode.OBJECT_LOST)),
    ],
    ids=["slow approach", "brief back-off", "closed on nothing", "lost"],
)
def test_fault_needs_empty_fingers_that_close_no_further(emulated_calibration, samples, expected):
    watchdog = GripWatchdog(emulated_calibration, timeout_s=2.0)
    faults = [
        watchdog.update(index * to_ns(POLICY_PERIOD_S), np.full(56, response), position_ticks)
        for index, (response, position_ticks) in enumerate(samples)
    ]
    assert next(((index, fault.code) for index, fault in enumerate(faults) if fault), None) == expected
