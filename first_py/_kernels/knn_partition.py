"""The nearest neighbors of external queries, in lists that merge across partitions of a table.

The float32 tree only prunes. Distances are recomputed in float64, since a hundred million values
of one column are closer together than float32 can resolve.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.jit import inlined, kernel
from first_py._kernels.kd_tree import (
    MAX_DISTANCE,
    KDTree,
    Traversal,
    compute_leaf_distances,
    find_next_leaf,
)
from first_py._kernels.losses import (
    CLOSER,
    COUNT,
    MAX_TIE_RATIO,
    QUERY,
    TIED,
    RowData,
    add_row_losses,
    clear_bucket,
)
from first_py._kernels.simd import VECTOR_WIDTH, to_bitmask

# Several times the relative float32 error of a coordinate, and of a sum of terms.
_COORDINATE_ERROR = 2.0**-21
_SUMMATION_MARGIN = 1 + 2.0**-12
_NO_GROUP = np.int64(-2)  # A group that no subtree has.


class NeighborLists(NamedTuple):
    """For each query, its smallest distinct distances, and the moments of the rows at each.

    The shapes are (queries, ranks) and (queries, ranks, moments). An unused rank is at infinity.
    There are as many ranks as rows are requested, so the list holds all rows tied with the last.
    """

    distances: NDArray[np.float64]
    moments: NDArray[np.float64]


class PointSet(NamedTuple):
    """`coordinates` of shape (columns, points), their `moments`, and `groups` or an empty array."""

    coordinates: NDArray[np.float64]
    moments: NDArray[np.float64]
    groups: NDArray[np.float64]


@inlined
def _insert_rows(lists: NeighborLists, query: int, distance: float, moments: NDArray) -> None:
    """Add rows with these `moments` to the list of `query`, if `distance` is small enough."""
    distances, list_moments = lists.distances[query], lists.moments[query]
    for rank in range(len(distances)):
        if distance <= distances[rank] * MAX_TIE_RATIO:
            if distance * MAX_TIE_RATIO < distances[rank]:  # Not a tie: insert a new rank.
                for later in range(len(distances) - 1, rank, -1):
                    distances[later] = distances[later - 1]
                    for moment in range(len(moments)):
                        list_moments[later, moment] = list_moments[later - 1, moment]
                distances[rank] = distance
                for moment in range(len(moments)):
                    list_moments[rank, moment] = 0.0
            for moment in range(len(moments)):
                list_moments[rank, moment] += moments[moment]
            return


@inlined
def _compute_radius(lists: NeighborLists, query: int, position_error: float) -> float:
    """Return a float32 distance that no neighbor of `query` exceeds, given its `position_error`."""
    missing_count = np.float64(lists.distances.shape[1])
    for rank in range(lists.distances.shape[1]):
        missing_count -= lists.moments[query, rank, COUNT]
        if missing_count <= 0:
            length = np.sqrt(lists.distances[query, rank]) + position_error
            return np.float32(length**2 * _SUMMATION_MARGIN)
    return MAX_DISTANCE


@inlined
def _compute_distance(
    tree: KDTree, weights: NDArray, points: PointSet, point: int, queries: PointSet, query: int
) -> float:
    """Return the float64 distance between `point` and `query`."""
    distance = 0.0
    for column in range(len(weights)):
        gap = points.coordinates[column, point] - queries.coordinates[column, query]
        is_ordered = tree.caps[column] == np.inf
        distance += weights[column] * (gap * gap if is_ordered else np.float64(gap != 0))
    return distance


@kernel
def find_neighbors(
    tree: KDTree,
    traversal: Traversal,
    order: NDArray,
    weights: NDArray,
    points: PointSet,
    queries: PointSet,
    start: int,
    stop: int,
    lists: NeighborLists,
) -> None:
    """Insert the nearest `points` into the `lists` of the `queries` from `start` to `stop`.

    Point i of `tree` is ``order[i]`` of `points`, and `weights` is its metric in float64.
    """
    for query in range(start, stop):
        squared_norm = 0.0
        for column in range(len(weights)):
            value = traversal.query[column] = queries.coordinates[column, query]
            squared_norm += value * value * weights[column] * (tree.caps[column] == np.inf)
        position_error = np.sqrt(squared_norm) * _COORDINATE_ERROR
        level = len(tree.level_starts)
        while True:
            radius = _compute_radius(lists, query, position_error)
            leaf = find_next_leaf(tree, traversal, level, radius, _NO_GROUP, np.bool_(True))
            if leaf < 0:
                break
            level = np.int64(0)
            lane_mask = to_bitmask(compute_leaf_distances(tree, traversal, leaf) <= radius)
            for lane in range(min(VECTOR_WIDTH, len(order) - leaf * VECTOR_WIDTH)):
                point = order[leaf * VECTOR_WIDTH + lane]
                is_excluded = (
                    len(points.groups) > 0 and points.groups[point] == queries.groups[query]
                )
                if lane_mask >> lane & 1 and not is_excluded:
                    distance = _compute_distance(tree, weights, points, point, queries, query)
                    _insert_rows(lists, query, distance, points.moments[point])


@kernel
def merge_neighbors(lists: NeighborLists, other: NeighborLists) -> None:
    """Insert into `lists` the `other` lists, which a different partition gave the same queries."""
    for query in range(len(other.distances)):
        for rank in range(other.distances.shape[1]):
            if other.distances[query, rank] < np.inf:
                _insert_rows(lists, query, other.distances[query, rank], other.moments[query, rank])


@kernel
def add_losses(
    lists: NeighborLists,
    query_moments: NDArray,
    rows: RowData,
    queries: NDArray,
    k: int,
    sums: NDArray,
    totals: NDArray,
) -> None:
    """Add the losses of `queries` to ``totals[batch]``.

    `lists` of `k` + 1 ranks include the query itself, which is subtracted.
    """
    includes_query = lists.distances.shape[1] > k
    for start in range(0, len(queries), VECTOR_WIDTH):
        for bucket in range(len(sums)):
            clear_bucket(sums, bucket)
        for lane in range(min(VECTOR_WIDTH, len(queries) - start)):
            query = queries[start + lane]
            for moment in range(query_moments.shape[1]):
                sums[QUERY, moment, lane] = query_moments[query, moment]
            missing_count = np.float64(k + includes_query)
            for rank in range(lists.distances.shape[1]):
                if missing_count > 0:
                    missing_count -= lists.moments[query, rank, COUNT]
                    bucket = CLOSER if missing_count > 0 else TIED
                    has_query = includes_query and rank == 0
                    for moment in range(query_moments.shape[1]):
                        query_term = has_query * query_moments[query, moment]
                        sums[bucket, moment, lane] += (
                            lists.moments[query, rank, moment] - query_term
                        )
        add_row_losses(rows, queries, start, k, sums, totals)
