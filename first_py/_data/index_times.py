"""The times that ``time="auto"`` takes from an index of dates, periods or durations."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from first_py._data.columns import Column, ColumnKind, read_column
from first_py._data.containers import open_container
from first_py._data.labels import is_time_type
from first_py._data.text import parse_iso_label
from first_py._kernels.sorting import compute_dense_ranks
from first_py._warnings import warn_user

# Rows are in time order if this fraction of the steps between them have one direction. It allows
# for the restarts of stacked series.
_SORTED_STEP_FRACTION = 0.85


def read_index_times(index: Any, *, is_batch: bool) -> Column | None:
    """Return the times in `index`, a pandas index or a stored one; None if it holds no times."""
    if hasattr(index, "asi8"):  # For periods, this avoids an object per row.
        ticks = index.to_timestamp() if hasattr(index, "to_timestamp") else index
        index = ticks.array
    elif index is None or getattr(index, "nlevels", 1) > 1 or _has_numeric_dtype(index):
        return None
    columns = open_container(index, "The index", "index").columns
    if len(columns) != 1 or not isinstance(columns[0], nw.Series):
        return None
    if not any(map(_is_time, columns[0].drop_nulls().head(1).to_list())):
        return None
    try:
        column = read_column(columns[0], "The index", is_batch=is_batch)
    except TypeError:  # Dates among other labels, such as "total", only name the rows.
        return None
    return column if column.kind == ColumnKind.TIME else None


def rank_index_times(times: NDArray, *, should_warn: bool) -> NDArray[np.int64] | None:
    """Return the dense ranks of `times`, or None if they are all equal.

    A row whose time is NaN keeps its position if the rows are in time order, and otherwise is last.
    """
    is_missing = np.isnan(times)
    known_ranks = compute_dense_ranks(times[~is_missing]) if not is_missing.all() else times[:0]
    if not known_ranks.any():
        return None
    if not is_missing.any():
        return known_ranks
    steps = np.sign(np.diff(known_ranks))
    rising_count, falling_count = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if max(rising_count, falling_count) >= _SORTED_STEP_FRACTION * np.count_nonzero(steps):
        # Each such row follows the last dated one, by a fraction of a step.
        rows, known_rows = np.arange(len(times)), np.flatnonzero(~is_missing)
        previous = np.maximum(np.cumsum(~is_missing) - 1, 0)
        offsets = (rows - known_rows[previous]) / len(times)
        direction = 1 if rising_count > falling_count else -1
        return compute_dense_ranks(known_ranks[previous] + direction * offsets)
    if should_warn:
        warn_user(
            "The index of dates has missing values, and the rows are not sorted by it, so those "
            "rows were taken as the latest. Give them dates, or pass time=False if the rows are "
            "independent."
        )
    ranks = np.full(len(times), known_ranks.max() + 1)
    ranks[~is_missing] = known_ranks
    return ranks


def _has_numeric_dtype(index: Any) -> bool:
    return getattr(getattr(index, "dtype", None), "kind", "O") in "biuf"


def _is_time(label: Any) -> bool:
    return is_time_type(type(label)) or parse_iso_label(label) is not None
