"""Detection of the extended Fourier amplitude sensitivity test (FAST) design, as SALib makes it.

Its rows follow a curve for each input, on which that input oscillates quickly and the rest slowly.
So columns are autocorrelated, and correlated with each other, although they sample independent
inputs.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

# This fraction of a column's turning points must be within this fraction of its extreme ranks. The
# others are where one curve ends.
_MIN_EXTREME_FRACTION = 0.6
_EXTREME_RANK_FRACTION = 0.2
# The slowest half period is at least this multiple of the quick ones, unlike that of a season.
_MIN_PERIOD_RATIO = 4
_MIN_TURNING_POINT_COUNT = 16


def is_fourier_design(columns: Iterable[NDArray]) -> bool:
    """Return whether each of `columns`, in the input order, sweeps its range at two speeds."""
    return all(map(_has_fourier_pattern, columns))


def _has_fourier_pattern(values: NDArray) -> bool:
    is_rising = values[1:] > values[:-1]
    turning_points = np.flatnonzero(is_rising[1:] != is_rising[:-1]) + 1
    # Independent values turn at two rows in three, and a fast curve at one in four or fewer.
    if not _MIN_TURNING_POINT_COUNT <= len(turning_points) <= len(values) / 4:
        return False
    half_periods = np.diff(turning_points, prepend=0, append=len(values))
    if half_periods.max() < _MIN_PERIOD_RATIO * np.quantile(half_periods, 1 / 4):
        return False
    # Missing values are infinite, so quantiles are not interpolated.
    fractions = [_EXTREME_RANK_FRACTION, 1 - _EXTREME_RANK_FRACTION]
    low, high = np.quantile(values, fractions, method="nearest")
    turning_values = values[turning_points]
    is_extreme = np.where(is_rising[turning_points], turning_values < low, turning_values > high)
    return bool(is_extreme.mean() > _MIN_EXTREME_FRACTION)
