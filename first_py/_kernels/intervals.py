"""Learning the interval of raw values that each bin holds, and binning other rows by those."""

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.jit import inlined, kernel

# The fields of an interval: its least and greatest raw values, and their binned values.
MINIMUM, MAXIMUM, LOWEST_BINNED, HIGHEST_BINNED, SLOPE = range(5)


@kernel
def find_bin_intervals(values: NDArray, binned_values: NDArray, intervals: NDArray) -> int:
    """Widen ``intervals[bin]`` to hold `values`. Return the binned value of NaN, or -1 if none."""
    missing = -1
    for row in range(len(values)):
        value, binned = values[row], binned_values[row]
        interval = intervals[np.uint8(binned >> np.uint16(8))]
        if value != value:
            missing = binned
        if value < interval[MINIMUM]:
            interval[MINIMUM], interval[LOWEST_BINNED] = value, binned
        if value > interval[MAXIMUM]:
            interval[MAXIMUM], interval[HIGHEST_BINNED] = value, binned
    return missing


@inlined
def _find_grid_cell(value: float, origin: float, scale: float, cell_count: int) -> np.int32:
    position = (value - origin) * scale
    position = position if position > 0 else 0.0
    return np.int32(position if position < cell_count - 1 else cell_count - 1.0)


@kernel
def build_grid(minima: NDArray, origin: float, scale: float, first_intervals: NDArray) -> int:
    """Give each cell of a uniform grid the first interval that a value in it may belong to.

    Return the largest number of the increasing `minima` in one cell.
    """
    index = max_count = 0
    for cell in range(len(first_intervals)):
        first_intervals[cell], start = max(index - 1, 0), index
        while index < len(minima):
            if _find_grid_cell(minima[index], origin, scale, len(first_intervals)) > cell:
                break
            index += 1
        max_count = max(max_count, index - start)
    return max_count


@kernel
def bin_by_intervals(
    values: NDArray,
    minima: NDArray,
    intervals: NDArray,
    origin: float,
    scale: float,
    first_intervals: NDArray,
    step_count: int,
    missing: int,
    unseen: int,
    binned_values: NDArray,
) -> None:
    """Fill `binned_values` by interpolating `values` within the sorted `intervals`.

    A value outside all of them gets `unseen` or, if that is negative, the binned value of the next
    lower one. The grid of `build_grid` leaves `step_count` steps of a binary search in `minima`,
    which is padded with NaN.
    """
    # `binned_values` first holds indices. In separate loops, no load waits for the last one.
    for row in range(len(values)):
        binned_values[row] = _find_grid_cell(values[row], origin, scale, len(first_intervals))
    for row in range(len(values)):
        binned_values[row] = first_intervals[binned_values[row]]
    for step in range(step_count - 1, -1, -1):
        later_minima = minima[1 << step :]
        for row in range(len(values)):
            is_later = later_minima[binned_values[row]] <= values[row]
            binned_values[row] += np.uint16(is_later) << np.uint16(step)
    for row in range(len(values)):
        value, index = values[row], binned_values[row]
        low, high = intervals[index, MINIMUM], intervals[index, MAXIMUM]
        clipped = value if value > low else low
        clipped = clipped if clipped < high else high
        offset = (clipped - low) * intervals[index, SLOPE]
        binned = np.int32(intervals[index, LOWEST_BINNED] + offset)
        if unseen >= 0 and clipped != value:
            binned = unseen
        binned_values[row] = binned if value == value else missing
