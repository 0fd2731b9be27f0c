"""The points at which the effect curve of a column is evaluated."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._inference.design import DesignDiagnostics
from first_py._kernels.histogram import BIN_COUNT, BIN_SUBDIVISIONS
from first_py._model.basis import MISSING_BIN

# Enough points for a smooth plot. A point for missing values is additional.
_MAX_POINT_COUNT = 41


class EffectGrid(NamedTuple):
    """The points of one curve, and the assignment of rows to them.

    Attributes
    ----------
    representative_rows
        Shape (points,). A row that has each point's value.
    nearest_points, row_weights
        Shape (rows,). Each row's nearest point, and its weight.
    parents
        Shape (points,). The point from which each one's local effect is measured: the previous
        point, the most frequent level or, for missing values, the median.
    point_weights
        Shape (points,). The total weight of the rows at each point.
    ordered_count
        The number of leading points that are ordered values. It is 0 for an unordered column.
    """

    representative_rows: NDArray[np.intp]
    nearest_points: NDArray[np.intp]
    row_weights: NDArray[np.float64]
    parents: NDArray[np.intp]
    point_weights: NDArray
    ordered_count: int

    @property
    def probabilities(self) -> NDArray[np.float64]:
        """The fraction of the total weight at each point."""
        return self.point_weights / self.point_weights.sum()

    def center_curves(self, curves: NDArray) -> NDArray[np.float64]:
        """Subtract the weighted mean from `curves`, of shape (points, curves)."""
        return curves - self.probabilities @ curves

    def sum_by_point(self, values: NDArray) -> NDArray[np.float64]:
        """Return weighted sums of `values`, from shape (series, rows) to (series, points)."""
        return np.array(
            [np.bincount(self.nearest_points, series * self.row_weights) for series in values]
        )


def build_effect_grid(design: DesignDiagnostics, column: int) -> EffectGrid:
    """Return the grid of `column`: all its levels, or equally spaced bins if it is ordered."""
    if design.dataset.table.features.level_counts[column]:
        return _build_categorical_grid(design, column)
    return _build_ordered_grid(design, column)


def _build_categorical_grid(design: DesignDiagnostics, column: int) -> EffectGrid:
    """Return a grid with a point for each level of `column` that occurs in the sample."""
    codes = design.dataset.table.features.values[column].astype(np.intp)
    point_of_code = np.cumsum(np.bincount(codes) > 0) - 1
    nearest_points = point_of_code[codes]
    representative_rows = np.empty(nearest_points.max() + 1, np.intp)
    representative_rows[nearest_points] = np.arange(len(codes))
    point_weights = np.bincount(nearest_points, design.weights)
    return EffectGrid(
        representative_rows=representative_rows,
        nearest_points=nearest_points,
        row_weights=design.weights,
        parents=np.full(len(point_weights), point_weights.argmax()),
        point_weights=point_weights,
        ordered_count=0,
    )


def _build_ordered_grid(design: DesignDiagnostics, column: int) -> EffectGrid:
    """Return a grid on occupied bins of `column`, with a last point for any missing values."""
    bins = design.dataset.bins
    bin_of_row = bins.binned_values[column] // BIN_SUBDIVISIONS
    row_of_bin = np.empty(BIN_COUNT, np.intp)
    row_of_bin[bin_of_row] = np.arange(len(bin_of_row))

    occupied_bins = np.flatnonzero(bins.bin_frequencies[column, :MISSING_BIN])
    ordered_count = min(len(occupied_bins), _MAX_POINT_COUNT)
    indices = np.linspace(0, len(occupied_bins) - 1, ordered_count).round().astype(np.intp)
    grid_bins = occupied_bins[indices]
    point_of_bin = np.searchsorted((grid_bins[1:] + grid_bins[:-1]) / 2, np.arange(BIN_COUNT))
    parents = np.maximum(np.arange(ordered_count) - 1, 0)
    if bins.bin_frequencies[column, MISSING_BIN]:
        parents = np.append(parents, point_of_bin[MISSING_BIN // 2])
        grid_bins = np.append(grid_bins, MISSING_BIN)
        point_of_bin[MISSING_BIN] = ordered_count

    nearest_points = point_of_bin[bin_of_row]
    return EffectGrid(
        representative_rows=row_of_bin[grid_bins],
        nearest_points=nearest_points,
        row_weights=design.weights,
        parents=parents,
        point_weights=np.bincount(nearest_points, design.weights),
        ordered_count=ordered_count,
    )
