"""The HTML report of a replay."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from taxel_core.layout import PadLayout
from taxel_tools.replay.inference import ReplayResult
from taxel_tools.reporting import plots
from taxel_tools.reporting.html import render_svg, render_template

_ACTION_NAMES_BY_SIZE = {1: ("ticks",), 6: ("x", "y", "z", "about x", "about y", "about z")}
_MAX_LISTED_TAXEL_COUNT = 56  # Both pads of a TSF-85.


def describe_envelope_violations(result: ReplayResult, envelope: np.ndarray, layout: PadLayout) -> list[str]:
    """Return one line for each taxel whose response exceeded the training envelope, the largest ratio first."""
    ratios = result.responses / envelope  # Shape (steps, taxels).
    max_ratios = ratios.max(axis=0)
    is_exceeded = ratios > 1
    violation_count = int(is_exceeded.any(axis=0).sum())
    listed_count = min(violation_count, _MAX_LISTED_TAXEL_COUNT)

    lines = []
    for taxel_index in np.argsort(-max_ratios)[:listed_count]:
        times_s = result.times_s[is_exceeded[:, taxel_index]]
        lines.append(
            f"{layout.describe_taxel(taxel_index)}: up to {max_ratios[taxel_index]:.2f} times the training maximum, "
            f"in {len(times_s)} steps from {times_s[0]:.1f} to {times_s[-1]:.1f} s"
        )
    if violation_count > listed_count:
        lines.append(f"and {violation_count - listed_count} more taxels")
    return lines


def render_report(
    result: ReplayResult, envelope: np.ndarray | None, layout: PadLayout, summary: Mapping[str, str]
) -> str:
    """Render the HTML report.

    Args:
        result: The replayed steps.
        envelope: The training envelope, or None to omit the comparison with it.
        layout: The layout of each pad.
        summary: The rows of the table at the top, as label and text.
    """
    envelope_figure = None
    violations = []
    if envelope is not None:
        envelope_figure = render_svg(_plot_envelope_ratios(result, envelope, layout))
        violations = describe_envelope_violations(result, envelope, layout)
    return render_template(
        "replay.html",
        summary=summary,
        action_figure=render_svg(_plot_actions(result)),
        envelope_figure=envelope_figure,
        violations=violations,
    )


def _plot_actions(result: ReplayResult) -> Figure:
    """Plot each component of the recorded and the replayed action over time."""
    names = _ACTION_NAMES_BY_SIZE[result.recorded_actions.shape[1]]
    if len(names) == 1:
        figure = plots.create_figure(height_inches=2.8)
        axes_grid = figure.subplots(1, 1, squeeze=False)
    else:
        figure = plots.create_figure(height_inches=4.4)
        axes_grid = figure.subplots(2, 3, sharex=True, squeeze=False)
    for index, (axes, name) in enumerate(zip(axes_grid.flat, names, strict=True)):
        recorded = result.recorded_actions[:, index]
        replayed = result.replayed_actions[:, index]
        axes.plot(result.times_s, recorded, color=plots.LIGHT_GREY, linewidth=3, label="recorded")
        axes.plot(result.times_s, replayed, color=plots.BLUE, linewidth=1, label="replayed")
        axes.set_title(name)
    figure.supxlabel("time (s)", fontsize="medium")
    figure.legend(handles=axes_grid.flat[0].lines, loc="outside upper left", ncols=2, frameon=False)
    return figure


def _plot_envelope_ratios(result: ReplayResult, envelope: np.ndarray, layout: PadLayout) -> Figure:
    """Plot the maximum ratio of the response to the envelope, per step and per taxel."""
    ratios = result.responses / envelope
    is_portrait = layout.rows > layout.columns
    figure = plots.create_figure()
    axes, *pad_axes = figure.subplots(1, 3, width_ratios=(6 if is_portrait else 2.5, 1, 1))
    axes.axhline(1, color=plots.ORANGE, linestyle="--")
    axes.plot(result.times_s, ratios.max(axis=1), color=plots.BLUE)
    axes.set(xlabel="time (s)", title="largest ratio of response to training maximum", ylim=0)
    max_ratios = ratios.max(axis=0).reshape(2, layout.rows, -1)
    plots.draw_pad_images(figure, pad_axes, max_ratios, max_value=2, colormap="RdBu_r", label="largest ratio")
    return figure
