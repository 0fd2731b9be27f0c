"""Mapping raw column values to positions in lookup tables, for training rows and new ones alike."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.penalized import find_knots, locate_values

# A lookup table has an entry for each knot or level, and then these.
KNOT_CAPACITY = 256
MISSING_BIN, UNSEEN_BIN = KNOT_CAPACITY, KNOT_CAPACITY + 1
TABLE_WIDTH = UNSEEN_BIN + 2  # Interpolation also reads the entry after a position.
# The values that are located together, which stay in the L1 cache.
_BLOCK_LENGTH = 512


class BinMapper(NamedTuple):
    """The knots of some columns. Those of an unordered column are its most frequent level codes.

    Attributes
    ----------
    knots, quantiles
        Shape (columns, `KNOT_CAPACITY`). The knots of an ordered column increase. Those of an
        unordered one are in decreasing order of frequency, and its `quantiles` are not used.
    knot_counts, is_ordered
        Shape (columns,).
    """

    knots: NDArray[np.float64]
    quantiles: NDArray[np.float64]
    knot_counts: NDArray[np.int64]
    is_ordered: NDArray[np.bool_]

    @classmethod
    def fit(cls, values: NDArray[np.float64], is_ordered: NDArray[np.bool_]) -> BinMapper:
        """Choose knots for `values` of shape (columns, rows), which has NaN for missing."""
        knots, quantiles = np.zeros((2, len(values), KNOT_CAPACITY))
        knot_counts = np.zeros(len(values), np.int64)
        find_knots(np.sort(values, axis=1), knots, quantiles, knot_counts)
        for column in np.flatnonzero(~is_ordered):
            counts = np.bincount(values[column][~np.isnan(values[column])].astype(np.intp))
            levels = np.argsort(-counts, kind="stable")[: knot_counts[column]]
            knots[column, : len(levels)] = levels
        return cls(knots, quantiles, knot_counts, is_ordered)

    @property
    def has_levels(self) -> NDArray[np.bool_]:
        """Which columns get an indicator of each knot: the unordered ones, and those with two."""
        return ~self.is_ordered | (self.knot_counts <= 2)

    def transform(self, values: NDArray[np.float64]) -> NDArray[np.float32]:
        """Return the position of each of `values` (columns, rows) in its column's lookup tables."""
        positions = np.empty(values.shape, np.float32)
        knot_counts = self.knot_counts * self.is_ordered
        scratch = np.empty(_BLOCK_LENGTH, np.uint32)
        locate_values(values, self.knots, knot_counts, MISSING_BIN, scratch, positions)
        for column in np.flatnonzero(~self.is_ordered):
            levels = self.knots[column, : self.knot_counts[column]].astype(np.intp)
            bin_of_code = np.full(levels.max(initial=-1) + 3, UNSEEN_BIN, np.float32)
            bin_of_code[levels + 1], bin_of_code[0] = np.arange(len(levels)), MISSING_BIN
            codes = np.fmax(values[column], -1).astype(np.intp)
            positions[column] = bin_of_code.take(codes + 1, mode="clip")
        return positions

    def select_columns(self, columns: NDArray[np.intp]) -> BinMapper:
        """Return the mapper of `columns` alone."""
        return BinMapper._make(array[columns] for array in self)
