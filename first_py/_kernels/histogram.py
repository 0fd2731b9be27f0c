"""Histograms of residuals, from which every basis function of a column is scored at once.

A binned value has its bin in the high byte, and its offset within the bin in the low byte.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.jit import inlined, kernel
from first_py._kernels.simd import (
    VECTOR_WIDTH,
    load,
    maximum,
    multiply_add,
    store,
    to_float32,
    where,
)

BIN_COUNT, BIN_SUBDIVISIONS = 256, 256
COARSE_BIN_COUNT = 64
GRID_SIZE = 16  # cells along each side of the grid of a pair of columns

_BIN_SHIFT, _COARSE_BIN_SHIFT = np.uint16(8), np.uint16(10)
# An unsigned index needs no check for wraparound.
_ONE, _TWO, _THREE = np.arange(1, 4, dtype=np.uint64)
# The parents of this many rows stay in the L2 cache while several columns use them.
_PRODUCT_BLOCK_LENGTH = 2048


@kernel
def bin_ranks(
    ranks: NDArray, ranked_counts: NDArray, lookup: NDArray, missing: int, binned_values: NDArray
) -> None:
    """Map centered, doubled `ranks` through `lookup`, and those past the last to `missing`."""
    for column in range(len(ranks)):
        count = ranked_counts[column]
        scale = len(lookup) / (2.0 * max(count, 1))
        for row in range(ranks.shape[1]):
            quantile = (ranks[column, row] + count) * scale
            is_known = 0 <= quantile < len(lookup)
            binned_values[column, row] = lookup[np.uint32(quantile)] if is_known else missing


@kernel
def sum_by_bin(binned_values: NDArray, columns: NDArray, signal: NDArray, sums: NDArray) -> None:
    """Add `signal` to ``sums[index, bin]``, for the column at each index of `columns`."""
    # Where most rows share a bin, each addition waits for the last, so interleave four columns.
    interleaved_count = len(columns) // 4 * 4
    for start in range(0, interleaved_count, 4):
        bins0, bins1 = binned_values[columns[start]], binned_values[columns[start + 1]]
        bins2, bins3 = binned_values[columns[start + 2]], binned_values[columns[start + 3]]
        sums0, sums1, sums2, sums3 = sums[start], sums[start + 1], sums[start + 2], sums[start + 3]
        for row in range(len(signal)):
            value = signal[row]
            sums0[np.uint8(bins0[row] >> _BIN_SHIFT)] += value
            sums1[np.uint8(bins1[row] >> _BIN_SHIFT)] += value
            sums2[np.uint8(bins2[row] >> _BIN_SHIFT)] += value
            sums3[np.uint8(bins3[row] >> _BIN_SHIFT)] += value
    for index in range(interleaved_count, len(columns)):
        bins0, sums0 = binned_values[columns[index]], sums[index]
        for row in range(len(signal)):
            sums0[np.uint8(bins0[row] >> _BIN_SHIFT)] += signal[row]


@kernel
def look_up_bins(
    binned_values: NDArray, columns: NDArray, tables: NDArray, results: NDArray
) -> None:
    """Fill ``results[index, row]`` with ``tables[index, bin]``, for the first rows of `columns`."""
    for index in range(len(columns)):
        binned_column, table = binned_values[columns[index]], tables[index]
        for row in range(results.shape[1]):
            results[index, row] = table[np.uint8(binned_column[row] >> _BIN_SHIFT)]


@kernel
def transpose_to_lanes(values: NDArray, lanes: NDArray) -> None:
    """Fill `lanes`, of shape (rows, 16), with ``values.T``. Spare lanes repeat the last term."""
    last = len(values) - 1
    for row in range(len(lanes)):
        for lane in range(VECTOR_WIDTH):
            lanes[row, lane] = values[np.uint64(min(lane, last)), row]


@kernel
def sum_products_by_bin(
    binned_values: NDArray,
    columns: NDArray,
    listed_rows: NDArray,
    starts: NDArray,
    modal_bins: NDArray,
    cursors: NDArray,
    parents: NDArray,
    signals: NDArray,
    all_row_sums: NDArray,
    sums: NDArray,
) -> None:
    """Add signal × parent to ``sums[index, signal, bin]``, and parent² to ``sums[index, -1]``.

    Each of `columns` takes the rows from ``listed_rows[starts[column]]`` on, until one is past the
    end of `signals`. Those lack its bin in `modal_bins` unless that is negative, which then gets
    the rest of `all_row_sums`. `parents` has the shape (rows, 16).
    """
    row_count = signals.shape[1]
    for index in range(len(columns)):
        cursors[index] = starts[columns[index]]
    for start in range(0, row_count, _PRODUCT_BLOCK_LENGTH):
        stop = np.uint32(min(start + _PRODUCT_BLOCK_LENGTH, row_count))
        for index in range(len(columns)):
            binned_column, squares = binned_values[columns[index]], sums[index, len(signals)]
            cursor = np.uint64(0)
            for output in range(len(signals)):
                cursor, signal, totals = cursors[index], signals[output], sums[index, output]
                while listed_rows[cursor] < stop:
                    row = listed_rows[cursor]
                    cell = np.uint8(binned_column[row] >> _COARSE_BIN_SHIFT)
                    parent, value = load(parents, row), to_float32(signal[row])
                    store(totals, cell, multiply_add(parent, value, load(totals, cell)))
                    if output == 0:
                        store(squares, cell, multiply_add(parent, parent, load(squares, cell)))
                    cursor = np.uint64(cursor + _ONE)
            cursors[index] = cursor
    for index in range(len(columns)):
        if modal_bins[columns[index]] >= 0:
            _fill_modal_bin(sums[index], modal_bins[columns[index]], all_row_sums)


@inlined
def _fill_modal_bin(sums: NDArray, modal_bin: int, totals: NDArray) -> None:
    """Give `modal_bin` the part of `totals` that the other bins of `sums` lack."""
    for output in range(len(sums)):
        remainder = load(totals, output)
        for index in range(COARSE_BIN_COUNT):
            remainder = remainder - load(sums, (output, index))
        store(sums, (output, modal_bin), remainder)
    squares = sums[len(sums) - 1]
    store(squares, modal_bin, maximum(load(squares, modal_bin), 0.0))


@inlined
def _sum_weighted_lanes(weights: NDArray, lanes: NDArray) -> Any:
    """Return ``weights @ lanes``, in four independent sums. The length is a multiple of 4."""
    a = b = c = d = to_float32(0.0)
    for group in range(len(weights) // 4):
        index = np.uint64(4 * group)
        a = multiply_add(to_float32(weights[index]), load(lanes, index), a)
        b = multiply_add(to_float32(weights[index + _ONE]), load(lanes, index + _ONE), b)
        c = multiply_add(to_float32(weights[index + _TWO]), load(lanes, index + _TWO), c)
        d = multiply_add(to_float32(weights[index + _THREE]), load(lanes, index + _THREE), d)
    return a + b + c + d


@inlined
def _compute_product_gains(function: NDArray, mean: float, sums: NDArray, scratch: NDArray) -> Any:
    """Return the log likelihood that `function` less its `mean` gains, times each parent."""
    for start in range(0, COARSE_BIN_COUNT, VECTOR_WIDTH):
        centered = load(function, start) - mean
        store(scratch, (0, start), centered)
        store(scratch, (1, start), centered * centered)
    squares = to_float32(0.0)
    for output in range(len(sums) - 1):
        product = _sum_weighted_lanes(scratch[0], sums[output])
        squares += product * product
    return squares / (2 * _sum_weighted_lanes(scratch[1], sums[len(sums) - 1]) + 2e-6)


@kernel
def find_best_products(
    histograms: NDArray,
    columns: NDArray,
    parents: NDArray,
    cost: float,
    profiles: NDArray,
    column_costs: NDArray,
    basis_indices: NDArray,
    functions: NDArray,
    means: NDArray,
    costs: NDArray,
    scratch: NDArray,
    first_option: int,
    scores: NDArray,
    best_indices: NDArray,
) -> None:
    """For `columns` and up to 16 `parents`, find the function of greatest gain less all costs.

    `histograms` are from `sum_products_by_bin`, and `parents` are as in `evaluate_terms`.
    `functions` has the values of `basis_indices` on coarse bins. `profiles` has each column's row
    of `means` and `costs`, or -1 to skip it. The results go to `scores` and `best_indices`, of
    shape (columns, options), from `first_option` on.
    """
    for index in range(len(columns)):
        column, sums = columns[index], histograms[index]
        profile, best_score, best_function = profiles[column], to_float32(-np.inf), to_float32(0.0)
        if profile < 0:
            continue
        for function in range(len(functions)):
            if costs[profile, function] < np.inf:
                mean = means[profile, function]
                gain = _compute_product_gains(functions[function], mean, sums, scratch)
                score = gain - costs[profile, function]
                best_function = where(score > best_score, to_float32(function), best_function)
                best_score = maximum(best_score, score)
        store(scratch, 0, best_function)
        store(scratch, 1, best_score - (column_costs[column] + cost))
        for lane in range(len(parents)):
            # A parent has one or two parts, whose columns cannot multiply it.
            is_own = parents[lane, 0, 0] == column or parents[lane, 1, 0] == column
            scores[index, first_option + lane] = -np.inf if is_own else scratch[1, lane]
            best_indices[index, first_option + lane] = basis_indices[int(scratch[0, lane])]


@inlined
def _accumulate_tails(sums: NDArray, ordered_bin_count: int) -> None:
    """Add to each bin of `sums` all the bins that are further from the median, on its side."""
    median = ordered_bin_count // 2
    for index in range(1, median):
        store(sums, index, load(sums, index) + load(sums, index - 1))
    for index in range(ordered_bin_count - 2, median, -1):
        store(sums, index, load(sums, index) + load(sums, index + 1))


@kernel
def find_best_in_families(
    histograms: NDArray,
    columns: NDArray,
    cost: float,
    profiles: NDArray,
    column_costs: NDArray,
    ordered_bin_count: int,
    basis_indices: NDArray,
    increments: NDArray,
    supports: NDArray,
    gain_scales: NDArray,
    costs: NDArray,
    families: NDArray,
    tails: NDArray,
    scratch: NDArray,
    block: NDArray,
    scores: NDArray,
    best_indices: NDArray,
) -> None:
    """For `columns` and each family, find the function of greatest gain less all costs.

    `histograms` has the shape (signals, columns, bins). A function is given by its `increments`
    outward from the median, which are 0 outside its range of bins in `supports`, so steps and
    B-splines cost next to nothing. A gain is a squared sum times `gain_scales`, in the row that
    `profiles` has for the column; -1 skips it. The results go to `scores` and `best_indices`, of
    shape (columns, options). `tails`, `scratch` and `block` are work arrays for 16 columns.
    """
    best_scores, best_functions, scales = scratch[0], scratch[1], scratch[2, 0]
    indices, block_profiles, next_index = block[0], block[1], 0
    while True:
        lane_count = 0
        while lane_count < VECTOR_WIDTH and next_index < len(columns):
            profile = profiles[columns[next_index]]
            indices[lane_count], block_profiles[lane_count] = next_index, profile
            lane_count, next_index = lane_count + (profile >= 0), next_index + 1
        if not lane_count:
            return
        for output in range(len(tails)):
            for index in range(BIN_COUNT):
                store(tails, (output, index), 0.0)
            for lane in range(lane_count):
                for index in range(BIN_COUNT):
                    tails[output, index, lane] = histograms[output, indices[lane], index]
            _accumulate_tails(tails[output], ordered_bin_count)
        store(scales, 0, 0.0)
        for family in range(len(best_scores)):
            store(best_scores, family, -np.inf)
            store(best_functions, family, 0.0)
        for function in range(len(costs)):
            for lane in range(lane_count):
                scales[lane] = gain_scales[block_profiles[lane], function]
            start, stop, squares = supports[function, 0], supports[function, 1], to_float32(0.0)
            for output in range(len(tails)):
                total = _sum_weighted_lanes(
                    increments[function, start:stop], tails[output, start:stop]
                )
                squares = multiply_add(total, total, squares)
            gain, family = squares * load(scales, 0), families[function]
            score = where(gain > 0.0, gain - costs[function], -np.inf)
            is_better = score > load(best_scores, family)
            store(best_scores, family, where(is_better, score, load(best_scores, family)))
            best_function = where(is_better, to_float32(function), load(best_functions, family))
            store(best_functions, family, best_function)
        for lane in range(lane_count):
            index = indices[lane]
            for family in range(len(best_scores)):
                scores[index, family] = best_scores[family, lane] - (
                    column_costs[columns[index]] + cost
                )
                best_indices[index, family] = basis_indices[int(best_functions[family, lane])]


@kernel
def sum_squared_cell_totals(
    cells: NDArray, signal: NDArray, scratch: NDArray, totals: NDArray
) -> None:
    """For each pair of columns, add to `totals` the squared sums of `signal` in their grid's cells.

    ``cells[column, row]`` is an index along one side of a grid, and `scratch` holds one grid.
    """
    for first in range(len(cells)):
        for second in range(first):
            for cell in range(len(scratch)):
                scratch[cell] = 0
            across, down = cells[first], cells[second]
            for row in range(len(signal)):
                scratch[np.uint8(across[row] * GRID_SIZE + down[row])] += signal[row]
            squares = to_float32(0.0)
            for start in range(0, len(scratch), VECTOR_WIDTH):
                squares = multiply_add(load(scratch, start), load(scratch, start), squares)
            store(scratch, 0, squares)
            for lane in range(VECTOR_WIDTH):
                totals[first, second] += scratch[lane]


@kernel
def sum_close_pair_products(
    cells: NDArray, neighbors: NDArray, products: NDArray, row_count: int, sums: NDArray
) -> None:
    """For 16 columns, count the neighbors in the same or adjacent `cells`, and sum their products.

    ``neighbors[rank, row]`` is a row, and ``products[rank, row]`` belongs to that pair. Only the
    first `row_count` rows are used. ``sums[0]`` gets the counts, and ``sums[1]`` the totals.
    """
    count = total = to_float32(0.0)
    for rank in range(len(neighbors)):
        for row in range(row_count):
            distance = load(cells, row) - load(cells, neighbors[rank, row])
            is_close = where(distance * distance <= 1.0, to_float32(1.0), 0.0)
            count, total = count + is_close, total + is_close * products[rank, row]
    store(sums, 0, count)
    store(sums, 1, total)
