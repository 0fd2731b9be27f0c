"""Copying the rows of a call, for a surrogate and for the indices of fewer runs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data import Table
from first_py._data.arguments import DataArguments
from first_py._data.columns import ColumnKind, read_column
from first_py._data.source import Source
from first_py._prediction.target import read_training_target
from first_py._sobol.estimators.base import MAX_UNSCREENED_COLUMNS
from first_py._sobol.surrogate.marginals import Marginal
from first_py._sobol.surrogate.trainer import (
    MAX_OUTPUT_COUNT,
    MAX_RUN_COUNT,
    Runs,
    read_values_or_codes,
)
from first_py.options import Options

# Integration takes time and memory in proportion to the square of the surrogate's columns.
MAX_COLUMN_COUNT = 2 * MAX_UNSCREENED_COLUMNS


def has_numeric_target(source: Source, task: str) -> bool:
    """Return whether y holds numbers, even if only two distinct ones."""
    if source.class_rows is None:
        return True
    is_number = read_column(source.target.columns[0], "y").kind == ColumnKind.NUMBER
    return is_number and task != "classification"


def has_row_options(options: Options) -> bool:
    """Return whether `options` has a value for each row, such as weights, groups or times."""
    row_data = DataArguments.from_options(None, None, options).row_data
    return any(value is not False for value in row_data.values())


def find_varying_outputs(source: Source) -> list[int]:
    """Return the indices of the columns of y that are not constant."""
    constant_names = set(source.outputs.constant_names)
    return [index for index, name in enumerate(source.target.names) if name not in constant_names]


def read_runs(
    table: Table,
    source: Source,
    options: Options,
    marginals: Sequence[Marginal | None] | None,
    columns: list[int],
) -> Runs | None:
    """Return the `columns` of `table`, or None if a surrogate does not suit its rows or its y.

    `marginals` has an entry for each column of X, if distributions were stated.
    """
    rows = table.rows
    is_plain = rows.groups is None and rows.times is None and rows.weights is None
    is_plain = is_plain and not has_row_options(options)
    is_small = len(source.outputs.names) <= MAX_OUTPUT_COUNT and len(columns) <= MAX_COLUMN_COUNT
    if not ((is_plain or marginals) and is_small and has_numeric_target(source, options.task)):
        return None
    target = read_training_target(table, source, "regression")
    outputs = target.values[find_varying_outputs(source), :MAX_RUN_COUNT]
    if not np.ptp(outputs, axis=1).all():
        return None
    positions = source.input_indices[columns].tolist()
    return Runs(
        values=_read_columns(table, source, columns),
        outputs=outputs,
        is_ordered=np.array([position not in source.inputs.codes for position in positions]),
        factor_of_column=_find_factors(table, columns),
        stated_marginals=[marginals[position] if marginals else None for position in positions],
    )


def _read_columns(table: Table, source: Source, columns: list[int]) -> NDArray[np.float64]:
    rows = table.rows.source_indices[:MAX_RUN_COUNT]
    return np.array([read_values_or_codes(source, column, rows) for column in columns])


def _find_factors(table: Table, columns: list[int]) -> NDArray[np.intp]:
    factor_columns = enumerate(table.features.factor_columns)
    factor_of_column = {column: factor for factor, members in factor_columns for column in members}
    return np.array([factor_of_column[column] for column in columns])


class ReplayArguments(NamedTuple):
    """The arguments of a call on a copy of some columns, whose rows are in a random order.

    Attributes
    ----------
    X, y
        Shapes (rows, columns) and (rows, outputs).
    factors
        The factor of the original call to which each factor of this one corresponds.
    row_options, options
        The keywords that have a value for each row, and the others.
    """

    X: NDArray[np.float64]
    y: NDArray[np.float64]
    factors: list[int]
    row_options: Mapping[str, NDArray]
    options: Mapping[str, Any]


def copy_arguments(
    table: Table, source: Source, columns: list[int], runs: Runs | None, options: Options
) -> ReplayArguments:
    """Return the arguments that repeat a call in `columns`, for which `runs` were read."""
    rows, leading = table.rows, slice(MAX_RUN_COUNT)
    factor_of_column = _find_factors(table, columns)
    factors = list(dict.fromkeys(factor_of_column.tolist()))
    row_options = {
        "groups": rows.groups,
        "time": None if rows.times is None else rows.times[:, 0],
        "sample_weight": rows.weights,
        "coordinates": rows.coordinates,
    }
    is_unordered = [position in source.inputs.codes for position in source.input_indices[columns]]
    return ReplayArguments(
        X=(_read_columns(table, source, columns) if runs is None else runs.values).T,
        y=table.target.values[leading].copy() if runs is None else runs.outputs.T,
        factors=factors,
        row_options={
            name: values[leading]
            for name, values in row_options.items()
            if values is not None and runs is None
        },
        options={
            "time": False,
            "categorical": np.flatnonzero(is_unordered).tolist() or None,
            "factor_groups": {
                f"factor {factor}": np.flatnonzero(factor_of_column == factor).tolist()
                for factor in factors
            },
            "output_weights": "variance" if runs is None else options.output_weights,
        },
    )
