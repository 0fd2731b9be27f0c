"""Terms in the user's values and their reciprocals, and the screen for a y that needs them.

Functions of ranks cannot follow the gaps between a column's values. Where y is nearly a sum, a
product or a ratio of columns, that misfit can be most of the residuals.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from first_py._data.source import Source
from first_py._data.table import Table
from first_py._model.basis import RAW_RECIPROCAL, compute_reciprocals
from first_py._model.binning import Part, Term
from first_py._model.dataset import BinnedDataset
from first_py._model.hyperparameters import (
    MAX_SCREENED_OUTPUTS,
    MIN_ROWS_PER_PARAMETER,
    RAW_VALUE_SCREENING_ROWS,
)
from first_py._model.regression import BasisRegression

# Returns the values of an ordered column at some `source_indices`, with NaN for missing.
type ValueReader = Callable[[int, NDArray[np.integer]], NDArray[np.float64]]

# A sample of the rows has this many of the largest residuals, since a long tail has few rows.
_EXTREME_ROW_COUNT = 32
_FOLD_COUNT = 8
# The most values that are copied for workers. Further columns are searched by their ranks alone.
_MAX_STORED_SIZE = 1 << 22


class StoredValues(NamedTuple):
    """A copy of the user's `values` by column and source index, which a worker can receive."""

    values: dict[int, NDArray[np.float64]]

    @classmethod
    def from_source(cls, source: Source, table: Table) -> Self:
        """Copy the leading ordered columns of `table`, within a memory limit."""
        rows = np.arange(table.rows.source_indices.max() + 1)
        columns = np.flatnonzero(table.features.level_counts == 0)[: _MAX_STORED_SIZE // len(rows)]
        return cls({column: source.get_numeric_values(column, rows) for column in columns.tolist()})

    def read_values(self, column: int, source_indices: NDArray[np.integer]) -> NDArray[np.float64]:
        """Serve as a `ValueReader`. A column that is not stored is missing in every row."""
        values = self.values.get(column)
        return np.full(len(source_indices), np.nan) if values is None else values[source_indices]


def attach_raw_values(
    dataset: BinnedDataset, read_values: ValueReader, terms: Sequence[Term]
) -> BinnedDataset:
    """Return `dataset` with any raw values that `terms` use."""
    raw_values = _read_z_scores(read_values, terms, dataset.table.rows.source_indices)
    return dataset.add_raw_values(raw_values) if raw_values else dataset


def evaluate_on_rows(
    dataset: BinnedDataset, read_values: ValueReader, terms: Sequence[Term], rows: NDArray
) -> NDArray[np.float32]:
    """Return the values of `terms` at the indices `rows`, and read no other raw values."""
    bins = dataset.bins.take_rows(rows)
    bins.raw_values |= _read_z_scores(read_values, terms, dataset.table.rows.source_indices[rows])
    return bins.evaluate_float32(terms)


def _read_z_scores(
    read_values: ValueReader, terms: Sequence[Term], source_indices: NDArray[np.integer]
) -> dict[Part, NDArray[np.float32]]:
    """Return the z scores at `source_indices` of each part of `terms` that needs raw values.

    A missing value gets 0.
    """
    parts = list(dict.fromkeys(part for term in terms for part in term if part[1] < 0))
    if not parts:
        return {}
    by_column = {column: read_values(column, source_indices) for column in dict(parts)}
    values = np.array([by_column[column] for column, _ in parts])
    is_reciprocal = np.array([function == RAW_RECIPROCAL for _, function in parts])
    values[is_reciprocal] = compute_reciprocals(values[is_reciprocal])
    is_missing = np.isnan(values)
    values[is_missing] = 0
    values /= np.abs(values).max(axis=1, keepdims=True) + 1e-300  # so that no sum overflows
    present_counts = np.maximum(values.shape[1] - is_missing.sum(axis=1), 1)
    values -= (values.sum(axis=1) / present_counts)[:, None]
    values[is_missing] = 0
    values /= np.sqrt(np.vecdot(values, values) / values.shape[1] + 1e-300)[:, None]
    return dict(zip(parts, values.astype(np.float32), strict=True))


def _select_screening_rows(residuals: NDArray, term_count: int) -> tuple[NDArray[np.intp], NDArray]:
    """Return a sample of the rows of `residuals`, and the square root of each one's weight."""
    row_count = residuals.shape[1]
    stride = row_count // max(RAW_VALUE_SCREENING_ROWS, MIN_ROWS_PER_PARAMETER * term_count)
    if stride < 2:
        return np.arange(row_count), np.ones(row_count)
    weights = np.zeros(row_count)
    weights[::stride] = stride
    squares = np.einsum("ij,ij->j", residuals, residuals)
    weights[np.argpartition(squares, -_EXTREME_ROW_COUNT)[-_EXTREME_ROW_COUNT:]] = 1
    (rows,) = weights.nonzero()
    return rows, np.sqrt(weights[rows])


def estimate_noise_ratio(
    dataset: BinnedDataset,
    read_values: ValueReader,
    fitted_values: NDArray,
    old_terms: Sequence[Term],
    new_terms: Sequence[Term],
) -> float:
    """Return about the fraction of the noise that `new_terms` leave in the fit on `old_terms`."""
    response, terms = dataset.response[:MAX_SCREENED_OUTPUTS], [*old_terms, *new_terms]
    rows, scales = _select_screening_rows(response - fitted_values[: len(response)], len(terms))
    if (weights := dataset.table.rows.weights) is not None:
        scales = scales * np.sqrt(weights[rows])
    values = evaluate_on_rows(dataset, read_values, terms, rows)
    series = np.concatenate([values, response[:, rows]]) * scales
    gram = series @ series.T
    gram.flat[:: len(gram) + 1] *= 1 + 1e-9  # against exact collinearity
    gram.flat[:: len(gram) + 1] += 1e-100
    # In the rows of the response, each column of the factor holds what one regressor explains.
    factor = np.linalg.cholesky(gram)
    squares = np.square(factor[len(terms) :, len(old_terms) :]).sum(axis=0)
    rss_ratio = float(squares[len(new_terms) :].sum() / squares.sum())
    return rss_ratio * (len(rows) - len(old_terms)) / (len(rows) - len(terms))


def compute_held_out_error(regression: BasisRegression) -> float:
    """Return the cross-validated mean squared error of `regression`, in folds of whole groups."""
    values, response = regression.values.astype(np.float64), regression.response
    starts = regression.whitener.group_starts
    starts = np.arange(values.shape[1]) if starts is None else starts
    bounds = np.unique(starts[np.arange(_FOLD_COUNT) * len(starts) // _FOLD_COUNT])
    gram, cross_products, total = values @ values.T, values @ response.T, 0.0
    gram.flat[:: len(gram) + 1] *= 1 + 1e-12  # A term may rest on the rows of one fold.
    for start, stop in pairwise([*bounds, None]):
        fold, observed = values[:, start:stop], response[:, start:stop]
        coefficients = np.linalg.solve(gram - fold @ fold.T, cross_products - fold @ observed.T)
        total += np.sum(np.square(observed - coefficients.T @ fold))
    return total / response.size
