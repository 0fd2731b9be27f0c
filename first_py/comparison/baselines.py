"""The linear baselines, stepwise selection and ridge regression, for one target column."""

import numpy as np
from numpy.typing import NDArray
lazy from sklearn.linear_model import LinearRegression, RidgeCV

from first_py import linear
from first_py.comparison.features import EncodedColumns, convert_one_hot_to_labels, stack_columns

# The grid of weighted ridge regression, from almost no shrinkage to almost complete shrinkage.
_RIDGE_PENALTIES_PER_ROW = np.logspace(-6, 3, 50)
# With fewer rows per coefficient, selection by AIC continues until it fits the noise.
_MIN_ROWS_PER_COEFFICIENT_FOR_AIC = 2
# The family-wise level of the F tests that replace AIC there.
_STEPWISE_ALPHA = 0.05


def fit_stepwise(X: EncodedColumns, y: NDArray) -> linear.Selection:
    """Select terms of `X` for `y` by AIC or, if `X` is wide, by Bonferroni-corrected F tests."""
    columns = convert_one_hot_to_labels(X)
    coefficient_count = sum(
        len(np.unique(values)) - 1 if values.dtype.kind == "U" else 1 for values in columns.values()
    )
    if len(y) < _MIN_ROWS_PER_COEFFICIENT_FOR_AIC * coefficient_count:
        return linear.stepwise(columns, y, criterion="f", alpha=_STEPWISE_ALPHA / len(columns))
    return linear.stepwise(columns, y)


def fit_predict_stepwise(
    X_train: EncodedColumns, y: NDArray, weights: NDArray | None, X_test: EncodedColumns
) -> NDArray:
    """Predict `X_test` from the terms that stepwise selection chooses on `X_train` and `y`.

    The selection is unweighted. With `weights`, its terms are refitted by weighted least squares.
    """
    fit = fit_stepwise(X_train, y)
    if weights is None:
        return np.asarray(fit.predict(convert_one_hot_to_labels(X_test), new_levels="average"))
    if not fit.terms:
        return np.average(y, weights=weights, keepdims=True)
    train_matrix = stack_columns({term: X_train[term] for term in fit.terms})
    test_matrix = stack_columns({term: X_test[term] for term in fit.terms})
    return LinearRegression().fit(train_matrix, y, weights).predict(test_matrix)


def fit_predict_ridge(
    X_train: EncodedColumns, y: NDArray, weights: NDArray | None, X_test: EncodedColumns
) -> NDArray:
    """Predict `X_test` by ridge regression of `y` on `X_train`.

    `linear.ridge` takes no `weights`, so a weighted fit uses scikit-learn's `RidgeCV`.
    """
    if weights is None:
        fit = linear.ridge(convert_one_hot_to_labels(X_train), y)
        return np.asarray(fit.predict(convert_one_hot_to_labels(X_test), new_levels="average"))
    train_matrix = stack_columns(X_train)
    scales = np.where(np.ptp(train_matrix, axis=0), train_matrix.std(axis=0), 1)
    model = RidgeCV(_RIDGE_PENALTIES_PER_ROW * len(y))
    model.fit(train_matrix / scales, y, weights / weights.mean())
    return model.predict(stack_columns(X_test) / scales)
