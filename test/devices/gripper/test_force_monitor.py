"""The source of the grip force while the pads are being calibrated."""

from taxel_core.faults import Fault, FaultCode
from taxel_core.status import TactileStatus
from taxel_core.timing import NS_PER_S, Instant
from taxel_devices.gripper.force_monitor import REFERENCE_SOURCE, GripForceMonitor


def test_reference_force_replaces_uncalibrated_pads_until_it_times_out():
    pad_fault = Fault(FaultCode.NO_CALIBRATION, "there is no calibration")
    monitor = GripForceMonitor(steady_timeout_s=0.1)
    monitor.tactile_status = TactileStatus().with_fault(pad_fault)
    monitor.receive_force(REFERENCE_SOURCE, stamp_ns=NS_PER_S, force_n=12.0, steady_s=1.0)

    assert monitor.update(Instant(NS_PER_S, 1.05)) is None
    assert monitor.force_n == 12
    assert monitor.update(Instant(NS_PER_S, 1.2)) == pad_fault


def test_force_is_one_sided_until_both_pads_are_loaded():
    monitor = GripForceMonitor(steady_timeout_s=0.1)
    for right_force_n, expected in [(0.0, True), (1.0, False)]:
        for source, force_n in enumerate([2.0, right_force_n]):
            monitor.receive_force(source, NS_PER_S, force_n, steady_s=1.0)
        monitor.update(Instant(NS_PER_S, 1.0))
        assert monitor.is_one_sided == expected
