"""The search of single ordered columns, by sorting them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from first_py._kernels import knn_sorted
from first_py._kernels.knn_sorted import MAX_RUN_LENGTH, SortedColumn
from first_py._kernels.simd import VECTOR_WIDTH
from first_py._kernels.sorting import sort_with_ties
from first_py._neighbors.buffers import allocate_sums
from first_py._neighbors.sample import BATCH_COUNT, ScoringSample
from first_py._parallel import check_cancelled

# Short columns are sorted together, up to this many values, which fit in the CPU cache.
_VALUES_PER_SORT = 1 << 15


def can_sort(sample: ScoringSample, columns: Sequence[int]) -> bool:
    """Return whether `columns` is a single ordered column, and `sample` has no groups."""
    table = sample.table
    is_ordered_column = len(columns) == 1 and not table.features.level_counts[columns[0]]
    return is_ordered_column and table.rows.groups is None


def score_by_sort(
    sample: ScoringSample, columns: Sequence[int], k: int
) -> list[NDArray[np.float64] | None]:
    """Return the batch totals of each of `columns`, or None for one with too many equal values."""
    row_count, moment_count = sample.rows.moments.shape
    padding = k + MAX_RUN_LENGTH + VECTOR_WIDTH
    padded_count = row_count + 2 * padding
    buffer = SortedColumn(np.empty(padded_count), np.zeros((moment_count, padded_count)), padding)
    totals, sums = np.zeros((len(columns), BATCH_COUNT)), allocate_sums(sample.rows.moments)
    chunk_size = max(_VALUES_PER_SORT // row_count, 1)
    # If the queries' windows cover under half of a long column, the other rows are skipped.
    has_few_queries = chunk_size == 1 and 4 * padding * sample.query_count < row_count
    for start in range(0, len(columns), chunk_size):
        check_cancelled()
        values = sample.table.features.values[columns[start : start + chunk_size]]
        values = values.astype(np.float64, copy=False)
        flat_order, _ = sort_with_ties(values)
        orders = flat_order.reshape(values.shape)
        orders -= np.arange(0, values.size, row_count)[:, None]
        if has_few_queries:
            orders = _select_query_windows(sample, orders[0], padding)[None]
        knn_sorted.add_losses(values, orders, sample.rows, k, buffer, sums, totals[start:])
    has_long_run = np.isnan(totals[:, 0]).tolist()
    return [None if has_long_run[index] else score for index, score in enumerate(totals)]


def _select_query_windows(sample: ScoringSample, order: NDArray, half_width: int) -> NDArray:
    """Return the rows of the sorted `order` that are within `half_width` ranks of a query."""
    query_ranks = np.flatnonzero((sample.rows.weights > 0)[order])
    window_ranks = query_ranks[:, None] + np.arange(-half_width, half_width + 1)
    is_in_window = np.zeros(len(order), bool)
    is_in_window[np.clip(window_ranks, 0, len(order) - 1)] = True
    return order[is_in_window]
