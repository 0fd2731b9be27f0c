"""The default method on clustered rows, with `groups`."""

import numpy as np
import pandas as pd
import pytest

from first_py import first, total_sobol
from tests.support.public_functions import raise_on_warnings, select_indices, select_names
from tests.support.simulation import draw_datasets
from workloads.real_tables import load_frame


def test_groups_prevent_selection_of_null_subject_level_features():
    subjects = np.repeat(np.arange(60), 10)

    def draw_dataset(rng):
        X = np.column_stack([rng.random(600), rng.random((60, 4))[subjects]])
        return X, 2 * X[:, 0] + rng.normal(size=60)[subjects] + 0.3 * rng.normal(size=600)

    draws = draw_datasets(draw_dataset, 10)
    assert sum(select_indices(X, y, groups=subjects) == {0} for X, y in draws) >= 9
    assert sum(select_indices(X, y, time=False) == {0} for X, y in draws) <= 2


@raise_on_warnings
@pytest.mark.parametrize(
    "encode_subjects",
    [lambda codes: codes * 7919 % 101 / 7, lambda codes: [f"s{code}" for code in codes]],
    ids=["numeric", "string"],
)
def test_groups_prevent_selection_of_the_subject_id(encode_subjects):
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(50), 8)
    X = pd.DataFrame({"dose": rng.random(400), "subject": encode_subjects(subjects)})
    y = 5 * X["dose"] + rng.normal(size=50)[subjects]
    assert select_names(X, y, time=False) == {"dose", "subject"}
    assert select_names(X, y, groups=subjects) == {"dose"}


def test_groups_defined_by_an_active_factor_do_not_inflate_noise_variance():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 4))
    y = 3 * X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=3000)
    result = first(X, y, groups=(10 * X[:, 0]).astype(int))
    assert result.selected == ["x0", "x1"]
    assert result.noise_variance < 0.12
    assert result.importance.max() <= 1


@pytest.mark.parametrize(("function", "field"), [(first, "importance"), (total_sobol, "values")])
def test_weak_within_subject_factor_has_accurate_importance(function, field):
    rng = np.random.default_rng(0)
    subjects, visits = np.divmod(np.arange(4000), 8)
    X = np.column_stack([rng.random((500, 3))[subjects], visits])
    subject_effects = np.sin(5 * X[:, 0]) + X[:, 1] + X[:, 2]
    signal = subject_effects + 0.1 * subject_effects.std() * visits / visits.std()
    y = signal + 0.3 * rng.normal(size=500)[subjects] + 0.2 * rng.normal(size=4000)
    importances = getattr(function(X, y, groups=subjects), field)
    assert importances[3] == pytest.approx(0.01, abs=0.004)


def test_year_has_low_importance_in_a_real_panel():
    panel = load_frame("sampleSelection", "RandHIE")
    X = panel[["mhi", "educdec", "site", "coins", "year"]]
    permuted_X = X.assign(year=np.random.default_rng(0).permutation(X["year"]))
    for features, include in (X, None), (permuted_X, "year"):
        result = first(features, panel["mentdol"], groups=panel["zper"], include=include)
        assert result.importance[4] < 0.1
        assert result.importance[:4].max() > 0.2


def draw_distinct_groups(seed, group_count, group_size):
    """Return X, y and groups, whose levels hide the effects of x0 and x1 from least squares."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(group_count), group_size)
    X = rng.normal(size=(group_count, 6))[groups] + rng.normal(size=(len(groups), 6))
    levels = 4 * rng.normal(size=group_count)[groups]
    return X, 0.5 * X[:, 0] - 0.5 * X[:, 1] + levels + rng.normal(size=len(groups)), groups


@pytest.mark.parametrize(("group_count", "group_size"), [(12, 80), (40, 25), (250, 4)])
@pytest.mark.parametrize("has_weights", [False, True])
def test_effects_within_groups_are_found_beside_large_levels(group_count, group_size, has_weights):
    exact_count = 0
    for seed in range(5):
        X, y, groups = draw_distinct_groups(seed, group_count, group_size)
        weights = np.random.default_rng(seed).uniform(0.5, 2, len(y)) if has_weights else None
        result = first(X, y, groups=groups, sample_weight=weights)
        np.testing.assert_array_equal(result.support, result.p_values <= 0.01)
        exact_count += set(result.selected) == {"x0", "x1"}
    assert exact_count >= 4


def test_random_slopes_in_few_groups_are_not_taken_for_an_effect():
    false_positive_run_count = 0
    for seed in range(20):
        X, y, groups = draw_distinct_groups(seed, 10, 100)
        slopes = np.random.default_rng(seed + 100).normal(size=10)[groups]
        deviations = X[:, 2] - (np.bincount(groups, X[:, 2]) / 100)[groups]
        false_positive_run_count += first(X, y + slopes * deviations, groups=groups).support[2]
    assert false_positive_run_count <= 1


def test_noisy_measurements_of_a_response_that_is_constant_within_groups_are_found():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 8)
    traits = rng.normal(size=(100, 4))[groups]
    X = traits + 0.5 * rng.normal(size=traits.shape)
    assert first(X, traits[:, 0], groups=groups).selected == ["x0"]


@pytest.mark.parametrize("has_groups", [False, True])
def test_effects_within_times_are_found_beside_large_shocks(has_groups):
    exact_count = 0
    for seed in range(5):
        X, y, times = draw_distinct_groups(seed, 40, 25)
        X[:, 5] = np.random.default_rng(seed + 100).normal(size=40)[times]
        subjects = np.arange(len(y)) % 25 if has_groups else None
        exact_count += select_indices(X, y, time=times, groups=subjects) == {0, 1}
    assert exact_count >= 4
