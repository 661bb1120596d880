"""Confidence intervals and significance tests, on the paper's 19 and 14 successes in 30 trials."""

import msgspec
import pytest

from taxel_tools.trials.ledger import Evaluator, TrialResult
from taxel_tools.trials.plan import StudyPlan
from taxel_tools.trials.summary import format_table, summarize_results

SUCCESS_COUNTS = {"GFC": 19, "F": 14, "none": 5}


@pytest.fixture(scope="module")
def rows():
    plan = StudyPlan(conditions={"peg": {}}, masks=list(SUCCESS_COUNTS), repeats=30)
    results = [
        TrialResult(
            **msgspec.structs.asdict(trial),
            succeeded=trial.repeat <= SUCCESS_COUNTS[trial.mask],
            evaluator=Evaluator.RUN,
            outcome="",
            bag="",
            model_sha256="",
            calibration_sha256="",
            finished_at="",
        )
        for trial in plan.generate_trials()
    ]
    return summarize_results(plan, results)


def test_each_mask_is_tested_against_best_mask(rows):
    best, similar, worse = rows
    assert best.p_value is None
    assert similar.p_value == pytest.approx(0.30, abs=0.005)
    assert worse.p_value < 0.05


def test_table_message_shows_wilson_interval_and_significance(rows):
    best, similar, worse = format_table(rows).splitlines()
    assert "19/30   63% [46%, 78%]" in best
    assert similar.endswith("p = 0.30, not significant")
    assert "worse" in worse
