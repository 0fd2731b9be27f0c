"""An approximate kNN index, whose queries neither backtrack nor slow down with more points.

A k-d tree splits the points into small cells. The candidates of a cell are its own points and
those nearest to its centroid, and a query searches only the candidates of its cell.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.spatial import KDTree

from first_py._kernels.cell_search import (
    CANDIDATE_STRIDE,
    find_cells,
    sort_by_cell,
    sum_nearest_candidates,
)
from first_py._kernels.simd import VECTOR_WIDTH, allocate_vectors
from first_py._prediction.hyperparameters import SMOOTHER_NEIGHBOR_COUNT

# Smaller cells need fewer candidates, but take longer to build and more memory.
_MAX_CELL_SIZE = 16
# The candidates for each column after the first. A smoother of a wave then scores within 0.01 of an
# exact search in up to 6 columns.
_CANDIDATES_PER_COLUMN = 2 * CANDIDATE_STRIDE


class CellIndex(NamedTuple):
    """A k-d tree of `points`, with the candidates of each leaf.

    Attributes
    ----------
    points
        Shape (points, columns), all distinct.
    axes, thresholds, children
        Shape (nodes,), as in `find_cells`.
    cell_of_node
        Each leaf's row in `candidates`.
    candidates
        Shape (cells, candidates): indices into `points`, padded with -1.
    """

    points: NDArray[np.float32]
    axes: NDArray[np.uint32]
    thresholds: NDArray[np.float32]
    children: NDArray[np.uint32]
    cell_of_node: NDArray[np.uint32]
    candidates: NDArray[np.int32]

    @classmethod
    def build(cls, points: NDArray[np.float32]) -> CellIndex:
        """Index the distinct `points`, of shape (points, columns)."""
        axes, thresholds, children, leaves = _split_points(points)
        cell_of_node = (np.cumsum(thresholds == np.inf) - 1).clip(0).astype(np.uint32)
        candidates = _list_candidates(points, cell_of_node[leaves].astype(np.intp))
        return cls(points, axes, thresholds, children, cell_of_node, candidates)

    def sum_neighbors(
        self, queries: NDArray[np.float32], moments: NDArray[np.float64], bandwidth: float
    ) -> NDArray[np.float64]:
        """Return the kernel-weighted sums of `moments` (points, moments) around each query."""
        nodes = np.zeros(len(queries), np.uint32)
        find_cells(queries, self.axes, self.thresholds, self.children, nodes)
        cells, order = self.cell_of_node.take(nodes), np.empty(len(queries), np.intp)
        counts = np.bincount(cells)
        sort_by_cell(cells, np.cumsum(counts) - counts, order)
        sums = np.zeros((len(queries), moments.shape[1]))
        vector_count = self.candidates.shape[1] // VECTOR_WIDTH
        scratch = allocate_vectors(queries.shape[1] + 2, vector_count)
        sum_nearest_candidates(
            queries.take(order, axis=0),
            cells.take(order),
            self.candidates,
            self.points,
            moments,
            SMOOTHER_NEIGHBOR_COUNT,
            bandwidth,
            scratch.reshape(len(scratch), -1),
            sums,
        )
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        return sums.take(ranks, axis=0)


def _split_points(points: NDArray[np.float32]) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return the `axes`, `thresholds` and `children` of a tree, and the leaf of each of `points`.

    Each node is split at the mean of its most variable column, so equal values stay together.
    """
    levels, leaves, first_node = [], np.empty(len(points), np.intp), 0
    rows, nodes = np.arange(len(points)), np.zeros(len(points), np.intp)  # within one level
    while len(rows):
        sizes, columns = np.bincount(nodes), points[rows].T
        means = np.array([np.bincount(nodes, column) for column in columns]) / sizes
        squares = [np.bincount(nodes, gaps**2) for gaps in columns - means[:, nodes]]
        indices, axes = np.arange(len(sizes)), np.argmax(squares, axis=0)
        is_split, mean = sizes > _MAX_CELL_SIZE, means[axes, indices]
        thresholds = np.where(is_split, mean, np.inf).astype(np.float32)
        # Rounding up could reach the largest value, and leave one child empty.
        is_rounded_up = is_split & (thresholds > mean)
        thresholds[is_rounded_up] = np.nextafter(thresholds[is_rounded_up], np.float32(-np.inf))
        left_children = 2 * np.cumsum(is_split) - 2
        children = first_node + np.where(is_split, len(sizes) + left_children, indices)
        levels.append((axes.astype(np.uint32), thresholds, children.astype(np.uint32)))
        leaves[rows] = first_node + nodes
        rows, nodes = rows[is_split[nodes]], nodes[is_split[nodes]]
        nodes = left_children[nodes] + (points[rows, axes[nodes]] > thresholds[nodes])
        first_node += len(sizes)
    axes, thresholds, children = map(np.concatenate, zip(*levels, strict=True))
    return axes, thresholds, children, leaves


def _list_candidates(points: NDArray[np.float32], cells: NDArray[np.intp]) -> NDArray[np.int32]:
    """Return the candidates of each cell: its own `points`, then the nearest to its centroid."""
    sizes, count = np.bincount(cells), _CANDIDATES_PER_COLUMN * max(points.shape[1] - 1, 1)
    centroids = np.array([np.bincount(cells, column) / sizes for column in points.T]).T
    nearest = KDTree(points).query(centroids, count)[1]  # The index is len(points) for padding.
    is_other = np.append(cells, -1)[nearest] != np.arange(len(sizes))[:, None]
    is_other &= np.cumsum(is_other, axis=1) <= count - sizes[:, None]
    candidates, is_own = np.empty(nearest.shape, np.int32), np.arange(count) < sizes[:, None]
    candidates[is_own] = np.argsort(cells, kind="stable")
    candidates[~is_own] = np.where(nearest < len(points), nearest, -1)[is_other]
    return candidates
