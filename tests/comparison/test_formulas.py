"""Formulas as the input of `compare`."""

import numpy as np
import pytest

from tests.comparison.helpers import (
    RIDGE,
    make_linear_data,
    run_comparison,
)


def test_formula_gives_same_result_as_its_columns():
    X, y = make_linear_data()
    X = X.assign(kind=["u", "v", None] * 40)
    data = X.assign(y=np.exp(y))
    expected = run_comparison(X.drop(columns="b"), y)
    for result in (
        run_comparison("log(y) ~ . - b", data),
        run_comparison("log(y) ~ . - b", None, data=data),
    ):
        assert result.factors == expected.factors
        np.testing.assert_allclose(result.fold_errors, expected.fold_errors)


def test_formula_rejects_numbers_stored_as_strings():
    data = make_linear_data()[0].assign(code=["1.5", "2.5", "NA"] * 40)
    with pytest.raises(ValueError, match=r"'code'.*numbers as text"):
        run_comparison("d ~ a + code", data)
    assert run_comparison("d ~ a + factor(code)", data).factors[RIDGE] == ("a", "factor(code)")


@pytest.mark.parametrize("formula", ["d ~ a*b", "d ~ poly(a, 2)", "d ~ 0 + a"])
def test_formula_with_other_than_main_effects_is_rejected(formula):
    with pytest.raises(ValueError, match="main effects"):
        run_comparison(formula, make_linear_data()[0])
