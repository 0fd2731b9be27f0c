"""Autocorrelation at one long lag: a season, or the subjects of a panel in one order at each time.

Throughout, `series` has shape (series, rows), with the rows in their order.
"""

import numpy as np
from numpy.typing import NDArray

# A season recurs at least this many times.
_MIN_CYCLE_COUNT = 2
# Its autocorrelation exceeds that at lag 1 by this much, and by a z score that allows for all lags.
_MIN_EXCESS_CORRELATION, _MIN_Z_SCORE = 0.15, 4.5
_ROUNDING_ERROR = 1e-6  # relative to the range


def compute_autocorrelations(series: NDArray) -> NDArray[np.float64]:
    """Return the autocorrelations of each of `series`, at all lags from 0."""
    row_count = series.shape[1]
    centered = series - series.mean(axis=1, keepdims=True, dtype=np.float64)
    power_spectra = np.abs(np.fft.rfft(centered, 2 * row_count)) ** 2
    autocovariances = np.fft.irfft(power_spectra)[:, :row_count]
    return autocovariances / (autocovariances[:, :1] + 1e-300)


def find_season_length(series: NDArray) -> int | None:
    """Return the lag at which `series` resemble themselves clearly more than at lag 1, if any."""
    row_count = series.shape[1]
    if (max_lag := row_count // _MIN_CYCLE_COUNT) < 2:
        return None
    # The clip keeps a pair of outliers from passing.
    centered = series - np.median(series, axis=1, keepdims=True)
    limits = 3 * np.abs(centered).mean(axis=1, keepdims=True)
    correlations = compute_autocorrelations(centered.clip(-limits, limits) / (limits + 1e-300))
    correlations = correlations.mean(axis=0)
    lag = 2 + int(correlations[2 : max_lag + 1].argmax())
    threshold = max(_MIN_EXCESS_CORRELATION, _MIN_Z_SCORE / row_count**0.5)
    if correlations[lag] - max(correlations[1], 0) <= threshold:
        return None
    # An exact repetition is no noise, but a schedule, or a sort that takes the classes in turn.
    changes = np.abs(series[:, lag:] - series[:, :-lag])
    return lag if changes.max() > _ROUNDING_ERROR * np.ptp(series) else None
