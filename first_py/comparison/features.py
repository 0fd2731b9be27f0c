"""Imputation and one-hot encoding of the columns of X, fitted to the training rows only."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
lazy from sklearn.impute import SimpleImputer
lazy from sklearn.preprocessing import OneHotEncoder

from first_py._data.inputs import Inputs

# Bounds the width of a one-hot matrix. Less frequent levels are pooled in one further column.
_MAX_LEVEL_COUNT = 50

# Each value is a vector with no missing values, or a one-hot matrix. A key is "<column>.<part>":
# "3.0" and "3.1" both come from column 3 of X.
type EncodedColumns = dict[str, NDArray]


def encode_columns(
    inputs: Inputs, columns: Iterable[int], train_rows: NDArray, test_rows: NDArray
) -> tuple[EncodedColumns, EncodedColumns]:
    """Return `columns` of `inputs`, encoded for `train_rows` and for `test_rows`.

    A feature that is constant in `train_rows` is omitted.
    """
    X_train, X_test = {}, {}
    rows = np.concatenate([train_rows, test_rows])
    train_count = len(train_rows)
    for column in sorted(columns):
        if column in inputs.codes:
            parts = [_encode_one_hot(inputs.codes[column][rows, None], train_count)]
        else:
            parts = _impute_missing(inputs.numbers[column][rows].astype(float), train_count)
        for part_index, values in enumerate(parts):
            if (values[:train_count] != values[0]).any():
                key = f"{column}.{part_index}"
                X_train[key] = values[:train_count]
                X_test[key] = values[train_count:]
    return X_train, X_test


def get_source_column(key: str) -> int:
    """Return the index of the column of X that `key` of an `EncodedColumns` comes from."""
    return int(key.partition(".")[0])


def stack_columns(X: EncodedColumns) -> NDArray[np.float64]:
    """Return `X` as one matrix of shape (rows, features), for a scikit-learn estimator."""
    return np.column_stack(list(X.values())).astype(float)


def convert_one_hot_to_labels(X: EncodedColumns) -> dict[str, NDArray]:
    """Replace each one-hot matrix of `X` by strings, which `first_py.linear` fits as one term."""
    labels = np.array([f"level {index:02}" for index in range(_MAX_LEVEL_COUNT + 1)])
    columns = dict(X)
    for key, values in X.items():
        if values.ndim == 2:
            columns[key] = np.where(values.any(axis=1), labels[values.argmax(axis=1)], "unseen")
    return columns


def _impute_missing(values: NDArray, train_count: int) -> list[NDArray]:
    """Replace NaN in `values` by the mean of the first `train_count` values.

    Return the imputed values, and a missingness indicator if a training value is missing.
    """
    if not np.isnan(values).any():
        return [values]
    train_values = values[:train_count]
    # The rounded mean of equal values can differ from them, but their median cannot.
    is_varying = np.fmin.reduce(train_values) < np.fmax.reduce(train_values)
    imputer = SimpleImputer(
        strategy="mean" if is_varying else "median", add_indicator=True, keep_empty_features=True
    )
    imputer.set_output(transform="default").fit(train_values[:, None])
    return list(imputer.transform(values[:, None]).T)


def _encode_one_hot(codes: NDArray, train_count: int) -> NDArray[np.bool_]:
    """One-hot encode `codes` (rows, 1), pooling levels that are rare in the first `train_count`.

    A missing value is a level like any other.
    """
    encoder = OneHotEncoder(
        min_frequency=2,
        max_categories=_MAX_LEVEL_COUNT + 1,
        handle_unknown="infrequent_if_exist",
        sparse_output=False,
        dtype=bool,
    )
    return encoder.set_output(transform="default").fit(codes[:train_count]).transform(codes)
