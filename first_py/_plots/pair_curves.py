"""The chart of an interaction: the prediction against one column, at values of another."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.axes import Axes

from first_py._plots.axes import LITERAL_TEXT, FloatArray, add_line_legend, create_subplots
from first_py._plots.column_axis import (
    DENSITY_HEIGHT,
    MAX_TICK_COUNT,
    draw_count_bars,
    set_category_ticks,
    set_up_ordered_axis,
)
from first_py._plots.text import format_distinct_values, truncate_name

# From dark blue to dark red, so that the curves of an ordered column read in order.
_CURVE_COLORS = (
    "#1f4e79",
    "#8e6bbf",
    "#4f9bd9",
    "#8c8c8c",
    "#5aa469",
    "#d9b21f",
    "#e08a2e",
    "#a32626",
)


class PairCurves(NamedTuple):
    """`predictions` of shape (`x`, `curve_labels`), with NaN where there are no training rows."""

    x_name: str
    x: NDArray[Any]
    is_categorical: bool
    row_counts: NDArray[np.intp]
    curve_name: str
    curve_labels: NDArray[Any]
    predictions: FloatArray
    y_label: str


def plot_pair_curves(curves: PairCurves, ax: Axes | None = None) -> Axes:
    """Draw one line for each of `curves`. Of many levels in x, the most frequent are shown."""
    if ax is None:
        _, ax = create_subplots(7.5, 4)
    predictions = curves.predictions
    if curves.is_categorical:
        x, predictions = _set_up_level_axis(ax, curves)
    else:
        x = set_up_ordered_axis(ax, curves.x_name, curves.x, curves.row_counts)
    color_indices = np.linspace(0, len(_CURVE_COLORS) - 1, predictions.shape[1]).round()
    lines: list[Any] = []
    for curve, color_index in zip(predictions.T, color_indices.astype(int), strict=True):
        has_markers = len(x) <= MAX_TICK_COUNT or np.count_nonzero(~np.isnan(curve)) < 2
        style: dict[str, Any] = {"marker": "o" if has_markers else "", "markersize": 4}
        lines += ax.plot(x, curve, color=_CURVE_COLORS[color_index], **style)
    add_line_legend(ax, lines, format_distinct_values(curves.curve_labels), curves.curve_name)
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom - DENSITY_HEIGHT * (top - bottom), top)
    names = map(truncate_name, (curves.x_name, curves.curve_name))
    ax.set_title(" with ".join(names), loc="left", **LITERAL_TEXT)
    ax.set_ylabel(f"Predicted {curves.y_label}", **LITERAL_TEXT)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _set_up_level_axis(ax: Axes, curves: PairCurves) -> tuple[NDArray, FloatArray]:
    """Label the most frequent levels in order of prediction; return their x and predictions."""
    levels = np.argsort(-curves.row_counts, kind="stable")[:MAX_TICK_COUNT]
    means = np.ma.masked_invalid(curves.predictions[levels]).mean(axis=1)
    levels, x = levels[means.argsort(kind="stable")], np.arange(len(levels))
    set_category_ticks(ax, format_distinct_values(curves.x[levels]))
    draw_count_bars(ax, x, curves.row_counts[levels], 0.7)
    label = truncate_name(curves.x_name)
    if len(levels) < len(curves.x):
        label += f" ({len(levels)} most frequent of {len(curves.x):,} levels)"
    ax.set_xlabel(label, **LITERAL_TEXT)
    return x, curves.predictions[levels]
