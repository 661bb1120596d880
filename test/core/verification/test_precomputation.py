"""The work that is done before the start of a run."""

import numpy as np

from taxel_core.response_model import ResponseModel
from taxel_core.status import TactileStatus
from taxel_core.verification.hand_outcome import HandOutcomeMonitor
from taxel_core.verification.precomputation import precompute_estimators
from taxel_core.verification.shipped_tasks import load_shipped_scales


def test_start_of_a_run_does_not_evaluate_the_response_model(emulated_calibration, monkeypatch):
    scales = load_shipped_scales("alignment")
    precompute_estimators(scales, TactileStatus())
    precompute_estimators(scales, TactileStatus(calibration=emulated_calibration.to_dict()))
    monkeypatch.delattr(ResponseModel, "compute_unit_response")
    HandOutcomeMonitor(scales, np.eye(4), emulated_calibration.layout, emulated_calibration.params)
