"""Building a k-d tree on columns of a table, and merging duplicate rows into its points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data import Table
from first_py._kernels.kd_tree import KDTree, fill_tree, partition_points
from first_py._kernels.points import Points, fill_points, find_representatives
from first_py._kernels.simd import VECTOR_WIDTH
from first_py._neighbors.sample import ScoringSample
from first_py._parallel import check_cancelled

# Up to this many equal rows, visiting each is cheaper than merging them into one point.
_MAX_UNMERGED_MULTIPLICITY = 48
_MAX_SPLIT_DEPTH = 64
# From here on, two group codes could round to the same float32.
_MAX_EXACT_FLOAT32 = 2**24
_ALL_ROWS = slice(None)


class Metric(NamedTuple):
    """`weights` and `caps` by column. A column adds ``min(weight * gap**2, cap)`` to a distance."""

    weights: NDArray[np.float32]
    caps: NDArray[np.float32]


class Duplicates(NamedTuple):
    """The sets of equal rows.

    Attributes
    ----------
    representatives
        For each row, the first row that equals it.
    distinct_rows
        The rows that are their own representatives.
    max_multiplicity
        The size of the largest set.
    """

    representatives: NDArray[np.int32]
    distinct_rows: NDArray[np.int32]
    max_multiplicity: int

    @property
    def is_negligible(self) -> bool:
        """Whether most rows are distinct and no set is large, so that merging gains little."""
        is_mostly_distinct = 2 * len(self.distinct_rows) > len(self.representatives)
        return is_mostly_distinct and self.max_multiplicity <= _MAX_UNMERGED_MULTIPLICITY


def copy_coordinates(
    table: Table, columns: Sequence[int], rows: slice | NDArray = _ALL_ROWS
) -> NDArray[np.float32]:
    """Return `columns` of `table` at `rows`, in float32 and of shape (columns, rows)."""
    return np.array([table.features.values[column][rows] for column in columns], np.float32)


def get_metric(table: Table, columns: Sequence[int]) -> Metric:
    """Return the metric of `columns`. The cap of an unordered column is its weight."""
    indices = np.array(columns)
    weights = table.features.distance_weights[indices]
    caps = np.where(table.features.level_counts[indices], weights, np.float32(np.inf))
    return Metric(weights, caps)


def find_duplicates(coordinates: NDArray[np.float32]) -> Duplicates:
    """Find the rows of `coordinates`, of shape (columns, rows), that are bitwise equal."""
    row_count = coordinates.shape[1]
    representatives, distinct_rows = np.empty(row_count, np.int32), np.empty(row_count, np.int32)
    hash_table = np.full(1 << (3 * row_count // 2).bit_length(), -1, np.int32)
    distinct_count, max_multiplicity = find_representatives(
        coordinates.view(np.int32), hash_table, representatives, distinct_rows
    )
    return Duplicates(representatives, distinct_rows[:distinct_count], max_multiplicity)


def build_tree(
    metric: Metric, coordinates: NDArray[np.float32], order: NDArray[np.int32]
) -> KDTree:
    """Build the tree of ``coordinates[:, order]``, and permute `order` in place into tree order."""
    # The number of leaves, then the number of nodes at each level up to the root.
    counts = [-(-len(order) // VECTOR_WIDTH)]
    while len(counts) == 1 or counts[-1] > 1:
        counts.append(-(-counts[-1] // VECTOR_WIDTH))
    level_starts = [sum(counts[1 : level + 1]) for level in range(len(counts))]
    tree = KDTree(
        leaves=np.empty((counts[0], len(coordinates), VECTOR_WIDTH), np.float32),
        boxes=np.empty((level_starts[-1], len(coordinates), 2, VECTOR_WIDTH), np.float32),
        level_starts=np.array(level_starts[:-1], np.int64),
        child_counts=np.array(counts[:-1], np.int64),
        weights=metric.weights,
        caps=metric.caps,
        child_groups=np.empty((0, VECTOR_WIDTH), np.float32),
    )
    keys, stack = np.empty(len(order), np.int64), np.empty(_MAX_SPLIT_DEPTH, np.int64)
    stack[0] = len(order)
    start, depth = 0, 1
    while depth:
        check_cancelled()
        start, depth = partition_points(
            coordinates, coordinates.view(np.int32), tree, order, keys, stack, start, depth
        )
    fill_tree(coordinates, order, tree)
    return tree


def merge_rows(
    sample: ScoringSample, order: NDArray, representatives: NDArray, temporary_count: int = 0
) -> Points:
    """Return the points of the distinct rows in tree `order`, with all rows merged into them.

    Each row goes to the point of its entry in `representatives`. There is spare capacity for
    `temporary_count` more points.
    """
    row_count, moment_count = sample.rows.moments.shape
    padded_count = -(-len(order) // VECTOR_WIDTH) * VECTOR_WIDTH
    points = Points(
        moments=np.zeros((padded_count + temporary_count + 1, moment_count)),
        point_of_row=np.empty(row_count, np.int32),
        members=np.empty(row_count + temporary_count, np.int32),
        member_starts=np.empty(len(order) + 1, np.int32),
    )
    fill_points(order, representatives, sample.rows.moments, points)
    return points


def mark_single_group_subtrees(tree: KDTree, points: Points, groups: NDArray | None) -> KDTree:
    """Return `tree` with its `child_groups`, so that a query skips the subtrees of its group."""
    if groups is None:
        return tree
    member_groups = groups[points.members[: len(groups)]]
    child_starts = points.member_starts[:-1:VECTOR_WIDTH]
    child_groups = np.full(len(tree.boxes) * VECTOR_WIDTH, -1, np.float32)
    for first_node in tree.level_starts:
        low = np.minimum.reduceat(member_groups, child_starts)
        high = np.maximum.reduceat(member_groups, child_starts)
        is_single_group = (low == high) & (low < _MAX_EXACT_FLOAT32)
        start = first_node * VECTOR_WIDTH
        child_groups[start : start + len(child_starts)] = np.where(is_single_group, low, -1)
        child_starts = child_starts[::VECTOR_WIDTH]
    return tree._replace(child_groups=child_groups.reshape(-1, VECTOR_WIDTH))
