"""The model frame: the values of a formula's variables on the complete rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from first_py._data.containers import check_row_alignment, open_vector
from first_py.linear.columns import (
    Factor,
    Values,
    compute_missing_mask,
    convert_booleans_to_numbers,
    copy_columns,
    open_table,
)
from first_py.linear.expressions import evaluate_variable
from first_py.linear.formula import parse_formula
from first_py.linear.terms import MAX_NAMES_IN_MESSAGE, Formula, Variable

_MIN_ROW_COUNT = 2  # The response has no variance on fewer rows.


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """The input of a fit, and the raw columns that `update` and `add1` may need later.

    Attributes
    ----------
    formula : Formula
    y : ndarray of shape (row_count,)
        The response on the complete rows.
    values : dict
        Each variable of `formula` on the complete rows.
    kept : ndarray of bool
        For each input row, whether the fit uses it.
    state : dict
        The fitted parameters of poly() and scale().
    columns : dict
        A copy of every input column, unconverted, by name.
    positions : tuple of str
        The column names of X in order, for matching a new array. Empty for formula input.
    """

    formula: Formula
    y: np.ndarray
    values: dict[Variable, Values]
    kept: np.ndarray
    state: dict[str, Any]
    columns: dict[str, Any]
    positions: tuple[str, ...]

    @property
    def row_count(self) -> int:
        """The number of rows that the fit uses."""
        return len(self.y)

    @property
    def dropped_count(self) -> int:
        """The number of rows that were dropped for missing values."""
        return len(self.kept) - len(self.y)


def read_formula(X: Any, y: Any, data: Any) -> tuple[Formula, dict[str, Any]] | None:
    """Return the formula `X` and a copy of its columns (`data` or `y`), or None if `X` is data."""
    if (y is None) == (data is None) or (y is None and not isinstance(X, str)):
        raise TypeError("Pass either X and y, or a formula and its data.")
    if not isinstance(X, str):
        return None
    table = open_table(y if data is None else data, "data")
    if not table.has_names:
        raise TypeError("A formula needs a data frame, or a dict of columns.")
    return parse_formula(X, table.names), copy_columns(table)


def read_model_frame(X: Any, y: Any, data: Any) -> ModelFrame:
    """Build the frame from a fitting function's arguments: (`X`, `y`) or (formula, `data`)."""
    if formula_input := read_formula(X, y, data):
        formula, columns = formula_input
        return build_model_frame(formula, columns, positional_names=())
    table = open_table(X, "X")
    response = open_vector(y, "y")
    if table.names:
        check_row_alignment(table, response, ("X", "y"))
    response_name = "y"
    while response_name in table.names:
        response_name += "_"
    formula = Formula(Variable(response_name), tuple((Variable(name),) for name in table.names))
    columns = copy_columns(table) | copy_columns(response._replace(names=(response_name,)))
    return build_model_frame(formula, columns, table.names)


def build_model_frame(
    formula: Formula,
    columns: dict[str, Any],
    positional_names: tuple[str, ...],
    row_mask: np.ndarray | bool = True,
) -> ModelFrame:
    """Evaluate `formula` on `columns`, and keep the complete rows within `row_mask`."""
    state: dict[str, Any] = {}
    y = _evaluate_response(formula.response, columns, state)
    values = {
        variable: evaluate_variable(variable, columns, state) for variable in formula.variables
    }
    is_kept = ~np.isnan(y) & row_mask
    for variable, column in values.items():
        if isinstance(column, Factor) and column.is_number_text:
            raise ValueError(
                f"Column {variable.label!r} holds numbers as text, or mixed with text. Convert it "
                "to numbers, or mark it as levels with a categorical type or with factor()."
            )
        is_kept &= ~compute_missing_mask(column)
    _check_row_count(is_kept, {formula.response: y, **values})
    if not is_kept.all():
        y = y[is_kept]
        values = {variable: column[is_kept] for variable, column in values.items()}
    if y.min() == y.max():
        raise ValueError(f"The response {formula.response.label!r} is constant: nothing to fit.")
    return ModelFrame(formula, y, values, is_kept, state, columns, positional_names)


def _evaluate_response(
    response: Variable, columns: dict[str, Any], state: dict[str, Any]
) -> np.ndarray:
    """Compute `response` from `columns`, and check that it is one numeric column."""
    y = convert_booleans_to_numbers(evaluate_variable(response, columns, state))
    name = response.label
    if isinstance(y, Factor):
        raise TypeError(f"The response {name!r} is text or categorical. Convert it to numbers.")
    if y.ndim != 1:
        raise ValueError(f"The response {name!r} has several columns. Fit one at a time.")
    return y


def _check_row_count(is_kept: np.ndarray, values: dict[Variable, Values]) -> None:
    """Raise ValueError if `is_kept` has too few rows, naming the incomplete `values`."""
    if is_kept.sum() >= _MIN_ROW_COUNT:
        return
    message = (
        f"A fit needs at least {_MIN_ROW_COUNT} complete rows, "
        f"but {is_kept.sum()} of {len(is_kept)} are complete."
    )
    incomplete_names = [
        variable.label for variable, column in values.items() if compute_missing_mask(column).any()
    ]
    if incomplete_names:
        message += f" Impute or omit the columns {incomplete_names[:MAX_NAMES_IN_MESSAGE]}."
    raise ValueError(message)
