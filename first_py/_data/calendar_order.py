"""Detecting a time series whose columns are only a calendar, and so look like a sorted grid.

Then y decides, since its noise carries over from row to row, and that of a grid does not. Where
rows repeat a cell of the calendar, their pure error shows it. Otherwise the steps of y do, between
the changes of slow columns, unless they repeat their pattern in the cycles of a fast column.
"""

import numpy as np
from numpy.typing import NDArray

from first_py._data.design_order import LeadingRows
from first_py._data.hashing import hash_rows
from first_py._data.ranks import replace_by_ranks
from first_py._data.seasons import compute_autocorrelations, find_season_length
from first_py._kernels.sorting import compute_dense_ranks

# A slow column changes in less than this fraction of the rows.
_MAX_SLOW_CHANGE_FRACTION = 1 / 3
# In a cyclic column, a value determines the next in this fraction of the rows, and each of at least
# so many values recurs so many times.
_MIN_CYCLIC_FRACTION, _MIN_CYCLE_LENGTH, _MIN_CYCLE_COUNT = 0.85, 4, 4
# The variogram of y at lag 3 exceeds that at lag 1 by this fraction over √rows: 3 standard errors.
_MIN_SCALED_GROWTH = 9
# The steps of y correlate less than this with those of any earlier cycle.
_MAX_CYCLE_CORRELATION = 0.3
# Noise rises, and falls, in more than this fraction of the rows.
_MIN_MOVE_FRACTION = 0.25
# Pure error is tested if it has this fraction of the degrees of freedom.
_MIN_REPLICATED_FRACTION = 0.5
# Its autocorrelation must exceed this, and have this z score.
_MIN_ERROR_CORRELATION, _MIN_ERROR_Z_SCORE = 0.1, 4
# It is sorted if it has this correlation with the position in its cell.
_MAX_SORT_CORRELATION = 0.4
# A step below this fraction of the largest y is no change.
_ROUNDING_ERROR = 1e-12


def is_calendar_series(rows: LeadingRows, is_autocorrelated: NDArray, y: NDArray) -> bool:
    """Return whether `y` is a series beside the columns of `rows`, which are slow or cyclic.

    Columns that are not in `is_autocorrelated` may be anything.
    """
    is_change = rows.values[:, 1:] != rows.values[:, :-1]
    is_slow = is_change.mean(axis=1) < _MAX_SLOW_CHANGE_FRACTION
    is_counter = ~is_slow & (rows.is_sort_key | rows.is_unordered)
    if (is_autocorrelated & ~is_slow & ~is_counter).any():
        return False
    cycles = list(filter(_is_cyclic, map(compute_dense_ranks, rows.values[is_counter])))
    if not cycles:
        return False
    steps = np.diff(y / (np.abs(y).max() + 1e-300))
    is_boundary = is_change[is_slow & is_autocorrelated].any(axis=0)
    # y is constant or sorted between the boundaries, unless it often moves in both directions.
    move_counts = [np.sum((sign * steps > _ROUNDING_ERROR) & ~is_boundary) for sign in (1, -1)]
    if min(move_counts) <= _MIN_MOVE_FRACTION * np.sum(~is_boundary):
        return False
    for codes in cycles:
        steps -= (np.bincount(codes[1:], steps) / np.bincount(codes[1:]).clip(1))[codes[1:]]
    is_inner = ~(is_boundary[:-2] | is_boundary[1:-1] | is_boundary[2:])
    if not is_inner.any():
        return False
    # Medians ignore the few jumps of a threshold, or of a sort by y.
    at_lag_1 = np.median(steps[~is_boundary] ** 2)
    at_lag_3 = np.median((steps[:-2] + steps[1:-1] + steps[2:])[is_inner] ** 2)
    growth = _MIN_SCALED_GROWTH / is_inner.sum() ** 0.5
    if at_lag_1 <= _ROUNDING_ERROR**2 or at_lag_3 <= (1 + growth) * at_lag_1:
        return False
    correlations = np.abs(compute_autocorrelations(steps[None])[0])
    lengths = (codes.max() + 1 for codes in cycles)
    return all(correlations[length::length].max() < _MAX_CYCLE_CORRELATION for length in lengths)


def has_serial_pure_error(values: NDArray, y: NDArray) -> bool:
    """Return whether `y` is autocorrelated about its means in the cells of the columns `values`.

    That needs no model, and no function of those columns can cause it. `values` has the shape
    (columns, rows).
    """
    cells = compute_dense_ranks(hash_rows(values, np.arange(len(values))))
    sizes = np.bincount(cells)
    if (dof := len(y) - len(sizes)) < _MIN_REPLICATED_FRACTION * len(y):
        return False
    ranks = y[None].astype(np.float64)
    replace_by_ranks(ranks, np.array([len(y)]))
    errors = ranks[0] - (np.bincount(cells, ranks[0]) / sizes)[cells]
    if errors @ errors <= _ROUNDING_ERROR * np.vdot(ranks, ranks):
        return False
    # Errors that rise, or fall, through every cell come from a sort by y.
    rows = np.arange(len(y))
    offsets = compute_dense_ranks(cells * len(y) + rows).astype(np.float64)
    offsets = (offsets - (np.bincount(cells, offsets) / sizes)[cells]) / sizes[cells]
    if (offsets @ errors) ** 2 > _MAX_SORT_CORRELATION**2 * (offsets @ offsets) * (errors @ errors):
        return False
    threshold = max(_MIN_ERROR_CORRELATION, _MIN_ERROR_Z_SCORE / dof**0.5)
    if errors[1:] @ errors[:-1] > threshold * (errors @ errors):
        return True
    # Adjacent replicates may share the seeds of a simulator, which is no season.
    is_interleaved = np.mean(cells[1:] != cells[:-1]) > 1 / 2
    return bool(is_interleaved and find_season_length(errors[None]))


def _is_cyclic(codes: NDArray) -> bool:
    """Return whether `codes` repeat one sequence, as the days of the week or of the month do."""
    length = int(codes.max()) + 1
    if not _MIN_CYCLE_LENGTH <= length <= len(codes) // _MIN_CYCLE_COUNT:
        return False
    counts = np.bincount(codes[:-1] * length + codes[1:], minlength=length**2)
    return bool(counts.reshape(length, -1).max(axis=1).sum() > _MIN_CYCLIC_FRACTION * len(codes))
