"""The default method on autocorrelated rows, with explicit and inferred `time`."""

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from first_py import FirstSelector, first, total_sobol
from first_py._model.dataset import BinnedDataset
from tests.support.tables import make_table
from workloads.families import SERIES_FAMILIES, draw_problem


def draw_null_ar1_data(seed, ar_coefficient, row_count=1000):
    """Return four features and a target, which are mutually independent AR(1) series."""
    innovations = np.random.default_rng(seed).normal(size=(row_count, 5))
    series = lfilter([1], [1, -ar_coefficient], innovations, axis=0)
    return series[:, 1:], series[:, 0]


@pytest.mark.parametrize("ar_coefficient", [1, 0.95])
def test_inferred_time_prevents_spurious_regression(ar_coefficient):
    draws = [draw_null_ar1_data(seed, ar_coefficient) for seed in range(10)]
    results = [first(X, y) for X, y in draws]
    assert sum(bool(result.selected) for result in results) <= 1
    assert all(result.row_dependence == ("order",) for result in results)
    assert all(first(X, y, time=False).selected for X, y in draws[:3])


@pytest.mark.parametrize("family", SERIES_FAMILIES)
def test_type_one_error_is_controlled_for_other_time_series_models(family):
    problems = [draw_problem(family, seed) for seed in range(900, 920)]
    assert sum(bool(first(problem.X, problem.y).selected) for problem in problems) <= 2


def draw_random_walks(rng, shape):
    """Return independent random walks along the first axis of `shape`."""
    return rng.normal(size=shape).cumsum(axis=0)


def draw_walks_with_duplicate_row(rng):
    series = draw_random_walks(rng, (500, 5))[np.r_[:100, 99:500]]
    return series[:, 1:], series[:, 0], "auto"


def draw_walks_with_drift(rng):
    series = draw_random_walks(rng, (500, 5))
    series += np.arange(500)[:, None] * rng.choice([0, 1.5, 4], 5)
    return series[:, 1:], series[:, 0] + 1.5 * np.arange(500), "auto"


def draw_panel_sorted_by_subject(rng):
    """Return 30 subjects at 40 times, without the first 7 rows."""
    series = draw_random_walks(rng, (40, 30, 5)).transpose(1, 0, 2).reshape(-1, 5)[7:]
    return series[:, 1:], series[:, 0], np.arange(7, 1200) % 40


def draw_panel_sorted_by_time(rng):
    """Return 5 subjects at 100 times."""
    series = draw_random_walks(rng, (100, 5, 5)).reshape(-1, 5)
    return series[:, 1:], series[:, 0], np.arange(500) // 5


@pytest.mark.parametrize(
    "draw_dataset",
    [
        draw_walks_with_duplicate_row,
        draw_walks_with_drift,
        draw_panel_sorted_by_subject,
        draw_panel_sorted_by_time,
    ],
)
def test_type_one_error_is_controlled_for_irregular_series_and_panels(draw_dataset):
    draws = [draw_dataset(np.random.default_rng(seed)) for seed in range(12)]
    assert sum(bool(first(X, y, time=time).selected) for X, y, time in draws) <= 2


def test_grouped_series_have_controlled_type_one_error_and_power():
    draws = [draw_null_ar1_data(seed, 0.97, 1500) for seed in range(10)]
    groups, times = np.divmod(np.arange(1500), 300)
    assert sum(bool(first(X, y, groups=groups).selected) for X, y in draws) <= 1
    X, noise = draws[0]
    assert first(X, noise + X[:, 1], groups=groups, time=times).selected == ["x1"]


def test_all_forms_of_time_select_the_active_factor():
    X, noise = draw_null_ar1_data(0, 0.98)
    y = noise + 2 * X[:, 2]
    assert first(X, y).selected == ["x2"]
    expected = first(X, y, time=np.arange(1000))
    assert expected.selected == ["x2"]
    assert expected.row_dependence == ("time",)

    order = np.random.default_rng(0).permutation(1000)
    X, y, dates = X[order], y[order], pd.date_range("2020", periods=1000)[order]
    assert first(X, y, time=order) == expected
    assert first(X, y, time=dates.date.tolist()) == expected
    assert first(pd.DataFrame(X, index=dates).add_prefix("x"), y) == expected
    assert FirstSelector(goal="needed").fit(X, y, time=order).result_ == expected


def test_standard_errors_account_for_autocorrelation():
    X, noise = draw_null_ar1_data(0, 0.97, 3000)
    y = 0.3 * noise + X[:, 0] + X[:, 1]
    adjusted_errors = first(X, y, include=[0, 1]).std_error[:2]
    naive_errors = first(X, y, include=[0, 1], time=False).std_error[:2]
    assert (adjusted_errors > 2 * naive_errors).all()


def test_intervals_cover_the_importances_of_slow_series():
    """The ordinary fit absorbs slow noise, so its own residuals understate the errors."""
    covered = []
    for seed in range(10):
        X, noise = draw_null_ar1_data(seed, 0.99, 800)
        result = first(X, X.sum(axis=1) + 0.7 * noise, time=range(800))
        low, high = result.confidence_interval()
        covered += ((low <= 0.25) & (high >= 0.25)).tolist()
    assert sum(covered) >= 31  # of 40; it is 27 if the errors ignore that


def test_time_is_not_inferred_when_only_features_are_autocorrelated():
    X, _ = draw_null_ar1_data(0, 0.9)
    y = X[:, 0] + np.random.default_rng(1).normal(size=1000)
    assert first(X, y) == first(X[::-1], y[::-1], time=False)


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ("date", "X must be a data frame"),
        (True, "range"),
        (range(99), "100 rows but time has 99"),
        (["a", "b"] * 50, "labels"),
        ([np.nan, *range(99)], "missing or infinite in 1 rows"),
        ([7] * 100, "same in every row"),
    ],
)
def test_invalid_time_is_rejected(time, message):
    with pytest.raises((TypeError, ValueError), match=message):
        first(*draw_null_ar1_data(0, 0.5, 100), time=time)


def test_indices_of_independent_series_come_from_the_unwhitened_fit():
    """Whitening would leave x0 only its effect at lag 0, and an index of 0.2."""
    rng = np.random.default_rng(0)
    slow, noise = lfilter([0.6], [1, -0.8], rng.normal(size=(2, 3002)))
    X = np.column_stack([slow[2:], rng.normal(size=(3000, 2))])
    y = slow[2:] + slow[1:-1] + slow[:-2] + 2 * X[:, 1] + noise[2:]
    indices, variance = total_sobol(X, y, time=range(3000)), (1 + 0.8 + 0.8**2) ** 2
    assert indices.independent_inputs
    assert indices.values == pytest.approx(np.array([variance, 4, 0]) / (variance + 4), abs=0.05)


def test_factor_is_no_lag_of_y_under_autocorrelated_noise():
    X, noise = draw_null_ar1_data(0, 0.7)
    X[:, 0] = np.random.default_rng(1).normal(size=1000)
    y = 0.7 * X[:, 0] + noise
    X[:, 1] = np.roll(y, 2)
    dataset = BinnedDataset(make_table(X, y, time=range(1000)))
    assert [dataset.dynamics.is_lagged(column) for column in range(3)] == [False, True, False]


@pytest.mark.parametrize("noise", [0, 0.03])
def test_smooth_series_with_little_noise_select_their_factors_and_no_others(noise):
    supports, null_supports = [], []
    for rng in map(np.random.default_rng, range(6)):
        series = gaussian_filter1d(rng.normal(size=(1900, 5)), 15, axis=0)[200:-200]
        X, unrelated = np.split(series / series.std(axis=0), [4], axis=1)
        errors = noise * rng.normal(size=len(X))
        supports.append(first(X, np.sin(X[:, 0]) + 0.5 * X[:, 1] ** 2 + errors).support)
        null_supports.append(first(X, unrelated[:, 0] + errors).support)
    assert np.sum(supports, axis=0).tolist() == [6, 6, 0, 0]
    assert np.sum(null_supports) <= 1
