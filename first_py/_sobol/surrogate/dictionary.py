"""Univariate functions that are orthonormal under the marginals, and products of them.

A column has up to three bases. The first function of one is the value, and that of another is its
logarithm, in which a power law is linear. The third is in a bounded function of an unbounded input.
Like a stationary kernel it levels off in the tails, which suits a rough function of few inputs.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from first_py._kernels.chaos import interpolate_tables, multiply_factors
from first_py._sobol.chaos_basis import (
    MAX_LIGHT_TAIL_KURTOSIS,
    GramSchmidt,
    MultiIndices,
    UnivariateBasis,
    build_categorical_basis,
    build_polynomials,
    standardize_values,
)
from first_py._sobol.surrogate.marginals import Marginal

type BasisKind = Literal["value", "log", "bounded"]

# A coordinate is unbounded if it reaches this many standard deviations from its mean.
_MIN_UNBOUNDED_REACH = 4.5
# Polynomials of an unbounded coordinate diverge where there are no rows. Above this degree they are
# polynomials in a bounded function of the normal score, which has this scale.
_MAX_UNBOUNDED_DEGREE = 3
_BOUNDED_SCORE_SCALE = 2.0
# The scale in the bounded basis. Its polynomials also serve at low degrees, so it is smaller.
_BOUNDED_BASIS_SCORE_SCALE = 1.5
# Polynomials are in the logarithm if that reduces the skewness by this much.
_MIN_SKEWNESS_REDUCTION = 0.7
# The functions of a polynomial sequence are dropped only if they are dependent to this tolerance.
_DEPENDENCE_TOLERANCE = 1e-9
# The term values that are held at once, so that they stay in the cache.
_BLOCK_VALUES = 1 << 16
_MIN_BLOCK_SIZE = 256


class Dictionary(NamedTuple):
    """The functions of all columns. Function 0 is the constant.

    Attributes
    ----------
    tables
        Shape (functions, nodes). The values at the nodes of each function's column, and padding.
    columns
        Shape (functions,).
    """

    tables: NDArray[np.float32]
    columns: NDArray[np.intp]

    def evaluate_expansion(
        self, terms: NDArray, coefficients: NDArray, positions: NDArray
    ) -> NDArray[np.float32]:
        """Return `coefficients` (draws, terms) times the values of `terms`; shape (draws, rows).

        A term is the product of the functions in a row of `terms`. `positions` has shape (columns,
        rows). At a position of NaN a function has its mean of 0.
        """
        functions, inverse = np.unique(np.append(terms, 0), return_inverse=True)
        factor_indices = inverse[:-1].reshape(terms.shape) - 1  # The constant becomes padding.
        tables, columns = self.tables[functions[1:]], self.columns[functions[1:]]
        positions = np.ascontiguousarray(positions, np.float64)
        coefficients, row_count = coefficients.astype(np.float32), positions.shape[1]
        block_size = max(_BLOCK_VALUES // len(terms), _MIN_BLOCK_SIZE)
        sums = np.empty((len(coefficients), row_count), np.float32)
        for start in range(0, row_count, block_size):
            size = min(block_size, row_count - start)
            values = np.empty((len(tables), size), np.float32)
            products = np.empty((len(terms), size), np.float32)
            interpolate_tables(tables, columns, positions, start, values)
            multiply_factors(values, factor_indices, products)
            np.matmul(coefficients, products, out=sums[:, start : start + size])
        return sums


class BasisSystem(NamedTuple):
    """A basis of each column, whose bins are the nodes and then the training rows.

    `offsets`, of shape (columns,), convert function numbers to indices in the dictionary.
    """

    bases: list[UnivariateBasis]
    offsets: NDArray[np.intp]

    def index_terms(self, terms: MultiIndices) -> NDArray[np.intp]:
        """Return a constant and then `terms`, as rows of dictionary indices padded with 0."""
        indices = np.sort(np.where(terms > 0, terms + self.offsets, 0), axis=1)[:, ::-1]
        max_order = np.count_nonzero(terms, axis=1).max(initial=1)
        return np.pad(indices[:, :max_order], [(1, 0), (0, 0)])


def build_dictionary(
    marginals: Sequence[Marginal],
    positions: NDArray,
    extra_functions: Sequence[Sequence[NDArray]],
) -> tuple[Dictionary, dict[BasisKind, BasisSystem]]:
    """Return the dictionary, and the system of each kind that some column has.

    `positions` are those of the training rows. `extra_functions` has, for each column, functions of
    shape (rows,) that polynomials approximate poorly. A column that lacks a kind of basis has that
    of its values instead.
    """
    tables, columns = [np.ones((1, 1))], [0]
    has_kind: dict[BasisKind, list[bool]] = {
        "value": [True] * len(marginals),
        "log": list(map(_has_logarithm, marginals)),
        "bounded": list(map(_is_unbounded, marginals)),
    }
    systems: dict[BasisKind, BasisSystem] = {}
    for kind, mask in has_kind.items():
        if not any(mask):
            continue
        bases, offsets = [], []
        for column, marginal in enumerate(marginals):
            if not mask[column]:
                bases.append(systems["value"].bases[column])
                offsets.append(systems["value"].offsets[column])
                continue
            bases.append(_build_basis(marginal, positions[column], extra_functions[column], kind))
            offsets.append(len(columns) - 1)
            tables.append(bases[-1].functions[:, : len(marginal.nodes)])
            columns += [column] * len(tables[-1])
        systems[kind] = BasisSystem(bases, np.array(offsets))
    width = max(table.shape[1] for table in tables) + 1
    padded = [np.pad(table, [(0, 0), (0, width - table.shape[1])]) for table in tables]
    dictionary = Dictionary(np.vstack(padded, dtype=np.float32), np.array(columns))
    return dictionary, systems


def _interpolate(tables: NDArray, positions: NDArray) -> NDArray:
    """Interpolate each of `tables` linearly at `positions`, with 0 at NaN."""
    is_known = ~np.isnan(positions)
    positions = np.where(is_known, positions, 0)
    indices = positions.astype(np.intp)
    fractions = (positions - indices).astype(tables.dtype)
    values = tables.take(indices, axis=1) * (is_known - fractions)
    return values + tables.take(indices + 1, axis=1, mode="clip") * fractions


def _compute_moments(values: NDArray, probabilities: NDArray) -> tuple[float, float]:
    """Return the absolute skewness and the kurtosis of `values`."""
    standardized = standardize_values(values, probabilities)
    weighted_squares = probabilities / probabilities.sum() * standardized**2
    return abs(weighted_squares @ standardized), weighted_squares @ standardized**2


def _has_logarithm(marginal: Marginal) -> bool:
    """Return whether `marginal` is positive, and not so close to 0 that its log is heavy-tailed."""
    if not marginal.is_ordered or len(marginal.nodes) <= 2 or not np.all(marginal.nodes > 0):
        return False
    _, kurtosis = _compute_moments(np.log(marginal.nodes), marginal.probabilities)
    return kurtosis < MAX_LIGHT_TAIL_KURTOSIS


def _is_unbounded(marginal: Marginal) -> bool:
    if not (marginal.is_ordered and marginal.is_continuous) or np.isnan(marginal.nodes[-1]):
        return False
    values = standardize_values(
        marginal.nodes / np.abs(marginal.nodes).max(), marginal.probabilities
    )
    return bool(np.abs(values).max() > _MIN_UNBOUNDED_REACH)


def _build_basis(
    marginal: Marginal, positions: NDArray, extra_functions: Sequence[NDArray], kind: BasisKind
) -> UnivariateBasis:
    node_count, row_count = len(marginal.nodes), len(positions)
    if kind == "bounded":
        basis = _build_bounded_functions(marginal, row_count)
    elif marginal.is_ordered:
        order = np.argsort(positions, kind="stable")
        node_indices = np.arange(node_count)
        extras = [np.interp(node_indices, positions[order], row[order]) for row in extra_functions]
        basis = _build_ordered_functions(marginal, extras, kind == "log", row_count)
    else:
        basis = build_categorical_basis(np.arange(node_count), marginal.probabilities)
    return replace(
        basis,
        bin_indices=node_count + np.arange(row_count),
        probabilities=np.pad(marginal.probabilities, (0, row_count)),
        functions=np.hstack([basis.functions, _interpolate(basis.functions, positions)]),
    )


def _build_bounded_functions(marginal: Marginal, row_count: int) -> UnivariateBasis:
    """Return polynomials in a bounded function of the normal score."""
    probabilities = marginal.probabilities
    coordinate = ndtr(marginal.compute_scores() / _BOUNDED_BASIS_SCORE_SCALE)
    coordinate = standardize_values(coordinate, probabilities)
    functions = build_polynomials(coordinate, probabilities, row_count)
    degrees = np.arange(1.0, len(functions) + 1)
    return UnivariateBasis(
        np.arange(len(coordinate)), probabilities, functions, degrees, np.zeros(len(functions))
    )


def _build_ordered_functions(
    marginal: Marginal, extra_functions: Sequence[NDArray], use_log: bool, row_count: int
) -> UnivariateBasis:
    """Return the value or its log, and then polynomials in a coordinate that has light tails."""
    is_missing = np.isnan(marginal.nodes)
    probabilities = marginal.probabilities * ~is_missing
    values = np.nan_to_num(marginal.nodes / np.nanmax(np.abs(marginal.nodes)))
    first_function = coordinate = values
    skewness, kurtosis = _compute_moments(values, probabilities)
    if _has_logarithm(marginal):
        logs = np.log(values)
        log_skewness, log_kurtosis = _compute_moments(logs, probabilities)
        first_function = logs if use_log else values
        if log_skewness < skewness - _MIN_SKEWNESS_REDUCTION:
            coordinate, kurtosis = logs, log_kurtosis
    scores = marginal.compute_scores()
    coordinate = standardize_values(
        coordinate if kurtosis < MAX_LIGHT_TAIL_KURTOSIS else scores, probabilities
    )
    first_function = standardize_values(first_function, probabilities)

    polynomials = list(build_polynomials(coordinate, probabilities, row_count))
    if np.abs(coordinate).max() > _MIN_UNBOUNDED_REACH:
        bounded = standardize_values(ndtr(scores / _BOUNDED_SCORE_SCALE), probabilities)
        bounded_polynomials = build_polynomials(bounded, probabilities, row_count)
        polynomials[_MAX_UNBOUNDED_DEGREE:] = bounded_polynomials[_MAX_UNBOUNDED_DEGREE:]

    gram_schmidt = GramSchmidt(marginal.probabilities)
    gram_schmidt.add_function(first_function)
    # The first function replaces the linear polynomial, unless it has a much heavier tail.
    is_heavy_tailed = probabilities @ first_function**4 >= MAX_LIGHT_TAIL_KURTOSIS
    for polynomial in polynomials[0 if is_heavy_tailed else 1 :]:
        gram_schmidt.add_function(polynomial, len(gram_schmidt.degrees) + 1, _DEPENDENCE_TOLERANCE)
    polynomial_count = len(gram_schmidt.degrees)
    gram_schmidt.add_functions([is_missing.astype(np.float64), *extra_functions])
    offsets = np.array(gram_schmidt.log_orthogonal_fractions)
    offsets[:polynomial_count] = 0
    return UnivariateBasis(
        np.arange(len(values)),
        marginal.probabilities,
        gram_schmidt.functions[1:],
        np.array(gram_schmidt.degrees),
        offsets,
    )
