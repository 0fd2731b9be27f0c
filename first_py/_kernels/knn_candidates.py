"""The neighbor candidates of 16 searches at once, one search per lane.

A search appends every point that is within the current radius in some lane. The k-th distances
are updated from those candidates, and a second pass over them sums the neighbors, ties included.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.jit import inlined
from first_py._kernels.kd_tree import MAX_DISTANCE
from first_py._kernels.losses import (
    CLOSER,
    COUNT,
    MAX_TIE_RATIO,
    MIN_TIE_RATIO,
    TIED,
    clear_bucket,
    has_excess_neighbors,
    subtract_tied_rows,
)
from first_py._kernels.simd import (
    load,
    maximum,
    minimum,
    store,
    to_bitmask,
    to_float32,
    to_float64,
    where,
)


class Candidates(NamedTuple):
    """A superset of the neighbors of every lane.

    Attributes
    ----------
    points
        Shape (capacity,).
    distances
        Shape (capacity, 16).
    top_distances
        Shape (k, 16): the k smallest distances of each lane, in increasing order.
    """

    points: NDArray[np.uint32]
    distances: NDArray[np.float32]
    top_distances: NDArray[np.float32]


@inlined
def reset_radii(candidates: Candidates) -> Any:
    """Reset the top distances of `candidates` for a new search, and return its initial radii."""
    for rank in range(len(candidates.top_distances)):
        store(candidates.top_distances, rank, MAX_DISTANCE)
    return to_float32(MAX_DISTANCE)


@inlined
def append_candidate(
    candidates: Candidates, count: int, point: int, distances: Any, radii: Any
) -> int:
    """Append `point` if any of its `distances` is within `radii`, and return the new `count`.

    It writes unconditionally, to avoid a branch.
    """
    candidates.points[count] = point
    store(candidates.distances, count, distances)
    return count + np.uint64(to_bitmask(distances <= radii) != 0)


@inlined
def insert_distances(top_distances: NDArray, first: Any, second: Any) -> None:
    """Insert the vectors `first` and `second` into the sorted ``top_distances[rank, lane]``.

    Inserting two at a time halves the loads and stores.
    """
    for rank in range(len(top_distances)):
        current = load(top_distances, rank)
        current, first = minimum(current, first), maximum(current, first)
        current, second = minimum(current, second), maximum(current, second)
        store(top_distances, rank, current)


@inlined
def update_radii(candidates: Candidates, start: int, stop: int) -> Any:
    """Insert the candidates from `start` to `stop` into the top distances; return the new radii."""
    distances, top_distances = candidates.distances, candidates.top_distances
    store(distances, stop, MAX_DISTANCE)  # Pads an odd count.
    for index in range(np.int64(start), np.int64(stop), 2):
        insert_distances(top_distances, load(distances, index), load(distances, index + 1))
    return load(top_distances, len(top_distances) - 1) * MAX_TIE_RATIO


@inlined
def _sum_moments_in_range(
    candidates: Candidates,
    count: int,
    low: Any,
    high: Any,
    moments: NDArray,
    sums: NDArray,
    bucket: int,
) -> None:
    """Set ``sums[bucket]`` to the moments of the candidates at distances from `low` to `high`."""
    # Each pass sums the row count and two other moments, so one output needs a single pass.
    for first in range(COUNT + 1, sums.shape[1], 2):
        second = min(first + 1, sums.shape[1] - 1)
        row_count = first_sum = second_sum = to_float64(0.0)
        for index in range(count):
            distances, point = load(candidates.distances, index), candidates.points[index]
            is_above_low = where(low <= distances, to_float32(1.0), 0.0)
            is_in_range = to_float64(where(distances <= high, is_above_low, 0.0))
            row_count += is_in_range * moments[point, COUNT]
            first_sum += is_in_range * moments[point, np.uint64(first)]
            second_sum += is_in_range * moments[point, np.uint64(second)]
        store(sums, (bucket, COUNT), row_count)
        store(sums, (bucket, first), first_sum)
        store(sums, (bucket, second), second_sum)


@inlined
def sum_neighbor_moments(
    candidates: Candidates, count: int, moments: NDArray, sums: NDArray
) -> None:
    """Fill the `CLOSER` and `TIED` buckets from `count` candidates and ``moments[point]``."""
    k = len(candidates.top_distances)
    kth_distances = load(candidates.top_distances, k - 1)
    low, high = to_float32(0.0), kth_distances * MAX_TIE_RATIO
    kept_count = np.uint64(0)
    for index in range(count):
        point, distances = candidates.points[index], load(candidates.distances, index)
        kept_count = append_candidate(candidates, kept_count, point, distances, high)
    for bucket in range(CLOSER, TIED + 1):  # A loop, so that the summation is inlined only once.
        _sum_moments_in_range(candidates, kept_count, low, high, moments, sums, bucket)
        if bucket == TIED:
            subtract_tied_rows(sums)
        elif not has_excess_neighbors(sums, k):
            clear_bucket(sums, np.int64(TIED))
            break
        low = kth_distances * MIN_TIE_RATIO
