"""What a call assumed about its table: the fields that report it, and warnings where in doubt."""

from dataclasses import replace
from typing import Any

import numpy as np

from first_py._data.censoring import linearize_table
from first_py._data.frequencies import expand_counts
from first_py._data.hashing import hash_integers
from first_py._data.row_structure import normalize_weights
from first_py._data.source import Source
from first_py._data.table import Table, take_rows
from first_py._inference.row_patterns import find_coordinate_columns, find_repeated_subjects
from first_py._selection.config import SearchConfig
from first_py._selection.fit import CalibratedFit
from first_py._selection.history import SearchHistory
from first_py._selection.sample_size import NestedSampleSearch
from first_py._warnings import warn_user
from first_py.results.display import format_names

# Rows are not identical by chance if a column has more distinct values.
_MAX_CELL_LEVEL_COUNT = 128
# The second reading of whole-number weights searches about this many rows, at most at this level.
_MAX_EXPANDED_ROW_COUNT, _MAX_COMPARISON_ALPHA = 1 << 14, 0.05


def describe_assumptions(table: Table) -> dict[str, Any]:
    """Return the fields of `FactorResult` for `table`."""
    return {
        "ignored_columns": table.features.ignored_columns,
        "inferred_categorical": table.features.inferred_categorical,
        "is_censored": table.rows.events is not None,
        "row_dependence": table.rows.list_dependence(),
    }


def warn_of_row_patterns(fit: CalibratedFit, source: Source) -> None:
    """Warn if the rows of `fit` seem to depend on each other in a way that was not declared."""
    if fit.warning:
        warn_user(fit.warning)
    rows = fit.table.rows
    has_declared_times = rows.times is not None and not rows.is_time_inferred
    if rows.groups is not None or rows.coordinates is not None or has_declared_times:
        return
    if subjects := find_repeated_subjects(fit.model):
        attributes = format_names([source.get_name(column) for column in subjects.attributes])
        if subjects.identifier is None:
            pattern, remedy = "Runs of adjacent rows share", "a label for each subject as groups"
        else:
            name = source.get_name(subjects.identifier)
            pattern = f"Rows with the same {name!r} also share"
            remedy = f"groups={name!r}, or another label for each subject"
        warn_user(
            f"{pattern} {attributes}, and have similar noise, as repeated records of one subject "
            "do. The fit can then recognize subjects, which overstates importances and the "
            f"explained variance. To allow for that, pass {remedy}."
        )
    elif columns := find_coordinate_columns(fit.model):
        names = [source.get_name(column) for column in columns]
        warn_user(
            f"y and several columns vary smoothly over {names[0]!r} and {names[1]!r}, as on a map. "
            "Unrelated spatial fields look related, so false factors may have been selected. If "
            f"these columns locate the rows, pass coordinates={names!r}."
        )


def warn_if_weights_are_counts(fit: CalibratedFit, source: Source, config: SearchConfig) -> None:
    """Warn if the weights could count the rows of a contingency table, and that selects others."""
    table = fit.table
    if source.possible_counts is None or table.rows.list_dependence():
        return
    max_level_count = min(_MAX_CELL_LEVEL_COUNT, table.row_count / 2)
    if fit.model.dataset.bins.occupied_bin_counts.max(initial=0) > max_level_count:
        return
    counts = source.possible_counts[table.rows.source_indices]
    if counts.max() == 1 or table.row_count > _MAX_EXPANDED_ROW_COUNT:
        return
    copies, fractions = expand_counts(counts, len(table.features.names), _MAX_EXPANDED_ROW_COUNT)
    order = np.argsort(hash_integers(np.arange(len(copies))))
    weights = normalize_weights(np.round(counts[copies] * fractions, 6)[order])
    expanded = take_rows(table, copies[order])
    expanded = expanded.replace_row_structure(weights=weights, sample_weights=weights)
    if table.rows.events is not None:
        expanded = linearize_table(expanded, np.zeros(len(copies)))
    # The index functions search at a lenient level, at which any two searches may differ.
    config = replace(config, alpha=min(config.alpha, _MAX_COMPARISON_ALPHA))
    history = SearchHistory(table.features.names)
    search = NestedSampleSearch(
        expanded, config, history, None, read_values=source.get_numeric_values
    )
    as_counts = search.select_factors().selected
    if set(as_counts) - set(fit.selected):
        relative, frequency = (
            format_names([table.features.names[factor] for factor in selected]) or "nothing"
            for selected in (fit.selected, as_counts)
        )
        warn_user(
            f"sample_weight holds whole numbers. As relative weights, which this result assumes, "
            f"they select {relative}. As counts of identical rows they select {frequency}. Pass "
            "weight_type='frequency' or weight_type='relative' to choose."
        )
