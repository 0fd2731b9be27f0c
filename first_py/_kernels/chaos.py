"""Loops of polynomial chaos expansions: their bases, the values of terms, and their prior."""

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.jit import inlined, kernel, summing_kernel

# A matrix in compressed sparse row format: the start of each row, column indices, and values.
type CsrArrays = tuple[NDArray, NDArray, NDArray]


@summing_kernel
def orthogonalize_function(functions: NDArray, probabilities: NDArray, residual: NDArray) -> float:
    """Project orthonormal `functions` out of `residual`, and return its remaining mean square.

    `functions` has shape (functions, bins). Inner products are weighted by `probabilities`.
    """
    for function_index in range(len(functions)):
        function, coefficient = functions[function_index], 0.0
        for index in range(len(residual)):
            coefficient += probabilities[index] * function[index] * residual[index]
        for index in range(len(residual)):
            residual[index] -= coefficient * function[index]
    mean_square = 0.0
    for index in range(len(residual)):
        mean_square += probabilities[index] * residual[index] ** 2
    return mean_square


@kernel
def multiply_by_functions(
    functions: NDArray, bin_indices: NDArray, function_numbers: NDArray, values: NDArray
) -> None:
    """Multiply each term's `values`, of shape (terms, rows), by its function of one column.

    Number k > 0 in `function_numbers` selects ``functions[k - 1, bin_indices]``, and 0 selects 1.
    """
    for term in range(len(values)):
        if function_numbers[term]:
            function, term_values = functions[function_numbers[term] - 1], values[term]
            for row in range(len(bin_indices)):
                term_values[row] *= function[np.uint64(bin_indices[row])]


@kernel
def interpolate_tables(
    tables: NDArray, table_columns: NDArray, positions: NDArray, start: int, values: NDArray
) -> None:
    """Fill `values` (tables, rows) by linear interpolation of `tables`, with 0 at NaN.

    A table is read at ``positions[column, start:]``, for its entry in `table_columns`. Positions
    must be below the index of the last entry of a table.
    """
    for table_index in range(len(tables)):
        table, table_values = tables[table_index], values[table_index]
        column_positions = positions[table_columns[table_index], start:]
        for row in range(len(table_values)):
            is_known = column_positions[row] == column_positions[row]
            position = column_positions[row] if is_known else 0.0
            node = np.int32(position)
            lower, upper = table[np.uint32(node)], table[np.uint32(node + 1)]
            value = lower + np.float32(position - node) * (upper - lower)
            table_values[row] = value if is_known else np.float32(0)


@kernel
def multiply_factors(values: NDArray, terms: NDArray, products: NDArray) -> None:
    """Fill `products` (terms, rows) with the product of the `values` that each of `terms` indexes.

    A negative index is padding, and stands for 1.
    """
    for term in range(len(terms)):
        product = products[term]
        for row in range(len(product)):
            product[row] = 1
        for order in range(terms.shape[1]):
            if terms[term, order] >= 0:
                factor = values[terms[term, order]]
                for row in range(len(product)):
                    product[row] *= factor[row]


@inlined
def _replace_heap_minimum(heap: NDArray, value: float) -> None:
    parent, child = 0, 1
    while child < len(heap):
        child += child + 1 < len(heap) and heap[child + 1] < heap[child]
        if heap[child] >= value:
            break
        heap[parent] = heap[child]
        parent, child = child, 2 * child + 1
    heap[parent] = value


@kernel
def extend_beam(
    scores: NDArray,
    orders: NDArray,
    choice_scores: NDArray,
    order_scores: NDArray,
    heap: NDArray,
    parents: NDArray,
    choices: NDArray,
) -> int:
    """Fill `parents` and `choices` with the best extensions of a beam, and return their number.

    A term of the beam has an entry in `scores` and in `orders`. Its extension by a choice scores
    ``score + choice_scores[choice] + order_scores[order]``, where all choices but 0 raise the
    order. The best ``len(heap)`` are kept in row-major order, with ties while `parents` has
    capacity. Term 0 with choice 0 is the constant, which stays for later columns to extend.
    """
    for index in range(len(heap)):
        heap[index] = -np.inf
    max_parent_score = max_choice_score = max_order_score = -np.inf
    for score in scores:
        max_parent_score = max(max_parent_score, score)
    for score in choice_scores[1:]:
        max_choice_score = max(max_choice_score, score)
    for score in order_scores:
        max_order_score = max(max_order_score, score)

    # Early choices score highest, so this order replaces the fewest entries of the heap.
    for choice in range(len(choice_scores)):
        if choice and max_parent_score + choice_scores[choice] + max_order_score <= heap[0]:
            continue
        for parent in range(len(scores)):
            score = _score_extension(scores, orders, choice_scores, order_scores, parent, choice)
            if score > heap[0]:
                _replace_heap_minimum(heap, score)
    count = 0
    for parent in range(len(scores)):
        can_extend = scores[parent] + max_choice_score + max_order_score >= heap[0]
        for choice in range(len(choice_scores) if can_extend else 1):
            score = _score_extension(scores, orders, choice_scores, order_scores, parent, choice)
            if score >= heap[0] and count < len(parents):
                parents[count], choices[count] = parent, choice
                count += 1
    return count


@inlined
def _score_extension(
    scores: NDArray,
    orders: NDArray,
    choice_scores: NDArray,
    order_scores: NDArray,
    parent: int,
    choice: int,
) -> float:
    if parent == 0 and choice == 0:
        return np.inf
    order = min(orders[parent] + (choice > 0), len(order_scores) - 1)
    return scores[parent] + choice_scores[choice] + order_scores[order]


@inlined
def _multiply_csr(matrix: CsrArrays, vector: NDArray, product: NDArray) -> None:
    starts, columns, values = matrix
    for row in range(len(product)):
        total = 0.0
        for entry in range(starts[row], starts[row + 1]):
            total += values[np.uint64(entry)] * vector[np.uint64(columns[np.uint64(entry)])]
        product[row] = total


@inlined
def _multiply_transposed_csr(
    matrix: CsrArrays, vector: NDArray, product: NDArray, is_squared: bool
) -> None:
    starts, columns, values = matrix
    for column in range(len(product)):
        product[column] = 0
    for row in range(len(vector)):
        for entry in range(starts[row], starts[row + 1]):
            value = values[np.uint64(entry)]
            value = value * value if is_squared else value
            product[np.uint64(columns[np.uint64(entry)])] += value * vector[row]


@kernel
def multiply_chain(
    outer: CsrArrays, inner: CsrArrays, vector: NDArray, intermediate: NDArray, product: NDArray
) -> None:
    """Fill `intermediate` with ``inner @ vector``, and `product` with ``outer @ intermediate``."""
    _multiply_csr(inner, vector, intermediate)
    _multiply_csr(outer, intermediate, product)


@kernel
def multiply_transposed_chain(
    outer: CsrArrays,
    inner: CsrArrays,
    vector: NDArray,
    is_squared: bool,
    intermediate: NDArray,
    product: NDArray,
) -> None:
    """Fill `product` with ``inner.T @ outer.T @ vector``, squaring each entry if `is_squared`."""
    _multiply_transposed_csr(outer, vector, intermediate, is_squared)
    _multiply_transposed_csr(inner, intermediate, product, is_squared)


@kernel
def add_newton_step(
    outer: CsrArrays,
    inner: CsrArrays,
    curvatures: NDArray,
    precisions: NDArray,
    diagonal: NDArray,
    gradient: NDArray,
    step_count: int,
    buffers: tuple[NDArray, NDArray, NDArray, NDArray],
    parameters: NDArray,
) -> None:
    """Add H⁻¹ `gradient` to `parameters`, by `step_count` steps of conjugate gradients.

    H is ``D.T @ diag(curvatures) @ D + diag(precisions)``, with ``D = outer @ inner``, and
    `diagonal` is its Jacobi preconditioner. `gradient` is overwritten. `buffers` are zeros, as long
    as `parameters` (twice), the rows of `inner` and those of `outer`.
    """
    direction, hessian_product, intermediate, changes = buffers
    previous_squared_norm = 1.0
    for _ in range(step_count):
        squared_norm = 1e-300
        for index in range(len(parameters)):
            squared_norm += gradient[index] ** 2 / diagonal[index]
        momentum = squared_norm / previous_squared_norm
        for index in range(len(parameters)):
            direction[index] = gradient[index] / diagonal[index] + momentum * direction[index]
        _multiply_csr(inner, direction, intermediate)
        _multiply_csr(outer, intermediate, changes)
        for term in range(len(changes)):
            changes[term] *= curvatures[term]
        _multiply_transposed_csr(outer, changes, intermediate, False)
        _multiply_transposed_csr(inner, intermediate, hessian_product, False)
        curvature = 1e-200
        for index in range(len(parameters)):
            hessian_product[index] += precisions[index] * direction[index]
            curvature += direction[index] * hessian_product[index]
        step_size = squared_norm / curvature
        for index in range(len(parameters)):
            parameters[index] += step_size * direction[index]
            gradient[index] -= step_size * hessian_product[index]
        previous_squared_norm = squared_norm
