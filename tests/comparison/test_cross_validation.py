"""The errors that `compare` reports, and the validation of its arguments."""

import inspect
from dataclasses import fields
from typing import get_type_hints

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    KFold,
    PredefinedSplit,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from first_py import FirstSelector, Options, compare, datasets, first, linear
from first_py.options import FirstKeywords, SharedKeywords
from tests.comparison.helpers import (
    ALL_COLUMNS,
    FIRST,
    RIDGE,
    STEPWISE,
    make_linear_data,
    run_comparison,
)


def test_first_has_lower_error_than_baselines_on_nonlinear_function():
    data = datasets.ishigami(600, 6)
    result = compare(data.X, data.y, cv=2)
    assert sorted(result.factors[FIRST]) == ["x0", "x1", "x2"]
    assert len(result.factors[RIDGE]) == len(result.factors[ALL_COLUMNS]) == 6
    assert result.error[FIRST] < result.error[[STEPWISE, RIDGE]].min() / 2
    assert (result.seconds > 0).all()


def test_errors_match_independent_cross_validation():
    X, y = make_linear_data()
    cv = KFold(3)
    result = run_comparison(X, y, cv=cv)
    pipeline = make_pipeline(FirstSelector(goal="needed"), LinearRegression())
    for row, model in (FIRST, pipeline), (ALL_COLUMNS, LinearRegression()):
        scores = cross_val_score(model, X, y, cv=cv, scoring="neg_mean_squared_error")
        np.testing.assert_allclose(result.fold_errors[row], -scores)
    for row, fit in (STEPWISE, linear.stepwise), (RIDGE, linear.ridge):
        errors = [
            np.mean((y[test] - fit(X.iloc[train], y[train]).predict(X.iloc[test])) ** 2)
            for train, test in cv.split(X)
        ]
        np.testing.assert_allclose(result.fold_errors[row], errors)


def test_empty_selection_predicts_training_mean():
    y = make_linear_data()[1].to_numpy()
    result = run_comparison(np.ones((120, 2)), y, cv=[(np.arange(80), np.arange(80, 120))])
    assert result.factors == ((),) * 5
    np.testing.assert_allclose(result.error, np.mean((y[80:] - y[:80].mean()) ** 2))


@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_own_model_is_scored_like_the_other_methods(class_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    y = X[:, 0] * X[:, 1] + 0.2 * rng.normal(size=400)
    if class_count:
        y = np.array(list("cab"))[np.argsort(np.argsort(y)) * class_count // 400]
    result = run_comparison(X, y, cv=2)
    errors = dict(zip(result.methods, result.error, strict=True))
    assert errors["FIRST's own model"] < 0.6 * errors["ridge"]
    assert len(run_comparison(X, y, cv=2, method="published").methods) == 4


def test_stepwise_does_not_overfit_wide_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(45, 80))
    result = run_comparison(X, 3 * X[:, 7] + rng.normal(size=45))
    assert result.factors[STEPWISE] == ("x7",)
    assert result.error[STEPWISE] < 2


def test_default_model_fits_small_table():
    X, y = make_linear_data(36)
    assert compare(X, y, cv=2).error[ALL_COLUMNS] < 0.7 * y.var()


def test_binary_labels_are_scored_as_0_and_1():
    X, y = make_linear_data()
    labels = np.where(y > 0, "yes", "no")
    np.testing.assert_allclose(
        run_comparison(X, labels).error, run_comparison(X, (y > 0) * 1.0).error
    )
    scores = cross_val_score(LogisticRegression(), X, y > 0, cv=KFold(3), scoring="neg_brier_score")
    result = compare(X, labels, cv=KFold(3), model=LogisticRegression())
    np.testing.assert_allclose(result.fold_errors[ALL_COLUMNS], -scores)


@pytest.mark.parametrize("model", [None, LinearRegression(), LogisticRegression()])
def test_multiclass_error_is_brier_score(model):
    X, y = make_linear_data(240)
    labels = pd.Series(np.array(list("uvw"))[np.digitize(y, [-1, 1])])
    train, test = np.arange(160), np.arange(160, 240)
    result = compare(X, labels, cv=[(train, test)], model=model)
    assert sorted(result.factors[FIRST]) == ["a", "c"]
    assert result.metric == "Brier score"
    assert result.error.max() < 0.45  # Uniform probabilities score 0.67.
    if isinstance(model, LogisticRegression):
        probabilities = model.fit(X.iloc[train], labels[train]).predict_proba(X.iloc[test])
        squared_errors = (pd.get_dummies(labels).iloc[test] - probabilities) ** 2
        assert result.error[ALL_COLUMNS] == pytest.approx(squared_errors.sum(axis=1).mean())


def test_single_class_training_fold_predicts_that_class():
    result = run_comparison(make_linear_data()[0], np.arange(120) >= 110, cv=KFold(3))
    np.testing.assert_allclose(result.fold_errors[:, 2], 10 / 40)


def test_sample_weight_applies_to_all_fits_and_errors():
    X, y = make_linear_data(300)
    has_weight = np.arange(300) % 2 == 0
    data = X.assign(
        y=np.where(has_weight, y, 3 * X["a"] + 3 * X["b"]), w=np.where(has_weight, 1, 1e-6)
    )
    result = run_comparison(data, "y", sample_weight="w", time=False)
    assert sorted(result.factors[FIRST]) == ["a", "c"]
    np.testing.assert_allclose(result.error, 0.04, atol=0.015)
    formula_result = run_comparison("y ~ .", data, sample_weight="w", time=False)
    np.testing.assert_allclose(formula_result.fold_errors, result.fold_errors)


def test_missing_y_is_dropped_only_with_drop_missing_y():
    X, y = make_linear_data()
    y[::10] = np.nan
    with pytest.raises(ValueError, match="12 of 120"):
        run_comparison(X, y)
    expected = run_comparison(X[y.notna()], y.dropna())
    np.testing.assert_allclose(
        run_comparison(X, y, drop_missing_y=True).fold_errors, expected.fold_errors
    )
    with pytest.raises(ValueError, match="row indices"):
        run_comparison(X, y, drop_missing_y=True, cv=PredefinedSplit(np.arange(120) % 3))


def test_outlier_warning_is_emitted_once():
    X, y = make_linear_data()
    y[100] = 500
    with pytest.warns(UserWarning, match="index 100") as caught_warnings:
        run_comparison(X, y)
    assert len(caught_warnings) == 1


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model": KNeighborsRegressor(), "sample_weight": range(120)}, "takes no sample_weight"),
        ({"y": make_linear_data()[0]}, "one output at a time"),
        ({"y": None}, "either X and y"),
        ({"cv": "jackknife"}, "must be 'bootstrap'"),
        ({"cv": 1}, "cv must be at least 2"),
        ({"cv": 2.5}, "cv must be an integer"),
        ({"cv": [([0, 1], [2])]}, "at least 3 rows"),
        ({"model": LogisticRegression()}, "Pass a regressor"),
        ({"folds": 3}, "Unknown option 'folds'"),
    ],
)
def test_invalid_arguments_are_rejected(overrides, message):
    X, y = make_linear_data()
    with pytest.raises((ValueError, TypeError), match=message):
        run_comparison(**{"X": X, "y": y, **overrides})


def test_keyword_types_match_options_and_signature_of_first():
    shared_types = {field.name: field.type for field in fields(Options)}
    assert get_type_hints(SharedKeywords) == shared_types
    search_types = {
        parameter.name: parameter.annotation
        for parameter in inspect.signature(first).parameters.values()
        if parameter.kind == parameter.KEYWORD_ONLY
    }
    assert get_type_hints(FirstKeywords) == shared_types | search_types
