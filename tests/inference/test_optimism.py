"""`explained_variance` after a choice among many columns, against its value in the population."""

import numpy as np
import pytest

from first_py import first

ROW_COUNT, COLUMN_COUNT = 150, 400


def measure_error(seed, loading, active_count):
    """Return the error of `explained_variance` on columns that share four normal components."""
    rng = np.random.default_rng(seed)
    loadings = loading * rng.normal(size=(COLUMN_COUNT, 4))
    covariance = loadings @ loadings.T + np.eye(COLUMN_COUNT)
    slopes = rng.choice([-1.0, 1.0], COLUMN_COUNT) * (np.arange(COLUMN_COUNT) < active_count)
    slopes *= np.sqrt(0.6 / (slopes @ covariance @ slopes))
    X = rng.normal(size=(ROW_COUNT, COLUMN_COUNT)) @ np.linalg.cholesky(covariance).T
    result = first(X, X @ slopes + np.sqrt(0.4) * rng.normal(size=ROW_COUNT))
    selected = np.flatnonzero(result.support)
    products = (covariance @ slopes)[selected]
    expected = products @ np.linalg.solve(covariance[np.ix_(selected, selected)], products)
    return result.explained_variance - expected


def test_choice_among_similar_columns_is_discounted(monkeypatch):
    corrected = np.mean([measure_error(seed, 0.6, 100) for seed in range(20)])
    monkeypatch.setattr("first_py._api.selection.estimate_optimism", lambda *arguments: 0.0)
    uncorrected = np.mean([measure_error(seed, 0.6, 100) for seed in range(20)])
    assert uncorrected > 0.06
    assert abs(corrected) < uncorrected / 2


def test_factors_without_competitors_are_not_discounted():
    assert abs(np.mean([measure_error(seed, 0.0, 2) for seed in range(20)])) < 0.025


@pytest.mark.parametrize("class_count", [None, 3])
def test_included_factor_is_not_discounted(class_count):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=ROW_COUNT)
    X = latent[:, None] + rng.normal(size=(ROW_COUNT, 100))
    y = latent if class_count is None else np.array(list("abc"))[np.digitize(latent, [-0.5, 0.5])]
    chosen = first(X, y, max_factors=1)
    included = first(X, y, max_factors=1, include=chosen.selected)
    assert included.explained_variance > chosen.explained_variance + 0.02
