"""The encoding of a target that has more classes than the table has target columns."""

import numpy as np
import pytest

from first_py import Options
from first_py._data.loading import load_all_rows


def test_classes_are_projected_to_100_columns_and_frequent_ones_are_recoverable():
    rng = np.random.default_rng(2)
    y = (1000 * rng.random(20_000) ** 2).astype(int)
    X = rng.random((len(y), 2))
    table, source = load_all_rows(X, y, Options(task="classification", time=False), rng)
    encoded, mapping = table.target.values, source.outputs
    assert encoded.shape[1] == 100
    assert encoded.var(axis=0, ddof=1).sum() == pytest.approx(1)
    indicators = mapping.means + mapping.standard_deviations * mapping.map_to_outputs(encoded)
    expected = y[table.rows.source_indices, None] == np.array(mapping.names, int)
    np.testing.assert_allclose(indicators, expected, atol=1e-9)
