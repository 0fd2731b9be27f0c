"""Encoded tables for tests of internal modules."""

import numpy as np

from first_py._data.loading import load_all_rows
from first_py.options import Options


def make_table(X, y, *, seed=0, **options):
    """Encode `X` and `y` under `options`. Rows are independent unless `time` is given."""
    settings = Options(**{"time": False} | options)
    return load_all_rows(X, y, settings, np.random.default_rng(seed)).table
