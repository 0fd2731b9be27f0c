"""Factorizing Python objects as integer codes, and converting labels that are times."""

import sys
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

MISSING_CODE = -1
_TIME_TYPES = (date, time, timedelta, np.datetime64, np.timedelta64)


def factorize_labels(
    data: nw.Series | NDArray, description: str, *, is_sorted: bool = True
) -> tuple[NDArray[np.int32], list[Any]]:
    """Return the code of each row of `data`, and the label of each code.

    Every kind of null has `MISSING_CODE`. `description` names the column in error messages.
    Unless `is_sorted`, the codes may depend on the order of the rows.
    """
    try:
        items, item_indices = _convert_to_objects(data)
        code_by_label = dict.fromkeys(items, MISSING_CODE)
    except TypeError:
        raise make_nested_error(description) from None
    labels = [label for label in code_by_label if type(label) is str or not _is_null(label)]
    # Codes break the last ties in the canonical row order, so they must not depend on the input
    # order. Labels that are all unique break no ties, and are the slowest to sort.
    if is_sorted and len(labels) < len(data):
        try:
            labels.sort()
        except TypeError:
            labels.sort(key=repr)
    code_by_label.update(zip(labels, range(len(labels)), strict=True))
    item_codes = np.fromiter(map(code_by_label.__getitem__, items), np.int32, len(items))
    return item_codes[item_indices], labels


def compact_codes(codes: NDArray[np.int32]) -> tuple[NDArray[np.int32], int]:
    """Renumber `codes` consecutively from 0, and count the levels. `MISSING_CODE` is a level."""
    shifted = codes - MISSING_CODE
    new_codes = np.cumsum(np.bincount(shifted) > 0, dtype=np.int32) - 1
    return new_codes[shifted], int(new_codes[-1]) + 1


def make_nested_error(description: str) -> TypeError:
    """Return the error for lists, tuples or records in the column that `description` names."""
    return TypeError(f"{description} holds nested values. Split them into separate columns.")


def is_time_type(cls: type) -> bool:
    """Return whether `cls` is a date, a time, a duration or a pandas Period."""
    return issubclass(cls, _TIME_TYPES) or hasattr(cls, "start_time")


def convert_to_times(labels: Sequence[Any], description: str) -> NDArray:
    """Convert `labels` to a datetime64 or timedelta64 array, in UTC if they have time zones."""
    times = [_convert_to_time(label) for label in labels]
    types = {
        (type(converted), getattr(label, "tzinfo", None) is None)
        for converted, label in zip(times, labels, strict=True)
    }
    if len(types) > 1:
        raise TypeError(
            f"{description} mixes dates with durations, or times with and without a zone. "
            "Convert it to one type."
        )
    return np.array(times)


def _convert_to_objects(data: nw.Series | NDArray) -> tuple[list[Any], NDArray[np.intp] | slice]:
    """Return a list of Python objects, and the index into it of each row of `data`."""
    if isinstance(data, np.ndarray):
        return data.tolist(), slice(None)
    # Each library finds the distinct values much faster than it creates an object per row.
    if data.implementation.is_pandas():
        item_indices, distinct = data.to_native().factorize()
        distinct = distinct.tolist()
    elif data.dtype not in (nw.String, nw.Categorical, nw.Enum) or data.null_count() == len(data):
        return data.to_list(), slice(None)
    elif data.implementation.is_polars():
        text = data.to_native().cast(str)
        labels = text.unique(maintain_order=True).drop_nulls()
        codes = text.cast(sys.modules["polars"].Enum(labels)).to_physical().cast(int)
        item_indices, distinct = codes.fill_null(-1).to_numpy(), labels.to_list()
    else:
        encoded = data.to_native().dictionary_encode().unify_dictionaries()
        indices = [chunk.indices.cast("int32").fill_null(-1).to_numpy() for chunk in encoded.chunks]
        item_indices, distinct = np.concatenate(indices), encoded.chunk(0).dictionary.to_pylist()
    # A null has the index -1, and an Arrow dictionary lists its unused levels too.
    items = np.fromiter([*distinct, None], object)
    is_unused = np.ones(len(items), bool)
    is_unused[item_indices] = False
    items[is_unused] = None
    return items.tolist(), item_indices


def _convert_to_time(label: Any) -> np.datetime64 | np.timedelta64:
    """Convert `label` to a NumPy scalar. A time of day becomes the duration since midnight."""
    label = getattr(label, "start_time", label)
    if hasattr(label, "to_numpy"):  # pandas scalars have nanoseconds, which NumPy would drop.
        return label.to_numpy()
    if isinstance(label, time):
        label = datetime.combine(date.min, label, tzinfo=None) - datetime.min
    if isinstance(label, timedelta | np.timedelta64):
        return np.timedelta64(label)
    if isinstance(label, datetime) and label.tzinfo is not None:
        label = label.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(label)


def _is_null(label: Any) -> bool:
    if isinstance(label, Number | Decimal | np.datetime64):
        return bool(label != label)
    # Comparing type names avoids importing pandas.
    return label is None or type(label).__name__ in ("NAType", "NaTType")
