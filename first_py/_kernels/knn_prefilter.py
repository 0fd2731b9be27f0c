"""A bounding-box prefilter: the rows that may be neighbors of a few queries, in one pass.

The rows seen so far give each query a box that contains its neighbors. Each column is binned, and
each bin has a bitmap of the queries whose boxes overlap it. The intersection of the bitmaps of a
row's bins holds the few queries whose distances to that row must be computed.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from first_py._kernels.jit import inlined, kernel
from first_py._kernels.losses import RowData, add_margin
from first_py._kernels.points import is_same_group
from first_py._kernels.simd import VECTOR_WIDTH, load, store, to_bitmask

_BITS_PER_WORD = 64
QUERIES_PER_BLOCK = VECTOR_WIDTH * _BITS_PER_WORD  # Their bits fill one vector.


class Prefilter(NamedTuple):
    """The queries, and the bitmap index of their boxes.

    Attributes
    ----------
    query_rows, query_coordinates
        Shapes (queries,) and (queries, columns), sorted by `sort_column`.
    top_distances
        Shape (queries, k): the k smallest distances so far, in increasing order.
    weights, caps
        Shape (columns,): the metric, as in `KDTree`.
    origins, scales
        Shape (columns,). The bin of a value is ``(value - origin) * scale``, clipped.
    bitmaps
        Shape (blocks, columns, bins + 1, 16). The last bin is padding.
    block_ranges
        Shape (bins, 2): for each bin of `sort_column`, the start and stop of the few blocks that
        have any bit set.
    """

    query_rows: NDArray[np.int64]
    query_coordinates: NDArray[np.float32]
    top_distances: NDArray[np.float32]
    weights: NDArray[np.float32]
    caps: NDArray[np.float32]
    origins: NDArray[np.float32]
    scales: NDArray[np.float32]
    bitmaps: NDArray[np.uint64]
    sort_column: int
    block_ranges: NDArray[np.int64]


@inlined
def _compute_bin(value: float, origin: float, scale: float, last_bin: float) -> int:
    """Return the bin of `value`, from 0 to `last_bin`. It is monotonic even under rounding."""
    scaled = (np.float32(value) - origin) * scale
    scaled = scaled if scaled > 0 else np.float32(0)
    return np.int32(scaled if scaled < last_bin else last_bin)


@kernel
def fill_bitmaps(prefilter: Prefilter) -> None:
    """Fill the zeroed bitmaps and block ranges of `prefilter` from each query's current radius."""
    bitmaps, last_bin = prefilter.bitmaps, np.float32(prefilter.bitmaps.shape[2] - 2)
    for column in range(len(prefilter.weights)):
        origin, scale = prefilter.origins[column], prefilter.scales[column]
        weight, cap = prefilter.weights[column], prefilter.caps[column]
        for query in range(len(prefilter.query_rows)):
            radius = np.float64(add_margin(prefilter.top_distances[query, -1]))
            half_width = np.sqrt(radius / weight) if radius < cap else np.inf
            center = prefilter.query_coordinates[query, column]
            low_bin = _compute_bin(center - half_width, origin, scale, last_bin)
            high_bin = _compute_bin(center + half_width, origin, scale, last_bin)
            # Toggle the query's bit at both ends of its box. The prefix XOR below fills it in.
            words = bitmaps[query // QUERIES_PER_BLOCK, column]
            word = query % QUERIES_PER_BLOCK // _BITS_PER_WORD
            bit = np.uint64(1) << np.uint64(query % _BITS_PER_WORD)
            words[low_bin, word] ^= bit
            words[high_bin + 1, word] ^= bit
        for block in range(len(bitmaps)):
            words = bitmaps[block, column]
            for bin_index in range(1, len(words)):
                store(words, bin_index, load(words, bin_index) ^ load(words, bin_index - 1))
    for block in range(len(bitmaps)):
        for bin_index, block_range in enumerate(prefilter.block_ranges):
            if to_bitmask(load(bitmaps, (block, prefilter.sort_column, bin_index)) != 0):
                if block_range[1] == 0:
                    block_range[0] = block
                block_range[1] = block + 1


@inlined
def _try_insert_row(prefilter: Prefilter, query: int, coordinates: NDArray, row: int) -> bool:
    """Return whether `row` is within the radius of `query`, and if so update its top distances."""
    distance, top_distances = np.float32(0), prefilter.top_distances[np.uint64(query)]
    for column in range(len(coordinates)):
        gap = coordinates[column, row] - prefilter.query_coordinates[np.uint64(query), column]
        term = gap * gap * prefilter.weights[column]
        distance += term if term < prefilter.caps[column] else prefilter.caps[column]
    if distance > add_margin(top_distances[-1]):
        return False
    for rank in range(len(top_distances)):
        if distance < top_distances[rank]:
            top_distances[rank], distance = distance, top_distances[rank]
    return True


@kernel
def mark_candidate_rows(
    prefilter: Prefilter,
    rows: RowData,
    coordinates: NDArray,
    start: int,
    bins: NDArray,
    words: NDArray,
    is_candidate: NDArray,
    budget: int,
) -> int:
    """Set ``is_candidate[start + row]`` if ``coordinates[:, row]`` may be a neighbor of a query.

    Each distance computation decrements `budget`. Returns the remaining budget, and stops early if
    it becomes negative. `bins`, of shape (columns, rows), and `words` (16,) are scratch buffers.
    """
    column_count, row_count = coordinates.shape
    last_bin = np.float32(prefilter.bitmaps.shape[2] - 2)
    for column in range(column_count):
        origin, scale = prefilter.origins[column], prefilter.scales[column]
        for row in range(row_count):
            bins[column, row] = _compute_bin(coordinates[column, row], origin, scale, last_bin)
    for row in range(row_count):
        sort_bin = bins[np.uint64(prefilter.sort_column), row]
        for block in range(
            prefilter.block_ranges[sort_bin, 0], prefilter.block_ranges[sort_bin, 1]
        ):
            bitmaps = prefilter.bitmaps[np.uint64(block)]
            matches = load(bitmaps, (0, bins[0, row]))
            for column in range(1, column_count):
                matches = matches & load(bitmaps, (column, bins[np.uint64(column), row]))
            word_mask = to_bitmask(matches != 0)
            while word_mask:
                store(words, 0, matches)
                word = trailing_zeros(word_mask)
                word_mask &= word_mask - 1
                first_query = block * QUERIES_PER_BLOCK + word * _BITS_PER_WORD
                query_mask = words[word]
                while query_mask:
                    query = first_query + np.int64(trailing_zeros(query_mask))
                    query_mask &= query_mask - np.uint64(1)
                    budget -= 1
                    if not is_same_group(rows, start + row, prefilter.query_rows[query]):
                        is_candidate[start + row] |= _try_insert_row(
                            prefilter, query, coordinates, row
                        )
                if budget < 0:
                    return budget
    return budget
