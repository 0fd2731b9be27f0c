"""The GLS transform for weights and correlated errors, and the groups that stay dependent."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray

from first_py._data import Table
from first_py._data.row_structure import has_repeated_codes
from first_py._data.time_order import has_many_groups
from first_py._kernels.filtering import sum_by_group
from first_py._model.autocorrelation import (
    compute_variance_ratios,
    find_correlated_lags,
)
from first_py._model.autoregression import LagFilter
from first_py._model.design_matrix import as_read_only
from first_py._model.drift import PolynomialTrend
from first_py._model.panels import (
    CommonTimes,
    FixedEffectsFilter,
    LevelFilter,
    RowFilter,
    RowPartition,
    compute_level_scales,
    find_common_times,
)
from first_py._model.spatial import SpatialCovariance, SpatialFilter

# At a correlation of 1, whitening would remove all variation between groups.
_MAX_INTRACLASS_CORRELATION = 0.99


@dataclass(frozen=True)
class RowWhitener:
    """A linear map that leaves residuals uncorrelated and homoscedastic, as far as is known.

    It first multiplies each row by the square root of its weight w, for weighted least squares.
    That equalizes the noise of rates, but not of a survey or of rows that were sampled by their y.
    So the variance of a sum Σ w d r is always estimated from the products w r.

    Attributes
    ----------
    group_starts, group_sizes
        The first row of each group of dependent rows, and its row count or total weight. The
        first is None if the rows are independent.
    series, order
        For rows with times, the series of each, and the permutation that sorts by series and time.
    trend
        For rows with times, the polynomials along which errors may drift.
    spatial_covariance
        For rows with coordinates, the family of covariances from which a filter is chosen.
    filters
        The maps that follow the weights, in order. None if there are none.
    weights
        The user's weight of each row, of mean 1.
    has_lags
        Whether lags of y among the terms take the place of a filter in time.
    common_times
        For a panel, the times that its series share.
    subjects
        The series, if they are enough to estimate the variance of their levels; or the groups, in
        a search within them.
    simultaneous_rows
        In a search within times, the rows of each time. Their levels get the first filter.
    absorbed_dof
        The number of fixed effects that `absorb_levels` has projected out.
    """

    group_starts: NDArray[np.int64] | None = None
    group_sizes: NDArray = field(default_factory=lambda: np.empty(0))
    series: NDArray[np.integer] | None = None
    order: NDArray[np.int64] | slice = field(default_factory=lambda: slice(None))
    trend: PolynomialTrend | None = None
    spatial_covariance: SpatialCovariance | None = None
    filters: tuple[RowFilter, ...] | None = None
    weights: NDArray[np.float64] | None = None
    has_lags: bool = False
    common_times: CommonTimes | None = None
    subjects: RowPartition | None = None
    simultaneous_rows: RowPartition | None = None
    absorbed_dof: int = 0

    @classmethod
    def from_table(
        cls, table: Table, series: NDArray[np.integer] | None = None, *, are_subjects: bool = False
    ) -> Self:
        """Return the whitener of the row structure of `table`, before any residuals are seen.

        If `series` `are_subjects`, they are coded from 0 and may be those of a panel.
        """
        whitener = cls(weights=table.rows.weights)
        if table.rows.groups is None:
            return whitener
        whitener = replace(whitener._assign_groups(table.rows.groups), series=series)
        if table.rows.coordinates is not None:
            covariance = SpatialCovariance(table.rows.coordinates)
            whitener = replace(whitener, spatial_covariance=covariance)
        if series is None:
            return whitener
        order = slice(None) if (np.diff(series) >= 0).all() else np.argsort(series, kind="stable")
        if are_subjects:
            sizes = np.bincount(series)
            is_panel = has_many_groups(sizes) and has_repeated_codes(len(sizes), len(series))
            subjects = RowPartition(series, whitener.weights) if is_panel else None
            whitener = replace(whitener, common_times=find_common_times(table), subjects=subjects)
        return replace(whitener, order=order, trend=PolynomialTrend.from_series(series, order))

    def _assign_groups(self, groups: NDArray[np.integer]) -> Self:
        starts = np.flatnonzero(np.diff(groups, prepend=-1))
        return replace(self, group_starts=starts, group_sizes=np.bincount(groups, self.weights))

    @cached_property
    def subject_whitener(self) -> RowWhitener:
        """The whitener whose groups are the series, for rows in `order`."""
        weights = None if self.weights is None else self.weights[self.order]
        return RowWhitener(weights=weights)._assign_groups(np.asarray(self.series)[self.order])

    @property
    def has_interleaved_subjects(self) -> bool:
        """Whether the groups are blocks of time, each with rows of many `subjects`."""
        return self.subjects is not None and not isinstance(self.order, slice)

    @property
    def ar_order(self) -> int:
        """The number of earlier rows on which a row's residual depends."""
        filters = chain.from_iterable(
            f.filters if isinstance(f, LevelFilter) else [f] for f in self.filters or ()
        )
        lag_filters = [f for f in filters if isinstance(f, LagFilter)]
        return sum(len(lag_filter.coefficients) - 1 for lag_filter in lag_filters)

    @property
    def spatial_filter(self) -> SpatialFilter | None:
        """The filter in space, if there is one."""
        return next((f for f in self.filters or () if isinstance(f, SpatialFilter)), None)

    @property
    def models_correlation(self) -> bool:
        """Whether filters are fitted for correlation in time or space."""
        return self.series is not None or self.spatial_covariance is not None

    def absorb_levels(self, partitions: Sequence[RowPartition]) -> Self:
        """Return the whitener that first subtracts the means in each of `partitions`."""
        filters = FixedEffectsFilter(partitions), *(self.filters or ())
        return replace(
            self, filters=filters, absorbed_dof=sum(len(p.sizes) - 1 for p in partitions)
        )

    def ignore_correlation(self) -> Self:
        """Return the whitener with the same weights and groups, which decorrelates no rows."""
        return replace(
            self,
            series=None,
            spatial_covariance=None,
            filters=None,
            common_times=None,
            subjects=None,
            simultaneous_rows=None,
        )

    @cached_property
    def sqrt_weights(self) -> NDArray[np.float64]:
        """The square roots of `weights`, which must not be None."""
        return np.sqrt(np.asarray(self.weights))

    @cached_property
    def _single_sqrt_weights(self) -> NDArray[np.float32]:
        return self.sqrt_weights.astype(np.float32)

    def apply_sqrt_weights(self, values: NDArray) -> NDArray:
        """Multiply `values` by the square roots of the weights.

        That turns whitened residuals into w r, which alone has mean 0 at every x, whatever the
        weights depend on.
        """
        if self.weights is None:
            return values
        return values * (
            self._single_sqrt_weights if values.dtype == np.float32 else self.sqrt_weights
        )

    def remove_sqrt_weights(self, values: NDArray) -> NDArray:
        """Divide `values` by the square roots of the weights."""
        return values if self.weights is None else values / self.sqrt_weights

    def whiten(self, values: NDArray) -> NDArray:
        """Apply the map to each row of `values`, of shape (series, rows), and keep its dtype."""
        whitened = self.apply_sqrt_weights(values)
        for row_filter in self.filters or ():
            whitened = row_filter.apply(whitened)
        return whitened.astype(values.dtype, copy=False)

    def apply_transpose(self, whitened: NDArray) -> NDArray:
        """Apply the transpose to `whitened`, so that it can be multiplied by unwhitened terms."""
        for row_filter in reversed(self.filters or ()):
            whitened = row_filter.apply_transpose(whitened)
        return self.apply_sqrt_weights(whitened)

    def sum_by_group(self, values: NDArray) -> NDArray:
        """Sum `values`, of shape (series, rows), within each group."""
        return np.add.reduceat(values, self.group_starts, axis=1, dtype=np.float64)  # type: ignore[arg-type]

    def sum_weighted_by_group(self, whitened: NDArray, indices: NDArray | None = None) -> NDArray:
        """Return Σ w x by group, given the `whitened` values of x, or those at `indices`."""
        indices = np.arange(len(whitened)) if indices is None else indices
        scales = np.ones(whitened.shape[1]) if self.weights is None else self.sqrt_weights
        starts = as_read_only(np.asarray(self.group_starts), np.int64)
        sums = np.empty((len(indices), len(starts)))
        values = as_read_only(whitened, np.float32 if whitened.dtype == np.float32 else np.float64)
        sum_by_group(values, indices, as_read_only(scales, np.float64), starts, sums)
        return sums

    def estimate_intercept_variance(
        self, whitened: NDArray, noise: NDArray | float, dof: NDArray | float
    ) -> NDArray[np.float64]:
        """Estimate, for each series of `whitened` residuals, the variance of a random intercept.

        `noise` is their total variance, and `dof` the degrees of freedom between groups.
        """
        sizes = self.group_sizes
        observed = np.sum((self.sum_weighted_by_group(whitened) / sizes) ** 2, axis=1) / dof
        if self.weights is None:
            inverse_size = np.mean(1 / sizes)
            null_variance = noise * inverse_size
        else:
            inverse_size = np.mean(self.sum_by_group(self.weights[None] ** 2) / sizes**2)
            null_variance = np.mean(
                self.sum_by_group(self.apply_sqrt_weights(whitened) ** 2) / sizes**2, axis=1
            )
        return (observed - null_variance) / max(1 - inverse_size, 1e-9)

    def remove_random_intercepts(self, whitened: NDArray, correlation: float) -> NDArray:
        """Apply the GLS transform for groups whose rows have the intraclass `correlation`.

        It subtracts a fraction of each group's mean from `whitened`, of shape (series, rows).
        """
        sizes, correlation = self.group_sizes, min(correlation, _MAX_INTRACLASS_CORRELATION)
        fractions = 1 - compute_level_scales(1 - correlation, correlation, sizes)
        intercepts = self.sum_weighted_by_group(whitened) * (fractions / sizes)
        row_counts = np.diff(np.asarray(self.group_starts), append=whitened.shape[1])
        return whitened - self.apply_sqrt_weights(intercepts.repeat(row_counts, axis=1))

    def estimate_variance_ratios(
        self, terms: NDArray, errors: NDArray, residuals: NDArray
    ) -> NDArray[np.float64]:
        """Return the factor, at least 1, by which autocorrelation raises each variance of Σ d e.

        No autoregression whitens a moving average, and time blocks may be shorter than its lag.
        `terms` d and their `errors` e are whitened, of shape (terms, rows). The lags are those at
        which the whitened `residuals`, of shape (rows,), are still correlated.
        """
        lags = find_correlated_lags(residuals[self.order])
        return compute_variance_ratios(terms[:, self.order], errors[:, self.order], lags).clip(1)
