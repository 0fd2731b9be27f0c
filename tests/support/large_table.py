"""A table that is large enough to be sampled. Y depends equally on x0 and x1."""

from contextlib import contextmanager
from functools import cache

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from first_py import first
from first_py._data.sampling import HashSampler

ROW_COUNT = 300_000
_UNSORTED_X = np.random.default_rng(0).random((ROW_COUNT, 4))
# Sorted by x1, so that a sample of the leading rows would underestimate its importance.
X = _UNSORTED_X[_UNSORTED_X[:, 1].argsort()]
NOISE = np.random.default_rng(1).normal(size=ROW_COUNT)
Y = X[:, 0] + X[:, 1] + 0.1 * NOISE
FRAME = pd.DataFrame(X).add_prefix("x").assign(y=Y)

LAZY_CONVERTERS = {
    "polars": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame: ds.dataset(pa.table(frame).to_batches(70_000)),
    "scanner": lambda frame: ds.dataset(pa.table(frame)).scanner(batch_size=70_000),
    "duckdb": lambda frame: duckdb.connect().from_arrow(pa.table(frame)),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=3),
}


@cache
def select_from_arrays():
    return first(X, Y)


def assert_matches_array_result(result):
    """Assert that the estimates in `result` are bit-identical to those from `X` and `Y`."""
    expected = select_from_arrays()
    for field in "names", "importance", "std_error", "p_values", "n_rows", "n_rows_searched":
        assert np.array_equal(getattr(result, field), getattr(expected, field)), field


@contextmanager
def limit_sample_size(row_count):
    """Make every sample have about `row_count` rows, so that a small table is sampled."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("first_py._data.sampling.MIN_DRAW_SIZE", row_count)
        patch.setattr(HashSampler, "_compute_draw_size", lambda *_: row_count)
        patch.setattr("first_py._data.loading.SampleLoader.load_sample.__defaults__", (1,))
        yield
