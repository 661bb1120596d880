"""The tactile pipeline and its baseline, on simulated TSF-85 counts."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from taxel_core.errors import RequestRejectedError
from taxel_core.faults import FaultCode
from taxel_core.layout import TSF85
from taxel_core.patches import shape_patch
from taxel_core.response_model import ResponseModel
from taxel_core.status import GripperState, GripperStatus, TactileSource
from taxel_core.tactile.baseline import BaselineEstimator
from taxel_core.tactile.fault_detection import TaxelFault
from taxel_core.tactile.pipeline import TactilePipeline
from taxel_core.timing import NS_PER_S, SAMPLE_PERIOD_NS, SAMPLE_RATE_HZ

GRIPPER_OPEN = GripperStatus(state=GripperState.IDLE, is_open=True)
GRIPPER_CLOSED = GripperStatus(state=GripperState.IDLE, is_open=False)
SAMPLES_PER_READING = 8  # The hub repeats each reading until the next refresh, at about 60 Hz.


class PipelineHarness:
    """A pipeline with a source of noisy counts."""

    def __init__(self, calibration, directory, *, is_calibrated=True, has_gripper=False, noise_counts=4.2, **options):
        self.log_messages = []
        pipeline_calibration = calibration if is_calibrated else None
        self.baseline = BaselineEstimator(
            pipeline_calibration,
            directory / "baseline.yaml",
            self.log_messages.append,
            has_gripper=has_gripper,
            **options,
        )
        self.pipeline = TactilePipeline(pipeline_calibration, self.baseline)
        self._calibration = calibration
        self._noise_counts = noise_counts
        self._sample_count = 0
        self._rng = np.random.default_rng(0)

    def push_samples(self, duration_s, response=0.0, inject_fault=None):
        """Push samples with a constant true response, and return the pipeline's last output.

        `inject_fault(counts, reading_index)` may modify each reading in place.
        """
        mean_counts = self._calibration.rest_counts.ravel() + self._calibration.beta.ravel() * response
        for _ in range(round(SAMPLE_RATE_HZ * duration_s)):
            reading_index, repeat_index = divmod(self._sample_count, SAMPLES_PER_READING)
            if repeat_index == 0:
                counts = self._rng.normal(mean_counts, self._noise_counts)
                if inject_fault:
                    inject_fault(counts, reading_index)
                self._counts = counts.round().astype(np.uint16)
            self._sample_count += 1
            output = self.pipeline.push(NS_PER_S + SAMPLE_PERIOD_NS * self._sample_count, self._counts)
        return output


@pytest.fixture(scope="module")
def compute_response(emulated_calibration):
    """A function from a force to r, for a 10 mm disk at (4, -8) mm on both pads."""
    patch = shape_patch(TSF85, "disk", torch.tensor([4.0, -8.0]), torch.zeros(()), torch.tensor([10.0, 0.0]))
    model = ResponseModel(TSF85, emulated_calibration.params)
    return lambda force_n: model(patch, torch.tensor([force_n] * 2)).numpy().ravel()


@pytest.fixture
def create_harness(emulated_calibration, tmp_path):
    """Creates harnesses that share a baseline directory."""
    return lambda **options: PipelineHarness(emulated_calibration, tmp_path, **options)


def test_no_output_until_first_baseline_after_one_second(create_harness):
    harness = create_harness()
    assert harness.push_samples(0.99) is None
    assert harness.push_samples(0.02) is not None


def test_counts_are_converted_to_response_and_wrench(create_harness, compute_response):
    harness = create_harness()
    harness.push_samples(1.01)
    response_at_2_n = harness.push_samples(0.2, compute_response(2.0)).response
    response_at_8_n = harness.push_samples(0.2, compute_response(8.0)).response
    assert response_at_8_n == pytest.approx(compute_response(8.0), abs=0.025)
    assert response_at_8_n.max() / response_at_2_n.max() == pytest.approx(2, rel=0.1)
    force_n, moment_u_nm, moment_v_nm = harness.pipeline.compute_wrenches(response_at_8_n)[0]
    assert force_n == pytest.approx(8, rel=0.1)
    assert (moment_u_nm / force_n, moment_v_nm / force_n) == pytest.approx((-0.008, -0.004), abs=0.0007)


def test_change_spans_one_policy_period_and_needs_no_calibration(create_harness, compute_response):
    harness = create_harness(is_calibrated=False, noise_counts=0.0)
    harness.push_samples(1.2)
    harness.push_samples(0.4, compute_response(2.0))
    peak_index = compute_response(2.0).argmax()
    assert harness.push_samples(0.112, compute_response(8.0)).change[peak_index] == pytest.approx(1 / 3, abs=0.01)
    output = harness.push_samples(0.016, compute_response(8.0))
    assert output.change[peak_index] == 0
    assert output.response is None
    assert harness.pipeline.find_fault().code == FaultCode.NO_CALIBRATION


def test_force_does_not_decay_during_ten_minute_grip(create_harness, compute_response):
    harness = create_harness(has_gripper=True)
    harness.baseline.update_gripper_status(GRIPPER_OPEN)
    harness.push_samples(1.1)
    harness.baseline.update_gripper_status(GRIPPER_CLOSED)
    true_response = compute_response(10.0)

    def measure_mean_force_n():
        responses = [harness.push_samples(0.05, true_response).response for _ in range(40)]
        return np.mean([harness.pipeline.compute_wrenches(response)[0][0] for response in responses])

    initial_force_n = measure_mean_force_n()
    harness.push_samples(600, true_response)
    assert measure_mean_force_n() == pytest.approx(initial_force_n, rel=0.02)


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        (GripperStatus(state=GripperState.ACTIVATING, is_open=True), "activating"),
        (GripperStatus(state=GripperState.FOLLOWING, is_open=True), "following"),
        (GRIPPER_CLOSED, "not open"),
    ],
)
def test_baseline_waits_for_idle_open_gripper_and_message_gives_reason(create_harness, status, reason):
    harness = create_harness(has_gripper=True)
    harness.baseline.update_gripper_status(status)
    assert harness.push_samples(1.1) is None
    fault = harness.pipeline.find_fault()
    assert fault.code == FaultCode.NO_BASELINE
    assert reason in fault.message
    harness.baseline.update_gripper_status(GRIPPER_OPEN)
    assert harness.push_samples(1.1) is not None


def test_baseline_removes_drift_at_each_opening(create_harness):
    def add_drift(counts, reading_index):
        counts += 30

    harness = create_harness(has_gripper=True)
    harness.baseline.update_gripper_status(GRIPPER_OPEN)
    harness.push_samples(1.1)
    assert harness.push_samples(1.5, inject_fault=add_drift).response.mean() > 0.025
    harness.baseline.update_gripper_status(GRIPPER_CLOSED)
    harness.baseline.update_gripper_status(GRIPPER_OPEN)
    assert harness.push_samples(1.1, inject_fault=add_drift).response.mean() < 0.004
    assert harness.log_messages[-1].startswith("took a baseline, at most 3")  # The manual documents this phrase.


def test_restart_while_gripping_reuses_saved_baseline(create_harness, compute_response):
    original = create_harness(has_gripper=True)
    original.baseline.update_gripper_status(GRIPPER_OPEN)
    original.push_samples(1.1)
    restarted = create_harness(has_gripper=True)
    restarted.baseline.update_gripper_status(GRIPPER_CLOSED)
    assert restarted.push_samples(2, compute_response(8.0)).response == pytest.approx(compute_response(8.0), abs=0.025)


def test_emulator_baseline_is_not_applied_to_real_pads(create_harness):
    emulated = create_harness()
    emulated.pipeline.set_source(TactileSource(port="/dev/pts/3", emulated=True))
    assert emulated.push_samples(1.1) is not None
    real = create_harness(has_gripper=True)
    real.baseline.update_gripper_status(GRIPPER_CLOSED)
    assert real.push_samples(0.1) is None


def test_first_baseline_waits_until_load_is_removed(create_harness, compute_response):
    harness = create_harness()
    assert harness.push_samples(2.5, compute_response(3.0)) is None
    fault = harness.pipeline.find_fault()
    assert fault.code == FaultCode.NO_BASELINE
    assert "left pad" in fault.message
    assert harness.push_samples(2).response.max() < 0.03


def test_tare_under_load_is_rejected_unless_forced(create_harness, compute_response):
    harness = create_harness()
    harness.push_samples(1.1)
    harness.push_samples(0.1, compute_response(3.0))
    with pytest.raises(RequestRejectedError, match="left pad"):
        harness.pipeline.tare(check_load=True)
    harness.pipeline.tare(check_load=False)
    assert harness.push_samples(1.1, compute_response(3.0)).response.max() < 0.03


def test_repeated_samples_and_contact_are_not_taxel_faults(create_harness, compute_response):
    harness = create_harness()
    harness.push_samples(2.1)
    harness.push_samples(1, compute_response(20.0))
    assert harness.pipeline.faulty_taxels == {}


def test_stuck_and_flickering_taxels_are_detected(create_harness):
    def inject_taxel_faults(counts, reading_index):
        counts[3] = 65535
        counts[30] = 0
        if reading_index % 5 == 0:
            counts[41] += 400

    harness = create_harness()
    harness.push_samples(2.1)
    harness.push_samples(2.1, inject_fault=inject_taxel_faults)
    assert harness.pipeline.faulty_taxels == {3: TaxelFault.STUCK, 30: TaxelFault.STUCK, 41: TaxelFault.FLICKERING}
    fault = harness.pipeline.find_fault()
    assert fault.code == FaultCode.TAXEL_STUCK
    assert TSF85.describe_taxel(3) in fault.message


@pytest.mark.parametrize(
    ("overrides", "reason"), [({}, "emulator"), ({"emulated": False, "serial_numbers": ("1", "3")}, "serial numbers")]
)
def test_calibration_of_other_pads_withholds_response_and_message_gives_reason(
    emulated_calibration, tmp_path, overrides, reason
):
    harness = PipelineHarness(replace(emulated_calibration, **overrides), tmp_path)
    harness.pipeline.set_source(TactileSource(port="/dev/ttyACM0", serial_numbers=["1", "2"]))
    assert harness.push_samples(1.1).response is None
    fault = harness.pipeline.find_fault()
    assert fault.code == FaultCode.CALIBRATION_MISMATCH
    assert reason in fault.message


def test_baseline_is_used_before_its_deferred_write_runs(emulated_calibration, tmp_path):
    pending_writes = []
    harness = PipelineHarness(emulated_calibration, tmp_path, run_write=pending_writes.append)
    assert harness.push_samples(1.2).response is not None
    assert not list(tmp_path.iterdir())
    (write_file,) = pending_writes
    write_file()
    assert (tmp_path / "baseline.yaml").exists()
