"""The report of a `Selection`."""

import numpy as np

from first_py._plots import format_count, format_number
from first_py.results._report import sections
from first_py.results._report.document import Document
from first_py.results._report.sections import format_name, format_percent, join_names
from first_py.results.base import argsort_descending
from first_py.results.intervals import compute_normal_interval
from first_py.results.selection import Selection
from first_py.results.selection_tables import (
    compute_shared_fraction,
    list_importance_rows,
    list_statuses,
)

# The leading factors that the summary describes, and the interactions that are listed and drawn.
_SUMMARY_ROW_COUNT, _MAX_LISTED_PAIR_COUNT, _MAX_PLOTTED_PAIR_COUNT = 3, 8, 2
_STATUS_DESCRIPTIONS = {
    "equivalent": "Interchangeable with a selected factor, since the data cannot tell them apart",
    "tentative": "Tentative, with some evidence but not enough",
    "redundant": "Related to the outcome, but not shown to add to the selected factors",
    "not shown to matter": "Not shown to matter",
}


def build_selection_report(result: Selection) -> Document:
    """Return the report of `result`."""
    target_name = next((effect.target_name for effect in result.effects.values()), "y")
    document = Document(
        f"What explains {'the outcome' if target_name == 'y' else format_name(target_name)}"
    )
    has_leak = result.first_order is not None and sections.add_leak_warning(
        document, result.names, result.first_order * result.explained_variance
    )
    _add_summary(document, result)
    _add_importances(document, result)
    sections.add_effect_curves(document, result.effects)
    _add_interactions(document, result)
    _add_scores(document, result)
    _add_unselected_factors(document, result)
    _add_assumptions(document, result, has_leak)
    document.add_display(result._build_full_display(), "Technical summary")
    return document


def _add_summary(document: Document, result: Selection) -> None:
    document.add_heading("Summary")
    scope = f"{format_count(len(result.names), 'factor')} in {format_count(result.n_rows, 'row')}"
    rows = [row for row in list_importance_rows(result) if row.kind != "member"]
    if not rows:
        document.add_paragraph(f"Of {scope}, none was shown to matter.")
        return
    text = (
        f"Of {scope}, {len(result._sort_needed_factors()):,} were selected. They explain "
        f"{format_percent(result.explained_variance)} of the variation in the outcome."
    )
    if len(result._sort_needed_factors()) == 1:
        text = text.replace("were selected. They explain", "was selected. It explains")
    if (scores := result.held_out_scores) and scores.r_squared is not None:
        text += f" On held-out rows, the model explains {_format_r_squared(scores.r_squared)}."
    document.add_paragraph(text)
    quantity = sections.format_effect_quantity(result.effects)
    document.add_paragraph(f"The most important, and their effects on {quantity}:")
    items = []
    for row in rows[:_SUMMARY_ROW_COUNT]:
        description = sections.describe_direction(result.effects, row.factors[0])
        if row.kind == "cluster":
            description = "These carry much the same information, so they count together."
        items.append(f"{join_names(row.factors)} ({format_percent(row.importance)}). {description}")
    document.add_list(items)


def _add_importances(document: Document, result: Selection) -> None:
    if not (rows := list_importance_rows(result)):
        return
    document.add_heading("What matters")
    text = (
        "Importance is the part of the explained variation that is due to a factor, and that the "
        "others cannot supply."
    )
    if result.first_order is not None:
        text += " “Alone” is the part that it explains with no other factor."
    if shared_fraction := compute_shared_fraction(result):
        text += (
            f" The factors overlap: {format_percent(shared_fraction)} of the explained variation "
            "is shared, and counts toward no single importance."
        )
    document.add_paragraph(text)
    document.add_figure(result.plot().figure, "The importance of each selected factor.")
    cells, visible_rows = [], rows[: sections.MAX_TABLE_ROW_COUNT]
    for row in visible_rows:
        label = format_name(row.factors[0])
        direction = sections.describe_direction(result.effects, row.factors[0])
        if row.kind == "cluster":
            label = f"These {len(row.factors)} together"
            direction = "They stand in for each other, and divide their effect."
        low, high = compute_normal_interval(np.array(row.importance), np.array(row.std_error), 0.95)
        interval = sections.format_range(float(low), float(high))
        importance, first_order = map(format_percent, (row.importance, row.first_order))
        cells.append([label, importance, interval, first_order, direction])
    quantity = sections.format_effect_quantity(result.effects)
    headers = ["Factor", "Importance", "95% range", "Alone", f"Effect on {quantity}"]
    column_count = len(headers) if result.effects else 3
    document.add_table(
        headers[:column_count],
        [row[:column_count] for row in cells],
        number_columns=(1, 2, 3),
        row_classes=[row.kind for row in visible_rows],
    )
    if hidden_count := len(rows) - len(visible_rows):
        document.add_paragraph(f"The table omits {format_count(hidden_count, 'smaller row')}.")
    if result.also_kept:
        document.add_paragraph(
            f"Also in the model, though not shown to be needed: {join_names(result.also_kept)}."
        )


def _add_interactions(document: Document, result: Selection) -> None:
    if result.interactions is None or len(result.selected) < 2:
        return
    document.add_heading("Factors that act together")
    if not (interactions := result.interactions):
        document.add_paragraph("No factor was shown to change the effect of another.")
        return
    document.add_paragraph(
        "In each pair, the effect of one factor depends on the other. Its importance is the part "
        "of the explained variation that is lost if this is ignored."
    )
    listed = interactions[:_MAX_LISTED_PAIR_COUNT]
    rows = [[join_names(pair.factors), format_percent(pair.importance)] for pair in listed]
    document.add_table(["Pair", "Importance"], rows, number_columns=(1,))
    if hidden_count := len(interactions) - len(listed):
        document.add_paragraph(f"The table omits {format_count(hidden_count, 'weaker pair')}.")

    def count_ordered_points(name: str) -> int:
        effect = result.effects.get(name)
        return 0 if effect is None else 1 if effect.are_levels else len(effect.x)

    for pair in interactions[:_MAX_PLOTTED_PAIR_COUNT]:
        a, b = sorted(pair.factors, key=count_ordered_points, reverse=True)
        document.add_figure(
            result.plot_interaction(a, b).figure,
            f"The prediction against {format_name(a)}, with a line for each of several values of "
            f"{format_name(b)}. The other factors are at their average.",
        )


def _add_scores(document: Document, result: Selection) -> None:
    if not result.selected:
        return
    document.add_heading("How well it predicts")
    if (scores := result.held_out_scores) is None:
        document.add_paragraph("This result has no score on held-out rows.")
        return
    document.add_paragraph(
        "The whole analysis was repeated without a part of the rows, and then predicted that "
        f"part: {format_count(scores.row_count, 'row')} in all."
    )
    rows = []
    if scores.r_squared is not None:
        rows.append(["Variation explained (R²)", _format_r_squared(scores.r_squared), "0%"])
    if scores.concordance is not None:
        label = "Pairs of rows in which the earlier event has the higher risk (concordance)"
        rows.append([label, f"{scores.concordance:.1%}", "50.0%"])
    has_classes = result.model.classes is not None
    if scores.error is not None and scores.baseline_error is not None:
        errors = scores.error, scores.baseline_error
        if has_classes:
            rows.append(["Rows classified correctly", *(f"{1 - error:.1%}" for error in errors)])
        else:
            rows.append(
                [
                    "Typical error (root mean square), in the outcome's units",
                    *map(format_number, errors),
                ]
            )
    if scores.auc is not None:
        label = "Pairs of rows from the two classes that are ranked correctly (AUC)"
        rows.append([label, f"{scores.auc:.1%}", "50.0%"])
    document.add_table(["Score", "The model", "With no factors"], rows, number_columns=(1, 2))
    if len(result.selected) > 1:
        document.add_figure(
            result.plot_subset_scores().figure,
            "The variation that the best 1, 2, 3 and more factors explain, in a simpler model.",
        )


def _format_r_squared(r_squared: float) -> str:
    return format_percent(r_squared) if r_squared > 0 else "none"


def _add_unselected_factors(document: Document, result: Selection) -> None:
    statuses = list_statuses(result)
    order = argsort_descending(np.nan_to_num(result._get_first_order_or_nan()))
    ignored = {name for names in result.ignored_columns.values() for name in names}
    order, items = order[[result.names[index] not in ignored for index in order]], []
    for status, description in _STATUS_DESCRIPTIONS.items():
        if names := [result.names[index] for index in order if statuses[index] == status]:
            items.append(f"{description}: {join_names(names)}.")
    items += sections.describe_ignored_columns(result.ignored_columns)
    if items:
        document.add_heading("The other factors")
        document.add_list(items)


def _add_assumptions(document: Document, result: Selection, has_leak: bool) -> None:
    items = [
        "These are associations in this table. They do not show that changing a factor would "
        "change the outcome, and they hold only for rows like these.",
        *sections.describe_row_dependence(result.row_dependence),
    ]
    if set(result.row_dependence) <= {"replicates"}:
        items.append(
            "Rows were treated as independent. If several come from one person or site, the "
            "evidence is overstated."
        )
    is_series = not {"time", "order", "panel"}.isdisjoint(result.row_dependence)
    if is_series and result.selected and result.held_out_scores:
        items.append(
            "A held-out period may have been predicted from later ones as well as earlier ones. A "
            "forecast of the future may be less accurate."
        )
    if result.method == "published":
        items.append("The published FIRST method was used. It makes no significance tests.")
    if result.fdr is not None:
        items.append(f"On average, up to {result.fdr:.0%} of the selected factors may be chance.")
    if result.n_rows_searched < result.n_rows:
        items.append(f"A random sample of {result.n_rows_searched:,} rows was analyzed.")
    if result.detectable:
        items.append(
            f"A factor that explains less than {format_number(100 * result.detectable, 2)}% of "
            "the variation in the outcome could have been missed."
        )
    if result.first_order is not None and result.selected and not has_leak:
        items.append(sections.describe_absent_leak())
    document.add_heading("What was assumed")
    document.add_list(items)
