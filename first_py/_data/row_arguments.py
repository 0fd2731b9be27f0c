"""The options that have one entry per row, and how each is read.

To add one, list it in `options.SharedKeywords` and add an entry to `ROW_ARGUMENTS`. It may then
name columns of an eager or lazy X, is validated in every batch and is sampled with its rows. Its
converted values are in `reader.Dataset.row_values`, under its name.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.columns import Column, ColumnKind, order_labels, read_column
from first_py._data.labels import compact_codes
from first_py._kernels.sorting import compute_dense_ranks


class RowArgument(NamedTuple):
    """An option with one entry per row.

    Attributes
    ----------
    name, item_noun
        The option's name, and what error messages call one of its entries.
    read
        Called as ``read(data, name, is_batch=...)`` on each column, like `read_column`. It sees
        all rows of a table or of one batch, so it may check only what a single row decides.
    convert
        Called with the columns as positional arguments, restricted to the rows in use of a table
        or a sample. It makes the checks that need all rows, and returns the option's values.
    column_counts
        The allowed numbers of columns. Several columns are named by a list of names.
    keywords
        The values, besides None, that are neither data nor a column name.
    invalid_description
        How the error describes a value that is missing or infinite in a row in use.
    """

    name: str
    item_noun: str
    read: Callable[..., Column]
    convert: Callable[..., NDArray]
    column_counts: tuple[int, ...] = (1,)
    keywords: tuple[str | bool, ...] = ()
    invalid_description: str = "missing or infinite"

    def is_absent(self, value: Any) -> bool:
        """Return whether the option's `value` is None or one of `keywords`."""
        return value is None or (isinstance(value, str | bool) and value in self.keywords)


def _read_weights(data: Any, name: str, *, is_batch: bool) -> Column:
    """Read and check the weights of all rows, since they decide which rows are in use."""
    column = read_column(data, name, is_batch=is_batch)
    if missing_count := np.count_nonzero(column.is_missing()):
        raise ValueError(
            f"{name} is missing in {missing_count} rows. Give them a weight, or 0 to exclude them."
        )
    if column.kind != ColumnKind.NUMBER and len(column.values):
        raise TypeError(f"{name} must hold numbers. Convert it.")
    weights = column.values + np.float64(column.origin) if column.origin else column.values
    if invalid_count := np.count_nonzero((weights < 0) | np.isinf(weights)):
        raise ValueError(
            f"{name} is negative or infinite in {invalid_count} rows. Give them a finite "
            "weight, or 0 to exclude them."
        )
    if not is_batch and len(weights) and not weights.any():
        raise ValueError(f"{name} is zero in every row. Some weights must be positive.")
    return Column(weights, ColumnKind.NUMBER)


def _scale_weights(column: Column) -> NDArray[np.float64]:
    """Return the weights in `column`, scaled to a maximum of 1."""
    weights = column.values.astype(np.float64)
    return weights / weights.max()


def _read_labels(data: Any, name: str, *, is_batch: bool) -> Column:
    return read_column(data, name, as_labels=True, is_batch=is_batch)


def _number_groups(column: Column) -> NDArray[np.int32]:
    """Return the labels in `column` as consecutive codes from 0."""
    codes, group_count = compact_codes(column.values)
    if group_count < 2:
        raise ValueError("groups has a single label. At least 2 groups are needed.")
    return codes


def _read_times(data: Any, name: str, *, is_batch: bool) -> Column:
    """Read `data` as ordered values. A categorical of numbers or dates has their order."""
    column = order_labels(read_column(data, name, is_batch=is_batch), name, is_batch=is_batch)
    if column.kind == ColumnKind.DATE_TEXT:
        raise TypeError(
            f"{name} holds dates as text that is not all ISO 8601, such as {column.labels[0]!r}. "
            "Parse them, for example with pandas.to_datetime and their format."
        )
    if column.is_unordered and not column.is_missing().all():
        raise TypeError(
            f"{name} holds labels, which have no order. Convert it to dates or numbers."
        )
    return column


def _rank_times(column: Column) -> NDArray[np.int64]:
    """Return the dense ranks of the times in `column`."""
    ranks = compute_dense_ranks(column.values)
    if not ranks.any():
        raise ValueError("time is the same in every row. For independent rows, pass time=False.")
    return ranks


def _read_coordinates(data: Any, name: str, *, is_batch: bool) -> Column:
    column = read_column(data, name, is_batch=is_batch)
    if column.kind != ColumnKind.NUMBER and not column.is_missing().all():
        raise TypeError(f"{name} must hold numbers, all in one unit. Convert it.")
    return column


def _stack_coordinates(*columns: Column) -> NDArray[np.float64]:
    """Return the locations in `columns`, of shape (rows, dimensions), within the unit cube."""
    halves = np.column_stack([column.values for column in columns]) / np.float64(2)  # no overflow
    if not (extent := np.ptp(halves, axis=0).max()):
        raise ValueError("coordinates is the same in every row. Remove it.")
    return (halves - halves.min(axis=0)) / extent


def _read_events(data: Any, name: str, *, is_batch: bool) -> Column:
    """Read `data` as flags of 0 and 1, with NaN for missing."""
    column = read_column(data, name, is_batch=is_batch)
    is_missing = column.is_missing()
    if column.kind == ColumnKind.NUMBER:
        flags = column.values + np.float64(column.origin)
    elif column.kind == ColumnKind.BOOLEAN and not len(column.labels):
        flags = column.values
    else:
        flags = np.array([label if label in (0, 1) else -1 for label in [*column.labels, None]])
        flags = flags[
            np.where(is_missing | (not len(column.labels)), -1, column.values).astype(int)
        ]
    if invalid_count := np.count_nonzero(~is_missing & (flags != 0) & (flags != 1)):
        raise ValueError(
            f"{name} is neither True nor False, 1 nor 0, in {invalid_count} rows. Pass True where "
            "the event occurred, and False where y is censored."
        )
    return Column(np.where(is_missing, np.nan, flags), ColumnKind.NUMBER)


def _convert_events(column: Column) -> NDArray[np.bool_]:
    if not column.values.any():
        raise ValueError("event is False in every row. At least one event is needed.")
    return column.values == 1


ROW_ARGUMENTS = {
    argument.name: argument
    for argument in [
        RowArgument("groups", "label", _read_labels, _number_groups, invalid_description="missing"),
        RowArgument("time", "time", _read_times, _rank_times, keywords=("auto", False)),
        RowArgument("sample_weight", "weight", _read_weights, _scale_weights),
        RowArgument("coordinates", "location", _read_coordinates, _stack_coordinates, (2, 3)),
        RowArgument("event", "flag", _read_events, _convert_events, invalid_description="missing"),
    ]
}
