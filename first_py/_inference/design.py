"""Detection of experimental designs, whose rows are not an independent sample of the inputs."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from first_py._data.columns import ColumnKind, read_column
from first_py._data.duplicates import MIN_GRID_SPARSITY
from first_py._data.fourier_design import is_fourier_design
from first_py._data.hashing import hash_rows
from first_py._data.source import Source
from first_py._kernels.sorting import sort_with_ties
from first_py._model.dataset import BinnedDataset

# In a Saltelli design, about 1 / columns of the rows differ from another row only in a given
# column. This fraction of that number is required, since a sample breaks some of the pairs.
_MIN_SALTELLI_PAIR_FRACTION = 0.25
_PREFILTER_COLUMN_COUNT = 12
# Such designs repeat values, which shows among so many rows.
_TIE_ROW_COUNT = 4096
# Morris trajectories are detected on the first rows of the input, of which this fraction of the
# expected number must change exactly one column.
_TRAJECTORY_ROW_COUNT = 256
_MIN_SINGLE_CHANGE_FRACTION = 0.85
# The sorted values of a random uniform sample deviate from a straight line by about 0.3 / √rows.
# Those of a space-filling design deviate by less than this over √rows.
_MAX_SPACE_FILLING_DEVIATION = 0.05
# A design is stratified if its spacings have less than this fraction of a random sample's variance.
_MAX_STRATIFIED_VARIANCE_RATIO = 0.25
# A spacing spans at least so many gaps, so that its log is roughly normal.
_MIN_SPACING_ORDER = 4
# Values are rounded if their median gap is below this multiple of their smallest gap.
_MAX_ROUNDED_GAP_RATIO = 4
# The median of the chi-square distribution with 1 degree of freedom.
_CHI_SQUARE_MEDIAN = 0.455


class DesignDiagnostics:
    """Properties of the sampling design of `dataset`.

    `source` gives the input values before encoding. It is not sent to workers, and without it the
    checks that need those values are negative.

    Attributes
    ----------
    weights
        Shape (rows,). The weight of each row in the distribution of the inputs.
    """

    def __init__(self, dataset: BinnedDataset, source: Source | None = None) -> None:
        self.dataset, self._source = dataset, source
        rows = dataset.table.rows
        self.weights = np.ones(dataset.table.row_count)
        if rows.replicate_counts is not None:
            self.weights = self.weights * rows.replicate_counts
        if rows.weights is not None:
            self.weights = self.weights * rows.weights

    @property
    def source(self) -> Source:
        """The input values before encoding."""
        if self._source is None:
            raise RuntimeError("Input values are unavailable: DesignDiagnostics has source=None.")
        return self._source

    def get_column_values(self, column: int) -> NDArray[np.float64]:
        """Return the values of the ordered `column` in the user's units; shape (rows,)."""
        source, input_index = self.source, self.source.input_indices[column]
        values = source.get_numeric_values(column, self.dataset.table.rows.source_indices)
        if source.inputs.kinds[input_index] != ColumnKind.ORDINAL:
            return values
        # A level's value is its index among the declared levels, including unused ones.
        ordinal = read_column(source.container.columns[input_index], source.get_name(column))
        index_of_level = {level: index for index, level in enumerate(ordinal.declared_levels)}
        declared_indices = [index_of_level[label] for label in ordinal.labels]
        return np.interp(values, range(len(declared_indices)), declared_indices)

    def get_ranks(self, column: int) -> NDArray[np.float64]:
        """Return the bin of each row in `column`, which is about uniform if it is continuous."""
        return self.dataset.bins.binned_values[column].astype(np.float64)

    def is_planned(self, columns: Sequence[int]) -> bool:
        """Return whether `columns` come from a stratified or a one-at-a-time design."""
        return (
            self.is_one_at_a_time
            or self.is_fourier
            or self.estimate_margin_variance(columns) < _MAX_STRATIFIED_VARIANCE_RATIO
        )

    @cached_property
    def is_sparse(self) -> bool:
        """Whether the columns have too many combinations of values for rows to match by chance."""
        value_counts = self.dataset.bins.occupied_bin_counts
        row_count = self.dataset.table.rows.source_row_count
        log_grid_size = np.log(value_counts).sum()
        return bool(log_grid_size > np.log(MIN_GRID_SPARSITY * value_counts.sum() * row_count))

    @cached_property
    def effective_row_count(self) -> float:
        """Kish's effective sample size for the distribution of the inputs."""
        replicate_counts = self.dataset.table.rows.replicate_counts
        squared_weights = self.weights**2
        if replicate_counts is not None and not self.is_sparse:
            # Duplicates on a dense grid are independent draws, unless all rows were repeated.
            repeat_count = np.gcd.reduce(replicate_counts.astype(np.int64))
            squared_weights = squared_weights / replicate_counts * repeat_count
        return float(self.weights.sum() ** 2 / squared_weights.sum())

    @cached_property
    def is_one_at_a_time(self) -> bool:
        """Whether the design varies one input at a time, which implies independent inputs."""
        if self.is_star:
            return True
        if self.dataset.table.rows.times is not None:
            return False  # Series that rarely change also do so one at a time.
        values = self.dataset.table.features.values
        if len(values) <= 2 or _count_distinct(leading := values[0, :_TIE_ROW_COUNT]) == len(
            leading
        ):
            return False
        return (self.is_sparse and self._has_saltelli_pairs()) or self._has_morris_trajectories()

    @cached_property
    def is_fourier(self) -> bool:
        """Whether the rows are the curves of a FAST design, which implies independent inputs."""
        table = self.dataset.table
        order = np.argsort(table.rows.source_indices)
        return is_fourier_design(values[order] for values in table.features.values)

    @cached_property
    def design_effect(self) -> float:
        """The factor on the variance of a mean over rows that share base points."""
        # In a Saltelli block, about as many rows as there are columns share each value.
        return float(len(self.dataset.table.features.values)) if self.is_one_at_a_time else 1.0

    @cached_property
    def inert_columns(self) -> list[int]:
        """The columns that a Saltelli design changes alone, without any change in y.

        Its few base points correlate the columns by chance, so a regression cannot show this.
        """
        if not self.is_one_at_a_time or self.is_star:
            return []
        values, response = self.dataset.table.features.values, self.dataset.response
        row_hashes, inert = hash_rows(values, np.arange(len(values))), []
        for column in range(len(values)):
            order, is_tied = sort_with_ties(_hash_without_column(row_hashes, values, column))
            later, earlier = order[is_tied], order[np.flatnonzero(is_tied) - 1]
            is_covered = len(later) >= _MIN_SALTELLI_PAIR_FRACTION * len(order) / len(values)
            if is_covered and np.array_equal(response[:, later], response[:, earlier]):
                inert.append(column)
        return inert

    @cached_property
    def is_star(self) -> bool:
        """Whether every row differs from one base point in at most one column."""
        features = self.dataset.table.features
        values = features.values[:, :_TRAJECTORY_ROW_COUNT]
        if len(values) < 2 or np.any(values[:, 0, None] != values[:, 1:2], axis=1).sum() > 2:
            return False
        # Indicators of one category have this pattern too, although they are one input.
        if (features.level_counts > 0).all():
            return False
        base_point = [
            distinct[counts.argmax()] for distinct, counts in map(np.unique_counts, values)
        ]
        change_counts = np.sum(features.values != np.array(base_point)[:, None], axis=0)
        return bool(change_counts.max() == 1)

    def estimate_mean_error(self) -> float:
        """Return the standard error of the mean of the only output, in its own units."""
        table, weights = self.dataset.table, self.weights / self.weights.sum()
        terms = weights * self.dataset.response[0]
        terms -= weights * terms.sum()
        if table.rows.groups is not None:
            terms = np.bincount(table.rows.groups, terms)
        elif table.rows.times is not None:
            blocks = np.argsort(np.argsort(table.rows.times[:, 0], kind="stable"))
            terms = np.bincount(blocks // int(len(blocks) ** 0.5), terms)
        return float(np.linalg.norm(terms) * self.source.outputs.standard_deviations[0])

    def is_space_filling(self, columns: NDArray[np.int64]) -> bool:
        """Return whether each of `columns` is much closer to uniform than a random sample is."""
        table = self.dataset.table
        if self._source is None or table.features.level_counts[columns].any():
            return False
        uniform_quantiles = np.linspace(0, 1, table.row_count)
        max_deviation = _MAX_SPACE_FILLING_DEVIATION / table.row_count**0.5
        for column in columns.tolist():
            values = np.sort(self.get_column_values(column)) / 2  # halved to prevent overflow
            deviation = np.std((values - values[0]) / np.ptp(values) - uniform_quantiles)
            if np.isnan(deviation) or deviation >= max_deviation:
                return False
        return True

    def estimate_margin_variance(self, columns: Sequence[int]) -> float:
        """Return the variance of the empirical marginals of `columns`, relative to random rows.

        The reference is an independent sample with the same `weights`. Latin hypercubes and
        quasi-random points stratify each column, which shows in regular spacings and gives a ratio
        below 1. One-at-a-time designs repeat each value, which raises the ratio.
        """
        table, weights = self.dataset.table, self.weights
        median_ratio = float(np.median([self._estimate_irregularity(column) for column in columns]))
        is_stratified = median_ratio < _MAX_STRATIFIED_VARIANCE_RATIO and table.rows.weights is None
        variance_ratio = median_ratio if is_stratified else 1.0
        if self.is_one_at_a_time:
            variance_ratio *= len(table.features.values)
        return float(
            variance_ratio * weights.sum() ** 2 / (weights @ weights) / self.effective_row_count
        )

    def _has_saltelli_pairs(self) -> bool:
        """Return whether, for every column, many pairs of rows differ in that column only."""
        values = self.dataset.table.features.values
        column_count, row_count = values.shape
        # Rows that differ only in the first column tie in the next ones, which refutes most tables.
        next_hashes = hash_rows(values, np.arange(1, min(column_count, _PREFILTER_COLUMN_COUNT)))
        min_pair_count = _MIN_SALTELLI_PAIR_FRACTION * row_count / column_count
        if row_count - _count_distinct(next_hashes) < min_pair_count:
            return False
        row_hashes = hash_rows(values, np.arange(column_count))
        distinct_count = _count_distinct(row_hashes)
        for column in range(column_count):
            hashes_without_column = _hash_without_column(row_hashes, values, column)
            pair_count = distinct_count - _count_distinct(hashes_without_column)
            if pair_count < min_pair_count:
                return False
        return True

    def _has_morris_trajectories(self) -> bool:
        """Return whether most input rows differ from the previous row in exactly one column."""
        level_counts = self.dataset.table.features.level_counts
        if self._source is None or level_counts.any():
            return False
        source, column_count = self._source, len(level_counts)
        rows = np.arange(min(source.container.row_count, _TRAJECTORY_ROW_COUNT))
        values = [source.get_numeric_values(column, rows) for column in range(column_count)]
        is_changed = np.array([np.diff(column_values) != 0 for column_values in values])
        single_change_fraction = np.mean(is_changed.sum(axis=0) == 1)
        min_fraction = _MIN_SINGLE_CHANGE_FRACTION * column_count / (column_count + 1)
        # A sorted table also changes one column at a time, but the last far more than the first.
        change_counts = is_changed.sum(axis=1)
        is_balanced = change_counts.max() < 2 * change_counts.min()
        return bool(single_change_fraction > min_fraction and is_balanced)

    def _estimate_irregularity(self, column: int) -> float:
        """Return about 1 if the values of `column` are random, and 0 if they are evenly spread."""
        bins = self.dataset.bins
        bin_weights = bins.sum_by_bin(np.array([column]), self.weights)[0]
        has_equal_weights = np.ptp(bin_weights[bin_weights > 0]) == 0
        if has_equal_weights and 2 * bins.occupied_bin_counts[column] <= bins.row_count:
            return 0.0  # The levels are balanced.
        if not bins.is_ordered[column]:
            return 1.0
        return _estimate_spacing_variance_ratio(self.get_column_values(column))


def get_design(dataset: BinnedDataset) -> DesignDiagnostics:
    """Return the diagnostics of `dataset` without a source, which all its models share."""
    if dataset.design is None or dataset.design.dataset.table is not dataset.table:
        dataset.design = DesignDiagnostics(copy(dataset))  # The copy prevents a reference cycle.
    return dataset.design


def _hash_without_column(row_hashes: NDArray, values: NDArray, column: int) -> NDArray[np.uint64]:
    """Remove `column` from the `row_hashes` of `values`, which are sums over its columns."""
    return row_hashes - hash_rows(values, np.array([column]))


def _count_distinct(values: NDArray) -> int:
    ordered = np.sort(values)  # `np.unique` uses a hash table, which is several times slower.
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


def _estimate_spacing_variance_ratio(values: NDArray) -> float:
    """Return the variance of the log spacings of `values`, relative to a random sample.

    A spacing of order m is the difference between sorted values that are m ranks apart.
    """
    distinct_values = np.unique(values[~np.isnan(values)] / 2)  # halved to prevent overflow
    order = max(int(len(distinct_values) ** 0.5), _MIN_SPACING_ORDER)
    spacings = distinct_values[order:] - distinct_values[:-order]
    if len(spacings) <= 2 * order or _is_rounded(distinct_values, len(values)):
        return 1.0
    # Second differences remove the trend of the density. At random their variance is 6 / order.
    log_spacings = np.log(spacings)
    second_differences = (
        log_spacings[2 * order :] - 2 * log_spacings[order:-order] + log_spacings[: -2 * order]
    )
    return float(np.median(second_differences**2) / _CHI_SQUARE_MEDIAN / (6 / order))


def _is_rounded(distinct_values: NDArray, row_count: int) -> bool:
    """Return whether `distinct_values` lie on a grid, where gaps do not reflect the density."""
    gaps = np.diff(distinct_values)
    has_ties = len(distinct_values) < row_count
    return bool(has_ties and np.median(gaps) < _MAX_ROUNDED_GAP_RATIO * gaps.min())
