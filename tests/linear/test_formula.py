"""Parsing and expansion of formulas."""

import formulaic
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from first_py import linear
from first_py.linear.formula import parse_formula
from tests.linear.support import make_frame

RIGHT_SIDES = st.recursive(
    st.sampled_from("abcde"),
    lambda operand: (
        st.builds("({} {} {})".format, operand, st.sampled_from("++*:/"), operand)
        | st.builds("({} + e - {})".format, operand, st.sampled_from(["a", "b", "a:b"]))
        | st.builds("({}^{})".format, operand, st.integers(1, 3))
    ),
    max_leaves=7,
)


@settings(max_examples=150)
@given(RIGHT_SIDES)
def test_terms_and_their_order_match_formulaic(right_side):
    reference = formulaic.Formula(f"0 + {right_side}")
    expected = [{factor.expr for factor in term.factors} for term in reference]
    terms = parse_formula(f"y ~ {right_side}", "abcdey").terms
    assert [{variable.label for variable in term} for term in terms] == expected


@pytest.mark.parametrize(
    "name",
    ["1/0", "a b", "lambda", "log", "TRUE", "a`b\\", "x~y", "a:c", "pi", "é", "", ".", "it's"],
)
def test_column_names_are_never_evaluated(name):
    data = make_frame()[["y", "a", "b"]]
    expected = linear.lm("y ~ .", data).coef
    data = data.rename(columns={"b": name})
    model = linear.lm("y ~ .", data)
    assert model.terms == ["a", name]
    assert_allclose(model.coef, expected)
    assert_allclose(linear.lm(model.formula, data).coef, expected)
    assert_allclose(linear.update(model, ". ~ .").coef, expected)


def test_response_is_excluded_from_terms():
    data = make_frame()[["y", "a"]].rename(columns={"y": "y 1"})
    assert linear.lm("I(`y 1`^3) ~ .", data).terms == ["a"]
    with pytest.warns(UserWarning, match="response"):
        assert linear.lm("`y 1` ~ `y 1` + a", data).terms == ["a"]


def test_columns_outside_the_formula_are_not_read():
    data = make_frame().assign(nested=[[1]] * 80, missing=np.nan, infinite=np.inf)
    assert linear.lm("y ~ a", data).n == 80


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y + a", "exactly one '~'"),
        ("~ a", "needs a response"),
        ("y ~ ", "needs a response"),
        ("y ~ a +", "Cannot parse"),
        ("y ~ (a", "Cannot parse"),
        ("y ~ a | b", "Cannot parse"),
        ("y ~ 2:a", "Cannot parse"),
        ("y ~ absent", "no column 'absent'"),
        ("y ~ log(absent)", "no column 'absent'"),
        ("y ~ offset(a)", r"Cannot compute offset\(a\)"),
        ("y ~ a %in% f", "Write a:f"),
        ("y ~ log(a - a)", r"'log\(a - a\)' holds infinity"),
        ("y ~ poly(I(a > 0), 2)", "distinct values"),
        ("y ~ np.mean(a)", "one value for each row"),
        ("poly(y, 2) ~ a", "several columns"),
    ],
)
def test_invalid_formula_raises_value_error(formula, message):
    with pytest.raises(ValueError, match=message):
        linear.lm(formula, make_frame())


@pytest.mark.parametrize("formula", ["y ~ 2nd", "y ~ a + log(2nd + 9)", "2nd ~ a"])
def test_name_with_leading_digit_requires_backticks(formula):
    data = make_frame().rename(columns={"b": "2nd"})
    with pytest.raises(ValueError, match="backticks: write `2nd`"):
        linear.lm(formula, data)
    assert "`2nd`" in linear.lm(formula.replace("2nd", "`2nd`"), data).formula


@pytest.mark.parametrize("formula", ["y ~ a b", "y ~ a`b`", "y ~ 2`b`", "y ~ log(a, b c)"])
def test_syntax_errors_contain_no_column_alias(formula):
    with pytest.raises(ValueError, match="Cannot parse") as error:
        linear.lm(formula, make_frame())
    assert "_column_" not in str(error.value)
