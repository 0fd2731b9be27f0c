"""From sums over neighbors to losses: the only implementation of the published score's formula.

Every kNN algorithm fills the same array for 16 queries, ``sums[bucket, moment, lane]``. The moments
are the row count, the sum of each output and, last, the sum of squares. The buckets are:

- `QUERY`: the query row itself.
- `CLOSER`: the neighbors that are closer than the k-th, and count fully.
- `TIED`: the rows tied with the k-th, over which the remaining neighbors are averaged.
- `DISCARDED`: rows that turned out to be too far. It also serves as a scratch buffer.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.jit import inlined
from first_py._kernels.simd import VECTOR_WIDTH, load, maximum, store, to_bitmask, to_float64

BUCKET_COUNT = 4
QUERY, CLOSER, TIED, DISCARDED = range(BUCKET_COUNT)
COUNT = 0  # The index of the row count among the moments.

# Distances within these ratios of each other differ only by rounding, and are tied.
MAX_TIE_RATIO = np.float32(1 + 2.0**-21)
MIN_TIE_RATIO = np.float32(1 - 2.0**-21)

# More than the error from ties, tags and fused multiply-adds together, and from underflow.
_RELATIVE_MARGIN = np.float32(1 + 2.0**-11)
_ABSOLUTE_MARGIN = np.float32(1e-30)


class RowData(NamedTuple):
    """What the kernels know about each row, apart from its coordinates.

    Attributes
    ----------
    moments
        Shape (rows, moments), rounded so that every sum of them is exact in any order.
    weights, batches
        Shape (rows,). A row's loss is multiplied by its weight and added to its batch's total.
    groups, group_starts
        Each row's group, and the first of each group's contiguous rows. Both are empty if the
        table has no groups.
    rounding_offset
        Adding and subtracting it rounds weighted losses so that their sums are exact too.
    """

    moments: NDArray[np.float64]
    weights: NDArray[np.float64]
    batches: NDArray[np.uint8]
    groups: NDArray[np.int32]
    group_starts: NDArray[np.int32]
    rounding_offset: float


@inlined
def add_margin(radius: Any) -> Any:
    """Enlarge `radius` so that pruning by an approximate distance cannot lose a neighbor."""
    return radius * _RELATIVE_MARGIN + _ABSOLUTE_MARGIN


@inlined
def compute_losses(sums: NDArray, k: int) -> Any:
    """Return each lane's loss: the sample variance of y over the query and its `k` neighbors.

    With ties, it is the expectation over all ways to break them.
    """
    squares = sums.shape[1] - 1
    tied_count = maximum(load(sums, (TIED, COUNT)), 1.0)
    drawn_count = k - load(sums, (CLOSER, COUNT))
    drawn_fraction = drawn_count / tied_count
    neighbor_squares = load(sums, (CLOSER, squares)) + drawn_fraction * load(sums, (TIED, squares))

    squared_error = squared_mean = squared_tied_sum = to_float64(0.0)
    for output in range(1, squares):
        tied_sum = load(sums, (TIED, output))
        mean = (load(sums, (CLOSER, output)) + drawn_fraction * tied_sum) * (1 / k)
        residual = load(sums, (QUERY, output)) - mean
        squared_error += residual * residual
        squared_mean += mean * mean
        squared_tied_sum += tied_sum * tied_sum
    neighbor_variance = neighbor_squares * (1 / k) - squared_mean

    # Tied rows are drawn without replacement, which gives the neighbors' mean a variance.
    tied_scatter = load(sums, (TIED, squares)) - squared_tied_sum / tied_count
    sampling_factor = drawn_fraction * (tied_count - drawn_count) / maximum(tied_count - 1.0, 1.0)
    mean_variance = sampling_factor * tied_scatter / (k * k)
    return (squared_error + mean_variance) * (1 / (k + 1)) + (neighbor_variance - mean_variance)


@inlined
def round_losses(rows: RowData, losses: Any) -> Any:
    """Round weighted `losses` so that their total does not depend on how the work is split."""
    return (losses + rows.rounding_offset) - rows.rounding_offset


@inlined
def add_row_losses(
    rows: RowData, queries: NDArray, start: int, k: int, sums: NDArray, totals: NDArray
) -> None:
    """Add the losses of up to 16 rows, ``queries[start:]``, to ``totals[batch]``."""
    store(sums, (DISCARDED, 0), compute_losses(sums, k))
    for lane in range(min(VECTOR_WIDTH, len(queries) - start)):
        row = np.uint32(queries[np.uint64(start + lane)])
        weighted_loss = rows.weights[row] * sums[DISCARDED, 0, lane]
        totals[rows.batches[row]] += round_losses(rows, weighted_loss)


@inlined
def copy_query_moments(moments: NDArray, start: int, sums: NDArray) -> None:
    """Fill the `QUERY` bucket of `sums` from ``moments[start : start + 16]``."""
    for moment in range(sums.shape[1]):
        for lane in range(VECTOR_WIDTH):
            sums[QUERY, moment, lane] = moments[np.uint64(start + lane), moment]


@inlined
def has_excess_neighbors(sums: NDArray, k: int) -> bool:
    """Return whether ties have put more than `k` rows into the `CLOSER` bucket of any lane."""
    return to_bitmask(load(sums, (CLOSER, COUNT)) > k) != 0


@inlined
def clear_bucket(sums: NDArray, bucket: int) -> None:
    """Set ``sums[bucket]`` to zero."""
    for moment in range(sums.shape[1]):
        store(sums, (bucket, moment), 0.0)


@inlined
def subtract_tied_rows(sums: NDArray) -> None:
    """Subtract the `TIED` bucket of `sums` from a `CLOSER` bucket that includes it."""
    for moment in range(sums.shape[1]):
        store(sums, (CLOSER, moment), load(sums, (CLOSER, moment)) - load(sums, (TIED, moment)))
