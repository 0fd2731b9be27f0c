"""Row scan: the nearest neighbors in a base subset plus each of many extension columns.

The distance with an extension is the distance in the base plus one term. So one traversal of the
base's tree, outward from a query, serves all extensions, in blocks of 16. It can stop once the
distance in the base alone exceeds the k-th distance of every extension.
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
    add_distance_term,
    compute_leaf_distances,
    find_next_leaf,
    set_query,
)
from first_py._kernels.knn_candidates import (
    Candidates,
    append_candidate,
    reset_radii,
    sum_neighbor_moments,
    update_radii,
)
from first_py._kernels.losses import (
    COUNT,
    MAX_TIE_RATIO,
    QUERY,
    RowData,
    compute_losses,
    round_losses,
)
from first_py._kernels.points import NO_ROW, Points, exclude_group, get_group
from first_py._kernels.simd import VECTOR_WIDTH, load, reduce_max, store, to_bitmask

# The bins of the counting sort by distance.
BIN_COUNT = 16
# Radii are updated once per stage, which costs too much on fewer points.
_MIN_STAGE_SIZE = 12
# The measured cost of opening a leaf. The unit of work is one point visited by one block.
_WORK_PER_LEAF = 8
_MIN_RADIUS = np.float32(1e-30)
# The typical radius is a moving average over about this many queries, each clipped to a multiple
# of it so that outliers cannot inflate it.
_RADIUS_WINDOW = 8
_MAX_RADIUS_RATIO = 4


class ExtensionColumns(NamedTuple):
    """Columns in blocks of 16: `values` of shape (blocks, points, 16), and the metric of each."""

    values: NDArray[np.float32]
    weights: NDArray[np.float32]
    caps: NDArray[np.float32]


class PointList(NamedTuple):
    """Some `points`, and their `distances` from the query in the base."""

    points: NDArray[np.uint32]
    distances: NDArray[np.float32]


class Stages(NamedTuple):
    """Stage i ends at index ``ends[i]`` of the visited points; later ones exceed ``radii[i]``."""

    ends: NDArray[np.uint32]
    radii: NDArray[np.float32]


class RowScan(NamedTuple):
    """The base's tree, the extension columns and the scratch buffers of a query.

    Attributes
    ----------
    unsorted
        The points of the latest range query, in traversal order.
    visited, stages
        The points of all range queries so far, roughly sorted by distance, and their division
        into stages. Stage 0 is empty, with a radius of -1.
    bin_ends, leaf_distances
        Shapes (bins + 1,) and (16,).
    typical_radius, growth_factor
        The radius that recent queries needed, of shape (1,), and the multiple of it that a query
        tries first. They affect the work, never the result.
    """

    tree: KDTree
    points: Points
    extensions: ExtensionColumns
    traversal: Traversal
    candidates: Candidates
    unsorted: PointList
    visited: PointList
    stages: Stages
    bin_ends: NDArray[np.uint32]
    leaf_distances: NDArray[np.float32]
    typical_radius: NDArray[np.float32]
    growth_factor: float


@kernel
def interleave_columns(columns: NDArray, point_of_row: NDArray, block: NDArray) -> None:
    """Copy `columns`, of shape (16, rows), into ``block[point, lane]``."""
    for row in range(len(point_of_row)):
        point = np.uint32(point_of_row[row])
        for lane in range(VECTOR_WIDTH):
            block[point, lane] = columns[lane, row]


@inlined
def _run_range_query(
    scan: RowScan, group: int, inner_radius: float, outer_radius: float
) -> tuple[int, int]:
    """List the points beyond `inner_radius` and within `outer_radius` in ``scan.unsorted``.

    Returns their number, and the number of leaves opened.
    """
    tree, traversal, unsorted = scan.tree, scan.traversal, scan.unsorted
    point_count, leaf_count, level = np.uint64(0), 0, len(tree.level_starts)
    while True:
        leaf = find_next_leaf(tree, traversal, level, outer_radius, group, np.bool_(False))
        if leaf < 0:
            return np.int64(point_count), leaf_count
        level = np.int64(0)
        distances = compute_leaf_distances(tree, traversal, leaf)
        store(scan.leaf_distances, 0, distances)
        lane_mask = to_bitmask(distances <= outer_radius) & to_bitmask(distances > inner_radius)
        while lane_mask:
            lane = np.uint64(trailing_zeros(lane_mask))
            point = np.uint64(leaf * VECTOR_WIDTH) + lane
            unsorted.points[point_count] = point
            unsorted.distances[point_count] = scan.leaf_distances[lane]
            point_count += np.uint64(scan.points.moments[point, COUNT] > 0)
            lane_mask &= lane_mask - 1
        leaf_count += 1


@inlined
def _sort_by_distance(scan: RowScan, point_count: int, start: int, outer_radius: float) -> None:
    """Counting sort: bin `point_count` unsorted points into ``scan.visited``, from `start`."""
    unsorted, ends = scan.unsorted, scan.bin_ends
    scale = np.float32(BIN_COUNT - 0.01) / outer_radius
    for bin_index in range(BIN_COUNT + 1):
        ends[bin_index] = 0
    for index in range(point_count):
        ends[np.uint32(unsorted.distances[index] * scale) + np.uint32(1)] += 1
    ends[0] = start
    for bin_index in range(BIN_COUNT):
        ends[bin_index + 1] += ends[bin_index]
    for index in range(point_count):
        point_bin = np.uint32(unsorted.distances[index] * scale)
        destination = ends[point_bin]
        ends[point_bin] = destination + 1
        scan.visited.points[destination] = unsorted.points[index]
        scan.visited.distances[destination] = unsorted.distances[index]


@inlined
def _append_stages(
    scan: RowScan, group: int, stage_count: int, outer_radius: float
) -> tuple[int, int]:
    """Extend the visited points to `outer_radius`. Return the new `stage_count` and the work."""
    ends, radii = scan.stages
    start, inner_radius = np.int64(ends[stage_count - 1]), radii[stage_count - 1]
    point_count, leaf_count = _run_range_query(scan, group, inner_radius, outer_radius)
    _sort_by_distance(scan, point_count, start, outer_radius)
    for bin_index in range(BIN_COUNT):
        stop = np.int64(scan.bin_ends[bin_index])
        if stop - start >= _MIN_STAGE_SIZE + start // 2 or bin_index == BIN_COUNT - 1:
            ends[stage_count] = stop
            radii[stage_count] = outer_radius * np.float32((bin_index + 1) / BIN_COUNT)
            start, stage_count = stop, stage_count + 1
    return stage_count, point_count + _WORK_PER_LEAF * leaf_count


@inlined
def _choose_next_radius(
    scan: RowScan, covered_radius: float, required_radius: float, growth: float
) -> float:
    """Return the radius of the range query that follows `covered_radius`, which is -1 at first."""
    if covered_radius < 0:
        return max(scan.typical_radius[0] * growth, _MIN_RADIUS)
    # The required radius may still shrink, so approach it in steps, but with a minimum step for
    # the benefit of later blocks.
    radius = min(required_radius, covered_radius * growth * growth)
    radius = max(covered_radius * np.float32(scan.growth_factor), radius)
    return min(radius, MAX_DISTANCE * MAX_TIE_RATIO)


@inlined
def _update_typical_radius(scan: RowScan, required_radius: float) -> None:
    """Add a query's `required_radius` to the moving average."""
    radius = scan.typical_radius[0]
    radius += (min(required_radius, _MAX_RADIUS_RATIO * radius) - radius) / _RADIUS_WINDOW
    scan.typical_radius[0] = radius if radius > _MIN_RADIUS else required_radius


@inlined
def _search_block(
    scan: RowScan, block: int, query_point: int, group: int, stage_count: int
) -> tuple[int, int, int, float]:
    """Find the candidates of the 16 extensions in `block`, adding stages as needed.

    Returns the new `stage_count`, the number of candidates, the work and the largest radius.
    """
    values, stages, candidates = scan.extensions.values, scan.stages, scan.candidates
    query_values = load(values, (block, query_point))
    weights, caps = load(scan.extensions.weights, block), load(scan.extensions.caps, block)
    radii = reset_radii(candidates)
    max_radius, growth = reduce_max(radii), np.float32(scan.growth_factor)
    count, stage, work = np.uint64(0), 0, 0
    while max_radius > stages.radii[stage]:
        if stage + 1 == stage_count:
            outer_radius = _choose_next_radius(scan, stages.radii[stage], max_radius, growth)
            stage_count, traversal_work = _append_stages(scan, group, stage_count, outer_radius)
            work += traversal_work
            growth *= growth
        start = count
        for index in range(stages.ends[stage], stages.ends[stage + 1]):
            point = scan.visited.points[index]
            gaps = load(values, (block, point)) - query_values
            distances = add_distance_term(scan.visited.distances[index], gaps, weights, caps)
            count = append_candidate(candidates, count, point, distances, radii)
        radii = update_radii(candidates, start, count)
        max_radius = reduce_max(radii)
        stage += 1
    return stage_count, count, work + np.int64(stages.ends[stage]), max_radius


@kernel
def add_losses(
    scan: RowScan,
    rows: RowData,
    queries: NDArray,
    k: int,
    sums: NDArray,
    totals: NDArray,
    max_work: int,
) -> tuple[int, int]:
    """Add the losses of the rows in `queries` to ``totals[batch, block, lane]``.

    Stops early once the work exceeds `max_work`. Returns the number of queries done, and the work.
    """
    previous_row, work, done_count = NO_ROW, np.int64(0), np.int64(0)
    while done_count < len(queries) and work <= max_work:
        row = np.int64(queries[done_count])
        exclude_group(scan.points, rows, row, previous_row)
        point, group = np.int64(scan.points.point_of_row[row]), get_group(rows, row)
        set_query(scan.tree, scan.traversal, point)
        for moment in range(sums.shape[1]):
            store(sums, (QUERY, moment), rows.moments[row, moment])
        stage_count, required_radius = np.int64(1), np.float32(0)
        for block in range(totals.shape[1]):
            stage_count, count, block_work, radius = _search_block(
                scan, block, point, group, stage_count
            )
            work += block_work
            required_radius = max(required_radius, radius)
            sum_neighbor_moments(scan.candidates, count, scan.points.moments, sums)
            losses = round_losses(rows, compute_losses(sums, k) * rows.weights[row])
            total_index = (rows.batches[row], block)
            store(totals, total_index, load(totals, total_index) + losses)
        _update_typical_radius(scan, required_radius)
        previous_row = row
        done_count += 1
    exclude_group(scan.points, rows, NO_ROW, previous_row)
    return done_count, work
