"""Horizontal charts with one row per name, so that long names stay readable.

Each shows the first `MAX_ROW_COUNT` names only, so callers sort them by importance.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
lazy from matplotlib.axes import Axes

from first_py._plots.axes import (
    BLUE,
    DARK_BLUE,
    DARK_GRAY,
    LIGHT_BLUE,
    LIGHT_GRAY,
    LITERAL_TEXT,
    ORANGE,
    FloatArray,
    Interval,
    add_outside_legend,
    add_value_axis,
    draw_intervals,
    include_unit_interval,
    prepare_rows,
    prepare_top_rows,
)
from first_py._plots.text import truncate_name

# The heatmap's color scale reaches at least this value, so that negligible indices stay pale.
_MIN_COLOR_LIMIT = 0.05
# Smaller values would be annotated as 0.00.
_MIN_ANNOTATED_VALUE = 0.005
# With more rows, an annotation does not fit in its cell.
_MAX_ANNOTATED_ROW_COUNT = 12
# A label of a subset can have two names, and two counts.
_MAX_SWAPPED_NAME_LENGTH = 24
# The color and the legend entry of each kind of importance.
_BAR_STYLES = {
    "factor": (BLUE, "lost without it"),
    "cluster": (DARK_BLUE, "lost without a whole cluster"),
    "member": (LIGHT_BLUE, "lost without one member"),
}


def plot_bars(
    names: Sequence[str],
    values: FloatArray,
    interval: Interval | None = None,
    *,
    title: str,
    xlabel: str,
    ax: Axes | None = None,
) -> Axes:
    """Draw a bar for each of `values`, labeled by `names`, with its `interval` if there is one."""
    ax, rows = prepare_top_rows(names, title, xlabel, ax)
    ax.barh(rows, values[rows], height=0.65, color=BLUE)
    if interval is not None:
        draw_intervals(ax, rows, interval)
    return ax


def plot_importances(
    names: Sequence[str],
    values: FloatArray,
    interval: Interval,
    first_order: FloatArray,
    kinds: Sequence[str],
    *,
    title: str,
    ax: Axes | None = None,
) -> Axes:
    """Draw `values` as `plot_bars` does, and mark each of `first_order` that is not NaN.

    Each of `kinds` is "factor", "cluster", or "member" for the factors below a cluster.
    """
    xlabel = "Importance (share of explained variance), with 95% interval"
    ax = plot_bars(names, values, interval, title=title, xlabel=xlabel, ax=ax)
    bars, handles = ax.containers[-1], {}
    for bar, label, kind in zip(bars, ax.get_yticklabels(), kinds, strict=False):
        color, description = _BAR_STYLES[kind]
        bar.set_facecolor(color)
        handles[description] = bar
        if kind == "cluster":
            label.set_fontweight("bold")
        elif kind == "member":
            label.set_fontstyle("italic")
    if not np.isnan(first_order).all():
        rows = np.arange(len(bars))
        (handles["explained alone"],) = ax.plot(
            first_order[rows], rows, "D", color=ORANGE, markersize=5, clip_on=False
        )
        add_outside_legend(ax, handles.values(), handles.keys())
    return ax


def plot_subset_scores(
    subsets: Sequence[Sequence[str]], scores: FloatArray, max_size: int, ax: Axes | None = None
) -> Axes:
    """Draw the `scores` of `subsets` of 1, 2, ... factors, of which there are `max_size` in all.

    A label names the factors that enter, and those that leave.
    """
    labels = []
    for previous, subset in pairwise([(), *subsets]):
        added = [name for name in subset if name not in previous]
        removed = [name for name in previous if name not in subset]
        change = f"+ {_abbreviate_names(added)}"
        change += f", − {_abbreviate_names(removed)}" if removed else ""
        labels.append(f"{change}  ({len(subset)})")
    title = "Best subset of each size" if subsets else "No factor selected"
    if max_size > len(subsets):
        title += f" (first {len(subsets)} of {max_size:,})"
    ax = prepare_rows(labels, title, "Cross-validated R²", ax)
    if subsets:
        ax.plot(scores, np.arange(len(scores)), "o-", color=BLUE, markersize=5)
        ax.update_datalim([(0, 0)])
        add_value_axis(ax, scores)
    return ax


def _abbreviate_names(names: Sequence[str]) -> str:
    """Return the first of `names`, truncated, and the count of any others."""
    text = truncate_name(names[0], _MAX_SWAPPED_NAME_LENGTH)
    return text if len(names) == 1 else f"{text} and {len(names) - 1} more"


def plot_grouped_bars(
    names: Sequence[str],
    series: Mapping[str, FloatArray],
    intervals: Sequence[Interval] = (),
    *,
    title: str,
    xlabel: str,
    ax: Axes | None = None,
) -> Axes:
    """Draw a pair of bars for each of `names`.

    `series` maps two legend labels to their values. `intervals` is empty, or has one per series.
    """
    ax, rows = prepare_top_rows(names, title, xlabel, ax)
    height = 0.36
    offsets = (-height / 2, height / 2)
    for label, offset, color in zip(series, offsets, (BLUE, ORANGE), strict=True):
        ax.barh(rows + offset, series[label][rows], height=height, color=color, label=label)
    for interval, offset in zip(intervals, offsets, strict=False):
        draw_intervals(ax, rows, interval, offset)
    if names:
        add_outside_legend(ax)
    return ax


def plot_cumulative_variance(
    names: Sequence[str], fractions: FloatArray, interval: Interval, *, ax: Axes | None = None
) -> Axes:
    """Draw the variance `fractions` that each prefix of `names` explains, and their `interval`."""
    xlabel = "Cumulative share of noise-free variance, with 95% interval"
    ax, rows = prepare_top_rows(names, "Factor ranking", xlabel, ax)
    draw_intervals(ax, rows, interval)
    ax.plot(fractions[rows], rows, "o-", color=BLUE, markersize=5)
    include_unit_interval(ax)
    return ax


def plot_interaction_heatmap(
    names: Sequence[str], values: FloatArray, *, title: str, ax: Axes | None = None
) -> Axes:
    """Draw `values`, of shape (names, names), as a heatmap with a masked diagonal."""
    ax, rows = prepare_top_rows(names, title, "", ax)
    ax.grid(visible=False)
    if not names:
        return ax
    values = values[np.ix_(rows, rows)]
    color_limit = max(values.max(), _MIN_COLOR_LIMIT)
    off_diagonal = np.ma.masked_array(values, np.eye(len(rows), dtype=bool))
    ax.set_facecolor(LIGHT_GRAY)
    image = ax.imshow(off_diagonal, cmap="Blues", vmin=0, vmax=color_limit, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="Share of noise-free variance")
    labels = [label.get_text() for label in ax.get_yticklabels()]
    ax.set_xticks(rows, labels, rotation=45, ha="right", rotation_mode="anchor", **LITERAL_TEXT)
    if len(rows) <= _MAX_ANNOTATED_ROW_COUNT:
        _annotate_cells(ax, values, color_limit)
    return ax


def _annotate_cells(ax: Axes, values: FloatArray, color_limit: float) -> None:
    """Write `values` in their cells, in white where the value exceeds half of `color_limit`."""
    for row, column in np.argwhere(values >= _MIN_ANNOTATED_VALUE):
        value = values[row, column]
        color = "white" if value > color_limit / 2 else DARK_GRAY
        ax.text(column, row, f"{value:.2f}", ha="center", va="center", color=color, size="small")
