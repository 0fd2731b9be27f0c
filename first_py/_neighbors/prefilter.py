"""The search for few queries: a bounding-box prefilter discards most rows, before any tree."""

from collections.abc import Sequence
from math import lgamma, log, pi, sqrt

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.kd_tree import MAX_DISTANCE
from first_py._kernels.knn_prefilter import (
    QUERIES_PER_BLOCK,
    Prefilter,
    fill_bitmaps,
    mark_candidate_rows,
)
from first_py._kernels.simd import VECTOR_WIDTH
from first_py._neighbors.sample import ScoringSample, restrict_sample
from first_py._neighbors.search import score_by_tree
from first_py._neighbors.tree import copy_coordinates, get_metric
from first_py._parallel import check_cancelled

# With fewer rows for each neighbor of a query, the prefilter keeps a large fraction of the table.
_MIN_ROWS_PER_NEIGHBOR = 24
# Each pass may compute one distance for this many rows. A tree costs about ten for each row.
_ROWS_PER_DISTANCE = 2
_INITIAL_ROW_COUNT = 8
_CHUNK_SIZE = 1 << 15

# The bins of all columns together, which fit in the CPU cache, unless that gives too few cells.
_TOTAL_BIN_COUNT = 512
_MIN_BINS_PER_COLUMN = 16
_MAX_BINS_PER_COLUMN = 4096
_MIN_CELLS_PER_QUERY = 8
# The bins exclude this fraction of the queries at each end, since long tails would waste most bins.
_TAIL_FRACTION = 1 / 64
_MIN_COLUMN_RANGE = np.float32(1e-30)


def can_prefilter(sample: ScoringSample, column_count: int, k: int) -> bool:
    """Return whether a prefilter on `column_count` uniform columns would keep few rows cheaply."""
    row_count, neighbor_count = sample.table.row_count, k * sample.query_count
    if column_count < 2 or row_count < _MIN_ROWS_PER_NEIGHBOR * neighbor_count:
        return False
    log_box_to_ball_volume = column_count * log(2 / sqrt(pi)) + lgamma(column_count / 2 + 1)
    return log_box_to_ball_volume < log(row_count / _ROWS_PER_DISTANCE / neighbor_count)


def score_by_prefilter(
    sample: ScoringSample, columns: Sequence[int], k: int
) -> NDArray[np.float64] | None:
    """Return the batch totals of `columns`, or None if the prefilter discards too few rows."""
    rows = find_candidate_rows(sample, columns, k)
    if rows is None:
        return None
    return score_by_tree(restrict_sample(sample, rows, columns), range(len(columns)), k)


def find_candidate_rows(
    sample: ScoringSample, columns: Sequence[int], k: int
) -> NDArray[np.int64] | None:
    """Return the queries and a superset of their `k` neighbors in `columns`, or None if too costly.

    Each pass doubles the rows seen and halves the volume of the boxes, so it should compute no more
    distances than the previous pass. With many ties or many columns, a pass exceeds its budget.
    """
    prefilter = _build_prefilter(sample, columns, k)
    if prefilter is None:
        return None
    row_count = sample.table.row_count
    is_candidate = np.zeros(row_count, bool)
    is_candidate[prefilter.query_rows] = True
    bins = np.empty((len(columns), _CHUNK_SIZE), np.uint32)
    words = np.empty(VECTOR_WIDTH, np.uint64)
    pass_start = 0
    while pass_start < row_count:
        pass_stop = min(max(2 * pass_start, _INITIAL_ROW_COUNT), row_count)
        budget = row_count // _ROWS_PER_DISTANCE
        prefilter.bitmaps.fill(0)
        prefilter.block_ranges.fill(0)
        fill_bitmaps(prefilter)
        for start in range(pass_start, pass_stop, _CHUNK_SIZE):
            check_cancelled()
            chunk = slice(start, min(start + _CHUNK_SIZE, pass_stop))
            coordinates = copy_coordinates(sample.table, columns, chunk)
            budget = mark_candidate_rows(
                prefilter, sample.rows, coordinates, start, bins, words, is_candidate, budget
            )
            if budget < 0:
                return None
        pass_start = pass_stop
    return np.flatnonzero(is_candidate)


def _build_prefilter(sample: ScoringSample, columns: Sequence[int], k: int) -> Prefilter | None:
    """Bin `columns` by the values of the queries. Return None if they have too few values."""
    query_count = sample.query_count
    coordinates = copy_coordinates(sample.table, columns, sample.query_rows)
    sorted_values = np.sort(coordinates)
    distinct_counts = 1 + np.count_nonzero(np.diff(sorted_values), axis=1)
    bin_count = _choose_bin_count(distinct_counts, query_count)
    if bin_count > _MAX_BINS_PER_COLUMN:
        return None
    tail_count = int(query_count * _TAIL_FRACTION)
    low, high = sorted_values[:, tail_count].copy(), sorted_values[:, -1 - tail_count]
    block_count = -(-query_count // QUERIES_PER_BLOCK)
    sort_column = int(distinct_counts.argmax())
    order = np.argsort(coordinates[sort_column])
    weights, caps = get_metric(sample.table, columns)
    return Prefilter(
        query_rows=sample.query_rows[order],
        query_coordinates=coordinates.T.take(order, axis=0),
        top_distances=np.full((query_count, k), MAX_DISTANCE),
        weights=weights,
        caps=caps,
        origins=low,
        scales=bin_count / np.maximum(high - low, _MIN_COLUMN_RANGE),
        bitmaps=np.empty((block_count, len(columns), bin_count + 1, VECTOR_WIDTH), np.uint64),
        sort_column=sort_column,
        block_ranges=np.empty((bin_count, 2), np.int64),
    )


def _choose_bin_count(distinct_counts: NDArray, query_count: int) -> int:
    """Return the bins per column that leave most grid cells without any of `query_count` queries.

    A column can occupy no more bins than its entry in `distinct_counts`.
    """
    is_continuous = 2 * distinct_counts > query_count
    max_occupied_bins = np.where(is_continuous, np.inf, distinct_counts)
    min_log_cell_count = log(_MIN_CELLS_PER_QUERY * query_count)
    bin_count = max(_TOTAL_BIN_COUNT // len(distinct_counts), _MIN_BINS_PER_COLUMN)
    while bin_count <= _MAX_BINS_PER_COLUMN:
        if np.log(np.minimum(max_occupied_bins, bin_count)).sum() >= min_log_cell_count:
            break
        bin_count *= 2
    return bin_count
