"""The line chart of sensitivity indices by output."""

from collections.abc import Sequence

lazy from matplotlib.axes import Axes

from first_py._plots.axes import MAX_LINE_COUNT, FloatArray, add_line_legend, create_subplots
from first_py._plots.column_axis import MAX_TICK_COUNT, set_category_ticks


def plot_indices_by_output(
    output_names: Sequence[str],
    factor_names: Sequence[str],
    values: FloatArray,
    interval: tuple[FloatArray, FloatArray] | None,
    *,
    title: str,
    ax: Axes | None,
) -> Axes:
    """Draw a line for each of the first `MAX_LINE_COUNT` rows of `values` (factors, outputs)."""
    if ax is None:
        _, ax = create_subplots(8, 3.6)
    for factor, factor_values in enumerate(values[:MAX_LINE_COUNT]):
        (line,) = ax.plot(factor_values, marker="o" if len(output_names) <= MAX_TICK_COUNT else "")
        if interval is not None:
            low, high = (bound[factor].clip(0, 1) for bound in interval)
            ax.fill_between(range(len(low)), low, high, color=line.get_color(), alpha=0.15, lw=0)
    set_category_ticks(ax, output_names)
    add_line_legend(ax, ax.lines, factor_names[:MAX_LINE_COUNT])
    if len(factor_names) > MAX_LINE_COUNT:
        title += f" (first {MAX_LINE_COUNT} of {len(factor_names):,} factors)"
    ax.set_title(title, loc="left")
    ax.set(xlabel="Output", ylabel="Share of its noise-free variance")
    ax.update_datalim([(0, 0), (0, 1)])
    ax.autoscale_view()
    ax.spines[["top", "right"]].set_visible(False)
    return ax
