"""Simulated data and parameter lists for the tests of first_py.linear."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from first_py import linear

_FITTING_FUNCTIONS = {
    "lm": linear.lm,
    "stepwise": linear.stepwise,
    "best_subsets": linear.best_subsets,
    "ridge": linear.ridge,
    "generalized_ridge": linear.generalized_ridge,
    "testimator": linear.testimator,
    "pcr": partial(linear.pcr, n_components=2),
    "bayesian_ridge": partial(linear.bayesian_ridge, n_draws=50, burn_in=10),
}

parametrize_fitting_functions = pytest.mark.parametrize(
    "fit_model", _FITTING_FUNCTIONS.values(), ids=_FITTING_FUNCTIONS
)


def make_arrays(row_count=60, column_count=4, seed=0):
    """Return correlated normal X, and y = 1 + 2 x0 - x1 + noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, column_count)) + 0.5 * rng.normal(size=(row_count, 1))
    return X, 1 + 2 * X[:, 0] - X[:, 1] + rng.normal(size=row_count)


def make_frame(row_count=80, seed=0):
    """Return numeric a, b and c, categorical f and g, and y that depends on a, f and b:g."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.normal(size=row_count) for name in "abc"})
    data["f"] = rng.choice(list("pqr"), row_count)
    data["g"] = rng.choice(list("uv"), row_count)
    noise = rng.normal(size=row_count)
    data["y"] = data.a + 2 * (data.f == "q") + 2 * data.b * (data.g == "v") + noise
    return data


def make_noise_frame(row_count, column_count):
    """Return independent standard normal columns x0, x1, ... and y."""
    values = np.random.default_rng(0).normal(size=(row_count, column_count + 1))
    return pd.DataFrame(values, columns=[*(f"x{index}" for index in range(column_count)), "y"])
