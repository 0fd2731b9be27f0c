"""Leave-one-out kNN smoothers: linear maps from any series to its mean over nearby rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from first_py._data.hashing import hash_rows
from first_py._kernels.regression import add_gathered
from first_py._kernels.sorting import argsort_stable, compute_dense_ranks
from first_py._model.binning import BinnedColumns
from first_py._model.design_matrix import as_read_only
from first_py._model.hyperparameters import MAX_EXACT_SMOOTHER_ROWS
from first_py._model.z_order import list_adjacent_rows, sort_by_z_order
from first_py._neighbors.sample import ScoringSample
from first_py._neighbors.search import find_neighbor_rows


class NeighborSmoother(ABC):
    """Weights w[i, l] of row l in the mean for row i. No row is a neighbor within its group.

    Attributes
    ----------
    columns
        The columns in which distances are measured.
    weights
        The weight of each of a row's neighbors.
    dof
        The effective degrees of freedom: about the number of disjoint neighborhoods.
    """

    columns: tuple[int, ...]
    weights: NDArray[np.float64] | float
    dof: float
    # For each row: the number of its neighbors, and of the rows whose neighbor it is.
    _neighbor_counts: NDArray
    _usage_counts: NDArray

    def compute_means(self, series: NDArray) -> NDArray[np.float64]:
        """Return the neighbors' mean of `series`, of shape (series, rows)."""
        return np.array([self._sum_over_neighbors(values) for values in series]) * self.weights

    def compute_weighted_means(
        self, series: NDArray, row_weights: NDArray | None
    ) -> NDArray[np.float64]:
        """Return the neighbors' mean of `series`, weighted by `row_weights`."""
        if row_weights is None:
            return self.compute_means(series)
        totals = self._sum_over_neighbors(row_weights)
        # Where a row outweighs its ties, the subtraction leaves their total to rounding.
        totals = np.maximum(totals, 1e-9 * row_weights)
        return self.compute_means(series * row_weights) * (self._neighbor_counts / totals)

    def estimate_signal(
        self, series: NDArray, row_weights: NDArray | None
    ) -> tuple[NDArray, NDArray]:
        """Return the neighbors' estimate of the signal in `series`, and the residuals.

        The estimate's covariance with a series is the variance of that signal. It is noisy, so it
        is shrunk by least squares before it is subtracted.
        """
        means = self.compute_weighted_means(series, row_weights)
        weights = 1 if row_weights is None else row_weights
        weighted_series = series * weights
        attenuation = self.estimate_attenuation(
            weighted_series, means if row_weights is None else self.compute_means(weighted_series)
        )
        shrinkage = np.vdot(weighted_series, means) / (np.vdot(means * weights, means) + 1e-300)
        return means / attenuation, series - means * np.clip(shrinkage, 0, 2)

    def estimate_attenuation(self, series: NDArray, means: NDArray) -> float:
        """Return the fraction of the signal in `series` that its smoothed `means` retain.

        A row's weights may add up to less than 1. Smoothing also attenuates the signal, by about
        the ratio of the covariance between two neighbors to that between a row and its neighbor.
        """
        weight, pair_weight, squared_weight_sums = self._weight_sums
        diagonal_squares = float(np.vecdot(series * series, squared_weight_sums).sum())
        neighbor_covariance = (np.vdot(means, means) - diagonal_squares) / max(pair_weight, 1e-9)
        row_covariance = np.vdot(series, means) / max(weight, 1e-9)
        covariance_ratio = (
            np.clip(neighbor_covariance / row_covariance, 0.5, 1)
            if row_covariance > 0 and pair_weight
            else 1
        )
        return float(covariance_ratio * max(weight / series.shape[1], 1 / 4))

    @cached_property
    def _weight_sums(self) -> tuple[float, float, NDArray[np.float64]]:
        """The sums of w[i, l], of w[i, l] w[i, m] for l ≠ m, and of w[i, l]² for each l."""
        counts = self._neighbor_counts
        pair_weights = counts * (counts - 1) * self.weights**2
        squared_weight_sums = self._usage_counts * self.weights**2
        return np.sum(counts * self.weights), np.sum(pair_weights), squared_weight_sums

    @abstractmethod
    def get_neighbors(self) -> NDArray[np.int32]:
        """Return a few neighbors of nearly every row, of shape (neighbors, rows)."""

    @abstractmethod
    def sum_squared_pair_products(self, series: NDArray) -> float:
        """Return the sum of (w[i, l] r[i]·r[l])² over pairs of rows, or over pairs of groups."""

    @abstractmethod
    def _sum_over_neighbors(self, values: NDArray) -> NDArray[np.float64]:
        """Return the sum of `values` over each row's neighbors."""


def build_smoother(
    sample: ScoringSample, bins: BinnedColumns, columns: Sequence[int], k: int
) -> NeighborSmoother:
    """Return the smoother in `columns`: of tied rows if those are many, else of `k` neighbors."""
    table = sample.table
    if len(columns) == 1 and table.features.level_counts[columns[0]]:
        return _CellSmoother(
            columns, table.features.values[columns[0]].astype(np.int64), table.rows.groups, k
        )
    if bins.occupied_bin_counts[list(columns)].max() * k <= table.row_count:
        cells = compute_dense_ranks(hash_rows(table.features.values, np.array(columns)))
        if (cells.max() + 1) * k <= table.row_count:
            return _CellSmoother(columns, cells, table.rows.groups, k)
    if table.row_count > MAX_EXACT_SMOOTHER_ROWS and table.rows.groups is None:
        neighbors = list_adjacent_rows(sort_by_z_order(bins, columns), k)
        return _NearestNeighborSmoother(columns, neighbors, None)
    return _NearestNeighborSmoother(
        columns, find_neighbor_rows(sample, columns, k), table.rows.groups
    )


class _NearestNeighborSmoother(NeighborSmoother):
    """The mean over each row's nearest `rows`, of shape (rows, k)."""

    def __init__(self, columns: Sequence[int], rows: NDArray, groups: NDArray | None) -> None:
        self.columns, self.weights = tuple(columns), 1 / rows.shape[1]
        self._rows, self._groups = as_read_only(rows.T, np.int32), groups
        self._neighbor_counts = np.broadcast_to(rows.shape[1], len(rows))
        self._usage_counts = np.bincount(rows.ravel(), minlength=len(rows)).astype(np.float32)
        # Where rows tie, a few of them are the neighbors of many.
        self.dof = rows.size**2 * self.weights / np.square(self._usage_counts, dtype=float).sum()

    def get_neighbors(self) -> NDArray[np.int32]:
        return self._rows

    def sum_squared_pair_products(self, series: NDArray) -> float:
        products = reduce(np.add, (values * values.take(self._rows) for values in series))
        if (groups := self._groups) is not None:
            pairs = groups.take(self._rows) + groups * np.int64(len(groups))
            products = np.bincount(compute_dense_ranks(pairs.ravel()), products.ravel())
        return float(np.vdot(products, products) * self.weights**2)

    def _sum_over_neighbors(self, values: NDArray) -> NDArray[np.float64]:
        sums = np.zeros(len(values))
        add_gathered(as_read_only(values, np.float64), self._rows, sums)
        return sums


class _CellSmoother(NeighborSmoother):
    """The mean over a cell of tied rows. A part is the rows of one group in one cell."""

    def __init__(
        self, columns: Sequence[int], cells: NDArray, groups: NDArray | None, k: int
    ) -> None:
        self._neighbor_count = k
        self._has_groups = groups is not None
        self.columns, self._cells, self._sizes = tuple(columns), cells, np.bincount(cells)
        self._parts = np.arange(len(cells))
        if groups is not None:
            self._parts = compute_dense_ranks(cells * len(cells) + groups)
        self._cell_of_part = np.empty(self._parts.max() + 1, np.int64)
        self._cell_of_part[self._parts] = cells
        self.weights = 1 / self._sizes[cells]
        self._neighbor_counts = self._usage_counts = self._sum_over_neighbors(np.ones(len(cells)))
        self.dof = max(int(np.sum(np.bincount(self._cell_of_part) > 1)) - 1, 1)

    def get_neighbors(self) -> NDArray[np.int32]:
        order, rows = (
            argsort_stable(self._cells),
            np.empty((self._neighbor_count, len(self._cells)), np.int32),
        )
        rows[:, order] = [np.roll(order, shift + 1) for shift in range(self._neighbor_count)]
        return rows

    def sum_squared_pair_products(self, series: NDArray) -> float:
        sums = [self._sum_by_part(values * np.sqrt(self.weights)) for values in series]
        products = (first * second for first in sums for second in sums)
        return float(sum(np.sum(np.bincount(self._cell_of_part, p) ** 2) - p @ p for p in products))

    def _sum_over_neighbors(self, values: NDArray) -> NDArray[np.float64]:
        in_cell = np.bincount(self._cells, values)[self._cells]
        return in_cell - (self._sum_by_part(values)[self._parts] if self._has_groups else values)

    def _sum_by_part(self, values: NDArray) -> NDArray[np.float64]:
        return np.bincount(self._parts, values) if self._has_groups else values
