"""Column types: conversion to numbers or factors, consistently with `first`."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from first_py import first, linear
from tests.linear.support import (
    make_arrays,
    make_frame,
)

GRADE_LEVELS = ["low", "unused", "middle", "high"]
GRADES = ["high", "low", "middle"] * 20
DAYS = np.arange(60)
TIMESTAMPS = pd.Timestamp("2020-03-01", tz="UTC") + pd.to_timedelta(DAYS, "D")
MONTHS = np.datetime64("1960-01") + np.arange(60)
UNEVEN_OFFSETS = np.arange(60) ** 2
RESPONSE = make_arrays()[1]


@pytest.mark.parametrize("fit_model", [linear.lm, linear.ridge])
def test_ordered_dtypes_get_polynomial_contrasts(fit_model):
    ordered = pd.DataFrame({"g": pd.Categorical(GRADES, GRADE_LEVELS, ordered=True)})
    expected = fit_model(ordered, RESPONSE)
    assert expected.names == ["(Intercept)", "g.L", "g.Q"]
    for X in [
        pl.DataFrame({"g": pl.Series(GRADES, dtype=pl.Enum(GRADE_LEVELS))}),
        pa.table(ordered),
        pa.table(ordered).to_pandas(types_mapper=pd.ArrowDtype),
    ]:
        result = fit_model(X, RESPONSE)
        assert result.names == expected.names
        assert_allclose(result.coef, expected.coef)
        assert_allclose(result.predict(X[:2]), expected.predict(ordered)[:2])


def test_unordered_dtypes_keep_their_declared_reference_level():
    declared = pd.DataFrame({"g": pd.Categorical(GRADES, GRADE_LEVELS)})
    for X in declared, pa.table(declared), pa.table(declared).to_pandas(types_mapper=pd.ArrowDtype):
        assert linear.lm(X, RESPONSE).names[1:] == ["gmiddle", "ghigh"]
    as_text = pl.DataFrame({"g": pl.Series(GRADES, dtype=pl.Enum(GRADE_LEVELS))}).cast(pl.String)
    assert linear.lm(as_text, RESPONSE).names[1:] == ["glow", "gmiddle"]


def test_levels_are_sorted_and_named_as_in_r():
    X = {"t": ["b", "A", "a", "B"] * 15, "flag": [True, False, None] * 20, "same": ["s"] * 60}
    model = linear.lm(X, RESPONSE)
    assert model.names == ["(Intercept)", "tA", "tb", "tB", "flagTRUE", "sames"]
    assert (model.n, model.rank) == (40, 5)


def test_numeric_strings_can_be_declared_categorical():
    data = make_frame().assign(code=["1", "2"] * 40)
    assert linear.lm("y ~ factor(code)", data).names[1] == "factor(code)2"
    assert linear.lm("y ~ code", data.astype({"code": "category"})).names[1] == "code2"


@pytest.mark.parametrize("analyze_data", [first, linear.lm])
@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1.5", "2.5", "NA"], "numbers as text"),
        (["1", "2", ""], "numbers as text"),
        ([1.5, 2.5, "NA"], "mixed with text"),
        ([1.0, 2.0, np.inf], "holds infinity"),
        ([1j, 2, 3], "complex numbers"),
        ([dt.date(2020, 1, 1), "soon", "later"], "mixes dates"),
    ],
)
def test_lm_and_first_reject_the_same_columns(analyze_data, values, message):
    with pytest.raises((ValueError, TypeError), match=f"'bad'.*{message}"):
        analyze_data(pd.DataFrame({"bad": values * 20}), RESPONSE)


def test_lm_and_first_treat_na_string_among_text_as_a_level():
    X = pd.DataFrame({"region": ["EU", "NA", "AS"] * 20})
    y = 0.1 * RESPONSE + 5 * (X.region == "NA")
    assert first(X, y, method="published").selected == ["region"]
    assert linear.lm(X, y).names[1:] == ["regionEU", "regionNA"]


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"x": TIMESTAMPS.tz_convert("Europe/Paris")}),
        pd.DataFrame({"x": TIMESTAMPS - TIMESTAMPS[0]}),
        pd.DataFrame({"x": TIMESTAMPS.date}),
        pl.DataFrame({"x": list(TIMESTAMPS.date)}),
        pd.DataFrame({"x": [Decimal(int(day) * 86400) for day in DAYS]}),
        pl.DataFrame({"x": [Decimal(int(day) * 86400) for day in DAYS]}),
        pd.DataFrame({"x": pd.array(DAYS * 86400, "Int64")}),
    ],
)
def test_times_convert_to_seconds_and_decimals_to_floats(X):
    assert_allclose(linear.lm(X, RESPONSE).coef[1], linear.lm(DAYS * 86400, RESPONSE).coef[1])


@pytest.mark.parametrize(
    ("column", "numbers"),
    [
        (np.datetime64("2020-01-01") + UNEVEN_OFFSETS, (18_262 + UNEVEN_OFFSETS) * 86_400.0),
        (MONTHS, MONTHS.astype("datetime64[s]").astype(float)),
        ([dt.time(0, minute) for minute in range(60)], 60.0 * np.arange(60)),
        (2**60 + 2**40 * UNEVEN_OFFSETS, 2.0**60 + 2.0**40 * UNEVEN_OFFSETS),
    ],
    ids=["days", "months", "times of day", "large integers"],
)
def test_times_and_large_integers_keep_their_origin_in_new_data(column, numbers):
    model = linear.lm(column, RESPONSE)
    expected = linear.lm(numbers, RESPONSE)
    assert_allclose(model.coef, expected.coef)
    assert_allclose(model.predict(column[:3]), expected.fitted[:3])
