"""Confidence intervals that evaluation and robot trials share."""

from scipy import stats


def compute_wilson_interval(success_count: int, trial_count: int) -> tuple[float, float]:
    """Return the lower and upper bound of the 95% Wilson score interval of a success rate."""
    low, high = stats.binomtest(success_count, trial_count).proportion_ci(method="wilson")
    return float(low), float(high)
