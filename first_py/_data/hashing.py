"""64-bit hashes of rows. They are summed modulo 2**64, so the order of a sum has no effect."""

import numpy as np
from numpy.typing import NDArray

from first_py._data.blocks import SMALL_BLOCK_VALUES, split_into_blocks

type Hashes = NDArray[np.uint64]


def hash_integers(integers: NDArray[np.integer]) -> Hashes:
    """Hash `integers` bijectively, with the finalizer of the SplitMix64 generator."""
    return _mix_bits(integers.astype(np.uint64))


def _mix_bits(bits: Hashes) -> Hashes:
    """Apply `hash_integers` in place."""
    bits += np.uint64(0x9E3779B97F4A7C15)
    shifted = np.empty_like(bits)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= np.right_shift(bits, np.uint64(shift), out=shifted)
        bits *= np.uint64(multiplier)
    bits ^= np.right_shift(bits, np.uint64(31), out=shifted)
    return bits


def hash_rows(values: NDArray, columns: NDArray[np.intp]) -> Hashes:
    """Return one hash per row of ``values[columns]``; `values` has shape (columns, rows)."""
    row_count = values.shape[1]
    hashes = np.zeros(row_count, np.uint64)
    salts = hash_integers(columns)[:, None]
    for rows in split_into_blocks(row_count, 1, SMALL_BLOCK_VALUES):
        for block in split_into_blocks(len(columns), rows.stop - rows.start, SMALL_BLOCK_VALUES):
            bits = values[columns[block], rows].astype(np.float64, copy=False).view(np.uint64)
            bits ^= salts[block]
            hashes[rows] += _mix_bits(bits).sum(axis=0)
    return hashes
