"""The rows that subsets are scored on, in the form that kernels and workers receive."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import frexp

import numpy as np
from numpy.typing import NDArray

from first_py._data import Table, take_rows
from first_py._data.subsampling import select_subsample
from first_py._kernels.losses import RowData

# Losses are totaled in this many batches of rows, whose variance gives standard errors.
BATCH_COUNT = 64

_MANTISSA_BITS = 52
# Sums of weighted losses are exact up to about 2 ** `_LOSS_HEADROOM_BITS` times the variance of y.
_LOSS_HEADROOM_BITS = 5


@dataclass(frozen=True)
class ScoringSample:
    """A table, with the response to explain and the weight of each row in the outer average.

    Attributes
    ----------
    rows
        The moments of the response, and the weights.
    query_count
        The number of queries, which are the rows with a positive weight.
    """

    table: Table
    rows: RowData
    query_count: int

    @cached_property
    def query_rows(self) -> NDArray[np.int64]:
        """The indices of the rows with a positive weight."""
        return np.flatnonzero(self.rows.weights > 0)

    @cached_property
    def available_neighbor_count(self) -> int:
        """The smallest number of rows that any query may take its neighbors from."""
        return count_available_neighbors(self.table)

    @property
    def response(self) -> NDArray[np.float64]:
        """The centered response, of shape (rows, outputs)."""
        return self.rows.moments[:, 1:-1]

    def sum_by_batch(self, terms: NDArray | float) -> NDArray[np.float64]:
        """Return the weighted total in each batch of `terms`, a scalar or one value per row."""
        totals = np.bincount(self.rows.batches, self.rows.weights * terms, BATCH_COUNT)
        return totals.astype(np.float64)

    def compute_variance(self) -> NDArray[np.float64]:
        """Return the batch totals of the variance of the response."""
        return self.sum_by_batch(self.rows.moments[:, -1]) / (1 - 1 / self.table.row_count)


def count_available_neighbors(table: Table) -> int:
    """Return the number of rows of `table` outside its largest group, or outside a single row."""
    groups = table.rows.groups
    return table.row_count - (1 if groups is None else int(np.bincount(groups).max()))


def check_neighbor_count(table: Table, n_knn: int | None) -> None:
    """Raise ValueError if some row of `table` has fewer than `n_knn` - 1 eligible neighbors."""
    if n_knn is not None and n_knn - 1 > (available_count := count_available_neighbors(table)):
        raise ValueError(
            f"n_knn={n_knn} needs {n_knn - 1} rows outside each group or "
            f"replicated run, but there are only {available_count}. Lower n_knn."
        )


def make_scoring_sample(table: Table, response: NDArray, weights: NDArray) -> ScoringSample:
    """Center `response`, of shape (rows, outputs), and normalize `weights`, of shape (rows,)."""
    centered = _round_for_exact_sums(response - response.mean(axis=0))
    moments = np.empty((table.row_count, response.shape[1] + 2))
    moments[:, 0] = 1
    moments[:, 1:-1] = centered
    moments[:, -1] = _round_for_exact_sums(np.einsum("ij,ij->i", centered, centered))

    groups = table.rows.groups
    units = np.arange(table.row_count, dtype=np.int32) if groups is None else groups
    batches = (units % BATCH_COUNT).astype(np.uint8)
    normalized_weights = weights / weights.sum()
    # Losses total a few times the variance of all rows, or that of the queries if it is larger.
    variance = max(moments[:, -1].mean(), np.einsum("i,i", moments[:, -1], normalized_weights))
    rounding_offset = 1.5 * 2.0 ** (frexp(variance)[1] + _LOSS_HEADROOM_BITS)
    rows = _make_row_data(groups, moments, normalized_weights, batches, rounding_offset)
    return ScoringSample(table, rows, int(np.count_nonzero(weights)))


def restrict_sample(
    sample: ScoringSample, row_indices: NDArray, columns: Sequence[int]
) -> ScoringSample:
    """Keep only `columns` and the sorted `row_indices`, which must include every query.

    Moments and weights are not recomputed, so a query whose neighbors remain has the same loss.
    """
    features, rows, column_indices = sample.table.features, sample.rows, np.array(columns)
    table = take_rows(sample.table.replace_features(values=features.values[:0]), row_indices)
    table = table.replace_features(
        values=np.array([features.values[column].take(row_indices) for column in columns]),
        distance_weights=features.distance_weights[column_indices],
        level_counts=features.level_counts[column_indices],
    )
    restricted_rows = _make_row_data(
        table.rows.groups,
        rows.moments.take(row_indices, axis=0),
        rows.weights.take(row_indices),
        rows.batches.take(row_indices),
        rows.rounding_offset,
    )
    return ScoringSample(table, restricted_rows, sample.query_count)


def _make_row_data(
    groups: NDArray | None,
    moments: NDArray,
    weights: NDArray,
    batches: NDArray,
    rounding_offset: float,
) -> RowData:
    if groups is None:
        groups = group_starts = np.empty(0, np.int32)
    else:
        groups = groups.copy()
        group_starts = np.append(0, np.cumsum(np.bincount(groups))).astype(np.int32)
    # A worker's memory map is read-only, and Numba would compile a second signature for it.
    for array in moments, weights, batches, groups, group_starts:
        array.flags.writeable = False
    return RowData(moments, weights, batches, groups, group_starts, rounding_offset)


def _round_for_exact_sums(values: NDArray) -> NDArray:
    """Round `values` to the finest grid on which every sum of them is exact.

    Sums over neighbors then do not depend on the order of traversal, and subtracting a row from a
    sum and adding it back restores the same bits.
    """
    step = 2.0 ** (frexp(np.abs(values).sum())[1] - _MANTISSA_BITS)
    return np.rint(values / step) * step


def subsample_rows(table: Table, row_count: int) -> Table:
    """Return about `row_count` random rows of `table`, as `select_subsample` chooses them."""
    if row_count >= table.row_count:
        return table
    return take_rows(table, select_subsample(table.rows, row_count))
