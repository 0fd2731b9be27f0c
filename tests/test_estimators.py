"""`FirstRegressor` and `FirstClassifier`, as scikit-learn uses them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from first_py import FirstClassifier, FirstRegressor, datasets

DATA = datasets.friedman(600, 8)
FRAME = pd.DataFrame(DATA.X, columns=list("abcdefgh"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [FirstRegressor(weight_type="frequency"), FirstClassifier(weight_type="frequency")]
)
def test_scikit_learn_check(estimator, check):
    # Without weights these are the default estimators. scikit-learn takes a weight as a count.
    check(estimator)


def test_whole_number_exposures_are_not_counts_by_default():
    rng = np.random.default_rng(0)
    X, exposures = rng.integers(4, size=(200, 4)).astype(float), rng.integers(5, 200, 200)
    rates = 0.1 * np.exp(0.3 * X[:, 0])
    y = rng.poisson(exposures * rates) / exposures
    with pytest.warns(UserWarning, match="weight_type"):
        estimator = FirstRegressor().fit(X, y, sample_weight=exposures)
    assert estimator.score(X, rates) > 0.95


def test_estimators_cross_validate():
    assert cross_val_score(FirstRegressor(), FRAME, DATA.y, cv=3).mean() > 0.92
    labels = np.where(DATA.y > 14, "high", "low")
    assert cross_val_score(FirstClassifier(), FRAME, labels, cv=3, scoring="roc_auc").mean() > 0.97


def test_named_columns_are_not_needed_to_predict():
    estimator = FirstRegressor().fit(
        FRAME.assign(y=DATA.y, weight=2.0), "y", sample_weight="weight"
    )
    assert estimator.score(FRAME[FRAME.columns[::-1]], DATA.y) > 0.92


def test_regressor_predicts_the_mean_of_a_y_with_two_values():
    y = np.where(DATA.y > 14, 10.0, 4.0)
    predictions = FirstRegressor().fit(FRAME, y).predict(FRAME)
    assert len(np.unique(predictions)) > 2
    assert predictions.mean() == pytest.approx(y.mean(), abs=0.1)


def test_regressor_refuses_labels():
    with pytest.raises(ValueError, match="FirstClassifier"):
        FirstRegressor().fit(FRAME, np.where(DATA.y > 14, "high", "low"))


@pytest.mark.parametrize("option", [{"method": "published"}, {"task": "classification"}])
def test_option_that_gives_no_regression_is_refused(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        FirstRegressor(**option).fit(FRAME, DATA.y)
