"""FIRST as a scikit-learn feature selector."""

import os
from copy import copy
from typing import Any, Self

import joblib
import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
lazy from sklearn.feature_selection import SelectorMixin
lazy from sklearn.utils.validation import check_is_fitted, validate_data

from first_py._data import group_columns_by_factor
from first_py._data.arguments import assign_columns, get_named_columns
from first_py._data.inputs import open_inputs
from first_py._data.sparse import is_sparse
from first_py._estimator_base import FirstEstimator
from first_py._extras import import_extra
from first_py._warnings import warn_user

# This precedes the first use of the lazy imports, so that the error names the extra.
sklearn = import_extra("sklearn", "sklearn")

# Frames of these packages lie between a pipeline's caller and `transform`.
_WRAPPER_DIRECTORIES = tuple(package.__path__[0] + os.sep for package in (sklearn, joblib))

# The parameters that pickles of format version 1 lack, with the values that keep their behavior.
_VERSION_1_DEFAULTS = {"goal": "needed", "time": "auto", "output_weights": "equal"}
# Those that pickles of version 2 lack too.
_VERSION_2_DEFAULTS = {"weight_type": None, "link": "auto", "positive_class": None, "fdr": None}


class FirstSelector(SelectorMixin, FirstEstimator):
    """Keep the columns that `first_py.first` selects.

    Parameters
    ----------
    goal : {"predict", "needed", "relevant"}
        As for `first_py.first`, but the default suits a pipeline, and keeps at least one column.
    n_forward, alpha, fdr, importance, include, max_factors, link, positive_class
        As for `first_py.first`.
    method, n_knn, n_mc, twin_mc, rescale, categorical, factor_groups, time, task, output_weights
        As in `first_py.Options`.
    drop_missing_y
        As in `first_py.Options`, but `transform` keeps every row.
    n_jobs : int, optional
        As in scikit-learn: None is 1 unless `joblib.parallel_config` says otherwise, and -1 is
        every CPU.
    backend
        As in `first_py.Options`. Clones and copies share a Dask client. A pickle stores "auto"
        instead of it, which gives the same result.
    random_state, verbose, progress
        As in `first_py.Options`.

    Attributes
    ----------
    result_ : Selection
        The result of `first`.
    feature_importances_ : ndarray
        One for each column of X. The columns of a factor group share its importance equally.
    support_ : ndarray of bool
        The mask of the selected columns of X.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from first_py import FirstSelector, datasets
    >>> data = datasets.ishigami(1000, 6)
    >>> FirstSelector().fit(data.X, data.y).get_feature_names_out().tolist()
    ['x0', 'x1', 'x2']
    """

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
        """Select columns.

        Parameters
        ----------
        X, y
            As for `first_py.first`.
        groups : array-like, optional
            A label for each row, as in `first_py.Options`. With metadata routing, request it
            with ``set_fit_request(groups=True)``.
        time : array-like, optional
            A time for each row, which overrides the parameter `time`. Unlike that, it is split
            with the rows in cross-validation.
        sample_weight : array-like, optional
            A weight for each row, as in `first_py.Options`. Like `groups` and `time`, it may be
            the name of a column of X, which is then never selected.
        coordinates, event : array-like, optional
            The location of each row, and whether its y ended in an event, as in `first_py.Options`.

        Returns
        -------
        FirstSelector
        """
        X = self._validate_inputs(X, min_row_count=2)
        row_data = {
            "groups": groups,
            "time": self.time if time is None else time,
            "sample_weight": sample_weight,
            "coordinates": coordinates,
            "event": event,
        }
        self.result_ = self._run_first(X, y, **row_data)
        self._names = open_inputs(X).names
        input_columns = assign_columns(self._names, get_named_columns(y, row_data))["X"]
        self._set_column_attributes(np.array(input_columns))
        return self

    def _set_column_attributes(self, input_columns: NDArray[np.intp]) -> None:
        """Map `result_`, which is by factor, to `support_` and `feature_importances_`, by column.

        Only the columns at the indices `input_columns` belong to factors.
        """
        input_names = [self._names[column] for column in input_columns]
        factor_columns = group_columns_by_factor(input_names, self.factor_groups)
        self.support_ = np.zeros(len(self._names), bool)
        self.feature_importances_ = np.zeros(len(self._names))
        for factor, indices in enumerate(factor_columns.values()):
            columns = input_columns[list(indices)]
            self.support_[columns] = self.result_.support[factor]
            self.feature_importances_[columns] = self.result_.importance[factor] / len(columns)
        if self.result_.goal == "predict" and not self.support_.any():
            # All columns are constant, but the next step of a pipeline requires one.
            self.support_[input_columns[0]] = True

    def transform(self, X: Any) -> Any:
        """Keep the selected columns, with their types and missing values.

        Parameters
        ----------
        X : array, sparse matrix or data frame
            With the columns that `fit` saw, in the same order.

        Returns
        -------
        array, sparse matrix or data frame
            A frame keeps its library, unless `set_output` specifies another.
        """
        selected = self.get_support(indices=True)
        X = self._validate_inputs(X, min_row_count=1)
        validate_data(self, X, skip_check_array=True, reset=False)
        if len(selected) == 0:
            warn_user(
                "No features were selected: either the data is too noisy or alpha is too small.",
                skipped_directories=_WRAPPER_DIRECTORIES,
            )
        if isinstance(X, np.ndarray) or is_sparse(X):
            return X[:, selected]
        return self._select_frame_columns(X, selected)

    def _select_frame_columns(self, X: Any, columns: NDArray[np.intp]) -> Any:
        """Return the `columns` of the data frame `X`, with their dtypes."""
        frame = nw.from_native(X, eager_only=True)
        # scikit-learn checks the order of the names only if they are all strings.
        names = tuple(map(str, frame.columns))
        if names != self._names and set(names) == set(self._names):
            raise ValueError("The columns of X must be in the same order as they were in fit.")
        if frame.implementation.is_pandas_like():
            return X.iloc[:, columns]
        if len(columns) == 0:  # A polars frame with no columns can lose its row count.
            return np.empty((len(frame), 0))
        # scikit-learn's conversion to pandas would give every column the object dtype.
        output_format = getattr(self, "_sklearn_output_config", {}).get("transform")
        if (output_format or sklearn.get_config()["transform_output"]) == "pandas":
            return frame[:, columns].to_pandas()
        return frame[:, columns].to_native()

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        # scikit-learn prints non-default parameters, but the user never passed a migrated goal.
        if getattr(self, "_is_goal_migrated", False) and self.goal == _VERSION_1_DEFAULTS["goal"]:
            return copy(self).set_params(goal="predict").__repr__(N_CHAR_MAX)
        return super().__repr__(N_CHAR_MAX)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "goal" not in state:
            state = _VERSION_1_DEFAULTS | state | {"_is_goal_migrated": True}
        super().__setstate__(_VERSION_2_DEFAULTS | state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self, "support_")
        return self.support_.copy()
