"""`explain_rows`: contributions add up to the prediction, and are exact Shapley values."""

import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from first_py import first
from workloads.explanations import draw_function

pytestmark = pytest.mark.filterwarnings("error")


def make_target(kind, X, rng):
    signal, noise = X[:, 0] + X[:, 1] * X[:, 2], rng.normal(size=len(X))
    spiral = np.sin(6 * np.hypot(X[:, 0], X[:, 1]) + np.arctan2(X[:, 0], X[:, 1]))
    return {
        "numbers": 1e6 + 10 * signal + noise,
        "counts": rng.poisson(np.exp(signal / 2 + 1)),
        "two classes": np.where(signal + noise > 0, "yes", "no"),
        "three classes": np.array(list("abc"))[np.digitize(signal + noise, [-1, 1])],
        "two outputs": np.column_stack([signal + noise, 100 * X[:, 1] + noise]),
        "smoothed numbers": spiral + 0.05 * noise,
        "smoothed classes": spiral > 0,
    }[kind]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("numbers", {}),
        ("numbers", {"factor_groups": {"pair": [1, 2]}}),
        ("counts", {"link": "log"}),
        ("two classes", {}),
        ("two classes", {"positive_class": "no"}),
        ("two classes", {"positive_class": "no", "link": "identity"}),
        ("three classes", {}),
        ("three classes", {"link": "identity"}),
        ("two outputs", {}),
        ("smoothed numbers", {}),
        ("smoothed classes", {}),
    ],
)
def test_contributions_add_up_to_the_prediction(kind, options):
    rng = np.random.default_rng(0)
    X, X_new = rng.normal(size=(2000, 4)), 2 * rng.normal(size=(500, 4))  # beyond y's bounds too
    X_new[::50, 0] = np.nan
    model = pickle.loads(pickle.dumps(first(X, make_target(kind, X, rng), **options).model))
    assert bool(model._predictor.smoothers) or not kind.startswith("smoothed")
    explanation = model.explain_rows(X_new)
    totals = explanation.base_values + explanation.values.sum(axis=1)
    expected = model.predict(X_new) if model.classes is None else model.predict_proba(X_new)
    if model.classes is not None and len(model.classes) == 2:
        expected = expected[:, 0 if "positive_class" in options else 1]
    if model.link == "logit":
        totals = expit(totals) if totals.ndim == 1 else softmax(totals, axis=1)
    actual = np.exp(totals) if model.link == "log" else totals
    assert_allclose(actual, expected, rtol=0, atol=1e-5 * expected.std())
    assert explanation.values.shape[:2] == (500, len(explanation.feature_names))
    assert ("pair" in explanation.feature_names) == ("factor_groups" in options)


def test_contributions_equal_shapley_values_by_enumeration():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(1500, 3)) + 0.7 * rng.normal(size=(1500, 1))
    weights = np.exp(0.3 * X[:, 0])
    y = X.prod(axis=1) + X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=1500)
    model = first(X, y, sample_weight=weights).model
    predictor, row = model._predictor._replace(smoothers=()), np.array([0.5, -1.0, 0.8])
    assert (predictor.terms >= 0).all(axis=1).any()  # a product of three columns

    def average_prediction(columns):
        mixed = np.where(np.isin(range(3), columns), row, X).T.copy()
        mean = predictor.offsets + predictor.scales * predictor.predict_spline_mean(mixed)
        return np.average(mean[0], weights=weights)

    expected = np.zeros(3)
    for order in permutations(range(3)):
        expected[list(order)] += np.diff([average_prediction(order[:k]) for k in range(4)]) / 6
    explanation = type(model)(predictor).explain_rows([row])
    assert_allclose(explanation.values[0], expected, atol=1e-4)
    assert explanation.base_values[0] == pytest.approx(average_prediction([]), abs=1e-4)


@pytest.mark.parametrize("correlation", [0.0, 0.5])
def test_contributions_are_near_the_true_ones(correlation):
    errors = []
    for seed in range(3):
        function, X, y = draw_function(seed, correlation, pair_count=2)
        latent = function.draw_latent(np.random.default_rng(seed), 2000)
        explanation = first(X, y).model.explain_rows(function.convert_to_inputs(latent))
        expected, actual = function.compute_contributions(latent), np.zeros(latent.shape)
        actual[:, [int(name[1:]) for name in explanation.feature_names]] = explanation.values
        errors.append(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
    assert np.mean(errors) < 0.27  # TreeSHAP on LightGBM has about 0.3.


def test_frame_has_a_column_for_each_factor():
    rng = np.random.default_rng(2)
    X = pd.DataFrame({"noise": rng.random(500), "shop": rng.choice(["a", "b"], 500)})
    explanation = first(X, 3.0 * (X["shop"] == "b") + rng.random(500)).model.explain_rows(X[:40])
    frame = explanation.to_frame()
    assert list(frame) == ["shop"]
    assert_allclose(
        frame["shop"], 3 * ((X["shop"] == "b") - (X["shop"] == "b").mean())[:40], atol=0.1
    )
    assert "Contributions to 40 predictions" in repr(explanation)


def test_printout_of_one_row_has_its_values_and_signed_contributions():
    rng = np.random.default_rng(2)
    X = pd.DataFrame({"shop": rng.choice(["a", "b"], 500), "noise": rng.random(500)})
    model = first(X, 3.0 * (X["shop"] == "b") + rng.random(500)).model
    explanation = model.explain_rows(X[X["shop"] == "a"][:1])
    label, contribution = repr(explanation).splitlines()[2].rsplit(maxsplit=1)
    assert label.strip() == "shop = a"
    assert float(contribution) == pytest.approx(-1.5, abs=0.15)


def test_empty_selection_has_only_a_base_value():
    rng = np.random.default_rng(3)
    X, y = rng.random((200, 3)), rng.random(200)
    explanation = first(X, y).model.explain_rows(X[:5])
    assert explanation.values.shape == (5, 0)
    assert_allclose(explanation.base_values, y.mean(), rtol=1e-5)
