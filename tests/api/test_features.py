"""Columns of X: dtypes, categories, missing values, outliers, constants and identifiers."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from first_py import first, rank_factors
from tests.support.allocations import measure_peak_bytes
from tests.support.public_functions import (
    ROW_COUNT,
    assert_estimates_close,
    fit_selector,
    get_estimates,
    make_integer_data,
    parametrize_functions,
    raise_on_warnings,
    select_names,
)

pytestmark = raise_on_warnings


def convert_to_days(column):
    return pd.to_timedelta(column, unit="D")


def convert_to_zoned_timestamps(column):
    return (pd.Timestamp("2020", tz="UTC") + convert_to_days(column)).dt.tz_convert("Europe/Oslo")


def convert_to_ordered_categories(column):
    categories = [f"n{value}" for value in range(100)]
    return pd.Categorical("n" + column.astype(str), categories, ordered=True)


ORDER_PRESERVING_CONVERTERS = {
    "object": lambda column: column.astype(object),
    "decimal": lambda column: column.map(Decimal),
    "nullable integer": lambda column: column.astype("Int64"),
    "date": lambda column: (pd.Timestamp("2020") + convert_to_days(column)).dt.date,
    "zoned timestamp": convert_to_zoned_timestamps,
    "duration": convert_to_days,
    "ordered category": convert_to_ordered_categories,
    "large offset": lambda column: column + 1e9,
    "small scale": lambda column: column * 1e-12,
    "large scale": lambda column: column * 1e12,
}


@parametrize_functions
def test_result_is_invariant_to_feature_dtype_offset_and_scale(function):
    X, y = make_integer_data()
    expected = function(X, y)
    for convert in ORDER_PRESERVING_CONVERTERS.values():
        assert_estimates_close(function(X.assign(x0=convert(X["x0"])), y), expected)


@parametrize_functions
def test_result_is_invariant_to_category_labels(function):
    X, y = make_integer_data()
    codes, flags = X["x1"] // 20, X["x0"] > 50
    expected = function(X.assign(x0=flags, x1=codes), y, categorical="x1")
    strings = codes.map(dict(enumerate("qazws")))
    for labels in strings, pd.Categorical(strings, list("zyxwsqa")):
        relabeled = X.assign(x0=flags.map({True: "a", False: "b"}), x1=labels)
        assert_estimates_close(function(relabeled, y), expected)


def test_high_cardinality_category_is_selected_without_one_hot_encoding():
    rng = np.random.default_rng(0)
    row_count, level_count = 20_000, 5000
    levels = rng.permutation(np.repeat(np.arange(level_count), row_count // level_count))
    X = pd.DataFrame(rng.random((row_count, 2)), columns=["a", "b"])
    X["level"] = pd.Categorical(levels)
    y = 4 * X["a"].to_numpy() + rng.normal(size=level_count)[levels]
    first(X[:500], y[:500])  # Load the kernels before memory is traced.
    selected, peak_bytes = measure_peak_bytes(lambda: select_names(X, y))
    assert selected == {"a", "level"}
    assert peak_bytes < row_count * level_count


def test_factor_groups_combine_dummy_columns():
    X, y = make_integer_data()
    dummies = pd.get_dummies(X // [1, 25, 25, 1], columns=["x1", "x2"])
    factor_groups = {
        name: [column for column in dummies if column.startswith(name)] for name in ("x1", "x2")
    }
    result = first(dummies, y, factor_groups=factor_groups)
    assert result.names == ("x0", "x3", "x1", "x2")
    assert (result.importance > 0).tolist() == [True, False, True, False]


@pytest.mark.parametrize("dtype", ["float64", "Int64", "category"])
def test_informative_missingness_is_selected(dtype):
    X, y = make_integer_data()
    is_missing = np.random.default_rng(0).random(ROW_COUNT) < 0.3
    X = X.assign(x2=(X["x2"] // 10).mask(is_missing).astype(dtype))
    result = first(X, y + 100 * is_missing)
    assert set(result.selected) == {"x0", "x1", "x2"}
    assert result.n_rows == ROW_COUNT


@pytest.mark.parametrize("column", ["x0", "x3"])
def test_feature_outlier_does_not_change_selection(column):
    X, y = make_integer_data()
    X = X // 10
    contaminated = X.copy()
    contaminated.loc[5, column] = 999
    assert select_names(contaminated, y) == select_names(X, y) == {"x0", "x1"}


@pytest.mark.parametrize("seed", range(4))
def test_earlier_of_two_identical_columns_is_selected(seed):
    X, y = make_integer_data()
    order = np.random.default_rng(seed).permutation(ROW_COUNT)
    X = X.assign(copy=X["x0"])
    assert select_names(X.iloc[order], y[order], random_state=seed) == {"x0", "x1"}


@parametrize_functions
def test_unique_strings_and_constants_have_zero_importance(function):
    X, y = make_integer_data()
    X = X.assign(name=[f"row {index}" for index in range(ROW_COUNT)], constant=0.1)
    frame = function(X, y).to_frame()
    if function is rank_factors:
        assert list(frame.index[-2:]) == ["name", "constant"]
    else:
        estimates = frame.drop(columns=["p_value", "status", "cluster_importance"], errors="ignore")
        assert not estimates[frame.index.isin(["name", "constant"])].to_numpy().any()


@parametrize_functions
@pytest.mark.parametrize("options", [{}, {"twin_mc": True, "n_mc": 20}], ids=["all", "twinned"])
@pytest.mark.parametrize("method", ["calibrated", "published"])
def test_table_of_constant_columns_explains_no_variance(function, method, options):
    _, y = make_integer_data()
    result = function(np.ones((ROW_COUNT, 2)), y, method=method, **options)
    estimates = result.explained_variance if function is rank_factors else get_estimates(result)
    assert not estimates.any()
    assert not getattr(result, "selected", [])


@pytest.mark.parametrize("function", [first, fit_selector])
def test_selected_id_column_is_kept_with_a_warning(function):
    X, y = make_integer_data()
    order = np.argsort(y)
    with pytest.warns(UserWarning, match="'id'.*identifier"):
        result = function(X.iloc[order].assign(id=range(ROW_COUNT)), y.iloc[order])
    assert "id" in result.selected
