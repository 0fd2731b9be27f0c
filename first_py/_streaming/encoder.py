"""Encoding any batch of a table as its sample was encoded.

The maps are learned from the sample, by pairing its rows as a batch has them with their encoded
values. So they need to know nothing of types, ranks, level codes or the scaling of y.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from first_py._data.batches import Batch
from first_py._kernels.histogram import BIN_COUNT, BIN_SUBDIVISIONS
from first_py._kernels.intervals import (
    HIGHEST_BINNED,
    LOWEST_BINNED,
    MAXIMUM,
    MINIMUM,
    SLOPE,
    bin_by_intervals,
    build_grid,
    find_bin_intervals,
)
from first_py._model.basis import MISSING_BIN
from first_py._model.binning import LEVEL_BINS
from first_py._model.dataset import BinnedDataset
from first_py._model.design_matrix import as_read_only

# A grid of this many cells leaves one step of a binary search, unless a column is skewed.
_GRID_CELL_COUNT = 2048
# The bin of the levels that are too rare to have their own.
_OTHER_LEVELS_BIN = int(LEVEL_BINS[-1])
# A map is checked on this many rows. Rounding can misplace a few, as of integers beyond 2**53.
_CHECKED_ROW_COUNT, _MAX_WRONG_FRACTION = 4096, 0.002


class _ColumnEncoder(NamedTuple):
    """The arguments of `bin_by_intervals` for one column."""

    minima: NDArray[np.float64]
    intervals: NDArray[np.float64]
    origin: float
    scale: float
    first_intervals: NDArray[np.uint8]
    step_count: int
    missing_binned_value: int
    unseen_binned_value: int


class _TargetEncoder(NamedTuple):
    """A linear map of the outputs less `centers`, or else a lookup of the sorted `labels`.

    `table` has a column for each label, or for each output and then the intercept.
    """

    table: NDArray[np.float64]
    centers: NDArray[np.float64]
    labels: NDArray[np.float64] | None = None

    def transform(self, outputs: NDArray[np.float64]) -> NDArray[np.float64]:
        if self.labels is not None:
            return self.table.take(self.labels.searchsorted(outputs[0]), 1, mode="clip")
        return self.table[:, :-1] @ (outputs - self.centers[:, None]) + self.table[:, -1:]


class BatchEncoder(NamedTuple):
    """Maps rows of a batch to the bins and the response of a `BinnedDataset`.

    `input_indices` has the index in X of each of its columns.
    """

    input_indices: NDArray[np.intp]
    columns: list[_ColumnEncoder]
    target: _TargetEncoder

    @classmethod
    def fit(cls, dataset: BinnedDataset, sample: Batch, input_indices: NDArray) -> Self | None:
        """Learn from the `sample` that `dataset` was made of, in its input order.

        The result is None if a column's numbers in a batch do not determine its bins, or if a
        class occurs only in merged rows.
        """
        # Reading the rows in their input order is faster than permuting every column.
        order = dataset.table.rows.source_indices.argsort()
        rows, columns = dataset.table.rows.source_indices[order], []
        for column, index in enumerate(input_indices.tolist()):
            values = np.asarray(sample.inputs[index][rows], np.float64)
            binned_values = dataset.bins.binned_values[column].take(order)
            encoder = _fit_column(values, binned_values, bool(dataset.bins.is_ordered[column]))
            if not _reproduces_bins(encoder, values, binned_values):
                return None
            columns.append(encoder)
        outputs = all_outputs = np.array([output[rows] for output in sample.outputs], np.float64)
        if (counts := dataset.table.rows.replicate_counts) is not None:
            is_single = counts[order] == 1  # The response of merged rows is their mean.
            outputs, order = outputs[:, is_single], order[is_single]
        target = _fit_target(outputs, dataset.response[:, order], sample.has_classes == (True,))
        if target.labels is not None and not np.isin(all_outputs, target.labels).all():
            return None
        return cls(input_indices, columns, target)

    def encode_inputs(self, batch: Batch, rows: slice | NDArray[np.intp]) -> NDArray[np.uint16]:
        """Return the binned values of `rows` of `batch`, of shape (columns, rows)."""
        binned_values = np.empty((len(self.columns), len(batch.outputs[0][rows])), np.uint16)
        for index, encoder, binned in zip(
            self.input_indices.tolist(), self.columns, binned_values, strict=True
        ):
            bin_by_intervals(as_read_only(batch.inputs[index][rows], np.float64), *encoder, binned)
        return binned_values

    def encode_response(self, batch: Batch, rows: slice | NDArray[np.intp]) -> NDArray[np.float64]:
        """Return the response of `rows` of `batch`, of shape (outputs, rows)."""
        return self.target.transform(np.array([y[rows] for y in batch.outputs], np.float64))


def _fit_column(values: NDArray, binned_values: NDArray, is_ordered: bool) -> _ColumnEncoder:
    """Return the map from `values` to `binned_values`, if each bin holds one interval of them."""
    intervals = np.zeros((BIN_COUNT, SLOPE + 1))
    intervals[:, MINIMUM], intervals[:, MAXIMUM] = np.inf, -np.inf
    missing = find_bin_intervals(as_read_only(values, np.float64), binned_values, intervals)
    is_used = intervals[:, MINIMUM] <= intervals[:, MAXIMUM]
    is_used[_OTHER_LEVELS_BIN] &= is_ordered
    intervals = intervals[is_used]
    intervals = intervals[intervals[:, MINIMUM].argsort()]
    minima = np.full(2 * BIN_COUNT, np.nan)
    minima[: len(intervals)] = intervals[:, MINIMUM]
    # The first interval of a continuous column holds its lower tail, which would stretch the grid.
    origin, end = minima[min(1, len(intervals) - 1)], minima[len(intervals) - 1]
    with np.errstate(all="ignore"):
        widths = intervals[:, MAXIMUM] - intervals[:, MINIMUM]
        slopes = (intervals[:, HIGHEST_BINNED] - intervals[:, LOWEST_BINNED]) / widths
        scale = float(np.nan_to_num((_GRID_CELL_COUNT - 2) / (end - origin), posinf=1))
    intervals[:, SLOPE] = np.nan_to_num(slopes, posinf=0, neginf=0)
    first_intervals = np.empty(_GRID_CELL_COUNT, np.uint8)
    origin -= 1 / max(scale, 1e-300)
    max_count = build_grid(minima[: len(intervals)], origin, scale, first_intervals)
    unseen = -1 if is_ordered else _OTHER_LEVELS_BIN * BIN_SUBDIVISIONS
    if missing < 0:
        missing = MISSING_BIN * BIN_SUBDIVISIONS if is_ordered else unseen
    step_count = min(max_count, BIN_COUNT - 1).bit_length()
    return _ColumnEncoder(
        minima, intervals, origin, scale, first_intervals, step_count, missing, unseen
    )


def _reproduces_bins(encoder: _ColumnEncoder, values: NDArray, binned_values: NDArray) -> bool:
    """Return whether `encoder` maps nearly all `values` to within one bin of `binned_values`."""
    rows = slice(None, None, -(-len(values) // _CHECKED_ROW_COUNT))
    expected = binned_values[rows]
    actual = np.empty(len(expected), np.uint16)
    bin_by_intervals(as_read_only(values[rows], np.float64), *encoder, actual)
    is_wrong = np.abs(actual - expected.astype(np.int32)) >= BIN_SUBDIVISIONS
    return bool(is_wrong.mean() <= _MAX_WRONG_FRACTION)


def _fit_target(outputs: NDArray, response: NDArray, has_classes: bool) -> _TargetEncoder:
    """Return the map from `outputs` to `response`, both of shape (series, rows)."""
    if has_classes:
        labels, first_rows = np.unique(outputs[0], return_index=True)
        return _TargetEncoder(response[:, first_rows], np.zeros(1), labels)
    minima, maxima = outputs.min(axis=1), outputs.max(axis=1)
    centers, scales = minima / 2 + maxima / 2, np.where(minima < maxima, maxima / 2 - minima / 2, 1)
    design = np.vstack([(outputs - centers[:, None]) / scales[:, None], np.ones(outputs.shape[1])])
    table = np.linalg.lstsq(design.T, response.T)[0].T
    return _TargetEncoder(table / np.append(scales, 1), centers)
