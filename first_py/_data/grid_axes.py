"""Which columns may be the axes of a sorted grid, as they were set or as they were measured."""

import numpy as np
from numpy.typing import NDArray

from first_py._data.row_structure import compute_means_by_code
from first_py._data.seasons import compute_autocorrelations
from first_py._data.time_order import compute_variogram_ratios, is_sort_key
from first_py._kernels.sorting import compute_dense_ranks

# Each value of an exact axis has at least this many rows.
_MIN_ROWS_PER_VALUE = 3
# A measured axis has this correlation with its next period, or if slowest with the row index.
_MIN_CORRELATION = 0.85
# The slowest is constant but for its errors, so its variogram grows less than a random walk's 3.
_MAX_VARIOGRAM_RATIO = 1.8
# Its steps are up as often as down, to within this mean sign, unlike those of a trend.
_MAX_MEAN_STEP_SIGN = 0.15
# On fewer rows, a measured axis cannot be told from a trending walk.
_MIN_MEASURED_ROW_COUNT = 64
# A raster's coordinate explains this fraction of the variance of an axis.
_MIN_AXIS_FRACTION = 0.9
# The leading rows in which a period is sought.
_MAX_PERIODIC_ROW_COUNT = 4096


def are_grid_axes(values: NDArray) -> NDArray[np.bool_]:
    """Return which columns of `values`, of shape (columns, rows), are sorted or periodic.

    None are unless one is periodic, as the fastest axis of a grid is.
    """
    row_count, steps = values.shape[1], np.diff(values)
    is_axis = is_sort_key(steps) & steps.any(axis=1)
    is_axis[is_axis] = [
        len(np.unique(v)) * _MIN_ROWS_PER_VALUE <= row_count for v in values[is_axis]
    ]
    indices = np.arange(row_count) - (row_count - 1) / 2
    norms = values.std(axis=1, dtype=np.float64) * indices.std() * row_count
    is_rising = np.abs(values @ indices) > _MIN_CORRELATION * norms
    is_staircase = is_rising & (compute_variogram_ratios(values) < _MAX_VARIOGRAM_RATIO)
    is_staircase &= np.abs(np.sign(steps).mean(axis=1)) < _MAX_MEAN_STEP_SIGN
    is_periodic = _are_periodic(values[:, :_MAX_PERIODIC_ROW_COUNT])
    if row_count >= _MIN_MEASURED_ROW_COUNT:
        is_axis |= is_periodic | is_staircase
    return is_axis & is_periodic.any()


def find_raster_axes(values: NDArray, coordinates: NDArray) -> NDArray[np.intp]:
    """Return the columns of `values` that are nearly a function of one of the `coordinates`."""
    is_axis = np.zeros(len(values), bool)
    for codes in map(compute_dense_ranks, coordinates.T):
        means = compute_means_by_code(values, codes)
        is_axis |= means[:, codes].var(axis=1) > _MIN_AXIS_FRACTION * values.var(axis=1)
    return np.flatnonzero(is_axis)


def _are_periodic(values: NDArray) -> NDArray[np.bool_]:
    """Return which columns of `values` have an autocorrelation that returns from below 0."""
    row_count = values.shape[1]
    lags = np.arange(row_count // 2 + 1)
    correlations = compute_autocorrelations(values)[:, lags] / (1 - lags / row_count)
    has_reversed = np.minimum.accumulate(correlations, axis=1) < 0
    return ((correlations > _MIN_CORRELATION) & has_reversed).any(axis=1)
