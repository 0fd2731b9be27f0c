"""Splitting arrays, lists, mappings and data frames into named columns.

Throughout, `argument` is the parameter name that error messages use, such as "X".
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.exceptions import DuplicateError

from first_py._data.columns import MAX_EXACT_INTEGER
from first_py._data.factors import find_duplicate_name
from first_py._data.levels import take_rows_with_levels
from first_py._data.sparse import SparseColumns, is_sparse


class Container(NamedTuple):
    """The columns of one argument, still in their original types.

    Attributes
    ----------
    columns
        A list of narwhals series or 1-D arrays, an array of shape (columns, rows), or
        `SparseColumns`.
    names
        One string per column.
    row_count
        The length of each column.
    row_labels
        The pandas index, if there is one.
    is_one_dimensional
        Whether the argument was one-dimensional.
    has_names
        Whether `names` came from the argument, rather than being generated.
    labels
        The column labels of a data frame, which need not be strings.
    """

    columns: Any
    names: tuple[str, ...]
    row_count: int
    row_labels: Any = None
    is_one_dimensional: bool = False
    has_names: bool = False
    labels: Sequence[Any] = ()

    def get_label(self, column_index: int) -> Any:
        """Return the key of a column in the user's data: its label, or else `column_index`."""
        return (self.labels or self.names)[column_index] if self.has_names else column_index


def open_container(data: Any, argument: str, prefix: str) -> Container:
    """Split `data` into columns. Unnamed ones are named `prefix` followed by their index."""
    if not isinstance(data, np.ndarray | list | tuple):
        wrapped = wrap_native(data, argument)
        if isinstance(wrapped, nw.DataFrame):
            return _open_frame(wrapped, argument)
        if isinstance(wrapped, nw.Series):
            index = None if _is_pandas_vector(data) else nw.maybe_get_index(wrapped)
            return Container([wrapped], (prefix,), len(wrapped), index, True)
        _reject_unsupported_container(wrapped, argument)
    return _open_array(_convert_to_array(data, argument), argument, prefix)


def wrap_native(data: Any, argument: str) -> Any:
    """Return a frame or a typed vector as a narwhals object, and any other `data` unchanged."""
    if isinstance(data, np.ndarray):
        return data
    if _is_pandas_vector(data):  # NumPy would discard a dtype such as category.
        data = sys.modules["pandas"].Series(data, copy=False)
    elif (arrow := sys.modules.get("pyarrow")) is not None:
        data = _normalize_arrow(data, arrow)
    try:
        return nw.from_native(data, allow_series=True, pass_through=True)
    except DuplicateError as error:
        raise ValueError(f"{argument} has duplicate column names. Rename them. {error}") from None


def open_sparse(matrix: Any, prefix: str) -> Container:
    """Split a sparse `matrix` into columns named `prefix` followed by their index."""
    row_count, column_count = matrix.shape
    return Container(SparseColumns(matrix), _generate_names(prefix, column_count), row_count)


def open_mapping(data: Mapping[Any, Any], argument: str) -> Container:
    """Split `data`, a mapping from names to vectors, into columns."""
    names = _convert_to_unique_names(data, argument)
    descriptions = [f"{argument}[{name!r}]" for name in data]
    vectors = list(map(open_vector, data.values(), descriptions, strict=True))
    if not vectors:
        return Container([], names, 0, has_names=True)
    for vector, description in zip(vectors, descriptions, strict=True):
        check_row_alignment(vectors[0], vector, (descriptions[0], description))
    columns = [vector.columns[0] for vector in vectors]
    return Container(columns, names, vectors[0].row_count, vectors[0].row_labels, has_names=True)


def open_vector(data: Any, argument: str) -> Container:
    """Open `data`, which must be a vector or a table with one column."""
    if isinstance(data, Mapping):
        container = open_mapping(data, argument)
    else:
        container = open_container(data, argument, argument)
    if len(container.names) != 1:
        raise ValueError(f"{argument} has {len(container.names)} columns. Pass one at a time.")
    return container


def check_row_alignment(first: Container, second: Container, arguments: tuple[str, str]) -> None:
    """Raise ValueError unless the rows of `first` and `second` can be paired by position."""
    first_name, second_name = arguments
    if first.row_count != second.row_count:
        raise ValueError(
            f"{first_name} has {first.row_count} rows but {second_name} has {second.row_count}. "
            "They need the same number."
        )
    first_index, second_index = first.row_labels, second.row_labels
    if first_index is None or second_index is None:
        return
    if first_index.nlevels != second_index.nlevels or first_index.equals(second_index):
        return
    is_shared = first_index.isin(second_index)
    if is_shared.all() and second_index.isin(first_index).all():
        raise ValueError(
            f"The indexes of {first_name} and {second_name} hold the same labels in another "
            f"order. Align them with {second_name}.loc[{first_name}.index], or pass "
            f"{second_name}.to_numpy() to pair rows by position."
        )
    if is_shared.any() and not (
        _is_reset_index(first_index, second_index) or _is_reset_index(second_index, first_index)
    ):
        raise ValueError(
            f"The indexes of {first_name} and {second_name} overlap but differ, so rows of the "
            f"same label would not be paired. Align them with {first_name}.align({second_name}, "
            "join='inner', axis=0), or pass arrays to pair rows by position."
        )


def _is_reset_index(index: Any, other_index: Any) -> bool:
    """Return whether `index` is 0, 1, 2, ... and `other_index` is not that plus a constant."""
    default_index = np.arange(len(index))
    if index.dtype.kind not in "iu" or not np.array_equal(index, default_index):
        return False
    if other_index.dtype.kind not in "iu":
        return True
    return not np.array_equal(other_index - other_index[0], default_index)


def select_rows(data: Any, row_indices: np.ndarray) -> Any:
    """Return the rows of `data` at `row_indices`, in a container of the same kind."""
    if is_sparse(data):
        return data.tocsr()[row_indices]
    if _is_pandas_vector(data):
        return data.take(row_indices)
    wrapped = wrap_native(data, "X")
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return take_rows_with_levels(wrapped, row_indices).to_native()
    if isinstance(data, list | tuple):
        return [data[row] for row in row_indices.tolist()]
    return np.asanyarray(data)[row_indices]


def get_values_at(container: Container, column_index: int, row_indices: np.ndarray) -> np.ndarray:
    """Return the original values of the column `column_index` at `row_indices`."""
    values = container.columns[column_index][row_indices]
    return values.to_numpy() if isinstance(values, nw.Series) else values


def _is_pandas_vector(data: Any) -> bool:
    """Return whether `data` is a flat pandas Index or extension array, which has no row labels."""
    if (pandas := sys.modules.get("pandas")) is None:
        return False
    is_vector = isinstance(data, pandas.Index | pandas.api.extensions.ExtensionArray)
    return is_vector and not isinstance(data, pandas.MultiIndex)


def _normalize_arrow(data: Any, arrow: Any) -> Any:
    """Convert Arrow `data` to a table or chunked array, of types that Arrow's kernels support."""
    if isinstance(data, arrow.Array):
        data = arrow.chunked_array([data])
    elif isinstance(data, arrow.RecordBatch):
        data = arrow.Table.from_batches([data])
    if isinstance(data, arrow.ChunkedArray):
        supported_type = _get_supported_type(data.type, arrow)
        return data if supported_type == data.type else data.cast(supported_type)
    if isinstance(data, arrow.Table):
        for index, data_type in enumerate(data.schema.types):
            if (supported_type := _get_supported_type(data_type, arrow)) != data_type:
                field = data.field(index).with_type(supported_type)
                data = data.set_column(index, field, data[index].cast(supported_type))
    return data


def _get_supported_type(data_type: Any, arrow: Any) -> Any:
    """Return `data_type` without view types, from which Arrow cannot take rows."""
    if arrow.types.is_dictionary(data_type):
        value_type = _get_supported_type(data_type.value_type, arrow)
        return arrow.dictionary(data_type.index_type, value_type, data_type.ordered)
    if arrow.types.is_string_view(data_type):
        return arrow.large_string()
    return arrow.large_binary() if arrow.types.is_binary_view(data_type) else data_type


def _open_frame(frame: nw.DataFrame, argument: str) -> Container:
    names = _convert_to_unique_names(frame.columns, argument)
    index = nw.maybe_get_index(frame)
    columns = _get_frame_columns(frame)
    return Container(columns, names, len(frame), index, has_names=True, labels=frame.columns)


def _convert_to_unique_names(labels: Iterable[Any], argument: str) -> tuple[str, ...]:
    """Convert column `labels` to strings, and raise ValueError if two are then equal."""
    names = tuple(map(str, labels))
    if (name := find_duplicate_name(names)) is not None:
        raise ValueError(f"{argument} has duplicate column names, such as {name!r}. Rename them.")
    return names


def _get_frame_columns(frame: nw.DataFrame) -> Any:
    """Return the columns of `frame` as a list of series and arrays, or as a transposed matrix."""
    # pandas is slow to access columns individually, and stores those of one dtype as a matrix.
    if not frame.implementation.is_pandas():
        return list(frame.iter_columns())
    native = frame.to_native()
    dtypes = native.dtypes.tolist()
    is_numeric = [isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes]
    if all(is_numeric) and len(set(dtypes)) == 1:
        return native.to_numpy().T
    # A NumPy view of a numeric column is much cheaper to make and to read than a narwhals series.
    return [
        series.to_numpy() if is_array else nw.from_native(series, series_only=True)
        for (_, series), is_array in zip(native.items(), is_numeric, strict=True)
    ]


def _reject_unsupported_container(data: Any, argument: str) -> None:
    """Raise TypeError if `data` is a container that `np.asarray` would misread."""
    if isinstance(data, nw.LazyFrame):
        raise TypeError(f"{argument} is a lazy frame. Collect or compute it first.")
    if isinstance(data, getattr(sys.modules.get("pyarrow"), "RecordBatchReader", ())):
        raise TypeError(
            f"{argument} is a stream that can be read only once. Pass {argument}.read_all(), or "
            "write it to a file and pass a dataset."
        )
    if is_sparse(data):
        raise TypeError(f"{argument} is a sparse matrix. Pass {argument}.toarray().")
    if isinstance(data, Mapping):
        raise TypeError(f"{argument} is a mapping. Make it a data frame or an array.")


def _convert_to_array(data: Any, argument: str) -> np.ndarray:
    """Convert `data` to an array, of objects if NumPy's common dtype would lose information."""
    if isinstance(data, np.ma.MaskedArray):
        return data
    try:
        array = np.asarray(data)
    except ValueError:
        raise ValueError(
            f"{argument} has rows of different lengths, or nested values. "
            "Every row needs one scalar for each column."
        ) from None
    if not isinstance(data, list | tuple):
        return array
    # From a list of mixed types, NumPy converts numbers to text and rounds large integers.
    may_be_rounded = array.dtype.kind == "f" and (np.abs(array) >= MAX_EXACT_INTEGER).any()
    return np.array(data, object) if array.dtype.kind in "SU" or may_be_rounded else array


def _generate_names(prefix: str, count: int) -> tuple[str, ...]:
    return tuple([f"{prefix}{index}" for index in range(count)])


def _open_array(array: np.ndarray, argument: str, prefix: str) -> Container:
    if array.ndim not in (1, 2):
        raise ValueError(
            f"{argument} has {array.ndim} dimensions. Pass an array or a data frame with one row "
            "for each observation."
        )
    if array.ndim == 2:
        return Container(array.T, _generate_names(prefix, array.shape[1]), len(array))
    if fields := array.dtype.names:
        return Container([array[field] for field in fields], fields, len(array), has_names=True)
    return Container([array], (prefix,), len(array), is_one_dimensional=True)
