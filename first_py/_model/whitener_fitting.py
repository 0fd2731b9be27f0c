"""Fitting the filters of a `RowWhitener` to residuals: in time, space, groups or replicates."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from first_py._data import Table
from first_py._data.seasons import compute_autocorrelations, find_season_length
from first_py._data.time_order import has_many_groups
from first_py._model.autoregression import LagFilter, fit_lag_filter, fit_seasonal_filter
from first_py._model.drift import DriftFilter
from first_py._model.hyperparameters import (
    DRIFT_AR_ORDER,
    GLS_TOLERANCE,
    MAX_AR_ORDER,
    MAX_GLS_STEP_COUNT,
    MAX_UNFILTERED_FRACTION,
    MIN_ROWS_TO_KEEP_FILTER,
    MIN_UNWEIGHTED_EFFICIENCY,
)
from first_py._model.panels import RowFilter, fit_level_filter
from first_py._model.whitening import RowWhitener

# Time blocks count as independent while their mean residuals are less correlated than this.
_MAX_BLOCK_CORRELATION = 0.5
# So many adjacent blocks may be merged to cover a long lag. Fewer than 16 blocks show no variance.
_MERGED_BLOCK_COUNTS = 1, 2, 4


@dataclass(frozen=True)
class _RowScaling:
    """The diagonal map that multiplies rows by `scales`."""

    scales: NDArray[np.float64]

    def apply(self, values: NDArray) -> NDArray[np.float64]:
        """Scale each row of `values`, of shape (series, rows)."""
        return values * self.scales

    apply_transpose = apply


def fit_to_residuals(whitener: RowWhitener, table: Table, residuals: NDArray) -> RowWhitener:
    """Return the whitener for the unwhitened `residuals`, of shape (outputs, rows)."""
    if whitener.models_correlation:
        return _fit_correlation(whitener, table, residuals, MAX_AR_ORDER)
    if whitener.subjects is not None:
        weighted = whitener.apply_sqrt_weights(residuals)
        return replace(whitener, filters=(fit_level_filter(whitener.subjects, weighted, ()),))
    if table.rows.replicate_counts is not None:
        scales = _compute_replicate_scales(table, residuals)
        if (
            scales.mean() ** 2 < MIN_UNWEIGHTED_EFFICIENCY * np.mean(scales**2)
            or whitener.filters is not None
        ):
            return replace(whitener, filters=(_RowScaling(scales),))
    return whitener


def is_still_fitted(whitener: RowWhitener, whitened: NDArray) -> bool:
    """Return whether the many `whitened` residuals of a new fit call for the same filter.

    A new fit of the filter costs several of the regression, and would hardly change a test.
    """
    if (
        not whitener.ar_order
        or whitener.spatial_covariance
        or whitened.shape[1] < MIN_ROWS_TO_KEEP_FILTER
    ):
        return False
    correlations = compute_autocorrelations(whitened[:, whitener.order])[:, 1 : MAX_AR_ORDER + 1]
    return bool(np.vecdot(correlations, correlations).max() < MAX_UNFILTERED_FRACTION)


def fit_with_terms(
    whitener: RowWhitener, table: Table, values: NDArray, response: NDArray, *, has_lags: bool
) -> RowWhitener:
    """Fit the filters to the residuals of `response` on the terms `values`.

    A term can imitate drift, so its coefficient comes from Cochrane-Orcutt steps that start
    from the filter of `response` alone. A long autoregression can imitate a season, so those
    steps use a short one.

    Any autoregression can imitate a lag of y, and would bias its coefficient. So terms that
    `has_lags` get no filter, if they leave residuals whose memory the time blocks cover.
    """
    stacked, term_count = np.concatenate([values, response]), len(values)
    if has_lags:
        residuals = (
            response
            - _solve_least_squares(whitener.apply_sqrt_weights(stacked), term_count) @ values
        )
        if blocked := _find_independent_blocks(whitener, table, residuals):
            return replace(blocked, filters=None, has_lags=True)
    residuals, previous_rss = response, np.inf
    for _ in range(MAX_GLS_STEP_COUNT if term_count > 1 else 0):
        whitened = _fit_correlation(whitener, table, residuals, DRIFT_AR_ORDER).whiten(stacked)
        coefficients = _solve_least_squares(whitened, term_count)
        residuals = response - coefficients @ values
        rss = np.sum((whitened[term_count:] - coefficients @ whitened[:term_count]) ** 2)
        if abs(previous_rss - rss) <= GLS_TOLERANCE * rss:
            break
        previous_rss = rss
    return _fit_correlation(whitener, table, residuals, MAX_AR_ORDER)


def _find_independent_blocks(
    whitener: RowWhitener, table: Table, residuals: NDArray
) -> RowWhitener | None:
    """Return the whitener with the shortest time blocks that cover the memory of `residuals`.

    The result is None if even the longest are correlated.
    """
    if whitener.series is table.rows.groups:  # Subjects are independent, however long.
        return whitener if has_many_groups(whitener.group_sizes) else None
    for count in _MERGED_BLOCK_COUNTS:
        starts = np.asarray(whitener.group_starts)[::count]
        means = np.add.reduceat(residuals, starts, axis=1)
        means /= np.diff(starts, append=table.row_count)
        covariance = np.vdot(means[:, 1:], means[:, :-1])
        if covariance < _MAX_BLOCK_CORRELATION * (np.vdot(means, means) + 1e-300):
            sizes = np.add.reduceat(
                whitener.group_sizes, range(0, len(whitener.group_sizes), count)
            )
            return replace(whitener, group_starts=starts, group_sizes=sizes)
    return None


def _fit_correlation(
    whitener: RowWhitener, table: Table, residuals: NDArray, max_ar_order: int
) -> RowWhitener:
    """Fit a filter in space to `residuals`, and then a filter in time to what that leaves."""
    if (times := whitener.simultaneous_rows) is not None:
        weighted = whitener.apply_sqrt_weights(residuals)
        shock_filter = fit_level_filter(times, weighted, ())
        remainder = whitener.remove_sqrt_weights(shock_filter.apply(weighted))
        others = replace(whitener, simultaneous_rows=None)
        later_filters = _fit_correlation(others, table, remainder, max_ar_order).filters or ()
        return replace(whitener, filters=(shock_filter, *later_filters))
    filters: list[RowFilter] = []
    if whitener.spatial_covariance is not None and (
        spatial := whitener.spatial_covariance.fit_filter(residuals, whitener.weights)
    ):
        residuals = spatial.apply(residuals)
        filters.append(
            spatial if whitener.weights is None else spatial.rescale(whitener.sqrt_weights)
        )
    if whitener.subjects is not None and whitener.spatial_covariance is None:
        weighted = whitener.apply_sqrt_weights(residuals)
        within = whitener.remove_sqrt_weights(whitener.subjects.subtract_means(weighted))
        filters += _fit_time_filters(whitener, within, max_ar_order)
        filters = [fit_level_filter(whitener.subjects, weighted, tuple(filters))]
    elif whitener.series is not None:
        if whitener.series is table.rows.groups:
            # The test allows for the groups' intercepts in any case.
            sums = whitener.sum_weighted_by_group(whitener.apply_sqrt_weights(residuals))
            residuals = residuals - (sums / whitener.group_sizes)[:, whitener.series]
        filters += _fit_time_filters(whitener, residuals, max_ar_order)
    return replace(whitener, filters=tuple(filters) or None)


def _fit_time_filters(whitener: RowWhitener, residuals: NDArray, max_order: int) -> list[RowFilter]:
    """Fit an autoregression to `residuals`, with a drift if they follow a random walk.

    Smooth residuals are fitted with white noise added, and the tests allow for the autocorrelation
    that this leaves. At the full `max_order`, a second autoregression takes any longer season.
    """
    trend = whitener.trend
    if trend and (variance := trend.compute_missing_noise(residuals)):
        # With both signs of the noise, its chance correlation with the residuals cancels.
        noise = np.sqrt(variance) * np.random.default_rng(0).standard_normal(residuals.shape)
        residuals = np.concatenate([residuals + noise, residuals - noise])
    if trend and not trend.is_random_walk(residuals):
        trend = None
    residuals = trend.remove_slopes(residuals) if trend else residuals
    filters: list[RowFilter] = []
    if lag_filter := _fit_lag_filter(whitener, residuals, max_order, trend is not None):
        filters.append(lag_filter)
    if max_order == MAX_AR_ORDER:
        innovations = replace(whitener, filters=tuple(filters)).whiten(residuals)
        if length := find_season_length(innovations[:, whitener.order]):
            series = np.asarray(whitener.series)
            filters += filter(
                None, [fit_seasonal_filter(innovations, series, whitener.order, length)]
            )
    if trend is not None and filters:
        directions = replace(whitener, filters=tuple(filters)).whiten(trend.polynomials)
        filters.append(DriftFilter.from_directions(directions, trend.series))
    return filters


def _fit_lag_filter(
    whitener: RowWhitener, residuals: NDArray, max_order: int, is_random_walk: bool
) -> LagFilter | None:
    """Fit an autoregression, before or after weighting, whichever has less RSS.

    The first suits weights that say nothing of the noise, and the second suits exposures.
    """
    weighted = whitener.apply_sqrt_weights(residuals)
    fit_filter = partial(
        fit_lag_filter,
        series=np.asarray(whitener.series),
        order=whitener.order,
        max_order=max_order,
        is_random_walk=is_random_walk,
    )
    after = fit_filter(weighted)
    if whitener.weights is None or not (before := fit_filter(residuals)):
        return after
    return min(
        after,
        before.rescale(whitener.sqrt_weights),
        key=lambda fit: float(np.sum((fit.apply(weighted) if fit else weighted) ** 2)),
    )


def _solve_least_squares(stacked: NDArray, term_count: int) -> NDArray[np.float64]:
    """Regress the rows of `stacked` on its first `term_count`. The shape is (outputs, terms)."""
    gram, cross_products = np.split(stacked[:term_count] @ stacked.T, [term_count], axis=1)
    gram += np.diag(1e-10 * gram.diagonal() + 1e-300)  # against exact collinearity
    return np.linalg.solve(gram, cross_products).T


def _compute_replicate_scales(table: Table, residuals: NDArray) -> NDArray[np.float64]:
    """Return the relative precision of each mean of c replicates, 1 / √(misfit + noise / c)."""
    counts = np.asarray(table.rows.replicate_counts)
    noise = (
        table.target.replicate_variance * counts.sum() / max(counts.sum() - len(counts), 1) / counts
    )
    misfit = max(np.mean(np.sum(residuals**2, axis=0) - noise), 0)
    variances = misfit + noise + 1e-300
    return np.sqrt(variances.min() / variances)
