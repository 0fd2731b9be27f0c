"""The public functions under one signature, for tests that apply to all of them."""

import numpy as np
import pandas as pd
import pytest

import first_py

ROW_COUNT = 200


def run_stability(X, y, **options):
    return first_py.stability(X, y, n_subsamples=2, **options)


def fit_selector(X, y, groups=None, **options):
    return first_py.FirstSelector(**options).fit(X, y, groups=groups).result_


INDEX_FUNCTIONS = [
    first_py.total_sobol,
    first_py.first_order_sobol,
    first_py.shapley_effects,
    first_py.rank_factors,
]
PUBLIC_FUNCTIONS = [
    first_py.first,
    *INDEX_FUNCTIONS,
    first_py.substitutes,
    run_stability,
    fit_selector,
]

parametrize_functions = pytest.mark.parametrize(
    "function", PUBLIC_FUNCTIONS, ids=lambda function: function.__name__
)
raise_on_warnings = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def make_integer_data():
    """Return a frame of integers that every dtype holds exactly, and a target of x0 and x1."""
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.integers(0, 100, (ROW_COUNT, 4)), columns=["x0", "x1", "x2", "x3"])
    y = 2 * X["x0"] + abs(X["x1"] - 50) * 3 + rng.integers(0, 20, ROW_COUNT)
    return X, y.astype(float)


def make_uniform_data():
    """Return a frame of the uniform columns a to d, and a noisy target of a and b."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((1000, 4)), columns=list("abcd"))
    return X, np.sin(5 * X["a"]) + X["b"] + 0.3 * rng.normal(size=1000)


def select_names(X, y, **options):
    """Return the set of the names that `first` selects."""
    return set(first_py.first(X, y, **options).selected)


def select_indices(X, y, **options):
    """Return the set of the factor indices that `first` selects."""
    return set(np.flatnonzero(first_py.first(X, y, **options).support).tolist())


def get_estimates(result):
    """Return the main estimates of any `result` as one vector."""
    match result:
        case first_py.Selection():
            return result.importance
        case first_py.Stability():
            return result.frequency
        case first_py.Substitutes():
            return np.array([(entry.alone, entry.loss) for entry in result]).ravel()
        case first_py.Ranking():
            return np.append(result.order, result.explained_variance)
    return result.values


def assert_estimates_close(actual, expected):
    """Assert that the results `actual` and `expected` agree, and are not all zero."""
    assert get_estimates(actual).any()
    np.testing.assert_allclose(get_estimates(actual), get_estimates(expected), atol=1e-6)
