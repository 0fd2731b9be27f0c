"""Converting one column of any type to numbers or level codes.

This is the module that knows about column types. Later steps see only a `Column` and its
`ColumnKind`. To support a new type:

1. Add a branch that returns a `Column` of an existing kind. It goes in `_read_series` for a data
   frame dtype, in `_read_array` for a NumPy dtype, or in `_read_objects` for a Python class.
2. If the column is ordered, its values must not depend on the other rows when `is_batch` is true.
   If it is unordered, fill in `Column.labels`. `convert_to_numbers` relies on both.
3. Add a case to tests/data/test_columns.py.

Add a `ColumnKind` only if `encoding.encode_columns` must treat the type differently. Then
`_prediction.schema`, which reads new rows for a model, needs a case for it too.

Throughout, `description` is how error messages refer to the column, such as "Column 'age' of X".
"""

from collections.abc import Sequence
from decimal import Decimal
from enum import IntEnum
from hashlib import blake2b
from numbers import Complex, Integral, Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from first_py._data.labels import (
    MISSING_CODE,
    convert_to_times,
    factorize_labels,
    is_time_type,
    make_nested_error,
)
from first_py._data.levels import (
    LevelDictionary,
    concatenate_levels,
    is_ordered_categorical,
    list_level_orders,
    merge_level_orders,
)
from first_py._data.text import is_date_text, is_numeric_text, parse_iso_label, parse_iso_labels
from first_py._kernels.sorting import compute_dense_ranks

# float64 represents every integer up to this magnitude.
MAX_EXACT_INTEGER = 2**53
# A label's hash has 48 bits, so float64 represents it exactly.
_LABEL_HASH_BYTES = 6


class ColumnKind(IntEnum):
    """The type of a column. Kinds from `BOOLEAN` on are unordered, and stored as level codes."""

    NUMBER = 0  # including booleans without missing values
    TIME = 1  # in seconds
    ORDINAL = 2  # indices into the levels that occur
    BOOLEAN = 3  # with missing values
    LABEL = 4
    NUMBER_TEXT = 5  # labels that may be intended as numbers
    DATE_TEXT = 6  # labels that may be intended as dates, and were not parsed


class Column(NamedTuple):
    """One column, as numbers or level codes.

    Attributes
    ----------
    values
        Numbers that float64 represents exactly, with NaN for missing, or codes with `MISSING_CODE`.
    kind
        How to interpret `values`.
    labels
        The label of each code or ordinal index, in a column of text, objects or categories.
    declared_levels
        The levels that a categorical dtype declares, in its order, including unused ones.
    origin
        The offset subtracted from times and large integers to keep them exact. Dates count from
        1970.
    """

    values: NDArray
    kind: ColumnKind
    labels: Sequence[Any] = ()
    declared_levels: Sequence[Any] = ()
    origin: float = 0.0

    @property
    def is_unordered(self) -> bool:
        """Whether `values` are level codes."""
        return self.kind >= ColumnKind.BOOLEAN

    def is_missing(self) -> NDArray[np.bool_]:
        """Return the mask of missing `values`."""
        return self.values == MISSING_CODE if self.is_unordered else np.isnan(self.values)

    def take_rows(self, row_indices: NDArray[np.intp] | None) -> Column:
        """Return the rows at `row_indices`, or all rows if it is None."""
        return self if row_indices is None else self._replace(values=self.values[row_indices])


class _Request(NamedTuple):
    """The arguments of `read_column`, other than the data."""

    description: str
    as_labels: bool
    is_batch: bool
    parses_dates: bool


def read_column(
    data: Any,
    description: str,
    *,
    as_labels: bool = False,
    is_batch: bool = False,
    parses_dates: bool = True,
) -> Column:
    """Read `data`, a narwhals series or a 1-D array.

    Parameters
    ----------
    as_labels
        Whether each distinct value is an unordered level.
    is_batch
        Whether `data` is one batch of a table. Ordered values then have no `Column.origin`, and
        stay ordered despite `as_labels`, so that they are the same in every batch.
    parses_dates
        Whether a column of ISO 8601 text is read as times.
    """
    request = _Request(description, as_labels, is_batch, parses_dates)
    column = (_read_series if isinstance(data, nw.Series) else _read_array)(data, request)
    return convert_to_labels(column, description) if as_labels and not is_batch else column


def order_labels(column: Column, description: str, *, is_batch: bool) -> Column:
    """Return an unordered `column` as numbers or times, if its labels are such; else unchanged."""
    if column.kind != ColumnKind.LABEL:
        return column
    labels = np.fromiter(column.labels, object, len(column.labels))
    distinct = read_column(labels, description, is_batch=is_batch)
    return column if distinct.kind == ColumnKind.LABEL else _expand_codes(distinct, column.values)


def parse_dates(column: Column, description: str, *, is_batch: bool = False) -> Column:
    """Return a `column` that must hold times as such, even if its text is only placeholders."""
    if not column.is_unordered:
        return column
    if (times := parse_iso_labels(column.labels)) is None:
        raise TypeError(
            f"{description} must hold dates or times, but has text that is not all ISO 8601. "
            "Parse it, for example with pandas.to_datetime and its format."
        )
    return _expand_codes(_read_times(times, is_batch), column.values)


def convert_to_numbers(column: Column, dictionary: LevelDictionary | None = None) -> NDArray:
    """Map each value of a batch's `column` to a number that is the same in every batch and library.

    An ordinal column needs the `dictionary` of its table, unless the batch is the whole table.
    """
    # In both lookup tables, `MISSING_CODE` indexes the final NaN.
    if column.kind == ColumnKind.ORDINAL and dictionary is not None:
        numbers = np.array([*(dictionary.positions.get(x, np.nan) for x in column.labels), np.nan])
        return numbers[np.nan_to_num(column.values, nan=MISSING_CODE).astype(np.intp)]
    if not column.is_unordered:
        return column.values
    labels = (False, True) if column.kind == ColumnKind.BOOLEAN else column.labels
    return np.array([*map(_convert_label, labels), np.nan])[column.values]


def _convert_label(label: Any) -> float:
    """Return the value of a finite number or of ISO 8601 text, and otherwise a hash of `label`."""
    if type(label) is not str and isinstance(label, Real | np.bool_) and abs(float(label)) < np.inf:
        return float(label)
    if (parsed := parse_iso_label(label)) is not None:
        return float(parsed[0]) / 1e6
    digest = blake2b(str(label).encode(errors="replace"), digest_size=_LABEL_HASH_BYTES).digest()
    return int.from_bytes(digest)


def convert_to_labels(column: Column, description: str) -> Column:
    """Return `column` with each distinct value as an unordered level."""
    if column.is_unordered:
        return column._replace(kind=ColumnKind.LABEL)
    if np.isinf(column.values).any():
        raise make_infinity_error(description)
    is_present = ~column.is_missing()
    codes = np.full(len(is_present), MISSING_CODE, np.int32)
    codes[is_present] = compute_dense_ranks(column.values[is_present])
    return Column(codes, ColumnKind.LABEL)


def make_infinity_error(description: str) -> ValueError:
    """Return the error for an infinite value in the column that `description` names."""
    return ValueError(f"{description} holds infinity. Replace it with a finite number or with NaN.")


def make_number_text_error(column: Column, description: str, alternative: str) -> ValueError:
    """Return the error for a `column` of numbers as text. `alternative` reads it as labels."""
    texts = sorted(label for label in column.labels if isinstance(label, str))
    # The first in sorted order and the last: a numeral, and any word among the numerals.
    examples = " and ".join(map(repr, dict.fromkeys(texts[:1] + texts[-1:])))
    return ValueError(
        f"{description} holds numbers as text, or mixed with text"
        f"{f', such as {examples}' if examples else ''}. Convert it to numbers, or {alternative} "
        "if these are labels."
    )


def is_exact_in_float64(values: NDArray) -> bool:
    """Return whether `values` are real numbers that can simply be cast to float64."""
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8 and values.size:
        return int(values.min()) >= -MAX_EXACT_INTEGER and int(values.max()) <= MAX_EXACT_INTEGER
    return values.dtype.kind in "biuf"


def _read_series(series: nw.Series, request: _Request) -> Column:
    """Dispatch on the data frame dtype of `series`."""
    dtype = series.dtype
    if dtype.is_float():
        return _read_array(series.to_numpy(), request)
    if dtype.is_nested():
        raise make_nested_error(request.description)
    if dtype in (nw.Categorical, nw.Enum):
        return _read_categorical(series, request)
    if dtype in (nw.String, nw.Int128, nw.UInt128):
        return _read_objects(series, request)
    if dtype == nw.Decimal and not request.as_labels and not series.implementation.is_pandas():
        # Unlike a direct cast, parsing rounds correctly, as Python does.
        return _read_array(series.cast(nw.String).cast(nw.Float64).to_numpy(), request)
    if (dtype.is_integer() or dtype == nw.Boolean) and series.null_count():
        # With nulls, `to_numpy` would round large integers to floats, and box booleans.
        is_present = ~series.is_null().to_numpy()
        return _insert_missing(_read_array(series.drop_nulls().to_numpy(), request), is_present)
    return _read_array(series.to_numpy(), request)


def _read_categorical(series: nw.Series, request: _Request) -> Column:
    """Read `series` as ordinal if its dtype is ordered, and otherwise as labels."""
    codes, labels = factorize_labels(series, request.description, is_sorted=not request.is_batch)
    orders = list_level_orders(series)
    if not is_ordered_categorical(series):
        return Column(codes, ColumnKind.LABEL, labels, concatenate_levels(orders))
    levels = merge_level_orders(orders, request.description)
    level_index = {level: index for index, level in enumerate(levels)}
    ranks = compute_dense_ranks(np.array([level_index[label] for label in labels], np.int64))
    sorted_labels = sorted(labels, key=level_index.__getitem__)
    return _expand_codes(Column(ranks, ColumnKind.ORDINAL, sorted_labels, levels), codes)


def _read_array(values: NDArray, request: _Request) -> Column:
    """Dispatch on the NumPy dtype of `values`."""
    if isinstance(values, np.ma.MaskedArray):
        is_present = ~np.ma.getmaskarray(values)
        return _insert_missing(_read_array(values.data[is_present], request), is_present)
    if values.ndim > 1 or values.dtype.kind == "V":
        raise make_nested_error(request.description)
    if values.dtype.kind == "c":
        raise _make_complex_error(request.description)
    if values.dtype.kind in "biuf":
        if request.is_batch or is_exact_in_float64(values):
            return Column(values, ColumnKind.NUMBER)
        return _center_integers(values, ColumnKind.NUMBER)
    if values.dtype.kind in "mM":
        return _read_times(values, request.is_batch)
    return _read_objects(values, request)


def _read_objects(data: nw.Series | NDArray, request: _Request) -> Column:
    """Dispatch on the Python classes of all the distinct values in `data`."""
    description, is_batch = request.description, request.is_batch
    codes, labels = factorize_labels(data, description, is_sorted=not is_batch)
    types = set(map(type, labels))
    if request.as_labels or not labels:
        return Column(codes, ColumnKind.LABEL, labels)
    if any(issubclass(cls, tuple | frozenset) for cls in types):
        raise make_nested_error(description)
    if any(issubclass(cls, Complex) and not issubclass(cls, Real) for cls in types):
        raise _make_complex_error(description)
    if all(map(is_time_type, types)):
        return _expand_codes(_read_times(convert_to_times(labels, description), is_batch), codes)
    if types <= {bool, np.bool_}:
        return _expand_codes(Column(np.array(labels), ColumnKind.NUMBER), codes)
    is_numeric = [issubclass(cls, Real | Decimal | np.bool_) for cls in types]
    if all(is_numeric):
        return _expand_codes(_read_number_objects(labels, types, is_batch), codes)
    if any(is_numeric):
        return Column(codes, ColumnKind.NUMBER_TEXT, labels)
    if any(map(is_time_type, types)):
        raise TypeError(f"{description} mixes dates with other values. Convert it to one type.")
    return _read_text(Column(codes, ColumnKind.LABEL, labels), request)


def _read_text(column: Column, request: _Request) -> Column:
    """Return the labels `column` as times, or with the kind that their text suggests."""
    times = parse_iso_labels(column.labels) if request.parses_dates else None
    if times is not None and not np.isnat(times).all():
        return _expand_codes(_read_times(times, request.is_batch), column.values)
    if is_date_text(column.labels):
        return column._replace(kind=ColumnKind.DATE_TEXT)
    if is_numeric_text(column.labels):
        return column._replace(kind=ColumnKind.NUMBER_TEXT)
    return column


def _read_number_objects(numbers: list[Any], types: set[type], is_batch: bool) -> Column:
    """Convert Python `numbers`, whose classes are `types`, to float64."""
    if not is_batch and all(issubclass(cls, Integral) for cls in types):
        integers = np.array([int(number) for number in numbers], object)
        if max(integers.max(), -integers.min()) > MAX_EXACT_INTEGER:
            return _center_integers(integers, ColumnKind.NUMBER)
    return Column(np.array(numbers, np.float64), ColumnKind.NUMBER)


def _read_times(times: NDArray, is_batch: bool) -> Column:
    """Convert datetime64 or timedelta64 `times` to seconds."""
    is_present = ~np.isnat(times)
    if is_batch:
        microseconds = times.astype(f"{times.dtype.kind}8[us]", copy=False).view(np.int64)
        return Column(np.where(is_present, microseconds / 1e6, np.nan), ColumnKind.TIME)
    unit, unit_count = np.datetime_data(times.dtype)
    tick = np.timedelta64(unit_count, unit)  # type: ignore[call-overload]
    if unit in ("Y", "M"):  # These have no fixed length in seconds, so NumPy uses the mean length.
        tick = tick.astype("timedelta64[s]")
    ticks_per_second = np.timedelta64(1, "s") / tick
    ticks = times[is_present].astype(np.int64)
    return _insert_missing(_center_integers(ticks, ColumnKind.TIME, ticks_per_second), is_present)


def _center_integers(integers: NDArray, kind: ColumnKind, divisor: float = 1.0) -> Column:
    """Return ``integers / divisor`` as offsets from the median distinct value.

    Order and ties are preserved for integers of any size.
    """
    distinct, codes = np.unique(integers, return_inverse=True)
    if not len(distinct):
        return Column(np.empty(0), kind)
    middle = len(distinct) // 2
    # An integer origin stays exact, so that two columns can be brought to one origin.
    origin = int(distinct[middle]) if kind == ColumnKind.NUMBER else int(distinct[middle]) / divisor
    if distinct.dtype != object:
        distinct = distinct.astype(np.uint64)  # Modular subtraction then gives exact differences.
    below = _separate_ties((distinct[middle] - distinct[middle::-1]).astype(np.float64) / divisor)
    above = _separate_ties((distinct[middle:] - distinct[middle]).astype(np.float64) / divisor)
    return Column(np.concatenate([-below[:0:-1], above])[codes], kind, origin=origin)


def _separate_ties(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Make sorted, non-negative `values` strictly increasing, by moving ties to the next floats."""
    offsets = np.arange(len(values))
    return (np.maximum.accumulate(values.view(np.int64) - offsets) + offsets).view(np.float64)


def _expand_codes(distinct: Column, codes: NDArray[np.int32]) -> Column:
    """Return the column whose rows are the entries of `distinct` at `codes`."""
    is_present = codes != MISSING_CODE
    return _insert_missing(distinct._replace(values=distinct.values[codes[is_present]]), is_present)


def _insert_missing(column: Column, is_present: NDArray[np.bool_]) -> Column:
    """Scatter `column` to the rows in the mask `is_present`, and mark the others as missing."""
    if is_present.all():
        return column
    kind = ColumnKind.BOOLEAN if column.values.dtype == bool else column.kind
    if kind >= ColumnKind.BOOLEAN:
        values: NDArray = np.full(len(is_present), MISSING_CODE, np.int32)
    else:
        values = np.full(len(is_present), np.nan, np.result_type(column.values, np.float32))
    values[is_present] = column.values
    return column._replace(values=values, kind=kind)


def _make_complex_error(description: str) -> TypeError:
    return TypeError(
        f"{description} holds complex numbers. Pass the real and imaginary parts as two columns."
    )
