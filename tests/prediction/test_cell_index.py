"""The approximate kNN index, against a brute-force search."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from first_py._prediction.cell_index import CellIndex
from first_py._prediction.hyperparameters import SMOOTHER_NEIGHBOR_COUNT

BANDWIDTH = 0.1


def compute_neighbor_weights(points, queries):
    """Return the weight of each point for each query, and the squared distances."""
    points, queries = points.astype(np.float32), queries.astype(np.float32)
    weights = CellIndex.build(points).sum_neighbors(queries, np.eye(len(points)), BANDWIDTH)
    return weights, cdist(queries, points, "sqeuclidean")


@pytest.mark.parametrize("column_count", [1, 2, 4, 6])
def test_nearly_all_exact_neighbors_get_their_kernel_weight(column_count):
    rng = np.random.default_rng(0)
    weights, distances = compute_neighbor_weights(*rng.random((2, 1500, column_count)))
    is_found = weights > 0
    expected = 1 / (1 + distances / BANDWIDTH**2)
    np.testing.assert_allclose(weights[is_found], expected[is_found], rtol=1e-5)
    nearest = np.argsort(distances, axis=1)[:, :SMOOTHER_NEIGHBOR_COUNT]
    assert np.take_along_axis(is_found, nearest, axis=1).mean() > 0.99
    assert is_found.sum(axis=1).mean() < SMOOTHER_NEIGHBOR_COUNT + 1


def test_every_point_finds_itself_among_ties_and_outliers():
    rng = np.random.default_rng(0)
    levels, skewed = rng.zipf(1.5, 1500) * 1e4, rng.lognormal(0, 3, 1500).round(1)
    adjacent = np.where(rng.random(1500) < 0.9, 1 + np.finfo(np.float32).eps, 1)
    points = np.unique(np.column_stack([levels, skewed, adjacent]).astype(np.float32), axis=0)
    assert (compute_neighbor_weights(points, points)[0].diagonal() == 1).all()


@pytest.mark.parametrize("point_count", [1, 3])
def test_fewer_points_than_neighbors_are_all_used(point_count):
    rng = np.random.default_rng(0)
    weights, distances = compute_neighbor_weights(rng.random((point_count, 2)), rng.random((5, 2)))
    np.testing.assert_allclose(weights, 1 / (1 + distances / BANDWIDTH**2), rtol=1e-5)
