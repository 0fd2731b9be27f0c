"""Exact, stable argsort through NumPy's vectorized sort of integers.

Each value's leading bits and its index are packed into one 64-bit key. Sorting the keys is several
times faster than `argsort`. Values with equal leading bits are then compared in full.
"""

import numpy as np
from numpy.typing import NDArray


def argsort_stable(values: NDArray) -> NDArray[np.int64]:
    """Return the stable sort order of `values`, a 1-D array of real numbers without NaN."""
    return sort_with_ties(values)[0]


def sort_with_ties(values: NDArray) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Compute the stable sort order along the last axis, and find equal values.

    Parameters
    ----------
    values
        Real numbers without NaN, in one or two dimensions.

    Returns
    -------
    order
        Flat indices into `values`, for one sorted row after another.
    is_tied
        For each entry of `order`, whether its value equals the previous one in its row.
    """
    is_tied = np.zeros(values.size, bool)
    if values.size == 0:
        return np.empty(0, np.int64), is_tied
    row_length = values.shape[-1]
    index_mask = np.uint64((1 << values.size.bit_length()) - 1)
    keys = _convert_to_sort_keys(values).ravel()
    truncated_bits = np.bitwise_or.reduce(keys) & index_mask
    keys &= ~index_mask
    keys |= np.arange(values.size, dtype=np.uint64)
    keys.reshape(-1, row_length).sort()
    np.less_equal(keys[1:] ^ keys[:-1], index_mask, out=is_tied[1:])
    is_tied[::row_length] = False
    keys &= index_mask
    order = keys.view(np.int64)
    if truncated_bits and is_tied.any():
        _resolve_key_collisions(values.ravel(), row_length, order, is_tied)
    return order, is_tied


def mark_tie_members(is_tied: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Extend the mask `is_tied` from `sort_with_ties` to the first member of each tie."""
    is_member = is_tied.copy()
    is_member[:-1] |= is_tied[1:]
    return is_member


def compute_dense_ranks(values: NDArray) -> NDArray[np.int64]:
    """Return the index of each of the 1-D `values` among their sorted distinct values."""
    order, is_tied = sort_with_ties(values)
    ranks = np.empty(len(values), np.int64)
    ranks[order] = np.cumsum(~is_tied) - 1
    return ranks


def _convert_to_sort_keys(values: NDArray) -> NDArray[np.uint64]:
    """Map `values` to integers in the same order, shifted so that their range fills 64 bits."""
    if values.dtype.kind == "f":
        keys = values.astype(np.float64, order="C").view(np.int64)
        # Convert sign and magnitude to two's complement, which also makes -0.0 equal 0.0.
        sign = keys >> 63
        keys &= np.iinfo(np.int64).max
        keys ^= sign
        keys -= sign
    else:
        keys = values.astype(np.uint64 if values.dtype.kind == "u" else np.int64, order="C")
    minimum, maximum = keys.min(), keys.max()
    keys -= minimum
    unsigned_keys = keys.view(np.uint64)
    unsigned_keys <<= np.uint64(64 - max((int(maximum) - int(minimum)).bit_length(), 1))
    return unsigned_keys


def _resolve_key_collisions(
    values: NDArray, row_length: int, order: NDArray[np.int64], is_tied: NDArray[np.bool_]
) -> None:
    """Correct `order` and `is_tied` in place, where the flat `values` have equal leading bits."""
    is_colliding = mark_tie_members(is_tied)
    colliding_values = values[order[is_colliding]]
    matches_previous = is_tied[is_colliding]
    if (matches_previous[1:] & (colliding_values[1:] < colliding_values[:-1])).any():
        indices = order[is_colliding]
        permutation = np.lexsort((colliding_values, indices // row_length))
        order[is_colliding] = indices[permutation]
        colliding_values = colliding_values[permutation]
    matches_previous[1:] &= colliding_values[1:] == colliding_values[:-1]
    is_tied[is_colliding] = matches_previous
