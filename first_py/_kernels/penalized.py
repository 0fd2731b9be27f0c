"""Loops of the penalized model: binning values, evaluating terms, and scoring blocks of terms."""

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.jit import inlined, kernel, summing_kernel
from first_py._kernels.simd import VECTOR_WIDTH, load, multiply_add, store, to_float64


@kernel
def find_knots(
    sorted_values: NDArray, knots: NDArray, quantiles: NDArray, knot_counts: NDArray
) -> None:
    """Fill the `knots` of each column of `sorted_values` (columns, rows), which has NaN last.

    Every distinct value is a knot if `knots` has capacity for all. Otherwise knots are evenly
    spaced in `quantiles`: a blend of a value's mid-rank with its rank among the distinct values,
    which resolves rare values beside a frequent one.
    """
    capacity = knots.shape[1]
    for column in range(len(sorted_values)):
        values, present_count, distinct_count = sorted_values[column], 0, 0
        for row in range(len(values)):
            present_count += values[row] == values[row]
            distinct_count += values[row] > values[row - 1] if row else 1
        start, rank, knot_count, next_quantile = 0, 0, 0, 0.0
        while start < present_count:
            stop = start + 1
            while stop < present_count and values[stop] == values[start]:
                stop += 1
            quantile = 0.35 * (start + stop) / present_count + 0.3 * (rank + 0.5) / distinct_count
            if distinct_count <= capacity or quantile >= next_quantile or stop == present_count:
                knots[column, knot_count], quantiles[column, knot_count] = values[start], quantile
                knot_count += 1
                next_quantile = (np.floor(quantile * (capacity - 2)) + 1) / (capacity - 2)
            start, rank = stop, rank + 1
        knot_counts[column] = knot_count


@inlined
def _find_intervals(values: NDArray, knots: NDArray, indices: NDArray) -> None:
    """Fill `indices` with the interval of `knots` that is nearest to each of `values`.

    The binary search is branch-free, and takes each step for all values, so that loads overlap.
    """
    for row in range(len(values)):
        indices[row] = 0
    length = len(knots) - 1
    while length > 1:
        half = np.uint32(length >> 1)
        for row in range(len(values)):
            indices[row] += half * np.uint32(knots[indices[row] + half] <= values[row])
        length -= length >> 1


@kernel
def locate_values(
    values: NDArray,
    knots: NDArray,
    knot_counts: NDArray,
    missing_bin: int,
    scratch: NDArray,
    positions: NDArray,
) -> None:
    """Fill `positions` with the fractional index among its column's `knots` of each of `values`.

    Values outside the knots are clipped to them, and NaN gets `missing_bin`. `scratch` has the
    length of a block of rows.
    """
    for column in range(len(values)):
        column_knots, knot_count = knots[column], knot_counts[column]
        for start in range(0, values.shape[1], len(scratch)):
            block = values[column, start : start + len(scratch)]
            block_positions = positions[column, start : start + len(scratch)]
            _find_intervals(block, column_knots[:knot_count], scratch)
            for row in range(len(block)):
                value, lower = block[row], scratch[row]
                # Halving first keeps the difference of two huge knots finite.
                low, high = column_knots[lower] / 2, column_knots[lower + np.uint32(1)] / 2
                fraction = min(max((value / 2 - low) / (high - low), 0.0), 1.0)
                position = lower + fraction if knot_count > 1 else 0.0
                block_positions[row] = position if value == value else missing_bin


@inlined
def _multiply_by_function(table: NDArray, positions: NDArray, product: NDArray) -> None:
    for row in range(len(product)):
        index = np.uint32(positions[row])
        lower = table[index]
        fraction = positions[row] - np.float32(index)
        product[row] *= lower + fraction * (table[index + np.uint32(1)] - lower)


@summing_kernel
def evaluate_products(
    terms: NDArray, tables: NDArray, columns: NDArray, positions: NDArray, values: NDArray
) -> None:
    """Multiply ``values[term]`` by each function in ``terms[term]``, where -1 is no function.

    A function interpolates its row of `tables` at the `positions` of its entry in `columns`.
    """
    for term in range(len(terms)):
        for function in terms[term]:
            if function >= 0:
                _multiply_by_function(tables[function], positions[columns[function]], values[term])


@kernel
def sum_products(terms: NDArray, coefficients: NDArray, values: NDArray, sums: NDArray) -> None:
    """Fill `sums` with the sum over `terms` of a coefficient times three rows of `values`.

    The length of `sums` is a multiple of `VECTOR_WIDTH`.
    """
    for start in range(0, len(sums), VECTOR_WIDTH):
        total = to_float64(0.0)
        for term in range(len(terms)):
            product = load(values, (terms[term, 0], start)) * load(values, (terms[term, 1], start))
            product = product * load(values, (terms[term, 2], start))
            total = multiply_add(to_float64(product), to_float64(coefficients[term]), total)
        store(sums, start, total)


@summing_kernel
def subtract_block_grams(loadings: NDArray, starts: NDArray, grams: NDArray) -> None:
    """Subtract from each block of `grams` the Gram matrix of its rows of `loadings`.

    Block b has the rows ``starts[b]:starts[b + 1]`` of both; only its lower triangle is kept.
    """
    for block in range(len(starts) - 1):
        start = starts[block]
        for row in range(start, starts[block + 1]):
            for other in range(start, row + 1):
                total = 0.0
                for index in range(loadings.shape[1]):
                    total += loadings[row, index] * loadings[other, index]
                grams[row, other - start] -= total


@inlined
def _factorize_penalized(
    gram: NDArray, scores: NDArray, precision: float, factor: NDArray
) -> tuple[float, float]:
    """Return log det(I + gram / precision), and the sum of squares that a ridge fit explains.

    The Cholesky factor is written to `factor`, with the transformed `scores` as further rows.
    """
    size, log_determinant, explained = len(gram), 0.0, 0.0
    for row in range(size + scores.shape[1]):
        for column in range(min(row + 1, size)):
            total = gram[row, column] if row < size else scores[column, row - size]
            for index in range(column):
                total -= factor[row, index] * factor[column, index]
            if row == column:
                pivot = max(total, 0.0) + precision
                factor[row, row] = 1 / np.sqrt(pivot)
                log_determinant += np.log(pivot / precision)
            else:
                factor[row, column] = total * factor[column, column]
                explained += (row >= size) * factor[row, column] ** 2
    return log_determinant, explained


@summing_kernel
def score_blocks(
    grams: NDArray,
    scores: NDArray,
    starts: NDArray,
    prior_variances: NDArray,
    residual_sum: float,
    row_count: float,
    scratch: NDArray,
    log_factors: NDArray,
) -> None:
    """Fill `log_factors` (blocks, priors) with each block's log Bayes factor under each prior.

    `grams` is laid out as in `subtract_block_grams`, and `scores` (terms, outputs) holds the inner
    products with the residuals. The noise variance is integrated out.
    """
    output_count = scores.shape[1]
    for block in range(len(starts) - 1):
        start, stop = starts[block], starts[block + 1]
        for prior in range(len(prior_variances)):
            log_determinant, explained = _factorize_penalized(
                grams[start:stop], scores[start:stop], 1 / prior_variances[prior], scratch
            )
            remaining = max(1 - explained / residual_sum, 1e-6)
            log_likelihood_ratio = -row_count * np.log(remaining) - log_determinant
            log_factors[block, prior] = output_count * log_likelihood_ratio / 2
