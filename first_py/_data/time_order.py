"""Detecting whether the input row order could be a time order.

Serial correlation invalidates a test only if both the residuals and a column have it. This module
tests the columns, and rules out orders that result from sorting or from a design of experiments.
The default method tests the residuals.

Throughout, `series` has shape (columns, rows) and is centered.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from first_py._data.calendar_order import has_serial_pure_error, is_calendar_series
from first_py._data.design_order import (
    BALANCE_BLOCK_COUNT,
    LeadingRows,
    is_design_order,
    is_orthogonal_array,
)
from first_py._data.encoding import EncodedColumns
from first_py._data.fourier_design import is_fourier_design
from first_py._data.seasons import find_season_length
from first_py._data.target import RawTarget
from first_py._data.target_runs import are_class_numbers
from first_py._data.trends import Trends

# Enough rows to detect a correlation of 0.1, and enough columns to include one that has it.
_MAX_TESTED_ROWS = 2048
_MAX_TESTED_COLUMNS = 128
# The family-wise level of the autocorrelation tests. A false positive costs only time or power.
_AUTOCORRELATION_ALPHA = 1e-3
# The Bonferroni correction counts two lags and two tails.
_TESTS_PER_COLUMN = 4
# The sandwich variance of an autocovariance applies once it is this many times the usual one.
_SANDWICH_VARIANCE_RATIO = 4
# A difference of variances below this fraction of the sum of squares is rounding error.
_VARIOGRAM_TOLERANCE = 1e-9
# This many groups are enough to estimate a cluster-robust variance.
_MIN_GROUP_COUNT = 20

# Stacked series restart time in less than this fraction of the rows.
_MAX_RESTART_FRACTION = 1 - 0.85
# A monotone y that changes in less than this fraction of the rows has been sorted.
_MIN_RUNNING_TOTAL_CHANGE_FRACTION = 0.85
# A y with fewer changes consists of stacked blocks, such as one per class.
_STACKED_TARGET_CHANGE_COUNT = 40
# A sort of y within cells of X must show in this many changes of y, and in this fraction of them.
_MIN_WITHIN_CELL_CHANGES = 4
_MIN_WITHIN_CELL_FRACTION = 0.25
# In a sort key, more than this fraction of the steps have one direction.
_SORTED_STEP_FRACTION = 0.85
# Its other steps start a new block, so they are at least this many times as large on average.
_MIN_RESET_STEP_RATIO = 4


def compute_variogram_ratios(series: NDArray) -> NDArray[np.float64]:
    """Return the variogram of each of `series` at lag 3, over that at lag 1.

    That is 1 for independent rows about a slow trend, and 3 for a random walk.
    """
    at_lag_1, at_lag_3 = _compute_variograms(series)
    return at_lag_3 / (at_lag_1 + np.finfo(at_lag_1.dtype).tiny)


def _compute_variograms(series: NDArray) -> list[NDArray[np.float64]]:
    return [np.var(series[:, lag:] - series[:, :-lag], axis=1) for lag in (1, 3)]


def has_many_groups(group_sizes: NDArray) -> bool:
    """Return whether the effective number of groups of `group_sizes` allows cluster-robust tests.

    Groups of unequal sizes count as fewer.
    """
    return bool(group_sizes.sum() ** 2.0 >= _MIN_GROUP_COUNT * np.sum(group_sizes**2.0))


def assign_series_indices(times: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the series of each row of a panel, from `times` in the input order.

    Series are either stacked, so that time restarts, or interleaved in the same order at each time.
    """
    order = np.argsort(times, kind="stable")
    index_within_time = np.empty_like(order)
    index_within_time[order] = np.arange(len(order)) - np.searchsorted(times[order], times[order])
    is_restart = np.diff(times, prepend=times[0] - 1) <= 0
    is_stacked = index_within_time.mean() >= 1 / 2 and is_restart.mean() < _MAX_RESTART_FRACTION
    return np.cumsum(is_restart) if is_stacked else index_within_time


def sort_into_sequence(
    row_count: int, groups: NDArray | None, times: NDArray[np.int64] | None = None
) -> NDArray[np.int64]:
    """Return the permutation that sorts rows by series, and then by `times` or the input order."""
    if times is not None:
        return np.lexsort([times, assign_series_indices(times) if groups is None else groups])
    return np.arange(row_count) if groups is None else np.argsort(groups, kind="stable")


def is_time_order_plausible(
    encoded: EncodedColumns,
    target: RawTarget,
    groups: NDArray | None,
    trends: Trends,
    *,
    may_have_schedule: bool = True,
) -> bool:
    """Return whether a column of `encoded` is autocorrelated within `groups`.

    Autocorrelation does not count if a design, or a sort by `target` or a column, explains it,
    unless `target` shows that the columns are a calendar.
    Without `may_have_schedule`, the only design that counts is a sorted grid.
    """
    row_count = encoded.values.shape[1]
    if row_count < BALANCE_BLOCK_COUNT or not len(encoded.values):
        return False
    if groups is not None and has_many_groups(np.bincount(groups)):
        return False  # Cluster-robust tests then allow for any dependence within groups.
    if trends.has_distinct_walks:
        return True  # Their ranks would pass for sort keys below.
    order = sort_into_sequence(row_count, groups)
    row_samples = _select_row_samples(order)
    samples = [extract_series(encoded, rows, groups) for rows in row_samples]
    y = target.numbers[0] if target.classes is None else target.classes
    leading_y = y[row_samples[0]].astype(np.float64)
    autocorrelated_masks = [_has_autocorrelation(series) for series in samples]
    is_seasonal = np.zeros(len(samples[0]), bool)
    if season_length := find_season_length(leading_y[None]):
        is_seasonal = _has_seasonal_autocorrelation(samples[0], season_length)
    if not (is_seasonal.any() or np.any(autocorrelated_masks)):
        return False

    if is_fourier_design(encoded.values) or is_orthogonal_array(encoded.values):
        return False

    y_steps = np.diff(y[order])
    change_count = np.count_nonzero(y_steps)
    y_values = np.unique(y)
    has_classes = target.classes is not None or are_class_numbers(y_values)
    is_sorted_by_class = has_classes and change_count < len(y_values) < row_count
    is_monotone = is_sorted_by_class or is_sort_key(y_steps[None])[0]
    # A monotone y may be a running total, unless it has the ties of a sorted y.
    if is_monotone and change_count < _MIN_RUNNING_TOTAL_CHANGE_FRACTION * len(y_steps):
        return False
    if _is_sorted_within_cells(encoded, order, y_steps):
        return False

    key_masks = [is_sort_key(np.diff(series)) for series in samples]
    is_unordered = encoded.metadata["level_count"][_get_tested_columns(encoded)] > 0
    leading_values = _take_tested_columns(encoded, row_samples[0])
    leading_rows = LeadingRows(leading_values, samples[0], key_masks[0], is_unordered)
    if not is_monotone and (
        has_serial_pure_error(leading_values[autocorrelated_masks[0] | is_seasonal], leading_y)
        or is_calendar_series(leading_rows, autocorrelated_masks[0], leading_y)
    ):
        return True
    if is_design_order(leading_rows, len(encoded.values), may_have_schedule=may_have_schedule):
        return False
    if (is_seasonal & ~key_masks[0]).any():
        return True
    # Stacked classes, or a sort, give a slow trend to every related column.
    is_stacked = change_count < _STACKED_TARGET_CHANGE_COUNT
    has_trend = is_monotone or is_stacked or any(is_key.any() for is_key in key_masks)
    is_dependent = _has_detrended_autocorrelation if has_trend else _has_autocorrelation
    return any(
        (is_dependent(series) & ~is_key).any()
        for series, is_key in zip(samples, key_masks, strict=True)
    )


def has_serial_replicates(encoded: EncodedColumns, target: RawTarget) -> bool:
    """Return whether rows that repeat the autocorrelated columns have autocorrelated noise."""
    rows = np.arange(min(encoded.values.shape[1], _MAX_TESTED_ROWS))
    y = target.numbers[0] if target.classes is None else target.classes
    is_autocorrelated = _has_autocorrelation(extract_series(encoded, rows, None))
    values = _take_tested_columns(encoded, rows)[is_autocorrelated]
    return bool(len(values)) and has_serial_pure_error(values, y[rows])


def _select_row_samples(order: NDArray) -> list[NDArray]:
    """Return a prefix of `order`, for fast drift, and if it is long a strided sample, for slow."""
    if len(order) <= _MAX_TESTED_ROWS:
        return [order]
    odd_stride = -(-len(order) // _MAX_TESTED_ROWS) | 1
    return [order[:_MAX_TESTED_ROWS], order[::odd_stride]]


def _get_tested_columns(encoded: EncodedColumns) -> slice:
    """Return a slice of at most `_MAX_TESTED_COLUMNS` evenly spaced columns of `encoded`."""
    return slice(None, None, -(-len(encoded.values) // _MAX_TESTED_COLUMNS))


def _take_tested_columns(encoded: EncodedColumns, row_indices: NDArray) -> NDArray[np.floating]:
    return encoded.values[_get_tested_columns(encoded)].take(row_indices, axis=1)


def extract_series(
    encoded: EncodedColumns, row_indices: NDArray, groups: NDArray | None
) -> NDArray[np.float64]:
    """Return the tested columns of `encoded` at `row_indices`, centered within `groups`.

    An unordered column becomes the indicator of its first row's level.
    """
    series = _take_tested_columns(encoded, row_indices).astype(np.float64)
    is_unordered = encoded.metadata["level_count"][_get_tested_columns(encoded)] > 0
    if is_unordered.any():
        series[is_unordered] = series[is_unordered] == series[is_unordered, :1]
    series[np.isinf(series)] = 0  # This imputes the median for missing values.
    if groups is None:
        return series - series.mean(axis=1, keepdims=True)
    starts = np.flatnonzero(np.diff(groups[row_indices], prepend=-1))
    sizes = np.diff(starts, append=len(row_indices))
    return series - np.repeat(np.add.reduceat(series, starts, axis=1) / sizes, sizes, axis=1)


def _compute_critical_value(column_count: int) -> float:
    """Return the z threshold of an autocorrelation test on each of `column_count` columns."""
    return -ndtri(_AUTOCORRELATION_ALPHA / (_TESTS_PER_COLUMN * column_count))


def _sum_lagged_products(series: NDArray, lag: int) -> NDArray[np.float64]:
    return np.einsum("ij,ij->i", series[:, lag:], series[:, : series.shape[1] - lag])


def _has_autocorrelation(series: NDArray) -> NDArray[np.bool_]:
    """Return which `series` have a significant autocorrelation at lag 1 or 2."""
    lags = 1, 2
    products = [_sum_lagged_products(series, lag) for lag in lags]
    null_variances = _sum_lagged_products(series, 0) ** 2 / series.shape[1]
    # In a column that is nearly all zeros, two adjacent ones would be a large correlation.
    squares = series**2
    floors = [_sum_lagged_products(squares, lag) / _SANDWICH_VARIANCE_RATIO for lag in lags]
    thresholds = _compute_critical_value(len(series)) ** 2 * np.maximum(floors, null_variances)
    return (np.square(products) > thresholds).any(axis=0)


def _has_detrended_autocorrelation(series: NDArray) -> NDArray[np.bool_]:
    """Return which `series` have an autocorrelation that a slow trend cannot explain.

    For independent rows about a trend, the variogram is the same at lags 1 and 3.
    """
    at_lag_1, at_lag_3 = _compute_variograms(series)
    tolerances = _VARIOGRAM_TOLERANCE * _sum_lagged_products(series, 0)
    thresholds = _compute_critical_value(len(series)) * at_lag_1 + tolerances
    return (at_lag_3 - at_lag_1) * np.sqrt(series.shape[1] / 2) > thresholds


def _has_seasonal_autocorrelation(series: NDArray, lag: int) -> NDArray[np.bool_]:
    """Return which `series` differ less across `lag` rows than between adjacent ones."""
    at_lag_1, at_lag = (np.var(series[:, k:] - series[:, :-k], axis=1) for k in (1, lag))
    threshold = _compute_critical_value(len(series)) * at_lag_1
    return (at_lag_1 - at_lag) * np.sqrt((series.shape[1] - lag) / 2) > threshold


def is_sort_key(steps: NDArray) -> NDArray[np.bool_]:
    """Return which columns are sorted, possibly within blocks, given their differences `steps`."""
    directions = np.sign(np.sign(steps).sum(axis=1, keepdims=True) + 0.5)
    steps = steps * directions
    forward_counts = np.count_nonzero(steps > 0, axis=1)
    reset_counts = np.count_nonzero(steps < 0, axis=1)
    forward_sums = steps.clip(0).sum(axis=1)
    reset_sums = -steps.clip(None, 0).sum(axis=1)
    is_mostly_forward = forward_counts > _SORTED_STEP_FRACTION * (forward_counts + reset_counts)
    has_large_resets = (
        reset_sums * forward_counts >= _MIN_RESET_STEP_RATIO * forward_sums * reset_counts
    )
    return is_mostly_forward & has_large_resets


def _is_sorted_within_cells(encoded: EncodedColumns, order: NDArray, y_steps: NDArray) -> bool:
    """Return whether `y_steps` have one sign where consecutive rows in `order` have equal X.

    That is so in an expanded contingency table.
    """
    change_indices = np.flatnonzero(y_steps)[:_MAX_TESTED_ROWS]
    before = _take_tested_columns(encoded, order[change_indices])
    after = _take_tested_columns(encoded, order[change_indices + 1])
    signs = np.sign(y_steps[change_indices][(before == after).all(axis=0)])
    min_count = max(_MIN_WITHIN_CELL_CHANGES, _MIN_WITHIN_CELL_FRACTION * len(change_indices))
    return len(signs) >= min_count and abs(signs.sum()) == len(signs)
