"""Feature selectors, as functions of `(X, y)` that return a boolean mask over the columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sklearn import ensemble, feature_selection, linear_model, preprocessing
lazy import lightgbm
lazy from boruta import BorutaPy

from benchmarks.methods import compute_support
from benchmarks.peers.encoding import encode_one_hot, has_class_labels
from benchmarks.peers.pyfirst import call_pyfirst, call_pyfirst_exactly
from benchmarks.timing import time_call
from first_py import linear

# The largest of many null importances is exceeded by another null one about half the time, so a
# margin of 1 would deny the ranking methods most of their exact recoveries.
SHADOW_MARGIN = 1.5


@dataclass(frozen=True)
class Selector:
    select: Callable
    max_draws: int  # Slow selectors get fewer draws of a simulated problem.
    supports_multiclass: bool = True
    select_exactly: Callable | None = None  # gives the mask, if `select` is only timed

    def time_selection(self, X, y):
        """Return the `Timing` of `select(X, y)`, whose result is the mask."""
        timing = time_call(self.select, X, y)
        mask = self.select_exactly(X, y) if self.select_exactly else timing.result
        return replace(timing, result=np.asarray(mask, dtype=bool))


def select_encoded(select, X, y):
    """Apply `select` to the one-hot encoding of X. Any selected level selects its column."""
    matrix, source_columns = encode_one_hot(X)
    is_varying = np.ptp(matrix, axis=0) > 0
    mask = select(matrix[:, is_varying], y)
    return np.isin(np.arange(X.shape[1]), source_columns[is_varying][mask])


def select_above_shadows(compute_scores, X, y):
    """Select the columns that outscore every shadow feature, a row-permuted copy, by a margin."""

    def select(matrix, y):
        shadows = np.random.default_rng(0).permutation(matrix)
        scores, shadow_scores = np.split(compute_scores(np.hstack([matrix, shadows]), y), 2)
        return scores > SHADOW_MARGIN * shadow_scores.max()

    return select_encoded(select, X, y)


def make_forest(y, **options):
    is_classifier = has_class_labels(y)
    estimator = ensemble.RandomForestClassifier if is_classifier else ensemble.RandomForestRegressor
    return estimator(max_features=0.33, n_jobs=1, random_state=0, **options)


def make_lightgbm(y):
    estimator = lightgbm.LGBMClassifier if has_class_labels(y) else lightgbm.LGBMRegressor
    return estimator(
        n_estimators=200,
        num_leaves=15,
        learning_rate=0.05,
        colsample_bytree=0.7,
        min_data_in_bin=1,
        min_child_samples=int(np.clip(len(y) // 15, 3, 20)),
        importance_type="gain",
        n_jobs=1,
        random_state=0,
        verbose=-1,
    )


def select_by_short_boruta(matrix, y):
    forest = make_forest(y, max_depth=5, max_samples=0.5)
    return BorutaPy(forest, n_estimators=20, max_iter=20, random_state=0).fit(matrix, y).support_


def select_by_documented_boruta(matrix, y, max_iter=100):
    """Run BorutaPy's documented example, with a regression forest that samples columns alike."""
    forest = ensemble.RandomForestRegressor(max_depth=5, max_features="sqrt")
    boruta = BorutaPy(forest, n_estimators="auto", max_iter=max_iter, random_state=1)
    return boruta.fit(matrix, y).support_


def select_by_lasso(matrix, y):
    """Select at the cross-validated penalty. Class indicators share their support."""
    targets = preprocessing.label_binarize(y, classes=np.unique(y)) if has_class_labels(y) else y
    targets = np.squeeze(targets).astype(float)
    estimator = linear_model.LassoCV if targets.ndim == 1 else linear_model.MultiTaskLassoCV
    model = estimator(cv=3, eps=0.01, tol=1e-3).fit(preprocessing.scale(matrix), targets)
    return np.atleast_2d(model.coef_).any(axis=0)


def select_by_stepwise(matrix, y):
    terms = linear.stepwise(matrix, y, direction="forward", criterion="bic").terms
    return np.array([f"x{j}" in terms for j in range(matrix.shape[1])])


def score_by_gain(matrix, y):
    return make_lightgbm(y).fit(matrix, y).feature_importances_


def score_by_mutual_information(matrix, y):
    if has_class_labels(y):
        return feature_selection.mutual_info_classif(matrix, y, random_state=0)
    return feature_selection.mutual_info_regression(matrix, y, random_state=0)


def score_by_forest(matrix, y):
    return make_forest(y, n_estimators=50, min_samples_leaf=5).fit(matrix, y).feature_importances_


def score_by_boosting(matrix, y):
    estimator = (
        ensemble.GradientBoostingClassifier
        if has_class_labels(y)
        else ensemble.GradientBoostingRegressor
    )
    model = estimator(max_features=0.33, subsample=0.5, random_state=0)
    return model.fit(matrix, y).feature_importances_


def score_by_ridge(matrix, y):
    slopes = np.asarray(linear.ridge(matrix, y).coef)[-matrix.shape[1] :]
    return np.abs(slopes) * matrix.std(axis=0)


SELECTORS = {
    "default": Selector(compute_support, max_draws=500),
    "published": Selector(partial(compute_support, method="published"), max_draws=500),
    "pyfirst": Selector(
        partial(call_pyfirst, "first"),
        max_draws=50,
        supports_multiclass=False,
        select_exactly=partial(call_pyfirst_exactly, "first"),
    ),
    "boruta": Selector(partial(select_encoded, select_by_short_boruta), max_draws=3),
    "mutual_information": Selector(
        partial(select_above_shadows, score_by_mutual_information), max_draws=5
    ),
    "stepwise": Selector(
        partial(select_encoded, select_by_stepwise), max_draws=50, supports_multiclass=False
    ),
    "ridge": Selector(
        partial(select_above_shadows, score_by_ridge), max_draws=50, supports_multiclass=False
    ),
    "forest": Selector(partial(select_above_shadows, score_by_forest), max_draws=5),
    "boosting": Selector(partial(select_above_shadows, score_by_boosting), max_draws=5),
}
