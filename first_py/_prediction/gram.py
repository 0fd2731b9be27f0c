"""A ridge regression that grows by blocks, as a Cholesky factorization of its Gram matrix."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpotrf, dtrtri

from first_py._kernels.penalized import score_blocks, subtract_block_grams
from first_py._prediction.hyperparameters import PRIOR_VARIANCES

FLAT_PRIOR = np.array([1e6])  # for the intercept
# Single-precision inner products cannot resolve less than this fraction of the sum of squares.
_MIN_RESIDUAL_FRACTION = 1e-5


def invert_cholesky(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return L⁻¹, for the Cholesky factor L of a positive definite `matrix`.

    Inner products are summed in single precision, which can make a nearly singular matrix
    indefinite, or even negative. Its diagonal is then raised by twice that rounding error.
    """
    factor, failed_pivot = dpotrf(matrix, lower=True)
    if failed_pivot:
        eigenvalues = np.linalg.eigvalsh(matrix)
        jitter = 2 * abs(eigenvalues[0]) + 1e-7 * abs(eigenvalues[-1]) + 1e-30
        factor = np.linalg.cholesky(matrix + jitter * np.eye(len(matrix)))
    return dtrtri(factor, lower=True)[0]


class BlockScore(NamedTuple):
    """A block's log Bayes factor, averaged over `PRIOR_VARIANCES`, and the best of those."""

    log_bayes_factor: float
    prior_variance: float


class GramWorkspace:
    """The terms that have entered a ridge regression of `target` (outputs, rows).

    With B their values and Λ their prior precisions, L Lᵀ = B Bᵀ + Λ. Each term is evaluated once,
    and each inner product computed once.

    Attributes
    ----------
    term_count
    values, inverse_factor, rotated_target
        B, L⁻¹ and L⁻¹ B yᵀ, in their first `term_count` rows.
    residuals
        Shape (outputs, rows).
    residual_sum
        The penalized residual sum of squares.
    """

    def __init__(self, target: NDArray, effective_row_count: float, capacity: int) -> None:
        self.term_count, self.effective_row_count = 0, effective_row_count
        self.values = np.empty((capacity, target.shape[1]), np.float32)
        self.inverse_factor = np.zeros((capacity, capacity))
        self.rotated_target = np.empty((capacity, len(target)))
        self.residuals = target.astype(np.float32)
        self.residual_sum = float(np.vdot(target, target))
        self.reset_noise_floor()

    def reset_noise_floor(self) -> None:
        """Measure the floor on the residual sum of squares from the present residuals."""
        self._min_residual_sum = _MIN_RESIDUAL_FRACTION * self.residual_sum + 1e-300

    def compute_coefficients(self) -> NDArray[np.float64]:
        """Return the posterior mean of the coefficients, of shape (terms, outputs)."""
        terms = slice(self.term_count)
        return self.inverse_factor[terms, terms].T @ self.rotated_target[terms]

    def multiply_terms(self, values: NDArray[np.float32], start: int = 0) -> NDArray[np.float32]:
        """Return the inner products of `values` with the terms from the index `start` on."""
        return values @ self.values[start : self.term_count].T

    def try_block(
        self,
        values: NDArray[np.float32],
        threshold: float,
        prior_variances: NDArray = PRIOR_VARIANCES,
        known_products: NDArray[np.float32] | None = None,
    ) -> BlockScore:
        """Score the block `values`, and add it if the log Bayes factor exceeds `threshold`.

        With a finite `threshold`, the score allows for heteroscedastic noise. `known_products` are
        from `multiply_terms`, perhaps before further terms entered.
        """
        old, size = slice(self.term_count), len(values)
        known = np.empty((size, 0), np.float32) if known_products is None else known_products
        products = np.hstack([known, self.multiply_terms(values, known.shape[1])])
        loadings = products @ self.inverse_factor[old, old].T
        gram = values @ values.T - loadings @ loadings.T
        scores = (values @ self.residuals.T).astype(np.float64)

        def compute_score(noise_ratio: float) -> BlockScore:
            log_factors, variances = self.score_blocks(
                gram, scores / np.sqrt(noise_ratio), np.array([0, size]), prior_variances
            )
            return BlockScore(log_factors.item(), variances.item())

        score = pooled = compute_score(1.0)
        if threshold > -np.inf:
            row_weights = np.square(scores.T.astype(np.float32) @ values).sum(axis=0)
            noise_ratio = self._estimate_noise_ratio(row_weights, self.residuals)
            score = compute_score(noise_ratio)
            if score.log_bayes_factor <= threshold < pooled.log_bayes_factor:
                # An effect that is large in few rows inflates its own sandwich variance.
                penalized = gram + np.eye(size) / pooled.prior_variance
                errors = self._compute_leave_one_out_errors(values, loadings, penalized, scores)
                score = compute_score(
                    min(noise_ratio, self._estimate_noise_ratio(row_weights, errors))
                )
        if score.log_bayes_factor > threshold:
            new, both = slice(old.stop, old.stop + size), slice(old.stop + size)
            inverse = invert_cholesky(gram + np.eye(size) / score.prior_variance)
            self.values[new], self.inverse_factor[new, new] = values, inverse
            self.inverse_factor[new, old] = -(inverse @ loadings) @ self.inverse_factor[old, old]
            rotated = self.rotated_target[new] = inverse @ scores
            step = (rotated.T @ self.inverse_factor[new, both]).astype(np.float32)
            self.residuals -= step @ self.values[both]
            self.residual_sum -= float(np.vdot(rotated, rotated))
            self.term_count += size
        return score

    def _estimate_noise_ratio(self, row_weights: NDArray, errors: NDArray) -> float:
        """Return the sandwich variance of a score over the pooled one, at least 1.

        `row_weights` are the squares of the score's direction, and `errors` estimate the noise.
        Without this ratio, a block that fits a few large residuals would have a large Bayes factor.
        """
        pooled = float(row_weights.sum() * np.square(self.residuals).sum(axis=0).mean())
        return max(float(row_weights @ np.square(errors).sum(axis=0)) / (pooled + 1e-30), 1.0)

    def _compute_leave_one_out_errors(
        self, values: NDArray[np.float32], loadings: NDArray, penalized: NDArray, scores: NDArray
    ) -> NDArray[np.float32]:
        """Return each row's residuals if the block `values` were fitted to the other rows.

        `penalized` is its residualized Gram matrix plus its prior precision.
        """
        old, inverse = slice(self.term_count), invert_cholesky(penalized)
        slopes = (inverse @ loadings @ self.inverse_factor[old, old]).astype(np.float32)
        whitened = inverse.astype(np.float32) @ values - slopes @ self.values[old]
        residuals = self.residuals - (inverse @ scores).T.astype(np.float32) @ whitened
        return residuals / np.maximum(1 - np.einsum("ij,ij->j", whitened, whitened), 1e-6)

    def score_blocks(
        self,
        grams: NDArray,
        scores: NDArray,
        starts: NDArray,
        prior_variances: NDArray = PRIOR_VARIANCES,
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the log Bayes factor and the best prior variance of each residualized block."""
        log_factors = np.empty((len(starts) - 1, len(prior_variances)))
        scratch = np.empty((grams.shape[1] + scores.shape[1], grams.shape[1]))
        residual_sum = max(self.residual_sum, 0) + self._min_residual_sum
        score_blocks(
            grams,
            scores,
            starts,
            prior_variances,
            residual_sum,
            self.effective_row_count,
            scratch,
            log_factors,
        )
        average = np.logaddexp.reduce(log_factors, axis=1) - np.log(len(prior_variances))
        return average, prior_variances[log_factors.argmax(axis=1)]


class CandidateBlocks:
    """Blocks outside a workspace, with their Gram matrices kept residualized on its terms."""

    def __init__(
        self, workspace: GramWorkspace, values: NDArray[np.float32], sizes: NDArray
    ) -> None:
        self._workspace, self._values = workspace, values
        self._starts = np.cumsum([0, *sizes])
        self._grams = np.zeros((len(values), max(sizes)))
        for start, stop in zip(self._starts[:-1], self._starts[1:], strict=True):
            self._grams[start:stop, : stop - start] = values[start:stop] @ values[start:stop].T
        self._cross = np.empty((len(workspace.values), len(values)))
        self._applied_count = 0

    def compute_log_bayes_factors(self) -> NDArray[np.float64]:
        """Return the log Bayes factor of each block, given the workspace's present terms."""
        workspace = self._workspace
        new, both = slice(self._applied_count, workspace.term_count), slice(workspace.term_count)
        self._cross[new] = workspace.values[new] @ self._values.T
        loadings = self._cross[both].T @ workspace.inverse_factor[new, both].T
        subtract_block_grams(loadings, self._starts, self._grams)
        self._applied_count = workspace.term_count
        scores = (self._values @ workspace.residuals.T).astype(np.float64)
        return workspace.score_blocks(self._grams, scores, self._starts)[0]
