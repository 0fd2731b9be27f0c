"""The target y: its scale, classes, multiple outputs, missing values and outliers."""

import numpy as np
import pandas as pd
import pytest

from first_py import first, substitutes, total_sobol
from tests.support.public_functions import (
    ROW_COUNT,
    assert_estimates_close,
    fit_selector,
    make_integer_data,
    make_uniform_data,
    parametrize_functions,
    raise_on_warnings,
    run_stability,
    select_names,
)

pytestmark = raise_on_warnings


@parametrize_functions
def test_result_is_invariant_to_target_offset_and_scale(function):
    X, y = make_integer_data()
    expected = function(X, y)
    for target in y + 1e9, y * 1e-12, y * 1e12:
        assert_estimates_close(function(X, target), expected)


def test_target_with_large_offset_is_not_treated_as_constant():
    X, y = make_uniform_data()
    np.testing.assert_allclose(first(X, y + 1e9).importance, first(X, y).importance, atol=1e-4)
    assert first(X, 1e9 + np.round(X["a"], 1)).selected == ["a"]
    assert first(X, 1e12 + np.round(5 * X["a"])).selected == ["a"]


def test_outputs_have_equal_weight_regardless_of_scale():
    X = np.random.default_rng(0).random((500, 3))
    with pytest.warns(UserWarning, match="'x0' of X is a copy of y"):
        result = first(X, np.column_stack([1e6 * X[:, 0], X[:, 1]]))
    np.testing.assert_allclose(result.importance, [0.5, 0.5, 0], atol=0.08)


@parametrize_functions
def test_result_is_invariant_to_binary_class_labels(function):
    X, y = make_integer_data()
    strings, integers = np.where(y > 180, "Yes", "No"), (y <= 180).astype(int)
    assert_estimates_close(function(X, strings), function(X, integers))


@parametrize_functions
def test_result_is_invariant_to_multiclass_labels(function):
    X, y = make_integer_data()
    codes = pd.qcut(y, 3, labels=False)
    expected = function(X, codes, task="classification")
    strings = codes.map(dict(enumerate("bca")))
    for labels in strings, strings.astype("category"):
        assert_estimates_close(function(X, labels), expected)


def test_integer_target_is_numeric_unless_task_is_classification():
    rng = np.random.default_rng(0)
    X = rng.random((600, 2))
    # x0 separates class 1 from classes 0 and 2, so the conditional mean is 1 everywhere.
    codes = np.where(X[:, 0] > 0.5, 1, 2 * rng.integers(2, size=600))
    with pytest.warns(UserWarning, match="task='classification'"):
        assert select_names(X, codes) == set()
    assert select_names(X, codes, task="classification") == {"x0"}


@pytest.mark.parametrize(("row_count", "class_count"), [(3000, 150), (10_000, 1000)])
def test_active_factors_are_selected_with_many_classes(row_count, class_count):
    rng = np.random.default_rng(1)
    X = rng.random((row_count, 5))
    latent = (X[:, 0] + X[:, 1] / 2 + 0.01 * rng.normal(size=row_count)) / 1.5
    y = (class_count * latent).astype(int).clip(0, class_count - 1)
    assert select_names(X, y, task="classification") == {"x0", "x1"}


def test_active_factor_is_selected_for_a_rare_class():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random((100_000, 2)), np.ones(100_000)])
    y = np.zeros(100_000, bool)
    y[rng.choice(np.flatnonzero(X[:, 0] > 0.99), 100, replace=False)] = True
    result = first(X, y)
    assert result.selected == ["x0"]
    assert result.importance[2] == 0


@parametrize_functions
def test_drop_missing_y_is_equivalent_to_removing_rows(function):
    X, y = make_integer_data()
    result = function(X, y.mask(y.index < 7), drop_missing_y=True)
    assert_estimates_close(result, function(X[7:], y[7:]))
    if function not in (substitutes, run_stability):
        assert result.n_rows == ROW_COUNT - 7


@parametrize_functions
def test_target_outlier_warning_names_its_index(function):
    X, y = make_integer_data()
    y[17] *= 100
    with pytest.warns(UserWarning, match="index 17 holds"):
        result = function(X, y)
    if function in (first, fit_selector):
        assert set(result.selected) == {"x0", "x1"}


@pytest.mark.parametrize("function", [first, total_sobol])
def test_sentinel_value_gives_a_warning_and_large_standard_errors(function):
    X, y = make_uniform_data()
    y[::100] = -9999
    with pytest.warns(UserWarning, match="y is -9999 in 10 rows.*drop_missing_y"):
        result = function(X, y)
    assert result.std_error.min() > 0.1


def test_zero_inflated_target_gives_no_sentinel_warning():
    X, y = make_uniform_data()
    assert first(X, np.maximum(y, 0)).selected == ["a", "b"]
