"""`LogisticSearch`, against scikit-learn and against exact leave-one-out fits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from first_py._model.logistic import LogisticSearch


def draw_classes(seed, row_count=200):
    rng = np.random.default_rng(seed)
    values = np.vstack([np.ones(row_count), rng.normal(size=(5, row_count))])
    y = rng.random(row_count) < expit(2 * values[1] - 2 * values[2])
    return values, y * 1.0, rng.uniform(0.5, 1.5, row_count)


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_weighted_fit_matches_scikit_learn(seed):
    values, y, weights = draw_classes(seed)
    search = LogisticSearch(values, y, weights)
    expected = LogisticRegression(C=1e4).fit(values[1:].T, y, weights).predict_proba(values[1:].T)
    probabilities = search.compute_probabilities(search.fit_series(list(range(6))))
    assert probabilities == pytest.approx(expected[:, 1], abs=0.03)


def test_held_out_error_matches_refits():
    values, y, weights = draw_classes(0, row_count=80)
    errors = []
    for row in range(80):
        fit = LogisticSearch(values, y, weights * (np.arange(80) != row)).fit_series([*range(6)])
        errors.append((y[row] - expit(fit.coefficients @ values[:, row])) ** 2)
    search = LogisticSearch(values, y, weights)
    error = search.estimate_held_out_error(search.fit_series([*range(6)]))
    assert error == pytest.approx(np.average(errors, weights=weights), rel=0.04)


@pytest.mark.parametrize("start", [[0], [0, 3, 4], [0, 1, 2, 3, 4, 5]])
def test_selection_finds_the_separating_series_from_any_start(start):
    values, _, weights = draw_classes(0)
    search = LogisticSearch(values, (values[1] > values[2]) * 1.0, weights)
    assert sorted(search.select_series(search.fit_series(start), 8).indices) == [0, 1, 2]
