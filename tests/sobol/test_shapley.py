"""Shapley effects: efficiency, permutation sampling, and the limit on the number of factors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from first_py import datasets, first, shapley_effects
from first_py._sobol import shapley

METHODS = ["published", "calibrated"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("noise", [True, False])
def test_shapley_effects_sum_to_one(method, noise):
    data = datasets.gaussian_linear(600, 6, correlation=0.7)
    result = shapley_effects(data.X, data.y, method=method, noise=noise)
    assert result.values.sum() == pytest.approx(1)


@pytest.mark.parametrize("method", METHODS)
def test_shapley_importances_of_selection_sum_to_one(method):
    data = datasets.gaussian_linear(600, 6, correlation=0.7)
    result = first(data.X, data.y, method=method, importance="shapley")
    assert result.importance.sum() == pytest.approx(1)


@pytest.mark.parametrize("method", METHODS)
def test_permutation_sampling_matches_exact_values(method, monkeypatch):
    data = datasets.gaussian_linear(500, 7, correlation=0.8)
    exact = shapley_effects(data.X, data.y, method=method)
    monkeypatch.setattr(shapley, "MAX_EXACT_PLAYERS", 2)
    sampled = shapley_effects(data.X, data.y, method=method)
    errors = np.abs(sampled.values - exact.values)
    assert sampled.values.sum() == pytest.approx(1)
    assert 1e-6 < errors.max() < 0.04
    assert (errors < 3 * sampled.std_error).all()
    assert sampled.std_error.mean() > exact.std_error.mean()


def test_published_method_accepts_64_factors_and_rejects_65():
    data = datasets.gaussian_linear(60, 65)
    result = shapley_effects(data.X[:, :64], data.y, method="published", noise=False)
    assert result.values.sum() == pytest.approx(1)
    with pytest.raises(ValueError, match=r"64 factors, and 65 .*total_sobol"):
        shapley_effects(data.X, data.y, method="published")


def test_inert_columns_do_not_count_toward_factor_limit():
    data = datasets.ishigami(1000, 100)
    assert_allclose(shapley_effects(data.X, data.y).values, data.shapley, atol=0.06)


def test_independent_inputs_have_no_factor_limit(rng):
    X = rng.random((3000, 70))
    assert_allclose(shapley_effects(X, X.sum(axis=1)).values, 1 / 70, atol=0.002)
