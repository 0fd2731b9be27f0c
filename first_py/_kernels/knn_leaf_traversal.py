"""One tree traversal shared by the 16 queries of a leaf, which lists the points that any needs.

The queries need nearly the same nodes, but each needs few of a node's leaves. So the work of a node
is listed as pairs of a query and a leaf, and done in one loop with no branch to mispredict.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from first_py._kernels.jit import inlined
from first_py._kernels.kd_tree import (
    MAX_DISTANCE,
    KDTree,
    Traversal,
    add_distance_term,
    compute_box_gaps,
    pop_child,
    push_node,
)
from first_py._kernels.knn_candidates import Candidates
from first_py._kernels.losses import add_margin
from first_py._kernels.simd import (
    VECTOR_WIDTH,
    load,
    maximum,
    minimum,
    multiply_add,
    reduce_max,
    store,
    to_bitmask,
    to_float32,
    where,
)

# Distance loops are unrolled this many times, so that their dependency chains overlap.
UNROLL_FACTOR = 4
POINTS_PER_NODE = VECTOR_WIDTH * VECTOR_WIDTH
# The distance assigned to a point that must not be a neighbor.
EXCLUDED_DISTANCE = np.float32(2 * MAX_DISTANCE)

_ALL_LANES = 2**VECTOR_WIDTH - 1
# Lookup tables: for each byte, the indices of its set bits (then padding), and their number.
_BYTE_BITS = np.arange(256)[:, None] >> np.arange(VECTOR_WIDTH) & 1
_SET_BIT_INDICES = np.argsort(1 - _BYTE_BITS, kind="stable").astype(np.uint8)
_SET_BIT_COUNTS = _BYTE_BITS.sum(axis=1).astype(np.uint8)

# A column's weight, its cap, and whether it is ordered, in which case the cap has no effect.
ColumnMetric = tuple[float, float, bool]


class LeafTraversal(NamedTuple):
    """A tree with one point per row, and the scratch buffers of a shared traversal.

    Attributes
    ----------
    tree, order
        Point i of the tree is row ``order[i]``.
    groups
        The group of each point, padded to whole leaves. Empty if the table has no groups.
    stack
        The current node at each level.
    radii
        Shape (16,): the search radius of each query.
    point_masks
        Shape (16,): for each leaf of the current node, a bit for each point in range.
    lane_pairs
        A list of two lane indices per byte: a query and a leaf, or a leaf and one of its points.
    initial_leaf_count
        A power of two. All points of this many sibling leaves give the initial radii.
    """

    tree: KDTree
    order: NDArray[np.int32]
    groups: NDArray[np.int32]
    stack: Traversal
    radii: NDArray[np.float32]
    point_masks: NDArray[np.int64]
    lane_pairs: NDArray[np.uint8]
    initial_leaf_count: int


@inlined
def add_approximate_term(distances: Any, gaps: Any, metric: ColumnMetric) -> Any:
    """Like `add_distance_term`, but with a fused multiply-add, which rounds differently.

    The result may be compared only with a radius from `add_margin`.
    """
    weight, cap, is_ordered = metric
    if is_ordered:
        return multiply_add(gaps * weight, gaps, distances)
    return add_distance_term(distances, gaps, weight, cap)


@inlined
def _get_metric(tree: KDTree, column: int) -> ColumnMetric:
    """Return the metric of `column`. The cap of an unordered column equals its weight."""
    return tree.weights[column], tree.caps[column], tree.caps[column] != tree.weights[column]


@inlined
def _make_prefix_mask(lane_count: int) -> int:
    """Return the bitmask of the first `lane_count` lanes, or of all 16."""
    return (1 << lane_count) - 1 if lane_count < VECTOR_WIDTH else _ALL_LANES


@inlined
def append_lane_pairs(lane_pairs: NDArray, count: int, first_lane: int, second_mask: int) -> int:
    """Append a pair of `first_lane` and each lane in `second_mask`; return the new `count`."""
    low_byte, high_byte = np.uint8(second_mask), np.uint8(second_mask >> 8)
    store(lane_pairs, count, load(_SET_BIT_INDICES, low_byte) | first_lane * VECTOR_WIDTH)
    count += _SET_BIT_COUNTS[low_byte]
    store(lane_pairs, count, load(_SET_BIT_INDICES, high_byte) | first_lane * VECTOR_WIDTH + 8)
    return count + _SET_BIT_COUNTS[high_byte]


@inlined
def split_index(index: int) -> tuple[int, int]:
    """Return ``divmod(index, 16)``, unsigned: the two lanes of a pair, or a vector and its lane."""
    return np.uint64(index >> 4), np.uint64(index & 15)


@inlined
def _descend_to_node(traversal: LeafTraversal, query_leaf: int, level: int, node: int) -> None:
    """Push `node` of `level`, with the distances from the box of `query_leaf` to its children."""
    tree, distances = traversal.tree, to_float32(0.0)
    box = tree.level_starts[level] + node
    parent, lane = split_index(query_leaf)
    for column in range(len(tree.weights)):
        gaps_below = load(tree.boxes, (box, column, 0)) - tree.boxes[parent, column, 1, lane]
        gaps_above = tree.boxes[parent, column, 0, lane] - load(tree.boxes, (box, column, 1))
        gaps = maximum(maximum(gaps_below, gaps_above), 0.0)
        distances = add_approximate_term(distances, gaps, _get_metric(tree, column))
    push_node(tree, traversal.stack, level, node, distances)


@inlined
def _find_queries_in_range(
    traversal: LeafTraversal, query_leaf: int, level: int, child: int
) -> int:
    """Return the bitmask of the queries whose radius reaches the box of `child` at `level`."""
    tree, distances = traversal.tree, to_float32(0.0)
    box, lane = split_index(tree.level_starts[level] * VECTOR_WIDTH + child)
    for column in range(len(tree.weights)):
        queries = load(tree.leaves, (query_leaf, column))
        low, high = tree.boxes[box, column, 0, lane], tree.boxes[box, column, 1, lane]
        gaps = queries - minimum(maximum(queries, low), high)
        distances = add_approximate_term(distances, gaps, _get_metric(tree, column))
    return to_bitmask(distances <= load(traversal.radii, 0))


@inlined
def _list_query_leaf_pairs(
    traversal: LeafTraversal, query_leaf: int, node: int, query_mask: int
) -> int:
    """Pair each query in `query_mask` with the leaves of `node` in its range; return the count."""
    tree, pair_count = traversal.tree, np.int64(0)
    unvisited_mask = _make_prefix_mask(len(tree.leaves) - node * VECTOR_WIDTH)
    if node == query_leaf >> 4:
        first_initial_lane = query_leaf & 15 & -traversal.initial_leaf_count
        unvisited_mask &= ~(_make_prefix_mask(traversal.initial_leaf_count) << first_initial_lane)
    while query_mask:
        query = np.uint64(trailing_zeros(query_mask))
        query_mask &= query_mask - 1
        distances = to_float32(0.0)
        for column in range(len(tree.weights)):
            value = tree.leaves[np.uint64(query_leaf), column, query]
            gaps = compute_box_gaps(tree, node, column, value)
            distances = add_approximate_term(distances, gaps, _get_metric(tree, column))
        leaf_mask = to_bitmask(distances <= traversal.radii[query]) & unvisited_mask
        pair_count = append_lane_pairs(traversal.lane_pairs, pair_count, np.int64(query), leaf_mask)
    return pair_count


@inlined
def _list_points_in_range(
    traversal: LeafTraversal, query_leaf: int, node: int, pair_count: int
) -> int:
    """Replace `pair_count` query-leaf pairs by the points of `node` in range; return the count."""
    tree, lane_pairs, point_masks = traversal.tree, traversal.lane_pairs, traversal.point_masks
    queries = tree.leaves[np.uint64(query_leaf)]
    leaves = tree.leaves[np.uint64(node * VECTOR_WIDTH) :]
    store(point_masks, 0, 0)
    store(lane_pairs, pair_count, lane_pairs[0])  # Pads the list for the unrolled loop.
    for index in range(0, pair_count, UNROLL_FACTOR):
        pairs = lane_pairs[np.uint64(index) :]
        query_a, leaf_a = split_index(pairs[0])
        query_b, leaf_b = split_index(pairs[1])
        query_c, leaf_c = split_index(pairs[2])
        query_d, leaf_d = split_index(pairs[3])
        a = b = c = d = to_float32(0.0)
        for column in range(len(tree.weights)):
            metric, values = _get_metric(tree, column), queries[column]
            a = add_approximate_term(a, load(leaves, (leaf_a, column)) - values[query_a], metric)
            b = add_approximate_term(b, load(leaves, (leaf_b, column)) - values[query_b], metric)
            c = add_approximate_term(c, load(leaves, (leaf_c, column)) - values[query_c], metric)
            d = add_approximate_term(d, load(leaves, (leaf_d, column)) - values[query_d], metric)
        point_masks[leaf_a] |= to_bitmask(a <= traversal.radii[query_a])
        point_masks[leaf_b] |= to_bitmask(b <= traversal.radii[query_b])
        point_masks[leaf_c] |= to_bitmask(c <= traversal.radii[query_c])
        point_masks[leaf_d] |= to_bitmask(d <= traversal.radii[query_d])

    point_count, leaf_mask = np.int64(0), to_bitmask(load(point_masks, 0) != 0)
    while leaf_mask:
        leaf = trailing_zeros(leaf_mask)
        leaf_mask &= leaf_mask - 1
        first_point = (node * VECTOR_WIDTH + leaf) * VECTOR_WIDTH
        point_mask = point_masks[leaf] & _make_prefix_mask(len(traversal.order) - first_point)
        point_count = append_lane_pairs(lane_pairs, point_count, leaf, point_mask)
    return point_count


@inlined
def start_traversal(traversal: LeafTraversal, query_leaf: int) -> tuple[int, int]:
    """List the points of `query_leaf`, then of its siblings. Return their node and their count."""
    point_count = np.int64(0)
    for sibling in range(traversal.initial_leaf_count):
        leaf = query_leaf ^ sibling
        if leaf < len(traversal.tree.leaves):
            point_mask = _make_prefix_mask(len(traversal.order) - leaf * VECTOR_WIDTH)
            point_count = append_lane_pairs(
                traversal.lane_pairs, point_count, leaf & 15, point_mask
            )
    return query_leaf >> 4, point_count


@inlined
def advance_traversal(
    traversal: LeafTraversal, query_leaf: int, is_first_call: bool, radii: Any
) -> tuple[int, int]:
    """List the points within `radii` in the next node that has any.

    Returns the node and the number of points, which is 0 at the end of the traversal.
    """
    radii = add_margin(radii)
    store(traversal.radii, 0, radii)
    max_radius = reduce_max(radii)
    level_count = len(traversal.tree.level_starts)
    level = level_count if is_first_call else np.int64(1)
    query_mask = np.int64(_ALL_LANES * is_first_call)  # The queries that need `node`.
    node, point_count = np.int64(0), np.int64(0)
    while point_count == 0 and (query_mask > 0 or level < level_count):
        if query_mask == 0:
            node = pop_child(traversal.stack, level, max_radius, np.bool_(True))
            if node < 0:
                level += 1
            else:
                query_mask = _find_queries_in_range(traversal, query_leaf, level, node)
        elif level > 1:
            level, query_mask = level - 1, np.int64(0)
            _descend_to_node(traversal, query_leaf, level, node)
        else:
            pair_count = _list_query_leaf_pairs(traversal, query_leaf, node, query_mask)
            point_count = _list_points_in_range(traversal, query_leaf, node, pair_count)
            query_mask = np.int64(0)
    return node, point_count


@inlined
def append_listed_points(
    traversal: LeafTraversal,
    query_leaf: int,
    node: int,
    point_count: int,
    candidates: Candidates,
    start: int,
) -> None:
    """Write the listed points of `node`, and their exact distances, to `candidates` at `start`."""
    tree, lane_pairs = traversal.tree, traversal.lane_pairs
    leaves = tree.leaves[np.uint64(node * VECTOR_WIDTH) :]
    store(lane_pairs, point_count, lane_pairs[0])  # Pads the list for the unrolled loop.
    for index in range(0, point_count, UNROLL_FACTOR):
        pairs = lane_pairs[np.uint64(index) :]
        leaf_a, lane_a = split_index(pairs[0])
        leaf_b, lane_b = split_index(pairs[1])
        leaf_c, lane_c = split_index(pairs[2])
        leaf_d, lane_d = split_index(pairs[3])
        a = b = c = d = to_float32(0.0)
        for column in range(len(tree.weights)):
            queries = load(tree.leaves, (query_leaf, column))
            weight, cap = tree.weights[column], tree.caps[column]
            a = add_distance_term(a, queries - leaves[leaf_a, column, lane_a], weight, cap)
            b = add_distance_term(b, queries - leaves[leaf_b, column, lane_b], weight, cap)
            c = add_distance_term(c, queries - leaves[leaf_c, column, lane_c], weight, cap)
            d = add_distance_term(d, queries - leaves[leaf_d, column, lane_d], weight, cap)
        store(candidates.distances, start + index, a)
        store(candidates.distances, start + index + 1, b)
        store(candidates.distances, start + index + 2, c)
        store(candidates.distances, start + index + 3, d)
        for offset in range(UNROLL_FACTOR):
            point = node * POINTS_PER_NODE + pairs[offset]
            candidates.points[np.uint64(start + index + offset)] = point
    _exclude_query_groups(traversal, query_leaf, candidates, start, start + point_count)


@inlined
def _exclude_query_groups(
    traversal: LeafTraversal, query_leaf: int, candidates: Candidates, start: int, stop: int
) -> None:
    """Give `EXCLUDED_DISTANCE` to the candidates from `start` to `stop` in each query's group."""
    if len(traversal.groups) > 0:
        for index in range(start, stop):
            group = traversal.groups[candidates.points[np.uint64(index)]]
            is_other_group = load(traversal.groups, query_leaf * VECTOR_WIDTH) != group
            floor = where(is_other_group, to_float32(0.0), EXCLUDED_DISTANCE)
            store(candidates.distances, index, maximum(load(candidates.distances, index), floor))
    elif start == 0:  # The first candidates are the queries themselves.
        for lane in range(min(len(traversal.order) - query_leaf * VECTOR_WIDTH, VECTOR_WIDTH)):
            candidates.distances[lane, lane] = EXCLUDED_DISTANCE
