"""`Selection.held_out_scores`, which repeat the search without each fold."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from first_py import first
from first_py._selection import cross_validation


def test_scores_of_classes_match_those_on_new_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(23_000, 4))
    y = rng.random(23_000) < expit(2 * X[:, 0] + X[:, 1] - 1)
    result = first(X[:3000], y[:3000])
    scores, model, X_new, y_new = result.held_out_scores, result.model, X[3000:], y[3000:]
    assert scores.row_count == 3000
    assert scores.r_squared == pytest.approx(model.score(X_new, y_new), abs=0.03)
    assert scores.error == pytest.approx(np.mean(model.predict(X_new) != y_new), abs=0.02)
    assert scores.baseline_error == pytest.approx(y[:3000].mean())
    assert scores.auc == pytest.approx(
        roc_auc_score(y_new, model.predict_proba(X_new)[:, 1]), abs=0.02
    )


def test_factors_that_were_selected_by_chance_score_nothing():
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(100, 500)), rng.normal(size=100)
    result = next(
        r for r in (first(X, rng.permutation(y), fdr=0.9) for _ in range(20)) if r.selected
    )
    assert result.explained_variance > 0.1
    assert result.held_out_scores.r_squared < 0.03


def test_score_includes_the_noise_between_replicates():
    rng = np.random.default_rng(2)
    X = np.repeat(rng.random((100, 2)), 10, axis=0)
    scores = first(X, np.sqrt(12) * X[:, 0] + rng.normal(size=1000)).held_out_scores
    assert scores.row_count == 1000
    assert scores.r_squared == pytest.approx(0.5, abs=0.08)
    assert scores.error == pytest.approx(1, abs=0.08)


def test_wide_table_is_validated_on_a_sample_of_its_rows(monkeypatch):
    monkeypatch.setattr(cross_validation, "_MAX_CELL_COUNT", 6000)
    rng = np.random.default_rng(3)
    X = rng.normal(size=(3000, 5))
    scores = first(X, 2 * X[:, 3] + rng.normal(size=3000)).held_out_scores
    assert scores.row_count == 1200
    assert scores.r_squared == pytest.approx(0.8, abs=0.04)


def test_two_groups_have_no_scores():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(200, 2))
    assert (
        first(X, X[:, 0] + rng.normal(size=200), groups=np.arange(200) % 2).held_out_scores is None
    )
