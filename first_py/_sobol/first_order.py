"""What each column explains alone, from one histogram of y for each.

Var E[y | x] is the variance between the cells of a partition of x, less its expectation under no
effect (Hays's ω²). An ordered column takes the best of several nested partitions.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from first_py._data.subsets import Subset
from first_py._kernels.histogram import BIN_COUNT, BIN_SUBDIVISIONS
from first_py._model.basis import MISSING_BIN
from first_py._model.dataset import BinnedDataset
from first_py._sobol.explained_variance import ExplainedVariances

# The finest partition of an ordered column has at most this many cells, and about this many rows in
# each. That of a large table also resolves long tails.
_MAX_CELL_COUNT, _MIN_ROWS_PER_CELL = 128, 12
# A conditional mean is constant over this many bins, which gives it 16 steps.
_BINS_PER_EFFECT_CELL = BIN_COUNT // 16
# An unselected factor is related to y if it is significant at this family-wise level, and explains
# at least this fraction of what the selection does.
_ALPHA, _MIN_FIRST_ORDER = 0.05, 0.01


class BetweenVariances(NamedTuple):
    """For each column, Var E[series | column], and a χ² statistic with its degrees of freedom."""

    variances: NDArray[np.float64]
    chi_squares: NDArray[np.float64]
    dofs: NDArray[np.float64]


class Histograms:
    """Conditional means of any series, given each of `columns` of `dataset`."""

    def __init__(self, dataset: BinnedDataset, columns: NDArray[np.int64]) -> None:
        self._dataset, self._columns = dataset, columns
        rows, row_count = dataset.table.rows, dataset.table.row_count
        self._weights = np.ones(row_count)
        for factor in rows.weights, rows.replicate_counts:
            self._weights = self._weights if factor is None else self._weights * factor
        self._weights = self._weights / self._weights.sum()
        if rows.weights is None and rows.replicate_counts is None:
            self._frequencies = dataset.bins.bin_frequencies[columns]
        else:
            self._frequencies = dataset.bins.sum_by_bin(columns, self._weights)
        max_cell_count = min(max(row_count // _MIN_ROWS_PER_CELL, 4), _MAX_CELL_COUNT)
        self._cells, self._partitions = _build_partitions(max_cell_count.bit_length())
        self._cell_frequencies = self._frequencies @ self._cells
        self._cell_counts = (self._cell_frequencies > 0).astype(np.float32) @ self._partitions
        self._is_ordered = dataset.bins.is_ordered[columns]

    def compute_conditional_means(self, series: NDArray, index: int) -> NDArray[np.float64]:
        """Return, for each row, the mean of `series` in its coarse cell of ``columns[index]``."""
        column = self._columns[index]
        cells = self._dataset.bins.binned_values[column] // BIN_SUBDIVISIONS
        if self._is_ordered[index]:
            cells = np.where(cells < MISSING_BIN, cells // _BINS_PER_EFFECT_CELL, MISSING_BIN)
        totals = np.bincount(cells, self._weights) + 1e-300
        return np.array([(np.bincount(cells, s * self._weights) / totals)[cells] for s in series])

    def compute_variance(self, series: NDArray) -> float:
        """Return the weighted variance of `series`, summed over its rows."""
        return float(np.sum((series - (series @ self._weights)[:, None]) ** 2 @ self._weights))

    def estimate_variances(self, series: NDArray) -> BetweenVariances:
        """Return the part of `series`, of shape (series, rows), that each column explains."""
        centered = series - (series @ self._weights)[:, None]
        weighted = centered * self._weights
        explained, cell_counts = self._sum_between_squares(weighted)
        # Each degree of freedom explains the residual variance over the effective row count.
        total = np.vdot(weighted, centered) + 1e-300
        dofs, row_count = cell_counts - 1, series.shape[1]
        residual_fractions = (1 - explained / total).clip(1e-9) * row_count
        residual_fractions /= np.maximum(row_count - cell_counts, 1)
        noise = np.vdot(weighted, weighted) * residual_fractions + 1e-300
        variances = np.where(cell_counts < row_count, explained - dofs * noise, 0)
        # A finer partition must gain one standard error of what chance would add.
        best = np.arange(len(noise)), np.argmax(variances - np.sqrt(2 * dofs) * noise, axis=1)
        chi_squares = explained[best] / noise[best] / self._estimate_design_effect(weighted)
        return BetweenVariances(variances[best].clip(0), chi_squares, dofs[best])

    def _sum_between_squares(self, weighted: NDArray) -> tuple[NDArray, NDArray]:
        """Return the variance between cells, and the occupied cells, as (columns, partitions)."""
        dataset, (unordered,) = self._dataset, (~self._is_ordered).nonzero()
        explained, cell_counts = np.zeros(self._cell_counts.shape), self._cell_counts.astype(float)
        level_frequencies, level_squares = self._frequencies[unordered], np.zeros(len(unordered))
        for output in weighted:
            sums = dataset.bins.sum_by_bin(self._columns, output)
            squares = np.square(sums @ self._cells) / (self._cell_frequencies + np.float32(1e-30))
            explained += squares @ self._partitions
            level_squares += np.sum(sums[unordered] ** 2 / (level_frequencies + 1e-30), axis=1)
        explained[unordered] = level_squares[:, None]
        cell_counts[unordered] = np.count_nonzero(level_frequencies, axis=1)[:, None]
        features = dataset.table.features
        for index in np.flatnonzero(features.level_counts[self._columns] > BIN_COUNT):
            # The rare levels of such a column share one bin.
            codes = features.values[self._columns[index]].astype(np.intp)
            totals = np.bincount(codes, self._weights)
            explained[index] = sum(np.bincount(codes, s) ** 2 for s in weighted) @ (
                (totals > 0) / (totals + 1e-300)
            )
            cell_counts[index] = np.count_nonzero(totals)
        return explained, cell_counts

    def _estimate_design_effect(self, weighted: NDArray) -> float:
        """Return how much dependence within groups or time blocks inflates a sum's variance."""
        if (groups := self._dataset.table.rows.groups) is None:
            return 1.0
        squares = sum(np.sum(np.bincount(groups, output) ** 2) for output in weighted)
        return max(squares / (np.vdot(weighted, weighted) + 1e-300), 1.0)


def estimate_first_order(
    dataset: BinnedDataset, variances: ExplainedVariances
) -> NDArray[np.float64]:
    """Return what each factor explains alone, as a fraction of the signal of `variances`.

    It is 0 for an unselected factor that is not significantly related to y.
    """
    selected: Subset = variances.full_set
    first_order = np.zeros(len(dataset.table.features.names))
    if (signal_variance := variances.signal_totals.sum()) <= 0 or not selected:
        return first_order
    columns, factor_of_column = np.arange(len(dataset.factor_of_column)), dataset.factor_of_column
    between = Histograms(dataset, columns).estimate_variances(dataset.response)
    fractions = between.variances / signal_variance
    is_kept = fractions >= _MIN_FIRST_ORDER
    output_count = len(dataset.response)
    p_values = chdtrc(
        between.dofs[is_kept] * output_count, between.chi_squares[is_kept] * output_count
    )
    is_kept[is_kept] = p_values * len(columns) * _MAX_CELL_COUNT.bit_length() <= _ALPHA
    is_kept[dataset.get_columns(selected)] = True
    np.maximum.at(first_order, factor_of_column[is_kept], fractions[is_kept])
    # The columns of one factor can explain more together than any of them does.
    for factor in dataset.get_factors(columns[is_kept & (dataset.factor_widths > 1)].tolist()):
        joint = variances.compute_explained_totals([(factor,)]).sum() / signal_variance
        first_order[factor] = max(first_order[factor], joint)
    if len(selected) == 1:
        first_order[selected[0]] = 1
    return np.minimum(first_order, 1)


@cache
def _build_partitions(depth: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return indicators of shapes (bins, cells) and (cells, partitions), for 2, 4, ... cells.

    The finest has ``2 ** (depth - 1)`` cells. Each partition also has one for missing values.
    """
    bins, cell_counts = np.arange(BIN_COUNT), 2 ** np.arange(1, depth)
    blocks = [
        np.eye(count + 1)[np.minimum(bins * count // MISSING_BIN, count)] for count in cell_counts
    ]
    partitions = np.repeat(np.eye(len(blocks)), cell_counts + 1, axis=0)
    return np.hstack(blocks).astype(np.float32), partitions.astype(np.float32)
