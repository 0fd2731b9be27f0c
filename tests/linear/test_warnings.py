"""Every warning is attributed to the line that called first_py."""

from functools import partial

import numpy as np
import pytest

from first_py import linear
from first_py.linear import stepwise_search
from tests.linear.support import make_arrays, make_frame, parametrize_fitting_functions


def assert_warns_at_call_site(call, message):
    """Assert that the one-line lambda `call` emits one warning, attributed to its own line."""
    with pytest.warns(UserWarning, match=message) as records:
        call()
    locations = [(record.filename, record.lineno) for record in records]
    assert locations == [(__file__, call.__code__.co_firstlineno)]


@parametrize_fitting_functions
def test_response_among_terms_warns_at_call_site(fit_model):
    data = make_frame()
    assert_warns_at_call_site(lambda: fit_model("y ~ y + a + b", data), "response y")


@pytest.mark.parametrize("extend_model", [linear.update, linear.add1])
def test_response_added_to_fitted_model_warns_at_call_site(extend_model):
    model = linear.lm("y ~ a", make_frame())
    assert_warns_at_call_site(lambda: extend_model(model, "~ . + y"), "response y")


@pytest.mark.parametrize(
    "summarize_model", [linear.LinearModel.summary, linear.LinearModel.to_frame, repr]
)
def test_exact_fit_warns_at_call_site(summarize_model):
    X, _ = make_arrays()
    model = linear.lm(X, 3 + X[:, 0])
    assert_warns_at_call_site(lambda: summarize_model(model), "exact")


@pytest.mark.parametrize("interval", [None, "confidence"])
@pytest.mark.parametrize("fit_model", [linear.lm, partial(linear.stepwise, include="f:g")])
def test_non_estimable_prediction_warns_at_call_site(fit_model, interval):
    data = make_frame()
    model = fit_model("y ~ f * g", data[(data.f != "r") | (data.g != "v")])
    assert_warns_at_call_site(lambda: model.predict(data, interval=interval), "aliased")


def test_add1_on_fewer_rows_warns_at_call_site():
    data = make_frame()
    data.loc[:4, "c"] = np.nan
    model = linear.lm("y ~ a", data)
    assert_warns_at_call_site(lambda: linear.add1(model), "75 of the model's 80")


def test_stepwise_cycle_warns_at_call_site(monkeypatch):
    # Always choosing term 0 adds it and then drops it, which returns to the initial model.
    monkeypatch.setattr(stepwise_search, "_choose_term", lambda *arguments: 0)
    X, y = make_arrays()
    assert_warns_at_call_site(lambda: linear.stepwise(X, y), "earlier model")
