"""Detecting a panel that is sorted by a column of times, and whose subjects come and go.

Its rows form no array, so its subjects are found from a key column.
"""

import numpy as np
from numpy.typing import NDArray

from first_py._data.encoding import EncodedColumns
from first_py._data.ranks import replace_by_ranks
from first_py._data.row_structure import compute_means_by_code
from first_py._data.series_keys import find_series_key
from first_py._data.target import RawTarget
from first_py._data.time_order import extract_series, has_many_groups
from first_py._kernels.sorting import compute_dense_ranks

# About this many rows, evenly spaced, reject nearly every column as the time.
_SCREENED_ROW_COUNT = 32
# So many sorted columns are tried, such as a year and a date.
_MAX_TIME_CANDIDATE_COUNT = 3
# The leading pairs of a subject's successive rows on which persistence is measured.
_MAX_PAIR_COUNT = 4096
# A series persists if it has this correlation between those rows, and this z score.
_MIN_CORRELATION, _MIN_Z_SCORE = 0.2, 5


def find_keyed_panel(encoded: EncodedColumns, target: RawTarget) -> dict[str, NDArray] | None:
    """Return the "time" and "series" of each row, if y and a changing column persist in those."""
    values = encoded.values
    for column in find_sorted_columns(values):
        times = compute_dense_ranks(values[column]).astype(np.int64)
        series = find_series_key(values, times)
        if (
            series is not None
            and has_many_groups(np.bincount(series))
            and _has_persistent_column(encoded, target, times, series)
        ):
            return {"time": times, "series": series}
    return None


def find_sorted_columns(values: NDArray) -> list[int]:
    """Return the first few columns of `values`, of shape (columns, rows), that are monotone."""
    screened = values[:, :: max(values.shape[1] // _SCREENED_ROW_COUNT, 1)]
    candidates = np.flatnonzero(_are_sorted(screened))[:_MAX_TIME_CANDIDATE_COUNT]
    return [column for column in candidates.tolist() if _are_sorted(values[[column]])[0]]


def _are_sorted(values: NDArray) -> NDArray[np.bool_]:
    later, earlier = values[:, 1:], values[:, :-1]
    return (later > earlier).any(axis=1) != (later < earlier).any(axis=1)


def _has_persistent_column(
    encoded: EncodedColumns, target: RawTarget, times: NDArray, series: NDArray
) -> bool:
    """Return whether y persists within `series`, as does a column that also changes in them.

    Means by time are removed, so that the axes of a grid do not count. y must persist far more than
    it resembles the next row: in a panel that is sorted by subject, the roles are exchanged.
    """
    order = np.lexsort([times, series])[: _MAX_PAIR_COUNT + 1]
    y = (target.numbers[:1] if target.classes is None else target.classes[None]).astype(np.float64)
    replace_by_ranks(y, np.array([len(times)]))
    columns, is_pair = extract_series(encoded, order, None), np.diff(series[order]) == 0
    is_changing = (np.diff(columns)[:, is_pair] != 0).any(axis=1)
    y = _remove_time_means(y, times)
    columns = _remove_time_means(columns[is_changing], compute_dense_ranks(times[order]))
    correlations = _correlate_successive_rows(np.concatenate([y[:, order], columns]), is_pair)
    (adjacent_correlation,) = _correlate_successive_rows(y, np.diff(times) == 0)
    threshold = max(_MIN_CORRELATION, _MIN_Z_SCORE / max(is_pair.sum(), 1) ** 0.5)
    return bool(
        correlations[0] > max(threshold, 2 * adjacent_correlation)
        and (correlations[1:] > threshold).any()
    )


def _remove_time_means(values: NDArray, times: NDArray) -> NDArray[np.float64]:
    """Subtract the mean at each of `times` from the rows of `values`, and round off what is 0."""
    return np.round(values - compute_means_by_code(values, times)[:, times], 6)


def _correlate_successive_rows(values: NDArray, is_pair: NDArray) -> NDArray[np.float64]:
    earlier, later = values[:, :-1][:, is_pair], values[:, 1:][:, is_pair]
    return np.vecdot(earlier, later) / (np.vecdot(earlier, earlier) + 1e-300)
