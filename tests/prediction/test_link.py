"""Fits under a link, against scikit-learn's unpenalized ones."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from first_py._prediction.link import LinkProblem, choose_link, fit_link

ROW_COUNT = 20_000  # so many that the prior has little effect
RNG = np.random.default_rng(0)
X = RNG.normal(size=(ROW_COUNT, 3))
WEIGHTS = RNG.uniform(0.5, 1.5, ROW_COUNT)


def make_problem(target, is_categorical):
    values = np.vstack([np.ones(ROW_COUNT), X.T]).astype(np.float32)
    blocks, priors = np.array([0, 1, 1, 1]), np.array([1e6, 1.0])
    return LinkProblem(values, blocks, priors, target, WEIGHTS / WEIGHTS.mean(), is_categorical)


@pytest.mark.parametrize("class_count", [2, 4])
def test_class_probabilities_match_logistic_regression(class_count):
    rng = np.random.default_rng(class_count)
    probabilities = softmax(X @ rng.normal(size=(3, class_count)), axis=1)
    labels = (rng.random((ROW_COUNT, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    classes = np.arange(class_count == 2, class_count)
    problem = make_problem((labels == classes[:, None]) * 1.0, is_categorical=True)
    fit = fit_link(problem, "logit" if class_count == 2 else "softmax")
    reference = LogisticRegression(alpha=1e-9, tol=1e-8).fit(X, labels, WEIGHTS).predict_proba(X)
    np.testing.assert_allclose(fit.mean.T, reference[:, classes], atol=0.01)


def test_log_link_matches_poisson_regression():
    counts = np.random.default_rng(1).poisson(np.exp(X @ [0.5, -0.3, 0]))
    fit = fit_link(make_problem(counts[None] * 1.0, is_categorical=False), "log")
    reference = PoissonRegressor(alpha=0, tol=1e-8).fit(X, counts, WEIGHTS)
    expected = [reference.intercept_, *reference.coef_]
    np.testing.assert_allclose(fit.coefficients[:, 0], expected, atol=0.005)


@pytest.mark.parametrize("link", ["identity", "log"])
def test_link_that_generated_the_data_is_chosen(link):
    predictor = X @ [0.4, -0.4, 0.4]
    mean = np.exp(predictor) if link == "log" else 4 + predictor
    y = mean * np.random.default_rng(2).gamma(25, 1 / 25, ROW_COUNT)
    assert choose_link(make_problem(y[None] / y.max(), is_categorical=False)) == link
