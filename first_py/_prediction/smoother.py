"""A kNN smoother of a model's residuals, for effects too rough for its splines."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.spatial import KDTree

from first_py._prediction.bin_mapper import KNOT_CAPACITY, MISSING_BIN, TABLE_WIDTH, BinMapper
from first_py._prediction.blocks import evaluate_terms
from first_py._prediction.cell_index import CellIndex
from first_py._prediction.hyperparameters import (
    MAX_SMOOTHER_COEFFICIENT,
    SMOOTHER_NEIGHBOR_COUNT,
    SMOOTHER_PSEUDO_COUNTS,
)

# Quantiles lie in [0, 1]. Different levels are so far apart that they carry no weight.
_MISSING_COORDINATE, _LEVEL_SPACING = -1.0, 1e4


class ResidualSmoother(NamedTuple):
    """A distance-weighted mean of the residuals at the nearest training points, shrunk toward 0.

    Attributes
    ----------
    columns
        The indices of the model's columns in which distances are measured.
    cell_index
        The distinct training coordinates.
    moments
        Shape (points, 1 + outputs): each point's total weight, then its weighted residuals.
    bandwidth
        The distance at which a point has half its weight.
    pseudo_count, coefficient
        The weight of a residual of 0 in each mean, and the multiplier of that mean.
    explained_variance
        The cross-validated fall in the mean squared residual, summed over outputs.
    """

    columns: NDArray[np.intp]
    cell_index: CellIndex
    moments: NDArray[np.float64]
    bandwidth: float
    pseudo_count: float
    coefficient: float
    explained_variance: float

    def predict(self, coordinates: NDArray[np.float32]) -> NDArray[np.float64]:
        """Return the smoothed residuals at `coordinates` (rows, columns), as (outputs, rows)."""
        sums = self.cell_index.sum_neighbors(coordinates, self.moments, self.bandwidth).T
        return sums[1:] * (self.coefficient / (sums[0] + self.pseudo_count))


class SmootherFit(NamedTuple):
    """The fields of a `ResidualSmoother` with unindexed `points`, and out-of-fold `predictions`."""

    columns: NDArray[np.intp]
    points: NDArray[np.float32]
    moments: NDArray[np.float64]
    bandwidth: float
    pseudo_count: float
    coefficient: float
    explained_variance: float
    predictions: NDArray[np.float64]

    def build_smoother(self, columns: NDArray[np.intp]) -> ResidualSmoother:
        """Index the points, for a model that has only the sorted training `columns`."""
        return ResidualSmoother(
            np.searchsorted(columns, self.columns),
            CellIndex.build(self.points),
            self.moments,
            self.bandwidth,
            self.pseudo_count,
            self.coefficient,
            self.explained_variance,
        )


def compute_coordinates(
    mapper: BinMapper, values: NDArray, columns: NDArray
) -> NDArray[np.float32]:
    """Return `columns` of `values` as quantiles or spaced level codes, of shape (rows, columns)."""
    coordinates = np.empty((values.shape[1], len(columns)), np.float32)
    table, terms = np.zeros((1, TABLE_WIDTH), np.float32), np.zeros((1, 1), np.int64)
    table[0, MISSING_BIN] = _MISSING_COORDINATE
    for axis, column in enumerate(columns):
        if mapper.is_ordered[column]:
            table[0, :KNOT_CAPACITY] = mapper.quantiles[column]
            column_values = np.ascontiguousarray(values[column : column + 1])
            positions = mapper.select_columns(columns[axis : axis + 1]).transform(column_values)
            coordinates[:, axis] = evaluate_terms(terms, table, terms[0], positions)[0]
        else:
            coordinates[:, axis] = np.fmax(values[column], _MISSING_COORDINATE) * _LEVEL_SPACING
    return coordinates


def fit_smoother(
    columns: NDArray,
    coordinates: NDArray[np.float32],
    residuals: NDArray,
    weights: NDArray,
    fold_bounds: list[int],
) -> SmootherFit:
    """Fit `residuals` (outputs, rows), with the shrinkage that cross-validates best."""
    points, point_of_row = np.unique(coordinates, axis=0, return_inverse=True)
    nearest_distances = KDTree(points).query(points[:: -(-len(points) // 1000)], [2])[0]
    bandwidth = min(float(np.median(nearest_distances)), 1.0)

    def sum_by_point(row_weights: NDArray) -> NDArray[np.float64]:
        series = row_weights, *(residuals * row_weights)
        return np.array([np.bincount(point_of_row, values) for values in series])

    held_out_sums = np.empty((1 + len(residuals), len(weights)))
    for start, stop in pairwise(fold_bounds):
        training_weights = weights.copy()
        training_weights[start:stop] = 0
        held_out_sums[:, start:stop] = _sum_exact_neighbors(
            points, sum_by_point(training_weights), coordinates[start:stop], bandwidth
        )
    totals, sums = held_out_sums[0], held_out_sums[1:]

    def compute_gain(pseudo_count: float) -> tuple[float, float]:
        means = sums / (totals + pseudo_count)
        covariance = max(float(np.vdot(means * weights, residuals)), 0)
        variance = float(np.vdot(means * weights, means)) + 1e-300
        coefficient = min(covariance / variance, MAX_SMOOTHER_COEFFICIENT)
        return coefficient * (2 * covariance - coefficient * variance), coefficient

    pseudo_count = max(SMOOTHER_PSEUDO_COUNTS, key=compute_gain)
    gain, coefficient = compute_gain(pseudo_count)
    return SmootherFit(
        columns=columns,
        points=points,
        moments=np.ascontiguousarray(sum_by_point(weights).T),
        bandwidth=bandwidth,
        pseudo_count=pseudo_count,
        coefficient=coefficient,
        explained_variance=gain / weights.sum(),
        predictions=coefficient * sums / (totals + pseudo_count),
    )


def _sum_exact_neighbors(
    points: NDArray, moments: NDArray, queries: NDArray, bandwidth: float
) -> NDArray[np.float64]:
    """Return the kernel-weighted sums of `moments` (moments, points) around each of `queries`.

    The first moment is a weight, and points without any are skipped. For one pass over a fold,
    an exact search costs less than building a `CellIndex`.
    """
    (used,) = moments[0].nonzero()
    ranks = np.arange(min(SMOOTHER_NEIGHBOR_COUNT, len(used))) + 1
    distances, neighbors = KDTree(points[used]).query(queries, ranks)
    kernel, neighbors = 1 / (1 + (distances / bandwidth) ** 2), used[neighbors]
    return np.array([np.sum(kernel * moment[neighbors], axis=1) for moment in moments])
