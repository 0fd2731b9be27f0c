"""Selection problems with sample weights.

`WEIGHTED_SCENARIOS[name](rng)` returns X, y and options for `first`. Only column 0 is active.
"""

import numpy as np
from scipy.signal import lfilter

# The importances in the population that `draw_biased_sample` samples.
POPULATION_IMPORTANCE = np.array([4, 1, 2, 0, 0]) / 7


def draw_biased_sample(biased_by, seed):
    """Return X, y and inverse-probability weights. Inclusion depends on `biased_by`: "x" or "y"."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40_000, 5))
    y = 2 * X[:, 0] + X[:, 1] + X[:, 2] ** 2 + rng.normal(size=len(X))  # variances 4, 1, 2 and 1
    probability = np.where(np.abs(X[:, 0] if biased_by == "x" else y / 3) < 0.7, 0.6, 0.06)
    is_included = rng.random(len(y)) < probability
    return X[is_included], y[is_included], 1 / probability[is_included]


def draw_poisson_rates(rng):
    X = rng.random((2000, 10))
    exposure = rng.lognormal(sigma=2, size=2000)
    X[:, -1] = exposure
    return X, rng.poisson(0.2 * exposure * np.exp(X[:, 0])) / exposure, {"sample_weight": exposure}


def draw_survey(rng):
    X = rng.normal(size=(1000, 10))
    return X, X[:, 0] + rng.exponential(size=1000), {"sample_weight": np.exp(X[:, -1])}


def draw_case_control_sample(rng):
    """Return all 300 events of about 20 million rows, and 3,000 of the other rows."""
    X = rng.random((3300, 10))
    X[:300, 0] **= 0.6
    y = np.arange(3300) < 300
    return X, y, {"sample_weight": np.where(y, 1, 6000), "time": False}


def draw_time_series(rng):
    series = lfilter([0.3], [1, -0.95], rng.normal(size=(1500, 9)), axis=0)
    options = {"sample_weight": rng.lognormal(size=1500), "time": np.arange(1500)}
    return series[:, 1:], series[:, 0] + series[:, 1], options


def draw_clustered_rows(rng):
    X = rng.normal(size=(600, 6))
    groups = rng.integers(12, size=600)
    X[:, 3:] = rng.normal(size=(12, 3))[groups]
    y = X[:, 0] + rng.normal(size=12)[groups] + rng.normal(size=600)
    return X, y, {"sample_weight": rng.lognormal(size=600), "groups": groups}


WEIGHTED_SCENARIOS = {
    "rates": draw_poisson_rates,
    "survey": draw_survey,
    "rare_rows_all_kept": draw_case_control_sample,
    "drifting": draw_time_series,
    "few_groups": draw_clustered_rows,
}
