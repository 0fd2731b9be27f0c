"""Least-squares fits: coefficients, prediction and `update`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from first_py import linear
from tests.linear.support import make_arrays, make_frame


@pytest.mark.parametrize("perturbation", [1, 0.05, 1e-5])
def test_blockwise_qr_matches_lstsq_at_any_collinearity(perturbation):
    X, y = make_arrays(row_count=9000, column_count=30)
    X[:, 2] = X[:, 1] + perturbation * X[:, 2]
    design_matrix = np.column_stack([np.ones(len(y)), X])
    coef, (rss,), *_ = np.linalg.lstsq(design_matrix, y, rcond=None)
    model = linear.lm(X, y)
    assert_allclose(model.coef, coef, rtol=1e-8)
    assert_allclose(model.rss, rss, rtol=1e-11)
    assert_allclose(model.residuals, y - design_matrix @ coef, atol=1e-8)
    np.testing.assert_array_equal(model.model_matrix(), design_matrix)


def test_aicc_counts_the_variance_as_a_parameter():
    model = linear.lm(*make_arrays(row_count=12, column_count=2))
    assert_allclose(model.aicc - model.aic, 2 * 4 * 5 / (12 - 4 - 1))
    assert linear.lm(*make_arrays(row_count=5, column_count=2)).aicc == np.inf


def test_categorical_column_is_one_term():
    model = linear.lm("y ~ a + f", make_frame())
    assert model.term_columns == {"a": [1], "f": [2, 3]}


def test_squared_residual_effects_sum_to_rss():
    model = linear.lm("y ~ a + f", make_frame())
    assert_allclose(np.sum(model.effects()[model.rank :] ** 2), model.rss)


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ 0"])
def test_null_and_empty_models_are_supported(formula):
    data = make_frame()
    model = linear.lm(formula, data)
    assert_allclose(model.predict(data[:2]), data.y.mean() * model.rank)
    assert_allclose(model.r2, 0, atol=1e-14)
    assert linear.drop1(model).rows == ["<none>"]
    assert linear.stepwise(formula, data).terms == linear.ridge(formula, data).terms == []
    assert model.formula == formula


def test_summary_of_exact_fit_warns():
    X, _ = make_arrays()
    model = linear.lm(X, 3 + X[:, 0])
    assert_allclose(model.coef, [3, 1, 0, 0, 0], atol=1e-12)
    with pytest.warns(UserWarning, match="exact"):
        model.summary()


def test_columns_beyond_the_row_count_are_aliased():
    X, y = make_arrays(row_count=6, column_count=9)
    model = linear.lm(X, y)
    assert (model.rank, model.df_resid) == (6, 0)
    assert np.isnan(model.coef).tolist() == [False] * 6 + [True] * 4
    assert np.isnan([*model.summary()["p"], model.sigma, *model.influence().rstudent]).all()
    assert_allclose(model.predict(X), y)


def test_prediction_in_empty_cell_warns():
    data = make_frame()
    is_in_cell = (data.f == "r") & (data.g == "v")
    model = linear.lm("y ~ f * g", data[~is_in_cell])
    with pytest.warns(UserWarning, match=f"^{is_in_cell.sum()} predictions depend on aliased"):
        model.predict(data)


@pytest.mark.parametrize("fit_model", [linear.lm, linear.stepwise, linear.ridge])
def test_predict_handles_new_levels_and_missing_values(fit_model):
    data = make_frame()
    model = fit_model("y ~ a + f", data)
    new_data = pd.DataFrame({"f": ["q", None, "p", "new"], "a": [0, 0, np.nan, 0]})
    with pytest.raises(ValueError, match="'f' has the level 'new'"):
        model.predict(new_data)
    predicted = model.predict(new_data, new_levels="average")
    assert np.isnan(predicted).tolist() == [False, True, True, False]
    assert_allclose(predicted[3], model.predict(data.assign(a=0)).mean())
    assert model.predict(data[:0]).shape == (0,)


def test_predict_rejects_wrong_column_count_or_type():
    X, y = make_arrays()
    with pytest.raises(ValueError, match="had 4 columns"):
        linear.lm(X, y).predict(X[:, :3])
    with pytest.raises(TypeError, match="'a' was numeric"):
        linear.lm("y ~ a", make_frame()).predict({"a": ["high"]})


@pytest.mark.parametrize(
    ("formula", "change", "expected_formula"),
    [
        ("y ~ a * f", ". ~ . - a:f", "y ~ a + f"),
        ("y ~ a + b", "~ .^2", "y ~ a + b + a:b"),
        ("y ~ a", "abs(.) ~ . + I(b^2)", "abs(y) ~ a + I(b^2)"),
        ("y ~ 0 + a", ". ~ . + b", "y ~ 0 + a + b"),
        ("y ~ 0 + a", ". ~ . + 1", "y ~ a"),
        ("y ~ a", ". ~ . - 1", "y ~ 0 + a"),
        ("y ~ 1", ". ~ . + a", "y ~ a"),
        ("y ~ 0", ". ~ . + a", "y ~ 0 + a"),
    ],
)
def test_update_substitutes_previous_formula_for_dots(formula, change, expected_formula):
    updated = linear.update(linear.lm(formula, make_frame()), change)
    assert updated.formula == expected_formula
    assert_allclose(updated.coef, linear.lm(expected_formula, make_frame()).coef)


def test_update_and_add1_accept_a_fit_to_arrays():
    X, y = make_arrays()
    model = linear.update(linear.lm(X, y), ". ~ . - x3")
    assert_allclose(model.predict(X), linear.lm(X[:, :3], y).fitted)
    assert_allclose(linear.add1(model)["x3", "rss"], linear.lm(X, y).rss)
