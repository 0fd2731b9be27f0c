"""The one reader of a call's data, for a whole table, a sample of it or one of its batches.

`read_rows` makes the checks that a single row decides, so it serves batches too. `read_dataset`
adds those that need all rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from first_py._data.arguments import STORED_INDEX, DataArguments, extract_named_columns
from first_py._data.columns import Column, ColumnKind
from first_py._data.containers import Container, check_row_alignment, open_container
from first_py._data.factors import group_columns_by_factor
from first_py._data.frequencies import count_fractional, expand_counts
from first_py._data.index_times import rank_index_times, read_index_times
from first_py._data.inputs import Inputs, RowIndices, open_inputs, read_inputs
from first_py._data.levels import LevelDictionary
from first_py._data.outliers import SampleProvenance
from first_py._data.row_arguments import ROW_ARGUMENTS, RowArgument
from first_py._data.row_structure import normalize_weights
from first_py._data.spelling import warn_of_spelling
from first_py._data.target import RawTarget, build_target, read_outputs, select_rows_in_use
from first_py.options import Options

MIN_ROW_COUNT = 3


@dataclass(frozen=True)
class ReadOptions:
    """The options that affect how rows are read. Unlike `Options`, they are always picklable.

    Attributes
    ----------
    task, drop_missing_y
        As in `Options`.
    is_time_auto
        Whether an index may supply times.
    categorical_names, date_names
        The columns of X that a batch reads as labels, and the text columns that it reads as dates.
    level_dictionaries
        The levels of each ordered categorical column of a lazy table, by name.
    """

    task: str
    drop_missing_y: bool
    is_time_auto: bool
    categorical_names: frozenset[str] = frozenset()
    date_names: frozenset[str] = frozenset()
    level_dictionaries: Mapping[str, LevelDictionary] = field(default_factory=dict)

    @classmethod
    def from_options(cls, options: Options) -> Self:
        """Extract those that do not depend on the table from `options`."""
        is_time_auto = ROW_ARGUMENTS["time"].is_absent(options.time) and options.time is not False
        return cls(
            options.task,
            bool(options.drop_missing_y),
            is_time_auto and options.method == "calibrated",
        )


class Rows(NamedTuple):
    """y and the per-row arguments of some rows, read and validated.

    Attributes
    ----------
    y_container, outputs
        y as it was passed, and each of its columns.
    row_columns
        The columns of each per-row argument that has data, by its name.
    index_times
        The times of an index, with NaN for missing, if `time` is "auto".
    row_indices
        The rows in use: those with a y and a positive weight. The columns have all rows.
    """

    y_container: Container
    outputs: list[Column]
    row_columns: dict[str, list[Column]]
    index_times: Column | None
    row_indices: RowIndices


@dataclass(frozen=True)
class Dataset:
    """The arguments of a call, read and validated but not yet encoded.

    Attributes
    ----------
    arguments
        The arguments, with column names replaced by those columns.
    x_container, y_container
        X and y as the user passed them.
    inputs
        The columns of X, with all input rows.
    factors
        The name of each factor, and the indices of its columns in X.
    row_indices
        The input rows in use: those with a y and a positive weight. Frequency weights repeat them.
    target, row_values
        For the rows in use: y, and the result of `RowArgument.convert` for each argument given.
    weights
        ``row_values["sample_weight"]``, or None if all weights are equal.
    is_time_auto
        Whether `time` is "auto" and nothing says what the rows are, so that times may be inferred.
    counts
        The user's weight of every input row, if those are or could be counts of identical rows.
    durations
        y on the rows in use, if it is censored.
    time_values
        The argument `time` as numbers, for every input row.
    """

    arguments: DataArguments
    x_container: Container
    y_container: Container
    inputs: Inputs
    factors: dict[str, tuple[int, ...]]
    row_indices: RowIndices
    target: RawTarget
    row_values: dict[str, NDArray]
    weights: NDArray[np.float64] | None
    is_time_auto: bool
    counts: NDArray[np.float64] | None
    durations: NDArray[np.float64] | None
    time_values: NDArray | None

    @property
    def row_count(self) -> int:
        """The number of rows in use."""
        return self.inputs.row_count if self.row_indices is None else len(self.row_indices)

    @property
    def groups(self) -> NDArray[np.int32] | None:
        """The code of each row's group."""
        return self.row_values.get("groups")

    @property
    def times(self) -> NDArray[np.int64] | None:
        """The dense rank of each row's time."""
        return self.row_values.get("time")

    @property
    def coordinates(self) -> NDArray[np.float64] | None:
        """The location of each row, of shape (rows, 2 or 3)."""
        return self.row_values.get("coordinates")


def read_rows(
    X: Container, arguments: DataArguments, options: ReadOptions, *, is_batch: bool
) -> Rows:
    """Read the `arguments` that accompany `X`. `is_batch` is as in `read_column`."""
    y = open_container(arguments.y, "y", "y")
    check_row_alignment(X, y, ("X", "y"))
    row_columns = {
        name: _read_row_argument(argument, arguments.row_data[name], X, y, is_batch)
        for name, argument in ROW_ARGUMENTS.items()
        if name in arguments.row_data
    }
    outputs = read_outputs(y, options.task, is_batch=is_batch)
    weights = row_columns["sample_weight"][0].values if "sample_weight" in row_columns else None
    row_indices = select_rows_in_use(outputs, options.drop_missing_y, weights)
    for name, columns in row_columns.items():
        _check_complete(ROW_ARGUMENTS[name], columns, row_indices)

    index_times = None
    if options.is_time_auto:
        indexes = X.row_labels, arguments.row_data.get(STORED_INDEX), y.row_labels
        candidates = (read_index_times(index, is_batch=is_batch) for index in indexes)
        index_times = next((times for times in candidates if times is not None), None)
    return Rows(y, outputs, row_columns, index_times, row_indices)


def read_dataset(
    arguments: DataArguments, options: Options, provenance: SampleProvenance | None = None
) -> Dataset:
    """Read and validate the in-memory `arguments`, which override the per-row `options`.

    `provenance` says how the rows were drawn, if they are a sample of the user's table.
    """
    provenance = provenance or SampleProvenance()
    arguments, read_options = extract_named_columns(arguments), ReadOptions.from_options(options)
    X = open_inputs(arguments.X)
    factors = group_columns_by_factor(X.names, options.factor_groups)
    rows = read_rows(X, arguments, read_options, is_batch=False)
    counts, copy_weights = _read_counts(rows, options.weight_type, provenance), None
    if counts is not None and options.weight_type == "frequency":
        rows, copy_weights = _expand_rows(rows, counts, len(X.names))
    durations = _read_durations(rows, options.task) if "event" in rows.row_columns else None
    min_row_count = get_min_row_count(options)
    target = build_target(
        rows.y_container, rows.outputs, rows.row_indices, options.task, min_row_count
    )
    row_values = _convert_row_arguments(rows, should_warn=not provenance.has_warned)
    if copy_weights is not None:
        row_values["sample_weight"] = copy_weights / copy_weights.max()
    inputs = read_inputs(X, options.categorical)
    if not provenance.has_warned:
        warn_of_spelling(inputs, rows.outputs, rows.row_columns.get("groups", []))
    weights = row_values.get("sample_weight")
    return Dataset(
        arguments=arguments,
        x_container=X,
        y_container=rows.y_container,
        inputs=replace(inputs, sampling_rate=provenance.sampling_rate),
        factors=factors,
        row_indices=rows.row_indices,
        target=target,
        row_values=row_values,
        weights=None if normalize_weights(weights) is None else weights,
        is_time_auto=read_options.is_time_auto
        and row_values.keys() <= {"groups", "sample_weight"}
        and copy_weights is None,
        counts=counts,
        durations=durations,
        time_values=rows.row_columns["time"][0].values if "time" in rows.row_columns else None,
    )


def read_survival(arguments: DataArguments, options: Options) -> tuple[NDArray, NDArray]:
    """Return the durations and the event flags of `arguments`, which name no columns."""
    read_options = ReadOptions.from_options(options)
    rows = read_rows(open_inputs(arguments.X), arguments, read_options, is_batch=False)
    return _read_durations(rows, options.task), rows.row_columns["event"][0].values == 1


def _read_counts(
    rows: Rows, weight_type: str | None, provenance: SampleProvenance
) -> NDArray[np.float64] | None:
    """Return the user's weights of all `rows`, if they are or could be counts."""
    if weight_type == "relative" or "sample_weight" not in rows.row_columns:
        return None
    counts = rows.row_columns["sample_weight"][0].values.astype(np.float64)
    if provenance.inclusion_probabilities is not None:
        if weight_type is None:
            return None
        counts *= provenance.inclusion_probabilities / provenance.sampling_rate
    fractional_count = count_fractional(counts)
    if fractional_count and weight_type == "frequency":
        raise ValueError(
            f"weight_type='frequency' needs whole numbers, but sample_weight has a fraction in "
            f"{fractional_count} rows. For other weights, pass weight_type='relative'."
        )
    return None if fractional_count else counts


def _expand_rows(rows: Rows, counts: NDArray, column_count: int) -> tuple[Rows, NDArray]:
    """Return `rows` with each row in use repeated by its count, and the weight of each copy."""
    used = np.arange(len(counts)) if rows.row_indices is None else rows.row_indices
    expansion = expand_counts(counts[used], column_count)
    copies = used[expansion.row_indices]
    weights = rows.row_columns["sample_weight"][0].values[copies] * expansion.fractions
    # Rounding errors would make equal weights differ.
    return rows._replace(row_indices=copies), weights.astype(np.float32).astype(np.float64)


def _read_durations(rows: Rows, task: str) -> NDArray[np.float64]:
    """Return y on the `rows` in use, after checking that it can be a censored duration."""
    column = rows.outputs[0].take_rows(rows.row_indices)
    if len(rows.outputs) > 1 or column.kind > ColumnKind.TIME or task == "classification":
        raise ValueError("With event, y must be one column of durations, and not of classes.")
    if negative_count := np.count_nonzero(column.values < -column.origin):
        raise ValueError(
            f"With event, y must be a duration, but it is negative in {negative_count} rows."
        )
    return column.values.astype(np.float64)


def get_min_row_count(options: Options) -> int:
    """Return the number of rows that a call with `options` needs."""
    return max(MIN_ROW_COUNT, options.n_knn or 0)


def _read_row_argument(
    argument: RowArgument, data: Any, X: Container, y: Container, is_batch: bool
) -> list[Column]:
    """Return the columns of `data`, after checking that its rows align with `X` and `y`."""
    name, counts = argument.name, argument.column_counts
    if data is True and name == "time":
        raise TypeError("time takes a time for each row. For the given order, pass range(len(y)).")
    if isinstance(data, list | tuple) and counts == (1,):  # A label may itself be a tuple.
        data = np.fromiter(data, object, len(data))
    container = open_container(data, name, name)
    if len(container.names) not in counts:
        expected = "" if counts == (1,) else f", in {' or '.join(map(str, counts))} columns"
        raise ValueError(
            f"{name} has {len(container.names)} columns. "
            f"Give one {argument.item_noun} for each row{expected}."
        )
    check_row_alignment(X, container, ("X", name))
    check_row_alignment(y, container, ("y", name))
    return [argument.read(column, name, is_batch=is_batch) for column in container.columns]


def _check_complete(argument: RowArgument, columns: list[Column], row_indices: RowIndices) -> None:
    """Raise ValueError if one of the `columns` of `argument` lacks a value at `row_indices`."""
    is_invalid = np.logical_or.reduce(
        [c.is_missing() if c.is_unordered else ~np.isfinite(c.values) for c in columns]
    )
    is_invalid = is_invalid if row_indices is None else is_invalid[row_indices]
    if invalid_count := np.count_nonzero(is_invalid):
        raise ValueError(
            f"{argument.name} is {argument.invalid_description} in {invalid_count} rows. "
            f"Give every row a {argument.item_noun}."
        )


def _convert_row_arguments(rows: Rows, *, should_warn: bool) -> dict[str, NDArray]:
    """Return `Dataset.row_values` for `rows`."""
    row_values = {
        name: ROW_ARGUMENTS[name].convert(*(c.take_rows(rows.row_indices) for c in columns))
        for name, columns in rows.row_columns.items()
    }
    if rows.index_times is not None:
        times = rows.index_times.take_rows(rows.row_indices).values
        if (ranks := rank_index_times(times, should_warn=should_warn)) is not None:
            row_values["time"] = ranks
    return row_values
