"""Success rates by condition and mask, with confidence intervals and significance tests."""

from collections.abc import Sequence
from dataclasses import dataclass

from scipy import stats

from taxel_core.statistics import compute_wilson_interval
from taxel_tools.trials.ledger import TrialResult
from taxel_tools.trials.plan import StudyPlan

CSV_COLUMNS = ("condition", "mask", "successes", "trials", "rate", "low", "high", "p_against_best")
_SIGNIFICANCE_LEVEL = 0.05
_ALL_CONDITIONS = "(all)"


@dataclass(frozen=True)
class SummaryRow:
    """The results of one mask under one condition."""

    condition: str
    mask: str
    success_count: int
    trial_count: int
    p_value: float | None  # Two-sided Fisher's exact test against the condition's best mask. None for the best mask.

    def compute_success_rate(self) -> tuple[float, ...]:
        """Return the success rate and the bounds of its 95% Wilson interval, each rounded to three decimals."""
        lower_bound, upper_bound = compute_wilson_interval(self.success_count, self.trial_count)
        rate = self.success_count / self.trial_count
        return tuple(round(float(value), 3) for value in (rate, lower_bound, upper_bound))

    def to_csv_cells(self) -> tuple[str | float, ...]:
        """Return the values in the order of `CSV_COLUMNS`."""
        p_value = "" if self.p_value is None else round(self.p_value, 4)
        return (self.condition, self.mask, self.success_count, self.trial_count, *self.compute_success_rate(), p_value)

    def describe_significance(self) -> str:
        """Describe how the mask compares with the condition's best mask."""
        if self.p_value is None:
            return "best"
        if self.p_value >= _SIGNIFICANCE_LEVEL:
            return f"p = {self.p_value:.2f}, not significant"
        return f"worse, p = {self.p_value:.2g}"


def summarize_results(plan: StudyPlan, results: Sequence[TrialResult]) -> list[SummaryRow]:
    """Return one row per condition and mask that has results. Several conditions are also pooled as "(all)"."""
    rows = []
    for condition in plan.conditions:
        condition_results = [result for result in results if result.condition == condition]
        rows += _summarize_condition(condition, plan.masks, condition_results)
    if len(plan.conditions) > 1:
        rows += _summarize_condition(_ALL_CONDITIONS, plan.masks, results)
    return rows


def format_table(rows: Sequence[SummaryRow]) -> str:
    """Format the rows as aligned text."""
    condition_width = max((len(row.condition) for row in rows), default=0)
    lines = []
    for row in rows:
        rate, lower_bound, upper_bound = row.compute_success_rate()
        counts = f"{row.success_count}/{row.trial_count}"
        estimate = f"{rate:4.0%} [{lower_bound:.0%}, {upper_bound:.0%}]"
        significance = row.describe_significance()
        lines.append(f"{row.condition:{condition_width}}  {row.mask:5} {counts:>7}  {estimate:18} {significance}")
    return "\n".join(lines)


def _summarize_condition(condition: str, masks: Sequence[str], results: Sequence[TrialResult]) -> list[SummaryRow]:
    counts = {}  # (successes, failures) by mask.
    success_rates = {}
    for mask in masks:
        success_flags = [result.succeeded for result in results if result.mask == mask]
        if success_flags:
            success_count = sum(success_flags)
            counts[mask] = (success_count, len(success_flags) - success_count)
            success_rates[mask] = success_count / len(success_flags)
    best_mask = max(success_rates, key=lambda mask: success_rates[mask], default="")

    rows = []
    for mask, (success_count, failure_count) in counts.items():
        p_value = None if mask == best_mask else float(stats.fisher_exact([counts[best_mask], counts[mask]]).pvalue)
        rows.append(
            SummaryRow(
                condition=condition,
                mask=mask,
                success_count=success_count,
                trial_count=success_count + failure_count,
                p_value=p_value,
            )
        )
    return rows
