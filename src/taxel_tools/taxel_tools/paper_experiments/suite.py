"""All experiments, in the order of the paper."""

from collections.abc import Iterator

from taxel_core.identification import Identification
from taxel_tools.paper_experiments import probes
from taxel_tools.paper_experiments.cross_validation import build_folds
from taxel_tools.paper_experiments.pad_check import run_pad_check
from taxel_tools.paper_experiments.reconstruction import run_reconstruction
from taxel_tools.paper_experiments.result import ExperimentResult


def run_experiments(identification: Identification) -> Iterator[ExperimentResult]:
    """Yield an introduction, then each result as soon as it is ready. The data are the presses of a calibration."""
    yield ExperimentResult(
        title="The paper's experiments",
        description=(
            "On synthetic or emulated data, these experiments only test the code: Eq. 1 generates such data, so it "
            "fits best. The paper's values were measured with its authors' pads and code."
        ),
    )
    yield run_pad_check(identification)
    yield run_reconstruction(identification)
    folds = build_folds(identification)
    yield probes.run_geometry_probe(folds)
    yield probes.run_force_probe(folds)
    yield probes.run_change_probe(identification)
