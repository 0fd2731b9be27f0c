"""The chart of one row's contributions, which lead from the base value to its prediction."""

from collections.abc import Sequence

import numpy as np
lazy from matplotlib.axes import Axes

from first_py._plots.axes import (
    BLUE,
    DARK_GRAY,
    GRAY,
    LITERAL_TEXT,
    ORANGE,
    FloatArray,
    add_outside_legend,
    prepare_rows,
)
from first_py._plots.text import format_number

# Smaller contributions are added up in a last bar.
_MAX_BAR_COUNT = 12
# It hides a line that would cross a label.
_LABEL_BACKGROUND = {"facecolor": "white", "linewidth": 0, "pad": 0.5}


def plot_waterfall(
    labels: Sequence[str],
    values: FloatArray,
    base_value: float,
    *,
    title: str,
    xlabel: str,
    ax: Axes | None = None,
) -> Axes:
    """Draw `values`, the largest first, as bars that each start where the previous one ends."""
    order = np.argsort(-np.abs(values), kind="stable")
    labels, values = [labels[index] for index in order], values[order]
    if len(values) > _MAX_BAR_COUNT:
        last = _MAX_BAR_COUNT - 1
        labels = [*labels[:last], f"{len(values) - last:,} other factors"]
        values = np.append(values[:last], values[last:].sum())
    ax = prepare_rows(labels, "", xlabel, ax)
    ax.set_title(title, loc="right", size="medium", **LITERAL_TEXT)
    if not labels:
        return ax
    rows, ends = np.arange(len(values)), base_value + np.cumsum(values)
    colors = [ORANGE if value > 0 else BLUE for value in values]
    ax.use_sticky_edges = False
    ax.barh(rows, values, height=0.65, left=ends - values, color=colors)
    ax.vlines(ends[:-1], rows[:-1], rows[1:], color=GRAY, linewidth=0.8)
    for row, value, end in zip(rows, values, ends, strict=True):
        text = ("+" if value > 0 else "") + format_number(value, 2)
        position = max(end, end - value), row
        ax.annotate(
            text,
            position,
            (4, 0),
            textcoords="offset points",
            va="center",
            size="small",
            bbox=_LABEL_BACKGROUND,
        )
    ax.axvline(base_value, color=GRAY, linestyle="--", linewidth=1, label="base", zorder=0.8)
    ax.axvline(ends[-1], color=DARK_GRAY, linewidth=1, label="prediction", zorder=0.8)
    ax.margins(x=0.14)
    add_outside_legend(ax)
    return ax
