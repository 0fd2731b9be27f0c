"""scikit-learn estimators that select factors and predict from them."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
lazy from sklearn.base import ClassifierMixin, RegressorMixin
lazy from sklearn.utils.multiclass import check_classification_targets
lazy from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from first_py._estimator_base import FirstEstimator


class _FirstPredictor(FirstEstimator):
    """Fits `first`, and predicts with its `FittedModel`."""

    _task: str

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        time: Any = None,
        sample_weight: Any = None,
        coordinates: Any = None,
        event: Any = None,
    ) -> Self:
        """Select factors, and fit the model.

        Parameters
        ----------
        X, y, groups, time, sample_weight, coordinates, event
            As for `FirstSelector.fit`.

        Returns
        -------
        self
        """
        name = type(self).__name__
        if self.method == "published":
            raise ValueError(f"method='published' fits no model, so {name} needs 'calibrated'.")
        if self.task not in ("auto", self._task):
            raise ValueError(
                f"task must be 'auto' or {self._task!r} for {name}, not {self.task!r}."
            )
        X = self._validate_inputs(X, min_row_count=2)
        self.result_ = self._run_first(
            X,
            self._validate_target(y),
            task=self._task,
            groups=groups,
            time=time,
            sample_weight=sample_weight,
            coordinates=coordinates,
            event=event,
        )
        if self._task == "regression" and self.result_.model.classes is not None:
            raise ValueError(f"y holds labels, but {name} needs numbers. Use FirstClassifier.")
        self.model_ = self.result_.model
        return self

    def _validate_target(self, y: Any) -> Any:
        return y

    def _validate_new_rows(self, X: Any) -> Any:
        """Validate `X`. Unlike scikit-learn, the model matches a frame's columns by name."""
        check_is_fitted(self, "model_")
        X = self._validate_inputs(X, min_row_count=1)
        if not (hasattr(X, "columns") and hasattr(self, "feature_names_in_")):
            validate_data(self, X, skip_check_array=True, reset=False)
        return X


class FirstRegressor(RegressorMixin, _FirstPredictor):
    """Predict numbers from the factors that `first_py.first` selects, with no model to tune.

    Parameters
    ----------
    **parameters
        Those of `FirstSelector`, with its defaults. `method` must be "calibrated".

    Attributes
    ----------
    result_ : Selection
        The result of `first`.
    model_ : FittedModel
        Its model.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from first_py import FirstRegressor, datasets
    >>> data = datasets.friedman(1000, 10)
    >>> FirstRegressor().fit(data.X, data.y).predict(data.X[:3]).shape
    (3,)
    """

    _task = "regression"

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict y.

        Parameters
        ----------
        X, return_std
            As for `FittedModel.predict`.

        Returns
        -------
        ndarray, or a tuple of two if `return_std`
        """
        X = self._validate_new_rows(X)
        return self.model_.predict(X, return_std)

    def score(self, X: Any, y: Any, sample_weight: Any = None, event: Any = None) -> float:
        """Return R² as scikit-learn does or, if the training y was censored, the concordance.

        Parameters
        ----------
        X, y, event
            As for `FittedModel.score`.
        sample_weight : array-like, optional
            The weight of each row in R².

        Returns
        -------
        float
        """
        check_is_fitted(self, "model_")
        if not self.model_.is_hazard_model and event is None:
            return super().score(X, y, sample_weight)
        if sample_weight is not None:
            raise ValueError("The concordance takes no sample_weight. Remove sample_weight.")
        return self.model_.score(self._validate_new_rows(X), y, event)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class FirstClassifier(ClassifierMixin, _FirstPredictor):
    """Predict classes from the factors that `first_py.first` selects, with no model to tune.

    Parameters
    ----------
    **parameters
        Those of `FirstSelector`, with its defaults. `method` must be "calibrated".

    Attributes
    ----------
    result_ : Selection
        The result of `first`.
    model_ : FittedModel
        Its model.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from first_py import FirstClassifier, datasets
    >>> data = datasets.friedman(1000, 10)
    >>> FirstClassifier().fit(data.X, data.y > 14).predict_proba(data.X[:3]).shape
    (3, 2)
    """

    _task = "classification"

    @property
    def classes_(self) -> NDArray | None:
        """The class labels, in sorted order."""
        return self.model_.classes

    def predict(self, X: Any) -> NDArray:
        """Predict the most probable class.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            As for `FittedModel.predict`.

        Returns
        -------
        ndarray of shape (rows,)
        """
        X = self._validate_new_rows(X)
        return self.model_.predict(X)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            As for `FittedModel.predict`.

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        X = self._validate_new_rows(X)
        return self.model_.predict_proba(X)

    def _validate_target(self, y: Any) -> Any:
        """Refuse a continuous or multi-column y, as scikit-learn does. A series is kept."""
        if y is None or isinstance(y, str):
            return y
        labels = column_or_1d(y, warn=True)
        if labels.dtype.kind == "f":
            check_classification_targets(labels[np.isfinite(labels)])
        return y if getattr(y, "ndim", None) == 1 else labels
