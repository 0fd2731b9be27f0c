"""The sum of a model's terms on many rows, without evaluating the terms one by one.

The main effects of a column merge into one lookup table. Each other function is interpolated once,
and a kernel sums their products in registers.
"""

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.penalized import evaluate_products, sum_products
from first_py._kernels.simd import VECTOR_WIDTH, allocate_vectors
from first_py._prediction.bin_mapper import BinMapper

# Each output needs its own tables and pass. With more, one matrix product of all terms is faster.
MAX_FUSED_OUTPUTS = 4
# The rows that are evaluated at once. An odd number of vectors keeps the functions' values from
# mapping to the same cache sets.
_BLOCK_VECTOR_COUNT = 129


def sum_terms_fused(
    mapper: BinMapper,
    tables: NDArray[np.float32],
    function_columns: NDArray[np.int64],
    terms: NDArray[np.int64],
    coefficients: NDArray[np.float64],
    values: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return the sum of `terms` times `coefficients` at `values`, of shape (outputs, rows)."""
    tables, function_columns, terms, coefficients = _merge_main_effects(
        tables, function_columns, terms, coefficients
    )
    # The padding -1 becomes a function too, whose values stay 1.
    functions, indices = np.unique(terms, return_inverse=True)
    row_count, output_coefficients = values.shape[1], np.ascontiguousarray(coefficients.T)
    vector_count = -(-row_count // VECTOR_WIDTH)
    block_length = VECTOR_WIDTH * max(min(vector_count, _BLOCK_VECTOR_COUNT), 1)
    block = np.zeros((len(values), block_length))
    function_values = allocate_vectors(len(functions), block_length // VECTOR_WIDTH)
    function_values = function_values.reshape(len(functions), block_length)
    sums = np.empty((len(output_coefficients), row_count + block_length))
    for start in range(0, row_count, block_length):
        rows = slice(start, start + block_length)
        block[:, : row_count - start] = values[:, rows]
        function_values.fill(1)
        evaluate_products(
            functions[:, None], tables, function_columns, mapper.transform(block), function_values
        )
        for output, weights in zip(sums, output_coefficients, strict=True):
            sum_products(indices, weights, function_values, output[rows])
    return sums[:, :row_count]


def _merge_main_effects(
    tables: NDArray, function_columns: NDArray, terms: NDArray, coefficients: NDArray
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return the arguments, with one term for each column and output in place of its main terms."""
    is_main, output_count = np.sum(terms >= 0, axis=1) == 1, coefficients.shape[1]
    functions = terms[is_main].max(axis=1)
    order = np.argsort(function_columns[functions], kind="stable")
    columns, starts = np.unique(function_columns[functions[order]], return_index=True)
    scaled_tables = coefficients[is_main][order, :, None] * tables[functions[order], None]
    merged_tables = np.add.reduceat(scaled_tables, starts).reshape(-1, tables.shape[1])
    merged_terms = np.full((len(merged_tables), terms.shape[1]), -1)
    merged_terms[:, 0] = len(tables) + np.arange(len(merged_tables))
    return (
        np.concatenate([tables, merged_tables], dtype=np.float32),
        np.concatenate([function_columns, np.repeat(columns, output_count)]),
        np.concatenate([terms[~is_main], merged_terms]),
        np.concatenate([coefficients[~is_main], np.tile(np.eye(output_count), (len(columns), 1))]),
    )
