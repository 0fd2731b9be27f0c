"""The search of one subset in its own k-d tree, for its score or for lists of neighbors.

The leaf search queries 16 rows at a time. The row search is slower, but accepts any data.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from first_py._data import Table
from first_py._kernels import knn_leaf_search, knn_row_search
from first_py._kernels.kd_tree import KDTree
from first_py._kernels.knn_leaf_search import LeafSearch
from first_py._kernels.knn_row_search import (
    LEVEL_START,
    LEVEL_STOP,
    POOLED_CODE,
    ROW_INDEX,
    RareLevels,
    RowSearch,
)
from first_py._kernels.simd import VECTOR_WIDTH
from first_py._neighbors.buffers import (
    allocate_candidates,
    allocate_leaf_traversal,
    allocate_sums,
    allocate_traversal,
)
from first_py._neighbors.queries import (
    ALL_QUERIES,
    Shard,
    can_query_by_leaf,
    get_row_order,
    iterate_chunks,
    select_query_leaves,
    select_query_rows,
)
from first_py._neighbors.sample import BATCH_COUNT, ScoringSample
from first_py._neighbors.tree import (
    Duplicates,
    build_tree,
    copy_coordinates,
    find_duplicates,
    get_metric,
    mark_single_group_subtrees,
    merge_rows,
)
from first_py._parallel import map_slices

# A level is rare if it has at most `_MAX_RARE_LEVEL_SIZE` rows, in a column with more than
# `MAX_UNPOOLED_LEVELS` levels.
MAX_UNPOOLED_LEVELS = 32
_MAX_RARE_LEVEL_SIZE = 48
# For a row of a rare level, the leaf search may visit every row of the table.
_MAX_RARE_ROWS_FOR_LEAF_SEARCH = 2048
# From this k on, one leaf gives a loose initial radius, so a traversal starts with two.
_MIN_K_FOR_TWO_LEAVES = 4
# About the time to list the neighbors of one row, for each column.
_SECONDS_PER_COORDINATE = 8e-8

_NO_NEIGHBORS = np.empty((0, 0), np.int32)
_NO_RARE_LEVELS = RareLevels(
    coordinates=np.empty((0, 0, 0), np.float32),
    columns=np.empty(0, np.int64),
    sorted_rows=np.empty((0, 0), np.int32),
    indices=np.empty((0, 0, 3), np.int32),
)


def score_by_tree(
    sample: ScoringSample, columns: Sequence[int], k: int, shard: Shard = ALL_QUERIES
) -> NDArray[np.float64]:
    """Return the batch totals of the losses of `shard`, with `k` neighbors in `columns`."""
    search, rows = build_search(sample, columns, k), sample.rows
    totals, sums = np.zeros(BATCH_COUNT), allocate_sums(rows.moments)
    if isinstance(search, LeafSearch):
        moments = np.zeros((len(rows.moments) + VECTOR_WIDTH, rows.moments.shape[1]))
        # With `out`, the default mode="raise" would buffer a copy.
        rows.moments.take(search.traversal.order, axis=0, out=moments[:-VECTOR_WIDTH], mode="clip")
        leaves = select_query_leaves(search.traversal.tree, shard)
        for chunk in iterate_chunks(sample, leaves, len(columns) * VECTOR_WIDTH):
            knn_leaf_search.add_losses(search, chunk, rows, moments, sums, totals)
    else:
        queries = select_query_rows(sample, search.points, shard)
        for chunk in iterate_chunks(sample, queries, len(columns)):
            knn_row_search.search_rows(search, rows, chunk, k, sums, totals, _NO_NEIGHBORS)
    return totals


def find_neighbor_rows(sample: ScoringSample, columns: Sequence[int], k: int) -> NDArray[np.int32]:
    """Return each row's `k` nearest rows in `columns` outside its group, of shape (rows, k)."""
    neighbors = np.empty((sample.table.row_count, k), np.int32)
    search = build_search(sample, columns, k)
    if isinstance(search, LeafSearch):
        tree, order = search.traversal.tree, search.traversal.order
        leaves = select_query_leaves(tree, ALL_QUERIES)

        def list_part(part: slice) -> None:
            own = _allocate_leaf_search(sample.table, tree, order, k) if part.start else search
            neighbor_points = np.empty((VECTOR_WIDTH, k + 1), np.uint32)
            for chunk in iterate_chunks(sample, leaves[part], len(columns) * VECTOR_WIDTH):
                knn_leaf_search.list_neighbors(own, chunk, neighbor_points, neighbors)

        map_slices(list_part, len(leaves), _SECONDS_PER_COORDINATE * len(order) * len(columns))
    else:
        totals, sums = np.zeros(BATCH_COUNT), allocate_sums(sample.rows.moments)
        for chunk in iterate_chunks(sample, get_row_order(sample, search.points), len(columns)):
            knn_row_search.search_rows(search, sample.rows, chunk, k, sums, totals, neighbors)
    return neighbors


def build_search(sample: ScoringSample, columns: Sequence[int], k: int) -> LeafSearch | RowSearch:
    """Build a leaf search for `k` neighbors in `columns` if the data suit it, else a row search."""
    coordinates = copy_coordinates(sample.table, columns)
    pooled, rare_levels = _pool_rare_levels(sample.table, columns, coordinates)
    rare_row_count = np.count_nonzero(rare_levels.indices[:, :, LEVEL_STOP])
    duplicates = None
    if can_query_by_leaf(sample) and rare_row_count <= _MAX_RARE_ROWS_FOR_LEAF_SEARCH:
        duplicates = find_duplicates(coordinates)
        if duplicates.is_negligible:
            return _build_leaf_search(sample.table, columns, coordinates, k)
    if duplicates is None or pooled is not coordinates:
        duplicates = find_duplicates(pooled)
    return _build_row_search(sample, columns, pooled, rare_levels, duplicates, k)


def _build_leaf_search(
    table: Table, columns: Sequence[int], coordinates: NDArray, k: int
) -> LeafSearch:
    order = np.arange(table.row_count, dtype=np.int32)
    tree = build_tree(get_metric(table, columns), coordinates, order)
    return _allocate_leaf_search(table, tree, order, k)


def _allocate_leaf_search(table: Table, tree: KDTree, order: NDArray, k: int) -> LeafSearch:
    initial_leaf_count = 1 if k < _MIN_K_FOR_TWO_LEAVES else 2
    traversal = allocate_leaf_traversal(tree, order, table.rows.groups, initial_leaf_count)
    return LeafSearch(traversal, allocate_candidates(table.row_count, k))


def _build_row_search(
    sample: ScoringSample,
    columns: Sequence[int],
    coordinates: NDArray,
    rare_levels: RareLevels,
    duplicates: Duplicates,
    k: int,
) -> RowSearch:
    order = duplicates.distinct_rows
    tree = build_tree(get_metric(sample.table, columns), coordinates, order)
    temporary_count = _MAX_RARE_LEVEL_SIZE * len(rare_levels.columns)
    points = merge_rows(sample, order, duplicates.representatives, temporary_count)
    return RowSearch(
        mark_single_group_subtrees(tree, points, sample.table.rows.groups),
        points,
        rare_levels,
        allocate_traversal(tree),
        candidate_points=np.empty(len(points.moments), np.int32),
        candidate_distances=np.empty(len(points.moments), np.float32),
        top_distances=np.empty(k, np.float32),
    )


def _pool_rare_levels(
    table: Table, columns: Sequence[int], coordinates: NDArray
) -> tuple[NDArray, RareLevels]:
    """Return `coordinates` with `POOLED_CODE` for every rare level, and the index of those levels.

    If none of `columns` can have rare levels, `coordinates` itself is returned.
    """
    level_counts = [table.features.level_counts[column] for column in columns]
    indexed_columns = [
        index for index, count in enumerate(level_counts) if count > MAX_UNPOOLED_LEVELS
    ]
    if not indexed_columns:
        return coordinates, _NO_RARE_LEVELS
    pooled = coordinates.copy()
    sorted_rows = np.empty((len(indexed_columns), table.row_count), np.int32)
    indices = np.empty((len(indexed_columns), table.row_count, 3), np.int32)
    for indexed, column in enumerate(indexed_columns):
        # NumPy sorts small integer types by radix sort.
        codes = coordinates[column].astype(np.min_scalar_type(level_counts[column]))
        level_sizes = np.bincount(codes)
        level_stops = np.cumsum(level_sizes)
        is_rare = level_sizes <= _MAX_RARE_LEVEL_SIZE
        sorted_rows[indexed] = np.argsort(codes, kind="stable")
        indices[indexed, :, LEVEL_START] = ((level_stops - level_sizes) * is_rare).take(codes)
        indices[indexed, :, LEVEL_STOP] = (level_stops * is_rare).take(codes)
        indices[indexed, sorted_rows[indexed], ROW_INDEX] = np.arange(table.row_count)
        pooled[column, is_rare[codes]] = POOLED_CODE
    sorted_coordinates = coordinates.T.take(sorted_rows, axis=0)
    return pooled, RareLevels(
        sorted_coordinates, np.array(indexed_columns, np.int64), sorted_rows, indices
    )
