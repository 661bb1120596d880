"""The validation of the simulated pad (section V-B). Its patch is the area that a tip indents at the depth F/k."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from taxel_core.calibration import Calibration
from taxel_core.contacts import PAD_STIFFNESS_N_PER_MM, Contact, IndenterShape, Press
from taxel_core.identification import Identification, compute_rmse_counts, predict_counts
from taxel_core.identification.screening import MAX_TAXEL_FORCE_N
from taxel_core.indenters import compute_tip_gap_mm
from taxel_core.layout import PADS
from taxel_core.patches import indentation_patch
from taxel_core.response_model import ResponseModel
from taxel_tools.paper_experiments.result import ExperimentResult


class _IndenterTip(NamedTuple):
    """A flat punch or a sphere."""

    name: str
    shape: IndenterShape
    diameter_mm: float


_TIPS = (
    _IndenterTip("Punch, 4 mm", IndenterShape.DISK, 4.0),
    _IndenterTip("Punch, 6 mm", IndenterShape.DISK, 6.0),
    _IndenterTip("Sphere, radius 5 mm", IndenterShape.SPHERE, 10.0),
    _IndenterTip("Sphere, radius 20 mm", IndenterShape.SPHERE, 40.0),
)
# Soft, nominal and stiff. They span a factor of 20.
_STIFFNESSES_N_PER_MM = tuple(PAD_STIFFNESS_N_PER_MM * factor for factor in (20**-0.5, 1.0, 20**0.5))
_CLOSED_FORM_FORCES_N = (1.5, 5.0, 10.0, MAX_TAXEL_FORCE_N)
_CLOSED_FORM_POSITION_COUNT = 6
_CLOSED_FORM_MAX_OFFSET = 0.3  # From the centre of the pad, as a fraction of its size.
_DESCRIPTION = (
    "The counts of the simulator's pad at each contact's force, compared with the measured counts. If the session has "
    "no contact with a tip, the reference is Eq. 1 on the closed-form patch, which tests only the rasterization and "
    "the effect of the stiffness k. The paper reports an RMSE of about 30 counts, an error of the total counts within "
    "3%, and a variation of the errors within 10% over the range of k."
)


def run_pad_check(identification: Identification) -> ExperimentResult:
    """Compare the simulated pad with the measured presses of each tip, at three pad stiffnesses."""
    # The calibration rejects every sphere, because its patch depends on the stiffness.
    sphere_presses = [
        press for press in identification.rejected if press.contact.shape == IndenterShape.SPHERE and press.counts.size
    ]
    presses = [*identification.used, *sphere_presses]
    stiffnesses = " / ".join(f"{stiffness:.0f}" for stiffness in _STIFFNESSES_N_PER_MM)
    return ExperimentResult(
        title="The simulated pad",
        description=_DESCRIPTION,
        header=("Tip", "Reference", f"Median RMSE (counts) at k = {stiffnesses} N/mm", "Total counts error"),
        rows=[_evaluate_tip(identification.calibration, presses, tip) for tip in _TIPS],
    )


def _evaluate_tip(calibration: Calibration, all_presses: Sequence[Press], tip: _IndenterTip) -> tuple[str, ...]:
    """Return the table row of one tip."""
    presses = [press for press in all_presses if _is_measurement_of_tip(press, tip)]
    if presses:
        reference_name = f"{len(presses)} measured"
    else:
        reference_name = "closed form"
        presses = _generate_closed_form_presses(calibration, tip)

    simulated_counts = [_simulate_counts(calibration, presses, stiffness) for stiffness in _STIFFNESSES_N_PER_MM]
    median_rmses = " / ".join(f"{np.median(compute_rmse_counts(presses, counts)):.1f}" for counts in simulated_counts)
    _, nominal_counts, _ = simulated_counts
    reference_counts = np.stack([press.counts for press in presses])
    total_counts_error = np.median(np.abs(nominal_counts.sum(axis=1) / reference_counts.sum(axis=1) - 1))
    return tip.name, reference_name, median_rmses, f"{total_counts_error:.1%}"


def _is_measurement_of_tip(press: Press, tip: _IndenterTip) -> bool:
    contact = press.contact
    has_tip = contact.shape == tip.shape and contact.width_mm == tip.diameter_mm
    return has_tip and contact.has_position and press.force_n > 0


def _simulate_counts(calibration: Calibration, presses: Sequence[Press], stiffness_n_per_mm: float) -> np.ndarray:
    """Return the counts of the simulator's pads, shape (presses, taxels). All presses must have the same shape."""
    layout = calibration.layout
    centres_mm = torch.tensor([(press.contact.u_mm, press.contact.v_mm) for press in presses]).float()
    diameters_mm = torch.tensor([press.contact.width_mm for press in presses]).float()
    forces_n = torch.tensor([press.force_n for press in presses]).float()
    gaps_mm = compute_tip_gap_mm(layout, presses[0].contact.shape, centres_mm, diameters_mm)
    patches = indentation_patch(gaps_mm, forces_n, stiffness_n_per_mm)
    response = ResponseModel(layout, calibration.params)(patches, forces_n).numpy()
    return calibration.beta[[press.pad_index for press in presses]] * response


def _generate_closed_form_presses(calibration: Calibration, tip: _IndenterTip) -> list[Press]:
    """Return presses of a tip at random positions. Their counts are those of Eq. 1 for the exact circular patch."""
    rng = np.random.default_rng(0)
    offsets = rng.uniform(-_CLOSED_FORM_MAX_OFFSET, _CLOSED_FORM_MAX_OFFSET, (_CLOSED_FORM_POSITION_COUNT, 2))
    positions_mm = offsets * calibration.layout.size_mm
    disk_presses = []
    for force_n in _CLOSED_FORM_FORCES_N:
        patch_diameter_mm = _compute_patch_diameter_mm(tip, force_n)
        for index, (u_mm, v_mm) in enumerate(positions_mm.tolist()):
            disk = Contact(PADS[index % len(PADS)], IndenterShape.DISK, u_mm, v_mm, width_mm=patch_diameter_mm)
            disk_presses.append(Press(row=0, contact=disk, force_n=force_n))

    all_counts = predict_counts(calibration.layout, calibration, disk_presses)
    return [
        replace(press, contact=replace(press.contact, shape=tip.shape, width_mm=tip.diameter_mm), counts=counts)
        for press, counts in zip(disk_presses, all_counts, strict=True)
    ]


def _compute_patch_diameter_mm(tip: _IndenterTip, force_n: float) -> float:
    """A sphere of radius R at the depth d = F/k intersects the pad in a circle of radius √(2Rd - d²)."""
    if tip.shape is not IndenterShape.SPHERE:
        return tip.diameter_mm
    depth_mm = force_n / PAD_STIFFNESS_N_PER_MM
    return 2 * (tip.diameter_mm * depth_mm - depth_mm**2) ** 0.5
