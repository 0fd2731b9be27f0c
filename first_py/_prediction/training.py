"""Copying the data of a search, so that a model can be fitted after the call returns."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from first_py._data.row_structure import normalize_weights
from first_py._data.source import Source
from first_py._data.table import Table, take_rows
from first_py._inference.selection_model import SelectionModel
from first_py._kernels.histogram import BIN_SUBDIVISIONS
from first_py._model.basis import RAW_RECIPROCAL, get_basis_dictionary
from first_py._model.binning import Term
from first_py._model.whitening import RowWhitener
from first_py._prediction.bin_mapper import KNOT_CAPACITY, BinMapper
from first_py._prediction.blocks import BasisLibrary, Block, merge_blocks
from first_py._prediction.forward_path import PathProblem
from first_py._prediction.hyperparameters import FOLD_COUNT, MAX_TRAINING_ROWS
from first_py._prediction.schema import ColumnSchema, InputSchema, read_training_column
from first_py._prediction.smoother import SmootherFit, compute_coordinates, fit_smoother


class TrainingSet:
    """The columns of `factors`, on up to `MAX_TRAINING_ROWS` of the rows of `model`.

    It shares no memory with the user's data. Without `source`, as in a worker, columns are ranks.

    Attributes
    ----------
    columns, dataset_rows
        The indices of its columns and rows in the table of `model`.
    values
        Shape (columns, rows), with NaN for missing.
    weights
        Shape (rows,), of mean 1.
    schema
        How to read `values` from new rows; None without `source`.
    smoother_columns
        The columns of each kNN smoother, as indices into `values`.
    """

    def __init__(
        self, model: SelectionModel, source: Source | None, factors: Sequence[int]
    ) -> None:
        dataset = model.dataset
        self.table, rows = _limit_rows(dataset.table)
        columns = dataset.get_columns(factors)
        self.columns, self.dataset_rows = columns, rows
        index_of_column = {column: index for index, column in enumerate(columns)}
        self.factor_of_column = dataset.factor_of_column[columns]
        self.is_ordered = self.table.features.level_counts[columns] == 0
        if source is not None:  # The search takes two numbers as levels, but they are no codes.
            self.is_ordered |= ~np.isin(source.input_indices[columns], list(source.inputs.codes))
        self.values, self.schema = read_columns(self.table, source, columns)
        self.weights = _combine_weights(self.table)
        self.required_factors = [factor for factor in model.factors if factor in factors]
        # Levels beyond the capacity of a lookup table are fitted by their shrunken means.
        level_counts = self.table.features.level_counts
        smoother_columns: list[tuple[int, ...]] = [
            (column,)
            for column in dataset.get_columns(self.required_factors)
            if level_counts[column] > KNOT_CAPACITY
        ]
        smoother_columns += [smoother.columns for smoother in model.smoothers]
        self.smoother_columns = [
            [index_of_column[column] for column in columns]
            for columns in dict.fromkeys(smoother_columns)
            if index_of_column.keys() >= set(columns)
        ]
        self._search_terms: list[Term] = [
            tuple([(index_of_column[column], function) for column, function in term])
            for term in model.regression.ranked_terms
            if term and index_of_column.keys() >= dict(term).keys()
        ]
        self._search_positions = {
            index_of_column[column]: dataset.bins.binned_values[column, rows].copy()
            for column in model.regression.columns & index_of_column.keys()
        }
        regression = model.regression
        self._design_effect = regression.design_effect
        self._whitener = (
            regression.whitener
            if self.table is dataset.table
            else RowWhitener.from_table(self.table)
        )
        self._group_correlation = regression.intraclass_correlation if dataset.has_groups else 0.0
        # The encoded columns are no longer needed, and a wide table's are large.
        self.table = self.table.replace_features(values=np.empty((0, self.table.row_count)))

    def build_path_problem(self) -> PathProblem:
        """Bin the columns, and return the problem that a forward path solves on them."""
        library = BasisLibrary(self.values, self.is_ordered)
        blocks = self._tabulate_search_terms(library)
        is_linear = [max(dict(term).values()) < 0 for term in self._search_terms]
        return PathProblem(
            library=library,
            target=self.table.target.values.T.astype(np.float64),
            factor_of_column=self.factor_of_column,
            required_factors=self.required_factors,
            search_blocks=blocks,
            linear_block=merge_blocks(list(compress(blocks, is_linear))),
            whiten=self._whiten,
            effective_row_count=self.table.row_count / max(self._design_effect, 1),
        )

    def fit_smoothers(
        self, mapper: BinMapper, residuals: NDArray, columns: NDArray[np.intp]
    ) -> Iterator[SmootherFit]:
        """Fit each smoother within `columns`, to `residuals`; yield those that help."""
        for smoother_columns in map(np.array, self.smoother_columns):
            if np.isin(smoother_columns, columns).all():
                coordinates = compute_coordinates(mapper, self.values, smoother_columns)
                fit = fit_smoother(
                    smoother_columns,
                    coordinates,
                    residuals,
                    self.weights,
                    find_fold_bounds(self.table),
                )
                if fit.coefficient > 0:
                    residuals = residuals - fit.predictions
                    yield fit

    def _whiten(self, values: NDArray) -> NDArray:
        """Apply the search's weights and autoregression, and remove any random intercepts."""
        whitened = self._whitener.whiten(values)
        if not self._group_correlation:
            return whitened
        return self._whitener.remove_random_intercepts(whitened, self._group_correlation)

    def _tabulate_search_terms(self, library: BasisLibrary) -> list[Block]:
        """Return the search's terms as blocks of `library`, strongest first."""
        dictionary, functions = get_basis_dictionary().midpoint_values, {}
        for column, function in dict.fromkeys(part for term in self._search_terms for part in term):
            if function < 0:
                is_reciprocal = function == RAW_RECIPROCAL
                functions[column, function] = library.add_raw_function(column, is_reciprocal)
                continue
            values = dictionary[function, self._search_positions[column] // BIN_SUBDIVISIONS]
            functions[column, function] = library.add_row_function(column, values)
        return [
            library.build_product(tuple(dict(term)), [functions[part] for part in term])
            for term in self._search_terms
        ]


def find_fold_bounds(table: Table) -> list[int]:
    """Return the row bounds of contiguous folds, which split no group or time block."""
    row_count, groups = table.row_count, table.rows.groups
    starts = np.arange(FOLD_COUNT) * row_count // FOLD_COUNT
    if groups is not None:
        starts = np.append(np.searchsorted(groups, groups[starts]), np.searchsorted(groups, 1))
    return [*np.unique(starts).tolist(), row_count]


def _limit_rows(table: Table) -> tuple[Table, NDArray[np.intp] | slice]:
    """Return at most about `MAX_TRAINING_ROWS` rows of `table`, reweighted, and their indices.

    A row's inclusion probability grows with its part in the variance of any output, so that the
    rows of a rare class are kept.
    """
    if table.row_count <= MAX_TRAINING_ROWS:
        return table, slice(None)
    weights = np.ones(table.row_count) if table.rows.weights is None else table.rows.weights
    squares = np.square(table.target.values)
    influences = squares @ (1 / (weights @ squares + 1e-300)) * weights
    sizes = np.maximum(influences / influences.mean(), 1)
    probabilities = np.minimum(sizes * (MAX_TRAINING_ROWS / sizes.sum()), 1)
    # The rows are already shuffled, so systematic sampling is random, and keeps their order.
    rows = np.flatnonzero(np.diff(np.floor(np.cumsum(probabilities)), prepend=0))
    sample_weights = normalize_weights(weights[rows] / probabilities[rows])
    return take_rows(table, rows).replace_row_structure(weights=sample_weights), rows


def read_columns(
    table: Table, source: Source | None, columns: list[int]
) -> tuple[NDArray[np.float64], InputSchema | None]:
    """Return the values of `columns` in `source` and their schema, or else the ranks in `table`."""
    if source is None:
        values = table.features.values[columns].astype(np.float64)
        values[values >= table.features.missing_sentinels[columns, None]] = np.nan
        return values, None
    values, schemas = np.empty((len(columns), table.row_count)), list[ColumnSchema]()
    for index, column in enumerate(columns):
        values[index], schema = read_training_column(source, column, table.rows.source_indices)
        schemas.append(schema)
    return values, InputSchema(
        tuple(schemas), len(source.container.names), source.container.has_names
    )


def _combine_weights(table: Table) -> NDArray[np.float64]:
    weights = np.ones(table.row_count)
    for factor in table.rows.weights, table.rows.replicate_counts:
        weights = weights if factor is None else weights * factor
    return weights / weights.mean()
