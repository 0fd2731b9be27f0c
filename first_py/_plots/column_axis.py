"""The x axis of a column's values: its scale, its ticks, and the density of the rows along it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib import dates, ticker
lazy from matplotlib.axes import Axes

from first_py._plots.axes import LIGHT_GRAY, LITERAL_TEXT
from first_py._plots.text import format_number, format_value, truncate_name

# Limits that keep the labels of an axis legible.
MAX_TICK_COUNT = 16
_MAX_TICK_LABEL_LENGTH = 20
_MAX_NUMBER_TICK_COUNT = 5
# Tick labels that need more characters in total would overlap, and are rotated.
_MAX_UNROTATED_LENGTH = 24
# A column is skewed if its median lies within this fraction of its range from its minimum.
_MAX_SKEWED_MEDIAN_POSITION = 0.15
# A logarithmic axis helps only if the positive values span this ratio.
_MIN_LOG_RATIO = 20
# With at most this many values, each has a bar of its own rather than a part of a histogram.
_MAX_DISCRETE_COUNT = 16
_HISTOGRAM_BIN_COUNT = 24
# The fraction of a panel's height that the density takes.
DENSITY_HEIGHT = 0.16


def set_up_ordered_axis(
    ax: Axes, name: str, values: NDArray[Any], row_counts: NDArray | None
) -> NDArray[np.float64]:
    """Label the x axis of `ax` for ordered `values`, and return their x, with NaN for missing.

    The density of `row_counts` is drawn along it, if they are known.
    """
    suffix, kind = "", values.dtype.kind
    if kind == "M":
        x = np.where(np.isnat(values), np.nan, dates.date2num(values))
        locator = dates.AutoDateLocator(minticks=2, maxticks=_MAX_NUMBER_TICK_COUNT)
        ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    elif kind in "iufm":
        # Matplotlib would label durations in nanoseconds.
        x = values / np.timedelta64(1, "h") if kind == "m" else values.astype(float)
        suffix = " (hours)" if kind == "m" else ""
        suffix += " (log scale)" if _set_number_scale(ax, x, row_counts) else ""
    else:
        present_count = len(values) - (values[-1] is None)
        x = np.append(np.arange(present_count), [np.nan] * (len(values) - present_count))
        set_category_ticks(ax, [format_value(value) for value in values[:present_count]])
    ax.set_xlabel(truncate_name(name) + suffix, **LITERAL_TEXT)
    if row_counts is not None:
        _draw_density(ax, x[~np.isnan(x)], row_counts[~np.isnan(x)])
    return x


def set_category_ticks(ax: Axes, labels: Sequence[str]) -> None:
    """Put ``labels[i]`` at x = i, for at most `MAX_TICK_COUNT` evenly spaced values of i."""
    stride = max(math.ceil(len(labels) / MAX_TICK_COUNT), 1)
    tick_labels = [truncate_name(label, _MAX_TICK_LABEL_LENGTH) for label in labels[::stride]]
    properties = dict(LITERAL_TEXT)
    if len(tick_labels) * max(map(len, tick_labels), default=0) > _MAX_UNROTATED_LENGTH:
        angle = 45 if len(tick_labels) <= MAX_TICK_COUNT // 2 else 90
        alignment = {"ha": "right", "va": "top" if angle == 45 else "center"}
        properties |= {"rotation": angle, "rotation_mode": "anchor", "size": "small", **alignment}
    ax.set_xticks(range(0, len(labels), stride), tick_labels, **properties)


def draw_count_bars(ax: Axes, x: NDArray, row_counts: NDArray, width: Any) -> None:
    """Draw `row_counts` at `x` as gray bars along the bottom of `ax`, whatever its y limits."""
    heights = DENSITY_HEIGHT * row_counts / row_counts.max()
    transform = ax.get_xaxis_transform()
    ax.bar(x, heights, width, color=LIGHT_GRAY, linewidth=0, transform=transform, zorder=0)


def _set_number_scale(ax: Axes, x: NDArray, row_counts: NDArray | None) -> bool:
    """Give `ax` a logarithmic x axis if `x` is skewed, and return whether it did."""
    is_present = ~np.isnan(x)
    x, counts = x[is_present], np.ones(len(x)) if row_counts is None else row_counts
    cumulative = np.cumsum(counts[is_present])
    median, positive = x[np.searchsorted(cumulative, cumulative[-1] / 2)], x[x > 0]
    is_skewed = x[0] >= 0 and median - x[0] < _MAX_SKEWED_MEDIAN_POSITION * (x[-1] - x[0])
    if not (is_skewed and x[-1] >= _MIN_LOG_RATIO * positive[0]):
        is_integer = bool((x == np.round(x)).all())
        steps = [1, 2, 5, 10]
        ax.xaxis.set_major_locator(
            ticker.MaxNLocator(_MAX_NUMBER_TICK_COUNT, steps=steps, integer=is_integer)
        )
        return False
    first_power, last_power = math.ceil(math.log10(positive[0])), math.floor(math.log10(x[-1]))
    stride = math.ceil((last_power - first_power + 1) / (_MAX_NUMBER_TICK_COUNT - 1))
    ticks = 10.0 ** np.arange(first_power, last_power + 1, stride)
    if len(ticks) < 3:
        ticks = np.outer(10.0 ** np.arange(first_power - 1, last_power + 1), [1, 3]).ravel()
        ticks = ticks[(ticks >= positive[0]) & (ticks <= x[-1])]
    if x[0] == 0:  # The axis is linear from 0 to the first positive value.
        ax.set_xscale("symlog", linthresh=positive[0], linscale=0.3 * stride)
        ticks = np.append(0, ticks)
    else:
        ax.set_xscale("log")
    ax.set_xticks(ticks, [_format_tick(tick) for tick in ticks])
    ax.xaxis.set_minor_locator(ticker.NullLocator())
    return True


def _format_tick(value: float) -> str:
    for size, suffix in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if size <= value < 1e3 * size:
            return f"{value / size:g}{suffix}"
    return format_number(value)


def _draw_density(ax: Axes, x: NDArray, row_counts: NDArray) -> None:
    """Draw the histogram of rows that are spread around each of `x`, in the axis's own scale."""
    if len(x) < 2:
        return
    scale = ax.xaxis.get_transform()
    scaled = scale.transform(x)
    if len(x) <= _MAX_DISCRETE_COUNT:
        half_width = max(0.3 * np.diff(scaled).min(), np.ptp(scaled) / 100)
        half_width = min(half_width, np.ptp(scaled) / 12)
        lefts, rights = scaled - half_width, scaled + half_width
    else:
        bounds = np.concatenate([scaled[:1], (scaled[1:] + scaled[:-1]) / 2, scaled[-1:]])
        edges = np.linspace(scaled[0], scaled[-1], min(_HISTOGRAM_BIN_COUNT, len(x) // 2 + 4) + 1)
        row_counts = np.diff(np.interp(edges, bounds, np.append(0, np.cumsum(row_counts))))
        lefts, rights = edges[:-1], edges[1:]
    lefts, rights = (scale.inverted().transform(edge) for edge in (lefts, rights))
    draw_count_bars(ax, (lefts + rights) / 2, row_counts, rights - lefts)
