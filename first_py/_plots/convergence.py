"""Indices against the number of runs."""

from collections.abc import Sequence

from numpy.typing import NDArray
lazy from matplotlib.axes import Axes

from first_py._plots.axes import FloatArray, Interval, add_line_legend, create_subplots

# More bands than this would hide each other.
_MAX_LINE_COUNT = 6


def plot_convergence(
    run_counts: NDArray,
    names: Sequence[str],
    values: FloatArray,
    interval: Interval,
    ax: Axes | None,
) -> Axes:
    """Draw the first rows of `values` and `interval`, of shape (factors, run counts)."""
    if ax is None:
        _, ax = create_subplots(8, 4)
    for factor_values, low, high in list(zip(values, *interval, strict=True))[:_MAX_LINE_COUNT]:
        (line,) = ax.plot(run_counts, factor_values, marker="o", markersize=3)
        ax.fill_between(run_counts, low, high.clip(0, 1), color=line.get_color(), alpha=0.15, lw=0)
    add_line_legend(ax, ax.lines, names[:_MAX_LINE_COUNT])
    title = "Total Sobol' indices from fewer runs"
    if len(names) > _MAX_LINE_COUNT:
        title += f" (first {_MAX_LINE_COUNT} of {len(names):,} factors)"
    ax.set_title(title, loc="left")
    ax.set(xscale="log", xlabel="Runs", ylabel="Total index, with 95% interval")
    ax.set_xticks(run_counts, [f"{count:,}" for count in run_counts])
    ax.minorticks_off()
    ax.set_ylim(bottom=0)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
