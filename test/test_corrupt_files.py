"""Every file reader on corrupt input. A reader must return a result or raise `TaxelError`, never another exception."""

import random
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
import torch
import trimesh
import yaml

from support.arm_files import write_kinematics
from support.synthetic import GroundTruth, RecordingSimulator, write_bag, write_robotiq_csv
from taxel_core.calibration import Calibration
from taxel_core.calibration.protocols import build_paper_protocol
from taxel_core.config.dynamics import Dynamics
from taxel_core.config.resources import get_emulated_calibration_path, get_share_directory, get_shipped_model_path
from taxel_core.errors import FileFormatError, TaxelError, TrainingError
from taxel_core.policy.bundle import Bundle
from taxel_devices.arm.kinematics import Kinematics
from taxel_learn.training.trainer import Trainer
from taxel_ros.bringup.profiles import Profile
from taxel_sim.objects.meshes import load_mesh_shapes
from taxel_tools.calibrating.extraction import ContactAnnotations
from taxel_tools.calibrating.session import read_session
from taxel_tools.trials.ledger import Evaluator, Ledger, TrialResult, open_study
from taxel_tools.trials.plan import StudyPlan
from taxel_tools.trials.summary import format_table, summarize_results

CORRUPTIONS_PER_FILE = 40
REPLACEMENT_TOKENS = [
    *(b"", b"-1", b"1e999", b"nan", b"9" * 30),
    *(b"null", b"[]", b"{}", b"[[1]]", b'"x"', b"true", b"\0", b"\xff"),
]
STUDY_PLAN = {"conditions": {"soft": {"target_force_n": 4}}, "masks": ["F", "none"], "repeats": 2, "hold_s": 3}
PRESSES = GroundTruth().simulate_presses(build_paper_protocol()[:2])


def corrupt_content(content, rng):
    """Truncate `content`, flip a bit, delete or zero a span, or replace a token. The last is three times as likely."""
    index = rng.randrange(len(content))
    span_length = rng.choice([1, 4, 100])
    token_start = max(content.rfind(delimiter, 0, index) for delimiter in b" ,;:[\n") + 1
    delimiter_indices = [content.find(delimiter, index) for delimiter in b" ,;:]}\n"]
    token_end = min((found for found in delimiter_indices if found >= 0), default=len(content))

    truncated = content[:index]
    bit_flipped = content[:index] + bytes([content[index] ^ (1 << rng.randrange(8))]) + content[index + 1 :]
    span_erased = content[:index] + rng.choice([b"", bytes(span_length)]) + content[index + span_length :]
    token_replaced = content[:token_start] + rng.choice(REPLACEMENT_TOKENS) + content[token_end:]
    return rng.choice([truncated, bit_flipped, span_erased, *[token_replaced] * 3])


def write_calibration(path):
    shutil.copy(get_emulated_calibration_path(), path)


def write_site(path):
    """Write the shipped site file without its comments, so that every corruption affects data."""
    content = yaml.safe_load((get_share_directory() / "config" / "site.yaml").read_text())
    path.write_text(yaml.safe_dump(content, default_flow_style=None))


def read_site(path):
    return Profile("sim").build_processes({"site": str(path)}, path.parent)


def write_dynamics(path):
    Dynamics(gripper_latency_s=0.1, gripper_dead_band_ticks=1, gripper_stroke_scale=1.0, arm_latency_s=0.03).save(path)


def write_study(path):
    path.write_text(yaml.safe_dump(STUDY_PLAN))


def read_study(path):
    return StudyPlan.load(path).generate_trials()


def write_ledger(path):
    with open_study(path.parent, StudyPlan(**STUDY_PLAN)) as ledger:
        for trial in ledger.get_remaining_trials()[:2]:
            result = TrialResult(
                **msgspec.structs.asdict(trial),
                succeeded=True,
                evaluator=Evaluator.RUN,
                outcome="stopped",
                bag="bag",
                model_sha256="a1",
                calibration_sha256="b2",
                finished_at="noon",
            )
            ledger.append(result)


def read_ledger(path):
    ledger = Ledger(path)
    return format_table(summarize_results(ledger.plan, ledger.results)), ledger.get_remaining_trials()


def write_contact_table(path):
    lines = (Path(__file__).parent / "data" / "calibration_session.csv").read_text().splitlines()
    path.write_text("\n".join(lines[:3]))


def write_robotiq_recording(path):
    write_robotiq_csv(path, RecordingSimulator(rate_hz=30), PRESSES, keep_baseline=True)


def read_robotiq_recording(path):
    return read_session(path, ContactAnnotations(weight_n=5.0))


def write_mcap(path):
    bag_directory = write_bag(path.with_name("bag"), RecordingSimulator(rate_hz=60).generate_messages(PRESSES))
    shutil.move(next(bag_directory.glob("*.mcap")), path)


def write_mesh(path):
    trimesh.creation.box((30, 20, 10)).export(path)


def read_mesh(path):
    return load_mesh_shapes(path.parent)


FILE_FORMATS = {  # File name: (a function that writes a valid file, a function that reads it).
    "pads.yaml": (write_calibration, Calibration.load),
    "lab.yaml": (write_site, read_site),
    "dynamics.yaml": (write_dynamics, Dynamics.load),
    "ur.yaml": (write_kinematics, Kinematics.load),
    "study.yaml": (write_study, read_study),
    "ledger.jsonl": (write_ledger, read_ledger),
    "contacts.csv": (write_contact_table, read_session),
    "robotiq.csv": (write_robotiq_recording, read_robotiq_recording),
    "bag.mcap": (write_mcap, read_session),
    "box.stl": (write_mesh, read_mesh),
    "box.obj": (write_mesh, read_mesh),
    "box.ply": (write_mesh, read_mesh),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("file_name", FILE_FORMATS)
def test_corrupt_file_is_read_or_raises_taxel_error(tmp_path, file_name):
    write_file, read_file = FILE_FORMATS[file_name]
    path = tmp_path / file_name
    write_file(path)
    assert read_file(path) is not None

    valid_content = path.read_bytes()
    rng = random.Random(0)
    for _ in range(CORRUPTIONS_PER_FILE):
        path.write_bytes(corrupt_content(valid_content, rng))
        with suppress(TaxelError):
            read_file(path)


def test_bundle_with_flipped_weight_bit_is_rejected(tmp_path):
    content = bytearray(get_shipped_model_path("grasp-force").read_bytes())
    aligned_index = (len(content) // 2) & ~3
    content[aligned_index] ^= 1
    path = tmp_path / "policy.pt"
    path.write_bytes(content)
    with pytest.raises(FileFormatError, match=r"policy\.pt"):
        Bundle(path)


def test_ledger_without_final_newline_keeps_last_trial_on_append(tmp_path):
    path = tmp_path / "ledger.jsonl"
    write_ledger(path)
    valid_text = path.read_text()
    path.write_text(valid_text.rstrip())
    ledger = Ledger(path)
    ledger.append(ledger.results[0])
    assert path.read_text() == valid_text + valid_text.splitlines(keepends=True)[1]


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "expected_pattern"),
    [("true", '"false"', "succeeded"), ('"repeats": 2', '"repeats": 1e9', "100000")],
)
def test_ledger_with_invalid_value_is_rejected(tmp_path, valid_text, invalid_text, expected_pattern):
    path = tmp_path / "ledger.jsonl"
    write_ledger(path)
    path.write_text(path.read_text().replace(valid_text, invalid_text))
    with pytest.raises(FileFormatError, match=expected_pattern):
        Ledger(path)


def test_mesh_with_two_dimensional_vertices_is_rejected(tmp_path):
    (tmp_path / "flat.obj").write_text("v 0 0\nv 20 0\nv 0 20\nf 1 2 3\n")
    with pytest.raises(FileFormatError, match=r"flat\.obj"):
        load_mesh_shapes(tmp_path)


class CreateFileOnUnpickle:
    """An object whose unpickling creates a marker file."""

    def __init__(self, marker_path):
        self.marker_path = marker_path

    def __reduce__(self):
        return Path.touch, (self.marker_path,)


def test_resume_does_not_execute_pickled_code(tmp_path):
    marker_path = tmp_path / "executed"
    torch.save({"config": CreateFileOnUnpickle(marker_path), "iteration": 1}, tmp_path / "checkpoint.pt")
    with pytest.raises(FileFormatError, match=r"checkpoint\.pt"):
        Trainer.resume(tmp_path)
    assert not marker_path.exists()


def test_resume_does_not_execute_task_file_named_only_by_checkpoint(tmp_path):
    marker_path = tmp_path / "executed"
    task_path = tmp_path / "task.py"
    task_path.write_text(f"open({str(marker_path)!r}, 'w')")
    torch.save({"config": {"task": str(task_path)}, "iteration": 1}, tmp_path / "checkpoint.pt")
    with pytest.raises(TrainingError, match=r"task\.py"):
        Trainer.resume(tmp_path)
    assert not marker_path.exists()
