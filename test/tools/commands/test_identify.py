"""The measurements of `taxel identify gripper` against the emulator."""

from contextlib import closing

import pytest

from support.stepped_bench import SteppedBench
from taxel_core.errors import DeviceError
from taxel_core.faults import FaultCode
from taxel_devices.gripper.identification import GripperIdentifier


@pytest.mark.parametrize(("latency_s", "dead_band_ticks"), [(0.04, 0), (0.1, 1), (0.172, 0), (0.25, 3)])
def test_gripper_latency_and_dead_band_are_recovered(emulated_calibration, tmp_path, latency_s, dead_band_ticks):
    with (
        closing(SteppedBench(emulated_calibration, tmp_path)) as link,
        GripperIdentifier(link, link.get_uptime_s) as identifier,
    ):
        link.bench.motor.latency_s[:] = latency_s
        link.bench.motor.dead_band_ticks[:] = dead_band_ticks
        assert identifier.measure_latency_s() == pytest.approx(latency_s, abs=0.006)
        assert identifier.measure_dead_band_ticks() == dead_band_ticks


def test_stroke_scale_is_measured_on_rigid_block(emulated_calibration, tmp_path):
    # A block that is 1 mm wider than stated is equivalent to a longer stroke per tick. 20 N compress the pads 0.8 mm.
    expected_scale = (85 - 39.2) / (85 - 40.2)
    with (
        closing(SteppedBench(emulated_calibration, tmp_path, object_width_mm=41.0, stiffness_n_per_mm=1e6)) as link,
        GripperIdentifier(link, link.get_uptime_s) as identifier,
    ):
        assert identifier.measure_stroke_scale(40.0) == pytest.approx(expected_scale, abs=0.015)
        assert link.bench.grip_force_n == 0


def test_identification_is_rejected_unless_fingers_are_open(emulated_calibration, tmp_path):
    with closing(SteppedBench(emulated_calibration, tmp_path)) as link:
        link.bench.motor.reset_position(slice(None), 100)
        with pytest.raises(DeviceError) as raised:
            GripperIdentifier(link, link.get_uptime_s)
    assert raised.value.code == FaultCode.DEVICE_BUSY
