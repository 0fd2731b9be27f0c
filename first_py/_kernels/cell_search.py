"""Approximate kNN for new rows: find each query's cell, and search only that cell's candidates."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from first_py._kernels.jit import inlined, kernel
from first_py._kernels.kd_tree import MAX_DISTANCE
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

# Candidates are searched two vectors at a time, so their count is a multiple of this.
CANDIDATE_STRIDE = 2 * VECTOR_WIDTH
# The coordinate of a candidate that is only padding. Its squared distance is infinite.
_PADDING_COORDINATE = np.float32(1e30)
# The queries that descend the tree together, so that their loads overlap.
_BLOCK_LENGTH = 256


@kernel
def find_cells(
    queries: NDArray, axes: NDArray, thresholds: NDArray, children: NDArray, nodes: NDArray
) -> None:
    """Move each of `nodes` down to the leaf that contains its row of `queries` (rows, columns).

    A query moves to ``children[node]``, or to the next node if it exceeds ``thresholds[node]`` in
    column ``axes[node]``. A leaf is its own child, and has an infinite threshold.
    """
    for start in range(0, len(nodes), _BLOCK_LENGTH):
        changed_bits = np.uint32(1)
        while changed_bits:
            changed_bits = np.uint32(0)
            for row in range(np.uint64(start), np.uint64(min(start + _BLOCK_LENGTH, len(nodes)))):
                node = nodes[row]
                is_above = queries[row, axes[node]] > thresholds[node]
                nodes[row] = children[node] + np.uint32(is_above)
                changed_bits |= node ^ nodes[row]


@kernel
def sort_by_cell(cells: NDArray, offsets: NDArray, order: NDArray) -> None:
    """Fill `order` with the rows in order of `cells`. `offsets` has each cell's first index."""
    for row in range(len(cells)):
        order[offsets[cells[row]]] = row
        offsets[cells[row]] += 1


@inlined
def _load_candidates(indices: NDArray, points: NDArray, coordinates: NDArray) -> None:
    for lane in range(len(indices)):
        for column in range(points.shape[1]):
            coordinates[column, lane] = (
                points[indices[lane], column] if indices[lane] >= 0 else _PADDING_COORDINATE
            )


@inlined
def _compute_distances(
    query: NDArray, coordinates: NDArray, distances: NDArray, minima: NDArray
) -> None:
    """Fill the squared `distances` to `coordinates`, and their `minima` by index modulo 32."""
    low_minima = high_minima = to_float32(np.inf)
    for start in range(0, len(distances), CANDIDATE_STRIDE):
        low = high = to_float32(0.0)
        for column in range(len(query)):
            low_gaps = load(coordinates, (column, start)) - query[column]
            high_gaps = load(coordinates, (column, start + VECTOR_WIDTH)) - query[column]
            low = multiply_add(low_gaps, low_gaps, low)
            high = multiply_add(high_gaps, high_gaps, high)
        store(distances, start, low)
        store(distances, start + VECTOR_WIDTH, high)
        low_minima, high_minima = minimum(low_minima, low), minimum(high_minima, high)
    store(minima, 0, low_minima)
    store(minima, VECTOR_WIDTH, high_minima)


@inlined
def _select_smallest(values: NDArray, count: int) -> float:
    """Return the largest of the `count` smallest of 32 `values`, without branches."""
    low, high, one = load(values, 0), load(values, VECTOR_WIDTH), to_float32(1.0)
    low_ranks = high_ranks = one
    for index in range(CANDIDATE_STRIDE):
        low_ranks += where(low > values[index], one, 0.0)
        high_ranks += where(high > values[index], one, 0.0)
    low, high = where(low_ranks <= count, low, 0.0), where(high_ranks <= count, high, 0.0)
    return reduce_max(maximum(low, high))


@kernel
def sum_nearest_candidates(
    queries: NDArray,
    cells: NDArray,
    candidates: NDArray,
    points: NDArray,
    moments: NDArray,
    neighbor_count: int,
    bandwidth: float,
    scratch: NDArray,
    sums: NDArray,
) -> None:
    """Add to `sums` the `moments` of each query's nearest candidates, weighted by a Cauchy kernel.

    Those are within the smallest radius that reaches `neighbor_count` of the 32 lanes, which may
    admit a few more. ``candidates[cell]`` has indices into `points`, padded with -1. It is loaded
    once for each run of `cells` into `scratch`, of shape (columns + 2, candidates).
    """
    coordinates, distances, minima = scratch[:-2], scratch[-2], scratch[-1]
    for row in range(len(queries)):
        indices = candidates[cells[row]]
        if row == 0 or cells[row] != cells[row - 1]:
            _load_candidates(indices, points, coordinates)
        _compute_distances(queries[row], coordinates, distances, minima)
        radius = min(_select_smallest(minima, neighbor_count), MAX_DISTANCE)
        for start in range(0, len(distances), CANDIDATE_STRIDE):
            lanes = to_bitmask(load(distances, start) <= radius)
            lanes |= to_bitmask(load(distances, start + VECTOR_WIDTH) <= radius) << VECTOR_WIDTH
            while lanes:
                nearest = np.uint64(start + trailing_zeros(lanes))
                lanes &= lanes - 1
                weight = bandwidth**2 / (bandwidth**2 + distances[nearest])
                for index in range(moments.shape[1]):
                    sums[row, index] += weight * moments[np.uint32(indices[nearest]), index]
