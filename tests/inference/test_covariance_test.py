"""The covariance test: its type I error under non-normal and dependent noise, and its power."""

import numpy as np
import pytest
from scipy import stats

from first_py._inference.covariance_test import (
    compute_smoother_log_p,
    compute_term_log_p,
    residualize_terms,
)
from first_py._model.basis import LINEAR, get_basis_dictionary
from tests.support.binned_datasets import fit_regression, make_binned_dataset

ROW_COUNT = 300
SIMULATION_COUNT = 400
LINEAR_TERM = ((0, LINEAR),)
# Each generator takes the quantiles `x` of column 0, on which the noise variance may depend.
NOISE_GENERATORS = {
    "normal": lambda rng, x: rng.normal(size=len(x)),
    "skewed": lambda rng, x: rng.lognormal(size=len(x)),
    "heavy-tailed": lambda rng, x: rng.standard_t(2, len(x)),
    "rare event": lambda rng, x: 1.0 * (rng.random(len(x)) < 0.05),
    "heteroscedastic": lambda rng, x: rng.normal(size=len(x)) * (0.1 + 3 * x**4),
    "skewed heteroscedastic": lambda rng, x: (rng.exponential(size=len(x)) - 1) * (0.3 + x),
    "multi-output": lambda rng, x: rng.exponential(size=(3, len(x))).cumsum(axis=0),
}
parametrize_noise = pytest.mark.parametrize(
    "generate_noise", NOISE_GENERATORS.values(), ids=NOISE_GENERATORS
)


def make_uniform_dataset():
    rng = np.random.default_rng(0)
    return make_binned_dataset(rng.random((ROW_COUNT, 2)), rng.random(ROW_COUNT))


def simulate_null_regressions(dataset, generate_noise):
    """Yield intercept-only regressions on `dataset`, each with new noise as its target."""
    rng = np.random.default_rng(1)
    quantiles = stats.rankdata(dataset.table.features.values[0]) / dataset.table.row_count
    for _ in range(SIMULATION_COUNT):
        yield fit_regression(dataset, target=np.atleast_2d(generate_noise(rng, quantiles)))


def whiten_residuals(regression):
    return regression.output_whitening.matrix @ regression.residuals


def compute_term_p_values(regression, terms):
    """Return the unadjusted p-value of adding each of `terms` to `regression`."""
    residualized_terms = residualize_terms(regression, regression.evaluate_whitened(terms))
    return np.exp(compute_term_log_p(regression, whiten_residuals(regression), residualized_terms))


def compute_smoother_p_value(regression, smoother, fitted_smoothers=()):
    """Return the unadjusted p-value of `smoother`, given `regression` and `fitted_smoothers`."""
    residuals = whiten_residuals(regression)
    return np.exp(compute_smoother_log_p(regression, residuals, smoother, fitted_smoothers))


@parametrize_noise
def test_term_test_controls_type_one_error(generate_noise):
    """Cover every third basis function, down to those whose support is a single row."""
    terms = [
        ((0, basis_index),) for basis_index in range(0, get_basis_dictionary().ordered_count, 3)
    ]
    regressions = simulate_null_regressions(make_uniform_dataset(), generate_noise)
    p_values = np.array([compute_term_p_values(regression, terms) for regression in regressions])
    for alpha in 1e-2, 1e-3:
        assert np.mean(p_values <= alpha) <= 1.5 * alpha
    # For the smoothest basis functions, the test is not overly conservative.
    assert np.mean(p_values[:, :3] <= 0.05) >= 0.015


def test_linear_term_test_approximates_t_test_under_normal_noise():
    dataset = make_uniform_dataset()
    [x] = dataset.bins.evaluate_terms([LINEAR_TERM])
    y = 0.7 * x + np.random.default_rng(2).normal(size=ROW_COUNT)
    [p_value] = compute_term_p_values(fit_regression(dataset, target=y[None]), [LINEAR_TERM])
    expected = stats.linregress(x, y).pvalue
    assert expected < 0.01
    assert 0.999 * expected <= p_value <= 3 * expected


@pytest.mark.parametrize("group_count", [6, 50])
def test_term_test_controls_type_one_error_for_a_group_level_column(group_count):
    rng = np.random.default_rng(0)
    groups = np.arange(ROW_COUNT) % group_count
    X = rng.random((group_count, 1))[groups]
    dataset = make_binned_dataset(X, rng.random(ROW_COUNT), groups=groups)

    def generate_noise(rng, x):
        random_intercepts = rng.normal(size=group_count)
        return random_intercepts[dataset.table.rows.groups] + rng.normal(size=ROW_COUNT)

    regressions = simulate_null_regressions(dataset, generate_noise)
    p_values = [compute_term_p_values(regression, [LINEAR_TERM]) for regression in regressions]
    assert 0.01 <= np.mean(np.array(p_values) <= 0.05) <= 0.075


@parametrize_noise
@pytest.mark.parametrize("distinct_count", [12, ROW_COUNT], ids=["tied", "distinct"])
def test_smoother_test_controls_type_one_error(generate_noise, distinct_count):
    rng = np.random.default_rng(0)
    X = rng.permutation(ROW_COUNT)[:, None] % distinct_count
    dataset = make_binned_dataset(X, rng.random(ROW_COUNT))
    smoother = dataset.get_smoother([0])
    regressions = simulate_null_regressions(dataset, generate_noise)
    p_values = np.array(
        [compute_smoother_p_value(regression, smoother) for regression in regressions]
    )
    assert 0.05 <= np.mean(p_values <= 0.3) <= 0.4
    assert np.sum(p_values <= 0.01) <= stats.binom.ppf(0.999, SIMULATION_COUNT, 0.01)


def test_smoother_test_detects_an_oscillating_pair_but_not_an_added_null_column():
    rng = np.random.default_rng(0)
    X = rng.random((2000, 3))
    dataset = make_binned_dataset(X, np.sin(15 * (X[:, 0] + X[:, 1])) + 0.5 * rng.normal(size=2000))
    regression = fit_regression(dataset)
    pair_smoother, triple_smoother = dataset.get_smoother([0, 1]), dataset.get_smoother([0, 1, 2])
    assert compute_smoother_p_value(regression, pair_smoother) < 1e-50
    assert compute_smoother_p_value(regression, triple_smoother) < 1e-20
    assert compute_smoother_p_value(regression, triple_smoother, [pair_smoother]) > 0.01
