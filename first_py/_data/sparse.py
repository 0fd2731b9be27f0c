"""Column access to sparse matrices, and screening of those with too many columns to encode."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Encoded columns are dense. The limit is this many columns, or this many values if that is more.
_MIN_ENCODED_COLUMNS = 256
_MAX_ENCODED_VALUES = 1 << 23
# Each round of screening selects an equal part of the columns.
_SCREENING_ROUNDS = 4
# Between rounds, y is regressed on at most this many columns, which bounds the Gram matrix.
_MAX_REGRESSION_COLUMNS = 512
# A column with a stored value in at least this fraction of the rows has priority in screening.
_DENSE_COLUMN_FRACTION = 0.25
# This ridge, relative to the unit variances, makes the Gram matrix of collinear columns definite.
_RELATIVE_RIDGE = 1e-8
# A variance below this fraction of the mean square is cancellation error.
_RELATIVE_VARIANCE_FLOOR = 1e-12
# Added to divisors that are 0 for an all-zero column or series.
_DIVISOR_FLOOR = 1e-300


def is_sparse(data: Any) -> bool:
    """Return whether `data` is a SciPy sparse matrix or array."""
    sparse = sys.modules.get("scipy.sparse")  # If it was never imported, nothing is sparse.
    return sparse is not None and bool(sparse.issparse(data))


class SparseColumns:
    """A sparse `matrix` as a sequence of columns, each densified on access."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix.tocsc(copy=True)
        self.matrix.sum_duplicates()

    def __len__(self) -> int:
        return int(self.matrix.shape[1])

    def __getitem__(self, column_index: int) -> NDArray:
        matrix = self.matrix
        start, stop = matrix.indptr[column_index], matrix.indptr[column_index + 1]
        column = np.zeros(matrix.shape[0], matrix.dtype)
        column[matrix.indices[start:stop]] = matrix.data[start:stop]
        return column

    @property
    def max_encoded_count(self) -> int:
        """The largest number of columns to encode."""
        return max(_MIN_ENCODED_COLUMNS, _MAX_ENCODED_VALUES // max(self.matrix.shape[0], 1))

    def compute_correlation_scores(
        self, row_indices: NDArray, series: NDArray
    ) -> NDArray[np.float64]:
        """Return the z score of each column, at `row_indices`, against each centered `series`.

        `series` has shape (series, rows), and the result (series, columns).
        """
        matrix = self._get_finite_rows(row_indices)
        weights = np.full(len(row_indices), 1 / len(row_indices))
        means, mean_squares = _compute_moments(matrix, weights)
        variance_floors = _RELATIVE_VARIANCE_FLOOR * mean_squares + _DIVISOR_FLOOR
        standard_deviations = np.sqrt((mean_squares - means**2).clip(variance_floors))
        series_norms = np.linalg.norm(series, axis=1)[:, None] + _DIVISOR_FLOOR
        return series @ matrix / standard_deviations / series_norms

    def screen_columns(
        self, row_indices: NDArray | None, y: NDArray, weights: NDArray | None
    ) -> NDArray:
        """Return the sorted indices of the `max_encoded_count` columns most relevant to `y`.

        This is iterated sure independence screening (Fan and Lv, 2008): each round selects the
        columns most correlated with the residuals of a linear fit in those selected before. Dense
        columns have priority, since they can be relevant without any correlation.

        `y`, of shape (rows, outputs), and `weights` correspond to `row_indices`.
        """
        matrix = self._get_finite_rows(row_indices)
        row_count = len(y)
        is_sparse_column = np.diff(matrix.indptr) < _DENSE_COLUMN_FRACTION * row_count
        weights = np.ones(row_count) if weights is None else weights
        means, mean_squares = _compute_moments(matrix, weights / row_count)
        scales = np.sqrt((mean_squares - means**2).clip(0))
        scales[scales == 0] = np.inf
        selected, regressor_count = np.empty(0, np.intp), -1
        for round_number in range(1, _SCREENING_ROUNDS + 1):
            if len(regressors := selected[:_MAX_REGRESSION_COLUMNS]) > regressor_count:
                design = matrix[:, regressors].multiply(1 / scales[regressors]).tocsc()
                residuals = _compute_residuals(design, y, weights) if len(regressors) else y
                scores = np.linalg.norm(matrix.T @ (residuals * weights[:, None]), axis=1) / scales
                ranking, regressor_count = np.lexsort([-scores, is_sparse_column]), len(regressors)
            total_count = self.max_encoded_count * round_number // _SCREENING_ROUNDS
            ranking = ranking[~np.isin(ranking, selected)]
            selected = np.append(selected, ranking[: total_count - len(selected)])
        return np.sort(selected)

    def _get_finite_rows(self, row_indices: NDArray | None) -> Any:
        """Return the rows at `row_indices` in float64, with 0 for non-finite values.

        The result may share memory with `matrix`.
        """
        matrix = self.matrix if row_indices is None else self.matrix[row_indices]
        values = matrix.data.astype(np.float64, copy=False)
        if not (is_finite := np.isfinite(values)).all():
            values = np.where(is_finite, values, 0)
        return _replace_values(matrix, values)


def _replace_values(matrix: Any, values: NDArray) -> Any:
    """Return a matrix that shares the sparsity structure of the CSC `matrix`, and has `values`."""
    return type(matrix)((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def _compute_moments(matrix: Any, weights: NDArray) -> tuple[NDArray, NDArray]:
    """Return the sums, under `weights`, of each column of `matrix` and of its squares."""
    return matrix.T @ weights, _replace_values(matrix, np.square(matrix.data)).T @ weights


def _compute_residuals(design: Any, y: NDArray, weights: NDArray) -> NDArray[np.float64]:
    """Return the weighted least-squares residuals of a centered `y` on the sparse `design`.

    The intercept is removed from the Gram matrix, because centering `design` would densify it.
    """
    weighted = design.multiply(weights[:, None]).tocsc()
    means = design.T @ weights / len(y)
    gram = (weighted.T @ design).toarray() - len(y) * np.outer(means, means)
    gram[np.diag_indices_from(gram)] += _RELATIVE_RIDGE * len(y)
    coefficients = np.linalg.solve(gram, weighted.T @ y)
    return y - (design @ coefficients - means @ coefficients)
