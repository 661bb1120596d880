"""Synthetic calibration sessions with known parameters.

Eq. 1 is evaluated here on a fine grid, independently of the implementation under test.
"""

import json
import struct
from dataclasses import astuple, dataclass, field, replace
from functools import cache

import numpy as np
from scipy.special import ndtr

from taxel_core.calibration import ResponseParams
from taxel_core.calibration.labels import Label
from taxel_core.calibration.plateaus import Plateau
from taxel_core.contacts import Press
from taxel_tools.bags.messages import get_typestore
from taxel_tools.bags.writer import BagWriter

EPOCH_NS = 1_800_000_000 * 10**9
IMAGE_TYPE = "sensor_msgs/msg/Image"
WRENCH_TYPE = "geometry_msgs/msg/WrenchStamped"
STRING_TYPE = "std_msgs/msg/String"
FLOAT_TYPE = "std_msgs/msg/Float64"

# The TSF-85, defined independently of `taxel_core`.
_ROW_COUNT = 7
_COLUMN_COUNT = 4
_TAXEL_COUNT = _ROW_COUNT * _COLUMN_COUNT
_WIDTH_MM = 25
_LENGTH_MM = 40
_STIFFNESS_N_PER_MM = 50
_REFRESH_RATE_HZ = 60

_CELLS_PER_TAXEL = 42  # Along each axis.
_SAMPLES_PER_TAXEL = _CELLS_PER_TAXEL // 3  # The spread pressure is evaluated at every third cell.
_CDR_HEADER = b"\0\1\0\0"  # Little-endian.
_LOG_DELAY_NS = 10**6  # From a message's stamp to its log time.


@cache
def _build_axis(size_mm, taxel_count, sigma_mm):
    """Return the cell centres along one axis, and the Gaussian's mass in each cell for each sample point."""
    edges_mm = np.linspace(-size_mm / 2, size_mm / 2, taxel_count * _CELLS_PER_TAXEL + 1)
    centres_mm = (edges_mm[1:] + edges_mm[:-1]) / 2
    return centres_mm, np.diff(ndtr((edges_mm - centres_mm[1::3, None]) / sigma_mm), axis=1)


def _compute_patch_mask(contact, force_n, u_mm, v_mm):
    # Each cell's position in the indenter's frame, as a complex number.
    rotation = np.exp(-1j * np.radians(contact.angle_deg))
    position_mm = (u_mm - contact.u_mm + 1j * (v_mm[:, None] - contact.v_mm)) * rotation
    half_width_mm = contact.width_mm / 2
    if contact.shape == "rectangle":
        return (abs(position_mm.real) <= half_width_mm) & (abs(position_mm.imag) <= contact.length_mm / 2)
    if contact.shape == "hexagon":
        distances_mm = [abs((position_mm * np.exp(1j * np.pi * index / 3)).real) for index in range(3)]
        return np.max(distances_mm, axis=0) <= half_width_mm
    if contact.shape == "sphere":
        depth_mm = force_n / _STIFFNESS_N_PER_MM
        return abs(position_mm) ** 2 <= 2 * half_width_mm * depth_mm - depth_mm**2
    return abs(position_mm) <= half_width_mm


def compute_true_response(contact, force_n, params):
    """Return the response r of a TSF-85 pad to a contact, shape (28,)."""
    u_mm, spread_u = _build_axis(_WIDTH_MM, _COLUMN_COUNT, params.sigma_mm[0])
    v_mm, spread_v = _build_axis(_LENGTH_MM, _ROW_COUNT, params.sigma_mm[1])
    patch_mask = _compute_patch_mask(contact, force_n, u_mm, v_mm)
    area_mm2 = patch_mask.mean() * _WIDTH_MM * _LENGTH_MM
    pressure = spread_v @ patch_mask @ spread_u.T * force_n / area_mm2
    samples = pressure.clip(0) ** params.eta
    taxel_means = samples.reshape(_ROW_COUNT, _SAMPLES_PER_TAXEL, _COLUMN_COUNT, _SAMPLES_PER_TAXEL).mean(axis=(1, 3))
    return taxel_means.ravel() ** (params.gamma / params.eta)


@dataclass
class GroundTruth:
    """The true parameters of a pair of pads, and the standard deviations of the measurement errors."""

    params: ResponseParams = field(default_factory=ResponseParams)
    seed: int = 0
    placement_mm: float = 0.25
    force_error_n: float = 0.1
    noise_counts: float = 4.2

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)
        self.beta = self.rng.lognormal(np.log(1000), 0.2, (2, _TAXEL_COUNT))

    def simulate_presses(self, plan, misplaced_rows=()):
        """Return noisy presses for planned contacts. Those in `misplaced_rows` are on a neighbouring taxel."""
        presses = []
        for row, planned in enumerate(plan, 1):
            actual_contact = self._perturb_position(planned.contact, is_misplaced=row in misplaced_rows)
            measured_force_n = planned.force_n + self.rng.normal(0, self.force_error_n)
            for stated, actual in zip(planned.contact.split_by_pad(), actual_contact.split_by_pad(), strict=True):
                beta = self.beta[int(actual.pad == "right")]
                counts = beta * compute_true_response(actual, planned.force_n, self.params)
                noise = self.rng.normal(0, self.noise_counts, _TAXEL_COUNT)
                presses.append(Press(row, stated, measured_force_n, counts + noise))
        return presses

    def _perturb_position(self, contact, is_misplaced):
        du_mm, dv_mm = self.rng.normal(0, self.placement_mm, 2)
        if contact.width_mm >= _WIDTH_MM:  # A face that covers the pad has no placement error.
            du_mm = dv_mm = 0.0
        if is_misplaced:
            du_mm -= np.copysign(_WIDTH_MM / _COLUMN_COUNT, contact.u_mm)
        return replace(contact, u_mm=contact.u_mm + du_mm, v_mm=contact.v_mm + dv_mm)


def compute_parameter_errors(calibration, params, beta):
    """Return the largest relative error of σ, the absolute errors of η and γ, and the median relative error of β."""
    fitted = calibration.params
    return (
        np.abs(np.divide(fitted.sigma_mm, params.sigma_mm) - 1).max(),
        abs(fitted.eta - params.eta),
        abs(fitted.gamma - params.gamma),
        np.median(abs(calibration.beta / beta - 1)),
    )


def assert_parameters_recovered(calibration, params, beta):
    """Assert that a calibration matches the true parameters and gains."""
    np.testing.assert_array_less(compute_parameter_errors(calibration, params, beta), [0.05, 0.03, 0.02, 0.015])


def write_contact_table(path, presses):
    """Write presses as a contact table, with empty cells for NaN, and return `path`."""
    count_columns = ",".join(f"c{index}" for index in range(_TAXEL_COUNT))
    lines = [f"pad,shape,u_mm,v_mm,angle_deg,width_mm,length_mm,force_n,{count_columns}"]
    for press in presses:
        cells = [*astuple(press.contact), round(press.force_n, 2), *press.counts.round(1)]
        lines.append(",".join(map(str, cells)).replace("nan", ""))
    path.write_text("\n".join(lines) + "\n")
    return path


def write_bag(directory, messages, **writer_options):
    """Write (topic, type name, log time, CDR) tuples to a bag, and return `directory`."""
    with BagWriter(directory, **writer_options) as writer:
        for message in messages:
            writer.write(*message)
    return directory


def write_robotiq_csv(path, simulator, presses, *, keep_baseline):
    """Write the recording of a `RecordingSimulator` in the CSV format of Robotiq's software, and return `path`."""
    taxel_columns = [f"S{taxel}_{finger}" for finger in (0, 1) for taxel in range(_TAXEL_COUNT)]
    imu_columns = [f"{sensor}{axis}{finger}" for sensor in "AG" for finger in (0, 1) for axis in "xyz"]
    rest_counts = simulator.rest_counts.astype(int)
    rows = [
        ["Time(ms)", "D0_0", "D0_1", *taxel_columns, *imu_columns],
        [simulator.start_ns // 10**6, 0, 0, *rest_counts, *[0] * len(imu_columns)],
    ]
    for _, (stamps_ns, raw_frames), _ in simulator.generate_periods(presses):
        frames = raw_frames if keep_baseline else raw_frames - rest_counts
        for stamp_ns, frame in zip(stamps_ns, frames.tolist(), strict=True):
            rows.append([stamp_ns // 10**6, 3, -2, *frame, *[16] * len(imu_columns)])
    path.write_bytes("".join(";".join(map(str, row)) + "\r\n" for row in rows).encode())
    return path


def encode_string_cdr(text):
    """Serialize a std_msgs/String."""
    typestore = get_typestore()
    return bytes(typestore.serialize_cdr(typestore.types[STRING_TYPE](text), STRING_TYPE))


def _encode_header_cdr(stamp_ns):
    return _CDR_HEADER + struct.pack("<iII4s", *divmod(stamp_ns, 10**9), 4, b"pad")


def encode_image_cdr(stamp_ns, counts):
    """Serialize counts as a sensor_msgs/Image with four columns and the encoding 16UC1."""
    height = len(counts) // _COLUMN_COUNT
    row_bytes = 2 * _COLUMN_COUNT
    fields = struct.pack("<III6sBxII", height, _COLUMN_COUNT, 6, b"16UC1", 0, row_bytes, 2 * len(counts))
    return _encode_header_cdr(stamp_ns) + fields + counts.astype("<u2").tobytes()


@dataclass
class RecordingSimulator:
    """Converts presses to the time series that the drivers would publish. Each contact has a trapezoidal load."""

    rate_hz: int = 100
    force_rate_hz: int = 80
    hold_s: float = 1.5
    rest_s: float = 0.8
    ramp_s: float = 0.3
    delay_s: float = 0.12  # The latency of the reference force.
    drift_n_per_s: float = 4 / 300
    drift_counts_per_s: float = 0.02
    noise_counts: float = 4.2
    gamma: float = 0.5
    start_ns: int = EPOCH_NS

    def __post_init__(self):
        self.rng = np.random.default_rng(1)
        self.rest_counts = self.rng.uniform(9000, 14000, 2 * _TAXEL_COUNT).round()
        self.period_s = self.rest_s + 2 * self.ramp_s + self.hold_s

    def generate_periods(self, presses):
        """Yield (label, (stamps_ns, counts), (stamps_ns, forces_n)) for each contact.

        The first and the last period have no contact, and their label is None.
        """
        presses_by_row = {}
        for press in presses:
            presses_by_row.setdefault(press.row, []).append(press)
        for index, row_presses in enumerate([[], *presses_by_row.values(), []]):
            elapsed_s = index * self.period_s
            start_ns = self.start_ns + round(elapsed_s * 1e9)
            tactile = self._simulate_counts(row_presses, start_ns, elapsed_s)
            force = self._simulate_force(row_presses, start_ns, elapsed_s)
            label = self._create_label(row_presses, start_ns) if row_presses else None
            yield label, tactile, force

    def generate_messages(self, presses, *, labels=True, reference=WRENCH_TYPE, namespace=""):
        """Yield (topic, type name, log time, CDR) tuples. Without a reference type, the labels contain the forces."""
        source = {"serial_numbers": ["A1", "B2"], "emulated": True, "orientation": {"flip_rows": [True, False]}}
        yield f"{namespace}/tactile/source", STRING_TYPE, self.start_ns, encode_string_cdr(json.dumps(source))
        force_n_by_row = {press.row: press.force_n for press in presses}
        for label, (counts_stamps_ns, frames), (force_stamps_ns, forces_n) in self.generate_periods(presses):
            messages = []
            for stamp_ns, counts in zip(counts_stamps_ns.tolist(), frames, strict=True):
                data = encode_image_cdr(stamp_ns, counts)
                messages.append((f"{namespace}/tactile/counts", IMAGE_TYPE, stamp_ns + _LOG_DELAY_NS, data))
            for stamp_ns, force_n in zip(force_stamps_ns.tolist(), forces_n, strict=True):
                log_ns = stamp_ns + _LOG_DELAY_NS
                if reference == WRENCH_TYPE:
                    data = _encode_header_cdr(stamp_ns) + struct.pack("<6d", 1.5, -2, -force_n, 0, 0, 0)
                    messages.append((f"{namespace}/calibration/force", WRENCH_TYPE, log_ns, data))
                elif reference == FLOAT_TYPE:
                    messages.append(("/load_cell", FLOAT_TYPE, log_ns, _CDR_HEADER + struct.pack("<d", force_n)))
            if label and labels:
                published = label if reference else replace(label, force_n=force_n_by_row[label.id])
                data = encode_string_cdr(published.to_json())
                messages.append((f"{namespace}/calibration/contact", STRING_TYPE, label.plateau.end_ns, data))
            yield from sorted(messages, key=lambda message: message[2])

    def _compute_load_fraction(self, times_s):
        corners_s = self.rest_s / 2 + np.cumsum([0, self.ramp_s, self.hold_s, self.ramp_s])
        return np.interp(times_s, corners_s, [0, 1, 1, 0])

    def _simulate_counts(self, presses, start_ns, elapsed_s):
        plateau_counts = np.zeros((2, _TAXEL_COUNT))
        for press in presses:
            plateau_counts[press.pad_index] = press.counts
        times_s = np.arange(round(self.period_s * self.rate_hz)) / self.rate_hz
        reading_indices = (times_s * _REFRESH_RATE_HZ).astype(int)
        load_fraction = self._compute_load_fraction(reading_indices / _REFRESH_RATE_HZ)
        counts = load_fraction[:, None] ** self.gamma * plateau_counts.ravel() + self.rest_counts
        counts += self.rng.normal(0, self.noise_counts, (reading_indices[-1] + 1, 2 * _TAXEL_COUNT))[reading_indices]
        counts += self.drift_counts_per_s * (elapsed_s + times_s[:, None])
        return start_ns + (times_s * 1e9).astype(np.int64), counts.round().astype(int)

    def _simulate_force(self, presses, start_ns, elapsed_s):
        plateau_force_n = presses[0].force_n if presses else 0
        offset_n = 7
        times_s = np.arange(round(self.period_s * self.force_rate_hz)) / self.force_rate_hz
        forces_n = self._compute_load_fraction(times_s) * plateau_force_n + self.rng.normal(0, 0.1, len(times_s))
        forces_n += offset_n + self.drift_n_per_s * (elapsed_s + times_s)
        return start_ns + ((times_s + self.delay_s) * 1e9).astype(np.int64), forces_n

    def _create_label(self, presses, start_ns):
        margin_s = 0.05
        plateau_start_ns = start_ns + round((self.rest_s / 2 + self.ramp_s + margin_s) * 1e9)
        plateau_end_ns = plateau_start_ns + round((self.hold_s - 2 * margin_s) * 1e9)
        contact = replace(presses[0].contact, pad="both") if len(presses) == 2 else presses[0].contact
        return Label(presses[0].row, contact, Plateau(plateau_start_ns, plateau_end_ns))
