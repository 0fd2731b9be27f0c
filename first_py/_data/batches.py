"""The reader's columns as numbers that do not depend on any other batch of the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from first_py._data.arguments import DataArguments
from first_py._data.columns import Column, ColumnKind, convert_to_numbers, parse_dates
from first_py._data.containers import Container
from first_py._data.inputs import describe_column, read_input_column
from first_py._data.reader import ReadOptions, read_rows
from first_py._data.target import check_batch_output, has_classes


@dataclass(frozen=True)
class Batch:
    """Consecutive rows as numbers, with NaN for a missing value and a hash for a label.

    Attributes
    ----------
    names, inputs
        The requested columns of X: a list, or an array of shape (columns, rows). In the batch of
        an entire frame, a column of floats may still be a series.
    outputs, has_classes
        The columns of y, and whether each has classes.
    row_values
        The columns of each per-row argument that has data, by its name.
    is_used
        The mask of the rows with a y and a positive weight; None if that is all rows.
    start
        The index of the first row in this pass. It is 0 for a Dask partition, unless the pass has
        `needs_row_indices`. A lazy table may return its rows in a different order in every pass,
        so an index must never be used to look up a row in another pass: keep rows of `frame`.
    frame
        The rows as they were read, if the table is lazy.
    """

    names: tuple[str, ...]
    inputs: list[NDArray] | NDArray
    outputs: list[NDArray]
    has_classes: tuple[bool, ...]
    row_values: dict[str, list[NDArray]]
    is_used: NDArray[np.bool_] | None
    start: int = 0
    frame: nw.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.outputs[0])

    @cached_property
    def used_rows(self) -> NDArray[np.intp] | slice:
        """The indices of the rows in use; a slice if that is all rows."""
        return slice(None) if self.is_used is None else np.flatnonzero(self.is_used)

    @property
    def groups(self) -> NDArray | None:
        """The group of each row."""
        return self._get_row_column("groups")

    @property
    def times(self) -> NDArray | None:
        """The time of each row. One that comes from an index may be NaN."""
        return self._get_row_column("time")

    @property
    def weights(self) -> NDArray | None:
        """The unscaled `sample_weight` of each row."""
        return self._get_row_column("sample_weight")

    def slice_rows(self, rows: slice, *, with_inputs: bool) -> Self:
        """Return `rows` as views where possible, and without X unless `with_inputs`."""
        batch = self if with_inputs else replace(self, inputs=[])
        return replace(batch.take_rows(rows), start=self.start + rows.start)

    def take_rows(self, rows: slice | NDArray[np.intp]) -> Self:
        """Return the numbers in `rows`."""
        inputs: list[NDArray] | NDArray
        if isinstance(self.inputs, np.ndarray):
            inputs = self.inputs[:, rows]
        else:
            inputs = [np.asarray(column[rows]) for column in self.inputs]
        return replace(
            self,
            inputs=inputs,
            outputs=[output[rows] for output in self.outputs],
            row_values={
                name: [column[rows] for column in columns]
                for name, columns in self.row_values.items()
            },
            is_used=None if self.is_used is None else self.is_used[rows],
        )

    def _get_row_column(self, name: str) -> NDArray | None:
        return self.row_values[name][0] if name in self.row_values else None


def read_batch(
    X: Container,
    arguments: DataArguments,
    options: ReadOptions,
    column_labels: Mapping[str, Sequence[Any]] | None = None,
) -> Batch:
    """Read and validate `X` and the other `arguments`. The caller must check X for infinity.

    `column_labels` maps each argument to its columns in a lazy table. It is None if the rows are
    an entire table in memory.
    """
    rows = read_rows(X, arguments, options, is_batch=True)

    def convert_columns(argument: str, columns: list[Column]) -> list[NDArray]:
        labels = (column_labels or {}).get(argument, [None] * len(columns))
        return [
            convert_to_numbers(column, options.level_dictionaries.get(str(label)))
            for column, label in zip(columns, labels, strict=True)
        ]

    for output in rows.outputs:
        check_batch_output(output.take_rows(rows.row_indices), options.task)
    row_values = {name: convert_columns(name, c) for name, c in rows.row_columns.items()}
    if rows.index_times is not None:
        row_values["time"] = [rows.index_times.values]
    is_used = None
    if rows.row_indices is not None:
        is_used = np.zeros(X.row_count, bool)
        is_used[rows.row_indices] = True
    return Batch(
        names=X.names,
        inputs=_convert_inputs(X, options, is_full_table=column_labels is None),
        outputs=convert_columns("y", rows.outputs),
        # Booleans are numbers in a batch with no missing value, so they are in every batch.
        has_classes=tuple(
            has_classes(output, options.task)
            and (output.kind != ColumnKind.BOOLEAN or options.task == "classification")
            for output in rows.outputs
        ),
        row_values=row_values,
        is_used=is_used,
    )


def _convert_inputs(
    X: Container, options: ReadOptions, *, is_full_table: bool
) -> list[NDArray] | NDArray:
    """Return the columns of `X` as in `Batch.inputs`."""
    if type(X.columns) is np.ndarray and X.columns.dtype.kind in "biuf":
        return X.columns
    inputs: list[Any] = []
    for name, data in zip(X.names, X.columns, strict=True):
        is_chunked = isinstance(data, nw.Series) and not data.implementation.is_pandas()
        if is_full_table and is_chunked and data.dtype.is_float():
            inputs.append(data)  # Converting it to one array would copy all its chunks.
            continue
        column = read_input_column(data, name, name in options.categorical_names, is_batch=True)
        if name in options.date_names:
            column = parse_dates(column, describe_column(name), is_batch=True)
        inputs.append(convert_to_numbers(column, options.level_dictionaries.get(name)))
    return inputs
