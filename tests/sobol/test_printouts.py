"""The notes that sensitivity results print below their tables."""

import pandas as pd
import pytest

from first_py import datasets, rank_factors, sensitivity, total_sobol


@pytest.mark.parametrize("method", ["calibrated", "published"])
def test_indices_print_explained_variance(method):
    data = datasets.gaussian_linear(400, 6)
    result = sensitivity(data.X, data.y, method=method)
    for indices in result.total, result.first_order, result.shapley:
        assert f"Explained: {result.explained_variance:.3f}" in repr(indices)


def test_sensitivity_prints_strongest_interaction():
    data = datasets.ishigami(3000, 4)
    assert "x0 with x2" in repr(sensitivity(data.X, data.y))


def test_sensitivity_prints_reason_for_omitted_field():
    data = datasets.gaussian_linear(400, 6, correlation=0.6)
    result = sensitivity(data.X, data.y)
    assert "dependent inputs" in result.omitted["second_order"]
    assert result.omitted["second_order"] in repr(result)


@pytest.mark.parametrize("method", ["calibrated", "published"])
@pytest.mark.parametrize("function", [total_sobol, rank_factors])
def test_result_without_signal_prints_note(function, method, rng):
    result = function(rng.random((300, 4)), rng.normal(size=300), method=method)
    assert "no signal" in repr(result)


def test_indices_print_names_of_constant_outputs(rng):
    X = rng.random((150, 2))
    result = total_sobol(X, pd.DataFrame({"flow": X[:, 0], "start": 1.0}))
    assert "left out: start" in repr(result)
