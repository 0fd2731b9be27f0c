"""Processing many columns in blocks that fit the CPU cache.

A block has shape (columns, rows), like `Features.values`.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from first_py._parallel import LOCAL_ONLY, parallel_map

# The number of values in a block, which takes 2 MB as float64.
BLOCK_VALUES = 2**18
# A step of many passes takes this many at a time, so that its temporaries stay in the L2 cache.
SMALL_BLOCK_VALUES = 2**15
# The estimated processing time, from which `parallel_map` chooses a thread count.
_SECONDS_PER_VALUE = 2e-9
# A thread allocates about 32 bytes per row, so this limits all threads together to about 1 GB.
_MAX_CONCURRENT_ROWS = 2**25
# A predicate is evaluated on this many rows first, which rejects most columns that fail it.
_PREFILTER_ROW_COUNT = 8


def split_into_blocks(
    item_count: int, values_per_item: int, block_values: int | None = None
) -> list[slice]:
    """Split `item_count` items into slices of up to `block_values` values, or of one item.

    The default is `BLOCK_VALUES`.
    """
    size = max((block_values or BLOCK_VALUES) // max(values_per_item, 1), 1)
    return [slice(start, min(start + size, item_count)) for start in range(0, item_count, size)]


def process_blocks(function: Callable[[slice], None], column_count: int, row_count: int) -> None:
    """Call `function` on the column slice of every block, on threads if the table is large."""
    parallel_map(
        lambda _, columns: function(columns),
        None,
        split_into_blocks(column_count, row_count),
        seconds=_SECONDS_PER_VALUE * column_count * row_count,
        min_remote_seconds=LOCAL_ONLY,
        max_threads=max(_MAX_CONCURRENT_ROWS // max(row_count, 1), 2),
    )


def select_columns(block: NDArray, mask: NDArray[np.bool_]) -> NDArray:
    """Return the columns of `block` in `mask`: a copy, or `block` itself if that is all of them."""
    return block if mask.all() else block[mask]


def is_true_in_all_rows(
    predicate: Callable[..., NDArray[np.bool_]], block: NDArray, *column_arguments: NDArray
) -> NDArray[np.bool_]:
    """Return which columns of `block` satisfy ``predicate(values, *column_arguments)`` throughout.

    Each of `column_arguments` has shape (columns,).
    """
    arguments = [argument[:, None] for argument in column_arguments]
    mask = np.logical_and.reduce(predicate(block[:, :_PREFILTER_ROW_COUNT], *arguments), axis=1)
    if mask.any():
        arguments = [argument[mask] for argument in arguments]
        mask[mask] = predicate(select_columns(block, mask), *arguments).all(axis=1)
    return mask


def is_integer(values: NDArray) -> NDArray[np.bool_]:
    """Return which of the floating-point `values` are integers."""
    return np.rint(values) == values
