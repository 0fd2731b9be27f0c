"""One sample of rows, binned for the default method."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from first_py._data import Table
from first_py._data.sample_sizes import MAX_SAMPLE_SIZE
from first_py._data.subjects import find_identifier_columns, find_subject_codes
from first_py._data.subsets import get_factor_columns
from first_py._data.table import sort_by_location, sort_by_time
from first_py._kernels.sorting import compute_dense_ranks
from first_py._model.binning import BinnedColumns, Part, Term
from first_py._model.column_dynamics import ColumnDynamics
from first_py._model.hyperparameters import MAX_SCREENED_OUTPUTS, NEIGHBOR_COUNT, ROWS_PER_INTERVAL
from first_py._model.log_link import LogLinkFit
from first_py._model.regression import BasisRegression
from first_py._model.smoothers import NeighborSmoother, build_smoother
from first_py._model.whitener_fitting import fit_with_terms, is_still_fitted
from first_py._model.whitening import RowWhitener
from first_py._model.z_order import sort_by_z_order
from first_py._neighbors.sample import BATCH_COUNT, make_scoring_sample

# The total rows of the cached smoothers, and the values of a response with many outputs.
_MAX_CACHED_ROW_COUNT = 1 << 21
_MAX_RESPONSE_SIZE = 5 << 18
# On a few rows, `NEIGHBOR_COUNT` would be most of the table, so there is one per this many rows.
_MIN_ROWS_PER_NEIGHBOR = 10
# A fit is exact if it leaves less than this fraction of the sum of squares.
_EXACT_FIT_FRACTION = 1e-10
# The first rows usually suffice to refute that one column determines another.
_PREFIX_ROW_COUNT = 256


def get_max_sample_size(table: Table) -> int:
    """Return the size of the largest sample to search. A search holds its response many times."""
    if (output_count := table.target.values.shape[1]) <= MAX_SCREENED_OUTPUTS:
        return MAX_SAMPLE_SIZE
    return _MAX_RESPONSE_SIZE // output_count


def is_constant_within_levels(values: NDArray, codes: NDArray, level_count: int) -> bool:
    """Return whether rows with equal `codes` have equal `values`."""
    value_of_level = np.empty(level_count, values.dtype)
    for rows in slice(_PREFIX_ROW_COUNT), slice(None):
        levels = codes[rows].astype(np.intp)
        value_of_level[levels] = values[rows]
        if (value_of_level[levels] != values[rows]).any():
            return False
    return True


def _center_target(table: Table) -> NDArray[np.float64]:
    values = table.target.values.astype(np.float64, copy=False)
    return values.T - np.median(values, axis=0)[:, None]


class NoiseReduction(NamedTuple):
    """How a dataset's response was given the precision of more rows than it has.

    Attributes
    ----------
    observed
        The same rows with the response that was observed.
    restored_response
        The reduced response with its noise at the observed level again.
    terms
        The terms whose coefficients are those of all the rows.
    """

    observed: BinnedDataset
    restored_response: NDArray[np.float64]
    terms: Sequence[Term]


class Linearization(NamedTuple):
    """How a dataset's response was made from y under a log link.

    Attributes
    ----------
    fit
        The fit whose working response it is.
    observed
        The same rows with the response that was observed.
    terms, smoother_columns
        What a search had selected for that response.
    """

    fit: LogLinkFit
    observed: BinnedDataset
    terms: Sequence[Term]
    smoother_columns: Sequence[tuple[int, ...]]


class BinnedDataset:
    """A sample's table, bins and cached smoothers. Rows with times are sorted by them.

    Attributes
    ----------
    table
        Rows with times or coordinates and no groups get blocks as groups. That keeps them from
        being neighbors, and lets the test allow for the dependence that whitening leaves.
    identifier_columns
        The columns that together name the subjects of a panel, unless those are its groups.
    response
        Shape (outputs, rows), less its median, so that an outlier costs the others no precision.
    factor_of_column, factor_widths
        Each column's factor, and the number of columns in that factor.
    noise_fraction
        The variance of a fit's coefficients, over what these rows alone would give. It is below 1
        if further rows were streamed.
    reduction
        None unless the noise in `response` is reduced by that fraction.
    linearization
        None unless `response` and the weights of `whitener` are the working ones of a log link.
    design
        The cache of `get_design`.
    """

    noise_fraction = 1.0
    reduction: NoiseReduction | None = None
    linearization: Linearization | None = None
    design: Any = None

    def __init__(self, table: Table, n_knn: int | None = None) -> None:
        self.has_groups = table.rows.groups is not None
        self.identifier_columns: frozenset[int] = frozenset()
        self._series: NDArray[np.integer] | None = None
        if table.rows.times is not None:
            table = self._sort_into_series(table)
        elif table.rows.coordinates is not None:
            table = sort_by_location(table, block_count=BATCH_COUNT)
        self.table, self.bins = table, BinnedColumns(table)
        self.whitener = self._create_whitener(table)
        self.response = _center_target(table)
        sizes = np.array([len(columns) for columns in table.features.factor_columns])
        columns = self.get_columns(table.features.usable_factors)
        self.factor_of_column = np.empty(len(columns), np.int64)
        self.factor_of_column[columns] = np.repeat(np.arange(len(sizes)), sizes)
        self.factor_widths = sizes[self.factor_of_column]
        self.factor_count = int(np.count_nonzero(sizes))
        self._sample = make_scoring_sample(table, self.response[:1].T, np.ones(table.row_count))
        default_count = min(NEIGHBOR_COUNT, max(table.row_count // _MIN_ROWS_PER_NEIGHBOR, 2))
        count = default_count if n_knn is None else n_knn - 1
        self._neighbor_count = max(min(count, self._sample.available_neighbor_count), 1)
        self._smoothers: dict[tuple[int, ...], NeighborSmoother] = {}
        self._z_order: tuple[tuple[int, ...], NDArray[np.int64]] | None = None
        self._cell_codes: dict[int, NDArray[np.uint32]] = {}
        self._is_determined: dict[tuple[int, ...], bool] = {}

    def _sort_into_series(self, table: Table) -> Table:
        """Return `table` in time order with groups, and record its series.

        The subjects of a panel become its groups, unless it has `identifier_columns`. A smoother in
        those needs the other rows of a subject as neighbors, which groups would exclude.
        """
        if not self.has_groups and (codes := find_subject_codes(table)) is not None:
            times = np.column_stack([np.asarray(table.rows.times)[:, 0], codes])
            self.identifier_columns = find_identifier_columns(table, codes)
            self.has_groups = not self.identifier_columns
            table = table.replace_row_structure(
                times=times, groups=codes if self.has_groups else None
            )
        table = sort_by_time(table, block_count=BATCH_COUNT)
        self._series = table.rows.groups if self.has_groups else np.asarray(table.rows.times)[:, 1]
        return table

    def _create_whitener(self, table: Table) -> RowWhitener:
        are_subjects = self.has_groups or bool(self.identifier_columns)
        return RowWhitener.from_table(table, self._series, are_subjects=are_subjects)

    def get_columns(self, factors: Iterable[int]) -> list[int]:
        """Return the columns of `factors`."""
        return list(get_factor_columns(self.table, factors))

    def get_factors(self, columns: Iterable[int]) -> tuple[int, ...]:
        """Return the factors of `columns`, each once."""
        return tuple(dict.fromkeys(map(self.factor_of_column.item, columns)))

    def replace_response(self, response: NDArray) -> Self:
        """Return the same sample with another `response`, of shape (outputs, rows)."""
        other = copy(self)
        other.response = response
        vars(other).pop("dynamics", None)
        return other

    def add_raw_values(self, raw_values: dict[Part, NDArray[np.float32]]) -> Self:
        """Return the same sample, whose terms may also use the parts in `raw_values`."""
        other = copy(self)
        other.bins = copy(self.bins)
        other.bins.raw_values = self.bins.raw_values | raw_values
        if (linearization := self.linearization) is not None:
            observed = linearization.observed.add_raw_values(raw_values)
            other.linearization = linearization._replace(observed=observed)
        return other

    def record_stream(self, row_count: int, noise_fraction: float) -> Self:
        """Return the same sample, of whose fit `row_count` streamed rows give the coefficients."""
        other = copy(self)
        other.table = self.table.replace_row_structure(source_row_count=row_count)
        other.noise_fraction = noise_fraction
        return other

    def reduce_noise(self, response: NDArray, reduction: NoiseReduction) -> Self:
        """Return the same sample with the `response` that `reduction` made."""
        other = self.replace_response(response)
        other.reduction = reduction
        return other

    def linearize(self, linearization: Linearization) -> Self:
        """Return the same sample with the working response and weights of `linearization`."""
        other = self.replace_response(linearization.fit.working_response)
        weighted = self.table.replace_row_structure(weights=linearization.fit.working_weights)
        other.whitener, other.linearization = self._create_whitener(weighted), linearization
        return other

    def replace_target(self, table: Table) -> Self:
        """Return the same sample with the target and the weights of `table`."""
        other = self.replace_response(_center_target(table))
        other.table, other.whitener = table, self._create_whitener(table)
        return other

    def ignore_correlation(self) -> Self:
        """Return the same sample, to be fitted without filters in time or space."""
        return self.replace_whitener(self.whitener.ignore_correlation())

    def replace_whitener(self, whitener: RowWhitener) -> Self:
        """Return the same sample, whose fits start from `whitener`."""
        other = copy(self)
        other.whitener = whitener
        return other

    @cached_property
    def dynamics(self) -> ColumnDynamics:
        """Which columns are lags of y, and which drift."""
        return ColumnDynamics(self.table, self.bins, self.whitener, self.response[0])

    def fit_whitener(self, regression: BasisRegression, response: NDArray) -> RowWhitener:
        """Return the whitener in time or space for `response` on the terms of `regression`."""
        terms, rss = regression.terms, np.vdot(regression.residuals, regression.residuals)
        if (
            regression.whitener.filters is None
            and rss < _EXACT_FIT_FRACTION * regression.explained_sum_of_squares
        ):
            return regression.whitener  # A filter of rounding errors would remove a periodic term.
        has_lags = any(self.dynamics.is_lagged(column) for term in terms for column, _ in term)
        if not has_lags and is_still_fitted(regression.whitener, regression.residuals):
            return regression.whitener
        values = self.bins.evaluate_terms(terms)
        return fit_with_terms(self.whitener, self.table, values, response, has_lags=has_lags)

    def center_series(self, series: NDArray) -> NDArray[np.float64]:
        """Subtract the weighted mean from each row of `series`, of shape (series, rows)."""
        return series - self._compute_means(series)[:, None]

    def compute_variance(self, series: NDArray) -> float:
        """Return the weighted variance of `series`, summed over its rows."""
        return float(self._compute_means(self.center_series(series) ** 2).sum())

    def _compute_means(self, series: NDArray) -> NDArray[np.float64]:
        if (weights := self.table.rows.weights) is None:
            return series.sum(axis=1) / series.shape[1]
        return series @ weights / weights.sum()

    def is_determined(self, columns: Sequence[int], other_columns: Iterable[int]) -> bool:
        """Return whether `columns` are constant within the levels of one of `other_columns`."""
        values = self.table.features.values
        for column in other_columns:
            if (level_count := self.table.features.level_counts[column]) > 2:
                if (key := (column, *columns)) not in self._is_determined:
                    self._is_determined[key] = all(
                        is_constant_within_levels(values[c], values[column], level_count)
                        for c in columns
                    )
                if self._is_determined[key]:
                    return True
        return False

    def get_smoother(self, columns: Iterable[int]) -> NeighborSmoother:
        """Return the kNN smoother in `columns`."""
        key = tuple(sorted(columns))
        # Another thread may clear the cache at any time, so it is read only once.
        if (smoother := self._smoothers.get(key)) is None:
            if len(self._smoothers) * self.table.row_count > _MAX_CACHED_ROW_COUNT:
                self._smoothers.clear()
            smoother = build_smoother(self._sample, self.bins, key, self._neighbor_count)
            self._smoothers[key] = smoother
        return smoother

    def get_cell_codes(self, column: int) -> NDArray[np.uint32]:
        """Return each row's cell: its level or its run of adjacent values, in `column`."""
        if column not in self._cell_codes:
            values = self.table.features.values[column]
            if self.bins.is_ordered[column]:  # A run ends only between distinct values.
                values = np.sort(values).searchsorted(values) // ROWS_PER_INTERVAL
            self._cell_codes[column] = compute_dense_ranks(values).astype(np.uint32)
        return self._cell_codes[column]

    def get_z_order(self, columns: Sequence[int]) -> NDArray[np.int64]:
        """Return `sort_by_z_order` in `columns`. The last result is cached."""
        if (cached := self._z_order) is None or cached[0] != tuple(columns):
            self._z_order = cached = tuple(columns), sort_by_z_order(self.bins, columns)
        return cached[1]

    @property
    def has_neighbors(self) -> bool:
        """Whether any row lies outside the largest group."""
        return self._sample.available_neighbor_count > 0
