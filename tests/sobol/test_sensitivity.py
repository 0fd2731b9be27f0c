"""`sensitivity`: every kind of index from one fit, and the results that it omits."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from first_py import datasets, first_order_sobol, sensitivity, shapley_effects, total_sobol
from first_py._api import sensitivity as sensitivity_module
from first_py._sobol import shapley

INDEX_FUNCTIONS = {
    "total": total_sobol,
    "first_order": first_order_sobol,
    "shapley": shapley_effects,
}


@pytest.mark.parametrize("method", ["calibrated", "published"])
@pytest.mark.parametrize("correlation", [0, 0.6])
def test_result_matches_individual_functions_and_survives_pickling(correlation, method):
    data = datasets.gaussian_linear(400, 6, correlation=correlation)
    result = sensitivity(data.X, data.y, method=method)
    for kind, function in INDEX_FUNCTIONS.items():
        assert getattr(result, kind) == function(data.X, data.y, method=method)
        assert getattr(result, kind).explained_variance == result.explained_variance
    assert pickle.loads(pickle.dumps(result)) == result


def test_second_order_indices_match_analytic_values():
    data = datasets.ishigami(3000, 4)
    expected = np.zeros((4, 4))
    expected[0, 2] = expected[2, 0] = data.total[2]
    result = sensitivity(data.X, data.y)
    assert_allclose(result.second_order, expected, atol=0.025)
    assert (np.abs(result.second_order - expected) <= 3 * result.second_order_error).all()


@pytest.mark.parametrize("correlation", [0.3, 0.8])
def test_correlated_lognormal_inputs_have_all_indices_but_second_order(correlation):
    data = datasets.gaussian_linear(5000, 5, correlation=correlation, random_state=900)
    result = sensitivity(np.exp(data.X), data.y)
    for kind in INDEX_FUNCTIONS:
        assert_allclose(getattr(result, kind).values, getattr(data, kind), atol=0.03)
    assert result.independent_inputs is False
    assert result.second_order is None
    assert set(result.omitted) == {"second_order"}


@pytest.mark.parametrize(("correlation", "field"), [(0.5, "shapley"), (0, "second_order")])
def test_field_over_its_factor_limit_is_omitted(correlation, field, monkeypatch):
    monkeypatch.setattr(shapley, "MAX_PLAYERS", 3)
    monkeypatch.setattr(sensitivity_module, "MAX_SECOND_ORDER_FACTORS", 3)
    data = datasets.gaussian_linear(2000, 4, correlation=correlation)
    result = sensitivity(data.X, data.y)
    assert getattr(result, field) is None
    assert "3 factors" in result.omitted[field]
    assert_allclose(result.total.values, data.total, atol=0.04)


def test_first_order_index_of_factor_group_includes_its_interactions():
    data = datasets.ishigami(2000, 3)
    result = sensitivity(data.X, data.y, factor_groups={"pair": [0, 2]})
    assert_allclose(result.first_order.values, [data.total[0], data.total[1]], atol=0.03)
    assert list(result.effects) == ["x0", "x2", "x1"]


@settings(max_examples=25)
@given(
    row_count=st.integers(3, 80),
    column_count=st.integers(1, 5),
    value_count=st.integers(2, 50),
    noise=st.booleans(),
    seed=st.integers(0, 99),
)
def test_small_tables_give_finite_consistent_indices_in_any_row_order(
    row_count, column_count, value_count, noise, seed
):
    rng = np.random.default_rng(seed)
    X = rng.integers(value_count, size=(row_count, column_count))
    y = np.sin(X @ rng.normal(size=column_count) / value_count) + 0.1 * rng.normal(size=row_count)
    result = sensitivity(X, y, noise=noise, time=False)
    assert result == sensitivity(X[::-1], y[::-1], noise=noise, time=False)
    assert np.isfinite(result.to_frame()).all(axis=None)
    for effect in result.effects.values():
        assert np.isfinite([effect.mean, effect.std_error]).all()
    if result.independent_inputs:
        assert (result.first_order.values <= result.total.values + 1e-12).all()
        assert round(result.shapley.values.sum(), 9) in (0, 1)
