"""The shortcuts for dependent inputs, against a projection of the fit onto every subset."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from first_py._api.common import run_calibrated_search
from first_py._sobol import elimination, partners, term_pool
from first_py._sobol.conditional_variance import build_projection_scorer
from first_py._sobol.shapley import draw_shapley_values
from first_py.options import Options

PLAYERS = tuple(range(9))


@pytest.fixture(scope="module", params=["plain", "weighted outputs"])
def model(request):
    """Correlated columns with squared effects, a proxy in column 7 and a copy in column 8."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 9)) + 1.5 * rng.normal(size=(1500, 1))
    X[:, 7], X[:, 8] = np.abs(X[:, 0]) + rng.normal(size=1500), X[:, 1]
    y = X[:, :7] @ np.linspace(1, 2, 7) + X[:, 0] ** 2 + X[:, 2] * X[:, 3] + rng.normal(size=1500)
    options = Options(n_jobs=1)
    if request.param != "plain":
        y = np.column_stack([y, 3 * X[:, 4] + rng.normal(size=1500)])
        options = Options(n_jobs=1, sample_weight=rng.uniform(0.5, 2, 1500))
    return run_calibrated_search(X, y, options).fit.model


def build_scorer(model):
    return build_projection_scorer(model, Options(), 0)


def test_pooled_shapley_values_match_separate_projections(model):
    scorer, players = build_scorer(model), (0, 1, 2, 3, 7, 8)
    pooled = scorer.get_coalition_scorer(PLAYERS)
    assert pooled is not scorer
    values = [
        draw_shapley_values(each.score_subsets, players, None).sum(axis=2) / scorer.variance.sum()
        for each in (pooled, scorer)
    ]
    assert_allclose(*values, atol=0.003)


def test_lazy_elimination_gives_the_exhaustive_order_from_fewer_subsets(model, monkeypatch):
    selected, lazy, exhaustive = tuple(sorted(model.factors)), *map(build_scorer, [model] * 2)
    order = elimination.order_by_elimination(lazy, selected)
    monkeypatch.setattr(elimination, "_REMOVAL_BATCH_SIZE", len(selected))
    assert order == elimination.order_by_elimination(exhaustive, selected)
    assert len(lazy._cache) < len(exhaustive._cache)


def test_partners_match_the_scores_of_all_pairs(model, monkeypatch):
    selected, scorer = tuple(sorted(model.factors)), build_scorer(model)
    screened = partners.find_partners(scorer, selected)
    monkeypatch.setattr(partners, "_MAX_RELATIVE_BOUND", 1e9)
    assert screened == partners.find_partners(scorer, selected)
    assert any(screened.values())


def test_batch_grams_give_the_scores_of_the_rows(model, monkeypatch):
    subsets = [(0,), (1, 8), (2, 3, 7), (0, 1, 2, 3, 4, 8)]
    model, scores = replace(model, smoothers=()), []
    for max_size in 0, np.inf:
        monkeypatch.setattr(term_pool, "_MAX_BATCH_GRAM_SIZE", max_size)
        monkeypatch.setattr(term_pool, "_MULTIPLICATIONS_PER_ROW", max_size)
        scorer = build_scorer(model).get_coalition_scorer(PLAYERS)
        assert (scorer._batch_grams is None) == (max_size == 0)
        scores.append(scorer.score_subsets(subsets))
    assert_allclose(*scores, atol=1e-6)
