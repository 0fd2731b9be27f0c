"""Nested subsamples of an encoded table, by the same units as `sampling` draws from the input."""

import numpy as np
from numpy.typing import NDArray

from first_py._data.hashing import hash_integers
from first_py._data.row_structure import RowStructure
from first_py._data.sample_sizes import MAX_UNIT_SIZE, TIME_BLOCK_ROWS


def select_subsample(rows: RowStructure, row_count: int) -> slice | NDArray[np.intp]:
    """Return the increasing indices of `row_count` random `rows`, of which there are more.

    Small groups, or else small time blocks, are taken whole, so the last may exceed `row_count`.
    Larger groups are each sampled in proportion.
    """
    keys = _compute_unit_keys(rows)
    if keys is not None:
        return np.flatnonzero(keys <= np.partition(keys, row_count - 1)[row_count - 1])
    if rows.groups is None:
        return slice(row_count)
    return np.arange(row_count, dtype=np.intp) * len(rows.groups) // row_count


def _compute_unit_keys(rows: RowStructure) -> NDArray | None:
    """Return keys in random order that are equal within a unit; None for single rows."""
    if rows.time_block_keys is not None:
        return rows.time_block_keys
    if rows.groups is not None and has_small_units(rows.groups):
        return rows.groups  # They are numbered in a random order.
    if rows.times is None or rows.is_time_inferred:
        return None
    times = rows.times[:, 0]
    counts = np.bincount(times)
    blocks = ((np.cumsum(counts) - counts) // TIME_BLOCK_ROWS)[times]
    # The first row is a random one, so its time makes the keys depend on the seed.
    return (
        hash_integers(hash_integers(blocks) + np.uint64(times[0]))
        if has_small_units(blocks)
        else None
    )


def has_small_units(units: NDArray[np.integer]) -> bool:
    """Return whether a random row's unit has at most `MAX_UNIT_SIZE` rows, on average."""
    sizes = np.bincount(units)
    return bool(sizes @ sizes <= MAX_UNIT_SIZE * len(units))
