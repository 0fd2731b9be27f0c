"""Indices of a y with several outputs, including curves sampled at many times."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.stats import qmc

from first_py import datasets, first, sensitivity, total_sobol
from workloads.engineering import MODELS, EngineeringModel, compute_epidemic_curves


def make_curves(row_count, time_count):
    """Return X, and curves that depend only on x0 at the start and only on x1 at the end."""
    X, times = qmc.LatinHypercube(3, seed=0).random(row_count), np.linspace(0, 1, time_count)
    return X, np.outer(X[:, 0], 3 * (1 - times)) + np.outer(X[:, 1], times)


def compute_curve_variances(time_count):
    """Return the relative variance of those curves at each time, and the index of x0."""
    times = np.linspace(0, 1, time_count)
    x0_variances, x1_variances = 9 * (1 - times) ** 2, times**2
    variances = x0_variances + x1_variances
    return variances, x0_variances / variances


@pytest.mark.parametrize("correlation", [0, 0.7])
def test_indices_by_output_match_analytic_values(correlation, rng):
    data_a, data_b = (
        datasets.gaussian_linear(3000, coefficients=values, correlation=correlation, noise=0.3)
        for values in ([1, 0.5, 0], [0, 1, 2])
    )
    outputs = np.column_stack([data_a.y, 100 * data_b.y, rng.normal(size=3000)])
    result = sensitivity(data_a.X, outputs)
    for kind in "total", "first_order", "shapley":
        expected = [getattr(data_a, kind), getattr(data_b, kind), [0] * 3]
        assert_allclose(getattr(result, kind).by_output, expected, atol=0.04)


@pytest.mark.parametrize("time_count", [3, 12, 120, 10_000])
@pytest.mark.parametrize("output_weights", ["equal", "variance"])
def test_curve_has_pointwise_indices_and_their_weighted_mean(time_count, output_weights):
    variances, x0_indices = compute_curve_variances(time_count)
    result = total_sobol(*make_curves(150, time_count), output_weights=output_weights)
    expected = np.column_stack([x0_indices, 1 - x0_indices, np.zeros(time_count)])
    assert_allclose(result.by_output, expected, atol=0.01)
    weights = None if output_weights == "equal" else variances
    assert_allclose(result.values, np.average(expected, axis=0, weights=weights), atol=0.02)


def test_noise_is_excluded_from_pointwise_indices(rng):
    X, curves = make_curves(400, 300)
    _, x0_indices = compute_curve_variances(300)
    result = total_sobol(X, curves + 0.1 * rng.normal(size=curves.shape), output_weights="variance")
    assert_allclose(result.by_output[:, 0], x0_indices, atol=0.08)
    assert result.noise_variance == pytest.approx(300 * 0.01, rel=0.1)


@pytest.mark.parametrize("function", [first, total_sobol])
@pytest.mark.parametrize("method", ["calibrated", "published"])
def test_variance_weighted_curve_matches_its_principal_components(function, method):
    def compute_indices(y):
        return function(X, y, method=method, output_weights="variance").to_frame().iloc[:, 0]

    X, curves = make_curves(600, 120)
    components = curves @ np.linalg.svd(curves, full_matrices=False).Vh[:2].T
    curve_indices = compute_indices(curves)
    assert_allclose(curve_indices, compute_indices(components), atol=0.02)
    assert curve_indices.iloc[0] > 5 * curve_indices.iloc[1] > 0.3


def test_constant_output_is_excluded_and_reported():
    X = qmc.LatinHypercube(3, seed=0).random(150)
    outputs = pd.DataFrame({"flow": X[:, 0] ** 2, "start": 1.0, "heat": X[:, 1] + X[:, 2]})
    result = total_sobol(X, outputs)
    assert result.outputs == ("flow", "heat")
    assert result.constant_outputs == ("start",)
    assert_allclose(result.by_output, [[1, 0, 0], [0, 0.5, 0.5]], atol=0.01)


@pytest.mark.filterwarnings("ignore:.*of the variance of")
@pytest.mark.parametrize("is_stated", [False, True])
def test_each_output_of_epidemic_curve_is_as_accurate_as_alone(is_stated):
    distributions = MODELS["epidemic"].distributions[:4]
    options = {"distributions": distributions} if is_stated else {}
    steps = np.r_[4:24:3, 40, 70]  # from exponential growth to the peak
    model = EngineeringModel(lambda X: compute_epidemic_curves(X, 71)[:, steps], distributions)
    X, curves = model.draw_runs(200, 0)
    result = total_sobol(X, curves, **options)
    for output in 0, 7:
        step = steps[output]
        single = EngineeringModel(
            lambda X, n=step + 1: compute_epidemic_curves(X, n)[:, -1], distributions
        )
        expected = single.compute_total_indices(18)
        errors = np.abs(result.by_output[output] - expected)
        alone = total_sobol(X, curves[:, output], **options)
        assert errors.max() < 1.5 * np.abs(alone.values - expected).max() + 0.01
        assert (errors < 1.96 * result.by_output_error[output] + 0.005).all()


def test_xarray_response_keeps_its_coordinates():
    X, curves = make_curves(80, 6)
    curves[:, 4] = 0
    coordinates = {"depth": [0.5, 2.5], "site": ["a", "b", "c"]}
    y = xr.DataArray(curves.reshape(80, 2, 3), coordinates, ("run", "depth", "site"))
    result = total_sobol(X, y)
    dataset = result.to_xarray()
    assert result.constant_outputs == ("2.5, b",)
    assert dataset["by_output_error"].dims == ("depth", "site", "factor")
    expected = np.where(np.arange(6) == 4, np.nan, compute_curve_variances(6)[1])
    assert_allclose(dataset["by_output"].sel(factor="x0"), expected.reshape(2, 3), atol=0.02)
    assert dataset["value"].sel(factor="x1") == result["x1"]
