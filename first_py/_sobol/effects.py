"""Conversion of an estimated curve to an `Effect` in the user's units."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from first_py._data.labels import MISSING_CODE
from first_py._data.source import Source
from first_py._inference.design import DesignDiagnostics
from first_py._sobol.effect_grid import EffectGrid
from first_py.results import Effect

# An ordered curve's variance includes this fraction of the sampling variance of the mean residual
# at each point, since a lack of fit of that size cannot be detected.
_UNDETECTABLE_MISFIT_FRACTION = 1 / 16


def build_effect(
    design: DesignDiagnostics,
    column: int,
    grid: EffectGrid,
    means: NDArray,
    variances: NDArray,
    residuals: NDArray,
) -> Effect:
    """Return the effect of `column`, corrected for the lack of fit that `residuals` show.

    `means` and `variances` have shape (points, outputs), and `residuals` (outputs, rows).

    A regression pools similar levels, so each level's mean residual is added to its effect. That
    would make an ordered curve jagged, so there the mean residuals increase the variance instead.
    """
    mean_residuals = (grid.sum_by_point(residuals) / grid.point_weights).T
    squared_weights = np.bincount(grid.nearest_points, grid.row_weights**2)
    inverse_sample_sizes = squared_weights / grid.point_weights**2
    sampling_variances = np.outer(inverse_sample_sizes, np.var(residuals, axis=1))
    is_categorical = not design.dataset.bins.is_ordered[column]
    if is_categorical:
        means = grid.center_curves(means + mean_residuals)
        variances = np.maximum(variances, sampling_variances)
    else:
        squared_biases = _smooth_adjacent_points(mean_residuals**2 - sampling_variances).clip(0)
        variances = variances + squared_biases + sampling_variances * _UNDETECTABLE_MISFIT_FRACTION

    source = design.source
    source_rows = design.dataset.table.rows.source_indices[grid.representative_rows]
    x, order = read_grid_values(source, column, source_rows, is_categorical)
    means, std_errors = _convert_to_output_units(source, means[order], variances[order])
    return Effect(
        source.get_name(column),
        x,
        means,
        std_errors,
        is_categorical,
        source.outputs.names,
        row_counts=np.bincount(grid.nearest_points)[order],
        is_probability=source.class_rows is not None,
    )


def _smooth_adjacent_points(values: NDArray) -> NDArray[np.float64]:
    """Apply a (1, 2, 1) / 4 filter along the first axis of `values`, repeating the end points."""
    padded = values.take(range(-1, len(values) + 1), axis=0, mode="clip")
    return (padded[:-2] + 2 * padded[1:-1] + padded[2:]) / 4


def read_grid_values(
    source: Source, column: int, rows: NDArray, is_categorical: bool
) -> tuple[NDArray, NDArray[np.intp]]:
    """Return the user's values of `column` at ``rows[order]``, and `order`, which sorts levels."""
    codes = source.inputs.codes.get(int(source.input_indices[column]))
    if codes is None:
        sort_keys = source.get_numeric_values(column, rows)
    else:
        sort_keys = np.where(codes[rows] == MISSING_CODE, np.nan, codes[rows])
    order = np.argsort(sort_keys, kind="stable") if is_categorical else np.arange(len(sort_keys))
    values = np.array(source.get_raw_values(column, rows[order]))
    is_missing = np.isnan(sort_keys[order])
    if is_missing.any() and values.dtype.kind not in "mM":  # Dates and durations already hold NaT.
        missing_value: Any = np.nan if values.dtype.kind in "iuf" else None
        values = np.where(is_missing, missing_value, values)
    return values, order


def _convert_to_output_units(
    source: Source, means: NDArray, variances: NDArray
) -> tuple[NDArray, NDArray]:
    """Return `means` and the roots of `variances` for the user's outputs; 1-D if there is one."""
    outputs = source.outputs
    variance_mapping = outputs._replace(loadings=outputs.loadings**2)
    means = outputs.map_to_outputs(means) * outputs.standard_deviations
    std_errors = np.sqrt(variance_mapping.map_to_outputs(variances)) * outputs.standard_deviations
    if len(outputs.names) == 1:
        return means[:, 0], std_errors[:, 0]
    return means, std_errors
