"""Names and numbers in a study file that YAML's type inference would change."""

import pytest

from taxel_core.io.spelling import UnknownKeyError
from taxel_tools.trials.plan import StudyPlan


def load_plan(directory, text):
    path = directory / "study.yaml"
    path.write_text(f"masks: F\nrepeats: 010\n{text}")
    return StudyPlan.load(path)


@pytest.mark.parametrize("names", [["1.1", "1.10"], ["no", "off"], ["on", "off"], ["1:30", "007", "null"]])
@pytest.mark.parametrize("item_format", ["\n  - {}", "\n  {}:", "\n  {}: {{target_force_n: 5}}"])
def test_condition_names_stay_as_typed(tmp_path, names, item_format):
    plan = load_plan(tmp_path, "conditions:" + "".join(map(item_format.format, names)))
    assert list(plan.conditions) == names


def test_numbers_with_leading_zero_are_decimal(tmp_path):
    plan = load_plan(tmp_path, "seed: 045\nconditions: {firm: {target_force_n: 020}}")
    assert (plan.repeats, plan.seed, plan.conditions) == (10, 45, {"firm": {"target_force_n": 20.0}})


@pytest.mark.parametrize(
    ("text", "expected_suggestion"),
    [
        ("condition: [a]", "conditions"),
        ("target_force_n: 5", "conditions.NAME.target_force_n"),
        ("conditions: {firm: {hold_s: 5}}", "hold_s"),
        ("conditions: {firm: {target_force: 5}}", "conditions.firm.target_force_n"),
    ],
)
def test_unknown_key_is_rejected_with_suggestion(tmp_path, text, expected_suggestion):
    with pytest.raises(UnknownKeyError) as raised:
        load_plan(tmp_path, text)
    assert raised.value.suggestion == expected_suggestion
