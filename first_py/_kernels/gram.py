"""Matrix products with rows of single precision, most of them accumulated in double precision.

The operands are a few rows against many, selected by index. BLAS would first gather, convert and
pack them, which costs more than the product.
"""

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.jit import summing_kernel

# Columns of the operands per block, so that a tile's rows stay in the L1 cache.
_BLOCK_LENGTH = 1024


@summing_kernel
def add_inner_products(
    left: NDArray, left_indices: NDArray, right: NDArray, is_symmetric: bool, products: NDArray
) -> None:
    """Add ``left[left_indices] @ right.T`` to `products`, in register tiles of 4 by 3.

    The shape of `products` is rounded up to whole tiles, and its padding receives duplicates. If
    `is_symmetric`, only the tiles that reach the lower triangle are computed.
    """
    last_left, last_right = len(left_indices) - 1, len(right) - 1
    for start in range(0, left.shape[1], _BLOCK_LENGTH):
        stop = min(start + _BLOCK_LENGTH, left.shape[1])
        for i in range(0, last_left + 1, 4):
            left0 = left[left_indices[i], start:stop]
            left1 = left[left_indices[min(i + 1, last_left)], start:stop]
            left2 = left[left_indices[min(i + 2, last_left)], start:stop]
            left3 = left[left_indices[min(i + 3, last_left)], start:stop]
            for j in range(0, min(i + 4, len(right)) if is_symmetric else len(right), 3):
                right0 = right[j, start:stop]
                right1 = right[min(j + 1, last_right), start:stop]
                right2 = right[min(j + 2, last_right), start:stop]
                s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = s30 = s31 = s32 = 0.0
                for k in range(len(left0)):
                    b0, b1, b2 = np.float64(right0[k]), np.float64(right1[k]), np.float64(right2[k])
                    s00, s01, s02 = s00 + left0[k] * b0, s01 + left0[k] * b1, s02 + left0[k] * b2
                    s10, s11, s12 = s10 + left1[k] * b0, s11 + left1[k] * b1, s12 + left1[k] * b2
                    s20, s21, s22 = s20 + left2[k] * b0, s21 + left2[k] * b1, s22 + left2[k] * b2
                    s30, s31, s32 = s30 + left3[k] * b0, s31 + left3[k] * b1, s32 + left3[k] * b2
                tile = s00, s01, s02, s10, s11, s12, s20, s21, s22, s30, s31, s32
                for k in range(12):
                    products[i + k // 3, j + k % 3] += tile[k]


@summing_kernel
def compute_series_products(
    values: NDArray, indices: NDArray, series: NDArray, products: NDArray
) -> None:
    """Fill `products` with ``values[indices] @ series.T``, for a few `series` of float64."""
    for i in range(len(indices)):
        row = values[indices[i]]
        for j in range(len(series)):
            total = 0.0
            for k in range(len(row)):
                total += row[k] * series[j, k]
            products[i, j] = total


@summing_kernel
def subtract_combinations(
    coefficients: NDArray,
    values: NDArray,
    indices: NDArray,
    series: NDArray,
    first_row: int,
    row_stop: int,
    scratch: NDArray,
) -> None:
    """Subtract ``coefficients.T @ values[indices]`` from `series`, in register tiles of 4 by 2.

    Only ``series[:, first_row:row_stop]`` changes. `coefficients` is padded with zeros to whole
    tiles. `scratch` stands in for the partner of an odd last series, and its length is that of a
    block. All three have the precision of the result.
    """
    last = len(indices) - 1
    for start in range(first_row, row_stop, len(scratch)):
        stop = min(start + len(scratch), row_stop)
        for j in range(0, len(series), 2):
            first = series[j, start:stop]
            second = series[j + 1, start:stop] if j + 1 < len(series) else scratch
            for i in range(0, last + 1, 4):
                row0 = values[indices[i], start:stop]
                row1 = values[indices[min(i + 1, last)], start:stop]
                row2 = values[indices[min(i + 2, last)], start:stop]
                row3 = values[indices[min(i + 3, last)], start:stop]
                a0, b0 = coefficients[i, j], coefficients[i, j + 1]
                a1, b1 = coefficients[i + 1, j], coefficients[i + 1, j + 1]
                a2, b2 = coefficients[i + 2, j], coefficients[i + 2, j + 1]
                a3, b3 = coefficients[i + 3, j], coefficients[i + 3, j + 1]
                for k in range(len(first)):
                    x0, x1, x2, x3 = row0[k], row1[k], row2[k], row3[k]
                    first[k] -= a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3
                    second[k] -= b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3


@summing_kernel
def add_weighted_products(
    weights: NDArray,
    first_parts: NDArray,
    parts: NDArray,
    first_partners: NDArray,
    scratch: NDArray,
    sums: NDArray,
) -> None:
    """Add ``Σ weights[index] * parts[i] * parts[j]`` to ``sums[index, i, j]``, in single precision.

    That is done for i from ``first_parts[index]`` on, and j from the increasing
    ``first_partners[i]`` on, in register tiles of 3 by 4. `scratch` has 3 rows of one block.
    """
    last = len(parts) - 1
    for start in range(0, parts.shape[1], scratch.shape[1]):
        stop = min(start + scratch.shape[1], parts.shape[1])
        for index in range(len(weights)):
            weight = weights[index, start:stop]
            for i in range(first_parts[index], last, 3):
                for offset in range(3):
                    part = parts[min(i + offset, last), start:stop]
                    for k in range(len(weight)):
                        scratch[offset, k] = weight[k] * part[k]
                for j in range(first_partners[i], last + 1, 4):
                    right0, right1 = parts[j, start:stop], parts[min(j + 1, last), start:stop]
                    right2 = parts[min(j + 2, last), start:stop]
                    right3 = parts[min(j + 3, last), start:stop]
                    s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = np.float32(0)
                    s20 = s21 = s22 = s23 = np.float32(0)
                    for k in range(len(weight)):
                        a0, a1, a2 = scratch[0, k], scratch[1, k], scratch[2, k]
                        b0, b1, b2, b3 = right0[k], right1[k], right2[k], right3[k]
                        s00, s10, s20 = s00 + a0 * b0, s10 + a1 * b0, s20 + a2 * b0
                        s01, s11, s21 = s01 + a0 * b1, s11 + a1 * b1, s21 + a2 * b1
                        s02, s12, s22 = s02 + a0 * b2, s12 + a1 * b2, s22 + a2 * b2
                        s03, s13, s23 = s03 + a0 * b3, s13 + a1 * b3, s23 + a2 * b3
                    tile = s00, s01, s02, s03, s10, s11, s12, s13, s20, s21, s22, s23
                    for k in range(12):
                        left, right = i + k // 4, j + k % 4
                        if left < right <= last and right >= first_partners[left]:
                            sums[index, left, right] += tile[k]
