"""The loops of the basis regression: evaluating terms, stepwise sweeps, and the sums of tests."""

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.histogram import BIN_COUNT, BIN_SUBDIVISIONS
from first_py._kernels.jit import inlined, kernel, summing_kernel

# A term is linearly dependent on others that leave less than this fraction of its squared norm.
COLLINEARITY_TOLERANCE = 1e-7
# Terms that each pass that test can still be singular together, so none may raise the variance
# inflation factor of an earlier one above this.
_MAX_VARIANCE_INFLATION = 1e10


@inlined
def _multiply_by_function(
    binned: NDArray, lines: NDArray, mean: float, is_first: bool, scratch: NDArray, product: NDArray
) -> None:
    """Multiply `product` by a centered function. Lookups come first, so the rest runs in SIMD."""
    for row in range(len(binned)):
        scratch[row] = lines[np.uint8(binned[row] >> np.uint16(8))]
    for row in range(len(binned)):
        midpoint_value = np.uint32(scratch[row]).view(np.float32)
        slope = np.uint32(scratch[row] >> np.uint64(32)).view(np.float32)
        offset = np.float32(np.uint8(binned[row])) * np.float32(1 / BIN_SUBDIVISIONS)
        value = midpoint_value - mean + slope * (offset - np.float32(0.5))
        product[row] = value if is_first else product[row] * value


@summing_kernel
def evaluate_terms(
    parts: NDArray,
    binned_values: NDArray,
    bin_frequencies: NDArray,
    packed_lines: NDArray,
    scratch: NDArray,
    values: NDArray,
) -> None:
    """Fill ``values[term]`` with the product of the centered basis functions in ``parts[term]``.

    A part is a column and a basis index, and a column of -1 is padding. `packed_lines` is that of
    the dictionary. If `values` is short, only the first rows are evaluated.
    """
    row_count = values.shape[1]
    for term in range(len(parts)):
        if parts[term, 0, 0] < 0:
            for row in range(row_count):
                values[term, row] = 1.0
        for part in range(parts.shape[1]):
            column = parts[term, part, 0]
            if column < 0:
                break
            lines, mean = packed_lines[parts[term, part, 1]], 0.0
            for index in range(BIN_COUNT):
                mean += bin_frequencies[column, index] * np.uint32(lines[index]).view(np.float32)
            for start in range(0, row_count, len(scratch)):
                stop = min(start + len(scratch), row_count)
                binned, product = binned_values[column, start:stop], values[term, start:stop]
                _multiply_by_function(binned, lines, np.float32(mean), part == 0, scratch, product)


@inlined
def _sweep_term(matrix: NDArray, term: int, is_entering: bool) -> None:
    """Move `term` into the regression or out of it, by the symmetric sweep operator."""
    pivot_row, inverse = matrix[term], 1 / matrix[term, term]
    scale = inverse if is_entering else -inverse
    for other in range(len(matrix)):
        row, multiplier = matrix[other], pivot_row[other] * inverse
        if other != term:
            for index in range(len(row)):
                row[index] -= multiplier * pivot_row[index]
            row[term] = pivot_row[other] * scale
    for index in range(len(matrix)):
        pivot_row[index] *= scale
    pivot_row[term] = -inverse


@inlined
def _compute_rss_decrease(matrix: NDArray, term: int, term_count: int) -> float:
    """Return how far sweeping `term` would lower the RSS, which is negative if it is active."""
    total = 0.0
    for output in range(term_count, len(matrix)):
        total += matrix[term, output] * matrix[term, output]
    return total / matrix[term, term]


@inlined
def _inflates_variance(
    matrix: NDArray, squared_norms: NDArray, is_active: NDArray, candidate: int
) -> bool:
    """Return whether `candidate` would take an active term past `_MAX_VARIANCE_INFLATION`."""
    limit = _MAX_VARIANCE_INFLATION * matrix[candidate, candidate]
    for term in range(len(is_active)):
        if is_active[term] and matrix[candidate, term] ** 2 * squared_norms[term] > limit:
            return True
    return False


@kernel
def run_stepwise_sweeps(
    matrix: NDArray,
    squared_norms: NDArray,
    is_active: NDArray,
    add_all: bool,
    entry_costs: NDArray,
    exit_costs: NDArray,
    row_count: float,
    rss_floor: float,
    max_active_count: int,
) -> None:
    """Update `is_active` and `matrix`, the Gram matrix of terms and outputs swept on those terms.

    With `add_all`, each linearly independent term enters, in order. Otherwise a term enters if it
    raises the log likelihood by its entry cost, and leaves if it does so by less than its exit
    cost. `rss_floor` is added to the residual sum of squares. `squared_norms` is overwritten.
    """
    term_count, output_count, active_count = len(is_active), len(matrix) - len(is_active), 0
    for term in range(term_count):
        active_count += is_active[term]
    for step in range(term_count if add_all else 3 * term_count):
        best, best_margin, rss = step, 0.0, rss_floor
        if add_all:
            is_independent = matrix[step, step] > COLLINEARITY_TOLERANCE * squared_norms[step]
            if is_active[step] or not is_independent:
                continue
        else:
            for output in range(term_count, len(matrix)):
                rss += max(matrix[output, output], 0.0)
            for term in range(term_count):
                is_independent = matrix[term, term] > COLLINEARITY_TOLERANCE * squared_norms[term]
                if is_active[term] or (is_independent and active_count < max_active_count):
                    ratio = max(1 - _compute_rss_decrease(matrix, term, term_count) / rss, 1e-12)
                    gain = -0.5 * output_count * (row_count - active_count) * np.log(ratio)
                    margin = gain + (exit_costs[term] if is_active[term] else -entry_costs[term])
                    if margin > best_margin:
                        best, best_margin = term, margin * (1 + 1e-6)  # a tie goes to the first
            if best_margin == 0:
                break
        if not is_active[best] and _inflates_variance(matrix, squared_norms, is_active, best):
            squared_norms[best] = np.inf  # It now counts as dependent.
            continue
        is_active[best] = not is_active[best]
        active_count += 1 if is_active[best] else -1
        _sweep_term(matrix, best, is_active[best])


@summing_kernel
def sum_univariate_fits(values: NDArray, residuals: NDArray, sums: NDArray) -> None:
    """Regress the `residuals` r on each row d of `values`, scaled to unit norm.

    ``sums[:, term]`` gets Σ d² before scaling, and then Σ d r, Σ (d e)² and Σ h², where h = d² is a
    row's leverage and e its leave-one-out residual, to first order. One row of `residuals` serves
    all terms, or each has its own.
    """
    for term in range(len(values)):
        term_values, residual = values[term], residuals[min(term, len(residuals) - 1)]
        squared_norm, product, sandwich, squared_leverages = 1e-300, 0.0, 0.0, 0.0
        for row in range(len(term_values)):
            value = np.float64(term_values[row])
            squared_norm += value * value
            product += value * residual[row]
        scale = 1 / squared_norm
        for row in range(len(term_values)):
            value = np.float64(term_values[row])
            leverage = value * value * scale
            score = value * residual[row] * (1 + leverage) - product * leverage
            sandwich += score * score
            squared_leverages += leverage * leverage
        sums[0, term], sums[1, term] = squared_norm, product * np.sqrt(scale)
        sums[2, term], sums[3, term] = sandwich * scale, squared_leverages


@kernel
def add_gathered(values: NDArray, indices: NDArray, sums: NDArray) -> None:
    """Add ``values[indices].sum(axis=0)`` to `sums`."""
    for rank in range(len(indices)):
        for row in range(len(sums)):
            sums[row] += values[np.uint32(indices[rank, row])]
