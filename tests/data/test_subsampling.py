"""Subsamples of an encoded table keep small groups and time blocks whole."""

import numpy as np
import pytest

from first_py import Options
from first_py._data.loading import SampleLoader
from first_py._neighbors.sample import subsample_rows
from tests.data.helpers import draw_normal
from tests.support.large_table import limit_sample_size

ROW_COUNT = 16_000
ROWS = np.arange(ROW_COUNT)


def load_subsamples(loaded_count, **keywords):
    """Return the input rows in subsamples of 500 and 2,000, out of about `loaded_count`."""
    options = Options(**keywords)
    X = np.column_stack([ROWS, draw_normal(ROW_COUNT)])
    with limit_sample_size(loaded_count):
        loader = SampleLoader(X, np.sin(ROWS), options, options.create_rng())
        table = loader.load_sample()
    return [
        loader.source.get_raw_values(0, subsample_rows(table, size).rows.source_indices).astype(int)
        for size in (500, 2000)
    ]


@pytest.mark.parametrize("loaded_count", [4000, ROW_COUNT], ids=["sampled", "all rows"])
@pytest.mark.parametrize(
    ("options", "units"),
    [
        ({"groups": ROWS % 3200}, ROWS % 3200),
        ({"time": ROWS}, ROWS // 16),
        ({"time": ROWS, "groups": ROWS % 4}, ROWS // 16),
    ],
    ids=["groups", "time", "time in large groups"],
)
def test_units_are_whole_in_nested_subsamples(options, units, loaded_count):
    small, large = load_subsamples(loaded_count, **options)
    assert np.isin(small, large).all()
    assert 500 <= len(small) < 520
    for rows in small, large:
        assert np.isin(units, units[rows]).sum() == len(rows)
    assert np.histogram(large, 4, (0, ROW_COUNT))[0].min() > 250


def test_large_groups_are_all_represented():
    small, _ = load_subsamples(ROW_COUNT, groups=ROWS % 100)
    assert set(np.bincount(small % 100)) == {5}
