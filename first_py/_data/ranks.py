"""Rank encoding, which is invariant under increasing transforms of a column."""

import numpy as np
from numpy.typing import NDArray

from first_py._data.blocks import SMALL_BLOCK_VALUES, select_columns, split_into_blocks
from first_py._kernels.sorting import mark_tie_members, sort_with_ties

# Decimals with these denominators are counted, if their range has at most so many steps per row.
_DECIMAL_SCALES = 10.0 ** np.arange(5)
_MAX_STEPS_PER_ROW = 2
# Larger multiples of a step could be rounded.
_MAX_STEP_COUNT = 2**31
# So many evenly spaced rows suggest the number of decimals of a column.
_PILOT_ROW_COUNT = 32


def replace_decimals_by_ranks(
    block: NDArray[np.float64],
    minima: NDArray[np.float64],
    maxima: NDArray[np.float64],
    is_candidate: NDArray[np.bool_],
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Apply `replace_by_ranks` to the complete columns `is_candidate`, if they have few decimals.

    Counting such values is several times faster than sorting them. `minima` and `maxima` are those
    of the columns of `block`.

    Returns
    -------
    is_ranked, is_unique
        Which columns were overwritten, and which of those have no ties.
    """
    column_count, row_count = block.shape
    is_ranked, is_unique = np.zeros((2, column_count), bool)
    magnitudes = np.maximum(-minima, maxima)
    (columns,) = (is_candidate & (magnitudes < _MAX_STEP_COUNT / _DECIMAL_SCALES[-1])).nonzero()
    scales = _guess_scales(block[columns, :: -(-row_count // _PILOT_ROW_COUNT)])
    origins = np.rint(minima[columns] * scales)
    spans = np.rint(maxima[columns] * scales) - origins + 1
    (narrow,) = (spans <= _MAX_STEPS_PER_ROW * row_count).nonzero()
    for part in split_into_blocks(len(narrow), row_count, SMALL_BLOCK_VALUES):
        indices = narrow[part]
        values, scale = block[columns[indices]], scales[indices, None]
        has_decimals = scale.max() > 1
        steps = np.rint(values * scale if has_decimals else values)
        is_exact = ((steps / scale if has_decimals else steps) == values).all(axis=1)
        if len(indices := indices[is_exact]):
            ranked = columns[indices]
            block[ranked], is_unique[ranked] = _rank_integers(
                select_columns(steps, is_exact), origins[indices], spans[indices].astype(np.intp)
            )
            is_ranked[ranked] = True
    return is_ranked, is_unique


def _guess_scales(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the least of `_DECIMAL_SCALES` that makes each row of `values` integers, or NaN."""
    scales, pending = np.full(len(values), np.nan), np.arange(len(values))
    for scale in _DECIMAL_SCALES[::-1]:
        is_exact = (np.rint(values * scale) / scale == values).all(axis=1)
        if not is_exact.any():
            break
        values, pending = values[is_exact], pending[is_exact]
        scales[pending] = scale
    return scales


def _rank_integers(
    block: NDArray[np.float64], minima: NDArray[np.float64], spans: NDArray[np.intp]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Rank in place columns of integers, less than `spans` above `minima`, and find the untied."""
    row_count, starts = block.shape[1], np.cumsum(spans) - spans
    block += (starts - minima)[:, None]
    codes = block.astype(np.intp)
    counts = np.bincount(codes.ravel())
    # The cumulative counts include all rows of the earlier columns.
    offsets = np.repeat(row_count * (2.0 * np.arange(len(block)) + 1), spans)
    (2 * counts.cumsum() - counts - offsets).take(codes, out=block, mode="clip")
    return block, np.maximum.reduceat(counts, starts) == 1


def replace_by_ranks(
    block: NDArray[np.float64], present_counts: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Overwrite `block` with centered, doubled mid-ranks, and return which columns have no ties.

    Doubling makes every mid-rank an integer. `block` has shape (columns, rows), and its missing
    values must be infinite, so that they rank last. `present_counts` counts each column's others.
    """
    parts = split_into_blocks(len(block), block.shape[1], 2 * SMALL_BLOCK_VALUES)
    return np.concatenate([_rank_by_sorting(block[part], present_counts[part]) for part in parts])


def _rank_by_sorting(
    block: NDArray[np.float64], present_counts: NDArray[np.intp]
) -> NDArray[np.bool_]:
    column_count, row_count = block.shape
    order, is_tied = sort_with_ties(block)
    sorted_ranks = np.tile(np.arange(0, 2 * row_count, 2, dtype=np.uint32), column_count)
    if is_tied.any():
        first, last = np.flatnonzero(np.diff(is_tied, append=False)).reshape(-1, 2).T
        mid_ranks = sorted_ranks[first] // 2 + sorted_ranks[last] // 2
        sorted_ranks[mark_tie_members(is_tied)] = np.repeat(mid_ranks, last - first + 1)
    ranks = np.empty_like(sorted_ranks)  # Scattered writes miss the cache less in a narrow dtype.
    ranks[order] = sorted_ranks
    np.subtract(ranks.reshape(block.shape), present_counts[:, None] - 1.0, out=block)
    return ~np.logical_or.reduce(is_tied.reshape(block.shape), axis=1)
