"""The values of a column at which its curves are evaluated, and the rows that lie at each."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.columns import ColumnKind
from first_py._prediction.bin_mapper import BinMapper
from first_py._prediction.schema import ColumnSchema

# Enough points for a smooth plot. A point for missing values is additional.
_MAX_POINT_COUNT = 41
# A curve ends where this many rows remain, or this fraction of them if that is more, since beyond
# that the fit is an extrapolation. A small table loses at most the last fraction at each end.
_MIN_TAIL_COUNT, _MIN_TAIL_FRACTION, _MAX_TAIL_FRACTION = 10, 0.0025, 0.025


class CurveGrid(NamedTuple):
    """The points of one column's curves. Missing, if any row is, is the last.

    Attributes
    ----------
    values, labels
        Each point as the model reads it, and as the user wrote it.
    row_counts
        The number of rows that are nearest to each point.
    ordered_count
        The number of leading points that are ordered values. It is 0 for an unordered column.
    """

    values: NDArray[np.float64]
    labels: NDArray[Any]
    row_counts: NDArray[np.intp]
    ordered_count: int

    def locate_values(self, values: NDArray) -> NDArray[np.intp]:
        """Return the index of the point nearest to each of the training `values`."""
        present = self.values[~np.isnan(self.values)]
        nearest = np.searchsorted(present[:-1] / 2 + present[1:] / 2, values)
        return np.where(np.isnan(values), len(present), nearest)


def build_curve_grid(
    values: NDArray, raw_values: NDArray | None, schema: ColumnSchema, mapper: BinMapper
) -> CurveGrid:
    """Return the grid of a column with the training `values`, whose `mapper` has no other column.

    `raw_values` are the same values in their original type, if that matters.
    """
    order = np.argsort(values, kind="stable")
    present = values[order[: np.count_nonzero(~np.isnan(values))]]
    if mapper.has_levels[0] or not len(present):
        points, ordered_count = np.unique(present), 0
    else:
        points = mapper.knots[0, : mapper.knot_counts[0]]
        if schema.kind != ColumnKind.ORDINAL:
            points = _trim_tails(points, present)
        ordered_count = min(len(points), _MAX_POINT_COUNT)
        points = points[np.linspace(0, len(points) - 1, ordered_count).round().astype(np.intp)]
    rows = order[np.searchsorted(present, points)]
    if len(present) < len(values):
        points, rows = np.append(points, np.nan), np.append(rows, order[-1])
    labels = _convert_to_labels(points, None if raw_values is None else raw_values[rows], schema)
    grid = CurveGrid(points, labels, np.empty(0, np.intp), ordered_count)
    return grid._replace(row_counts=np.bincount(grid.locate_values(values)))


def _trim_tails(knots: NDArray, sorted_values: NDArray) -> NDArray[np.float64]:
    """Return `knots` without the sparse tails of `sorted_values`, unless those are all it has."""
    row_count = len(sorted_values)
    tail_count = max(_MIN_TAIL_COUNT, _MIN_TAIL_FRACTION * row_count)
    tail_count = max(int(min(tail_count, _MAX_TAIL_FRACTION * row_count)), 1)
    low, high = sorted_values[tail_count - 1], sorted_values[-tail_count]
    return np.unique(knots.clip(low, high)) if low < high else knots


def _convert_to_labels(
    points: NDArray, raw_values: NDArray | None, schema: ColumnSchema
) -> NDArray:
    """Return `points` as the user's values, with NaN, NaT or None for missing."""
    is_missing = np.isnan(points)
    if schema.levels is not None:
        label_of_code = {code: label for label, code in schema.levels.items()}
        labels = np.fromiter(map(label_of_code.get, points.tolist()), object, len(points))
        is_numeric = all(type(label) in (int, float) for label in labels[~is_missing])
        if not is_numeric:
            return labels
        return np.array(np.where(is_missing, np.nan, labels).tolist())
    if raw_values is None:
        return points + schema.origin
    if raw_values.dtype.kind in "fmM" or not is_missing.any():
        return raw_values
    missing_value: Any = np.nan if raw_values.dtype.kind in "iu" else None
    return np.where(is_missing, missing_value, raw_values)
