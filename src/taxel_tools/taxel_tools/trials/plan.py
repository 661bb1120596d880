"""The study file, and the randomized order of its trials."""

import random
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

import msgspec

from taxel_core.config.parsing import parse_pose
from taxel_core.errors import FileFormatError, InvalidArgumentError
from taxel_core.io.decoding import FiniteFloat, convert_record
from taxel_core.io.yaml_files import read_yaml
from taxel_core.policy.masks import parse_mask

MAX_TRIAL_COUNT = 100_000
_DEFAULT_CONDITION = "default"
_DEFAULT_HOLD_S = 8.0

type PolicyParameters = dict[str, float | list[float]]


class PlannedTrial(msgspec.Struct, frozen=True):
    """One trial of a study."""

    number: int  # The position in the study's order, from 1.
    condition: str
    mask: str
    repeat: int  # From 1.


class _StoredCondition(msgspec.Struct, forbid_unknown_fields=True):
    """The parameters of the `policy` node that a condition can set."""

    target_force_n: FiniteFloat | msgspec.UnsetType = msgspec.UNSET
    target_pose: list[float] | str | msgspec.UnsetType = msgspec.UNSET


class _StudyRecord(msgspec.Struct, forbid_unknown_fields=True):
    """The stored form of a study. Text in place of a list holds its items, separated by commas."""

    repeats: int
    conditions: dict[str, _StoredCondition | None] | list[str] | str | None = None
    masks: list[str] | str | None = None
    seed: int = 0
    hold_s: FiniteFloat = FiniteFloat(_DEFAULT_HOLD_S)


@dataclass(frozen=True)
class StudyPlan:
    """A study that runs every condition under every mask `repeats` times. The field names are the stored keys."""

    conditions: dict[str, PolicyParameters]  # The parameters of the `policy` node, by condition name.
    masks: list[str]
    repeats: int
    seed: int = 0  # Of the trial order.
    hold_s: float = _DEFAULT_HOLD_S  # The duration of a run in a graph without an arm, which has no script.

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a study file.

        Raises:
            FileAccessError: If the file cannot be read.
            FileFormatError: If its content is invalid.
        """
        content = read_yaml(path, _StudyRecord)
        try:
            return cls.from_dict(content)
        except ValueError as error:
            raise FileFormatError(f"{path}: {error}") from error

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Self:
        """Decode the content of a study file, or the plan in a ledger.

        Raises:
            ValueError: If a key is unknown or missing, or a value is invalid.
        """
        record = convert_record(content, _StudyRecord)
        try:
            masks = [parse_mask(mask) for mask in _parse_list(record.masks or [])]
            plan = cls(
                conditions=_parse_conditions(record),
                masks=list(dict.fromkeys(masks)),
                repeats=record.repeats,
                seed=record.seed,
                hold_s=float(record.hold_s),
            )
        except InvalidArgumentError as error:
            raise ValueError(str(error)) from error
        if plan.hold_s <= 0:
            raise ValueError(f"hold_s must be positive, got {plan.hold_s:g}")
        if not 0 < plan.trial_count <= MAX_TRIAL_COUNT:
            raise ValueError(
                f"the number of trials (conditions x masks x repeats) must be in [1, {MAX_TRIAL_COUNT}], "
                f"got {plan.trial_count}"
            )
        return plan

    @property
    def trial_count(self) -> int:
        """The number of trials in the study."""
        return len(self.conditions) * len(self.masks) * self.repeats

    def generate_trials(self) -> list[PlannedTrial]:
        """Return all trials in order. Each repeat is shuffled separately, so that drift favours no combination."""
        rng = random.Random(self.seed)
        combinations = list(product(self.conditions, self.masks))
        trials: list[PlannedTrial] = []
        for repeat in range(1, self.repeats + 1):
            # A ledger must resume in the same order, and only `random()` is stable across Python versions.
            for condition, mask in sorted(combinations, key=lambda _: rng.random()):
                trials.append(PlannedTrial(number=len(trials) + 1, condition=condition, mask=mask, repeat=repeat))
        return trials


def _parse_conditions(record: _StudyRecord) -> dict[str, PolicyParameters]:
    stored = record.conditions or [_DEFAULT_CONDITION]
    conditions_by_name = stored if isinstance(stored, dict) else dict.fromkeys(_parse_list(stored))
    conditions = {
        name: _parse_policy_parameters(condition or _StoredCondition(), name)
        for name, condition in conditions_by_name.items()
    }
    parameter_name_sets = {frozenset(parameters) for parameters in conditions.values()}
    if len(parameter_name_sets) > 1:
        raise ValueError("all conditions must set the same parameters, or a trial would inherit the previous value")
    return conditions


def _parse_policy_parameters(condition: _StoredCondition, name: str) -> PolicyParameters:
    """Convert the values of one condition to the types of the `policy` node's parameters."""
    parameters: PolicyParameters = {}
    if condition.target_force_n is not msgspec.UNSET:
        parameters["target_force_n"] = float(condition.target_force_n)
    if condition.target_pose is not msgspec.UNSET:
        parameters["target_pose"] = list(parse_pose(condition.target_pose, f"conditions.{name}.target_pose"))
    return parameters


def _parse_list(value: list[str] | str) -> list[str]:
    """Return a list unchanged, and split text at its commas."""
    if isinstance(value, list):
        return value
    return [item.strip() for item in value.split(",")]
