"""Imputation and encoding of X within the folds of `compare`."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import config_context
from sklearn.linear_model import LinearRegression

from first_py.comparison import features
from tests.comparison.helpers import (
    ALL_COLUMNS,
    FIRST,
    RIDGE,
    STEPWISE,
    make_linear_data,
    run_comparison,
)


def test_imputation_uses_training_rows_and_every_test_row_is_scored():
    X, y = make_linear_data()
    X.loc[::4, "a"] = np.nan
    train, test = np.arange(80), np.arange(80, 120)
    imputed = X.fillna(X.iloc[train].mean()).assign(is_missing=X["a"].isna())
    predicted = LinearRegression().fit(imputed.iloc[train], y[train]).predict(imputed.iloc[test])
    result = run_comparison(X, y, cv=[(train, test)])
    assert result.error[ALL_COLUMNS] == pytest.approx(np.mean((y[test] - predicted) ** 2))
    assert np.isfinite(result.error).all()


def test_constant_column_stays_constant_after_imputation():
    values = np.where(np.arange(40) % 4, 0.1, np.nan)
    imputed, indicator = features._impute_missing(values, 30)
    assert set(imputed) == {0.1}
    np.testing.assert_array_equal(indicator, np.isnan(values))


def test_rare_and_unseen_levels_are_pooled():
    frequent_levels = [f"level {index}" for index in range(50)] * 3
    X = pd.DataFrame(
        {"kind": [*frequent_levels, *["less frequent_levels"] * 2, "once", *["new"] * 7]}
    )
    y = make_linear_data(160)[1].to_numpy()
    result = run_comparison(X, y, cv=[(np.arange(153), np.arange(153, 160))])
    assert result.error[ALL_COLUMNS] == pytest.approx(np.mean((y[153:] - y[150:153].mean()) ** 2))


def test_sklearn_transform_output_does_not_affect_errors():
    X, y = make_linear_data()
    X = X.assign(kind=["u", "v", None] * 40, a=X["a"].mask(X["b"] > 1))
    with config_context(transform_output="pandas"):
        errors = run_comparison(X, y).fold_errors
    np.testing.assert_array_equal(errors, run_comparison(X, y).fold_errors)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_mixed_frames_with_unseen_levels_and_id_columns_are_encoded(convert):
    X, y = make_linear_data()
    X = X.assign(
        kind=["u", "v", None] * 39 + ["rare", "rarer", "rarest"],
        name=[f"row {index}" for index in range(120)],
        day=pd.Timestamp("2020") + pd.to_timedelta(X.pop("d"), "D"),
        same=0.1,
    )
    result = run_comparison(convert(X), y + 4 * X["kind"].isna())
    assert {"a", "c", "kind"} <= set(result.factors[STEPWISE])
    assert {"name", "same"}.isdisjoint(result.factors[RIDGE])
    assert result.error[[STEPWISE, RIDGE, ALL_COLUMNS]].max() < 0.5


@pytest.mark.parametrize("convert", [np.asarray, lambda X: X.to_numpy().tolist()])
def test_arrays_and_lists_give_same_errors_as_frame(convert):
    X, y = make_linear_data()
    np.testing.assert_allclose(
        run_comparison(convert(X), list(y)).fold_errors, run_comparison(X, y).fold_errors
    )


def test_factor_groups_are_reported_by_name():
    result = run_comparison(*make_linear_data(), factor_groups={"pair": ["a", "c"]})
    assert result.factors[FIRST] == ("pair",)
    assert result.factors[RIDGE] == ("pair", "b", "d")
