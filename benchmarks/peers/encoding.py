"""Conversions for peers that reject missing values, categories or text."""

import numpy as np
import pandas as pd


def has_class_labels(y):
    return np.asarray(y).dtype.kind in "OU"


def fill_missing(X):
    """Replace each missing number in X with its column's minimum less one standard deviation."""
    if isinstance(X, np.ndarray):
        return fill_missing(pd.DataFrame(X)).to_numpy() if np.isnan(X).any() else X
    numeric = X.select_dtypes("number")
    return X.fillna(numeric.min() - numeric.std())


def encode_one_hot(X):
    """Return a numeric matrix, and for each of its columns the index of its source column in X."""
    frame = pd.DataFrame(fill_missing(X))
    blocks = [pd.get_dummies(frame[[name]], drop_first=True).to_numpy(float) for name in frame]
    source_columns = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return np.hstack(blocks), source_columns
