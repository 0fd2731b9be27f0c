"""Leaf scan: the nearest neighbors in a base subset plus each of many extension columns.

One traversal of the base's tree lists the points that the 16 rows of a leaf may need with any
extension, and their distances in the base. Each extension adds its own term, and ranks only the
minimum of each quad of 4 consecutive points, with the quad's index as a tag in its lowest mantissa
bits. The points of the best quads are then ranked individually. Tags perturb a distance, so if the
k-th and the next distance are close, all distances are recomputed exactly.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.jit import inlined, kernel
from first_py._kernels.kd_tree import MAX_DISTANCE, add_distance_term
from first_py._kernels.knn_candidates import (
    Candidates,
    append_candidate,
    insert_distances,
    reset_radii,
    sum_neighbor_moments,
    update_radii,
)
from first_py._kernels.knn_leaf_traversal import (
    EXCLUDED_DISTANCE,
    ColumnMetric,
    LeafTraversal,
    add_approximate_term,
    advance_traversal,
    append_listed_points,
    split_index,
    start_traversal,
)
from first_py._kernels.knn_row_scan import ExtensionColumns
from first_py._kernels.losses import (
    CLOSER,
    TIED,
    RowData,
    add_margin,
    add_row_losses,
    clear_bucket,
    copy_query_moments,
)
from first_py._kernels.simd import (
    TAG_COUNT,
    VECTOR_WIDTH,
    embed_tag,
    load,
    maximum,
    minimum,
    store,
    to_bitmask,
    to_float32,
)

QUAD_SIZE = 4
# The points of each node are padded to a multiple of this, since quads are inserted in pairs.
PADDING = 2 * QUAD_SIZE
# An extension ranks or skips this many consecutive points together.
CHUNK_SIZE = 32

# Measured costs. The unit of work is one point ranked by one extension.
_WORK_PER_NEIGHBOR = 300
_WORK_PER_VISITED_POINT = 4
_WORK_PER_EXACT_DISTANCE = 3

# An extension's values at all points, its values at the 16 queries, and its metric.
Column = tuple[NDArray, Any, ColumnMetric]


class LeafScan(NamedTuple):
    """The extension columns of a scan, and its scratch buffers.

    Attributes
    ----------
    visited
        The points that the traversal has listed, with their distances in the base.
    candidates
        The buffer of the exact computation.
    chunk_minima
        Shape (chunks, 16): the minimum base distances in each chunk of the latest node.
    query_values
        Shape (extensions, 16).
    top_distances
        Shape (extensions + 1, k + 1, 16): the smallest tagged quad minima of each extension. The
        last entry ranks individual points.
    visited_counts
        Shape (extensions,): the end of the last chunk that each extension has ranked.
    quad_buffer
        Shape (2, 4, 16): the base distances and the extension's values of one quad per lane.
    """

    extensions: ExtensionColumns
    visited: Candidates
    candidates: Candidates
    chunk_minima: NDArray[np.float32]
    query_values: NDArray[np.float32]
    top_distances: NDArray[np.float32]
    visited_counts: NDArray[np.int64]
    quad_buffer: NDArray[np.float32]


@inlined
def _get_column(extensions: ExtensionColumns, query_values: NDArray, extension: int) -> Column:
    block, lane = split_index(extension)
    weight, cap = extensions.weights[block, lane], extensions.caps[block, lane]
    metric = weight, cap, cap != weight
    return extensions.values[block, :, lane], load(query_values, extension), metric


@inlined
def _specialize_column(column: Column, is_ordered: bool) -> Column:
    """Return `column` with a constant `is_ordered`, so that the compiler folds the test of it."""
    values, query_values, (weight, cap, _) = column
    return values, query_values, (weight, cap, is_ordered)


@inlined
def _approximate_distances(visited: Candidates, column: Column, index: int) -> Any:
    """Return the distances to visited point `index`, in the base plus `column`."""
    values, query_values, metric = column
    gaps = query_values - values[visited.points[np.uint64(index)]]
    return add_approximate_term(load(visited.distances, index), gaps, metric)


@inlined
def _compute_quad_minimum(visited: Candidates, column: Column, start: int) -> Any:
    """Return the minimum distances of the quad at `start`, tagged with its index."""
    a = _approximate_distances(visited, column, start)
    b = _approximate_distances(visited, column, start + 1)
    c = _approximate_distances(visited, column, start + 2)
    d = _approximate_distances(visited, column, start + 3)
    return embed_tag(minimum(minimum(a, b), minimum(c, d)), start >> 2)


@inlined
def _rank_chunk(
    visited: Candidates, column: Column, start: int, stop: int, top_distances: NDArray
) -> None:
    """Insert the quad minima of the visited points from `start` to `stop` into `top_distances`."""
    for index in range(start, stop, PADDING):
        first = _compute_quad_minimum(visited, column, index)
        second = _compute_quad_minimum(visited, column, index + QUAD_SIZE)
        insert_distances(top_distances, first, second)


@inlined
def _compute_radii(top_distances: NDArray) -> Any:
    """Return the k-th of the k + 1 approximate `top_distances`, with a margin for their error."""
    return add_margin(load(top_distances, len(top_distances) - 2))


@inlined
def _is_unambiguous(top_distances: NDArray) -> bool:
    """Return whether, in every lane, the last of `top_distances` certainly exceeds the k-th."""
    next_distances = load(top_distances, len(top_distances) - 1)
    return to_bitmask(next_distances <= _compute_radii(top_distances)) == 0


@inlined
def _extract_tag(distance: np.float32) -> int:
    return np.uint64(np.float32(distance).view(np.int32) & (TAG_COUNT - 1))


@inlined
def _rank_quads(scan: LeafScan, start: int, stop: int) -> tuple[Any, int]:
    """Rank the visited points from `start` to `stop` for every extension.

    Returns each query's largest radius over the extensions, and the work done.
    """
    visited, max_radii, work = scan.visited, to_float32(0.0), 0
    for chunk, chunk_start in enumerate(range(start, stop, CHUNK_SIZE)):
        minima = to_float32(np.inf)
        for index in range(chunk_start, min(chunk_start + CHUNK_SIZE, stop)):
            minima = minimum(minima, load(visited.distances, index))
        store(scan.chunk_minima, chunk, minima)
    for extension in range(len(scan.query_values)):
        column = _get_column(scan.extensions, scan.query_values, extension)
        _, _, (_, _, is_ordered) = column
        top_distances = scan.top_distances[extension]
        for chunk, chunk_start in enumerate(range(start, stop, CHUNK_SIZE)):
            if to_bitmask(load(scan.chunk_minima, chunk) <= _compute_radii(top_distances)):
                chunk_stop = scan.visited_counts[extension] = min(chunk_start + CHUNK_SIZE, stop)
                if is_ordered:  # Each case compiles to a loop without a branch.
                    ordered = _specialize_column(column, np.bool_(True))
                    _rank_chunk(visited, ordered, chunk_start, chunk_stop, top_distances)
                else:
                    unordered = _specialize_column(column, np.bool_(False))
                    _rank_chunk(visited, unordered, chunk_start, chunk_stop, top_distances)
                work += chunk_stop - chunk_start
        max_radii = maximum(max_radii, _compute_radii(top_distances))
    return max_radii, work


@inlined
def _reset_scan(scan: LeafScan, query_leaf: int) -> None:
    """Load every extension's values at the rows of `query_leaf`, and reset its top distances."""
    for extension in range(len(scan.query_values)):
        values = _get_column(scan.extensions, scan.query_values, extension)[0]
        for lane in range(VECTOR_WIDTH):
            point = np.uint64(min(query_leaf * VECTOR_WIDTH + lane, len(values) - 1))
            scan.query_values[extension, lane] = values[point]
        for rank in range(scan.top_distances.shape[1]):
            store(scan.top_distances, (extension, rank), MAX_DISTANCE)


@inlined
def _pad_points(visited: Candidates, count: int) -> int:
    """Append excluded points until `count` is a multiple of `PADDING`, and return the new count."""
    for index in range(count, count + PADDING):
        store(visited.distances, index, EXCLUDED_DISTANCE)
        visited.points[np.uint64(index)] = 0
    return (count + PADDING - 1) & -PADDING


@inlined
def _rank_points(
    visited: Candidates, buffer: NDArray, column: Column, top_quads: NDArray, top_points: NDArray
) -> None:
    """Fill `top_points` from the first k `top_quads`, with tags of ``4 * quad rank + offset``."""
    values, query_values, metric = column
    for rank in range(len(top_points)):
        store(top_points, rank, MAX_DISTANCE)
    for rank in range(len(top_quads) - 1):
        for lane in range(VECTOR_WIDTH):
            quad_start = _extract_tag(top_quads[rank, lane]) * np.uint64(QUAD_SIZE)
            for offset in range(QUAD_SIZE):
                index = quad_start + np.uint64(offset)
                buffer[0, offset, lane] = visited.distances[index, lane]
                buffer[1, offset, lane] = values[visited.points[index]]
        for offset in range(QUAD_SIZE):
            gaps = query_values - load(buffer, (1, offset))
            distances = add_approximate_term(load(buffer, (0, offset)), gaps, metric)
            store(buffer, (0, offset), embed_tag(distances, rank * QUAD_SIZE + offset))
        for offset in range(0, QUAD_SIZE, 2):
            insert_distances(top_points, load(buffer, (0, offset)), load(buffer, (0, offset + 1)))


@inlined
def _try_sum_from_tags(scan: LeafScan, extension: int, moments: NDArray, sums: NDArray) -> bool:
    """Fill `sums` from the best quads of `extension`; return False if they are ambiguous."""
    top_quads, top_points = scan.top_distances[extension], scan.top_distances[-1]
    has_unique_tags = (
        scan.visited_counts[extension] <= TAG_COUNT * QUAD_SIZE
        and len(top_quads) * QUAD_SIZE <= TAG_COUNT
    )
    if not (has_unique_tags and _is_unambiguous(top_quads)):
        return False
    column = _get_column(scan.extensions, scan.query_values, extension)
    _rank_points(scan.visited, scan.quad_buffer, column, top_quads, top_points)
    if not _is_unambiguous(top_points):
        return False
    for bucket in range(CLOSER, TIED + 1):
        clear_bucket(sums, bucket)
    for rank in range(len(top_points) - 1):
        for lane in range(VECTOR_WIDTH):
            tag = _extract_tag(top_points[rank, lane])
            quad_rank, offset = tag >> np.uint64(2), tag & np.uint64(3)
            quad_start = _extract_tag(top_quads[quad_rank, lane]) * np.uint64(QUAD_SIZE)
            point = scan.visited.points[quad_start + offset]
            for moment in range(sums.shape[1]):
                sums[CLOSER, moment, lane] += moments[point, moment]
    return True


@inlined
def _sum_from_exact_distances(
    scan: LeafScan, extension: int, moments: NDArray, sums: NDArray
) -> None:
    """Fill `sums` from the exact distances of all the points that `extension` has ranked."""
    visited, candidates = scan.visited, scan.candidates
    values, query_values, (weight, cap, _) = _get_column(
        scan.extensions, scan.query_values, extension
    )
    radii, count = _compute_radii(scan.top_distances[extension]), np.uint64(0)
    for index in range(scan.visited_counts[extension]):
        point = visited.points[np.uint64(index)]
        gaps = query_values - values[point]
        distances = add_distance_term(load(visited.distances, index), gaps, weight, cap)
        count = append_candidate(candidates, count, point, distances, radii)
    reset_radii(candidates)
    update_radii(candidates, np.int64(0), np.int64(count))
    sum_neighbor_moments(candidates, np.int64(count), moments, sums)


@kernel
def add_losses(
    traversal: LeafTraversal,
    scan: LeafScan,
    leaves: NDArray,
    rows: RowData,
    moments: NDArray,
    sums: NDArray,
    totals: NDArray,
) -> int:
    """Add the losses of the rows of `leaves` to ``totals[extension, batch]``; return the work done.

    `moments` is in tree order.
    """
    k, extension_count, work = len(scan.candidates.top_distances), len(scan.query_values), 0
    for index in range(len(leaves)):
        query_leaf = np.int64(leaves[index])
        _reset_scan(scan, query_leaf)
        stop = np.int64(0)
        node, point_count = start_traversal(traversal, query_leaf)
        while point_count:
            append_listed_points(traversal, query_leaf, node, point_count, scan.visited, stop)
            start, stop = stop, _pad_points(scan.visited, stop + point_count)
            radii, ranking_work = _rank_quads(scan, start, stop)
            node, point_count = advance_traversal(traversal, query_leaf, start == 0, radii)
            work += ranking_work
        work += _WORK_PER_VISITED_POINT * stop

        first_point = query_leaf * VECTOR_WIDTH
        copy_query_moments(moments, first_point, sums)
        for extension in range(extension_count):
            if not _try_sum_from_tags(scan, extension, moments, sums):
                _sum_from_exact_distances(scan, extension, moments, sums)
                work += _WORK_PER_EXACT_DISTANCE * scan.visited_counts[extension]
            add_row_losses(rows, traversal.order, first_point, k, sums, totals[extension])
    return work + _WORK_PER_NEIGHBOR * k * extension_count * len(leaves)
