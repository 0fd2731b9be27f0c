"""The default method on rows with identical features, which it detects without `groups`."""

import numpy as np
import pytest

from first_py import first
from tests.support.public_functions import (
    make_integer_data,
    raise_on_warnings,
    select_indices,
    select_names,
)
from tests.support.simulation import draw_datasets, draw_features_and_target
from workloads.scenarios import DUPLICATE_SCENARIOS


@pytest.mark.parametrize("name", ["twenty_replicates", "replicated_factorial"])
def test_active_factors_are_recovered_from_replicated_designs(name):
    for X, y, active in draw_datasets(DUPLICATE_SCENARIOS[name], 5):
        assert select_indices(X, y) == active


@raise_on_warnings
@pytest.mark.parametrize(("replicate_count", "noise_scale"), [(2, 0), (20, 0), (20, 10)])
def test_replication_does_not_change_selection(replicate_count, noise_scale):
    X, y = make_integer_data()
    replicated_X = np.repeat(X.to_numpy(), replicate_count, axis=0)
    noise = noise_scale * np.random.default_rng(0).normal(size=len(replicated_X))
    replicated_y = np.repeat(y.to_numpy(), replicate_count) + noise
    assert select_names(replicated_X, replicated_y) == select_names(X, y) == {"x0", "x1"}


def test_variance_within_replicates_counts_as_noise():
    X, y = draw_features_and_target(DUPLICATE_SCENARIOS["twenty_replicates"])
    assert first(X[:, 3:], y).selected == []
    assert first(X, y).noise_variance >= 0.9


def test_oversampled_minority_class_gives_no_false_positives():
    exact_count = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.integers(4, size=(2000, 6))
        y = rng.random(2000) < 0.1 * X[:, 0] / 3
        copied_indices = rng.choice(np.flatnonzero(y), 2000 - 2 * y.sum())
        row_indices = np.r_[np.arange(2000), copied_indices]
        exact_count += first(X[row_indices], y[row_indices]).selected == ["x0"]
    assert exact_count >= 9


def test_one_hot_encoded_category_is_not_treated_as_replicates():
    rng = np.random.default_rng(0)
    levels = rng.integers(210, size=4000)
    effects = np.append([4, -4, 3], np.zeros(207))
    result = first(np.eye(210)[levels], effects[levels] + 0.3 * rng.normal(size=4000))
    assert result.row_dependence == ()
    assert sorted(result.columns) == [0, 1, 2]


def draw_drifting_runs(seed, drift):
    """Return 100 points that were run four times, with a row counter last, in shuffled order."""
    rng = np.random.default_rng(seed)
    counter = np.arange(400)
    X = np.column_stack([np.tile(rng.normal(size=(100, 5)), (4, 1)), counter])
    y = X[:, 0] + drift * counter / 400 + 0.3 * rng.normal(size=400)
    order = rng.permutation(400)
    return X[order], y[order]


@pytest.mark.filterwarnings("ignore:.*row counter")
@pytest.mark.parametrize("seed", range(3))
def test_counter_that_explains_replicates_is_a_factor(seed):
    X, y = draw_drifting_runs(seed, drift=4)
    result = first(X, y)
    assert set(result.selected) == {"x0", "x5"}
    assert result.explained_variance == pytest.approx(1 - 0.09 / y.var(), abs=0.02)
    assert result.row_dependence == ("groups",)


@pytest.mark.parametrize("seed", range(3))
def test_unrelated_counter_does_not_prevent_merging(seed):
    assert first(*draw_drifting_runs(seed, drift=0)).row_dependence == ("replicates",)
