"""The rows of a `Selection` in its printout, its plot and its frame."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from first_py.results.display import (
    Columns,
    Display,
    format_fraction,
    format_names,
    format_quantity,
)

if TYPE_CHECKING:
    from first_py.results.selection import Selection

# Importances that fall short of 1 by less than this may do so by estimation error alone.
_MIN_SHARED_FRACTION = 0.2
_ALSO_KEPT_LABELS = {
    "predict": "Also kept, to predict from",
    "relevant": "Also related, but not needed",
}


class ImportanceRow(NamedTuple):
    """One row of the printed table and of the plot: a factor, or a cluster above its members."""

    label: str
    importance: float
    std_error: float
    first_order: float
    kind: Literal["factor", "cluster", "member"]
    factors: tuple[str, ...]


def list_importance_rows(result: Selection) -> list[ImportanceRow]:
    """Return the needed factors and their clusters, each cluster ranked as a whole."""
    first_order = result._get_first_order_or_nan()
    row_of_name = {
        name: ImportanceRow(
            name, result.importance[i], result.std_error[i], first_order[i], "factor", (name,)
        )
        for i in result._sort_needed_factors()
        for name in [result.names[i]]
    }
    sections = []
    for cluster in result.clusters or ():
        label, factors = cluster._format_label(), cluster.factors
        heading = ImportanceRow(
            label, cluster.importance, cluster.std_error, np.nan, "cluster", factors
        )
        members = [
            row_of_name.pop(name)._replace(label=f"  {name}", kind="member") for name in factors
        ]
        sections.append([heading, *members])
    sections += [[row] for row in row_of_name.values()]
    sections.sort(key=lambda section: -section[0].importance)
    return [row for section in sections for row in section]


def build_columns(result: Selection) -> Columns:
    """Return the columns of `Selection.to_frame`."""
    columns: Columns = {
        "factor": result.names,
        "importance": result.importance,
        "std_error": result.std_error,
        "selected": result.support,
    }
    if result.p_values is None:
        return columns
    low, high = result.confidence_interval()
    cluster_of_name = {name: c for c in result.clusters or () for name in c.factors}
    clusters = [cluster_of_name.get(name) for name in result.names]
    return {
        **columns,
        "low": low,
        "high": high,
        "first_order": result._get_first_order_or_nan(),
        "p_value": result.p_values,
        "status": list_statuses(result),
        "cluster": [cluster and " + ".join(cluster.factors) for cluster in clusters],
        "cluster_importance": [c.importance if c else np.nan for c in clusters],
    }


def list_statuses(result: Selection) -> list[str]:
    """Return the status of each factor, as `Selection.to_frame` shows it."""
    status_of_name = dict.fromkeys(result.tentative, "tentative")
    for equivalents in (result.equivalent_factors or {}).values():
        status_of_name |= dict.fromkeys(equivalents, "equivalent")
    defaults = np.where(result._get_first_order_or_nan() > 0, "redundant", "not shown to matter")
    return [
        "selected" if is_selected else status_of_name.get(name, str(default))
        for name, is_selected, default in zip(result.names, result.support, defaults, strict=True)
    ]


def compute_shared_fraction(result: Selection) -> float:
    """Return the part of the explained variance that no importance covers, if it is notable."""
    if result.first_order is None or len(result._sort_needed_factors()) < 2:
        return 0.0
    shared_fraction = 1 - float(result.importance.sum())
    return shared_fraction if shared_fraction >= _MIN_SHARED_FRACTION else 0.0


def _format_sharing_notes(result: Selection) -> list[str]:
    notes = []
    if shared_fraction := compute_shared_fraction(result):
        notes.append(
            f"Importances add up to {1 - shared_fraction:.2f}. The other {shared_fraction:.2f} "
            "is shared among correlated factors."
        )
    if result.clusters:
        notes.append("Indented factors mask each other; the row above drops them together.")
    return notes


def _format_unselected_notes(result: Selection) -> list[str]:
    """List the tentative factors and, for an empty selection, the detection limit."""
    notes = [f"Tentative: {format_names(result.tentative)}."] if result.tentative else []
    if result.support.any() or not result.detectable:
        return notes
    if result.closest is not None and result.p_values is not None:
        p_value = result.p_values[result.names.index(result.closest)]
        notes.append(f"Closest: {format_names([result.closest])} (p = {p_value:.2g}).")
    notes.append(f"An effect of up to {result.detectable:.2g} of Var y could have been missed.")
    return notes


def build_display(result: Selection) -> Display:
    """Return the printout of `result`."""
    notes = [
        f"Explained: {format_fraction(result.explained_variance)} of Var y. "
        f"Noise variance: {format_quantity(result.noise_variance)}."
    ]
    notes += _format_sharing_notes(result)
    if result.fdr is not None:
        notes.append(f"Selected at a false discovery rate of {result.fdr:g}.")
    if result.n_rows_searched < result.n_rows:
        notes.append(f"A sample of {result.n_rows_searched:,} rows settled the selection.")
    if result.also_kept:
        notes.append(f"{_ALSO_KEPT_LABELS[result.goal]}: {format_names(result.also_kept)}.")
    notes += _format_unselected_notes(result)
    title = f"{result._format_title()} ({result.method}, {result.n_rows:,} rows)"
    rows, equivalents = list_importance_rows(result), result.equivalent_factors or {}
    columns: dict[str, list[Any]] = {
        "factor": [row.label for row in rows],
        "importance": [row.importance for row in rows],
        "std_error": [row.std_error for row in rows],
    }
    if result.first_order is not None:
        columns["first_order"] = [row.first_order for row in rows]
    if any(equivalents.values()):
        columns["equivalent"] = [
            "" if row.kind == "cluster" else format_names(equivalents.get(row.factors[0], ()))
            for row in rows
        ]
    return Display(title, columns, range(len(rows)), notes)
