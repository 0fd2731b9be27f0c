"""The nearest neighbors in one ordered column: after a sort, they are adjacent to the query."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.jit import inlined, kernel
from first_py._kernels.losses import (
    CLOSER,
    MAX_TIE_RATIO,
    MIN_TIE_RATIO,
    QUERY,
    TIED,
    RowData,
    add_row_losses,
    clear_bucket,
    has_excess_neighbors,
    subtract_tied_rows,
)
from first_py._kernels.simd import (
    VECTOR_WIDTH,
    load,
    maximum,
    minimum,
    store,
    to_bitmask,
    to_float64,
    where,
)

# With more equal values than this, a tree that merges duplicates into points is faster.
MAX_RUN_LENGTH = 48
_SENTINEL = 1e150  # The magnitude of the padding values, whose square is still finite.


class SortedColumn(NamedTuple):
    """Sorted `values` and their ``moments[moment, index]``, with `padding` elements at each end."""

    values: NDArray[np.float64]
    moments: NDArray[np.float64]
    padding: int


@inlined
def _fill_sorted_column(
    values: NDArray, order: NDArray, rows: RowData, column: SortedColumn
) -> bool:
    """Copy ``values[order]`` into `column`. Return whether all runs are within `MAX_RUN_LENGTH`."""
    for index in range(column.padding):
        column.values[index] = -_SENTINEL
        column.values[column.padding + len(order) + index] = _SENTINEL
    has_long_run = False
    for index in range(len(order)):
        destination = np.uint64(index + column.padding)
        column.values[destination] = values[np.uint32(order[index])]
        earlier_value = column.values[destination - np.uint64(MAX_RUN_LENGTH)]
        has_long_run |= column.values[destination] == earlier_value
    for moment in range(len(column.moments)):
        for index in range(len(order)):
            row = np.uint32(order[index])
            column.moments[moment, np.uint64(index + column.padding)] = rows.moments[row, moment]
    return not has_long_run


@inlined
def _compute_distances(column: SortedColumn, start: int, offset: int) -> Any:
    """Return the distances from the 16 values at `start` to those at ``start + offset``."""
    gaps = load(column.values, start + offset) - load(column.values, start)
    return gaps * gaps


@inlined
def _sum_moments_in_range(
    column: SortedColumn, start: int, low: Any, high: Any, sums: NDArray, bucket: int
) -> None:
    """Set ``sums[bucket]`` to the moments of the rows at distances from `low` to `high`."""
    clear_bucket(sums, bucket)
    for offset in range(1, column.padding):
        before = _compute_distances(column, start, -offset)
        after = _compute_distances(column, start, offset)
        if to_bitmask(minimum(before, after) <= high) == 0:
            break
        before_weights = where(before <= high, where(low <= before, to_float64(1.0), 0.0), 0.0)
        after_weights = where(after <= high, where(low <= after, to_float64(1.0), 0.0), 0.0)
        for moment in range(sums.shape[1]):
            terms = before_weights * load(column.moments, (moment, start - offset))
            terms += after_weights * load(column.moments, (moment, start + offset))
            store(sums, (bucket, moment), load(sums, (bucket, moment)) + terms)


@inlined
def _sum_neighbor_moments(column: SortedColumn, start: int, k: int, sums: NDArray) -> None:
    """Fill `sums` for the 16 queries at index `start` of `column`."""
    # The query and its k neighbors are a window of k + 1 values: find the one of least radius.
    kth_distances = to_float64(np.inf)
    for before_count in range(k + 1):
        before = _compute_distances(column, start, -before_count)
        after = _compute_distances(column, start, k - before_count)
        kth_distances = minimum(kth_distances, maximum(before, after))
    # Lanes in the padding get no neighbors.
    kth_distances = where(load(column.values, start) <= _SENTINEL / 2, kth_distances, -1.0)
    for moment in range(sums.shape[1]):
        store(sums, (QUERY, moment), load(column.moments, (moment, start)))
    high = kth_distances * MAX_TIE_RATIO
    _sum_moments_in_range(column, start, to_float64(0.0), high, sums, np.int64(CLOSER))
    if has_excess_neighbors(sums, k):
        low = kth_distances * MIN_TIE_RATIO
        _sum_moments_in_range(column, start, low, high, sums, np.int64(TIED))
        subtract_tied_rows(sums)
    else:
        clear_bucket(sums, np.int64(TIED))


@kernel
def add_losses(
    values: NDArray,
    orders: NDArray,
    rows: RowData,
    k: int,
    buffer: SortedColumn,
    sums: NDArray,
    totals: NDArray,
) -> None:
    """Add the losses in each column of `values` to ``totals[column, batch]``.

    `values` has shape (columns, rows), and ``orders[column]`` lists rows in sorted order. A column
    with a run longer than `MAX_RUN_LENGTH` gets NaN in batch 0.
    """
    for column in range(len(values)):
        if not _fill_sorted_column(values[column], orders[column], rows, buffer):
            totals[column, 0] = np.nan
            continue
        for start in range(0, orders.shape[1], VECTOR_WIDTH):
            _sum_neighbor_moments(buffer, buffer.padding + start, k, sums)
            add_row_losses(rows, orders[column], start, k, sums, totals[column])
