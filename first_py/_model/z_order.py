"""Approximate nearest neighbors: rows that are adjacent on a Z-order (Morton) curve.

One sort replaces a k-d tree search, which is far slower in six dimensions. The neighbors
are further away, so they serve only on many rows.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.histogram import BIN_COUNT, BIN_SUBDIVISIONS
from first_py._kernels.sorting import argsort_stable
from first_py._model.binning import BinnedColumns

# The sort packs the row index into the rest of a 64-bit key.
_MAX_KEY_BITS = 42


def sort_by_z_order(bins: BinnedColumns, columns: Sequence[int]) -> NDArray[np.int64]:
    """Return the rows in the order of the interleaved bits of their quantiles in `columns`.

    Levels have no order, so all the bits of a categorical column come in the first round.
    """
    frequencies = bins.bin_frequencies[list(columns)]
    is_ordered = bins.is_ordered[list(columns)]
    quantiles = np.minimum(
        (frequencies.cumsum(axis=1) - frequencies / 2) * BIN_COUNT, BIN_COUNT - 1
    )
    levels = np.maximum((frequencies > 0).cumsum(axis=1) - 1, 0)
    codes = np.where(is_ordered[:, None], quantiles, levels).astype(np.int64)
    bits = [
        (depth if is_ordered[index] else 0, index, bit_count - 1 - depth)
        for index, bit_count in enumerate(int(code).bit_length() for code in codes.max(axis=1))
        for depth in range(bit_count)
    ]
    bits.sort(key=lambda bit: bit[:2])
    tables = np.zeros(codes.shape, np.int64)
    for rank, (_, index, bit) in enumerate(bits[:_MAX_KEY_BITS]):
        tables[index] |= (codes[index] >> bit & 1) << (_MAX_KEY_BITS - 1 - rank)
    keys = np.zeros(bins.row_count, np.int64)
    for column, table in zip(columns, tables, strict=True):
        keys += table.take(bins.binned_values[column] // BIN_SUBDIVISIONS)
    return argsort_stable(keys)


def list_adjacent_rows(order: NDArray[np.int64], k: int) -> NDArray[np.int32]:
    """Return the `k` rows around each row in the cyclic `order`, of shape (rows, k)."""
    neighbors = np.empty((len(order), k), np.int32)
    shifts = [shift for shift in range(-(k // 2), k - k // 2 + 1) if shift]
    neighbors[order] = np.column_stack([np.roll(order.astype(np.int32), s) for s in shifts])
    return neighbors
