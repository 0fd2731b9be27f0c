"""Indices and their standard errors, against analytic values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from first_py import (
    datasets,
    first,
    first_order_sobol,
    rank_factors,
    sensitivity,
    shapley_effects,
    total_sobol,
)
from workloads.functions import ANALYTIC_DATASETS

INDEX_FUNCTIONS = {
    "total": total_sobol,
    "first_order": first_order_sobol,
    "shapley": shapley_effects,
}
METHODS = ["published", "calibrated"]


def evaluate_oscillating_function(X):
    """Return a function whose three total indices are 0.5. Polynomials cannot fit its sine."""
    return np.sqrt(2) * np.sin(60 * X[:, 0] * X[:, 1] + 40 * X[:, 0]) + np.sqrt(12) * X[:, 2]


@pytest.mark.parametrize("kind", INDEX_FUNCTIONS)
@pytest.mark.parametrize("name", ANALYTIC_DATASETS)
def test_indices_match_analytic_values_with_inert_columns(name, kind):
    data = ANALYTIC_DATASETS[name](5000, 8)
    result = INDEX_FUNCTIONS[kind](data.X, data.y)
    assert (np.abs(result.values - getattr(data, kind)) <= 3 * result.std_error + 0.01).all()
    assert result.std_error.max() < 0.03
    expected_noise_variance = data.y.var() - data.signal_variance
    assert result.noise_variance == pytest.approx(expected_noise_variance, abs=0.06 * data.y.var())


def test_default_method_has_lower_error_than_published_method():
    def compute_error(data, method):
        return np.linalg.norm(total_sobol(data.X, data.y, method=method).values - data.total)

    samples = [
        make_dataset(1000, column_count)
        for make_dataset in ANALYTIC_DATASETS.values()
        for column_count in (5, 10)
    ]
    ratios = [
        compute_error(data, "calibrated") / compute_error(data, "published") for data in samples
    ]
    assert np.exp(np.mean(np.log(ratios))) < 0.6


@pytest.mark.parametrize("kind", INDEX_FUNCTIONS)
def test_inert_columns_do_not_change_indices_of_active_columns(kind):
    data = datasets.ishigami(2000, 23)
    active_only = INDEX_FUNCTIONS[kind](data.X[:, :3], data.y)
    with_inert = INDEX_FUNCTIONS[kind](data.X, data.y)
    assert_allclose(with_inert.values[:3], active_only.values, atol=0.005)
    assert with_inert.values[3:].max() <= (0.06 if kind == "first_order" else 0)


def test_inert_columns_are_ranked_last():
    data = datasets.ishigami(3000, 6)
    result = rank_factors(data.X[:, ::-1], data.y)
    assert result.order[:3].tolist() == [4, 5, 3]
    assert_allclose(result.explained_variance, [0.44, 0.76, 1, 1, 1, 1], atol=0.04)


@pytest.mark.parametrize("kind", INDEX_FUNCTIONS)
def test_indices_of_pure_noise_are_zero(kind, rng):
    result = INDEX_FUNCTIONS[kind](rng.random((500, 4)), rng.normal(size=500))
    assert result.values.tolist() == [0] * 4
    assert np.isfinite(result.std_error).all()


@pytest.fixture(scope="module", params=METHODS)
def repeated_results(request):
    """The selection, and every kind of index from one fit, for each of 40 samples."""
    samples = [datasets.ishigami(1000, random_state=seed) for seed in range(40)]
    studies = [sensitivity(data.X, data.y, method=request.param) for data in samples]
    results = {kind: [getattr(study, kind) for study in studies] for kind in INDEX_FUNCTIONS}
    return results | {"importance": [first(d.X, d.y, method=request.param) for d in samples]}


@pytest.mark.parametrize("kind", ["importance", *INDEX_FUNCTIONS])
def test_standard_errors_match_standard_deviation_over_samples(repeated_results, kind):
    results = repeated_results[kind]
    values = np.array(
        [result.importance if kind == "importance" else result.values for result in results]
    )
    std_errors = np.array([result.std_error for result in results])
    # Column 2 is excluded: its first-order index is 0, where estimates are truncated.
    ratios = std_errors[:, :2].mean(axis=0) / values[:, :2].std(axis=0, ddof=1)
    assert ((ratios > 0.75) & (ratios < 1.8)).all(), ratios


def test_confidence_intervals_cover_analytic_values():
    is_covered = {kind: [] for kind in INDEX_FUNCTIONS}
    for seed in range(24):
        data = datasets.ishigami(10_000, random_state=seed)
        study = sensitivity(data.X, data.y)
        for kind, outcomes in is_covered.items():
            expected, (low, high) = getattr(data, kind), getattr(study, kind).confidence_interval()
            outcomes.append((low <= expected) & (expected <= high))
            assert (high - low).max() < 0.1
    for kind, outcomes in is_covered.items():
        assert np.mean(outcomes) >= 0.9, kind


def test_smoothers_recover_high_frequency_interaction(rng):
    X = rng.random((6000, 3))
    assert_allclose(total_sobol(X, evaluate_oscillating_function(X)).values, 0.5, atol=0.06)


def test_sample_weight_corrects_smoothers_for_oversampling(rng):
    X = rng.random((20_000, 3))
    y = evaluate_oscillating_function(X) + 0.5 * rng.normal(size=len(X))
    inclusion_probabilities = np.where(y > 3, 1, 0.3)
    is_sampled = rng.random(len(y)) < inclusion_probabilities
    weights = 1 / inclusion_probabilities[is_sampled]
    result = total_sobol(X[is_sampled], y[is_sampled], sample_weight=weights)
    assert_allclose(result.values, 0.5, atol=0.06)


def test_inverse_probability_weights_give_population_indices(rng):
    X = rng.random((12_000, 3))
    y = 2 * X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=len(X))
    inclusion_probabilities = 0.1 + 0.9 * (np.abs(X[:, 0] - 0.5) < 0.2)
    is_sampled = rng.random(len(X)) < inclusion_probabilities
    X, y, weights = X[is_sampled], y[is_sampled], 1 / inclusion_probabilities[is_sampled]
    assert_allclose(total_sobol(X, y, sample_weight=weights).values, [0.8, 0.2, 0], atol=0.025)
    assert total_sobol(X, y).values[0] < 0.7


def test_random_intercepts_are_not_attributed_to_group_level_columns(rng):
    groups = np.repeat(np.arange(60), 10)
    X = np.column_stack([rng.random(600), rng.random((60, 2))[groups]])
    y = 4 * X[:, 0] + rng.normal(size=60)[groups] + 0.3 * rng.normal(size=600)
    result = total_sobol(X, y, groups=groups)
    assert result.values[1:].max() < 0.06
    assert result.explained_variance == pytest.approx(0.55, abs=0.1)
