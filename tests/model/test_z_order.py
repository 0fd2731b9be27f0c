import numpy as np
import pytest

from first_py import first
from first_py._model import smoothers
from first_py._model.z_order import list_adjacent_rows, sort_by_z_order
from tests.support.binned_datasets import make_binned_dataset


def test_adjacent_rows_are_close_and_share_their_level():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random((8000, 2)), rng.integers(5, size=8000)])
    dataset = make_binned_dataset(X, rng.normal(size=8000), categorical=[2])
    order = sort_by_z_order(dataset.bins, [0, 1, 2])
    values = dataset.table.features.values[:, order]
    steps = np.abs(np.diff(values[:2])) / np.ptp(values[:2], axis=1, keepdims=True)
    assert sorted(order) == list(range(8000))
    assert steps.mean() < 0.04  # It is 1/3 for random pairs.
    assert np.mean(np.diff(values[2]) != 0) < 0.01


@pytest.mark.parametrize("k", [1, 3, 8])
def test_each_row_has_k_distinct_neighbors_other_than_itself(k):
    neighbors = list_adjacent_rows(np.random.default_rng(0).permutation(50), k)
    assert all(len({row, *rows}) == k + 1 for row, rows in enumerate(neighbors.tolist()))


@pytest.mark.parametrize("max_exact_rows", [0, 10**6])
def test_ripple_is_explained_by_approximate_and_exact_neighbors(max_exact_rows, monkeypatch):
    monkeypatch.setattr(smoothers, "MAX_EXACT_SMOOTHER_ROWS", max_exact_rows)
    rng = np.random.default_rng(1)
    X = rng.random((30_000, 5))
    signal = np.sin(14 * np.linalg.norm(X[:, :3] - 0.3, axis=1)) + X[:, :3].sum(axis=1)
    y = signal + rng.normal(size=len(X))
    result = first(X, y)
    assert sorted(result.selected) == ["x0", "x1", "x2"]
    assert result.explained_variance == pytest.approx(signal.var() / y.var(), abs=0.03)
