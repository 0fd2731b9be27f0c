"""Linear filters along the rows and sums within groups, for dependent rows."""

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.jit import summing_kernel

# `filter_rows` takes this many lags at a time, so that they share the loads and stores of a sum.
LAG_GROUP_SIZE = 4


@summing_kernel
def filter_rows(values: NDArray, weights: NDArray, scratch: NDArray, filtered: NDArray) -> None:
    """Fill ``filtered[series, row]`` with Σ ``weights[lag] * values[series, row - lag]``.

    `weights` is padded to whole groups, and only rows with all those lags are filled. `scratch`
    has two rows of float64, each a block plus the lags.
    """
    lag_count, inputs, sums = len(weights) - 1, scratch[0], scratch[1]
    for series in range(len(values)):
        for start in range(lag_count, values.shape[1], len(sums) - lag_count):
            block = filtered[series, start : start + len(sums) - lag_count]
            window = values[series, start - lag_count : start + len(block)]
            for row in range(len(window)):
                inputs[row], sums[row] = window[row], 0.0
            for lag in range(0, len(weights), LAG_GROUP_SIZE):
                w0, w1, w2, w3 = weights[lag], weights[lag + 1], weights[lag + 2], weights[lag + 3]
                x3 = inputs[lag_count - lag - 3 :]
                x2, x1, x0 = x3[1:], x3[2:], x3[3:]
                for row in range(len(block)):
                    sums[row] += w0 * x0[row] + w1 * x1[row] + w2 * x2[row] + w3 * x3[row]
            for row in range(len(block)):
                block[row] = sums[row]


@summing_kernel
def filter_listed_rows(
    values: NDArray, rows: NDArray, variants: NDArray, weights: NDArray, filtered: NDArray
) -> None:
    """Do as `filter_rows` for each of `rows`, with the row of `weights` that `variants` gives."""
    for series in range(len(values)):
        for row in rows:
            total = 0.0
            for lag in range(min(variants[row], row) + 1):
                total += weights[variants[row], lag] * values[series, row - lag]
            filtered[series, row] = total


@summing_kernel
def sum_by_group(
    values: NDArray, indices: NDArray, scales: NDArray, starts: NDArray, sums: NDArray
) -> None:
    """Fill ``sums[index, group]`` with Σ value × scale, for the series at `indices` of `values`."""
    for index in range(len(indices)):
        for group in range(len(starts)):
            stop = starts[group + 1] if group + 1 < len(starts) else len(scales)
            group_values = values[indices[index], starts[group] : stop]
            group_scales = scales[starts[group] : stop]
            total = 0.0
            for row in range(len(group_values)):
                total += np.float64(group_values[row]) * group_scales[row]
            sums[index, group] = total
