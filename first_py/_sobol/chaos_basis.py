"""The basis of a polynomial chaos expansion: tensor products of univariate functions.

The functions of each column are orthonormal under its empirical marginal distribution, so their
products are orthonormal under the product measure.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from first_py._data.hashing import hash_integers
from first_py._kernels.chaos import multiply_by_functions, orthogonalize_function
from first_py._kernels.sorting import compute_dense_ranks

# The terms of an expansion, of shape (terms, columns). An entry k > 0 selects the column's k-th
# basis function, and 0 selects the constant.
type MultiIndices = NDArray[np.int16]

# A column with more distinct values than this has adjacent values merged into bins.
_MAX_BIN_COUNT = 1024
# Merging keeps this many extra bins for each factor of e in the rank distance from an extreme.
_TAIL_BINS_PER_LOG_RANK = 24
# The polynomial degree is limited by both: a polynomial of a higher degree oscillates between rows.
_MAX_DEGREE = 20
_DEGREE_PER_SQRT_ROW_COUNT = 2.5
# A normal column has a kurtosis of 3. Far above that, polynomials would fit only the tails.
MAX_LIGHT_TAIL_KURTOSIS = 5.0
# Gram-Schmidt rejects a candidate if a smaller fraction of its variance is orthogonal to the basis.
_MIN_ORTHOGONAL_FRACTION = 2e-3
# The same threshold for the polynomial recurrence, which stops only at rounding error.
_RECURRENCE_TOLERANCE = 1e-10
# A pass that leaves less of the variance than this amplifies rounding errors, and is repeated.
_MIN_SINGLE_PASS_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class UnivariateBasis:
    """Centered, orthonormal functions of one column, tabulated on its bins.

    A bin is one distinct value, or an interval of adjacent values.

    Attributes
    ----------
    bin_indices
        Shape (rows,). The bin index of each row. Bins are in increasing order of value.
    probabilities
        Shape (bins,). The weighted fraction of the rows in each bin.
    functions
        Shape (functions, bins).
    degrees
        Shape (functions,). The polynomial degree, or 1 for a function that is not a polynomial.
    log_variance_offsets
        Shape (functions,). The log prior variance, relative to a polynomial of the same degree.
    """

    bin_indices: NDArray[np.int64]
    probabilities: NDArray[np.float64]
    functions: NDArray[np.float64]
    degrees: NDArray[np.float64]
    log_variance_offsets: NDArray[np.float64]

    @cached_property
    def log_kurtoses(self) -> NDArray[np.float64]:
        """The log kurtosis of the constant, which is 0, and then of each function."""
        return np.log(np.append(1, np.square(np.square(self.functions)) @ self.probabilities))


def assign_bins(values: NDArray) -> NDArray[np.int64]:
    """Return the bin index of each of `values`. NaN is in the last bin.

    Bins are narrower in the tails, where one extreme value can account for much of the variance.
    """
    ranks = compute_dense_ranks(np.nan_to_num(values, nan=np.inf))
    distinct_count = ranks.max() + 1
    if distinct_count <= _MAX_BIN_COUNT:
        return ranks
    distinct_ranks = np.arange(distinct_count)
    logits = np.log((distinct_ranks + 1) / (distinct_count - distinct_ranks))
    intervals = np.floor(
        distinct_ranks / distinct_count * _MAX_BIN_COUNT / 2 + logits * _TAIL_BINS_PER_LOG_RANK
    )
    return np.cumsum(np.diff(intervals, prepend=intervals[0]) > 0)[ranks]


def build_categorical_basis(bin_indices: NDArray[np.int64], weights: NDArray) -> UnivariateBasis:
    """Return orthonormal contrasts of the levels in `bin_indices`, under the row `weights`.

    Their prior variances correspond to an independent random effect for each level.
    """
    probabilities = np.bincount(bin_indices, weights) / weights.sum()
    sqrt_probabilities = np.sqrt(probabilities)
    centering = np.eye(len(probabilities)) - np.outer(sqrt_probabilities, sqrt_probabilities)
    eigenvalues, eigenvectors = np.linalg.eigh(centering * probabilities @ centering)
    # Sort by decreasing eigenvalue, and drop the constant, whose eigenvalue is 0.
    variances = eigenvalues[:0:-1]
    functions = eigenvectors.T[:0:-1] / sqrt_probabilities
    offsets = np.log(np.maximum(variances / variances.sum(), 1e-12))
    return UnivariateBasis(bin_indices, probabilities, functions, np.ones(len(functions)), offsets)


def build_ordered_basis(
    bin_indices: NDArray[np.int64],
    weights: NDArray,
    values: NDArray,
    extra_functions: Sequence[NDArray],
) -> UnivariateBasis:
    """Return orthonormal polynomials in `values`, followed by orthogonalized `extra_functions`.

    `bin_indices`, `weights`, `values` and each extra function have shape (rows,). NaN in `values`
    is missing, and gets an indicator function.

    On few rows a smooth function of the values is rough in their ranks, so polynomials use ranks
    only if the tails are heavy. They are then preceded by the values and their normal scores, which
    low-degree polynomials in ranks approximate poorly.
    """
    bin_weights = np.bincount(bin_indices, weights)
    probabilities = bin_weights / bin_weights.sum()

    def average_by_bin(row_values: NDArray) -> NDArray[np.float64]:
        return np.bincount(bin_indices, weights * row_values) / bin_weights

    is_missing = average_by_bin(np.isnan(values)) > 0
    observed_probabilities = probabilities * ~is_missing
    max_magnitude = np.abs(np.nan_to_num(values)).max()
    bin_values = average_by_bin(np.nan_to_num(values / (max_magnitude + 1e-300)))
    coordinate = standardize_values(bin_values, observed_probabilities)

    gram_schmidt = GramSchmidt(probabilities)
    gram_schmidt.add_function(is_missing.astype(np.float64))
    second_moment, fourth_moment = probabilities @ coordinate**2, probabilities @ coordinate**4
    if not 0 < fourth_moment < MAX_LIGHT_TAIL_KURTOSIS * second_moment:
        midpoints = np.cumsum(observed_probabilities) - observed_probabilities / 2
        quantiles = midpoints / (observed_probabilities.sum() + 1e-300)
        scores = standardize_values(ndtri(quantiles.clip(1e-9, 1 - 1e-9)), observed_probabilities)
        gram_schmidt.add_functions([coordinate, scores, coordinate * scores, scores**2])
        coordinate = standardize_values(quantiles, observed_probabilities)

    polynomials = build_polynomials(coordinate, observed_probabilities, len(bin_indices))
    for degree, polynomial in enumerate(polynomials, start=1):
        gram_schmidt.add_function(polynomial, degree)
    gram_schmidt.add_functions(map(average_by_bin, extra_functions))
    return UnivariateBasis(
        bin_indices,
        probabilities,
        gram_schmidt.functions[1:],
        np.array(gram_schmidt.degrees),
        np.array(gram_schmidt.log_orthogonal_fractions),
    )


def build_polynomials(
    coordinate: NDArray, probabilities: NDArray, row_count: int
) -> NDArray[np.float64]:
    """Return orthogonal polynomials in `coordinate`, from degree 1 to what `row_count` supports.

    They are 0 in bins whose `probabilities` are 0.
    """
    gram_schmidt = GramSchmidt(probabilities / (probabilities.sum() + 1e-300))
    for _ in range(int(min(_MAX_DEGREE, _DEGREE_PER_SQRT_ROW_COUNT * row_count**0.5))):
        candidate = coordinate * gram_schmidt.functions[-1]
        if not gram_schmidt.add_function(candidate, tolerance=_RECURRENCE_TOLERANCE):
            break
    return gram_schmidt.functions[1:] * (probabilities > 0)


def standardize_values(values: NDArray, probabilities: NDArray) -> NDArray[np.float64]:
    """Scale `values` to mean 0 and variance 1. Bins whose `probabilities` are 0 become 0."""
    total_probability = probabilities.sum() + 1e-300
    centered = (values - probabilities @ values / total_probability) * (probabilities > 0)
    return centered / np.sqrt(probabilities @ centered**2 / total_probability + 1e-300)


class GramSchmidt:
    """Incremental orthonormalization under the bin `probabilities`.

    Attributes
    ----------
    functions
        Shape (functions, bins). The first is the constant.
    degrees, log_orthogonal_fractions
        For each function after the constant: its degree, and the log of the fraction of the
        candidate's variance that was orthogonal to the earlier functions.
    """

    def __init__(self, probabilities: NDArray) -> None:
        self._probabilities = probabilities
        self._buffer = np.ones((_MAX_DEGREE + 2, len(probabilities)))
        self.functions = self._buffer[:1]
        self.degrees: list[float] = []
        self.log_orthogonal_fractions: list[float] = []

    def add_functions(self, candidates: Iterable[NDArray]) -> None:
        """Add each of `candidates` with degree 1."""
        for candidate in candidates:
            self.add_function(candidate)

    def add_function(
        self, candidate: NDArray, degree: float = 1.0, tolerance: float = _MIN_ORTHOGONAL_FRACTION
    ) -> bool:
        """Add `candidate` and return True, unless its orthogonal fraction is below `tolerance`."""
        probabilities = self._probabilities
        residual = candidate - probabilities @ candidate
        variance = probabilities @ residual**2
        residual_variance = orthogonalize_function(self.functions, probabilities, residual)
        if residual_variance < _MIN_SINGLE_PASS_FRACTION * variance:
            residual_variance = orthogonalize_function(self.functions, probabilities, residual)
        if residual_variance <= tolerance * variance + 1e-20:
            return False
        if (count := len(self.functions)) == len(self._buffer):
            self._buffer = np.vstack([self._buffer, self._buffer])
        self._buffer[count] = residual / np.sqrt(residual_variance)
        self.functions = self._buffer[: count + 1]
        self.degrees.append(float(degree))
        self.log_orthogonal_fractions.append(float(np.log(residual_variance / variance)))
        return True


def hash_terms(terms: NDArray) -> NDArray[np.uint64]:
    """Return a hash key for each row of `terms`, a matrix of small integers or booleans."""
    return terms.astype(np.uint64) @ _hash_columns(terms.shape[1])


@cache
def _hash_columns(column_count: int) -> NDArray[np.uint64]:
    return hash_integers(np.arange(column_count))


def filter_identifiable_terms(
    bases: Sequence[UnivariateBasis], terms: MultiIndices
) -> MultiIndices:
    """Return the `terms` whose variance lies in a region where the sample has rows.

    The variance of a term of kurtosis κ is concentrated on about 1/κ of the product measure. If no
    row is expected there, as in the joint tails of skewed columns, any coefficient fits the data.
    Main effects and bilinear terms are simple enough to be kept regardless.
    """
    log_kurtoses = np.zeros(len(terms))
    for basis, function_numbers in zip(bases, terms.T, strict=True):
        log_kurtoses += basis.log_kurtoses[function_numbers]
    is_simple = (np.count_nonzero(terms, axis=1) < 2) | (terms.sum(axis=1) == 2)
    row_count = len(bases[0].bin_indices)
    return terms[is_simple | (log_kurtoses < np.log(row_count / 2))]


def evaluate_terms(bases: Sequence[UnivariateBasis], terms: MultiIndices) -> NDArray[np.float64]:
    """Return the values of the non-constant `terms` on the rows of `bases`; shape (terms, rows)."""
    values = np.ones((len(terms), len(bases[0].bin_indices)))
    for basis, function_numbers in zip(bases, terms.T.astype(np.intp, order="C"), strict=True):
        functions = np.ascontiguousarray(basis.functions)
        multiply_by_functions(functions, basis.bin_indices, function_numbers, values)
    return values
