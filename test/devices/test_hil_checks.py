"""The hardware-in-the-loop metrics, on synthetic recordings with known latencies."""

import numpy as np
import pytest

from taxel_devices.hil_checks import HilRecording, TimeSeries, compute_hil_metrics


def sample_signal(rate_hz, signal, age_s=0.002):
    stamps_s = np.arange(0, 4, 1 / rate_hz)
    return TimeSeries(stamps_s, stamps_s + age_s, signal(stamps_s))


def compute_press_response(times_s):
    return np.outer(np.sqrt((times_s - 2).clip(0, 1)), np.linspace(0, 0.3, 56))


def make_recording(pad_latency_s=0.03, gripper_latency_s=0.12, arm_latency_s=0.035, gain=1.0, pad_rate_hz=500):
    """The arm ramps to its targets from 0.5 s on. The fingers are commanded at 1 s, and press from 2 s on."""
    return HilRecording(
        real_parts=["pads"],
        close_command_ns=10**9,
        press_end_ns=4 * 10**9,
        response=sample_signal(pad_rate_hz, lambda times_s: gain * compute_press_response(times_s - pad_latency_s)),
        simulated_response=sample_signal(50, compute_press_response),
        position_ticks=sample_signal(50, lambda times_s: np.where(times_s > 1 + gripper_latency_s - 1e-6, 4, 3)),
        height_m=sample_signal(250, lambda times_s: 0.3 + 0.04 * (times_s - 0.5 - 0.01 - arm_latency_s).clip(0, 0.2)),
        target_height_m=TimeSeries.from_rows([(500_000_000, 0, 0.304), (600_000_000, 0, 0.308)]),
    )


def test_metrics_recover_known_latencies():
    metrics = list(compute_hil_metrics(make_recording()))
    latencies_ms = {metric.part: metric.value for metric in metrics if metric.name == "latency"}
    assert latencies_ms == pytest.approx({"pads": 30, "gripper": 120, "arm": 35}, abs=4)
    assert all(metric.passed for metric in metrics)


@pytest.mark.parametrize(
    ("overrides", "expected_failure"),
    [
        ({"gain": 0.85}, ("pads", "difference")),
        ({"pad_latency_s": 0.09}, ("pads", "latency")),
        ({"pad_rate_hz": 300}, ("pads", "rate")),
        ({"gripper_latency_s": 0.22}, ("gripper", "latency")),
        ({"arm_latency_s": 0.1}, ("arm", "latency")),
    ],
)
def test_each_fault_fails_only_its_own_metric(overrides, expected_failure):
    metrics = compute_hil_metrics(make_recording(**overrides))
    assert [(metric.part, metric.name) for metric in metrics if not metric.passed] == [expected_failure]
