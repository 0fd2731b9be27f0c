"""Conversion of input columns to R's two types: numeric vectors and factors.

In this package, as in R, a factor is a categorical column.
"""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from first_py._data.blocks import split_into_blocks
from first_py._data.columns import ColumnKind, convert_to_labels, make_infinity_error, read_column
from first_py._data.containers import Container, open_container, open_mapping
from first_py._data.labels import MISSING_CODE

# The code of a level that the training data lacks. Like MISSING_CODE, it is a negative index.
NEW_LEVEL_CODE = -2


@dataclass(frozen=True, eq=False)
class Factor:
    """A categorical column.

    Attributes
    ----------
    codes : ndarray of shape (row_count,)
        An index into `levels`, or MISSING_CODE.
    levels : tuple
        The categories. The first is the reference level of treatment contrasts.
    ordered : bool
        Whether the column gets polynomial contrasts.
    is_number_text : bool
        Whether the column holds numbers as text, which a fit rejects.
    """

    codes: np.ndarray
    levels: tuple[Any, ...]
    ordered: bool = False
    is_number_text: bool = False

    def __getitem__(self, rows: Any) -> Factor:
        return replace(self, codes=self.codes[rows])

    @property
    def is_boolean(self) -> bool:
        """Whether all `levels` are booleans, which arithmetic treats as 0 and 1."""
        return all(isinstance(level, bool) for level in self.levels)

    def remap_codes(self, target_levels: Sequence[Any]) -> np.ndarray:
        """Return each row's index into `target_levels`, or NEW_LEVEL_CODE or MISSING_CODE."""
        code_of_level = {level: code for code, level in enumerate(target_levels)}
        target_codes = [code_of_level.get(level, NEW_LEVEL_CODE) for level in self.levels]
        return np.array([*target_codes, MISSING_CODE])[self.codes]


type Values = np.ndarray | Factor


def open_table(data: Any, argument_name: str) -> Container:
    """Open `data` as columns. A mapping is a table, and a vector is a table of one column."""
    if isinstance(data, Mapping):
        return open_mapping(data, argument_name)
    table = open_container(data, argument_name, "x")
    if table.is_one_dimensional:
        return table._replace(names=(str(getattr(data, "name", "") or "x0"),))
    return table


def copy_columns(table: Container) -> dict[str, Any]:
    """Copy the columns of `table` unconverted, so that the caller's later edits change no fit."""
    copies: Iterable[Any]
    matrix = table.columns
    if type(matrix) is np.ndarray:
        # NumPy transposes three times faster in blocks that fit the CPU cache.
        blocks = [matrix[:, rows] for rows in split_into_blocks(table.row_count, len(matrix))]
        output = np.empty(matrix.shape, matrix.dtype)
        copies = np.concatenate(blocks or [matrix], axis=1, out=output)
    else:
        columns = (nw.to_native(column, pass_through=True) for column in table.columns)
        copies = (column.copy() if hasattr(column, "copy") else copy(column) for column in columns)
    return dict(zip(table.names, copies, strict=True))


def read_values(data: Any, name: str) -> Values:
    """Convert `data`, the column `name`, to a Factor or to float64 with NaN for missing values."""
    subject = f"Column {name!r}"
    source = data if isinstance(data, np.ndarray) else nw.from_native(data, series_only=True)
    if isinstance(source, np.ndarray) and source.dtype in ("datetime64[Y]", "datetime64[M]"):
        source = source.astype("datetime64[D]")  # so that a month starts on its first day
    column = read_column(source, subject, parses_dates=False)  # As in R, text is a factor.
    if column.kind == ColumnKind.BOOLEAN or column.values.dtype == bool:
        return Factor(column.values.astype(np.intp), (False, True))
    if column.kind in (ColumnKind.NUMBER, ColumnKind.TIME):
        numbers = np.asarray(column.values, float)
        if np.isinf(numbers).any():
            raise make_infinity_error(subject)
        return numbers + column.origin if column.origin else numbers
    levels = tuple(column.declared_levels or sorted(column.labels, key=_get_collation_key))
    unsorted_factor = Factor(convert_to_labels(column, subject).values, tuple(column.labels))
    return Factor(
        unsorted_factor.remap_codes(levels),
        levels,
        ordered=column.kind == ColumnKind.ORDINAL,
        is_number_text=column.kind == ColumnKind.NUMBER_TEXT,
    )


def convert_booleans_to_numbers(values: Values) -> Values:
    """Return `values` as 0, 1 and NaN if it is a boolean Factor, and otherwise unchanged."""
    if isinstance(values, Factor) and values.is_boolean:
        return np.array([*values.levels, np.nan], float)[values.codes]
    return values


def compute_missing_mask(values: Values) -> np.ndarray:
    """Return a boolean mask of the rows in which `values` has a missing value."""
    if isinstance(values, Factor):
        return values.codes == MISSING_CODE
    return np.isnan(values if values.ndim == 1 else values.sum(axis=1))


def _get_collation_key(level: Any) -> tuple[str, ...]:
    """Return the key that sorts `level` as R does in an English locale: a, A, b, B."""
    text = str(level)
    return text.casefold(), text.swapcase(), text
