"""Best subsets, through `get_best_subset` and `max_factors`."""

import pickle

import numpy as np
import pytest

from first_py import datasets, first


def make_proxy_problem(seed):
    """The mean needs x0 and x1, but x2, a noisy sum of both, is the best single factor."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 8))
    X[:, 2] = X[:, 0] + X[:, 1] + 0.6 * rng.normal(size=1500)
    return X, X[:, 0] + X[:, 1] + 0.25 * X[:, 2] + 0.2 * X[:, 3] + 0.3 * rng.normal(size=1500)


@pytest.mark.parametrize("goal", ["needed", "predict"])
def test_swaps_replace_the_first_factor_of_the_path(goal):
    X, y = make_proxy_problem(0)
    result = first(X, y, goal=goal)
    assert result.get_best_subset(1).factors == ("x2",)
    assert set(result.get_best_subset(2).factors) == {"x0", "x1"}
    limited = first(X, y, goal=goal, max_factors=2)
    assert set(limited.selected) == {"x0", "x1"}
    assert limited.model.feature_names == ["x0", "x1"]
    assert limited.importance[:2] == pytest.approx(0.5, abs=0.06)


def test_included_factor_stays_in_the_subset():
    X, y = make_proxy_problem(1)
    assert set(first(X, y, max_factors=2, include=[7]).selected) == {"x2", "x7"}


def test_subset_scores_estimate_held_out_scores():
    train, test = (datasets.friedman(2000, 8, random_state=seed) for seed in (0, 1))
    result = first(train.X, train.y)
    for size in 1, 3, 5:
        subset = result.get_best_subset(size)
        columns = [result.names.index(name) for name in subset.factors]
        held_out = first(train.X[:, columns], train.y).model.score(test.X[:, columns], test.y)
        assert subset.score == pytest.approx(held_out, abs=0.05)


def test_subset_scores_keep_groups_whole():
    """Within groups x0 identifies the random intercept, which new groups do not share."""
    rng = np.random.default_rng(2)
    groups = np.repeat(np.arange(20), 50)
    X = np.column_stack([groups, rng.normal(size=1000)])
    y = 2 * rng.normal(size=20)[groups] + X[:, 1]
    result = first(X, y, groups=groups, include=[0, 1], categorical=[0])
    assert result.get_best_subset(2).score < 0.4


def test_factor_with_very_many_levels_is_scored_in_full():
    rng = np.random.default_rng(5)
    codes, z = rng.integers(1000, size=15_000), rng.normal(size=15_000)
    y = rng.normal(size=1000)[codes] + 0.7 * z + 0.3 * rng.normal(size=15_000)
    result = first(np.column_stack([codes, z]), y, categorical=[0], max_factors=1)
    assert result.selected == ["x0"]
    assert result.get_best_subset(2).score > 0.88


def test_subsets_survive_pickling():
    result = first(*make_proxy_problem(3), goal="predict")
    restored = pickle.loads(pickle.dumps(result))
    assert [restored.get_best_subset(n) for n in range(1, 9)] == [
        result.get_best_subset(n) for n in range(1, 9)
    ]


@pytest.mark.parametrize("factor_count", [0, 9, 1.5, "2"])
def test_size_outside_the_path_is_refused(factor_count):
    with pytest.raises(ValueError, match="factor_count"):
        first(*make_proxy_problem(4)).get_best_subset(factor_count)
