"""Comparison of imitation policies: scores with confidence intervals, and significance tests of the success rates."""

from collections.abc import Collection, Mapping

import numpy as np
from scipy import stats

from taxel_learn.evaluation import Score


def compute_scores(values: Mapping[str, np.ndarray]) -> dict[str, Score]:
    """Return the score of each metric, given its value in each episode."""
    return {metric: Score.from_values(episode_values) for metric, episode_values in values.items()}


def format_comparison(scores_by_policy: Mapping[str, Mapping[str, Score]], success_metrics: Collection[str]) -> str:
    """Return one block of text per policy.

    Args:
        scores_by_policy: The scores by policy and metric.
        success_metrics: The metrics that are success rates. Each is tested against that of the first policy.
    """
    first_scores = next(iter(scores_by_policy.values()))
    lines = []
    for policy_name, scores in scores_by_policy.items():
        lines.append(f"{policy_name}: mean [95% interval], episodes")
        for metric, score in scores.items():
            is_success_rate = metric in success_metrics
            text = _format_percentage(score) if is_success_rate else score.to_text()
            line = f"  {metric:16} {text}, {score.episodes}"
            if is_success_rate and scores is not first_scores:
                line += f", p = {_compute_p_value(first_scores[metric], score):.2g}"
            lines.append(line)
    return "\n".join(lines)


def _format_percentage(score: Score) -> str:
    text = score.to_text(scale=100, digits=1)
    return f"{text} %" if score.episodes else text


def _compute_p_value(*success_rates: Score) -> float:
    """Return the p-value of the two-sided Fisher's exact test."""
    contingency_table = []
    for score in success_rates:
        success_count = round((score.mean or 0) * score.episodes)
        contingency_table.append((success_count, score.episodes - success_count))
    return float(stats.fisher_exact(contingency_table).pvalue)
