"""The tables of `taxel eval` and `taxel reproduce`. Evaluation is slow, so each row is printed when it is ready."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from taxel_core.config.resources import get_shipped_model_path
from taxel_core.errors import FileAccessError
from taxel_learn.evaluation import Score, get_mean_scores, rank_masks
from taxel_learn.paper_tables import PaperTable
from taxel_learn.scoring import Scoring

_NAME_COLUMN_WIDTH = 12
_SCORE_COLUMN_WIDTH = 24


def evaluate_masks(
    scoring: Scoring, masks: Sequence[str], references: Sequence[str] = (), *, transfer: bool = False
) -> dict[str, Any]:
    """Evaluate a bundle, and print one row of scores for each mask and reference controller.

    Args:
        scoring: The bundle and its episodes.
        masks: The masks to evaluate.
        references: The names of the task's reference controllers to evaluate.
        transfer: Whether to use the transfer pad.

    Returns:
        The keys `masks`, `references`, `intervals` and `ranking` of the JSON output of `taxel eval`.
    """
    scores: dict[str, dict[str, Score]] = {}
    for name in (*masks, *references):
        row = scoring.scores(name, transfer=transfer)
        if not scores:
            print(_format_aligned_row("", list(row)))
        print(_format_aligned_row(name, [score.to_text(digits=3) for score in row.values()]), flush=True)
        scores[name] = row

    mask_means = get_mean_scores({mask: scores[mask] for mask in masks})
    ranking = rank_masks(mask_means, scoring.task_definition.higher_is_better)
    if len(ranking) > 1:
        print(f"Best first: {', '.join(ranking)}")
    return {
        "masks": mask_means,
        "references": get_mean_scores({name: scores[name] for name in references}),
        "intervals": {name: {metric: score.interval for metric, score in row.items()} for name, row in scores.items()},
        "ranking": ranking,
    }


def evaluate_paper_table(table: PaperTable, episode_count: int | None, thread_count: int) -> dict[str, Any]:
    """Evaluate the shipped bundles of one table of the paper, and print a Markdown table with both sets of values.

    Args:
        table: The paper's table.
        episode_count: The number of episodes per row, or None for the task's default.
        thread_count: The number of CPU threads.

    Returns:
        The scores by row and metric, for the JSON output of `taxel reproduce`.

    Raises:
        FileAccessError: If the task's gated bundle is missing. A row whose baseline bundle is missing is skipped.
    """
    header = ["Input"]
    for metric, paper_value in zip(table.metrics, table.rows["none"], strict=True):
        header.append(metric)
        if paper_value is not None:
            header.append("paper")
    print(_format_markdown_row(header))
    print("|---" * len(header) + "|")

    results = {}
    for row_name, paper_values in table.rows.items():
        model_name, mask = table.get_score_source(row_name)
        try:
            bundle_path = get_shipped_model_path(model_name)
        except FileAccessError:
            if model_name == table.task:
                raise
            empty_cells = " |" * (len(header) - 2)
            print(_format_markdown_row([row_name, f"no {model_name}.pt"]) + empty_cells)
            continue
        scores = Scoring(table.task, bundle_path, episodes=episode_count, threads=thread_count).scores(mask)
        cells, results[row_name] = _compare_with_paper(table, scores, paper_values)
        print(_format_markdown_row([row_name, *cells]), flush=True)
    return results


def _compare_with_paper(
    table: PaperTable, scores: Mapping[str, Score], paper_values: Sequence[float | None]
) -> tuple[list[str], dict[str, Any]]:
    """Return one row as printed cells, in the paper's units, and as JSON content, in the metrics' units."""
    cells = []
    json_row = {}
    for metric, paper_value in zip(table.metrics, paper_values, strict=True):
        cells.append(scores[metric].to_text(table.scale, table.digits))
        json_row[metric] = asdict(scores[metric]) | {"paper": None}
        if paper_value is not None:
            cells.append(f"{paper_value:.{table.digits}f}")
            json_row[metric]["paper"] = paper_value / table.scale
    return cells, json_row


def _format_aligned_row(name: str, cells: Sequence[str]) -> str:
    padded_cells = "".join(cell.ljust(_SCORE_COLUMN_WIDTH) for cell in cells)
    return name.ljust(_NAME_COLUMN_WIDTH) + padded_cells.rstrip()


def _format_markdown_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
