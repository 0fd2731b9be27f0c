"""The default method's family-wise error rate, p-values, and tentative factors."""

import numpy as np
import pytest
from scipy.stats import binom

from first_py import datasets, first
from tests.support.public_functions import select_indices
from tests.support.simulation import draw_datasets, draw_features_and_target
from workloads.scenarios import NULL_SCENARIOS
from workloads.timing_tables import evaluate_friedman


@pytest.mark.filterwarnings("ignore:Row .* of the variance of y")
@pytest.mark.parametrize("scenario", NULL_SCENARIOS.values(), ids=NULL_SCENARIOS)
def test_family_wise_error_is_controlled_under_the_global_null(scenario):
    assert sum(bool(first(X, y).selected) for X, y, _ in draw_datasets(scenario, 100)) <= 3


@pytest.mark.parametrize(("slope", "active"), [(0, set()), (3, {0})], ids=["null", "one active"])
def test_alpha_sets_the_family_wise_error_rate(slope, active):
    def draw_dataset(rng):
        X = rng.random((200, 8))
        return X, slope * X[:, 0] + rng.normal(size=200)

    def count_false_positive_runs(alpha):
        draws = draw_datasets(draw_dataset, draw_count)
        return sum(bool(select_indices(X, y, alpha=alpha) - active) for X, y in draws)

    draw_count = 80
    # The upper bounds are the 99th percentiles of the count at an error rate of exactly alpha.
    assert count_false_positive_runs(0.01) <= binom.ppf(0.99, draw_count, 0.01)
    min_count = draw_count * 0.3 / 3
    assert min_count <= count_false_positive_runs(0.3) <= binom.ppf(0.99, draw_count, 0.3)


def test_factor_that_only_scales_skewed_noise_is_rarely_selected():
    exact_count = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.random((1000, 5))
        y = 2 * X[:, 0] + 2 * X[:, 1] * (rng.exponential(size=1000) - 1)
        exact_count += select_indices(X, y) == {0}
    assert exact_count >= 7


def test_column_that_only_identifies_clusters_is_rarely_selected():
    """Ranks of clustered columns are hard to fit, and any column can take up that misfit."""
    false_positive_run_count = 0
    for seed in range(100, 140):
        rng = np.random.default_rng(seed)
        X = rng.choice(rng.random((20, 20)), 1000) + 0.03 * rng.normal(size=(1000, 20))
        selected = select_indices(X, evaluate_friedman(X) + 0.3 * rng.normal(size=1000))
        assert selected >= set(range(5))
        false_positive_run_count += len(selected) > 5
    assert false_positive_run_count <= 6


def test_p_values_determine_selected_and_tentative_factors():
    weak_slope, tentative_count = 0.55, 0
    weak_importance = weak_slope**2 / (3**2 + weak_slope**2)
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.random((400, 6))
        result = first(X, 3 * X[:, 0] + weak_slope * X[:, 1] + rng.normal(size=400))
        np.testing.assert_array_equal(result.support, result.p_values <= 0.01)
        is_tentative = (result.p_values > 0.01) & (result.p_values <= 0.5)
        assert set(result.tentative) == set(np.compress(is_tentative, result.names))
        if "x1" in result.tentative:
            tentative_count += 1
            _, upper_bounds = result.confidence_interval()
            assert upper_bounds[1] > weak_importance
    assert tentative_count >= 3


def test_published_method_has_no_p_values():
    X = np.random.default_rng(0).random((400, 6))
    assert first(X, X[:, 0], method="published").p_values is None


def test_included_factors_have_p_values():
    data = datasets.ishigami(500, 5)
    p_values = first(data.X, data.y, include=[1, 4]).p_values
    assert p_values[1] < 1e-10
    assert p_values[4] > 0.01


def test_empty_selection_attributes_all_variance_to_noise():
    X, y = draw_features_and_target(NULL_SCENARIOS["normal"])
    result = first(X, y)
    assert result.selected == []
    assert result.explained_variance == 0
    assert result.noise_variance == pytest.approx(y.var(ddof=1))


def test_empty_selection_reports_closest_factor_and_detectable_effect():
    rng = np.random.default_rng(0)
    X = rng.random((200, 5))
    noise = rng.normal(size=200)
    noise -= np.polyval(np.polyfit(X[:, 3], noise, 1), X[:, 3])  # uncorrelated with x3
    result = first(X, 0.7 * X[:, 3] + noise)
    assert result.selected == []
    assert result.closest == "x3"
    detectable_slope = np.sqrt(12 * result.detectable / (1 - result.detectable))
    assert select_indices(X, detectable_slope * X[:, 3] + noise) == {3}


@pytest.mark.filterwarnings("ignore:Rows? .* of the variance of y")
def test_many_columns_that_scale_skewed_noise_share_alpha():
    false_count = 0
    for rng in map(np.random.default_rng, range(60)):
        X, noise = rng.normal(size=(5000, 40)), (rng.lognormal(size=5000) - np.exp(0.5)) / 2
        y = X[:, -1] + np.exp(0.12 * X[:, :25].sum(axis=1)) * noise
        false_count += first(X, y).support[:-1].any()
    assert false_count <= 1


def test_misfit_of_a_noise_free_y_rarely_admits_a_correlated_column():
    covariance, false_count = 0.9 ** np.abs(np.subtract.outer(range(8), range(8))), 0
    for rng in map(np.random.default_rng, range(60)):
        X = rng.multivariate_normal(np.zeros(8), covariance, 300)
        y = np.sin(1.5 * X[:, 0]) + 0.5 * X[:, 2] ** 2 + X[:, 4] * (1 + np.tanh(X[:, 0]) / 2)
        support = first(X, y + 0.3 * X[:, 6]).support
        assert support[[0, 2, 4]].all()
        false_count += support[1::2].any()
    assert false_count <= 3
