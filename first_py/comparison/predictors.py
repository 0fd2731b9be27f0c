"""Out-of-fold predictions of each compared method. All have shape (test rows, target columns)."""

import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
lazy from sklearn.base import clone
lazy from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
lazy from sklearn.utils.validation import has_fit_parameter

from first_py._api.selection import first
from first_py._data.containers import select_rows
from first_py.comparison.dataset import ComparisonDataset, Fold
from first_py.comparison.features import EncodedColumns, stack_columns
from first_py.options import OPTION_DEFAULTS
from first_py.results import Selection

# On smaller matrices OpenMP threads gain nothing, and can stall for minutes on busy cores.
_MAX_SINGLE_THREAD_VALUE_COUNT = 1_000_000
# scikit-learn's default leaves of 20 rows cannot split a small table, so they shrink with it.
_MAX_LEAF_SIZE = 20
_MIN_LEAF_SIZE = 2
_MIN_LEAF_COUNT = 10

# Takes (X_train, y, weights, X_test) for one target column, and returns predictions for X_test.
type FitPredict = Callable[[EncodedColumns, NDArray, NDArray | None, EncodedColumns], NDArray]


def predict_with_baseline(
    dataset: ComparisonDataset, fit_predict: FitPredict, fold: Fold
) -> NDArray[np.float64]:
    """Predict the test rows of `fold` by `fit_predict`, from all factors of `dataset`."""
    X_train, X_test = dataset.encode_factors(dataset.factor_columns, fold)
    return _predict_targets(dataset, fit_predict, fold, X_train, X_test)


class FoldSelections:
    """The result of `first`, with `keywords`, on the training rows of each fold of `dataset`.

    Two methods use each result, so it is computed once. `seconds` is the time spent so far.
    """

    def __init__(self, dataset: ComparisonDataset, keywords: Mapping[str, Any]) -> None:
        self.seconds = 0.0
        self._dataset, self._keywords = dataset, keywords
        self._selections: dict[int, Selection] = {}

    def get_selection(self, fold: Fold) -> Selection:
        """Return the selection on the training rows of `fold`."""
        if id(fold) not in self._selections:
            start_time = time.perf_counter()
            self._selections[id(fold)] = _run_first(self._dataset, self._keywords, fold.train)
            self.seconds += time.perf_counter() - start_time
        return self._selections[id(fold)]


class ModelPredictor:
    """Fits a scikit-learn estimator to the training rows of a fold, and predicts its test rows.

    Parameters
    ----------
    dataset
    model
        The estimator to clone for each fold, or None for gradient-boosted trees.
    seed
        The `random_state` of those trees.
    max_thread_count
        The limit on OpenMP threads.
    """

    def __init__(
        self, dataset: ComparisonDataset, model: Any, seed: int, max_thread_count: int
    ) -> None:
        self._dataset = dataset
        self._model = model
        self._seed = seed
        self._max_thread_count = max_thread_count
        self._check_model()

    def predict_after_selection(self, selections: FoldSelections, fold: Fold) -> NDArray:
        """Predict from the factors that `first` selects on the training rows of `fold`."""
        return self.predict(selections.get_selection(fold).selected, fold)

    def predict(self, factor_names: Iterable[str], fold: Fold) -> NDArray:
        """Predict the test rows of `fold` from the factors in `factor_names`."""
        dataset = self._dataset
        X_train, X_test = dataset.encode_factors(factor_names, fold)
        model = self._create_model(len(fold.train))
        value_count = sum(values.size for values in X_train.values())
        is_large = value_count > _MAX_SINGLE_THREAD_VALUE_COUNT
        with threadpool_limits(self._max_thread_count if is_large else 1, "openmp"):
            if not X_train or dataset.classes is None or not hasattr(model, "predict_proba"):
                fit_predict = partial(_fit_predict_model, model)
                return _predict_targets(dataset, fit_predict, fold, X_train, X_test)
            _fit_model(model, X_train, dataset.classes[fold.train], dataset.get_weights(fold.train))
            # A class that is absent from the training rows keeps probability 0.
            probabilities = np.zeros((len(fold.test), dataset.classes.max() + 1))
            probabilities[:, model.classes_] = model.predict_proba(stack_columns(X_test))
        return probabilities if dataset.is_multiclass else probabilities[:, 1:] * dataset.class_gap

    def _check_model(self) -> None:
        model = self._create_model(self._dataset.row_count)
        if hasattr(model, "predict_proba") and self._dataset.classes is None:
            raise ValueError(
                "model is a classifier, but y is numeric with more than two distinct values. "
                "Pass a regressor, or task='classification' if the values are labels."
            )
        if self._dataset.weights is not None and not has_fit_parameter(model, "sample_weight"):
            raise ValueError(
                "model.fit takes no sample_weight. Pass another model, or remove sample_weight."
            )

    def _create_model(self, row_count: int) -> Any:
        """Return an unfitted estimator for `row_count` training rows."""
        if self._model is not None:
            return clone(self._model)
        leaf_size = min(max(row_count // _MIN_LEAF_COUNT, _MIN_LEAF_SIZE), _MAX_LEAF_SIZE)
        parameters = {"min_samples_leaf": leaf_size, "random_state": self._seed}
        if self._dataset.is_multiclass:
            # Early stopping would need every class on both sides of its validation split.
            return HistGradientBoostingClassifier(early_stopping=False, **parameters)
        return HistGradientBoostingRegressor(**parameters)


def predict_with_own_model(
    dataset: ComparisonDataset, selections: FoldSelections, fold: Fold
) -> NDArray[np.float64]:
    """Predict the test rows of `fold` by the `FittedModel` of its selection."""
    model = selections.get_selection(fold).model
    X_test = select_rows(dataset.X, dataset.source_indices[fold.test])
    if model.classes is None:
        return model.predict(X_test)[:, None]
    if not dataset.is_multiclass:  # The labels are the values of y, so this is its mean.
        return model.predict_proba(X_test) @ model.classes[:, None].astype(np.float64)
    probabilities = np.zeros((len(fold.test), dataset.targets.shape[1]))
    probabilities[:, model.classes.astype(np.intp)] = model.predict_proba(X_test)
    return probabilities


def _run_first(
    dataset: ComparisonDataset, keywords: Mapping[str, Any], rows: NDArray[np.intp]
) -> Selection:
    """Return the result of `first` on `rows` of `dataset`, with `keywords` as options."""
    options = dict(keywords)
    row_values = {
        "sample_weight": dataset.sample_weights,
        "groups": dataset.groups,
        "coordinates": dataset.coordinates,
        "event": dataset.events,
    }
    options |= {name: None if v is None else v[rows] for name, v in row_values.items()}
    if options.get("weight_type") == "frequency":  # The rows are already repeated.
        options["weight_type"] = "relative"
        options["time"] = False
    method = options.get("method", OPTION_DEFAULTS["method"])
    if dataset.times is not None and method == "calibrated":
        options["time"] = dataset.times[rows] if np.ptp(dataset.times[rows]) else False
    if dataset.is_multiclass:
        options["task"] = "classification"
    with warnings.catch_warnings():
        # The call on all rows has already emitted these, with row indices that refer to X.
        warnings.simplefilter("ignore", UserWarning)
        X = select_rows(dataset.X, dataset.source_indices[rows])
        return first(X, dataset.y[rows], **options)


def _predict_targets(
    dataset: ComparisonDataset,
    fit_predict: FitPredict,
    fold: Fold,
    X_train: EncodedColumns,
    X_test: EncodedColumns,
) -> NDArray[np.float64]:
    """Call `fit_predict` on each target column. With nothing to fit, predict the training mean."""
    weights = dataset.get_weights(fold.train)
    train_targets = dataset.targets[fold.train]
    means = np.average(train_targets, axis=0, weights=weights)
    predictions = np.tile(means, (len(fold.test), 1))
    for column, y in enumerate(train_targets.T):
        if X_train and np.ptp(y):
            predictions[:, column] = np.ravel(fit_predict(X_train, y, weights, X_test))
    return predictions


def _fit_model(model: Any, X: EncodedColumns, y: NDArray, weights: NDArray | None) -> Any:
    """Fit `model`, passing `weights` only if there are any, since not every `fit` accepts them."""
    if weights is None:
        return model.fit(stack_columns(X), y)
    return model.fit(stack_columns(X), y, sample_weight=weights)


def _fit_predict_model(
    model: Any, X_train: EncodedColumns, y: NDArray, weights: NDArray | None, X_test: EncodedColumns
) -> NDArray:
    return _fit_model(model, X_train, y, weights).predict(stack_columns(X_test))
