"""The sections and phrases that the reports of a selection and of a sensitivity analysis share."""

from collections.abc import Mapping, Sequence

import numpy as np

from first_py._plots import truncate_name
from first_py.results._report.directions import describe_effect
from first_py.results._report.document import Document
from first_py.results.base import FloatArray, argsort_descending
from first_py.results.effects import Effect, plot_effects

# The rows of a table, and the names in a sentence, that a reader can take in.
MAX_TABLE_ROW_COUNT, _MAX_LISTED_NAME_COUNT = 40, 12
# A report has room for longer names than a terminal.
_MAX_NAME_LENGTH = 80
# A column that alone explains this fraction of Var y may have been computed from y.
_MIN_LEAK_FRACTION = 0.9

_DEPENDENCE_DESCRIPTIONS = {
    "groups": "Rows of one group were allowed to resemble each other.",
    "replicates": "Rows with identical inputs were treated as repeated measurements.",
    "time": "Rows were treated as a sequence in time.",
    "order": "The order of the rows was treated as time, since neighboring rows are alike.",
    "space": "Rows at nearby locations were allowed to resemble each other.",
    "raster": "The rows were treated as the cells of a map, since neighboring cells are alike.",
    "panel": "The rows were treated as the same subjects, observed at one time after another.",
}


def format_name(name: str) -> str:
    """Return `name` with its unprintable characters escaped, and truncated if it is very long."""
    return truncate_name(name, _MAX_NAME_LENGTH)


def join_names(names: Sequence[str]) -> str:
    """Return `names` as in "a, b and c", with a count in place of very many."""
    parts = [format_name(name) for name in names[:_MAX_LISTED_NAME_COUNT]]
    if len(names) > len(parts):
        parts.append(f"{len(names) - len(parts):,} more")
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def format_percent(fraction: float) -> str:
    """Return `fraction` as a percentage, with a decimal if it is near 0 or 1; "" for NaN."""
    if np.isnan(fraction):
        return ""
    return (
        f"{fraction:z.1%}" if abs(fraction) < 0.0995 or 0.99 < fraction < 1 else f"{fraction:.0%}"
    )


def format_range(low: float, high: float) -> str:
    """Return an interval of fractions, within 0 and 1, as percentages."""
    return " to ".join(format_percent(bound) for bound in np.clip([low, high], 0, 1))


def describe_direction(effects: Mapping[str, Effect], name: str) -> str:
    """Describe the effect of the factor `name`, or return "" if it has no curve of its own."""
    return describe_effect(effects[name]) if name in effects else ""


def format_effect_quantity(effects: Mapping[str, Effect]) -> str:
    """Return what `effects` are changes in."""
    return next(iter(effects.values()))._format_quantity() if effects else "y"


def add_leak_warning(document: Document, names: Sequence[str], fractions: FloatArray) -> bool:
    """Warn of the `names` whose `fractions` of Var y suggest a leak; return whether any does."""
    order = argsort_descending(fractions)
    suspects = [names[index] for index in order if fractions[index] >= _MIN_LEAK_FRACTION]
    if not suspects:
        return False
    text = (
        f"{format_name(suspects[0])} alone explains {format_percent(fractions[order[0]])} of the "
        "variation in the outcome. Check that it is known before the outcome is, and that it was "
        "not computed from it. Otherwise remove it and run the analysis again."
    )
    if len(suspects) > 1:
        text += f" The same holds for {join_names(suspects[1:])}."
    document.add_warning("Possible leak.", text)
    return True


def describe_absent_leak() -> str:
    """Return the sentence that states that `add_leak_warning` found nothing."""
    return (
        f"No single factor explains {_MIN_LEAK_FRACTION:.0%} of the outcome alone, which would "
        "have suggested a leak. A subtler leak cannot be ruled out from the data."
    )


def describe_row_dependence(row_dependence: Sequence[str]) -> list[str]:
    """Return a sentence for each kind in `row_dependence`."""
    return [_DEPENDENCE_DESCRIPTIONS[kind] for kind in row_dependence]


def describe_ignored_columns(ignored_columns: Mapping[str, Sequence[str]]) -> list[str]:
    """Return a sentence for each reason in `ignored_columns`."""
    return [
        f"Left out of the analysis ({reason}): {join_names(names)}."
        for reason, names in ignored_columns.items()
    ]


def add_effect_curves(document: Document, effects: Mapping[str, Effect]) -> None:
    """Add a section with the curves of the leading `effects`, if there are any."""
    if effects:
        document.add_heading("How each factor acts")
        document.add_figure(
            plot_effects(effects, None, "calibrated"),
            "Each panel shows how the outcome changes with one factor while the others stay "
            "fixed. Zero is the average, and the bands show the uncertainty.",
        )
