"""Frequency weights: each row of the input stands for a count of identical rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Counts are expanded to about this many rows, and this many values. Beyond that, each copy stands
# for several rows, and tests lose a little power.
_MAX_ROW_COUNT, _MAX_VALUE_COUNT = 1 << 20, 1 << 24
# The weights of a sample are whole numbers up to this relative error, once its design is undone.
_TOLERANCE = 1e-9


class Expansion(NamedTuple):
    """The index of each copy's row, and each copy's fraction of that row's count."""

    row_indices: NDArray[np.intp]
    fractions: NDArray[np.float64]


def count_fractional(counts: NDArray) -> int:
    """Return how many of `counts` are not whole numbers."""
    return int(np.count_nonzero(np.abs(counts - np.rint(counts)) > _TOLERANCE * counts))


def expand_counts(
    counts: NDArray, column_count: int, max_row_count: int = _MAX_ROW_COUNT
) -> Expansion:
    """Repeat each row as often as the whole numbers `counts` say, within the size limits."""
    rate = min(min(max_row_count, _MAX_VALUE_COUNT / column_count) / counts.sum(), 1)
    copy_counts = np.ceil(np.rint(counts) * rate).astype(np.intp)
    row_indices = np.repeat(np.arange(len(counts)), copy_counts)
    return Expansion(row_indices, 1 / copy_counts[row_indices])
