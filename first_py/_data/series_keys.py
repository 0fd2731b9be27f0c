"""Finding the column that tells the series of a panel apart, when only times are given."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.row_structure import has_repeated_codes
from first_py._kernels.sorting import compute_dense_ranks

# The rows of two adjacent times must share this fraction of a key's values. A sample shares few.
_MIN_SHARED_FRACTION = 0.1
# The candidates that are checked on all rows, and the rows of one time that screen them.
_MAX_CANDIDATE_COUNT, _MAX_SCREENED_ROW_COUNT = 4, 4096
# A key repeats a value within a time at most this fraction as often as chance would, which must be
# at least this often.
_MAX_COLLISION_RATIO, _MIN_EXPECTED_COLLISION_COUNT = 0.05, 10
# The same for a key whose subjects have up to about three records at a time. It must fall short of
# chance by this z score.
_MAX_REPEATED_COLLISION_RATIO, _MIN_Z_SCORE = 0.7, 4


class _Key(NamedTuple):
    """A column's codes, and the observed and expected pairs of rows with one code and time."""

    codes: NDArray[np.integer]
    collision_count: float
    expected_count: float


def find_series_key(values: NDArray, times: NDArray[np.int64]) -> NDArray[np.integer] | None:
    """Return the codes of a column whose values recur across `times`, but rarely within one.

    `values` has shape (columns, rows), and `times` holds dense ranks. Of several columns that
    hardly ever repeat within a time, the one with the fewest values is taken.
    """
    counts = np.bincount(times)
    if len(counts) < 2 or not has_repeated_codes(len(counts), len(times)):
        return None
    time = int(np.minimum(counts[1:], counts[:-1]).argmax())
    earlier, later = (np.flatnonzero(times == t) for t in (time, time + 1))
    screened = np.sort(values[:, earlier[:_MAX_SCREENED_ROW_COUNT]])
    # Missing values are infinite, and are no repeated key.
    is_tied = (screened[:, 1:] == screened[:, :-1]) & np.isfinite(screened[:, 1:])
    tie_fractions = np.count_nonzero(is_tied, axis=1) / screened.shape[1]
    # With equal counts, a row's position within its time is a better guess than an inexact key.
    may_be_inexact = bool(np.ptp(counts))
    max_fraction = _MAX_REPEATED_COLLISION_RATIO if may_be_inexact else _MAX_COLLISION_RATIO
    candidates = [
        column
        for column in np.flatnonzero(tie_fractions <= max_fraction)
        if np.isin(screened[column], values[column, later]).mean() >= _MIN_SHARED_FRACTION
    ]
    candidates.sort(key=lambda column: max(tie_fractions[column], _MAX_COLLISION_RATIO))
    ranks = map(compute_dense_ranks, values[candidates[:_MAX_CANDIDATE_COUNT]])
    keys = [
        _count_collisions(codes, times)
        for codes in ranks
        if has_repeated_codes(int(codes.max()) + 1, len(codes))
    ]
    best = min(filter(_is_exact, keys), key=lambda key: key.codes.max(), default=None)
    if best is None and may_be_inexact:
        best = min(
            filter(_has_few_collisions, keys),
            key=lambda key: key.collision_count / key.expected_count,
            default=None,
        )
    return None if best is None else best.codes


def _is_exact(key: _Key) -> bool:
    """Return whether `key` hardly ever repeats within a time, although chance would."""
    max_count = _MAX_COLLISION_RATIO * min(key.expected_count, len(key.codes))
    return key.expected_count >= _MIN_EXPECTED_COLLISION_COUNT and key.collision_count <= max_count


def _has_few_collisions(key: _Key) -> bool:
    """Return whether `key` repeats within a time significantly less often than by chance."""
    expected = key.expected_count
    return key.collision_count < min(
        _MAX_REPEATED_COLLISION_RATIO * expected, expected - _MIN_Z_SCORE * expected**0.5
    )


def _count_collisions(codes: NDArray[np.integer], times: NDArray[np.int64]) -> _Key:
    frequencies, counts = np.bincount(codes) / len(codes), np.bincount(times)
    cell_counts = np.bincount(compute_dense_ranks(times * len(frequencies) + codes))
    expected_count = (frequencies @ frequencies) * (counts @ (counts - 1)) / 2
    return _Key(codes, float(cell_counts @ (cell_counts - 1) / 2), float(expected_count))
