"""The data arguments of a call, of which y and the per-row options may name columns of X."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np

from first_py._data.containers import open_container, wrap_native
from first_py._data.factors import resolve_indices
from first_py._data.row_arguments import ROW_ARGUMENTS
from first_py.options import Options

# The key in `DataArguments.row_data` of a pandas index that another library read as a column.
STORED_INDEX = "stored_index"
# pandas gives these names to the unnamed levels of an index, in Parquet and Arrow.
_STORED_INDEX_PATTERN = re.compile(r"__index_level_\d+__")


class DataArguments(NamedTuple):
    """The arguments of a call that have one entry per row, in the user's own containers.

    Attributes
    ----------
    X, y
    row_data
        By name, the options of `ROW_ARGUMENTS` that hold data or name columns, and `STORED_INDEX`.
    """

    X: Any
    y: Any
    row_data: Mapping[str, Any]

    @classmethod
    def from_options(cls, X: Any, y: Any, options: Options) -> Self:
        """Combine `X` and `y` with the per-row arguments in `options`."""
        row_data = {
            name: getattr(options, name)
            for name, argument in ROW_ARGUMENTS.items()
            if not argument.is_absent(getattr(options, name))
        }
        if fields := find_survival_fields(y):
            if "event" in row_data:
                raise ValueError("y has a field of events, and event is given too. Remove one.")
            if options.method == "published":
                raise ValueError(
                    "y has a field of events, but the published method takes no event. Pass "
                    "method='calibrated'."
                )
            row_data["event"], y = (y[field] for field in fields)
        return cls(X, y, row_data)

    def replace_row_data(self, **changes: Any) -> Self:
        """Return the arguments with `changes` to `row_data`, in which None removes an entry."""
        row_data = {**self.row_data, **changes}
        return self._replace(row_data={k: v for k, v in row_data.items() if v is not None})


def find_survival_fields(y: Any) -> tuple[str, str] | None:
    """Return the fields of the events and the durations, if `y` is as scikit-survival makes it."""
    names = y.dtype.names if isinstance(y, np.ndarray) else None
    if names is None or len(names) != 2:
        return None
    event, duration = sorted(names, key=lambda name: y.dtype[name].kind != "b")
    is_survival = y.dtype[event].kind == "b" and y.dtype[duration].kind in "iufm"
    return (event, duration) if is_survival else None


def get_named_columns(y: Any, row_data: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    """Map `y` and each per-row option in `row_data` to the columns that it names, if it does.

    Entries of `row_data` that are not per-row options are ignored.
    """
    named_columns: dict[str, tuple[str, ...]] = {"y": (y,)} if isinstance(y, str) else {}
    for name, argument in ROW_ARGUMENTS.items():
        value = row_data.get(name)
        if isinstance(value, str) and not argument.is_absent(value):
            named_columns[name] = (value,)
        elif (
            isinstance(value, list | tuple)
            and 0 < len(value) <= max(argument.column_counts) > 1
            and all(isinstance(item, str) for item in value)
        ):
            named_columns[name] = tuple(value)
    return named_columns


def assign_columns(
    names: Sequence[str], named_columns: Mapping[str, Sequence[str]]
) -> dict[str, tuple[int, ...]]:
    """Map "X", the keys of `named_columns` and any `STORED_INDEX` to indices into `names`."""
    indices = {
        argument: resolve_indices(names, columns, argument)
        for argument, columns in named_columns.items()
    }
    named_indices = {index for columns in indices.values() for index in columns}
    unnamed = [index for index in range(len(names)) if index not in named_indices]
    stored_index = [index for index in unnamed if _STORED_INDEX_PATTERN.fullmatch(names[index])]
    if stored_index:
        indices[STORED_INDEX] = tuple(stored_index)
    input_indices = tuple(index for index in unnamed if index not in stored_index)
    if indices and not input_indices:
        raise ValueError(f"X has no columns besides {' and '.join(indices)}. It needs at least 1.")
    return {"X": input_indices, **indices}


def extract_named_columns(arguments: DataArguments) -> DataArguments:
    """Replace each of `arguments` that names columns of an eager frame X by those columns.

    The returned X lacks those columns, and any stored index. Other arguments are unchanged.
    """
    named_columns = get_named_columns(arguments.y, arguments.row_data)
    frame = wrap_native(arguments.X, "X")
    if isinstance(frame, nw.DataFrame):
        labels = frame.columns
        indices = assign_columns(tuple(map(str, labels)), named_columns)
        if len(indices) == 1:
            return arguments
        return split_frame(
            frame, {k: [labels[i] for i in v] for k, v in indices.items()}, arguments
        )
    if not named_columns:
        return arguments
    open_container(arguments.X, "X", "x")  # This may raise a more specific error.
    argument, (name, *_) = next(iter(named_columns.items()))
    raise TypeError(
        f"{argument}={name!r} names a column, so X must be a data frame. "
        f"Otherwise give {argument} one value for each row."
    )


def split_frame(
    frame: nw.DataFrame, column_labels: Mapping[str, Sequence[Any]], arguments: DataArguments
) -> DataArguments:
    """Replace the `arguments` that are keys of `column_labels` by those columns of `frame`."""
    index_of_label = {label: index for index, label in enumerate(frame.columns)}
    columns = {}
    for argument, labels in column_labels.items():
        indices = [index_of_label[label] for label in labels]
        if argument != "X" and len(indices) == 1:
            columns[argument] = frame[:, indices[0]].to_native()
        elif frame.implementation.is_polars():  # By position, it would rename a column called "".
            columns[argument] = frame.to_native()[list(labels)]
        else:
            columns[argument] = frame[:, indices].to_native()
    X, y = columns.pop("X", arguments.X), columns.pop("y", arguments.y)
    return DataArguments(X, y, {**arguments.row_data, **columns})
