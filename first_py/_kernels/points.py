"""Duplicate rows merged into weighted points, and the exclusion of rows from those points.

A search sees only points and their moments. To keep a query and its group from being its
neighbors, their moments are subtracted from their points for the duration of the query.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.jit import inlined, kernel
from first_py._kernels.losses import COUNT, RowData

NO_ROW = np.int64(-1)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio.


class Points(NamedTuple):
    """The points of a tree, in tree order, and the rows that each represents.

    Attributes
    ----------
    moments
        Shape (points, moments). Zero for the points that pad the last leaf.
    point_of_row
        Shape (rows,).
    members, member_starts
        The rows of point i are ``members[member_starts[i] : member_starts[i + 1]]``.

    Both `moments` and `members` end in spare capacity for a query's temporary points.
    """

    moments: NDArray[np.float64]
    point_of_row: NDArray[np.int32]
    members: NDArray[np.int32]
    member_starts: NDArray[np.int32]


@kernel
def find_representatives(
    coordinate_bits: NDArray, hash_table: NDArray, representatives: NDArray, distinct_rows: NDArray
) -> tuple[int, int]:
    """Fill `representatives` with the first row equal to each row, and list it in `distinct_rows`.

    `coordinate_bits` has shape (columns, rows). `hash_table` is filled with -1, and its size is a
    power of two above the row count. Returns the number of distinct rows, and the largest number
    of rows that are equal.
    """
    distinct_count = 0
    for row in range(len(representatives)):
        digest = np.uint64(0)
        for column in range(len(coordinate_bits)):
            digest = (digest ^ np.uint64(coordinate_bits[column, row])) * _HASH_MULTIPLIER
            digest ^= digest >> np.uint64(32)
        slot = np.int64((digest * _HASH_MULTIPLIER) >> np.uint64(32)) & (len(hash_table) - 1)
        while hash_table[slot] >= 0:  # Linear probing.
            other_row = hash_table[slot]
            differences = 0
            for column in range(len(coordinate_bits)):
                differences |= coordinate_bits[column, row] ^ coordinate_bits[column, other_row]
            if differences == 0:
                break
            slot = (slot + 1) & (len(hash_table) - 1)
        if hash_table[slot] < 0:
            hash_table[slot] = distinct_rows[distinct_count] = row
            distinct_count += 1
        representatives[row] = hash_table[slot]

    max_multiplicity = 1
    if distinct_count < len(representatives):
        multiplicities = hash_table  # The table is no longer needed.
        for row in range(len(representatives)):
            multiplicities[row] = 0
            multiplicities[representatives[row]] += 1
            max_multiplicity = max(max_multiplicity, multiplicities[representatives[row]])
    return distinct_count, max_multiplicity


@kernel
def fill_points(
    order: NDArray, representatives: NDArray, row_moments: NDArray, points: Points
) -> None:
    """Fill zeroed `points`, given `representatives` and the tree `order` of the distinct rows."""
    for point in range(len(order)):
        points.point_of_row[order[point]] = point
    for row in range(len(representatives)):
        point = points.point_of_row[row] = points.point_of_row[representatives[row]]
        for moment in range(row_moments.shape[1]):
            points.moments[point, moment] += row_moments[row, moment]
    # A counting sort of the rows by point.
    end = 0
    for point in range(len(points.member_starts)):
        end += int(points.moments[point, COUNT])
        points.member_starts[point] = end
    for row in range(len(representatives) - 1, -1, -1):
        point = points.point_of_row[row]
        points.member_starts[point] -= 1
        points.members[points.member_starts[point]] = row


@inlined
def add_row_moments(points: Points, rows: RowData, row: int, sign: float) -> None:
    """Subtract `row` from its point if `sign` is -1, or add it back if `sign` is 1."""
    point = np.uint64(points.point_of_row[row])
    for moment in range(rows.moments.shape[1]):
        points.moments[point, moment] += sign * rows.moments[row, moment]


@inlined
def get_group(rows: RowData, row: int) -> int:
    """Return the group of `row`. Without groups, each row is a group of its own."""
    return np.int64(rows.groups[row]) if len(rows.groups) > 0 else row


@inlined
def is_same_group(rows: RowData, row: int, other_row: int) -> bool:
    """Return whether `row` and `other_row` are in one group, and so cannot be neighbors."""
    return get_group(rows, row) == get_group(rows, other_row)


@inlined
def _add_group_moments(points: Points, rows: RowData, row: int, sign: float) -> None:
    start, stop = row, row + 1
    if len(rows.groups) > 0:
        start = rows.group_starts[rows.groups[row]]
        stop = rows.group_starts[rows.groups[row] + 1]
    for member in range(start, stop):
        add_row_moments(points, rows, member, sign)


@inlined
def exclude_group(points: Points, rows: RowData, row: int, previous_row: int) -> None:
    """Restore the group of `previous_row`, and exclude that of `row`. Either may be `NO_ROW`."""
    if min(row, previous_row) == NO_ROW or not is_same_group(rows, row, previous_row):
        if previous_row != NO_ROW:
            _add_group_moments(points, rows, previous_row, 1.0)
        if row != NO_ROW:
            _add_group_moments(points, rows, row, -1.0)
