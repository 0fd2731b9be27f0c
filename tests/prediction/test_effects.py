"""The effect curves of a `Selection`, and `positive_class`."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from first_py import FirstClassifier, first, sensitivity


def make_churn_table(labels):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"calls": rng.random(1500), "noise": rng.random(1500)})
    return X, pd.Series(np.where(rng.random(1500) < X["calls"], *labels), name="status")


def test_effects_are_computed_on_first_use_and_pickle_as_a_dict():
    X, y = make_churn_table(["Yes", "No"])
    result = first(X, y)
    assert "predictor" not in vars(result._deferred_fit._explainer)
    repr(result), result.to_frame()
    assert "predictor" not in vars(result._deferred_fit._explainer)
    X["calls"] = 0.0  # The result has its own copy.
    for duplicate in pickle.loads(pickle.dumps(result)), copy.deepcopy(result):
        assert type(duplicate.effects) is dict
        assert duplicate.effects == dict(result.effects)
        assert duplicate.held_out_scores == result.held_out_scores
    assert np.ptp(result.effects["calls"].x) > 0.9


@pytest.mark.parametrize(
    ("labels", "positive_class", "expected_class", "expected_sign"),
    [
        (["Yes", "No"], None, "Yes", 1),
        (["churned", "stayed"], None, "stayed", -1),
        (["churned", "stayed"], "churned", "churned", 1),
        ([1, 0], 0, "0", -1),
        ([True, False], True, "True", 1),
    ],
)
def test_heading_names_the_class(labels, positive_class, expected_class, expected_sign):
    result = first(*make_churn_table(labels), positive_class=positive_class)
    effect = result.effects["calls"]
    assert effect.outputs == (expected_class,)
    assert np.polyfit(effect.x, effect.mean, 1)[0] == pytest.approx(expected_sign, abs=0.12)
    assert repr(effect).startswith(f"Effect of calls on P(status = {expected_class})")


def test_positive_class_leaves_predictions_unchanged():
    X, y = make_churn_table(["churned", "stayed"])
    default, flipped = (FirstClassifier(positive_class=c).fit(X, y) for c in (None, "churned"))
    assert_array_equal(default.predict_proba(X), flipped.predict_proba(X))
    assert flipped.model_.explain_rows(X).outputs == ("churned",)


def test_invalid_positive_class_is_refused():
    X, y = make_churn_table(["Yes", "No"])
    with pytest.raises(ValueError, match="must be 'No' or 'Yes', not 'yes'"):
        first(X, y, positive_class="yes")
    with pytest.raises(ValueError, match="two classes, but y holds numbers"):
        first(X, X["calls"] + X["noise"], positive_class=1)
    with pytest.raises(ValueError, match="Remove positive_class"):
        first(X, y, positive_class="Yes", method="published")


def test_curve_ends_before_a_sparse_tail_but_keeps_a_rare_flag():
    rng = np.random.default_rng(1)
    X = np.column_stack([rng.lognormal(0, 2, 3000), np.arange(3000) % 500 == 0])
    effects = first(X, np.log(X[:, 0]) + 20 * X[:, 1] + rng.normal(size=3000)).effects
    assert np.sum(X[:, 0] >= effects["x0"].x[-1]) == 10
    assert effects["x0"].row_counts.sum() == 3000
    assert effects["x1"].row_counts.tolist() == [2994, 6]
    assert np.ptp(effects["x1"].mean) == pytest.approx(20, abs=2)


def test_effects_that_cancel_are_limited_to_the_range_of_y():
    rng = np.random.default_rng(2)
    X = rng.random((2000, 1)) + 0.02 * rng.normal(size=(2000, 2))
    y = X[:, 0] - X[:, 1] + 0.002 * rng.normal(size=2000)
    effect = first(X, y).effects["x0"]
    assert 0.99 * np.ptp(y) < np.ptp(effect.mean) <= np.ptp(y)


def test_bands_allow_for_groups():
    is_covered = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        groups = np.repeat(np.arange(60), 20)
        X = rng.random((60, 1))[groups] + 0.01 * rng.random((1200, 1))
        y = 6 * X[:, 0] + rng.normal(size=60)[groups] + 0.3 * rng.normal(size=1200)
        effect = first(X, y, groups=groups).effects["x0"]
        low, high = effect.confidence_interval()
        expected = 6 * (effect.x - X.mean())
        is_covered.extend((low <= expected) & (expected <= high))
    assert np.mean(is_covered) > 0.85


def test_levels_beyond_the_lookup_table_have_effects():
    rng = np.random.default_rng(3)
    codes, expected = rng.integers(400, size=8000), rng.normal(size=400)
    y = expected[codes] + 0.5 * rng.normal(size=8000)
    effect = first(codes[:, None], y, categorical=0).effects["x0"]
    assert effect.x.tolist() == list(range(400))
    assert np.std(effect.mean - expected) < 0.2


def test_rare_flag_is_not_extrapolated_to_rows_that_never_have_it():
    rng = np.random.default_rng(4)
    is_weekday = rng.random(5000) < 0.5
    is_holiday = is_weekday & (rng.random(5000) < 0.05)
    y = np.where(is_weekday & ~is_holiday, 20, 4) * rng.gamma(100, 0.01, 5000)
    effect = first(np.column_stack([is_weekday, is_holiday]), y, link="log").effects["x1"]
    assert np.diff(effect.mean)[0] == pytest.approx(-16, abs=0.7)


@pytest.mark.parametrize("labels", [("yes", "no"), (1, 0), (True, False)])
def test_sensitivity_describes_the_positive_class(labels):
    rng = np.random.default_rng(0)
    X = rng.random((600, 2))
    y = np.where(X[:, 0] + 0.2 * rng.normal(size=600) > 0.5, *labels)
    for label, sign in zip(labels, (1, -1), strict=True):
        effect = sensitivity(X, y, positive_class=label).effects["x0"]
        assert effect.outputs == (str(label),)
        assert sign * (effect.mean[-1] - effect.mean[0]) > 0.7


def test_sensitivity_passes_the_positive_class_to_its_classifier():
    X = np.random.default_rng(0).random((300, 2))
    y = np.where(X[:, 0] + 0.3 * X[:, 1] > 0.6, "yes", "no")
    explanation = sensitivity(X, y, positive_class="no").model.explain_rows([[0.9, 0.5]])
    assert explanation.outputs == ("no",)
    assert explanation.values.sum() < 0
    with pytest.raises(ValueError, match="two classes"):
        sensitivity(X, X.sum(axis=1), positive_class="no")
    with pytest.raises(ValueError, match="Remove positive_class"):
        sensitivity(X, y, positive_class="no", method="published")
