"""`Selection.interactions`, for dependent inputs and under links."""

import numpy as np
import pytest
from scipy.special import expit

from first_py import datasets, first
from workloads.explanations import draw_function


def find_pairs(X, y, **options):
    interactions = first(X, y, **options).interactions
    return [tuple(int(name[1:]) for name in interaction.factors) for interaction in interactions]


def test_true_pairs_lead_with_correlated_inputs():
    draws = [draw_function(seed, 0.5, pair_count=2) for seed in range(12)]
    assert sum(set(find_pairs(X, y)[:2]) == function.pairs for function, X, y in draws) >= 11


@pytest.mark.parametrize("response", ["number", "positive"])
def test_additive_y_has_no_pair_with_correlated_inputs(response):
    draws = [draw_function(seed, 0.5, 0, response) for seed in range(10)]
    assert sum(bool(find_pairs(X, y)) for _, X, y in draws) <= 1


def test_importance_is_the_second_order_index_for_independent_inputs():
    data = datasets.ishigami(3000, 5)
    (interaction,) = first(data.X, data.y).interactions
    assert interaction.factors == ("x0", "x2")
    assert interaction.importance == pytest.approx(data.total[2], abs=0.03)


def test_classes_are_additive_in_log_odds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    assert find_pairs(X, rng.random(6000) < expit(2 * X.sum(axis=1) - 3)) == []
    assert find_pairs(X, rng.random(6000) < expit(X[:, 0] + X[:, 1] * X[:, 2])) == [(1, 2)]


def test_product_is_an_interaction_unless_the_log_link_is_requested():
    rng = np.random.default_rng(1)
    X = rng.uniform(0, 3, (2000, 2))
    y = np.exp(X).prod(axis=1) * rng.gamma(100, 0.01, 2000)
    assert first(X, y).model.link == "log"
    assert find_pairs(X, y) == [(0, 1)]
    assert find_pairs(X, y, link="log") == []


def test_pair_that_only_a_smoother_fits_is_found():
    rng = np.random.default_rng(2)
    X = rng.random((4000, 3))
    y = np.sin(25 * X[:, 0] + 25 * X[:, 1]) + 0.1 * rng.normal(size=4000)
    (interaction,) = first(X, y).interactions
    assert interaction.factors == ("x0", "x1")
    assert interaction.importance > 0.5


def test_published_method_has_none():
    data = datasets.ishigami(200, 4)
    result = first(data.X, data.y, method="published")
    assert result.interactions is result.clusters is result.first_order is None
    assert result.held_out_scores is None
    with pytest.raises(ValueError, match="method='calibrated'"):
        result.plot_interaction("x0", "x2")
