"""`SampleLoader`: a sample's warnings and groups refer to the full table."""

import numpy as np
import pandas as pd
import pytest

from first_py import Options
from first_py._data.loading import SampleLoader
from tests.support.large_table import FRAME, LAZY_CONVERTERS, ROW_COUNT, X, Y


def create_loader(X, y, **options):
    return SampleLoader(X, y, Options(**options), np.random.default_rng(0))


def test_outlier_warning_names_the_source_row_and_is_not_repeated():
    y = Y.copy()
    y[277_777] = 1e4
    loader = create_loader(X, y)
    with pytest.warns(UserWarning, match="Row 277777 holds") as warning_records:
        row_counts = [loader.load_sample().row_count, loader.load_sample(ROW_COUNT).row_count]
    assert row_counts[0] < row_counts[1] == ROW_COUNT
    assert len(warning_records) == 1


def test_outlier_warning_counts_dropped_rows_in_the_row_index():
    y = np.r_[np.full(1000, np.nan), Y[:3000], 1e4, Y[:999]]
    lazy_table = LAZY_CONVERTERS["polars"](FRAME[:5000].assign(y=y))
    with pytest.warns(UserWarning, match="Row 4000 holds"):
        create_loader(lazy_table, "y", drop_missing_y=True).load_sample()


@pytest.mark.parametrize(
    ("stride", "count_pattern"), [(100, r"about (2,900|3,000|3,100)"), (1000, "300")]
)
def test_sentinel_warning_counts_rows_of_the_full_table(stride, count_pattern):
    y = Y.copy()
    y[::stride] = -9999
    with pytest.warns(UserWarning, match=f"y is -9999 in {count_pattern} rows"):
        create_loader(X, y).load_sample()


def test_groups_with_a_default_index_align_by_position():
    features = FRAME.drop(columns="y").set_axis(np.arange(ROW_COUNT) * 2)
    groups = pd.Series(np.arange(ROW_COUNT) // 2)
    table = create_loader(features, Y, groups=groups).load_sample()
    assert set(np.bincount(table.rows.groups)) == {2}
