"""Containers, array layouts, units and invalid arguments, for every fitting function."""

import dataclasses
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from first_py import linear
from tests.linear.support import (
    make_arrays,
    make_frame,
    parametrize_fitting_functions,
)

CONVERTERS = {
    "categorical": lambda X: X.astype({"f": "category", "g": "string", "a": "Float64"}),
    "objects": lambda X: X.astype(object),
    "polars": pl.from_pandas,
    "polars levels": lambda X: pl.from_pandas(X).cast({"f": pl.Categorical, "g": pl.Categorical}),
    "arrow": lambda X: pa.table(X.astype({"f": "category"})),
    "dict": lambda X: X.to_dict("list"),
    "rows": lambda X: X.to_numpy().tolist(),
}
FOUR_VALUES = [1.0, 3.0, 2.0, 5.0]


@parametrize_fitting_functions
@pytest.mark.parametrize("convert_table", CONVERTERS.values(), ids=CONVERTERS)
def test_fit_and_dropped_rows_are_the_same_for_every_container(fit_model, convert_table):
    X = make_frame()
    X.loc[0, "a"] = X.loc[1, "f"] = X.loc[2, "y"] = np.nan
    complete_rows = X.dropna()
    expected = fit_model("y ~ .", complete_rows)
    y = X.pop("y")
    result = fit_model(convert_table(X), y.tolist())
    assert result.n_dropped == 3
    assert_allclose(result.coef, expected.coef)
    assert_allclose(result.predict(convert_table(X))[3:], expected.predict(complete_rows))


@parametrize_fitting_functions
def test_results_are_picklable_and_frozen(fit_model):
    data = make_frame().rename(columns={"a": "<b>x</b>"})
    result = fit_model("y ~ `<b>x</b>` + poly(b, 2) + f", pl.from_pandas(data))
    restored = pickle.loads(pickle.dumps(result))
    assert restored.names == result.names
    assert "<b>x</b>" in restored.names
    assert_allclose(restored.predict(data[:5]), result.predict(data)[:5])
    pd.testing.assert_frame_equal(restored.to_frame(), result.to_frame())
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(result, dataclasses.fields(result)[0].name, None)


@parametrize_fitting_functions
@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_fit_is_invariant_to_scale_and_offset(fit_model, scale, offset):
    X, y = (np.round(array * 64) / 64 for array in make_arrays())  # so that the offset is exact
    expected = fit_model(X, y)
    result = fit_model(X * scale + offset, y * scale + offset)
    assert result.terms == expected.terms
    if not isinstance(result, linear.BayesianRidge):  # Its draws depend on the SVD's signs.
        assert_allclose(result.coef[1:], expected.coef[1:], rtol=1e-9)


def test_array_dtypes_layouts_and_column_names_are_supported(tmp_path):
    X, y = make_arrays()
    X = np.round(10 * X)
    expected = linear.lm(X, y)
    assert expected.terms == ["x0", "x1", "x2", "x3"]
    np.save(tmp_path / "X.npy", X)
    memory_mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for variant in (X.astype(np.int8), X.astype(np.float32), np.asfortranarray(X), memory_mapped):
        assert_allclose(linear.lm(variant, pd.DataFrame({"out": y})).coef, expected.coef)
    assert linear.lm(np.ma.masked_equal(X, X.max()), y).n_dropped == 1
    assert linear.lm(pl.Series("dose", X[:, 0]), pl.Series(y)).terms == ["dose"]
    assert linear.lm(pd.DataFrame(X, columns=[0, 1, "y", (2, 3)]), y).terms[:3] == ["0", "1", "y"]


@pytest.mark.parametrize("make_view", [np.asfortranarray, partial(pd.DataFrame, copy=False)])
def test_fit_neither_modifies_nor_aliases_its_input(make_view):
    X, y = make_arrays()
    X = np.asfortranarray(X)
    model = linear.lm(make_view(X), y)
    expected = linear.lm(*make_arrays()).residuals
    np.testing.assert_array_equal(X, make_arrays()[0])
    X[:], y[:] = 0, 0
    assert_allclose(model.residuals, expected)


def test_structured_array_is_matched_by_field_name():
    data = make_frame()[["a", "b", "y"]]
    model = linear.lm("y ~ .", data.to_records(index=False))
    assert_allclose(model.coef, linear.lm("y ~ .", data).coef)
    assert_allclose(model.predict(data[["b", "a"]].to_records(index=False)), model.fitted)


def test_dict_of_misaligned_series_is_rejected():
    data = make_frame()
    with pytest.raises(ValueError, match="same labels in another order"):
        linear.lm("y ~ a", {"a": data.a, "y": data.y[::-1]})


def test_duplicate_pandas_index_is_accepted():
    data = make_frame().set_axis([0, 1] * 40)
    data.iloc[3, 0] = np.nan
    assert linear.lm("y ~ poly(a, 2) + f", data).rows.tolist() == [0, 1, 2, *range(4, 80)]


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ({"a": [1, 2, np.inf, 4]}, FOUR_VALUES, "'a' holds infinity"),
        (FOUR_VALUES, [1, 2, -np.inf, 4], "'y' holds infinity"),
        ({"a": ["1.5", "1,5", "2", None]}, FOUR_VALUES, "'a' holds numbers as text"),
        ({"a": [1, "b", 2, 3]}, FOUR_VALUES, "'a' holds numbers as text, or mixed with text"),
        ({"a": [1j, 2, 3, 4]}, FOUR_VALUES, "'a' holds complex"),
        (pl.DataFrame({"a": [[1]] * 4}), FOUR_VALUES, "'a' holds nested"),
        (pd.DataFrame({"a": [[1]] * 4}), FOUR_VALUES, "'a' holds nested"),
        (pd.DataFrame(np.eye(4)[:, :2], columns=["a", "a"]), FOUR_VALUES, "duplicate"),
        (pd.DataFrame(np.eye(4)[:, :2], columns=[1, "1"]), FOUR_VALUES, "duplicate"),
        (sparse.eye(4), FOUR_VALUES, "toarray"),
        (np.zeros((4, 2, 2)), FOUR_VALUES, "3 dimensions"),
        (
            {"a": FOUR_VALUES, "b": FOUR_VALUES[:3]},
            FOUR_VALUES,
            r"X\['a'\] has 4 rows but X\['b'\] has 3",
        ),
        (FOUR_VALUES[:3], FOUR_VALUES, "3 rows but y has 4"),
        (FOUR_VALUES, np.eye(4), "y has 4 columns"),
        (FOUR_VALUES, ["no", "yes"] * 2, "Convert it to numbers"),
        (FOUR_VALUES, [0.1] * 4, "constant"),
        ({"a": [None] * 4}, FOUR_VALUES, r"at least 2 complete rows.*\['a'\]"),
        ({"a": np.array(FOUR_VALUES) * 1e200}, FOUR_VALUES, "'a' is too large"),
        ({"a": np.array(FOUR_VALUES) * 1e-200}, FOUR_VALUES, "'a' is too large or too small"),
        (
            pd.DataFrame({"a": FOUR_VALUES}),
            pd.Series(FOUR_VALUES)[::-1],
            "same labels in another order",
        ),
        (FOUR_VALUES, None, "either X and y"),
        ("y ~ x0", np.eye(4), "needs a data frame"),
        (
            {"id": [f"r{index}" for index in range(5000)]},
            np.arange(5000),
            "4,999 of them from 'id'",
        ),
    ],
)
def test_invalid_input_error_names_its_cause(X, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        linear.lm(X, y)


@pytest.mark.parametrize(
    ("fit_model", "options", "message"),
    [
        (linear.stepwise, {"alpha": "0.05"}, "alpha must be a number"),
        (linear.best_subsets, {"max_terms": True}, "max_terms must be an integer"),
        (linear.pcr, {"n_components": 1.5}, "n_components must be an integer"),
    ],
)
def test_option_of_wrong_type_raises_type_error(fit_model, options, message):
    with pytest.raises(TypeError, match=message):
        fit_model(*make_arrays(), **options)


def test_arrays_and_polars_need_no_optional_dependency():
    script = """
import sys
sys.modules.update(dict.fromkeys(["pandas", "formulaic", "matplotlib", "sklearn", "pyarrow"]))
import numpy as np, polars as pl
from first_py import linear
X = np.random.default_rng(0).normal(size=(30, 3))
for table in (X[:, 1:], pl.DataFrame({"x": X[:, 1], "f": ["a", "b"] * 15})):
    for fit_model in (linear.lm, linear.stepwise, linear.ridge):
        result = fit_model(table, X[:, 0])
        repr(result), result.predict(table)
    linear.add1(linear.stepwise(table, X[:, 0]).model)
linear.lm("y ~ x", {"x": X[:, 0], "y": X[:, 1]})
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "'formula' extra" in process.stderr.splitlines()[-1]
