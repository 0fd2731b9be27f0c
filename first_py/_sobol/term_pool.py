"""Projections of a fit onto many subsets of factors, by algebra on one Gram matrix."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from first_py._data.subsets import Subset, make_subset, remove_factor
from first_py._inference.projections import project_fit
from first_py._inference.selection_model import ProjectionLoss, SelectionModel
from first_py._model.binning import Term
from first_py._model.design_matrix import DesignMatrix
from first_py._model.hyperparameters import MAX_INTERACTION_ORDER, MIN_ROWS_PER_PARAMETER
from first_py._neighbors.sample import BATCH_COUNT, ScoringSample

# Subsets of intermediate size need products that neither a single factor nor a complement shows.
_RANDOM_REFERENCE_COUNT = 24
# A term of a smaller chi-square statistic may fit by chance. Such terms would add up.
_MIN_CHI_SQUARE = 20
# The limit on the values of the terms that are added to those of the model.
_MAX_POOL_VALUE_COUNT = 1 << 25
# A term is redundant if the others leave less than this fraction of its sum of squares.
_PIVOT_TOLERANCE = 1e-7
# Scoring a loss in one row takes as long as this many multiplications in a matrix product.
_MULTIPLICATIONS_PER_ROW = 250
# The limit on the values of `BatchGrams`.
_MAX_BATCH_GRAM_SIZE = 1 << 22


class Solutions(NamedTuple):
    """The `ProjectionLoss` of some subsets, as `coefficients` of (subsets, outputs, terms)."""

    coefficients: NDArray[np.float64]
    term_counts: NDArray[np.int64]
    residual_dofs: NDArray[np.int64]


class BatchGrams(NamedTuple):
    """Weighted sums over each batch of rows, which score a loss without reading the rows.

    Attributes
    ----------
    grams
        Shape (batches, terms, terms), of the centered terms.
    cross_products
        Shape (batches, outputs, terms), of the residuals with those terms.
    """

    grams: NDArray[np.float64]
    cross_products: NDArray[np.float64]

    def sum_losses(self, coefficients: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the sums of each loss's squares, and of its products with the residuals.

        `coefficients` are as in `Solutions`. Both results have shape (subsets, batches).
        """
        outer_products = coefficients.transpose(0, 2, 1) @ coefficients
        return (
            np.tensordot(outer_products, self.grams, ((1, 2), (1, 2))),
            np.tensordot(coefficients, self.cross_products, ((1, 2), (1, 2))),
        )


def list_reference_subsets(model: SelectionModel, players: Subset) -> list[Subset]:
    """Return the subsets of `players` whose projections supply the terms for all the others."""
    rng = np.random.default_rng(0)
    sizes = np.linspace(2, max(len(players) - 2, 2), _RANDOM_REFERENCE_COUNT).round().astype(int)
    references = [
        *((player,) for player in players),
        *(remove_factor(players, factor) for factor in model.factors),
        *(make_subset(rng.permutation(players)[:size].tolist()) for size in sizes),
    ]
    return list(dict.fromkeys(references))


def find_proxy_terms(model: SelectionModel, subset: Subset) -> dict[Term, float]:
    """Return the terms that the projection on `subset` adds to `model`, with their chi-squares."""
    projection, known = project_fit(model, subset), set(model.regression.terms)
    variance = projection.noise_variance + projection.variance_floor + 1e-300
    chi_squares = projection.partial_sums_of_squares * len(projection.response) / variance
    min_chi_square = _MIN_CHI_SQUARE + len(projection.response) - 1
    return {
        term: chi_square
        for term, chi_square in zip(projection.terms, chi_squares.tolist(), strict=True)
        if term not in known and chi_square > min_chi_square
    }


class TermPool:
    """The terms of `model`, and the strongest of `proxy_terms`, from `find_proxy_terms`.

    The projection on a subset is the least-squares fit in the terms that use only its factors.
    """

    def __init__(self, model: SelectionModel, proxy_terms: Iterable[dict[Term, float]]) -> None:
        dataset, regression = model.dataset, model.regression
        self._model_term_count, row_count = len(regression.terms), dataset.table.row_count
        chi_squares: dict[Term, float] = {}
        for found in proxy_terms:
            for term, chi_square in found.items():
                chi_squares[term] = chi_squares.get(term, 0) + chi_square
        max_count = min(
            max(row_count // MIN_ROWS_PER_PARAMETER - self._model_term_count, 0),
            _MAX_POOL_VALUE_COUNT // row_count,
        )
        ranked = sorted(chi_squares, key=chi_squares.__getitem__, reverse=True)
        terms = [*regression.terms, *ranked[:max_count]]
        self.has_proxy_terms = len(terms) > self._model_term_count

        gram = DesignMatrix.from_values(regression.evaluate_whitened(terms)).compute_gram()
        self._scales = 1 / np.sqrt(gram.diagonal())
        self._gram = gram * np.outer(self._scales, self._scales)
        self._coefficients = np.zeros((len(terms), len(regression.response)))
        self._coefficients[: self._model_term_count] = regression.coefficients
        self._coefficients /= self._scales[:, None]
        self._cross_products = self._gram @ self._coefficients
        self._values = dataset.bins.evaluate_float32(terms)
        # An unused part of a term refers to a last, extra factor, which every subset has.
        self._factor_count = len(dataset.table.features.names)
        self._term_factors = np.full((MAX_INTERACTION_ORDER, len(terms)), self._factor_count)
        for index, term in enumerate(terms):
            for part, (column, _) in enumerate(term):
                self._term_factors[part, index] = dataset.factor_of_column[column]

    def build_batch_grams(self, sample: ScoringSample, residuals: NDArray) -> BatchGrams | None:
        """Return the sums over the batches of `sample`, or None if the rows are quicker to read."""
        term_count, row_count = self._values.shape
        row_cost = residuals.size * (term_count + _MULTIPLICATIONS_PER_ROW)
        if BATCH_COUNT * term_count**2 > min(row_cost, _MAX_BATCH_GRAM_SIZE):
            return None
        row_weights = sample.table.rows.weights
        row_weights = np.ones(row_count) if row_weights is None else row_weights
        means = np.array([values @ row_weights for values in self._values]) / row_weights.sum()
        grams, cross_products = [], []
        for batch in range(BATCH_COUNT):
            (rows,) = (sample.rows.batches == batch).nonzero()
            centered = self._values.take(rows, axis=1) - means[:, None]
            weighted = (centered * sample.rows.weights[rows]).T
            grams.append(centered @ weighted)
            cross_products.append(residuals[:, rows] @ weighted)
        return BatchGrams(np.array(grams), np.array(cross_products))

    def solve_subsets(self, subsets: Sequence[Subset]) -> Solutions:
        """Return the loss of the projection on each of `subsets`, without reading the rows."""
        solutions = map(self._solve_subset, subsets)
        coefficients, term_counts, ranks = map(np.array, zip(*solutions, strict=True))
        return Solutions(coefficients, term_counts, (self._values.shape[1] - ranks).clip(1))

    def iterate_losses(self, subsets: Sequence[Subset]) -> Iterator[ProjectionLoss]:
        """Return the loss of the projection on each of `subsets`, from one pass over the rows."""
        coefficients, term_counts, residual_dofs = self.solve_subsets(subsets)
        values = np.concatenate(coefficients, dtype=np.float32) @ self._values
        losses = (lost.astype(np.float64) for lost in np.split(values, len(subsets)))
        return map(
            ProjectionLoss, losses, term_counts.tolist(), residual_dofs.tolist(), strict=True
        )

    def _solve_subset(self, subset: Subset) -> tuple[NDArray[np.float64], int, int]:
        """Project on `subset`.

        Return the coefficients of the lost fit, of shape (outputs, terms), the number of terms that
        the model loses, and the rank of the terms that are kept.
        """
        is_member = np.zeros(self._factor_count + 1, bool)
        is_member[[*subset, -1]] = True
        (kept,) = is_member[self._term_factors].all(axis=0).nonzero()
        lost_count = self._model_term_count - int(kept.searchsorted(self._model_term_count))
        # Copies of a column give collinear terms, so the Cholesky factorization pivots.
        gram = self._gram.take(kept, 0).take(kept, 1)
        factor, pivots, rank, _ = lapack.dpstrf(gram.T, _PIVOT_TOLERANCE, 1, overwrite_a=1)
        kept = kept[pivots[:rank] - 1]
        lost = self._coefficients.copy()
        lost[kept] -= lapack.dpotrs(factor[:rank, :rank], self._cross_products[kept], lower=1)[0]
        return lost.T * self._scales, lost_count, rank
