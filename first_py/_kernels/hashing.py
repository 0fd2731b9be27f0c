"""Row hashes, and their conversion to sampling keys.

A row's hash is a sum of one term per value, so a table may be stored by rows or by columns. The
term is that of the NH family (Black and others, 1999), whose 32-bit products vectorize.

Throughout, `bits` are float64 values viewed as uint64.
"""

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.jit import inlined, kernel

_MAGNITUDE_MASK = np.uint64(2**63 - 1)
_INFINITY_BITS = np.uint64(0x7FF << 52)
_LOW_WORD_MASK = np.uint64(2**32 - 1)
_WORD_BITS = np.uint64(32)


@inlined
def _hash_value(bits: int, salt: int) -> int:
    """Return the NH term of `bits` under `salt`. It is equal for both zeros, and for all NaNs."""
    magnitude = np.int64(bits & _MAGNITUDE_MASK)
    bits = _MAGNITUDE_MASK if magnitude > np.int64(_INFINITY_BITS) else bits
    salted = (np.uint64(0) if magnitude == 0 else bits) ^ salt
    return (salted & _LOW_WORD_MASK) * (salted >> _WORD_BITS)


@kernel
def add_column_hashes(bits: NDArray, salt: int, hashes: NDArray) -> int:
    """Add the terms of the column `bits` to `hashes`, and return its number of infinite values."""
    infinite_count = 0
    for row in range(len(bits)):
        hashes[row] += _hash_value(bits[row], salt)
        infinite_count += (bits[row] & _MAGNITUDE_MASK) == _INFINITY_BITS
    return infinite_count


@kernel
def add_matrix_hashes(bits: NDArray, salts: NDArray, hashes: NDArray) -> int:
    """Apply `add_column_hashes` to `bits` of shape (rows, columns), with `salts` per column."""
    infinite_count = 0
    for row in range(len(bits)):
        total = np.uint64(0)
        for column in range(len(salts)):
            total += _hash_value(bits[row, column], salts[column])
            infinite_count += (bits[row, column] & _MAGNITUDE_MASK) == _INFINITY_BITS
        hashes[row] += total
    return infinite_count


@kernel
def convert_to_sampling_keys(
    hashes: NDArray, seed: int, keys: NDArray, bucket_counts: NDArray
) -> None:
    """Mix `hashes` with `seed` by SplitMix64, and fill `keys` with uniform numbers in [0, 1).

    Each row also increments one of `bucket_counts`, whose length must be a power of two.
    """
    for row in range(len(hashes)):
        mixed = hashes[row] + seed
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        mixed ^= mixed >> np.uint64(31)
        keys[row] = np.int64(mixed >> np.uint64(11)) * 2.0**-53
        bucket_counts[mixed & np.uint64(len(bucket_counts) - 1)] += 1
