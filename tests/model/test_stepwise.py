"""Stepwise selection of terms neither underfits nor overfits."""

import numpy as np
import pytest

from first_py._model.stepwise import select_terms_stepwise
from tests.support.binned_datasets import fit_regression, make_binned_dataset


def fit_stepwise(X, y):
    return select_terms_stepwise(fit_regression(make_binned_dataset(X, y)), range(X.shape[1]))


@pytest.mark.parametrize(
    "mean_function",
    [
        lambda a, b: np.sin(9 * a) + (b > 0.37),
        lambda a, b: a * np.exp(2 * b),
        lambda a, b: 3 * np.abs(a - b),
    ],
    ids=["sine and step", "product", "absolute difference"],
)
def test_residual_variance_approaches_noise_variance(mean_function):
    rng = np.random.default_rng(0)
    X, noise = rng.random((4000, 2)), 0.3 * rng.normal(size=4000)
    y = mean_function(*X.T) + noise
    residual_variance = fit_stepwise(X, y).noise_variance * y.var()
    assert 0.98 < residual_variance / noise.var() < 1.1


@pytest.mark.filterwarnings("ignore:Row .* of the variance of y")
@pytest.mark.parametrize("distribution", ["normal", "standard_cauchy", "lognormal"])
def test_pure_noise_adds_less_than_one_term_on_average(distribution):
    rng = np.random.default_rng(0)
    added_counts = []
    for _ in range(20):
        X, y = rng.random((500, 4)), getattr(rng, distribution)(size=500)
        added_counts.append(len(fit_stepwise(X, y).terms) - 1)  # without the intercept
    assert np.mean(added_counts) < 1
