"""Detecting a row order that a design of experiments, or a sort by several columns, produces.

Its columns are autocorrelated, as those of a time series are. But they change on a schedule,
whereas a price or a regime changes at irregular times.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# In a design, more than this fraction of the rows differ from the previous row.
_DESIGN_NEW_ROW_FRACTION = 0.85
# More than this fraction of its columns are sorted, scheduled or balanced.
_DESIGN_COLUMN_FRACTION = 0.85
# In a piecewise constant column, less than this fraction of values differ from both previous ones.
_MAX_NEW_VALUE_FRACTION = 2 / 3
# A series forms runs if it changes at less than this multiple of the rate in shuffled rows.
MAX_RUN_CHANGE_RATIO = 0.5
# Changes are periodic if the time that several of them take has at most this fraction of the
# variance that independent changes would give it. Morris trajectories have about 0.1.
_MAX_PERIODIC_VARIANCE_RATIO = 0.25
# That time spans up to this many changes, a multiple of those in any common design's period, and
# at most this fraction of them.
_MAX_SPANNED_CHANGE_COUNT, _MAX_SPANNED_FRACTION = 12, 0.25
# Levels wander if they are correlated across one change, and across more than a design makes in a
# block, and if their steps often reverse, unlike a sweep's. An odd lag ignores alternating values.
_MEMORY_LAG, _MIN_MEMORY_CORRELATION, _MIN_MEMORY_Z_SCORE = 5, 0.3, 2.5
_MIN_REVERSAL_FRACTION = 0.25
# A column is sorted within the runs of slower ones if this fraction of its changes there agree.
_MIN_NESTED_STEP_FRACTION = 0.9
# The counts of a design's replicates have a smaller coefficient of variation. Random stays have 1.
_MAX_REPLICATE_VARIATION = 0.5
# With fewer levels, too few others would be left to show a direction.
_MIN_INTERRUPTED_LEVEL_COUNT = 5
# Balance is tested on the means of this many blocks of rows, so a table needs as many rows.
BALANCE_BLOCK_COUNT = 20
# In a balanced column, their variance is at most this fraction of that for random rows.
_MAX_BALANCED_VARIANCE_RATIO = 0.85
# The sizes of orthogonal arrays. Calendar columns are fewer, or have more levels or rows.
_MAX_ARRAY_ROW_COUNT, _MIN_ARRAY_COLUMN_COUNT, _MAX_ARRAY_LEVEL_COUNT = 256, 3, 5


class LeadingRows(NamedTuple):
    """Some columns of a table in its first rows.

    Attributes
    ----------
    values, series
        Shape (columns, rows): as encoded, and as centered numbers.
    is_sort_key, is_unordered
        Shape (columns,).
    """

    values: NDArray[np.floating]
    series: NDArray[np.float64]
    is_sort_key: NDArray[np.bool_]
    is_unordered: NDArray[np.bool_]


def is_design_order(rows: LeadingRows, column_count: int, *, may_have_schedule: bool) -> bool:
    """Return whether nearly all columns of `rows` are sorted, change on a schedule or are balanced.

    Grids and one-at-a-time designs keep a column constant over most steps. Quasi-random points
    balance every block of rows far better than random points. `column_count` is that of the table.
    """
    values, series, is_sort_key, is_unordered = rows
    is_change = values[:, 1:] != values[:, :-1]
    is_new_row = is_change.any(axis=0)
    run_lengths = _measure_runs(is_new_row)
    if 2 < len(run_lengths) < BALANCE_BLOCK_COUNT and np.ptp(run_lengths[:-1]) == 0:
        return True  # A few design points were each run equally often.
    if is_new_row.mean() <= _DESIGN_NEW_ROW_FRACTION:
        return False
    is_new_value = (np.diff(series) != 0)[:, 1:] & (series[:, 2:] != series[:, :-2])
    is_piecewise_constant = is_new_value.mean(axis=1) < _MAX_NEW_VALUE_FRACTION
    is_designed = is_sort_key | (_is_balanced(series) & _is_balanced(np.abs(series)))
    if np.mean(is_designed | is_piecewise_constant) <= _DESIGN_COLUMN_FRACTION:
        return False
    # A block of Saltelli's design changes every column, as do two of Morris's trajectories.
    change_counts, max_block_length = is_change.sum(axis=1), 2 * (column_count + 1)
    for column in np.flatnonzero(is_piecewise_constant & ~is_designed):
        (times,) = is_change[column].nonzero()
        is_outer_change = is_change[change_counts < change_counts[column]].any(axis=0)
        ordered = _number_by_appearance(values[column]) if is_unordered[column] else series[column]
        steps = np.diff(_fill_gaps(ordered))
        is_designed[column] = _has_one_direction(steps[(steps != 0) & ~is_outer_change])
        if may_have_schedule and (
            _is_periodic(times)
            or np.diff(times).max() <= max_block_length
            or not _is_persistent(values[column])
        ):
            is_designed[column] |= not _has_long_memory(series[column, times])
    return bool(is_designed.mean() > _DESIGN_COLUMN_FRACTION)


def has_irregular_runs(set_indices: NDArray) -> bool:
    """Return whether adjacent rows with equal `set_indices` form runs of very unequal lengths.

    A design repeats its points about equally often, and a series stays for a random time.
    """
    lengths = _measure_runs(np.diff(set_indices) != 0)
    return bool(lengths.std() > _MAX_REPLICATE_VARIATION * lengths.mean())


def is_orthogonal_array(values: NDArray) -> bool:
    """Return whether `values` has few rows, and columns whose few levels are equally frequent."""
    if values.shape[1] > _MAX_ARRAY_ROW_COUNT or len(values) < _MIN_ARRAY_COLUMN_COUNT:
        return False
    level_counts = (np.unique_counts(column).counts for column in values)
    return all(
        len(counts) <= _MAX_ARRAY_LEVEL_COUNT and np.ptp(counts) == 0 for counts in level_counts
    )


def _measure_runs(is_change: NDArray[np.bool_]) -> NDArray[np.intp]:
    return np.diff(np.flatnonzero(is_change), prepend=-1, append=len(is_change))


def _is_persistent(values: NDArray) -> bool:
    """Return whether `values` stay constant for longer than their few levels would by chance."""
    frequencies = np.unique_counts(values).counts / len(values)
    change_rate = np.mean(values[1:] != values[:-1])
    return bool(change_rate < MAX_RUN_CHANGE_RATIO * (1 - frequencies @ frequencies))


def _has_long_memory(levels: NDArray) -> bool:
    """Return whether the successive `levels` of a column wander, as those of no design do."""
    if len(levels) <= _MEMORY_LAG:
        return False
    levels, steps = levels - levels.mean(), np.diff(levels)
    threshold = max(_MIN_MEMORY_CORRELATION, _MIN_MEMORY_Z_SCORE / len(levels) ** 0.5)
    covariance = min(levels[lag:] @ levels[:-lag] for lag in (1, _MEMORY_LAG))
    is_correlated = covariance > threshold * (levels @ levels)
    return bool(is_correlated and np.mean(steps[1:] * steps[:-1] < 0) > _MIN_REVERSAL_FRACTION)


def _is_periodic(times: NDArray[np.intp]) -> bool:
    """Return whether the `times` of some changes are far more regular than independent ones."""
    if len(times) < 3 or np.gcd.reduce(np.diff(times)) > 1:
        return True
    count = int(np.clip(_MAX_SPANNED_FRACTION * len(times), 1, _MAX_SPANNED_CHANGE_COUNT))
    mean_gap = np.ptp(times) / (len(times) - 1)
    # Independent changes have geometric gaps.
    null_variance = count * mean_gap * (mean_gap - 1)
    spans = times[count:] - times[:-count]
    return bool(spans.var() <= _MAX_PERIODIC_VARIANCE_RATIO * null_variance)


def _fill_gaps(values: NDArray) -> NDArray:
    """Fill forward over a value that interrupts the runs of the others, as a missing one does."""
    levels, run_counts = np.unique_counts(values[np.append(True, values[1:] != values[:-1])])
    if len(levels) < _MIN_INTERRUPTED_LEVEL_COUNT or run_counts.max() <= np.median(run_counts):
        return values
    is_present = values != levels[run_counts.argmax()]
    return values[np.maximum.accumulate(np.arange(len(values)) * is_present)]


def _has_one_direction(steps: NDArray) -> bool:
    """Return whether nearly all of the nonzero `steps` have one sign."""
    rise_count = np.count_nonzero(steps > 0)
    return bool(max(rise_count, len(steps) - rise_count) >= _MIN_NESTED_STEP_FRACTION * len(steps))


def _number_by_appearance(codes: NDArray) -> NDArray[np.intp]:
    """Replace each of `codes` by the index of its first occurrence."""
    _, first_rows, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return first_rows[inverse]


def _is_balanced(series: NDArray) -> NDArray[np.bool_]:
    """Return which `series` have block means that vary less than those of random rows."""
    block_size = series.shape[1] // BALANCE_BLOCK_COUNT
    shape = len(series), BALANCE_BLOCK_COUNT, block_size
    means = series[:, : block_size * BALANCE_BLOCK_COUNT].reshape(shape).mean(axis=2)
    return means.var(axis=1) * block_size <= _MAX_BALANCED_VARIANCE_RATIO * series.var(axis=1)
