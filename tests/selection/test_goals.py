"""The goals "predict" and "relevant", which add factors to the needed ones."""

from itertools import islice

import numpy as np
import pytest
from scipy import sparse
from scipy.signal import lfilter
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from first_py import FirstSelector, first
from workloads.families import generate_relevance_problems
from workloads.real_tables import load_frame, load_task


def make_proxy_data(row_count, noise_scale):
    """Return 8 noisy proxies of a latent variable beside 20 null columns, and a target of it."""
    rng = np.random.default_rng(0)
    X, latent = rng.normal(size=(row_count, 28)), rng.normal(size=row_count)
    X[:, :8] += latent[:, None]
    return X, latent + noise_scale * rng.normal(size=row_count)


def test_predict_adds_proxies_without_changing_importances():
    X, y = make_proxy_data(80, noise_scale=0.5)
    needed, result = first(X, y), first(X, y, goal="predict")
    assert len(needed.selected) < 5
    assert result.goal == "predict"
    assert result.support[:8].all()
    assert result.support[8:].sum() <= 2
    assert {*needed.selected, *needed.tentative} <= set(result.selected)
    assert result.selected == needed.selected + list(result.also_kept)
    np.testing.assert_array_equal(result.importance, needed.importance)


def test_redundant_proxies_in_a_large_sample_are_relevant_but_not_predictive():
    X, _ = make_proxy_data(5000, noise_scale=0)
    y = X[:, 0] + 0.2 * np.random.default_rng(1).normal(size=len(X))
    assert first(X, y, goal="predict").selected == ["x0"]
    assert first(X, y, goal="relevant").support.tolist() == [True] * 8 + [False] * 20


def test_predict_keeps_proxies_but_not_null_columns_of_a_noisy_table():
    rng = np.random.default_rng(0)
    X, latent = rng.normal(size=(200, 80)), rng.normal(size=200)
    X[:, :20] += 2 * latent[:, None]
    support = first(X, latent + rng.normal(size=200), goal="predict").support
    assert support[:20].all()
    assert support[20:].sum() <= 4


def test_predict_does_not_take_the_means_of_merged_rows_as_classes():
    X, y = load_task("Caravan")
    assert first(X, y, goal="predict").support.sum() < 15


def test_predict_keeps_many_weak_factors():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(400, 60))
    y = X[:, :30].sum(axis=1) + 4 * rng.normal(size=400)
    needed_count = len(first(X, y).selected)
    support = first(X, y, goal="predict").support
    assert support[:30].sum() >= max(needed_count, 24)
    assert support[30:].sum() <= 4


@pytest.mark.parametrize(("is_dense", "column_count"), [(False, 6000), (True, 1200)])
def test_predict_keeps_rare_indicators_only_if_jointly_significant(is_dense, column_count):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((1500, column_count)) < 0.01, dtype=float)
    signal, noise = X @ rng.normal(size=column_count), rng.normal(size=1500)
    X = X.toarray() if is_dense else X
    assert first(X, signal + noise, goal="predict").support.mean() > 0.95
    assert first(X, noise, goal="predict").support.mean() < 0.01


@pytest.mark.parametrize(
    ("dataset_name", "target_name"), [("swiss", "Fertility"), ("stackloss", "stack.loss")]
)
def test_default_selector_preserves_cross_validated_error_on_small_tables(
    dataset_name, target_name
):
    X = load_frame("datasets", dataset_name)
    y = X.pop(target_name)
    folds = KFold(7, shuffle=True, random_state=0)

    def compute_mse(model):
        return -cross_val_score(model, X, y, cv=folds, scoring="neg_mean_squared_error").mean()

    ridge = make_pipeline(StandardScaler(), RidgeCV())
    assert compute_mse(make_pipeline(FirstSelector(), ridge)) - compute_mse(ridge) <= 0.05 * y.var()


@pytest.mark.parametrize("family", ["derived", "triples", "correlated"])
def test_relevant_recovers_the_related_columns(family):
    exact_count = 0
    for problem, is_related in islice(generate_relevance_problems(family, 7000), 8):
        result = first(problem.X, problem.y, goal="relevant")
        np.testing.assert_array_equal(result.support, result.p_values <= 0.01)
        exact_count += np.array_equal(result.support, is_related)
    assert exact_count >= 7


def test_relevant_controls_type_one_error_with_autocorrelated_features():
    false_positive_run_count = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = lfilter([0.2], [1, -0.98], rng.normal(size=(800, 8)), axis=0)
        X[:, 1] += X[:, 0]
        support = first(X, X[:, 0] + 0.5 * rng.normal(size=800), goal="relevant").support
        assert support[:2].all()
        false_positive_run_count += support[2:].any()
    assert false_positive_run_count <= 1


@pytest.mark.parametrize("goal", ["predict", "relevant"])
def test_goal_respects_include_and_max_factors(goal):
    X, y = make_proxy_data(80, noise_scale=0.5)
    result = first(X, y, goal=goal, include="x20", max_factors=6)
    assert result.support.sum() == 6
    assert result.support[:8].sum() == 5
    assert "x20" in result.selected


def test_published_method_ignores_goal():
    X, y = make_proxy_data(80, noise_scale=0.5)
    assert first(X, y, goal="relevant", method="published") == first(X, y, method="published")


def test_best_subsets_of_noise_have_no_score():
    rng = np.random.default_rng(0)
    result = first(rng.normal(size=(60, 1000)), rng.normal(size=60), goal="predict")
    assert max(result.get_best_subset(size).score for size in (1, 3, 6)) < 0.1
    assert len(result.selected) < 10


def test_best_subset_score_of_a_wide_table_is_near_the_truth():
    scores = []
    for rng in map(np.random.default_rng, range(4)):
        X = rng.normal(size=(200, 300))
        result = first(X, X[:, 0] + rng.normal(size=200), goal="predict")
        scores.append([result.get_best_subset(size).score for size in (1, 8)])
    one_factor, eight_factors = np.mean(scores, axis=0)
    assert one_factor == pytest.approx(0.5, abs=0.07)
    assert 0.2 < eight_factors < one_factor
