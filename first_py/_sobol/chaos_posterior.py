"""Bayesian ridge regression with a separate prior variance for each coefficient."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

# Added to the diagonal, relative to it, so that rounding error cannot make a matrix indefinite.
_RELATIVE_JITTER = 1e-13


class RidgeProblem:
    """The data of a regression, with the products that do not depend on the prior.

    Attributes
    ----------
    design, response
        Shapes (terms, rows) and (outputs, rows). Both are whitened and orthogonal to the constant.
    is_dual
        Whether to solve the rows-by-rows system, because it is the smaller one.
    gram, cross_products
        Shapes (terms, terms) and (terms, outputs). Only the primal form has them.
    """

    def __init__(self, design: NDArray, response: NDArray) -> None:
        self.design, self.response = design, response
        term_count, row_count = design.shape
        self.is_dual = row_count <= term_count
        if not self.is_dual:
            self.gram = design @ design.T
            self.cross_products = design @ response.T


class RidgePosterior:
    """The Gaussian posterior of the coefficients of `problem`.

    Attributes
    ----------
    prior_variances, noise_variance
        The hyperparameters, of shapes (terms,) and ().
    mean
        The posterior mean, of shape (terms, outputs).
    effective_dof
        Shape (terms,). One minus the ratio of posterior to prior variance: MacKay's γ.
    residual_sum_of_squares, residual_dof
        The first is summed over outputs, and the second is for one output.
    standardized_squares
        Shape (terms,). The squared posterior means over the prior variance, summed over outputs.
    complexity_penalty
        Minus the log Occam factor: the log-determinant term of the log marginal likelihood.
    """

    def __init__(
        self, problem: RidgeProblem, prior_variances: NDArray, noise_variance: float
    ) -> None:
        self._problem = problem
        self.prior_variances, self.noise_variance = prior_variances, noise_variance
        self._scales = np.sqrt(prior_variances / noise_variance)
        if problem.is_dual:
            scaled_design = (problem.design * self._scales[:, None]).T
            inverse_factor = _invert_cholesky_factor(blas.dsyrk(1.0, scaled_design, lower=1))
            solved_design = blas.dtrmm(1.0, inverse_factor, scaled_design, lower=1, overwrite_b=1)
            self._inverse_factor, self._solved_design = inverse_factor, solved_design
            self.effective_dof = np.einsum("ij,ij->j", solved_design, solved_design)
            self.mean = self._fit_coefficients(problem.response)
            self.residual_sum_of_squares = float(np.sum(self.compute_residuals() ** 2))
        else:
            scaled_gram = problem.gram * np.outer(self._scales, self._scales)
            self._inverse_factor = inverse_factor = _invert_cholesky_factor(scaled_gram.T)
            self.effective_dof = 1 - np.einsum("ij,ij->j", inverse_factor, inverse_factor)
            self.mean = self._solve_primal(problem.cross_products)
            explained = np.vdot(self.mean, 2 * problem.cross_products - problem.gram @ self.mean)
            total = np.vdot(problem.response, problem.response)
            self.residual_sum_of_squares = max(float(total - explained), 0)
        output_count, row_count = problem.response.shape
        self.residual_dof = max(row_count - 1 - float(self.effective_dof.sum()), 1e-6)
        self.standardized_squares = np.sum(self.mean**2, axis=1) / prior_variances
        self.complexity_penalty = -output_count * float(np.log(inverse_factor.diagonal()).sum())

    def compute_residuals(self) -> NDArray[np.float64]:
        """Return the residuals of the posterior mean, of shape (outputs, rows)."""
        return self._problem.response - self.mean.T @ self._problem.design

    def compute_residual_fractions(self) -> NDArray[np.float64]:
        """Return one minus each row's leverage: its residual over its leave-one-out residual."""
        if self._problem.is_dual:
            return np.einsum("ij,ij->j", self._inverse_factor, self._inverse_factor)
        leverages = self.compute_variances(self._problem.design) / self.noise_variance
        return np.maximum(1 - leverages, _RELATIVE_JITTER)

    def compute_variances(self, design: NDArray) -> NDArray[np.float64]:
        """Return the posterior variance of the fit at each row of `design`, (terms, rows)."""
        scaled = design * self._scales[:, None]
        if self._problem.is_dual:
            reductions = np.sum(np.square(self._solved_design @ scaled), axis=0)
            variances = np.maximum(np.sum(np.square(scaled), axis=0) - reductions, 0)
        else:
            variances = np.sum(np.square(self._inverse_factor @ scaled), axis=0)
        return variances * self.noise_variance

    def draw_errors(self, noise_draws: NDArray, rng: np.random.Generator) -> NDArray[np.float64]:
        """Draw errors of the posterior mean by Matheron's rule; shape (terms, draws).

        `noise_draws` has shape (draws, rows).
        """
        problem = self._problem
        normal_draws = rng.standard_normal((len(self.mean), len(noise_draws)))
        prior_draws = np.sqrt(self.prior_variances)[:, None] * normal_draws
        if problem.is_dual:
            simulated_responses = prior_draws.T @ problem.design + noise_draws
            return prior_draws - self._fit_coefficients(simulated_responses)
        shrinkage_errors = prior_draws - self._solve_primal(problem.gram @ prior_draws)
        return shrinkage_errors - self._fit_coefficients(noise_draws)

    def _fit_coefficients(self, responses: NDArray) -> NDArray[np.float64]:
        """Return the posterior mean, of shape (terms, k), for `responses` of shape (k, rows)."""
        if self._problem.is_dual:
            solved_responses = self._inverse_factor @ responses.T
            return self._solved_design.T @ solved_responses * self._scales[:, None]
        return self._solve_primal(self._problem.design @ responses.T)

    def _solve_primal(self, cross_products: NDArray) -> NDArray[np.float64]:
        """Solve the penalized normal equations for `cross_products` of shape (terms, k)."""
        scales = self._scales[:, None]
        return self._inverse_factor.T @ (self._inverse_factor @ (cross_products * scales)) * scales


def _invert_cholesky_factor(matrix: NDArray) -> NDArray[np.float64]:
    """Return the inverse of the lower Cholesky factor of I + `matrix`. Overwrites `matrix`."""
    diagonal = np.diag_indices(len(matrix))
    matrix[diagonal] += 1 + _RELATIVE_JITTER * matrix.diagonal()
    factor, _ = lapack.dpotrf(matrix, lower=1, clean=1, overwrite_a=1)
    return lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
