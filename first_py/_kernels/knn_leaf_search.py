"""Leaf search: the nearest neighbors in one subset, for the 16 rows of a leaf at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.jit import inlined, kernel
from first_py._kernels.knn_candidates import (
    Candidates,
    reset_radii,
    sum_neighbor_moments,
    update_radii,
)
from first_py._kernels.knn_leaf_traversal import (
    LeafTraversal,
    advance_traversal,
    append_lane_pairs,
    append_listed_points,
    split_index,
    start_traversal,
)
from first_py._kernels.losses import RowData, add_row_losses, copy_query_moments
from first_py._kernels.simd import VECTOR_WIDTH, load, store, to_bitmask


class LeafSearch(NamedTuple):
    """A shared `traversal`, and the buffer of the `candidates` that it finds."""

    traversal: LeafTraversal
    candidates: Candidates


@inlined
def _find_candidates(search: LeafSearch, query_leaf: int) -> int:
    """List a superset of the neighbors of the rows of `query_leaf`, and return its size."""
    traversal, candidates = search
    reset_radii(candidates)
    count = np.int64(0)
    node, point_count = start_traversal(traversal, query_leaf)
    while point_count:
        append_listed_points(traversal, query_leaf, node, point_count, candidates, count)
        start, count = count, count + point_count
        radii = update_radii(candidates, start, count)
        node, point_count = advance_traversal(traversal, query_leaf, start == 0, radii)
    return count


@inlined
def _append_neighbor_points(
    search: LeafSearch,
    count: int,
    is_tied: bool,
    neighbor_counts: NDArray,
    neighbor_points: NDArray,
) -> None:
    """Append to ``neighbor_points[lane]`` the candidates closer than the lane's k-th distance.

    With `is_tied`, append those at exactly that distance instead. There are `count` candidates.
    """
    candidates, lane_pairs = search.candidates, search.traversal.lane_pairs
    k = len(candidates.top_distances)
    kth_distances = load(candidates.top_distances, k - 1)
    for start in range(0, count, VECTOR_WIDTH):
        pair_count = np.int64(0)
        for index in range(start, min(start + VECTOR_WIDTH, count)):
            distances = load(candidates.distances, index)
            closer_mask = to_bitmask(kth_distances > distances)
            lane_mask = (
                to_bitmask(distances <= kth_distances) ^ closer_mask if is_tied else closer_mask
            )
            pair_count = append_lane_pairs(lane_pairs, pair_count, index - start, lane_mask)
        for pair in range(pair_count):
            offset, lane = split_index(lane_pairs[pair])
            rank = np.uint64(neighbor_counts[lane])
            neighbor_points[lane, rank] = candidates.points[np.uint64(start) + offset]
            neighbor_counts[lane] += rank < k  # Excess ties overwrite the spare last element.


@kernel
def list_neighbors(
    search: LeafSearch, leaves: NDArray, neighbor_points: NDArray, neighbors: NDArray
) -> None:
    """Fill ``neighbors[row]`` with the k nearest rows, for each row of `leaves`.

    Ties go to the rows visited first. `neighbor_points` is a scratch buffer of shape (16, k + 1).
    """
    order = search.traversal.order
    neighbor_counts = search.traversal.point_masks  # Unused once a traversal has ended.
    for index in range(len(leaves)):
        query_leaf = np.int64(leaves[index])
        count = _find_candidates(search, query_leaf)
        store(neighbor_counts, 0, 0)
        for pass_index in range(2):
            _append_neighbor_points(
                search, count, pass_index == 1, neighbor_counts, neighbor_points
            )
        for lane in range(min(VECTOR_WIDTH, len(order) - int(query_leaf) * VECTOR_WIDTH)):
            row = np.uint32(order[query_leaf * VECTOR_WIDTH + lane])
            for rank in range(neighbors.shape[1]):
                neighbors[row, rank] = order[neighbor_points[lane, rank]]


@kernel
def add_losses(
    search: LeafSearch,
    leaves: NDArray,
    rows: RowData,
    moments: NDArray,
    sums: NDArray,
    totals: NDArray,
) -> None:
    """Add the losses of the rows of `leaves` to ``totals[batch]``. `moments` is in tree order."""
    k = len(search.candidates.top_distances)
    for index in range(len(leaves)):
        query_leaf = np.int64(leaves[index])
        count = _find_candidates(search, query_leaf)
        sum_neighbor_moments(search.candidates, count, moments, sums)
        copy_query_moments(moments, query_leaf * VECTOR_WIDTH, sums)
        add_row_losses(rows, search.traversal.order, query_leaf * VECTOR_WIDTH, k, sums, totals)
