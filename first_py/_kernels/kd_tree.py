"""A k-d tree with 16 points in each leaf and 16 children under each node.

One vector operation computes the distances to all points of a leaf, or to all boxes of a node.
The layout is implicit: leaf i holds points 16i to 16i + 15, and likewise for nodes and children.
In all kNN kernels, distances and radii are squared.

Indices are cast to unsigned types in hot loops, which removes Numba's check for negative ones.
Literals are wrapped in `np.int64` or `np.bool_` so that each callee compiles only once.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from first_py._kernels.jit import inlined, kernel
from first_py._kernels.simd import (
    VECTOR_WIDTH,
    load,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    store,
    to_bitmask,
    to_float32,
    where,
)

# The initial search radius. It exceeds every real distance, but not the infinity that marks a
# child as absent or visited.
MAX_DISTANCE = np.float32(1e38)
_INFINITY = np.float32(np.inf)
# The points that estimate the spread of each column before a split.
_SPREAD_SAMPLE_SIZE = 32
# A kernel cannot be interrupted, so the build returns to Python after partitioning this many.
_POINTS_PER_CALL = 5_000_000


class KDTree(NamedTuple):
    """Points, their bounding boxes and the metric.

    Attributes
    ----------
    leaves
        Shape (leaves, columns, 16): the coordinates of the points.
    boxes
        Shape (nodes, columns, 2, 16): the lower and upper bounds of each node's children.
    level_starts, child_counts
        For each level, its first node and the total number of its children. Level 0 holds the
        parents of the leaves.
    weights, caps
        Shape (columns,). A column adds ``min(weight * gap**2, cap)`` to a distance.
    child_groups
        Shape (nodes, 16): the group that all rows of a child belong to, or else -1. Empty if the
        table has no groups.
    """

    leaves: NDArray[np.float32]
    boxes: NDArray[np.float32]
    level_starts: NDArray[np.int64]
    child_counts: NDArray[np.int64]
    weights: NDArray[np.float32]
    caps: NDArray[np.float32]
    child_groups: NDArray[np.float32]


class Traversal(NamedTuple):
    """The state of a depth-first traversal.

    Attributes
    ----------
    query
        Shape (columns,).
    nodes
        Shape (levels,): the current node at each level.
    distances
        Shape (levels, 16): from the query to the unvisited children of those nodes.
    """

    query: NDArray[np.float32]
    nodes: NDArray[np.int64]
    distances: NDArray[np.float32]


@inlined
def _find_split_column(
    coordinates: NDArray, order: NDArray, start: int, stop: int, tree: KDTree
) -> int:
    """Return the column with the largest spread in a sample of the points ``order[start:stop]``."""
    stride = max((stop - start) // _SPREAD_SAMPLE_SIZE, 1)
    best_column, max_spread = 0, np.float32(-1)
    for column in range(len(coordinates)):
        spread = np.float32(0)
        previous = coordinates[column, order[stop - 1]]
        for index in range(start, stop, stride):
            value = coordinates[column, np.uint32(order[np.uint64(index)])]
            gap = value - previous
            previous = value
            term = gap * gap * tree.weights[column]
            spread += term if term < tree.caps[column] else tree.caps[column]
        if spread > max_spread:
            best_column, max_spread = column, spread
    return best_column


@inlined
def _partition_keys(keys: NDArray, start: int, stop: int, split: int) -> None:
    """Quickselect: move the smallest of the distinct ``keys[start:stop]`` before index `split`."""
    while start < split < stop:
        first, middle, last = start, (start + stop) // 2, stop - 1
        low, high = min(keys[first], keys[middle]), max(keys[first], keys[middle])
        pivot = max(low, min(high, keys[last]))
        if stop - start == 2:
            pivot = low
        boundary = np.uint64(start)
        for index in range(np.uint64(start), np.uint64(stop)):  # A branchless Lomuto partition.
            key = keys[index]
            keys[index] = keys[boundary]
            keys[boundary] = key
            boundary += np.uint64(key <= pivot)
        if np.int64(boundary) <= split:
            start = np.int64(boundary)
        else:
            stop = np.int64(boundary)


@inlined
def _find_split_index(start: int, stop: int) -> int:
    """Return the index nearest the middle of `start` and `stop` that follows only full subtrees."""
    capacity = VECTOR_WIDTH
    while capacity * VECTOR_WIDTH < stop - start:
        capacity *= VECTOR_WIDTH
    return start + max((stop - start + capacity) // (2 * capacity), 1) * capacity


@kernel
def partition_points(
    coordinates: NDArray,
    coordinate_bits: NDArray,
    tree: KDTree,
    order: NDArray,
    keys: NDArray,
    stack: NDArray,
    start: int,
    depth: int,
) -> tuple[int, int]:
    """Permute the point indices in `order` into tree order, by recursive median splits.

    `coordinates` has shape (columns, points), `coordinate_bits` is its int32 view, and `keys` is a
    scratch buffer. The ranges still to split run from `start` to each end in ``stack[:depth]``.
    Returns the new `start` and `depth` after a bounded amount of work; a depth of 0 means done.
    """
    work = 0
    while depth > 0 and work < _POINTS_PER_CALL:
        stop = stack[depth - 1]
        if stop - start <= VECTOR_WIDTH:
            start, depth = stop, depth - 1
            continue
        stack[depth] = split = _find_split_index(start, stop)
        depth += 1
        column = _find_split_column(coordinates, order, start, stop, tree)
        column_bits = coordinate_bits[np.uint64(column)]
        for index in range(np.uint64(start), np.uint64(stop)):
            # Floats sort as their bits do, once the magnitudes of negative ones are inverted.
            value = np.int64(column_bits[np.uint32(order[index])])
            keys[index] = (value ^ ((value >> 63) & 0x7FFFFFFF)) << 32 | order[index]
        _partition_keys(keys, start, stop, split)
        for index in range(np.uint64(start), np.uint64(stop)):
            order[index] = keys[index]  # The low 32 bits are the point.
        work += stop - start
    return start, depth


@kernel
def fill_tree(coordinates: NDArray, order: NDArray, tree: KDTree) -> None:
    """Copy ``coordinates[:, order]`` into the leaves of `tree`, and compute its bounding boxes."""
    leaves, boxes = tree.leaves, tree.boxes
    for column in range(len(coordinates)):
        for node in range(len(boxes)):
            store(boxes, (node, column, 0), _INFINITY)
            store(boxes, (node, column, 1), -_INFINITY)
        for leaf in range(len(leaves)):
            for lane in range(VECTOR_WIDTH):  # The last point is repeated to pad its leaf.
                point = np.uint32(order[np.uint64(min(leaf * VECTOR_WIDTH + lane, len(order) - 1))])
                leaves[leaf, column, lane] = coordinates[column, point]
        for level in range(len(tree.level_starts)):
            for child in range(tree.child_counts[level]):
                if level == 0:
                    low = high = load(leaves, (child, column))
                else:
                    child_node = tree.level_starts[level - 1] + child
                    low = load(boxes, (child_node, column, 0))
                    high = load(boxes, (child_node, column, 1))
                node = tree.level_starts[level] + child // VECTOR_WIDTH
                boxes[node, column, 0, child % VECTOR_WIDTH] = reduce_min(low)
                boxes[node, column, 1, child % VECTOR_WIDTH] = reduce_max(high)


@inlined
def add_distance_term(distances: Any, gaps: Any, weight: Any, cap: Any) -> Any:
    """Add to `distances` the term of a column with these `gaps`, `weight` and `cap`.

    Every float32 distance that decides a neighbor is rounded as it is here, so that the choice
    among the tree algorithms cannot make or break a tie.
    """
    return distances + minimum(gaps * gaps * weight, cap)


@inlined
def set_query(tree: KDTree, traversal: Traversal, point: int) -> None:
    """Copy the coordinates of `point` into ``traversal.query``."""
    for column in range(len(traversal.query)):
        traversal.query[column] = tree.leaves[point // VECTOR_WIDTH, column, point % VECTOR_WIDTH]


@inlined
def compute_leaf_distances(tree: KDTree, traversal: Traversal, leaf: int) -> Any:
    """Return the distances from the query to the 16 points of `leaf`."""
    distances = to_float32(0.0)
    for column in range(len(traversal.query)):
        gaps = load(tree.leaves, (leaf, column)) - traversal.query[column]
        distances = add_distance_term(distances, gaps, tree.weights[column], tree.caps[column])
    return distances


@inlined
def compute_box_gaps(tree: KDTree, node: int, column: int, value: float) -> Any:
    """Return how far `value` lies outside the bounds, in `column`, of each child of `node`."""
    low, high = load(tree.boxes, (node, column, 0)), load(tree.boxes, (node, column, 1))
    return minimum(maximum(low, value), high) - value


@inlined
def push_node(tree: KDTree, traversal: Traversal, level: int, node: int, distances: Any) -> None:
    """Make `node`, counted within `level`, current there, with `distances` to its children."""
    store(traversal.distances, level, distances)
    traversal.nodes[level] = node
    child_count = min(tree.child_counts[level] - node * VECTOR_WIDTH, VECTOR_WIDTH)
    for lane in range(child_count, VECTOR_WIDTH):
        traversal.distances[level, lane] = _INFINITY


@inlined
def pop_child(traversal: Traversal, level: int, radius: float, nearest_first: bool) -> int:
    """Return an unvisited child within `radius` of the current node at `level`, or else -1.

    `nearest_first` costs a reduction, which is worthwhile while `radius` is still shrinking.
    """
    distances = load(traversal.distances, level)
    in_range = to_bitmask(distances <= radius)
    if in_range == 0:
        return -1
    eligible = to_bitmask(distances <= reduce_min(distances)) if nearest_first else in_range
    lane = trailing_zeros(eligible)
    traversal.distances[level, lane] = _INFINITY
    return traversal.nodes[level] * VECTOR_WIDTH + lane


@inlined
def find_next_leaf(
    tree: KDTree, traversal: Traversal, level: int, radius: float, group: int, nearest_first: bool
) -> int:
    """Return the next leaf within `radius` of the query, or -1 at the end of the traversal.

    `level` is the number of levels to start a traversal, and 0 to continue one. Subtrees that hold
    only rows of the query's `group` are skipped.
    """
    child = 0 if level > 0 else pop_child(traversal, level, radius, nearest_first)
    while child < 0 or level > 0:
        level += 1 if child < 0 else -1
        if level == len(tree.level_starts):
            return -1
        if child >= 0:
            node = tree.level_starts[level] + child
            distances = to_float32(0.0)
            for column in range(len(traversal.query)):
                gaps = compute_box_gaps(tree, node, column, traversal.query[column])
                distances = add_distance_term(
                    distances, gaps, tree.weights[column], tree.caps[column]
                )
            if len(tree.child_groups) > 0:
                gaps = load(tree.child_groups, node) - group
                distances = where(gaps * gaps > 0.0, distances, _INFINITY)
            push_node(tree, traversal, level, child, distances)
        child = pop_child(traversal, level, radius, nearest_first)
    return child
