"""The report of a `Sensitivity`."""

from first_py._plots import format_count, format_number
from first_py.results._report import sections
from first_py.results._report.document import Document
from first_py.results._report.sections import format_name, format_percent, join_names
from first_py.results.base import argsort_descending
from first_py.results.sensitivity import Sensitivity

# The leading inputs that the summary describes.
_SUMMARY_ROW_COUNT = 3
# An input is called negligible if the upper end of its total index's interval is below this.
_MAX_NEGLIGIBLE_INDEX = 0.01
_INDEPENDENCE_DESCRIPTIONS = {
    True: "The inputs were treated as independent of each other.",
    False: "The inputs depend on each other, so an input's importance leaves out what the others "
    "can supply in its place.",
}


def build_sensitivity_report(result: Sensitivity) -> Document:
    """Return the report of `result`."""
    document = Document("Which inputs drive the outcome")
    fractions = result.first_order.values * (result.explained_variance or 0)
    has_leak = sections.add_leak_warning(document, result.names, fractions)
    _add_summary(document, result)
    if result.total.has_signal:
        _add_indices(document, result)
        sections.add_effect_curves(document, result.effects)
        if notes := result._format_interaction_notes():
            document.add_heading("Inputs that act together")
            document.add_figure(result.plot_interactions().figure, " ".join(notes))
    _add_assumptions(document, result, has_leak)
    document.add_display(result._build_full_display(), "Technical summary")
    return document


def _add_summary(document: Document, result: Sensitivity) -> None:
    total = result.total
    document.add_heading("Summary")
    scope = f"{format_count(len(result.names), 'input')} in {format_count(total.n_rows, 'row')}"
    if not total.has_signal:
        document.add_paragraph(f"With {scope}, the outcome could not be told from noise.")
        return
    text = f"The analysis covers {scope}."
    if result.explained_variance is not None:
        text += (
            f" They explain an estimated {format_percent(result.explained_variance)} of the "
            "variation in the outcome."
        )
    if total.threshold is not None and total.exceedance_probability is not None:
        text += (
            f" The outcome is whether y exceeds {format_number(total.threshold, 6)}, which has a "
            f"probability of {format_number(100 * total.exceedance_probability, 2)}%."
        )
    quantity = sections.format_effect_quantity(result.effects)
    document.add_paragraph(f"{text} The most important, and their effects on {quantity}:")
    document.add_list(
        f"{format_name(result.names[index])} ({format_percent(total.values[index])}). "
        + sections.describe_direction(result.effects, result.names[index])
        for index in argsort_descending(total.values)[:_SUMMARY_ROW_COUNT]
    )
    is_negligible = total.confidence_interval()[1] < _MAX_NEGLIGIBLE_INDEX
    if names := [result.names[index] for index in is_negligible.nonzero()[0]]:
        document.add_paragraph(f"Each below {_MAX_NEGLIGIBLE_INDEX:.0%}: {join_names(names)}.")


def _add_indices(document: Document, result: Sensitivity) -> None:
    document.add_heading("What matters")
    document.add_paragraph(
        "Importance, the total index, is the part of the explained variation that involves an "
        "input, alone or with others. “Alone” is its first-order index."
    )
    document.add_figure(result.plot().figure, "The importance of each input.")
    order, (low, high) = argsort_descending(result.total.values), result.total.confidence_interval()
    rows = [
        [
            format_name(result.names[index]),
            format_percent(result.total.values[index]),
            sections.format_range(low[index], high[index]),
            format_percent(result.first_order.values[index]),
            sections.describe_direction(result.effects, result.names[index]),
        ]
        for index in order[: sections.MAX_TABLE_ROW_COUNT]
    ]
    quantity = sections.format_effect_quantity(result.effects)
    headers = ["Input", "Importance", "95% range", "Alone", f"Effect on {quantity}"]
    document.add_table(headers, rows, number_columns=(1, 2, 3))
    if hidden_count := len(order) - len(rows):
        document.add_paragraph(f"The table omits {format_count(hidden_count, 'smaller row')}.")


def _add_assumptions(document: Document, result: Sensitivity, has_leak: bool) -> None:
    items = ["The importances hold for the ranges and distributions of the inputs as analyzed."]
    if result.total.stated_distributions:
        items.append("The inputs are independent, with the distributions that were stated.")
    elif result.independent_inputs is not None:
        items.append(_INDEPENDENCE_DESCRIPTIONS[result.independent_inputs])
    if result.explained_variance is not None:
        items.append("The explained variation was estimated from these rows, and not on new ones.")
    items += [*result.total.notes, *result.omitted.values()]
    items += sections.describe_row_dependence(result.row_dependence)
    items += sections.describe_ignored_columns(result.ignored_columns)
    if not has_leak:
        items.append(sections.describe_absent_leak())
    document.add_heading("What was assumed")
    document.add_list(items)
