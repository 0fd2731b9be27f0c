"""Ridge, generalized ridge, principal components, the testimator and Bayesian ridge."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

from first_py import linear
from tests.linear.support import make_arrays, make_frame


def standardize_columns(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def compute_component_scores(X):
    u, singular_values, _ = np.linalg.svd(standardize_columns(X), full_matrices=False)
    return u * singular_values


@pytest.mark.parametrize("shape", [(60, 4), (10, 25)])
def test_ridge_solves_the_penalized_normal_equations(shape):
    X, y = make_arrays(*shape)
    Z = standardize_columns(X)
    slopes = np.linalg.solve(Z.T @ Z + 3 * np.eye(shape[1]), Z.T @ y)
    result = linear.ridge(X, y, lambdas=3)
    assert_allclose(result.coef[1:], slopes / X.std(axis=0))
    assert_allclose(result.predict(X), y.mean() + Z @ slopes)
    assert_allclose(result.rss, np.sum((y - result.predict(X)) ** 2))


def test_ridge_without_intercept_scales_but_does_not_center():
    data = make_frame()
    X = data[["a", "b"]].to_numpy()
    expected = np.linalg.solve(X.T @ X + 5 * np.diag(np.mean(X**2, axis=0)), X.T @ data.y)
    assert_allclose(linear.ridge("y ~ 0 + a + b", data, lambdas=5).coef, expected)


def test_default_grid_brackets_the_best_penalty():
    result = linear.ridge(*make_arrays())
    assert result.lambdas[0] < result.best_lambda < result.lambdas[-1]
    assert_allclose(result.coef, result.path[result.gcv.argmin()])


def test_gcv_shrinks_noise_when_least_squares_interpolates():
    rng = np.random.default_rng(0)
    results = [linear.ridge(rng.normal(size=(30, 60)), rng.normal(size=30)) for _ in range(9)]
    assert np.median([result.df for result in results]) < 15
    assert np.isnan(results[0].lambda_hkb)


def test_ridge_splits_coefficient_between_duplicates_and_zeroes_constants():
    X, y = make_arrays()
    coef = linear.ridge(np.column_stack([X, X[:, 0], np.full(60, 0.1)]), y, lambdas=0).coef
    assert_allclose(coef[[1, 5]], linear.lm(X, y).coef[1] / 2)
    assert coef[6] == pytest.approx(0, abs=1e-15)
    assert_allclose(linear.ridge(np.ones((60, 2)), y).coef, [y.mean(), 0, 0])


def test_ridge_trace_plots_the_path_with_literal_labels():
    X, y = make_arrays(column_count=3)
    names = ["$a_$", "_b", "<b>x</b>"]
    result = linear.ridge(pd.DataFrame(X, columns=names), y)
    ax = Figure().subplots()
    assert result.plot(ax) is ax
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [*names, "lowest GCV"]
    assert_allclose(ax.lines[0].get_ydata(), result.path[:, 1] * X[:, 0].std())


def test_pcr_regresses_on_the_leading_components():
    X, y = make_arrays()
    scores = compute_component_scores(X)[:, :2]
    expected = linear.lm(scores, y).fitted
    assert_allclose(linear.pcr(X, y, n_components=np.int64(2)).predict(X), expected)
    threshold = 0.999 * np.linalg.norm(scores[:, 1])
    assert_allclose(linear.pcr(X, y, threshold=threshold).predict(X), expected)


def test_testimator_retains_components_with_t_statistic_of_at_least_one():
    X, y = make_arrays(column_count=12)
    scores = compute_component_scores(X)
    is_retained = abs(linear.lm(scores, y).summary()["t"][1:]) >= 1
    assert 0 < is_retained.sum() < 12
    assert_allclose(linear.testimator(X, y).predict(X), linear.lm(scores[:, is_retained], y).fitted)


def test_generalized_ridge_derives_default_factors_from_t_statistics():
    X, y = make_arrays(column_count=12)
    t_statistics = linear.lm(compute_component_scores(X), y).summary()["t"][1:]
    assert_allclose(linear.generalized_ridge(X, y).factors, t_statistics**2 / (t_statistics**2 + 1))


def test_generalized_ridge_applies_one_penalty_to_each_component():
    X, y = make_arrays(column_count=12)
    scores = compute_component_scores(X)
    kappa = np.arange(12.0)
    gamma = np.linalg.solve(scores.T @ scores + np.diag(kappa), scores.T @ y)
    fitted = linear.generalized_ridge(X, y, kappa=kappa).predict(X)
    assert_allclose(fitted, y.mean() + scores @ gamma)


@pytest.mark.parametrize(("row_count", "column_count"), [(20, 5), (10, 14)])
def test_gibbs_sampler_matches_numerical_integration(row_count, column_count):
    X, y = make_arrays(row_count, column_count)
    Z = standardize_columns(X)
    centered_y = y - y.mean()
    df = row_count - 1
    # Given kappa, the slopes are Student t. Integrate over log kappa, without any SVD.
    kappa = np.geomspace(1e-8, 1e3, 2000)
    covariance = np.linalg.inv(Z.T @ Z + kappa[:, None, None] * np.eye(column_count))
    mean = covariance @ (Z.T @ centered_y)
    penalized_rss = np.sum((centered_y - mean @ Z.T) ** 2, axis=1) + kappa * np.sum(mean**2, axis=1)
    log_weights = (column_count + 1) * np.log(kappa) - kappa + np.linalg.slogdet(covariance)[1]
    log_weights = (log_weights - df * np.log(penalized_rss)) / 2
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    scale = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2) * penalized_rss[:, None] / df)

    result = linear.bayesian_ridge(X, y, n_draws=20_000)
    assert_allclose(result.coef[1:] * X.std(axis=0), weights @ mean, atol=0.01)
    assert_allclose(result.kappa.mean(), weights @ kappa, rtol=0.05)
    for limit, probability in zip(result.credible_interval(0.9), (0.05, 0.95), strict=True):
        posterior_cdf = weights @ stats.t.cdf((limit[1:] * X.std(axis=0) - mean) / scale, df)
        assert_allclose(posterior_cdf, probability, atol=0.01)


def test_credible_intervals_approach_confidence_intervals_in_large_samples():
    X, y = make_arrays(row_count=2000)
    model = linear.lm(X + 3, y)
    lower, upper = linear.bayesian_ridge(X + 3, y).credible_interval()
    assert_allclose(upper - lower, 2 * 1.96 * model.std_error, rtol=0.06)


def test_random_state_determines_the_draws():
    coef, same_seed_coef, other_seed_coef = (
        linear.bayesian_ridge(*make_arrays(), n_draws=20, random_state=seed).coef
        for seed in (0, 0, 1)
    )
    assert coef.tolist() == same_seed_coef.tolist() != other_seed_coef.tolist()


def test_bayesian_ridge_rejects_exact_fit():
    X, _ = make_arrays()
    with pytest.raises(ValueError, match="exact"):
        linear.bayesian_ridge(X, X[:, 0])


@pytest.mark.parametrize(
    ("fit_model", "options", "message"),
    [
        (linear.ridge, {"lambdas": [-1]}, "lambdas"),
        (linear.ridge, {"lambdas": []}, "lambdas"),
        (linear.generalized_ridge, {"kappa": [1, 2]}, "each of 5 components"),
        (linear.generalized_ridge, {}, "residual variance"),
        (linear.testimator, {}, "residual variance"),
        (linear.pcr, {"n_components": 6}, "only 5"),
        (linear.pcr, {}, "either threshold or n_components"),
        (linear.bayesian_ridge, {"n_draws": 0}, "n_draws"),
    ],
)
def test_invalid_option_or_missing_residual_df_raises(fit_model, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit_model(*make_arrays(row_count=6, column_count=9), **options)
