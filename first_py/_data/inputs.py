"""Reading and validating the columns of X."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from first_py._data.columns import (
    Column,
    ColumnKind,
    is_exact_in_float64,
    make_infinity_error,
    make_number_text_error,
    read_column,
)
from first_py._data.containers import Container, open_container, open_sparse
from first_py._data.factors import resolve_indices
from first_py._data.sparse import SparseColumns, is_sparse

# Row indices in increasing order, or None for all rows.
type RowIndices = NDArray[np.intp] | None


@dataclass(frozen=True)
class Inputs:
    """The columns of X, read but not encoded. Numeric columns are views of the user's data.

    Attributes
    ----------
    names, kinds
        The name and the `ColumnKind` of each column.
    numbers
        The values of the ordered columns, by column index: a dict, an array of shape
        (columns, rows) or a sparse matrix.
    codes
        The level codes of the unordered columns, by column index.
    row_count
        The number of rows.
    origins
        The `Column.origin` of each column that has one, by column index.
    labels
        The `Column.labels` of each column that has them, by column index.
    sampling_rate
        The fraction of the user's table that these rows are, if they are a sample of it.
    """

    names: tuple[str, ...]
    kinds: NDArray[np.int8]
    numbers: dict[int, NDArray] | NDArray | SparseColumns
    codes: dict[int, NDArray[np.int32]]
    row_count: int
    origins: dict[int, float]
    labels: dict[int, Sequence[Any]] = field(default_factory=dict)
    sampling_rate: float = 1.0

    @property
    def fits_float32(self) -> bool:
        """Whether every dtype in `numbers` casts to float32 without loss."""
        numbers = self.numbers.matrix if isinstance(self.numbers, SparseColumns) else self.numbers
        arrays = numbers.values() if isinstance(numbers, dict) else [numbers]
        return all(np.can_cast(array.dtype, np.float32) for array in arrays)

    def read_block(
        self, column_indices: NDArray[np.intp], row_indices: RowIndices
    ) -> NDArray[np.float64]:
        """Return a copy of the ordered columns at the increasing `column_indices`."""
        start, stop = column_indices[0], column_indices[-1] + 1
        if isinstance(self.numbers, np.ndarray) and stop - start == len(column_indices):
            block = self.numbers[start:stop].astype(np.float64, order="C")
        else:
            block = np.array([self.numbers[index] for index in column_indices], np.float64)
        return block if row_indices is None else block.take(row_indices, axis=1)


def open_inputs(X: Any) -> Container:
    """Split `X` into columns. It must be two-dimensional, with at least one column."""
    container = open_sparse(X, "x") if is_sparse(X) and X.ndim == 2 else open_container(X, "X", "x")
    if container.is_one_dimensional:
        raise ValueError(
            "X has one dimension, but needs rows and columns. For a single column, pass "
            "X.reshape(-1, 1) or a data frame."
        )
    if not container.names:
        raise ValueError("X has no columns. It needs at least 1.")
    return container


def read_inputs(container: Container, categorical: Any) -> Inputs:
    """Read each column of `container`; as unordered levels if it is listed in `categorical`."""
    names, columns = container.names, container.columns
    categorical_indices = set(resolve_indices(names, categorical, "categorical"))
    is_numeric_matrix = type(columns) is np.ndarray and is_exact_in_float64(columns)
    if isinstance(columns, SparseColumns):
        read_column(columns.matrix.data, "X")  # This rejects unsupported dtypes.
        if np.isinf(columns.matrix.data).any():
            raise make_infinity_error("X")
        is_numeric_matrix = True
    kinds = np.full(len(names), ColumnKind.NUMBER, np.int8)
    numbers: dict[int, NDArray] = {}
    codes: dict[int, NDArray] = {}
    origins: dict[int, float] = {}
    labels: dict[int, Sequence[Any]] = {}
    for index in sorted(categorical_indices) if is_numeric_matrix else range(len(names)):
        column = read_input_column(columns[index], names[index], index in categorical_indices)
        kinds[index] = column.kind
        if column.origin:
            origins[index] = column.origin
        if column.labels:
            labels[index] = column.labels
        if column.is_unordered:
            codes[index] = column.values
        else:
            numbers[index] = column.values
    ordered_columns = columns if is_numeric_matrix else numbers
    return Inputs(names, kinds, ordered_columns, codes, container.row_count, origins, labels)


def read_input_column(data: Any, name: str, as_labels: bool, *, is_batch: bool = False) -> Column:
    """Read `data`, the column `name` of X. `as_labels` and `is_batch` are as in `read_column`.

    What text represents is decided on a whole table or a sample, so in a batch it stays labels.
    """
    description = describe_column(name)
    is_text = isinstance(data, nw.Series) and data.dtype == nw.String and not _holds_objects(data)
    column = read_column(
        data,
        description,
        as_labels=as_labels or (is_batch and is_text),
        is_batch=is_batch,
        parses_dates=not is_batch,
    )
    if column.kind != ColumnKind.NUMBER_TEXT:
        return column
    if is_batch and all(isinstance(label, str | bytes) for label in column.labels):
        return column
    raise make_number_text_error(column, description, "list it in `categorical`")


def _holds_objects(series: nw.Series) -> bool:
    """Return whether `series` has the object dtype, which narwhals may report as String."""
    return series.implementation.is_pandas() and series.to_native().dtype == object


def describe_column(name: str) -> str:
    """Return how error messages refer to the column `name` of X."""
    return f"Column {name!r} of X"


def convert_to_input_indices(
    indices: NDArray[np.int64], row_indices: RowIndices
) -> NDArray[np.int64]:
    """Convert `indices` into the subset `row_indices` to indices of input rows."""
    return indices if row_indices is None else row_indices[indices]
