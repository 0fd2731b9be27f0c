"""The best subset of factors of each size, as algebra on the Gram matrices of a path's terms."""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from first_py._prediction.blocks import INTERCEPT
from first_py._prediction.forward_path import Path, PathProblem
from first_py._prediction.gram import FLAT_PRIOR, invert_cholesky
from first_py._prediction.hyperparameters import MAX_SWAP_SIZE
from first_py._prediction.training import TrainingSet, find_fold_bounds

# A smoother's predictions are already shrunk, so their coefficient is near 1 and needs little more.
_SMOOTHER_PRIOR_VARIANCE = 100.0
# A swap must gain more than rounding error, or swaps could cycle.
_MIN_SWAP_GAIN = 1e-3


class SubsetSearch:
    """Scores a subset by the ridge regression on those terms that use only its factors.

    The terms are those of `path`, and the cross-validated predictions of each kNN smoother. With
    `test_fold`, subsets are chosen without that fold, and scores are its part of the R².
    """

    def __init__(
        self, training: TrainingSet, problem: PathProblem, path: Path, test_fold: int | None = None
    ) -> None:
        weights, blocks = training.weights, [INTERCEPT, *path.blocks]
        sizes = [len(block.terms) for block in blocks]
        block_columns = [list(block.columns) for block in blocks]
        priors = [*FLAT_PRIOR, *path.prior_variances]
        target = problem.target - (problem.target @ weights / weights.sum())[:, None]
        roots = np.sqrt(weights).astype(np.float32)
        values = problem.library.evaluate(blocks)
        if training.smoother_columns:
            residuals = _compute_residuals(values, target, roots, 1 / np.repeat(priors, sizes))
            columns = np.flatnonzero(np.isin(problem.factor_of_column, path.factors))
            for smoother in training.fit_smoothers(problem.library.mapper, residuals, columns):
                values = np.vstack([values, smoother.predictions.astype(np.float32)])
                sizes.append(len(smoother.predictions))
                block_columns.append(smoother.columns.tolist())
                priors.append(_SMOOTHER_PRIOR_VARIANCE)

        self._factors = path.factors
        self._precisions = 1 / np.repeat(priors, sizes)
        uses_factor = [np.isin(path.factors, problem.factor_of_column[c]) for c in block_columns]
        self._uses_factor = np.repeat(uses_factor, sizes, axis=0)  # (terms, factors)
        values *= roots
        target = (target * roots).astype(np.float32)
        folds = [slice(start, stop) for start, stop in pairwise(find_fold_bounds(training.table))]
        grams = np.array([values[:, fold] @ values[:, fold].T for fold in folds], float)
        cross = np.array([values[:, fold] @ target[:, fold].T for fold in folds], float)
        squares = np.array([np.sum(np.square(target[:, fold]), dtype=float) for fold in folds])
        self._full_gram = grams.sum(axis=0) + np.diag(self._precisions)
        self._full_cross = cross.sum(axis=0)
        is_training = np.array([index != test_fold for index in range(len(folds))])
        scored = slice(None) if test_fold is None else ~is_training
        self._fold_grams, self._fold_cross = grams[scored], cross[scored]
        self._gram = self._full_gram - grams[~is_training].sum(axis=0)
        self._cross, self._total_sum = cross[is_training].sum(axis=0), squares[is_training].sum()
        # Merged replicates and truncated outputs have variance that the target no longer holds.
        omitted = (
            training.table.target.replicate_variance + training.table.target.truncated_variance
        )
        self._score_scale = (1 - omitted) / squares.sum()
        self._row_count = problem.effective_row_count * is_training.mean()

    def compute_prefix_scores(self, factors: Sequence[int]) -> NDArray[np.float64]:
        """Return the cross-validated R² of the first 1, 2, ... of `factors`.

        With terms sorted by their last factor, one factorization per fold serves every prefix.
        """
        ranks = np.full(len(self._factors), len(factors) + 1)
        ranks[self._find_indices(factors)] = np.arange(1, len(factors) + 1)
        term_ranks = np.max(self._uses_factor * ranks, axis=1, initial=0)
        terms = np.argsort(term_ranks, kind="stable")[: np.sum(term_ranks <= len(factors))]
        square, gains = np.ix_(terms, terms), np.zeros(len(factors))
        is_in_prefix = term_ranks[terms] <= np.arange(1, len(factors) + 1)[:, None]
        for fold_gram, fold_cross in zip(self._fold_grams, self._fold_cross, strict=True):
            test_gram, test_cross = fold_gram[square], fold_cross[terms]
            factor = invert_cholesky(self._full_gram[square] - test_gram)
            rotated = factor @ (self._full_cross[terms] - test_cross)
            for output in range(rotated.shape[1]):
                coefficients = (is_in_prefix * rotated[:, output]) @ factor
                gains += np.sum(
                    coefficients * (2 * test_cross[:, output] - coefficients @ test_gram), 1
                )
        return gains * self._score_scale

    def find_best_subset(self, size: int, fixed: Collection[int] = ()) -> list[int]:
        """Return `size` factors, `fixed` among them, that no single swap improves.

        Swaps start from the forward order and from the backward one, since factors that replace
        an early entry only together are in the second alone.
        """
        forward = list(dict.fromkeys([*fixed, *self._factors]))[:size]
        if size > MAX_SWAP_SIZE or size >= len(self._factors):
            return forward
        backward = list(dict.fromkeys([*fixed, *self._backward_order]))[:size]
        starts = [forward] if set(forward) == set(backward) else [forward, backward]
        subsets = [self._swap_factors(start, fixed) for start in starts]
        return max(subsets, key=lambda subset: round(self._compute_log_likelihood(subset), 3))

    def _swap_factors(self, subset: list[int], fixed: Collection[int]) -> list[int]:
        """Replace each factor of `subset` in turn by the best one, until a round changes none."""
        index, unchanged_count = len(subset) - 1, 0
        while unchanged_count < len(subset):
            best = incumbent = subset[index]
            if incumbent not in fixed:
                best = self._find_best_addition(subset[:index] + subset[index + 1 :], incumbent)
            unchanged_count = unchanged_count + 1 if best == incumbent else 1
            subset[index], index = best, (index - 1) % len(subset)
        return subset

    @cached_property
    def _backward_order(self) -> list[int]:
        """The factors, from the last that backward elimination removes to the first."""
        factor = invert_cholesky(self._gram)
        inverse = factor.T @ factor
        coefficients, uses_factor = inverse @ self._cross, self._uses_factor
        remaining, order = list(range(len(self._factors))), []
        while remaining:
            whiteners, losses = [], []
            for index in remaining:
                terms = np.flatnonzero(uses_factor[:, index])
                whiteners.append(invert_cholesky(inverse[np.ix_(terms, terms)]))
                losses.append(np.sum(np.square(whiteners[-1] @ coefficients[terms])))
            weakest = int(np.argmin(losses))
            index = remaining.pop(weakest)
            is_removed, is_kept = uses_factor[:, index], ~uses_factor[:, index]
            loadings = whiteners[weakest] @ inverse[np.ix_(is_removed, is_kept)]
            coefficients = coefficients[is_kept] - loadings.T @ (
                whiteners[weakest] @ coefficients[is_removed]
            )
            inverse, uses_factor = (
                inverse[np.ix_(is_kept, is_kept)] - loadings.T @ loadings,
                uses_factor[is_kept],
            )
            order.append(self._factors[index])
        return order[::-1]

    def _compute_log_likelihood(self, subset: Sequence[int]) -> float:
        """Return twice the log marginal likelihood of the blocks within `subset`."""
        terms = np.flatnonzero(self._count_outside_factors(subset) == 0)
        return self._score_terms(
            terms, self._gram[np.ix_(terms, terms)], self._cross[terms], self._total_sum
        )

    def _score_terms(
        self, terms: NDArray, gram: NDArray, scores: NDArray, residual_sum: float
    ) -> float:
        """Return twice the log marginal likelihood with `terms`, given their residualized sums."""
        factor = invert_cholesky(gram)
        remaining = max(residual_sum - np.sum(np.square(factor @ scores)), 1e-6 * self._total_sum)
        log_determinant = -np.log(factor.diagonal() ** 2 * self._precisions[terms]).sum()
        return float(-self._row_count * np.log(remaining) - log_determinant)

    def _count_outside_factors(self, subset: Sequence[int]) -> NDArray[np.intp]:
        """Return, for each term, the number of its factors that are not in `subset`."""
        return self._uses_factor[:, ~np.isin(self._factors, subset)].sum(axis=1)

    def _find_best_addition(self, subset: Sequence[int], incumbent: int) -> int:
        """Return the factor whose addition to `subset` gives the largest marginal likelihood."""
        missing_counts = self._count_outside_factors(subset)
        base, extra = np.flatnonzero(missing_counts == 0), np.flatnonzero(missing_counts == 1)
        factor = invert_cholesky(self._gram[np.ix_(base, base)])
        loadings, rotated = factor @ self._gram[np.ix_(base, extra)], factor @ self._cross[base]
        scores = self._cross[extra] - loadings.T @ rotated
        residual_sum = self._total_sum - np.vdot(rotated, rotated)
        log_likelihoods = {}
        for index in np.flatnonzero(~np.isin(self._factors, subset)).tolist():
            is_added = self._uses_factor[extra, index]
            terms, added_loadings = extra[is_added], loadings[:, is_added]
            gram = self._gram[np.ix_(terms, terms)] - added_loadings.T @ added_loadings
            log_likelihoods[self._factors[index]] = self._score_terms(
                terms, gram, scores[is_added], residual_sum
            )
        log_likelihoods[incumbent] += _MIN_SWAP_GAIN
        return max(log_likelihoods, key=log_likelihoods.__getitem__)

    def _find_indices(self, factors: Sequence[int]) -> list[int]:
        return [self._factors.index(factor) for factor in factors]


def _compute_residuals(
    values: NDArray, target: NDArray, roots: NDArray, precisions: NDArray
) -> NDArray[np.float64]:
    """Return the residuals of a ridge regression of `target` on `values`, at weights `roots`²."""
    weighted = values * roots
    factor = invert_cholesky(weighted @ weighted.T + np.diag(precisions))
    cross = weighted @ (target * roots).astype(np.float32).T
    return target - (factor.T @ (factor @ cross)).T.astype(np.float32) @ values
