"""Locating the cells of a raster from which some were deleted, by two columns that are its axes.

Its lines then differ in length, so a row's position in the input no longer gives its cell.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.keyed_panels import find_sorted_columns
from first_py._kernels.sorting import compute_dense_ranks

# The steps within lines that reject nearly every column as the second axis.
_SCREENED_STEP_COUNT = 32
# The lines hold at least this many rows on average, and the rows this fraction of the cells.
_MIN_LINE_LENGTH, _MIN_OCCUPIED_FRACTION = 4, 0.1


class GridCells(NamedTuple):
    """Each row's index in the full raster, whose lines have `width` cells."""

    positions: NDArray[np.int64]
    width: int


def find_grid_cells(values: NDArray, input_row_count: int) -> GridCells | None:
    """Return the cells of the rows, if one column of `values` is sorted and another within it.

    `values` has shape (columns, rows), and is a sample of `input_row_count` rows in their order.
    """
    for line_column in find_sorted_columns(values):
        is_new_line = values[line_column, 1:] != values[line_column, :-1]
        (within,) = np.nonzero(~is_new_line)
        line_count = values.shape[1] - len(within)
        if line_count * _MIN_LINE_LENGTH > values.shape[1]:
            continue
        screened = within[:: max(len(within) // _SCREENED_STEP_COUNT, 1)]
        for column in np.flatnonzero(_get_directions(values, screened)):
            if not (direction := _get_directions(values[[column]], within).item()):
                continue
            cells = compute_dense_ranks(direction * values[column]).astype(np.int64)
            width = int(cells.max()) + 1
            if input_row_count >= _MIN_OCCUPIED_FRACTION * line_count * width:
                return GridCells(np.append(0, is_new_line.cumsum()) * width + cells, width)
    return None


def _get_directions(values: NDArray, rows: NDArray[np.intp]) -> NDArray[np.int64]:
    """Return 1 or -1 for each column that rises, or falls, after every one of `rows`; else 0."""
    earlier, later = values[:, rows], values[:, rows + 1]
    return (later > earlier).all(axis=1).astype(np.int64) - (later < earlier).all(axis=1)
