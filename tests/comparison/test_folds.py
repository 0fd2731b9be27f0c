"""The folds that the `cv` parameter of `compare` specifies."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import (
    LeaveOneGroupOut,
    LeavePOut,
    ShuffleSplit,
)

from first_py import first
from first_py.comparison import predictors
from tests.comparison.helpers import FIRST, make_linear_data, run_comparison


@pytest.fixture
def fold_calls(monkeypatch):
    """The row labels and options of each call of `first` on the training rows of a fold."""
    calls = []

    def record_call(X, y, **options):
        calls.append((X.index.to_numpy(), options))
        return first(X, y, **options)

    monkeypatch.setattr(predictors, "first", record_call)
    return calls


@pytest.mark.parametrize(("cv", "fold_count"), [(3, 3), (LeaveOneGroupOut(), 6), ("bootstrap", 20)])
def test_groups_are_not_split_and_are_passed_to_first(fold_calls, cv, fold_count):
    groups = np.arange(120) % 6
    result = run_comparison(*make_linear_data(), cv=cv, groups=groups, max_factors=1)
    assert result.factors[FIRST] == ("a",)
    assert len(fold_calls) == result.fold_errors.shape[1] == fold_count
    for rows, options in fold_calls:
        np.testing.assert_array_equal(rows, np.flatnonzero(np.isin(groups, groups[rows])))
        np.testing.assert_array_equal(options["groups"], groups[rows])
        assert options["max_factors"] == 1


def test_bootstrap_trains_on_distinct_rows(fold_calls):
    run_comparison(*make_linear_data(), cv="bootstrap")
    assert all(len(set(rows)) == len(rows) for rows, _ in fold_calls)
    assert np.mean([len(rows) for rows, _ in fold_calls]) == pytest.approx(0.632 * 120, abs=3)


@pytest.mark.parametrize(
    ("cv", "fold_count"), [(LeavePOut(2), 15), (ShuffleSplit(2, random_state=0), 2)]
)
def test_sklearn_splitter_determines_fold_count(cv, fold_count):
    errors = run_comparison(*make_linear_data(6), cv=cv).fold_errors
    assert errors.shape == (5, fold_count)
    assert np.isfinite(errors).all()


def test_random_state_seeds_folds():
    errors, same_seed_errors, other_seed_errors = (
        run_comparison(*make_linear_data(), random_state=seed).fold_errors for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(errors, same_seed_errors)
    assert not np.allclose(errors, other_seed_errors)


@pytest.mark.parametrize("time_source", ["array", "name", "index"])
def test_time_series_folds_train_on_earlier_times(fold_calls, time_source):
    X, y = make_linear_data()
    days = np.random.default_rng(1).permutation(120) // 2
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    if time_source == "index":
        run_comparison(X.set_axis(dates), y.set_axis(dates))
    elif time_source == "array":
        run_comparison(X, y, time=dates)
    else:
        run_comparison(X.assign(t=dates), y, time="t")
    assert [sorted(options["time"]) for _, options in fold_calls] == [
        sorted(days[days < end]) for end in (15, 30, 45)
    ]


def test_inferred_time_order_gives_time_series_folds(fold_calls):
    random_walks = pd.DataFrame(np.random.default_rng(2).normal(size=(120, 4))).cumsum()
    run_comparison(random_walks, "3")
    assert [rows.tolist() for rows, _ in fold_calls] == [list(range(end)) for end in (30, 60, 90)]


@pytest.mark.parametrize(("cv", "has_classes"), [(3, False), (3, True), ("bootstrap", False)])
def test_replicates_are_not_split(fold_calls, cv, has_classes):
    X, y = make_linear_data(40)
    points = np.random.default_rng(0).permutation(120) % 40
    X, y = X.iloc[points].reset_index(drop=True), y.to_numpy()[points]
    run_comparison(X, y > 0 if has_classes else y, cv=cv, max_factors=1)
    assert fold_calls
    for rows, _ in fold_calls:
        np.testing.assert_array_equal(rows, np.flatnonzero(np.isin(points, points[rows])))
