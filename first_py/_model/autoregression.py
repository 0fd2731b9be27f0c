"""The filter that whitens autoregressive errors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from first_py._data.ranks import replace_by_ranks
from first_py._kernels.filtering import LAG_GROUP_SIZE, filter_listed_rows, filter_rows
from first_py._model.design_matrix import as_read_only

_BLOCK_LENGTH = 512  # rows whose sums stay in the L1 cache
# An autoregression needs this many rows for each lag.
_MIN_ROWS_PER_LAG = 10
# The seasons that predict a row. Several let noise average out of a subject's level.
_MAX_SEASONAL_ORDER = 4
# A unit root is lowered by this over the length of a series, which keeps the intercept estimable.
_UNIT_ROOT_MARGIN = 0.5
# The level at which a column is a lag of y. A false positive exposes it to spurious regression.
_LAG_ALPHA = 1e-5
# The largest squared correlation at a lag exceeds that at any lead by this ratio. Whitening leaves
# a common trend or season correlated at both. Lag 0 counts as a lead, since the filter echoes an
# ordinary factor's correlation there at each of its lags.
_MIN_LAG_TO_LEAD_RATIO = 3
# Lags are tested up to this fraction of the rows.
_MAX_LAG_FRACTION = 0.25


@dataclass(frozen=True)
class LagFilter:
    """A linear map from each row and its predecessors in time.

    Attributes
    ----------
    coefficients
        Shape (lags + 1, lags + 1). Row k has the coefficients of a row and of its k predecessors.
    lag_counts
        The number of predecessors of each row within its series, up to the lags.
    order
        The permutation that sorts rows by series and time. `lag_counts` are in that order.
    scales
        If not None, rows are divided by these before the map, and multiplied after it.
    """

    coefficients: NDArray[np.float64]
    lag_counts: NDArray[np.int64]
    order: NDArray[np.int64] | slice
    scales: NDArray[np.float64] | None = None

    def apply(self, values: NDArray) -> NDArray:
        """Filter each row of `values`, of shape (series, rows), and keep single precision."""
        dtype = np.float32 if values.dtype == np.float32 else np.float64
        scales = None if self.scales is None else self.scales.astype(dtype, copy=False)
        values = as_read_only((values if scales is None else values / scales)[:, self.order], dtype)
        filtered, (weights, first_rows) = np.empty(values.shape, dtype), self._layout
        filter_rows(values, weights, np.empty((2, _BLOCK_LENGTH + len(weights))), filtered)
        coefficients = as_read_only(self.coefficients, np.float64)
        lag_counts = as_read_only(self.lag_counts, np.int64)
        filter_listed_rows(values, first_rows, lag_counts, coefficients, filtered)
        filtered = self._restore_order(filtered)
        return filtered if scales is None else np.multiply(filtered, scales, out=filtered)

    def apply_transpose(self, filtered: NDArray) -> NDArray[np.float64]:
        """Apply the transpose of the map to each row of `filtered`."""
        filtered = (filtered if self.scales is None else filtered * self.scales)[:, self.order]
        values = filtered * self.coefficients[:, 0].take(self.lag_counts)
        for lag in range(1, len(self.coefficients)):
            values[:, :-lag] += filtered[:, lag:] * self.coefficients[:, lag].take(
                self.lag_counts[lag:]
            )
        values = self._restore_order(values)
        return values if self.scales is None else values / self.scales

    def rescale(self, scales: NDArray) -> Self:
        """Return the filter that divides rows by `scales`, applies this one and multiplies back."""
        return replace(self, scales=scales)

    @cached_property
    def _layout(self) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """The padded coefficients of a row with all its lags, and the rows that they do not fit."""
        size = len(self.coefficients)
        weights = np.append(self.coefficients[-1], np.zeros(-size % LAG_GROUP_SIZE))
        is_first = self.lag_counts < size - 1
        is_first[: len(weights) - 1] = True
        return as_read_only(weights, np.float64), as_read_only(np.flatnonzero(is_first), np.int64)

    def _restore_order(self, permuted: NDArray) -> NDArray:
        if isinstance(self.order, slice):
            return permuted
        values = np.empty_like(permuted, order="C")
        values[:, self.order] = permuted
        return values


def fit_lag_filter(
    residuals: NDArray,
    series: NDArray[np.integer],
    order: NDArray[np.int64] | slice,
    max_order: int,
    is_random_walk: bool = False,
) -> LagFilter | None:
    """Return the filter that whitens `residuals` within `series`, or None if they are white.

    If `is_random_walk`, it whitens their differences. An estimate of that unit root is too small,
    above all on few rows, and a smooth column would fit the drift that it leaves.
    """
    time_indices = _compute_time_indices(series[order])
    fit = _fit_integrated_autoregression if is_random_walk else _fit_autoregression
    coefficients = fit(residuals[:, order], time_indices, max_order)
    if len(coefficients) == 1:
        return None
    return LagFilter(coefficients, np.minimum(time_indices, len(coefficients) - 1), order)


def fit_seasonal_filter(
    residuals: NDArray, series: NDArray[np.integer], order: NDArray[np.int64] | slice, length: int
) -> LagFilter | None:
    """Return the filter that whitens `residuals` at the multiples of the lag `length`."""
    rows, phases = np.arange(len(series))[order], np.empty(len(series), np.int64)
    phases[rows] = _compute_time_indices(series[order]) % length
    seasonal_series = series.astype(np.int64) * length + phases
    seasonal_order = rows[np.argsort(seasonal_series[rows], kind="stable")]
    return fit_lag_filter(residuals, seasonal_series, seasonal_order, _MAX_SEASONAL_ORDER)


def is_lag_of(column: NDArray, innovations: NDArray) -> bool:
    """Return whether `column` follows the past `innovations` of y, as a lag or rolling mean does.

    Both are whitened by the autoregression of y, and in time order. Since `innovations` are white,
    each cross-correlation has the usual variance whatever the autocorrelation of `column` (Haugh,
    1976). Ranks keep a pair of outliers from passing.
    """
    row_count = len(column)
    scores = np.array([column, innovations])
    replace_by_ranks(scores, np.full(2, row_count))
    scores -= scores.mean(axis=1, keepdims=True)
    later, earlier = np.fft.rfft(scores, 2 * row_count)
    max_lag = int(_MAX_LAG_FRACTION * row_count) + 1
    squares = np.fft.irfft(later * earlier.conj()) ** 2
    at_lags, at_leads = squares[1 : max_lag + 1].max(), max(squares[0], squares[-max_lag:].max())
    # Growing series are heteroscedastic and whiten poorly, which inflates the leads alike.
    variance = max(np.vecdot(scores, scores).prod() / row_count, squares[-max_lag:].mean())
    threshold = ndtri(_LAG_ALPHA / (2 * max_lag)) ** 2 * variance
    return bool(at_lags > max(threshold, _MIN_LAG_TO_LEAD_RATIO * at_leads))


def _compute_time_indices(sorted_series: NDArray[np.integer]) -> NDArray[np.int64]:
    """Return the number of earlier rows in each row's series, given the `sorted_series` codes."""
    return np.arange(len(sorted_series)) - np.searchsorted(sorted_series, sorted_series)


def _fit_integrated_autoregression(
    residuals: NDArray, time_indices: NDArray, max_order: int
) -> NDArray[np.float64]:
    """Return `LagFilter.coefficients` that take differences, and whiten those."""
    root = 1 - _UNIT_ROOT_MARGIN / (time_indices.max() + 1)
    steps = residuals[:, 1:] - root * residuals[:, :-1]
    is_within_series = time_indices[1:] > 0
    step_filters = _fit_autoregression(
        steps[:, is_within_series], time_indices[1:][is_within_series] - 1, max_order - 1
    )
    filters = np.zeros((len(step_filters) + 1,) * 2)
    filters[0, 0] = (1 - root**2) ** 0.5 * step_filters[0, 0]
    filters[1:, :-1] = step_filters
    filters[1:, 1:] -= root * step_filters
    return filters


def _fit_autoregression(
    residuals: NDArray, time_indices: NDArray, max_order: int
) -> NDArray[np.float64]:
    """Return the `LagFilter.coefficients` of least squares, with the order chosen by BIC.

    `time_indices` counts the earlier rows of each row's own series. The first rows of a series get
    the filters of lower order, which come from the same Cholesky factor.
    """
    max_order = min(max_order, int(np.median(time_indices)), len(time_indices) // _MIN_ROWS_PER_LAG)
    rows = np.flatnonzero(time_indices >= max_order)
    moments = np.zeros((max_order + 1, max_order + 1))
    for output in residuals - residuals.mean(axis=1, keepdims=True):
        windows = np.lib.stride_tricks.sliding_window_view(output, max_order + 1)[rows - max_order]
        moments += windows.T @ windows
    if not moments.trace() > 0:
        return np.ones((1, 1))
    # A stationary series has the same autocovariances in reverse, which doubles the data.
    moments = moments + moments[::-1, ::-1]
    moments = moments / moments.trace() + 1e-9 * np.eye(max_order + 1)
    inverse_factor = np.linalg.inv(np.linalg.cholesky(moments))
    # The last k rows and columns predict the same rows from k - 1 lags, so orders compare fairly.
    errors = [np.linalg.cholesky(moments[-k:, -k:])[-1, -1] for k in range(1, max_order + 2)]
    criteria = 2 * len(rows) * np.log(errors) + np.arange(max_order + 1) * np.log(len(rows))
    order = int(np.argmin(criteria))
    filters = np.zeros((order + 1, order + 1))
    for lag_count in range(order + 1):
        filters[lag_count, : lag_count + 1] = (
            inverse_factor[lag_count, lag_count::-1] / inverse_factor[order, order]
        )
    return filters
