"""Arrays and data frames as inputs: equal results, column labels and pandas indexes."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure

from first_py import first, total_sobol
from tests.support.public_functions import (
    assert_estimates_close,
    make_integer_data,
    make_uniform_data,
    parametrize_functions,
    raise_on_warnings,
)

pytestmark = raise_on_warnings


@parametrize_functions
def test_containers_give_equal_results_and_are_not_modified(function, tmp_path):
    X, y = make_integer_data()
    original_X, original_y = make_integer_data()
    expected = function(X, y)
    np.save(tmp_path / "X.npy", X.to_numpy(float))
    tables = [
        *(X.to_numpy(dtype) for dtype in ("uint8", "float16", "float32", "longdouble")),
        np.ascontiguousarray(X, float),
        np.asfortranarray(X, float),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        X.to_numpy().tolist(),
        X.astype(float),
        pl.from_pandas(X),
        pa.Table.from_pandas(X),
    ]
    targets = [y.tolist(), y.to_frame(), y.to_numpy(copy=True), pl.Series(y)]
    for index, table in enumerate(tables):
        target = targets[index % len(targets)]
        assert_estimates_close(function(table, target), expected)
        np.testing.assert_array_equal(np.asarray(table), original_X)
        np.testing.assert_array_equal(np.ravel(target), original_y)


@parametrize_functions
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_results_use_column_names(function, convert):
    X, y = make_integer_data()
    result = function(convert(X.rename(columns={"x0": "flow rate"})), y)
    assert "flow rate" in result.to_frame().index


@parametrize_functions
@pytest.mark.parametrize("name", ["<b>x</b>", "$a_$"])
def test_html_escapes_column_names(function, name):
    X, y = make_integer_data()
    html = function(X.rename(columns={"x0": name}), y)._repr_html_()
    assert name.replace("<", "&lt;").replace(">", "&gt;") in html.replace("&#36;", "$")


@parametrize_functions
def test_plots_do_not_parse_column_names_as_mathtext(function):
    X, y = make_integer_data()
    invalid_mathtext = "$a_$"
    ax = function(X.rename(columns={"x0": invalid_mathtext}), y).plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    tick_labels = ax.get_xticklabels() + ax.get_yticklabels()
    assert any(invalid_mathtext in label.get_text() for label in tick_labels)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("function", [first, total_sobol])
def test_y_groups_time_and_sample_weight_accept_column_names(convert, function):
    X, y = make_uniform_data()
    indices = np.arange(len(y))
    arrays = {"groups": indices % 50, "time": indices // 50, "sample_weight": 1.0 + indices % 3}
    frame = convert(X.assign(price=y, **arrays))
    result = function(frame, "price", groups="groups", time="time", sample_weight="sample_weight")
    assert result == function(X, y, **arrays)


@pytest.mark.parametrize(
    "labels", [[10, 20, 30, 40], pd.MultiIndex.from_product([["p", "q"], [1, 2]])]
)
def test_result_columns_index_a_frame_with_non_string_labels(labels):
    X, y = make_uniform_data()
    X = X[list("cbad")].set_axis(labels, axis=1)
    pd.testing.assert_frame_equal(X[first(X, y).columns], X.iloc[:, [2, 1]])


def test_result_columns_are_indices_for_an_array():
    X, y = make_uniform_data()
    assert first(X.to_numpy()[:, ::-1], y).columns == [3, 2]


def test_result_columns_expand_factor_groups():
    X, y = make_uniform_data()
    assert first(X, y, factor_groups={"pair": ["b", "d"]}).columns == ["a", "b", "d"]


def test_reset_index_on_either_argument_aligns_rows_by_position():
    X, y = make_uniform_data()
    X, y = X.iloc[::2], y.iloc[::2]
    expected = first(X, y)
    assert first(X.reset_index(drop=True), y) == expected
    assert first(X, y.reset_index(drop=True)) == expected
