"""Row search: the nearest neighbors in one subset, one query at a time.

It is the general algorithm, and handles duplicate rows, large groups and rare levels.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from first_py._kernels.jit import inlined, kernel
from first_py._kernels.kd_tree import (
    MAX_DISTANCE,
    KDTree,
    Traversal,
    compute_leaf_distances,
    find_next_leaf,
    set_query,
)
from first_py._kernels.losses import (
    CLOSER,
    COUNT,
    MAX_TIE_RATIO,
    MIN_TIE_RATIO,
    QUERY,
    RowData,
    add_row_losses,
    clear_bucket,
)
from first_py._kernels.points import (
    NO_ROW,
    Points,
    add_row_moments,
    exclude_group,
    get_group,
    is_same_group,
)
from first_py._kernels.simd import VECTOR_WIDTH, reduce_min, to_bitmask, where

POOLED_CODE = -1.0  # The code of every rare level in the tree.
_UNMATCHED_CODE = -2.0  # A code that no point has.
_HASH_MULTIPLIER = 2654435761  # Knuth's multiplicative hash.

# The last axis of `RareLevels.indices`.
LEVEL_START, LEVEL_STOP, ROW_INDEX = range(3)


class RareLevels(NamedTuple):
    """An inverted index of the rare levels in high-cardinality unordered columns.

    A tree over thousands of levels would be searched level by level. So the tree pools the rare
    levels under one code, a query treats the whole pool as a different level, and the distances to
    the few rows of its own level are computed directly.

    Attributes
    ----------
    coordinates
        Shape (indexed columns, rows, columns): the unpooled coordinates of `sorted_rows`.
    columns
        The indexed columns, as columns of the tree.
    sorted_rows
        Shape (indexed columns, rows): the rows sorted by level.
    indices
        Shape (indexed columns, rows, 3): where in `sorted_rows` each row's level starts and stops,
        both 0 if it is not rare, and where the row itself is.
    """

    coordinates: NDArray[np.float32]
    columns: NDArray[np.int64]
    sorted_rows: NDArray[np.int32]
    indices: NDArray[np.int32]


class RowSearch(NamedTuple):
    """A tree of weighted points, and the scratch buffers of a query.

    Attributes
    ----------
    candidate_points, candidate_distances
        The points that were within the radius when they were visited.
    top_distances
        Shape (k,): the distances of the k nearest rows so far, in increasing order.
    """

    tree: KDTree
    points: Points
    rare_levels: RareLevels
    traversal: Traversal
    candidate_points: NDArray[np.int32]
    candidate_distances: NDArray[np.float32]
    top_distances: NDArray[np.float32]


@inlined
def _append_candidate(search: RowSearch, count: int, point: int, distance: float) -> int:
    """Append `point` at `distance` unless all its rows are excluded; return the new `count`."""
    row_count = np.int64(search.points.moments[point, COUNT])
    if row_count == 0:
        return count
    # Insert `distance` once for each row, with no branch that depends on it.
    top_distances, k = search.top_distances, len(search.top_distances)
    for rank in range(k - 1, row_count - 1, -1):
        shifted = top_distances[np.uint64(rank - row_count)]
        shifted = shifted if shifted > distance else distance
        current = top_distances[np.uint64(rank)]
        top_distances[np.uint64(rank)] = current if current < shifted else shifted
    for rank in range(row_count if row_count < k else k):
        top_distances[rank] = top_distances[rank] if top_distances[rank] < distance else distance
    search.candidate_points[count] = point
    search.candidate_distances[count] = distance
    return count + 1


@inlined
def _has_same_rare_level(
    rare_levels: RareLevels, row: int, other_row: int, column_count: int
) -> bool:
    """Return whether two rows have one rare level in the first `column_count` indexed columns."""
    indices, is_same = rare_levels.indices, False
    for indexed in range(column_count):
        is_same |= indices[indexed, row, LEVEL_STOP] == indices[indexed, other_row, LEVEL_STOP] > 0
    return is_same


@inlined
def _append_same_level_rows(search: RowSearch, rows: RowData, row: int) -> int:
    """Append the near rows that have a rare level of `row`, and return their number.

    Each is moved from its point to a temporary one, which the caller must undo.
    """
    rare_levels, tree, points = search.rare_levels, search.tree, search.points
    count = np.int64(0)
    for indexed in range(len(rare_levels.columns)):
        coordinates, indices = rare_levels.coordinates[indexed], rare_levels.indices[indexed, row]
        query_index = indices[ROW_INDEX]
        for index in range(indices[LEVEL_START], indices[LEVEL_STOP]):
            search.traversal.query[rare_levels.columns[indexed]] = _UNMATCHED_CODE
            distance = np.float32(0)
            for column in range(len(tree.weights)):
                gap = coordinates[query_index, column] - coordinates[index, column]
                distance += min(gap * gap * tree.weights[column], tree.caps[column])
            if distance > search.top_distances[-1] * MAX_TIE_RATIO:
                continue  # It can stay in the pool, where its distance is even larger.
            other_row = np.int64(rare_levels.sorted_rows[indexed, index])
            if is_same_group(rows, row, other_row):
                continue
            if _has_same_rare_level(rare_levels, row, other_row, indexed):
                continue  # An earlier column has listed it.
            add_row_moments(points, rows, other_row, -1.0)
            temporary_point = len(tree.leaves) * VECTOR_WIDTH + count
            for moment in range(rows.moments.shape[1]):
                points.moments[temporary_point, moment] = rows.moments[other_row, moment]
            points.members[len(points.point_of_row) + count] = other_row
            count = _append_candidate(search, count, temporary_point, distance)
    return count


@inlined
def _append_tree_points(search: RowSearch, count: int, group: int) -> int:
    """Append the tree's points within the shrinking radius, and return the new `count`."""
    tree, traversal = search.tree, search.traversal
    level, radius = len(tree.level_starts), search.top_distances[-1] * MAX_TIE_RATIO
    while True:
        leaf = find_next_leaf(tree, traversal, level, radius, group, np.bool_(True))
        if leaf < 0:
            return count
        level = np.int64(0)
        distances = compute_leaf_distances(tree, traversal, leaf)
        # Nearest first, so that the radius shrinks before the far points are considered.
        while to_bitmask(distances <= radius):
            distance = reduce_min(distances)
            lane_mask = to_bitmask(distances <= distance)
            distances = where(distances > distance, distances, np.inf)
            while lane_mask:
                point = leaf * VECTOR_WIDTH + trailing_zeros(lane_mask)
                count = _append_candidate(search, count, point, distance)
                lane_mask &= lane_mask - 1
            radius = search.top_distances[-1] * MAX_TIE_RATIO


@inlined
def _find_candidates(search: RowSearch, rows: RowData, row: int) -> tuple[int, int]:
    """List a superset of the neighbors of `row`. Return its size and the temporary point count."""
    traversal, top_distances, points = search.traversal, search.top_distances, search.points
    point = np.int64(points.point_of_row[row])
    set_query(search.tree, traversal, point)
    is_pooled = False
    for indexed in range(len(search.rare_levels.columns)):
        is_pooled |= traversal.query[search.rare_levels.columns[indexed]] == POOLED_CODE
    if not is_pooled and points.moments[point, COUNT] >= len(top_distances):
        # The row has k duplicates, so no other point can be a neighbor.
        search.candidate_points[0] = point
        search.candidate_distances[0] = top_distances[-1] = 0
        return np.int64(1), np.int64(0)

    for rank in range(len(top_distances)):
        top_distances[rank] = MAX_DISTANCE
    temporary_count = _append_same_level_rows(search, rows, row) if is_pooled else np.int64(0)
    return _append_tree_points(search, temporary_count, get_group(rows, row)), temporary_count


@inlined
def _classify_candidate(search: RowSearch, index: int) -> int:
    """Return the bucket of candidate `index`: `CLOSER`, `TIED` or `DISCARDED`."""
    distance, kth_distance = search.candidate_distances[index], search.top_distances[-1]
    is_not_closer = distance >= kth_distance * MIN_TIE_RATIO
    return CLOSER + is_not_closer + (distance > kth_distance * MAX_TIE_RATIO)


@inlined
def _get_member_range(search: RowSearch, point: int) -> tuple[int, int]:
    """Return where the rows of `point` start in ``points.members``, and their number."""
    points = search.points
    temporary_index = point - len(search.tree.leaves) * VECTOR_WIDTH
    if temporary_index >= 0:
        return len(points.point_of_row) + temporary_index, 1
    start = points.member_starts[point]
    return np.int64(start), points.member_starts[point + 1] - start


@inlined
def _list_neighbor_rows(
    search: RowSearch, rows: RowData, row: int, count: int, neighbors: NDArray
) -> None:
    """Fill ``neighbors[row]`` from `count` candidates: the closer ones, then the tied ones."""
    rare_levels, neighbor_count = search.rare_levels, 0
    # Each query starts at another offset, so that the same tied rows are not always chosen.
    offset = (row * _HASH_MULTIPLIER) >> 8
    for step in range(2 * count):
        bucket, index = CLOSER + (step >= count), (step + offset) % count
        if _classify_candidate(search, index) != bucket:
            continue
        start, member_count = _get_member_range(search, np.int64(search.candidate_points[index]))
        for member in range(member_count):
            if neighbor_count == neighbors.shape[1]:
                return
            other_row = np.int64(search.points.members[start + (member + offset) % member_count])
            neighbors[row, neighbor_count] = other_row
            is_moved = start < len(rows.weights) and _has_same_rare_level(
                rare_levels, row, other_row, len(rare_levels.columns)
            )
            neighbor_count += not (is_moved or is_same_group(rows, row, other_row))


@kernel
def search_rows(
    search: RowSearch,
    rows: RowData,
    queries: NDArray,
    k: int,
    sums: NDArray,
    totals: NDArray,
    neighbors: NDArray,
) -> None:
    """Add the losses of the rows in `queries` to ``totals[batch]``.

    If `neighbors` is not empty, fill ``neighbors[row]`` with the `k` nearest rows instead. One
    kernel does both, to halve the compilation time.
    """
    points, row_count, previous_row = search.points, len(rows.weights), NO_ROW
    for start in range(0, len(queries), VECTOR_WIDTH):
        lane_count = min(VECTOR_WIDTH, len(queries) - start)
        for bucket in range(len(sums)):
            clear_bucket(sums, bucket)
        for lane in range(lane_count):  # As a separate loop, this overlaps its cache misses.
            for moment in range(sums.shape[1]):
                sums[QUERY, moment, lane] = rows.moments[queries[start + lane], moment]
        for lane in range(lane_count):
            row = np.int64(queries[start + lane])
            exclude_group(points, rows, row, previous_row)
            previous_row = row
            count, temporary_count = _find_candidates(search, rows, row)
            if len(neighbors) > 0:
                _list_neighbor_rows(search, rows, row, count, neighbors)
                count = 0
            for index in range(count):
                bucket = _classify_candidate(search, index)
                point = np.uint32(search.candidate_points[index])
                for moment in range(sums.shape[1]):
                    sums[bucket, moment, lane] += points.moments[point, moment]
            for member in range(row_count, row_count + temporary_count):
                add_row_moments(points, rows, np.int64(points.members[member]), 1.0)
        add_row_losses(rows, queries, start, k, sums, totals)
    exclude_group(points, rows, NO_ROW, previous_row)
