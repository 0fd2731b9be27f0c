"""Sample autocorrelations, and what they imply for the variance of a sum over rows.

Throughout, `series` has shape (series, rows), with the rows in time order.
"""

import numpy as np
from numpy.typing import NDArray

from first_py._data.seasons import compute_autocorrelations

# Autocorrelation that a filter left is sought up to this lag, and this fraction of the rows.
_MAX_LAG, _MAX_LAG_FRACTION = 64, 0.25
# A lag counts if its autocorrelation has this z score. The others would add only noise and time.
_MIN_Z_SCORE = 2.5


def estimate_autocorrelation_time(series: NDArray) -> float:
    """Return the longest integrated autocorrelation time of `series`, which is at least 1."""
    return max(
        float(
            2 * _truncate_autocorrelations(compute_autocorrelations(series)).sum(axis=1).max() - 1
        ),
        1,
    )


def estimate_design_effects(first: NDArray, second: NDArray) -> NDArray[np.float64]:
    """Return by how much autocorrelation multiplies the variance of Σ `first` · `second`.

    This is Bartlett's formula, for each pair of corresponding series, and at least 1.
    """
    products = np.vecdot(
        *(_truncate_autocorrelations(compute_autocorrelations(s)) for s in (first, second))
    )
    return np.maximum(2 * products - 1, 1)


def find_correlated_lags(residuals: NDArray) -> list[int]:
    """Return the lags at which nearly white `residuals`, of shape (rows,), are autocorrelated."""
    max_lag = min(_MAX_LAG, int(_MAX_LAG_FRACTION * len(residuals)))
    covariances = np.correlate(np.append(residuals, np.zeros(max_lag)), residuals)
    threshold = _MIN_Z_SCORE * covariances[0] / np.sqrt(len(residuals))
    return (np.flatnonzero(np.abs(covariances[1:]) > threshold) + 1).tolist()


def compute_variance_ratios(first: NDArray, second: NDArray, lags: list[int]) -> NDArray:
    """Return Bartlett's formula over `lags` alone, for each pair of series of mean 0."""
    total = np.zeros(len(first))
    for lag in lags:
        total += np.vecdot(first[:, lag:], first[:, :-lag]) * np.vecdot(
            second[:, lag:], second[:, :-lag]
        )
    norms = np.vecdot(first, first).astype(np.float64) * np.vecdot(second, second)
    return 1 + 2 * total / (norms + 1e-300)


def _truncate_autocorrelations(autocorrelations: NDArray) -> NDArray[np.float64]:
    """Set `autocorrelations` to 0 from the first one that is not positive."""
    return autocorrelations * np.logical_and.accumulate(autocorrelations > 0, axis=1)
