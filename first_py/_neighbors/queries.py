"""The queries of a search: their order, their shards for workers, and their chunks for kernels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.kd_tree import KDTree
from first_py._kernels.points import Points
from first_py._kernels.simd import VECTOR_WIDTH
from first_py._neighbors.sample import ScoringSample
from first_py._parallel import check_cancelled

# A kernel cannot be interrupted, so one call computes at most this many distance terms.
MAX_TERMS_PER_CALL = 2_000_000_000
# Up to about this many rows fit in the CPU cache, so random access to them is cheap.
_MAX_CACHED_ROWS = 1 << 16

# A traversal shared by a leaf queries all its rows, and visits each row of their groups. It is
# faster than separate traversals if there are fewer rows per query, and no group is larger.
_MAX_ROWS_PER_QUERY = 3
_MAX_GROUP_SIZE = 128


class Shard(NamedTuple):
    """Slice `shard_index` of `shard_count` contiguous slices of nearly equal length."""

    shard_index: int
    shard_count: int

    def get_slice(self, length: int) -> slice:
        """Return this shard's slice of a sequence of `length` items."""
        index, count = self
        return slice(length * index // count, length * (index + 1) // count)


ALL_QUERIES = Shard(0, 1)


def can_query_by_leaf(sample: ScoringSample) -> bool:
    """Return whether the queries and groups of `sample` suit one traversal per leaf."""
    row_count = sample.table.row_count
    max_group_size = row_count - sample.available_neighbor_count
    return (
        sample.query_count * _MAX_ROWS_PER_QUERY > row_count and max_group_size <= _MAX_GROUP_SIZE
    )


def get_row_order(sample: ScoringSample, points: Points) -> NDArray[np.int32]:
    """Return all rows of `sample` in the order that is fastest to query.

    That is tree order, for locality, unless `points` fit in the cache and the rows do not. With
    groups it is table order, in which each group is excluded only once.
    """
    row_count = sample.table.row_count
    has_few_points = len(points.moments) < _MAX_CACHED_ROWS < row_count
    if sample.table.rows.groups is None and not has_few_points:
        return points.members[:row_count]
    return np.arange(row_count, dtype=np.int32)


def select_query_rows(sample: ScoringSample, points: Points, shard: Shard) -> NDArray[np.int32]:
    """Return `shard` of the rows with a positive weight, in the order of `get_row_order`."""
    rows = get_row_order(sample, points)
    if sample.query_count < len(rows):
        rows = rows[(sample.rows.weights > 0)[rows]]
    return rows[shard.get_slice(len(rows))]


def select_query_leaves(tree: KDTree, shard: Shard) -> NDArray[np.int32]:
    """Return the indices of `shard` of the leaves of `tree`."""
    leaf_count = len(tree.leaves)
    return np.arange(leaf_count, dtype=np.int32)[shard.get_slice(leaf_count)]


def iterate_chunks(
    sample: ScoringSample, queries: NDArray, terms_per_row: int
) -> Iterator[NDArray]:
    """Yield chunks of `queries`, with a cancellation check before each.

    A chunk stays short even if each query computes `terms_per_row` terms for every row.
    """
    size = max(MAX_TERMS_PER_CALL // (sample.table.row_count * terms_per_row), VECTOR_WIDTH)
    for start in range(0, len(queries), size):
        check_cancelled()
        yield queries[start : start + size]
