"""The default method with `sample_weight`: survey weights, exposures and case-control samples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from first_py import first, stability, substitutes
from first_py._data import take_rows
from tests.support.tables import make_table
from workloads.real_tables import load_frame
from workloads.weighted import POPULATION_IMPORTANCE, WEIGHTED_SCENARIOS, draw_biased_sample


def make_weighted_data(row_count=400):
    """Return four uniform columns, a target of the first two, and lognormal weights."""
    rng = np.random.default_rng(0)
    X = rng.random((row_count, 4))
    y = np.sin(5 * X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=row_count)
    return X, y, rng.lognormal(size=row_count)


def test_equal_weights_are_equivalent_to_no_weights():
    X, y, _ = make_weighted_data()
    assert first(X, y, sample_weight=np.full(len(y), 7)) == first(X, y)


def test_result_is_invariant_to_the_scale_of_weights():
    X, y, weights = make_weighted_data()
    assert first(X, y, sample_weight=weights * 2.0**900) == first(X, y, sample_weight=weights)


def test_zero_weight_drops_a_row_even_if_its_target_is_missing():
    X, y, weights = make_weighted_data()
    weights[::3] = 0
    y[0] = np.nan
    is_kept = weights > 0
    expected = first(X[is_kept], y[is_kept], sample_weight=weights[is_kept])
    assert first(X, y, sample_weight=weights) == expected


def test_result_is_invariant_to_row_order_when_rows_differ_only_in_weight():
    X, y, weights = make_weighted_data()
    X, y = np.round(2 * X), y > 0.5
    order = np.random.default_rng(0).permutation(len(y))
    expected = first(X, y, sample_weight=weights)
    assert first(X[order], y[order], sample_weight=weights[order]) == expected


def test_take_rows_keeps_weights_aligned_and_normalized():
    X, y, weights = make_weighted_data()
    subsample = take_rows(make_table(X, y, sample_weight=weights), slice(50))
    expected = weights[subsample.rows.source_indices]
    assert_allclose(subsample.rows.weights, expected / expected.mean())


@pytest.mark.parametrize(
    ("corrupt_weights", "message"),
    [
        (lambda weights: np.append(weights[1:], -1), "negative or infinite in 1 rows"),
        (lambda weights: np.append(weights[1:], np.inf), "negative or infinite in 1 rows"),
        (lambda weights: np.append(weights[1:], np.nan), "missing in 1 rows"),
        (lambda weights: 0 * weights, "zero in every row"),
        (lambda weights: weights[1:], "sample_weight has 399"),
        (lambda weights: weights.astype(str), "must hold numbers"),
        (lambda weights: weights == weights.max(), "has 1 with a weight"),
    ],
    ids=["negative", "infinite", "missing", "all zero", "too short", "strings", "one positive"],
)
def test_invalid_weights_are_rejected(corrupt_weights, message):
    X, y, weights = make_weighted_data()
    with pytest.raises((ValueError, TypeError), match=message):
        first(X, y, sample_weight=corrupt_weights(weights))


@pytest.mark.parametrize("biased_by", ["x", "y"])
def test_inverse_probability_weights_recover_population_importances(biased_by):
    samples = [draw_biased_sample(biased_by, seed) for seed in range(4)]
    X, y, _ = samples[0]
    assert np.abs(first(X, y).importance - POPULATION_IMPORTANCE).max() > 0.1
    results = [first(X, y, sample_weight=weights) for X, y, weights in samples]
    mean_importance = np.mean([result.importance for result in results], axis=0)
    assert_allclose(mean_importance, POPULATION_IMPORTANCE, atol=0.03)
    for result in results:
        assert np.all(np.abs(result.importance - POPULATION_IMPORTANCE) <= 3 * result.std_error)
        assert result.explained_variance == pytest.approx(7 / 8, abs=0.015)
        assert result.noise_variance == pytest.approx(1, abs=0.1)


def test_neighbor_smoother_uses_weights():
    rng = np.random.default_rng(2)
    X = rng.random((30_000, 4))
    y = np.sin(20 * (X[:, 0] + X[:, 1])) + 2 * X[:, 2] + 0.3 * rng.normal(size=len(X))
    probabilities = np.where(y > 1, 0.3, 0.1)
    is_sampled = rng.random(len(y)) < probabilities
    result = first(X[is_sampled], y[is_sampled], sample_weight=1 / probabilities[is_sampled])
    assert_allclose(result.importance, [0.6, 0.6, 0.4, 0], atol=0.05)


def test_merged_replicates_use_weights():
    rng = np.random.default_rng(3)
    X = np.repeat(rng.random((300, 3)), 4, axis=0)
    has_full_weight = np.arange(len(X)) % 4 == 0
    y = np.where(has_full_weight, X[:, 0], X[:, 1]) + 0.05 * rng.normal(size=len(X))
    result = first(X, y, sample_weight=np.where(has_full_weight, 1, 1e-4))
    assert_allclose(result.importance, [1, 0, 0], atol=0.01)
    assert result.row_dependence == ("replicates",)


@pytest.mark.parametrize("scenario", WEIGHTED_SCENARIOS.values(), ids=WEIGHTED_SCENARIOS)
def test_weighted_selection_has_controlled_type_one_error_and_power(scenario):
    draws = (scenario(np.random.default_rng([seed, 31])) for seed in range(40))
    supports = np.array([first(X, y, **options).support for X, y, options in draws])
    assert supports[:, 1:].any(axis=1).sum() <= 2
    assert supports[:, 0].mean() >= 0.95


def test_exposure_weighted_claim_rate_depends_on_age_and_group():
    frame = load_frame("MASS", "Insurance")
    frame["rate"] = frame.pop("Claims") / frame["Holders"]
    assert sorted(first(frame, "rate", sample_weight="Holders").selected) == ["Age", "Group"]


def test_substitutes_and_stability_use_weights():
    X, _, _ = make_weighted_data(row_count=800)
    has_full_weight = np.arange(800) % 2 == 0
    noise = 0.1 * np.random.default_rng(5).normal(size=800)
    y = np.where(has_full_weight, X[:, 0], X[:, 1]) + noise
    options = {"sample_weight": np.where(has_full_weight, 1, 1e-4), "time": False, "n_jobs": 1}
    assert substitutes(X, y, **options)["x0"].alone == pytest.approx(0.89, abs=0.03)
    assert stability(X, y, n_subsamples=4, **options).frequency.tolist() == [1, 0, 0, 0]


def test_class_with_negligible_weight_gives_finite_results():
    X, y, _ = make_weighted_data()
    result = first(X, y > 0, sample_weight=np.where(y > 0, 1, 1e-30))
    assert np.isfinite([*result.importance, *result.std_error, result.noise_variance]).all()
