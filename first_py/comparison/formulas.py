"""Conversion of a formula of main effects to the X and y of `compare`."""

from typing import Any

import numpy as np

from first_py._data import resolve_indices
from first_py._extras import import_extra
from first_py.linear.columns import Factor
from first_py.linear.expressions import convert_to_series, evaluate_variable
from first_py.linear.terms import Formula


def evaluate_main_effects(
    formula: Formula, columns: dict[str, Any], data: Any, option_columns: list[str]
) -> tuple[Any, Any]:
    """Evaluate `formula` on every row of `columns`, and return X and y as pandas objects.

    They have the index of `data` if that is a pandas frame. X also gets `option_columns`, the
    columns that `groups`, `time` and `sample_weight` name.
    """
    pandas = import_extra("pandas", "formula")
    values_by_label = {
        variable.label: evaluate_variable(variable, columns, {})
        for variable in [formula.response, *formula.variables]
    }
    has_matrix = any(
        isinstance(values, np.ndarray) and values.ndim > 1 for values in values_by_label.values()
    )
    has_interaction = any(len(term) > 1 for term in formula.terms)
    if has_matrix or has_interaction or not formula.intercept:
        raise ValueError(
            "compare requires a formula of main effects, one column each, with an intercept. "
            "Write a product or a power as I(a * b) or I(a^2)."
        )
    frame = pandas.DataFrame(
        {label: convert_to_series(values) for label, values in values_by_label.items()}
    )
    # `first` rejects numbers stored as strings, but would accept them as a categorical column.
    numeric_string_labels = [
        label
        for label, values in values_by_label.items()
        if isinstance(values, Factor) and values.is_number_text
    ]
    frame = frame.astype(dict.fromkeys(numeric_string_labels, object))
    if isinstance(data, pandas.DataFrame):
        frame.index = data.index
    resolve_indices(list(columns), option_columns, "An option")  # Raises for an unknown name.
    for name in option_columns:
        frame[name] = convert_to_series(columns[name])
    return frame.iloc[:, 1:], frame.iloc[:, 0]
