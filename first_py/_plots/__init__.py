"""Matplotlib charts of plain arrays. Each draws on `ax`, or on a new figure if `ax` is None."""

from first_py._plots.axes import MAX_ROW_COUNT, add_line_legend, detach_figures
from first_py._plots.charts import (
    plot_bars,
    plot_cumulative_variance,
    plot_grouped_bars,
    plot_importances,
    plot_interaction_heatmap,
    plot_subset_scores,
)
from first_py._plots.convergence import plot_convergence
from first_py._plots.curves import plot_indices_by_output
from first_py._plots.effects import EffectCurve, plot_effect_panels
from first_py._plots.pair_curves import PairCurves, plot_pair_curves
from first_py._plots.path import plot_selection_path
from first_py._plots.text import (
    MAX_NAME_LENGTH,
    format_count,
    format_distinct_values,
    format_number,
    format_output,
    format_value,
    truncate_name,
)
from first_py._plots.waterfall import plot_waterfall

__all__ = [
    "MAX_NAME_LENGTH",
    "MAX_ROW_COUNT",
    "EffectCurve",
    "PairCurves",
    "add_line_legend",
    "detach_figures",
    "format_count",
    "format_distinct_values",
    "format_number",
    "format_output",
    "format_value",
    "plot_bars",
    "plot_convergence",
    "plot_cumulative_variance",
    "plot_effect_panels",
    "plot_grouped_bars",
    "plot_importances",
    "plot_indices_by_output",
    "plot_interaction_heatmap",
    "plot_pair_curves",
    "plot_selection_path",
    "plot_subset_scores",
    "plot_waterfall",
    "truncate_name",
]
