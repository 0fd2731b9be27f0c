"""The printed form of results."""

import pickle

import pandas as pd
import polars as pl
import pytest

from first_py import linear
from first_py._plots import truncate_name
from tests.linear.support import make_arrays, make_frame, parametrize_fitting_functions


def format_all_tables(X, y):
    """Return the printout of each type of result on `X` and `y`."""
    model = linear.lm(X, y)
    null_model = linear.update(model, ". ~ 1")
    searches = [linear.best_subsets(X, y), linear.stepwise(X, y)]
    tables = [linear.anova(model), linear.anova(null_model, model), linear.drop1(model)]
    return map(repr, [model, linear.ridge(X, y), linear.add1(null_model), *searches, *tables])


@parametrize_fitting_functions
def test_unpickled_result_prints_markup_verbatim(fit_model):
    data = make_frame().rename(columns={"a": "<b>x</b>"})
    result = fit_model("y ~ `<b>x</b>` + poly(b, 2) + f", pl.from_pandas(data))
    assert "<b>x</b>" in repr(pickle.loads(pickle.dumps(result)))


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ 0"])
def test_model_without_terms_prints_its_formula(formula):
    assert formula in repr(linear.lm(formula, make_frame()))


@pytest.mark.parametrize("name", ["two\nlines", "\x1b[31mred", "a\ttab\r"])
def test_control_characters_are_escaped(name):
    X, y = make_arrays()
    for text in format_all_tables({name: X[:, 0]}, y):
        assert truncate_name(name) in text
        assert text.replace("\n", "").isprintable()
    assert linear.lm({name: X[:, 0]}, y).to_frame().index[1] == name


def test_long_names_and_levels_are_truncated_only_in_printout():
    level = "z" * 4997 + "end"
    numeric_X, y = make_arrays()
    X = {"n" * 5000: numeric_X[:, 0], "f": ["a", level] * 30}
    for text in format_all_tables(X, y):
        assert max(map(len, text.splitlines())) < 160
    model = linear.lm(X, y)
    assert "z...z" in repr(model)
    assert "zend " in repr(model)
    assert model.names[2] == model.to_frame().index[2] == f"f{level}"


def test_row_label_with_many_terms_is_not_truncated():
    X, y = make_arrays(column_count=12)
    X = pd.DataFrame(X).add_prefix("measurement ")
    assert " + ".join(X.columns) in repr(linear.best_subsets(X, y))
