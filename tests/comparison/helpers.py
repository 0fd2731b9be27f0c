"""Data and defaults for the tests of `compare`."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from first_py import compare

# The index of each method in the arrays of a `Comparison`.
FIRST, STEPWISE, RIDGE, ALL_COLUMNS = range(4)


def run_comparison(X, y, **options):
    """Call `compare` with fast defaults: three folds and a linear model."""
    return compare(X, y, **{"cv": 3, "model": LinearRegression(), **options})


def make_linear_data(row_count=120):
    """Return a frame of columns a to d, and a y that is linear in a and c."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(row_count, 4)), columns=list("abcd"))
    return X, 2 * X["a"] - X["c"] + 0.2 * rng.normal(size=row_count)
