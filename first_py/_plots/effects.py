"""The panels of effect curves, one for each column."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from first_py._plots.axes import (
    BLUE,
    GRAY,
    LITERAL_TEXT,
    MAX_LINE_COUNT,
    FloatArray,
    add_line_legend,
    create_subplots,
)
from first_py._plots.column_axis import (
    DENSITY_HEIGHT,
    MAX_TICK_COUNT,
    draw_count_bars,
    set_category_ticks,
    set_up_ordered_axis,
)
from first_py._plots.text import format_distinct_values, truncate_name

# Limits that keep a figure legible on one screen.
_MAX_PANEL_COUNT = 12
_MAX_PANELS_PER_ROW = 4
# The width, in x units, over which the outputs at one level are spread so as not to overlap.
_DODGE_WIDTH = 0.6
# A level is rare if it has fewer rows than this, and less than this fraction of them.
_MIN_LEVEL_ROW_COUNT, _MIN_LEVEL_FRACTION = 10, 0.02
# Panels share their y limits while each then fills this fraction of them.
_MIN_FILLED_FRACTION = 0.3
# A band may exceed the y limits where it is wider than at this quantile of the points.
_BAND_QUANTILE = 0.75


class EffectCurve(NamedTuple):
    """One column's effect at the points `x`, and the number of rows at each, if that is known.

    `mean`, `low` and `high` have shape (points, outputs).
    """

    name: str
    x: NDArray[Any]
    is_categorical: bool
    mean: FloatArray
    low: FloatArray
    high: FloatArray
    row_counts: NDArray[np.intp] | None


def plot_effect_panels(
    curves: Sequence[EffectCurve], output_names: Sequence[str], quantity: str
) -> Figure:
    """Draw one panel for each of the first `_MAX_PANEL_COUNT` `curves`, as changes in `quantity`.

    At most `MAX_LINE_COUNT` outputs are drawn, evenly spaced over `output_names`.
    """
    last_output = max(len(output_names) - 1, 0)
    outputs = np.unique(np.linspace(0, last_output, MAX_LINE_COUNT).round().astype(int))
    visible_curves = [_select_outputs(curve, outputs) for curve in curves[:_MAX_PANEL_COUNT]]
    visible_curves = [_arrange_levels(c) if c.is_categorical else c for c in visible_curves]
    figure, grid = _create_panel_grid(visible_curves, has_legend=len(outputs) > 1)
    limits = _choose_y_limits(visible_curves)
    for ax, curve, (bottom, top) in zip(grid.flat, visible_curves, limits, strict=False):
        (_draw_levels if curve.is_categorical else _draw_ordered_curve)(ax, curve)
        ax.axhline(0, color=GRAY, linewidth=0.6, zorder=0)
        ax.spines[["top", "right"]].set_visible(False)
        margin = 0.06 * (top - bottom)
        density_margin = 0 if curve.row_counts is None else DENSITY_HEIGHT * (top - bottom)
        ax.set_ylim(bottom - margin - density_margin, top + margin)
    if not curves:
        figure.suptitle("No effect to draw", x=0.01, ha="left")
        return figure

    notes = ["95% bands"]
    notes += ["gray bars: rows"] if curves[0].row_counts is not None else []
    notes += ["y scales differ"] if len(set(limits)) > 1 else []
    if len(curves) > _MAX_PANEL_COUNT:
        notes.append(f"first {_MAX_PANEL_COUNT} of {len(curves):,}")
    if len(outputs) < len(output_names):
        notes.append(f"{len(outputs)} of {len(output_names):,} outputs")
    title = f"Effects on {quantity}, about its mean\n({'; '.join(notes)})"
    figure.suptitle(title, x=0.01, ha="left", size="medium", **LITERAL_TEXT)
    figure.supylabel(f"Change in {quantity}", size="medium", **LITERAL_TEXT)
    if len(outputs) > 1:
        top_right = grid[0, -1]
        add_line_legend(top_right, top_right.lines, [output_names[index] for index in outputs])
    return figure


def _select_outputs(curve: EffectCurve, outputs: NDArray[np.intp]) -> EffectCurve:
    mean, low, high = (values[:, outputs] for values in (curve.mean, curve.low, curve.high))
    return curve._replace(mean=mean, low=low, high=high)


def _arrange_levels(curve: EffectCurve) -> EffectCurve:
    """Sort the levels of `curve` by effect, and pool the rare ones and any that do not fit.

    The levels that fit are those with the largest parts of the effect's variance.
    """
    counts = np.ones(len(curve.x), np.intp) if curve.row_counts is None else curve.row_counts
    min_count = min(_MIN_LEVEL_ROW_COUNT, _MIN_LEVEL_FRACTION * counts.sum())
    is_rare = (counts < min_count) & (counts < counts.max()) & (curve.row_counts is not None)
    scaled = curve.mean / (np.abs(curve.mean).max() or 1)
    ranking = np.lexsort([-counts * np.square(scaled).sum(axis=1), is_rare])
    kept_count = min(int(np.count_nonzero(~is_rare)), MAX_TICK_COUNT - 1)
    kept, pooled = np.split(ranking, [kept_count + (kept_count == len(ranking) - 1)])
    kept = kept[np.argsort(curve.mean[kept, 0], kind="stable")]
    labels = format_distinct_values(curve.x[kept])
    mean, margin = curve.mean[kept], (curve.high - curve.mean)[kept]
    row_counts = counts[kept]
    if len(pooled):
        weights = counts[pooled] / counts[pooled].sum()
        pooled_margins = weights[:, None] * (curve.high - curve.mean)[pooled]
        labels.append(f"{len(pooled):,} others")
        mean = np.vstack([mean, weights @ curve.mean[pooled]])
        margin = np.vstack([margin, np.hypot.reduce(pooled_margins, axis=0)])
        row_counts = np.append(row_counts, counts[pooled].sum())
    return curve._replace(
        x=np.array(labels, object),
        mean=mean,
        low=mean - margin,
        high=mean + margin,
        row_counts=None if curve.row_counts is None else row_counts,
    )


def _choose_y_limits(curves: Sequence[EffectCurve]) -> list[tuple[float, float]]:
    """Return the y limits of each of `curves`. Those of a similar size share their limits."""
    extents = np.zeros((len(curves), 2))
    for extent, curve in zip(extents, curves, strict=True):
        margins = curve.high - curve.mean
        margins = np.minimum(margins, np.quantile(margins, _BAND_QUANTILE, axis=0))
        extent[:] = (curve.mean - margins).min(initial=0), (curve.mean + margins).max(initial=0)
    extents[np.ptp(extents, axis=1) == 0] = -1, 1
    sizes, tiers = np.ptp(extents, axis=1), list[list[int]]()
    for index in np.argsort(-sizes, kind="stable").tolist():
        if tiers and sizes[index] >= _MIN_FILLED_FRACTION * np.ptp(extents[[*tiers[-1], index]]):
            tiers[-1].append(index)
        else:
            tiers.append([index])
    for tier in tiers:
        extents[tier] = extents[tier].min(), extents[tier].max()
    return [(bottom, top) for bottom, top in extents.tolist()]


def _create_panel_grid(
    curves: Sequence[EffectCurve], has_legend: bool
) -> tuple[Figure, NDArray[Any]]:
    """Return a figure and a 2-D array of its Axes, with a visible one for each of `curves`."""
    row_count = max(math.ceil(len(curves) / _MAX_PANELS_PER_ROW), 1)
    column_count = max(math.ceil(len(curves) / row_count), 1)
    width = max(3 * column_count + 0.4, 5.5) + (1.2 if has_legend else 0)
    # Rotated tick labels need extra height.
    label_rows = {i // column_count for i, c in enumerate(curves) if c.x.dtype.kind in "OU"}
    height = max(2.2 * row_count + 0.6, 3.4) + 0.7 * len(label_rows)
    figure, grid = create_subplots(
        width, height, nrows=row_count, ncols=column_count, squeeze=False
    )
    for ax in grid.flat[len(curves) :]:
        ax.set_visible(False)
    return figure, grid


def _list_colors(curve: EffectCurve) -> list[str]:
    output_count = curve.mean.shape[1]
    return [BLUE] if output_count == 1 else [f"C{index}" for index in range(output_count)]


def _draw_levels(ax: Axes, curve: EffectCurve) -> None:
    x, colors = np.arange(len(curve.x)), _list_colors(curve)
    for output, color in enumerate(colors):
        dodged_x = x + (output - (len(colors) - 1) / 2) * _DODGE_WIDTH / len(colors)
        ax.plot(dodged_x, curve.mean[:, output], "o", color=color, markersize=4)
        ax.vlines(dodged_x, curve.low[:, output], curve.high[:, output], color=color, lw=1.2)
    if curve.row_counts is not None:
        draw_count_bars(ax, x, curve.row_counts, 0.7)
    set_category_ticks(ax, curve.x.tolist())
    ax.set_xlim(-0.6, len(x) - 0.4)
    ax.set_xlabel(truncate_name(curve.name), **LITERAL_TEXT)


def _draw_ordered_curve(ax: Axes, curve: EffectCurve) -> None:
    x = set_up_ordered_axis(ax, curve.name, curve.x, curve.row_counts)
    is_present = ~np.isnan(x)
    marker = "o" if np.count_nonzero(is_present) <= MAX_TICK_COUNT else ""
    for output, color in enumerate(_list_colors(curve)):
        mean, low, high = (v[is_present, output] for v in (curve.mean, curve.low, curve.high))
        ax.plot(x[is_present], mean, color=color, marker=marker, markersize=3)
        ax.fill_between(x[is_present], low, high, color=color, alpha=0.2, linewidth=0)
        if not is_present.all():  # A missing value has no x coordinate, so it spans the axis.
            transform = ax.get_yaxis_transform()
            ax.hlines(curve.mean[-1, output], 0, 1, color=color, ls=":", transform=transform)
    if not is_present.all():
        ax.set_xlabel(f"{ax.get_xlabel()}\n(dotted: missing)", **LITERAL_TEXT)
