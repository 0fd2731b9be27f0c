"""Telling the runs of a designed experiment from a series, panel or raster, by a fit's residuals.

A grid is smooth along its rows in y and in every derived column, but its noise is independent.
"""

import numpy as np
from numpy.typing import NDArray

from first_py._data.grid_axes import are_grid_axes, find_raster_axes
from first_py._data.hashing import hash_rows
from first_py._data.row_structure import RowStructure
from first_py._data.time_order import compute_variogram_ratios, is_sort_key
from first_py._inference.selection_model import ModelSpecification, SelectionModel
from first_py._model.dataset import BinnedDataset

# The leading columns among which axes and fields are sought.
_MAX_TESTED_COLUMNS = 64
# The variogram of a smooth column is this many times as large at lag 3 as at lag 1.
_MIN_FIELD_RATIO = 1.5
# The noise of a lattice has at least this correlation between adjacent rows, and this z score.
_MIN_LATTICE_CORRELATION, _MIN_LATTICE_Z_SCORE = 0.1, 3
# A grid of runs has at most this many smooth columns that are neither axes nor monotone in those.
_MAX_DERIVED_COLUMN_COUNT = 2
# A fit that explains this fraction of y leaves only misfit, which follows its columns.
_MIN_EXACT_FRACTION = 0.999


def select_lattice_rows(rows: RowStructure, max_count: int) -> NDArray[np.intp]:
    """Return the increasing indices of up to `max_count` adjacent `rows` of a lattice."""
    return np.sort(_sort_along_lattice(rows)[:max_count])


def is_lattice_confirmed(independent: SelectionModel, rows: RowStructure) -> bool:
    """Return whether the `independent` fit of the lattice `rows` shows them to be no design.

    A grid of runs, or a design that is repeated, looks like a lattice in y and in its columns too.
    Several fields of a raster can fit any other, so there only a fit in its axes counts.
    """
    if rows.coordinates is None:
        return _has_serial_residuals(independent, rows)
    if independent.explained_fraction >= _MIN_EXACT_FRACTION:
        return False
    values = independent.dataset.table.features.values[:_MAX_TESTED_COLUMNS]
    columns = find_raster_axes(values, rows.coordinates)
    others = np.delete(values, columns, axis=0)[:, _sort_along_lattice(rows)]
    is_field = (compute_variogram_ratios(others) > _MIN_FIELD_RATIO) & ~is_sort_key(np.diff(others))
    return (
        len(columns) < 2
        or int(is_field.sum()) > _MAX_DERIVED_COLUMN_COUNT
        or _has_serial_residuals(_fit_surface(independent.dataset, columns), rows)
    )


def _fit_surface(dataset: BinnedDataset, columns: NDArray[np.intp]) -> SelectionModel:
    specification = ModelSpecification(dataset.get_factors(columns.tolist()))
    return SelectionModel.from_specification(dataset.ignore_correlation(), specification)


def _has_serial_residuals(independent: SelectionModel, rows: RowStructure) -> bool:
    """Return whether the residuals of an `independent` fit are noise, correlated along `rows`."""
    residuals = independent.regression.residuals[:, _sort_along_lattice(rows)]
    threshold = max(_MIN_LATTICE_CORRELATION, _MIN_LATTICE_Z_SCORE / residuals.shape[1] ** 0.5)
    covariance = np.vdot(residuals[:, 1:], residuals[:, :-1])
    is_correlated = covariance > threshold * np.vdot(residuals, residuals)
    return bool(is_correlated and independent.explained_fraction < _MIN_EXACT_FRACTION)


def is_grid_surface(dataset: BinnedDataset) -> bool:
    """Return whether the ordered rows are a grid, whose axes alone leave uncorrelated residuals.

    A column that is derived from the axes is smooth along the rows, as that of a series is.
    """
    values = dataset.table.features.values
    columns = np.flatnonzero(are_grid_axes(values[:_MAX_TESTED_COLUMNS]))
    if len(columns) < 2 or len(np.unique(hash_rows(values, columns))) < dataset.table.row_count:
        return False
    return not _has_serial_residuals(_fit_surface(dataset, columns), dataset.table.rows)


def _sort_along_lattice(rows: RowStructure) -> NDArray[np.intp]:
    """Return the permutation that sorts `rows` by subject and time, or by line and cell."""
    return np.lexsort(np.asarray(rows.coordinates if rows.times is None else rows.times).T)
