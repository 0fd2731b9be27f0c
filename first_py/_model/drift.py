"""The drift of errors that follow a random walk, as a nuisance parameter.

An autoregression has no constant, so it leaves such errors a mean that is not 0, and that changes
slowly if they grow exponentially. Any column with a trend of its own would seem to explain it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from first_py._model.hyperparameters import MIN_SERIAL_NOISE_FRACTION

# A polynomial of this degree follows twentyfold exponential growth to within 1%.
_MAX_DEGREE = 4
# Each coefficient takes a degree of freedom that the tests do not count, so it needs many rows.
_MIN_ROWS_PER_DEGREE = 16
# Errors are a random walk if, about their trend, their means in this many spans for each degree
# hold this fraction of their variance beyond chance. A random walk has about 0.7, and an
# autoregression has less than this if the series is over about 70 autocorrelation times long.
_SPANS_PER_DEGREE, _MIN_SPAN_FRACTION = 8, 0.4
# A short series shows too little for that, so it is a random walk unless the Dickey-Fuller t
# statistic about its linear trend is below this, as it is for 1% of random walks of 30 rows.
_DICKEY_FULLER_CRITICAL_VALUE = -4.3
# From one doubling of the lag to the next, the increase of the variogram grows by a factor of 2 in
# a random walk, and of 4 in a smooth series. That holds up to the second fraction of the variance.
_MIN_SMOOTH_GROWTH, _MAX_SMOOTH_VARIOGRAM = 2.7, 0.25


@dataclass(frozen=True)
class DriftFilter:
    """The projection off the rows of `basis`, which are orthonormal or 0."""

    basis: NDArray[np.float64] | csr_array

    @classmethod
    def from_directions(cls, directions: NDArray, series: NDArray[np.intp]) -> Self:
        """Return the filter that fits `directions` (directions, rows) to each of `series` alone."""
        basis = _orthonormalize(directions, series)
        if not series.any():
            return cls(basis)
        indices = (series * len(basis) + np.arange(len(basis))[:, None]).ravel()
        rows = np.tile(np.arange(len(series)), len(basis))
        return cls(csr_array((basis.ravel(), (indices, rows))))

    def apply(self, values: NDArray) -> NDArray[np.float64]:
        """Filter each row of `values`, of shape (series, rows)."""
        return np.ascontiguousarray(values - (values @ self.basis.T) @ self.basis)

    def apply_transpose(self, filtered: NDArray) -> NDArray[np.float64]:
        """Apply the transpose of the map, which is the map itself."""
        return self.apply(filtered)


class PolynomialTrend:
    """The polynomials of time in each series.

    Parameters
    ----------
    series, indices
        The code from 0 of each row's series, and the row's index within that series.
    degree
        At least 1.

    Attributes
    ----------
    polynomials
        Shape (`degree`, rows), orthonormal and of mean 0 within each series.
    """

    def __init__(self, series: NDArray[np.intp], indices: NDArray[np.intp], degree: int) -> None:
        self.series, fractions = series, (indices + 0.5) / np.bincount(series)[series]
        basis = _orthonormalize(legvander(2 * fractions - 1, degree).T, series)
        self.polynomials, self._order = basis[1:], np.lexsort([indices, series])
        self._linear_filter = DriftFilter.from_directions(basis[1:2], series)
        self._affine_filter = DriftFilter.from_directions(basis[:2], series)
        self._polynomial_filter = DriftFilter.from_directions(basis, series)
        span_count = _SPANS_PER_DEGREE * degree
        self._spans = series * span_count + (fractions * span_count).astype(np.intp)
        self._span_sizes = np.bincount(self._spans)

    @classmethod
    def from_series(cls, series: NDArray[np.integer], order: NDArray | slice) -> Self | None:
        """Return the trend of `series`, which `order` sorts, or None if they are too short."""
        _, codes, lengths = np.unique(series, return_inverse=True, return_counts=True)
        if not (degree := min(int(lengths.mean()) // _MIN_ROWS_PER_DEGREE, _MAX_DEGREE)):
            return None
        indices = np.empty(len(codes), np.intp)
        indices[order] = np.arange(len(codes)) - (lengths.cumsum() - lengths)[codes[order]]
        return cls(codes, indices, degree)

    def is_random_walk(self, residuals: NDArray) -> bool:
        """Return whether `residuals` wander about their trend, and do not return to it.

        The trend of stationary errors is part of the mean of y, which a column may explain.
        """
        detrended, sizes = self._polynomial_filter.apply(residuals), self._span_sizes
        between = sum(np.bincount(self._spans, row) ** 2 for row in detrended) / sizes.clip(1)
        chance = np.count_nonzero(sizes) / len(self.series)
        threshold = chance + (1 - chance) * _MIN_SPAN_FRACTION
        if between.sum() > threshold * np.vdot(detrended, detrended):
            return True
        return self._test_unit_root(residuals) > _DICKEY_FULLER_CRITICAL_VALUE

    def _test_unit_root(self, residuals: NDArray) -> float:
        """Return the t statistic of the steps of detrended `residuals` on their previous values."""
        detrended = self._affine_filter.apply(residuals)[:, self._order]
        is_within_series = np.diff(self.series[self._order]) == 0
        levels, steps = detrended[:, :-1] * is_within_series, np.diff(detrended) * is_within_series
        product = np.vdot(levels, steps)
        determinant = np.vdot(levels, levels) * np.vdot(steps, steps) - product**2
        return float(product * np.sqrt(is_within_series.sum() / (max(determinant, 0) + 1e-300)))

    def compute_missing_noise(self, residuals: NDArray) -> float:
        """Return the variance of the white noise that smooth `residuals` lack, or 0 for others.

        They are smooth if, about their trend, their variogram grows faster than a random walk's.
        Those that hardly change within a span have too few waves to show any effect; they get 0.
        """
        detrended = self._polynomial_filter.apply(residuals)[:, self._order]
        variance, series = float(np.mean(detrended**2)), self.series[self._order]

        def compute_variogram(lag: int) -> float:
            steps = (detrended[:, lag:] - detrended[:, :-lag])[:, series[lag:] == series[:-lag]]
            return float(np.mean(steps**2)) / 2 if steps.size else np.inf

        variogram = [compute_variogram(1)]
        if (missing := MIN_SERIAL_NOISE_FRACTION * variance - variogram[0]) <= 0:
            return 0.0
        span_length = max(len(series) // len(self._span_sizes), 1)
        if compute_variogram(span_length) < _MIN_SPAN_FRACTION * variance:
            return 0.0
        while len(variogram) < 4 or variogram[-1] <= _MAX_SMOOTH_VARIOGRAM * variance:
            variogram.append(compute_variogram(2 ** len(variogram)))
        earlier, later = np.diff(variogram[-4:-1])
        return missing if later > _MIN_SMOOTH_GROWTH * earlier else 0.0

    def remove_slopes(self, residuals: NDArray) -> NDArray[np.float64]:
        """Return `residuals` less their linear trends.

        Removing the whole polynomial would make a random walk look stationary.
        """
        return self._linear_filter.apply(residuals)


def _orthonormalize(directions: NDArray, series: NDArray[np.intp]) -> NDArray[np.float64]:
    """Apply Gram-Schmidt to `directions` within each of `series`. Dependent ones become 0."""
    basis = np.array(directions, np.float64, order="C")
    for index, direction in enumerate(basis):
        thresholds = 1e-12 * np.bincount(series, direction**2)
        for earlier in basis[:index]:
            direction -= np.bincount(series, direction * earlier)[series] * earlier
        squares = np.bincount(series, direction**2)
        direction *= ((squares > thresholds) / np.sqrt(squares + 1e-300))[series]
    return basis
