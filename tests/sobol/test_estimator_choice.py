"""The tests for independent inputs and for signal, which determine the estimator."""

import numpy as np
import pandas as pd
import pytest

from first_py import rank_factors, total_sobol

# Each turns independent uniform columns into a table with dependent columns.
DEPENDENT_INPUTS = {
    "quadratic": lambda X, rng: np.column_stack([X, (X[:, 0] - 0.5) ** 2]),
    "product": lambda X, rng: np.column_stack([X, (X[:, 0] - 0.5) * (X[:, 1] - 0.5)]),
    "simplex": lambda X, rng: rng.dirichlet(np.ones(8), len(X)),
    "categorical": lambda X, rng: pd.DataFrame(X).assign(interval=pd.cut(X[:, 0], 9).astype(str)),
    "discrete": lambda X, rng: np.floor(3 * (0.6 * X + 0.4 * rng.random((len(X), 1)))),
}


@pytest.mark.parametrize("dependence", DEPENDENT_INPUTS)
def test_dependent_inputs_are_detected(dependence, rng):
    X = DEPENDENT_INPUTS[dependence](rng.random((600, 3)), rng)
    signal = np.asarray(X)[:, :2].astype(float).sum(axis=1)
    y = signal + 0.3 * signal.std() * rng.normal(size=600)
    assert total_sobol(X, y).independent_inputs is False


def test_independent_discrete_columns_are_accepted_on_large_sample(rng):
    binary_columns = rng.random((30_000, 4)) < [0.5, 0.3, 0.01, 0.004]
    X = np.column_stack([binary_columns, rng.integers(3, size=30_000)])
    assert total_sobol(X, X.sum(axis=1) + rng.normal(size=30_000)).independent_inputs


def test_independence_and_signal_tests_control_type_one_error(rng):
    results = [total_sobol(rng.lognormal(size=(60, 6)), rng.normal(size=60)) for _ in range(60)]
    assert sum(not result.independent_inputs for result in results) <= 1
    assert sum(result.has_signal for result in results) <= 3


@pytest.mark.parametrize("method", ["calibrated", "published"])
def test_pure_noise_has_no_signal_and_uninformative_intervals(method, rng):
    for _ in range(8):
        result = total_sobol(rng.random((300, 4)), rng.normal(size=300), method=method)
        low, high = result.confidence_interval()
        assert not result.has_signal
        assert (low <= 0).all()
        assert (high > 0.99).all()


def test_ranking_of_pure_noise_has_no_signal_and_large_errors(rng):
    result = rank_factors(rng.random((300, 4)), rng.normal(size=300))
    assert not result.has_signal
    assert result.std_error.min() > 0.5
