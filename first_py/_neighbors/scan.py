"""The shared scan: one tree on a base subset scores the base with each of many extra columns.

The leaf scan queries 16 rows at a time, and the row scan one. Their cost depends on the data, so a
pilot run on a few queries measures it. Pilots count work, not time, and are the same for every
shard, so that all shards of a task make the same choice.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from first_py._data import Table
from first_py._kernels import knn_leaf_scan, knn_row_scan
from first_py._kernels.knn_leaf_scan import CHUNK_SIZE, PADDING, QUAD_SIZE, LeafScan
from first_py._kernels.knn_leaf_traversal import POINTS_PER_NODE
from first_py._kernels.knn_row_scan import BIN_COUNT, ExtensionColumns, PointList, RowScan, Stages
from first_py._kernels.simd import VECTOR_WIDTH
from first_py._neighbors.buffers import (
    allocate_candidates,
    allocate_leaf_traversal,
    allocate_sums,
    allocate_traversal,
)
from first_py._neighbors.queries import (
    Shard,
    can_query_by_leaf,
    iterate_chunks,
    select_query_leaves,
    select_query_rows,
)
from first_py._neighbors.sample import BATCH_COUNT, ScoringSample
from first_py._neighbors.search import MAX_UNPOOLED_LEVELS
from first_py._neighbors.tree import (
    build_tree,
    copy_coordinates,
    find_duplicates,
    get_metric,
    mark_single_group_subtrees,
    merge_rows,
)
from first_py._parallel import check_cancelled

# Work is counted per query, in the row scan's unit, which takes this long.
_SECONDS_PER_WORK_UNIT = 6e-9
# The leaf scan's work for a whole leaf that takes as long as one unit for each of its queries.
_LEAF_WORK_PER_UNIT = 55
# A kernel cannot be interrupted, so the row scan returns to Python after this much work.
_WORK_PER_CALL = 10_000_000

_PILOT_ROW_COUNT = 32
_MAX_PILOT_LEAF_COUNT = 32
_LEAVES_PER_PILOT_LEAF = 64

_INITIAL_LEAF_COUNT = 4
# The row scan first tries this multiple of the typical radius, scaled to the base's dimension up to
# a limit, so that the volume searched grows by a constant factor.
_VOLUME_GROWTH = 1.4
_MAX_GROWTH_DIMENSION = 20
# Each range query squares the growth of the radius, so few of them cross the range of float32.
_MAX_RANGE_QUERIES = 1024


def can_scan(sample: ScoringSample, columns: Sequence[int]) -> bool:
    """Return whether none of `columns` can have rare levels, which only the row search pools."""
    level_counts = sample.table.features.level_counts
    return all(level_counts[column] <= MAX_UNPOOLED_LEVELS for column in columns)


def score_by_scan(
    sample: ScoringSample,
    base: Sequence[int],
    extensions: Sequence[int],
    k: int,
    separate_seconds: float,
    shard: Shard,
) -> NDArray[np.float64] | None:
    """Score the columns `base` with each column in `extensions`, on `shard` of the queries.

    Returns shape (extensions, batches), or None if both scans would take longer than
    `separate_seconds`. The tree is already built by then, so its cost does not count.
    """
    scan = build_scan(sample, base, extensions, k)
    max_work = separate_seconds / sample.query_count / _SECONDS_PER_WORK_UNIT
    row_scan_work = _estimate_row_scan_work(sample, scan, max_work)
    # The leaf scan visits every duplicate, and its pilot has no budget. So it is tried only if the
    # row scan is affordable or the base has few duplicates.
    should_try_leaf_scan = (
        len(extensions) > 1
        and can_query_by_leaf(sample)
        and (
            row_scan_work is not None
            or find_duplicates(copy_coordinates(sample.table, base)).is_negligible
        )
    )
    if should_try_leaf_scan:
        max_leaf_work = max_work if row_scan_work is None else row_scan_work
        scores = try_leaf_scan(sample, scan, len(extensions), max_leaf_work, shard)
        if scores is not None:
            return scores
    return None if row_scan_work is None else run_row_scan(sample, scan, len(extensions), shard)


def build_scan(
    sample: ScoringSample, base: Sequence[int], extensions: Sequence[int], k: int
) -> RowScan:
    """Build a tree on the columns `base`, with the columns `extensions` copied in tree order."""
    table, row_count = sample.table, sample.table.row_count
    order = np.arange(row_count, dtype=np.int32)
    tree = build_tree(get_metric(table, base), copy_coordinates(table, base), order)
    points = merge_rows(sample, order, representatives=np.arange(row_count, dtype=np.int32))

    stage_capacity = row_count + _MAX_RANGE_QUERIES + len(extensions)
    stages = Stages(np.empty(stage_capacity, np.uint32), np.empty(stage_capacity, np.float32))
    stages.ends[0], stages.radii[0] = 0, -1
    return RowScan(
        mark_single_group_subtrees(tree, points, table.rows.groups),
        points,
        _interleave_extensions(table, extensions, points.point_of_row),
        allocate_traversal(tree),
        allocate_candidates(row_count, k),
        unsorted=PointList(np.empty(row_count + 1, np.uint32), np.empty(row_count + 1, np.float32)),
        visited=PointList(np.empty(row_count, np.uint32), np.empty(row_count, np.float32)),
        stages=stages,
        bin_ends=np.empty(BIN_COUNT + 1, np.uint32),
        leaf_distances=np.empty(VECTOR_WIDTH, np.float32),
        typical_radius=np.zeros(1, np.float32),
        growth_factor=_VOLUME_GROWTH ** (2 / min(len(base), _MAX_GROWTH_DIMENSION)),
    )


def _interleave_extensions(
    table: Table, columns: Sequence[int], point_of_row: NDArray
) -> ExtensionColumns:
    """Copy `columns` into blocks of 16. Padding lanes get weight 0, so they enlarge no radius."""
    block_count = -(-len(columns) // VECTOR_WIDTH)
    values = np.empty((block_count, table.row_count, VECTOR_WIDTH), np.float32)
    block_columns = np.zeros((VECTOR_WIDTH, table.row_count), np.float32)
    for block in range(block_count):
        for lane, column in enumerate(columns[block * VECTOR_WIDTH : (block + 1) * VECTOR_WIDTH]):
            block_columns[lane] = table.features.values[column]
        knn_row_scan.interleave_columns(block_columns, point_of_row, values[block])
        check_cancelled()
    metric = np.zeros((2, block_count * VECTOR_WIDTH), np.float32)
    metric[:, : len(columns)] = get_metric(table, columns)
    weights, caps = metric.reshape(2, block_count, VECTOR_WIDTH)
    return ExtensionColumns(values, weights, caps)


def _estimate_row_scan_work(sample: ScoringSample, scan: RowScan, max_work: float) -> float | None:
    """Return the work per query of a pilot of `scan`, or None if it exceeds `max_work`."""
    pilot_rows = np.arange(_PILOT_ROW_COUNT) * sample.table.row_count // _PILOT_ROW_COUNT
    pilot_rows = pilot_rows.astype(np.int32)
    budget, totals = int(max_work * _PILOT_ROW_COUNT), _allocate_block_totals(scan)
    _scan_rows(sample, scan, pilot_rows[:2], totals, budget)  # Initializes the typical radius.
    _, work = _scan_rows(sample, scan, pilot_rows, totals, budget)
    return None if work > budget else work / _PILOT_ROW_COUNT


def run_row_scan(
    sample: ScoringSample, scan: RowScan, extension_count: int, shard: Shard
) -> NDArray[np.float64]:
    """Score `shard` of the queries by the row scan; the shape is (`extension_count`, batches)."""
    totals = _allocate_block_totals(scan)
    queries = select_query_rows(sample, scan.points, shard)
    while len(queries):
        done_count, _ = _scan_rows(sample, scan, queries, totals, _WORK_PER_CALL)
        queries = queries[done_count:]
    return totals.reshape(BATCH_COUNT, -1).T[:extension_count]


def _allocate_block_totals(scan: RowScan) -> NDArray[np.float64]:
    return np.zeros((BATCH_COUNT, len(scan.extensions.values), VECTOR_WIDTH))


def _scan_rows(
    sample: ScoringSample, scan: RowScan, queries: NDArray, totals: NDArray, max_work: int
) -> tuple[int, int]:
    """Add the losses of `queries` to `totals`, up to `max_work`. Return the count done and work."""
    check_cancelled()
    k, sums = len(scan.candidates.top_distances), allocate_sums(sample.rows.moments)
    return knn_row_scan.add_losses(scan, sample.rows, queries, k, sums, totals, max_work)


def try_leaf_scan(
    sample: ScoringSample, scan: RowScan, extension_count: int, max_work: float, shard: Shard
) -> NDArray[np.float64] | None:
    """Score `shard` of the leaves of `scan` by the leaf scan.

    Returns shape (`extension_count`, batches), or None if a pilot exceeds `max_work` per query.
    """
    tree, points, rows = scan.tree, scan.points, sample.rows
    groups = sample.table.rows.groups
    traversal = allocate_leaf_traversal(tree, points.members, groups, _INITIAL_LEAF_COUNT)
    leaf_scan = _allocate_leaf_scan(scan, extension_count)
    totals, sums = np.zeros((extension_count, BATCH_COUNT)), allocate_sums(rows.moments)

    def scan_leaves(leaves: NDArray) -> int:
        return knn_leaf_scan.add_losses(
            traversal, leaf_scan, leaves, rows, points.moments, sums, totals
        )

    leaf_count = len(tree.leaves)
    pilot_count = min(leaf_count // _LEAVES_PER_PILOT_LEAF + 2, _MAX_PILOT_LEAF_COUNT)
    pilot_leaves = ((np.arange(pilot_count) + 0.5) * leaf_count / pilot_count).astype(np.int32)
    if scan_leaves(pilot_leaves) > max_work * _LEAF_WORK_PER_UNIT * pilot_count:
        return None
    totals[:] = 0
    terms_per_row = (len(tree.weights) + extension_count) * VECTOR_WIDTH
    for chunk in iterate_chunks(sample, select_query_leaves(tree, shard), terms_per_row):
        scan_leaves(chunk)
    return totals


def _allocate_leaf_scan(scan: RowScan, extension_count: int) -> LeafScan:
    """Allocate a leaf scan of the first `extension_count` extensions of `scan`."""
    k = len(scan.candidates.top_distances)
    padded_count = len(scan.points.point_of_row) + PADDING * (len(scan.tree.boxes) + 1)
    return LeafScan(
        scan.extensions,
        visited=allocate_candidates(padded_count, k=0),
        candidates=scan.candidates,
        chunk_minima=np.empty((POINTS_PER_NODE // CHUNK_SIZE, VECTOR_WIDTH), np.float32),
        query_values=np.empty((extension_count, VECTOR_WIDTH), np.float32),
        top_distances=np.empty((extension_count + 1, k + 1, VECTOR_WIDTH), np.float32),
        visited_counts=np.empty(extension_count, np.int64),
        quad_buffer=np.empty((2, QUAD_SIZE, VECTOR_WIDTH), np.float32),
    )
