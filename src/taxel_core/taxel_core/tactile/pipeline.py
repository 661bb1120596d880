"""The logic of the `response` node: from raw counts to the response r, the change C and each pad's wrench."""

import math

import numpy as np

from taxel_core.calibration import Calibration
from taxel_core.errors import CalibrationError, RequestRejectedError
from taxel_core.faults import Fault, FaultCode
from taxel_core.force import ForceEstimator, apply_noise_gate
from taxel_core.layout import PADS, PadLayout
from taxel_core.representations import NOISE_FLOOR_SIGMAS
from taxel_core.sensors import Grid
from taxel_core.status import TactileSource, TactileStatus
from taxel_core.tactile.baseline import BaselineEstimator
from taxel_core.tactile.conversion import ResponseConverter, ResponseSample
from taxel_core.tactile.fault_detection import TaxelFault, find_faulty_taxels
from taxel_core.timing import POLICY_PERIOD_S, to_ns

WRENCH_PERIOD_NS = to_ns(0.01)
READOUT_STATE_PERIOD_NS = to_ns(0.05)

_FAULT_DETECTION_READINGS = 56  # One second of TSF-85 readings.


class TactilePipeline:
    """Feeds a `ResponseConverter` with samples and baselines, and checks the taxels and the calibration.

    Args:
        calibration: The pads' calibration. Without one, the pipeline computes C but not r.
        baseline: The estimator that this pipeline feeds with samples.
        lag_s: The interval between the two samples that C compares.

    Attributes:
        grid: The current pads, which are identified by the size of the samples.
        faulty_taxels: The result of the last fault detection, by taxel index.
        sample_count: The number of processed samples.
        baseline_stamp_ns: The stamp of the first sample with the current baseline.
    """

    baseline_stamp_ns: int
    _converter: ResponseConverter
    _calibration_fault: Fault | None
    _applied_baseline_count: int
    _readings: list[np.ndarray]
    _stuck_fault: Fault | None
    _saturation_fault: Fault | None

    def __init__(
        self, calibration: Calibration | None, baseline: BaselineEstimator, lag_s: float = POLICY_PERIOD_S
    ) -> None:
        self.baseline = baseline
        self.faulty_taxels: dict[int, TaxelFault] = {}
        self.sample_count = 0
        self._calibration = calibration
        self._lag_s = lag_s
        self._force_estimator = ForceEstimator(calibration.layout, calibration.params) if calibration else None
        self._calibration_content = calibration.to_dict() if calibration else None
        self._source = TactileSource()
        self._source_fault = self._source.fault
        self._reset(calibration or Calibration.from_nominal_values(Grid()))

    @property
    def layout(self) -> PadLayout:
        """The layout of the current pads."""
        return self.grid.layout

    def set_source(self, source: TactileSource) -> None:
        """Set the pads that the counts come from. r is withheld if the calibration does not match them."""
        self._source = source
        self._source_fault = source.fault
        self.baseline.set_emulated(emulated=source.emulated)
        if self._find_calibration_fault() != self._calibration_fault:
            self._create_converter()

    def push(self, stamp_ns: int, counts: np.ndarray) -> ResponseSample | None:
        """Process a raw sample (taxels,). Returns None while there is no baseline."""
        if len(counts) != self._taxel_count:
            self._switch_grid(Grid.from_taxel_count(len(counts)))
        self.sample_count += 1
        converter = self._converter
        self.baseline.push(counts)
        if self.baseline.counts is not converter.baseline_counts:
            self._apply_baseline(stamp_ns)
        sample = converter.push(stamp_ns, counts)

        if self._has_coarse_counts and converter.filtered_counts is not None:
            self._detect_saturation(converter.filtered_counts)
        if self.sample_count % self._samples_per_reading == 0:
            self._detect_faulty_taxels(counts)
        return sample

    def prepare_next_sample(self) -> None:
        """Precompute part of the next `push`. Call this when idle, to reduce latency."""
        self._converter.prepare_next_sample()

    def get_readout_state(self) -> np.ndarray | None:
        """Return the hysteresis state after the last sample, shape (operators, pads, taxels). None if it is empty."""
        readout = self._converter.readout
        return readout.memory if readout is not None and readout.memory.size else None

    def compute_wrenches(self, response: np.ndarray) -> list[tuple[float, float, float]]:
        """Return each pad's normal force in N, and its moments about u and v in N m. NaN on an uncalibrated pad."""
        assert self._force_estimator is not None
        pad_responses = apply_noise_gate(response.reshape(self.grid.pad_count, -1), self._active_calibration)
        forces_n = self._force_estimator.force_n(pad_responses).tolist()
        centres_mm = self._force_estimator.compute_centre_of_pressure_mm(pad_responses).tolist()
        return [
            (force_n, force_n * v_mm / 1000, -force_n * u_mm / 1000)
            for force_n, (u_mm, v_mm) in zip(forces_n, centres_mm, strict=True)
        ]

    def tare(self, *, check_load: bool) -> None:
        """Measure a new baseline. Raises `RequestRejectedError` if there is no valid data, or there may be contact."""
        if self._source_fault:
            raise RequestRejectedError(f"cannot take a baseline: {self._source_fault}", self._source_fault.code)
        filtered_counts = self._converter.filtered_counts
        if filtered_counts is None:
            raise RequestRejectedError("cannot take a baseline: no counts have been received", FaultCode.STALE_DATA)
        self.baseline.tare(filtered_counts, check_load=check_load)

    def find_fault(self) -> Fault | None:
        """Return why r is unavailable or unreliable."""
        return (
            self._source_fault
            or self._calibration_fault
            or self.baseline.find_fault()
            or self._stuck_fault
            or self._saturation_fault
        )

    def get_status(self) -> TactileStatus:
        """Return the record for `tactile/status`."""
        baseline_counts = self.baseline.counts
        status = TactileStatus(
            calibration=self._calibration_content,
            baseline_counts=None if baseline_counts is None else baseline_counts.tolist(),
            baseline_stamp_ns=self.baseline_stamp_ns,
            change_lag_s=self._lag_s,
            baseline_count=self.baseline.baseline_count,
        )
        return status.with_fault(self.find_fault())

    def _switch_grid(self, grid: Grid) -> None:
        if self._calibration is not None and self._calibration.grid == grid:
            self._reset(self._calibration)
        else:
            self._reset(Calibration.from_nominal_values(grid))
        is_nominal = self._active_calibration is not self._calibration
        self.baseline.set_calibration(self._active_calibration, is_nominal=is_nominal)

    def _reset(self, calibration: Calibration) -> None:
        """Reset all state for the pads of `calibration`, which is the user's or a nominal one."""
        self._active_calibration = calibration
        self.grid = calibration.grid
        self._taxel_count = calibration.beta.size
        self._noise_counts = np.maximum(calibration.get_taxel_noise_counts(), calibration.noise_counts).ravel()
        sensor = self.grid.sensor
        self._has_coarse_counts = sensor.has_coarse_counts
        self._samples_per_reading = math.ceil(sensor.rate_hz / sensor.refresh_hz)
        self._create_converter()
        self._stuck_fault = None
        self._saturation_fault = None
        self._readings = []
        self.faulty_taxels = {}
        self.baseline.set_emulated(emulated=self._source.emulated)

    def _create_converter(self) -> None:
        self._calibration_fault = self._find_calibration_fault()
        is_calibrated = self._calibration_fault is None
        self._converter = ResponseConverter(self._active_calibration, is_calibrated=is_calibrated, lag_s=self._lag_s)
        self._applied_baseline_count = 0
        self.baseline_stamp_ns = 0

    def _apply_baseline(self, stamp_ns: int) -> None:
        counts = self.baseline.counts
        is_same_measurement = self.baseline.baseline_count == self._applied_baseline_count
        if counts is not None and self._converter.baseline_counts is not None and is_same_measurement:
            self._converter.correct_drift(counts)
        else:
            self._converter.set_baseline(counts)
        self._applied_baseline_count = self.baseline.baseline_count
        self.baseline_stamp_ns = stamp_ns

    def _detect_saturation(self, filtered_counts: np.ndarray) -> None:
        """A taxel at the ADC's limit cannot measure more force, so force control would be unsafe."""
        self._saturation_fault = None
        peak_index = int(filtered_counts.argmax())
        if filtered_counts[peak_index] >= self.grid.sensor.max_counts:
            pad = PADS[peak_index // self.layout.taxel_count]
            self._saturation_fault = Fault(FaultCode.TAXEL_SATURATED, f"a taxel of the {pad} pad is saturated")

    def _detect_faulty_taxels(self, counts: np.ndarray) -> None:
        self._readings.append(counts)
        if len(self._readings) < _FAULT_DETECTION_READINGS:
            return
        self.faulty_taxels = find_faulty_taxels(
            np.array(self._readings), self._noise_counts, has_coarse_counts=self._has_coarse_counts
        )
        self._readings = []
        self._stuck_fault = None
        if self.baseline.counts is None:
            return
        noise_floor = self.baseline.counts + NOISE_FLOOR_SIGMAS * self._noise_counts
        for index, taxel_fault in self.faulty_taxels.items():
            if taxel_fault == TaxelFault.STUCK and counts[index] > noise_floor[index]:
                message = f"{self.layout.describe_taxel(index)} is stuck high, and reads as a force"
                self._stuck_fault = Fault(FaultCode.TAXEL_STUCK, message)

    def _find_calibration_fault(self) -> Fault | None:
        """Return why the calibration cannot be applied to the current pads."""
        prefix = "r, G and F are unavailable, because"
        if self._calibration is None:
            return Fault(FaultCode.NO_CALIBRATION, f"{prefix} there is no calibration; pass calibration:=FILE")
        reason = _describe_mismatch(self._calibration, self._source, self.grid)
        if reason is None and self.baseline.has_gripper:
            try:
                self._calibration.require_two_pads()
            except CalibrationError as error:
                reason = str(error)
        return Fault(FaultCode.CALIBRATION_MISMATCH, f"{prefix} {reason}") if reason else None


def _describe_mismatch(calibration: Calibration, source: TactileSource, grid: Grid) -> str | None:
    """Return why a calibration is not that of the pads of `source`."""
    if calibration.grid != grid:
        return f"the calibration is for {calibration.grid}, but the counts are from {grid}"
    if source.emulated or not source.port:  # A source without a port is unidentified.
        return None
    if calibration.emulated:
        return "the calibration is for an emulator, but these pads are real"
    if source.serial_numbers and calibration.serial_numbers not in ((), tuple(source.serial_numbers)):
        return "the calibration is for pads with other serial numbers"
    return None
