"""Replays a bag, prints the summary and renders the report."""

import time
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from taxel_core.calibration import Calibration
from taxel_core.config.resources import get_shipped_model_path
from taxel_core.errors import FileFormatError, IncompatiblePolicyError
from taxel_core.layout import PadLayout
from taxel_core.policy.bundle import Bundle
from taxel_core.status import PolicyStatus
from taxel_tools.bags.reader import Bag
from taxel_tools.options import TASKS
from taxel_tools.replay.bag_steps import read_steps
from taxel_tools.replay.envelope import compute_training_envelope
from taxel_tools.replay.inference import ReplayResult, replay_steps
from taxel_tools.replay.report import describe_envelope_violations, render_report

_AS_RECORDED = "as recorded"


def replay_bag(
    bag_path: Path,
    *,
    namespace: str | None,
    model_path: Path | None,
    calibration_path: Path | None,
    mask: str | None,
    task_file: str | None,
) -> str:
    """Replay a bag, print the summary, and return the HTML report.

    Args:
        bag_path: The recording.
        namespace: The namespace to replay, if the bag contains several.
        model_path: The bundle. With None, the shipped bundle must have made the recording.
        calibration_path: Replaces the recorded calibration, unless it is None.
        mask: Replaces the recorded masks, unless it is None.
        task_file: The .py file of a custom task, which is needed to compute its training envelope.
    """
    calibration = Calibration.load(calibration_path) if calibration_path else None
    torch.set_num_threads(1)
    bag = Bag(bag_path)
    steps = read_steps(bag, namespace)
    first_step = next(steps, None)
    if first_step is None:
        raise FileFormatError(f"{bag.path} contains no policy/step with its counts; record a run with record:=DIR")
    bundle = Bundle(model_path) if model_path else _load_recorded_bundle(first_step.policy_status)

    start_s = time.monotonic()
    result = replay_steps(chain([first_step], steps), bundle, calibration, mask)
    duration_s = time.monotonic() - start_s

    is_recorded_bundle = bundle.sha256 == first_step.policy_status.model_sha256
    summary = {
        "Bag": bag.path.name,
        "Policy": f"{bundle.path.name}, {_AS_RECORDED}" if is_recorded_bundle else bundle.path.name,
        "Calibration": calibration_path.name if calibration_path else _AS_RECORDED,
        "Mask": mask or _AS_RECORDED,
        "Steps": f"{len(result.times_s)}, replayed in {duration_s:.2f} s",
        "Largest difference": f"{result.max_action_difference:.2g}",
    }
    omissions = list(bag.warnings)
    if result.skipped_step_count:
        omissions.append(f"{result.skipped_step_count} steps lack a sample or the start of their run")
    if omissions:
        summary["Skipped"] = "; ".join(omissions)
    for label, text in summary.items():
        print(f"{label}: {text}", flush=True)

    envelope = _find_envelope(bundle, task_file)
    _print_envelope_comparison(result, envelope, bundle.info.layout)
    return render_report(result, envelope, bundle.info.layout, summary)


def _load_recorded_bundle(status: PolicyStatus) -> Bundle:
    """Load the shipped bundle of the recorded task, and verify that it made the recording."""
    bundle = Bundle(get_shipped_model_path(status.task))
    if bundle.sha256 != status.model_sha256:
        raise IncompatiblePolicyError(
            f"the bag was recorded with bundle {status.model_sha256[:12]}, not the shipped one; pass --model"
        )
    return bundle


def _find_envelope(bundle: Bundle, task_file: str | None) -> np.ndarray | None:
    """Return the training envelope, or None if the task's file or the simulator is unavailable."""
    if task_file or bundle.info.task in TASKS:
        with suppress(ModuleNotFoundError):
            return compute_training_envelope(bundle, task_file or bundle.info.task)
    return None


def _print_envelope_comparison(result: ReplayResult, envelope: np.ndarray | None, layout: PadLayout) -> None:
    if envelope is None:
        print("Responses were not compared with training: that requires the extra `sim`, and --task for a custom task.")
        return
    violations = describe_envelope_violations(result, envelope, layout)
    print("Outside the training range:" if violations else "No taxel exceeded its training maximum.")
    for line in violations:
        print(f"  {line}")
