"""The style that all charts share, and Axes with one horizontal row per label."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.legend import Legend

from first_py._extras import import_extra
from first_py._plots.text import truncate_name

type FloatArray = NDArray[np.float64]
# The lower and the upper bounds, one per value.
type Interval = tuple[FloatArray, FloatArray]

# Limits that keep a chart legible on one screen.
MAX_ROW_COUNT = 30
MAX_LABEL_COUNT = 60
MAX_LINE_COUNT = 8

# Blue, orange and gray stay distinct for color-blind readers.
BLUE = "#3b7cb8"
DARK_BLUE = "#1f4e79"
LIGHT_BLUE = "#a9c7e4"
ORANGE = "#e08a2e"
GRAY = "#a6a6a6"
LIGHT_GRAY = "#e6e6e6"
DARK_GRAY = "#222222"

# Text properties that keep dollar signs and underscores in names from being parsed as math.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}

_INCHES_PER_CHARACTER = 0.08
_INCHES_PER_ROW = 0.24

_IS_DETACHED = ContextVar("is_detached", default=False)


@contextmanager
def detach_figures() -> Iterator[None]:
    """Create figures without pyplot, so that no window opens and no notebook displays them."""
    with _IS_DETACHED.set(True):
        yield


def create_subplots(width: float, height: float, **options: Any) -> tuple[Figure, Any]:
    """Call `pyplot.subplots` with `options`, for a figure of `width` by `height` inches."""
    if _IS_DETACHED.get():
        figure = import_extra("matplotlib.figure", "plot").Figure(
            (width, height), layout="constrained"
        )
        return figure, figure.subplots(**options)
    pyplot = import_extra("matplotlib.pyplot", "plot")
    return pyplot.subplots(figsize=(width, height), layout="constrained", **options)


def prepare_top_rows(
    names: Sequence[str], title: str, xlabel: str, ax: Axes | None
) -> tuple[Axes, NDArray[np.intp]]:
    """Label a row for each of the first `MAX_ROW_COUNT` `names`; return the Axes and row indices.

    If `names` is truncated, the title says so.
    """
    labels = [truncate_name(name) for name in names[:MAX_ROW_COUNT]]
    if len(names) > MAX_ROW_COUNT:
        title = f"{title} (first {MAX_ROW_COUNT} of {len(names):,})"
    return prepare_rows(labels, title, xlabel, ax), np.arange(len(labels))


def prepare_rows(labels: Sequence[str], title: str, xlabel: str, ax: Axes | None) -> Axes:
    """Return Axes with the row of ``labels[i]`` at y = i, and row 0 at the top."""
    if ax is None:
        ax = _create_row_axes(labels)
    stride = max(math.ceil(len(labels) / MAX_LABEL_COUNT), 1)
    ax.set_yticks(range(0, len(labels), stride), labels[::stride], **LITERAL_TEXT)
    ax.set_xlabel(xlabel, **LITERAL_TEXT)
    ax.set_title(title, loc="left", **LITERAL_TEXT)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right"]].set_visible(False)
    if labels:
        ax.grid(axis="x", color=LIGHT_GRAY)
        ax.set_axisbelow(True)
    else:
        ax.set_xlim(0, 1)
    return ax


def _create_row_axes(labels: Sequence[str]) -> Axes:
    """Create Axes on a figure that is sized for the number and the length of `labels`."""
    width = 6 + _INCHES_PER_CHARACTER * max(map(len, labels), default=0)
    height = 1.5 + _INCHES_PER_ROW * min(max(len(labels), 2), MAX_LABEL_COUNT)
    _, ax = create_subplots(width, height)
    return ax


def draw_intervals(
    ax: Axes, rows: NDArray[np.intp], interval: Interval, offset: float = 0.0
) -> None:
    """Draw the `interval` of each of `rows` as a horizontal line, shifted in y by `offset`."""
    low, high = interval
    ax.hlines(rows + offset, low[rows], high[rows], color=DARK_GRAY, linewidth=1.2)


def include_unit_interval(ax: Axes) -> None:
    """Extend the x range of `ax` to [0, 1], so that autoscaling does not magnify noise."""
    ax.update_datalim([(0, 0), (1, 0)])


def add_outside_legend(ax: Axes, *legend_arguments: Any) -> Legend:
    """Add a legend to the right of `ax`, where it cannot cover data."""
    return ax.legend(
        *legend_arguments, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small"
    )


def add_line_legend(ax: Axes, lines: Sequence[Any], names: Sequence[str], title: str = "") -> None:
    """Add a legend to `ax` that labels the first ``len(names)`` of `lines` with `names`."""
    # Matplotlib omits a label that starts with "_", so placeholders are replaced afterwards.
    legend = add_outside_legend(ax, lines[: len(names)], ["line"] * len(names))
    if title:
        legend.set_title(truncate_name(title))
        legend.get_title().set(size="small", **LITERAL_TEXT)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=truncate_name(name), **LITERAL_TEXT)


def add_value_axis(ax: Axes, values: FloatArray) -> None:
    """List `values` to the right of `ax`, since late gains are too small to read from the curve."""
    axis = ax.secondary_yaxis("right")
    axis.set_yticks(range(len(values)), [f"{value:.3f}" for value in values], fontsize="small")
    axis.tick_params(length=0)
    axis.spines["right"].set_visible(False)
