"""Families of time series: unrelated ones, and seasonal ones with a lag of y as a column."""

from functools import partial

import numpy as np
from scipy.signal import lfilter

from workloads.families.problem import Problem, draw_log_uniform, draw_sizes

BURN_IN_ROWS = 200


def draw_independent_series(draw_filter, rng):
    """Return white noise passed through the (numerator, denominator) of `draw_filter(rng)`."""
    row_count, column_count, _ = draw_sizes(rng, rows=(200, 3000), columns=(4, 20))
    numerator, denominator = draw_filter(rng)
    innovations = rng.normal(size=(row_count + BURN_IN_ROWS, column_count + 1))
    series = lfilter(numerator, denominator, innovations, axis=0)[BURN_IN_ROWS:]
    return Problem(series[:, 1:], series[:, 0], set(), set())


def draw_ar2_filter(rng):
    radius = rng.uniform(0.7, 0.98)
    angle = rng.uniform(0, 1.2)
    return [1], [1, -2 * radius * np.cos(angle), radius**2]


def draw_moving_average_filter(rng):
    return np.ones(draw_log_uniform(rng, 2, 30)), [1]


SERIES_FAMILIES = {
    "random_walks": partial(draw_independent_series, lambda rng: ([1], [1, -1])),
    "ar_2": partial(draw_independent_series, draw_ar2_filter),
    "moving_averages": partial(draw_independent_series, draw_moving_average_filter),
}


def draw_seasonal_series(rng):
    """Return a seasonal y with autoregressive noise, its lag of one period, and other series.

    Column 0 is that lag, and column 1 is a driver of y. The rest are unrelated series.
    """
    row_count, column_count, _ = draw_sizes(rng, rows=(400, 4000), columns=(4, 16))
    period = int(rng.choice([4, 7, 12, 24]))
    length = row_count + period
    profile = rng.normal(size=period)
    if rng.random() < 0.5:
        profile = np.sin(2 * np.pi * np.arange(period) / period) + 0.2 * profile
    season = np.resize(profile / profile.std(), length)

    def draw_ar1_series(coefficients):
        phi = rng.choice(coefficients)
        innovations = rng.normal(size=length + BURN_IN_ROWS)
        return lfilter([np.sqrt(1 - phi**2)], [1, -phi], innovations)[BURN_IN_ROWS:]

    driver, noise = draw_ar1_series([0, 0.5]), draw_ar1_series([0, 0.5, 0.8])
    y = rng.uniform(1.5, 6) * season + driver + rng.uniform(0.3, 1) * noise
    unrelated = [draw_ar1_series([0, 0.8, 0.95, 0.99])[period:] for _ in range(column_count - 2)]
    X = np.column_stack([y[:-period], driver[period:], *unrelated])
    return Problem(X, y[period:], {0, 1}, {0, 1}, {"time": np.arange(row_count)})


SEASONAL_FAMILIES = {"seasonal_lags": draw_seasonal_series}
