"""The study file and the order of its trials."""

import pytest

from taxel_core.errors import FileFormatError
from taxel_tools.trials.plan import StudyPlan


def load_plan(directory, text):
    path = directory / "study.yaml"
    path.write_text(text)
    return StudyPlan.load(path)


def test_comma_separated_text_and_quoted_numbers_are_accepted(tmp_path):
    plan = load_plan(tmp_path, "conditions: near, far\nmasks: fg, GF, NONE\nrepeats: 1e1\nhold_s: '2'")
    assert plan == StudyPlan(conditions={"near": {}, "far": {}}, masks=["GF", "none"], repeats=10, hold_s=2.0)


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("masks: [GX]\nrepeats: 1", "mask.*'GX'"),
        ("masks: F", "`repeats`"),
        ("masks: F\nrepeats: 1.5", r"repeats.*1\.5"),
        ("masks: F\nrepeats: 1\nhold_s: 0", "hold_s"),
        ("masks: F\nrepeats: 1\nrepetitions: 2", "repetitions"),
        ("conditions: {firm: {force_n: 12}}\nmasks: F\nrepeats: 2", "'force_n'"),
    ],
)
def test_invalid_value_is_rejected_and_named(tmp_path, text, pattern):
    with pytest.raises(FileFormatError, match=pattern):
        load_plan(tmp_path, text)


def test_each_repeat_is_shuffled_separately():
    trials = StudyPlan(conditions={"peg": {}}, masks=["GFC", "F", "none"], repeats=30).generate_trials()
    mask_orders = {tuple(trial.mask for trial in trials if trial.repeat == repeat) for repeat in range(1, 31)}
    assert len(mask_orders) == 6  # All permutations of three masks.
