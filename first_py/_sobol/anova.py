"""The ANOVA (Hoeffding) decomposition of a polynomial chaos expansion.

The terms of the expansion are orthonormal under the product measure of the empirical marginals. So
the variance of a set of factors is the sum of the squared coefficients of its terms.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.blocks import split_into_blocks
from first_py._model.hyperparameters import DETECTABLE_CHI_SQUARE
from first_py._sobol.chaos_basis import hash_terms
from first_py._sobol.chaos_fit import TRUNCATION_TOLERANCE
from first_py._sobol.chaos_model import DRAW_COUNT, NORMAL_KURTOSIS, ChaosExpansion, OutputBatch
from first_py._sobol.estimates import normalize_by_output
from first_py._sobol.marginal_uncertainty import (
    draw_marginal_perturbations,
    propagate_perturbations,
)
from first_py._sobol.noise_floor import is_noise_free
from first_py._sobol.variance_components import VarianceComponents, compute_inflation_factor

# Rows over excess kurtosis is about the number of rows that account for the variance of y. At this
# number, as with rare failures, so many fits agree with the data that the bias bound is the signal.
_MIN_INFLUENTIAL_ROW_COUNT = 4
# A column whose terms have fewer effective degrees of freedom in all is inactive: its index is 0.
_MIN_ACTIVE_COLUMN_DOF = 0.5
# The standard error of a smoother's variance uses only so many outputs, to bound its cost.
_MAX_STD_ERROR_OUTPUTS = 4


class _SmootherComponent(NamedTuple):
    """The signal that one kNN smoother finds in the residuals of the expansion.

    Attributes
    ----------
    set_index
        The index of the set of the smoother's factors.
    covariance, std_error
        The signal's covariance, of shape (outputs, outputs), and the standard error of its trace.
    """

    set_index: int
    covariance: NDArray[np.float64]
    std_error: float


class _SetVariances(NamedTuple):
    """Variances by set of factors. `draws` has shape (sets, draws), and the others (sets,)."""

    estimated: NDArray
    draws: NDArray
    posterior: NDArray
    truncated: NDArray


class AnovaDecomposition:
    """Splits the variance of `expansion`, and of its model's smoothers, among sets of factors.

    Attributes
    ----------
    factors
        The factors that have a column in the expansion. Sets hold indices into this list.
    noise_variance
        The variance that neither the expansion nor the smoothers explain.
    """

    def __init__(self, expansion: ChaosExpansion) -> None:
        self._expansion = expansion
        model, columns = expansion.model, expansion.columns
        self.factors = sorted(model.dataset.get_factors(columns))
        self._row_count = model.dataset.table.row_count
        self._is_column_in_factor = model.dataset.factor_of_column[columns, None] == self.factors

        excess_kurtosis = max(expansion.response_kurtosis - NORMAL_KURTOSIS, 0)
        self._heavy_tail_bias = (
            _MIN_INFLUENTIAL_ROW_COUNT * excess_kurtosis / self._row_count
        ) ** 2

        # The decomposition has a set for every fitted term, truncated term and smoother.
        column_masks = [np.isin(columns, smoother.columns) for smoother in model.smoothers]
        fits = [batch.fit for batch in expansion.batches]
        terms = [*(fit.terms for fit in fits), *(fit.truncated_terms for fit in fits)]
        membership = self._compute_membership(np.vstack([*terms, *column_masks]))
        self._set_keys, first_indices = np.unique(hash_terms(membership), return_index=True)
        self._membership = membership[first_indices]

        self._smoother_components = list(self._estimate_smoother_components())
        smoothed_variance = sum(
            float(np.trace(component.covariance)) for component in self._smoother_components
        )
        self.noise_variance = max(expansion.noise_variance - smoothed_variance, 0)

    @cached_property
    def is_noise_free(self) -> bool:
        """Whether the residuals of a single output are seen to be unresolved signal."""
        is_single = len(self._expansion.response) == 1
        return is_single and self.has_unresolved_signal(np.ones(1), 0.0)

    def has_unresolved_signal(self, loadings: NDArray, min_fraction: float) -> bool:
        """Return whether ``loadings @ response`` is noise-free, and `min_fraction` unresolved."""
        expansion = self._expansion
        y, residuals = loadings @ expansion.response, loadings @ expansion.residuals
        variance = residuals.var() * expansion.noise_variance
        variance /= expansion.residuals.var(axis=1).sum() + 1e-300
        if (
            expansion.model.dataset.table.target.replicate_variance
            or variance <= min_fraction * y.var()
        ):
            return False
        terms, coefficients = self._merge_batches()
        importances = (coefficients @ loadings) ** 2 @ (terms > 0)
        # The first function of a basis is affine in the column's values.
        coordinates = np.array([basis.functions[0, basis.bin_indices] for basis in expansion.bases])
        return is_noise_free(coordinates, importances, y, variance)

    def estimate_components(
        self, rng: np.random.Generator, *, noise: bool, excluded_variance: float
    ) -> VarianceComponents:
        """Return the variance of each set, with draws from `rng`.

        If `noise` is False, the noise variance and `excluded_variance`, the variance of y that the
        encoded table omits, count as signal, as they do if y is seen to have no noise. They go to
        the sets that are the most uncertain.
        """
        expansion = self._expansion
        perturbations = draw_marginal_perturbations(expansion, rng)
        by_batch = [self._decompose_batch(batch, perturbations, rng) for batch in expansion.batches]
        variances, draws, posterior_variances, truncated_variances = (
            np.sum(arrays, axis=0) for arrays in zip(*by_batch, strict=True)
        )
        posterior_variance = posterior_variances.sum()
        bias_bound = self._estimate_bias_bound(variances.sum(), posterior_variance)
        bias_bound += truncated_variances.sum() / 2

        for set_index, covariance, std_error in self._smoother_components:
            variance = np.trace(covariance)
            variances[set_index] += variance
            draws[set_index] += variance + std_error * rng.standard_normal(DRAW_COUNT)
            # A smoother does not identify which subsets of its factors the variance belongs to.
            bias_bound += variance * (1 - 1 / self._membership[set_index].sum())

        if not noise or self.is_noise_free:
            uncertainties = posterior_variances + truncated_variances
            residual_variance = self.noise_variance + excluded_variance
            allocated = residual_variance * uncertainties / np.sum(uncertainties)
            variances = variances + allocated
            draws = draws + allocated[:, None]
            bias_bound += allocated.sum() * (1 if self.is_noise_free else 1 / 2)

        dof_fraction = expansion.batches[0].fit.posterior.effective_dof.sum() / self._row_count
        explained = max(expansion.response_variance - self.noise_variance - posterior_variance, 0)
        return VarianceComponents(
            membership=self._membership,
            variances=variances,
            draws=draws.clip(0),
            bias_bound=float(bias_bound),
            inflation_factor=compute_inflation_factor(dof_fraction),
            explained_variance=explained / (1 + self._heavy_tail_bias),
        )

    def estimate_output_indices(self, set_weights: NDArray) -> NDArray[np.float64]:
        """Return each of the user's outputs' indices, of shape (outputs, factors).

        `set_weights`, of shape (factors, sets), defines each index as a sum over sets.
        """
        terms, coefficients = self._merge_batches()
        # The added row sums all sets, which gives each output's signal variance.
        set_weights = np.vstack([set_weights, np.ones(len(self._set_keys))])
        term_weights = set_weights[:, self._find_set_indices(terms)]
        outputs = self._expansion.design.source.outputs
        loadings = outputs.map_to_outputs(np.eye(coefficients.shape[1]))
        blocks = split_into_blocks(loadings.shape[1], len(coefficients))
        variances = np.hstack(
            [term_weights @ (coefficients @ loadings[:, block]) ** 2 for block in blocks]
        )
        for set_index, covariance, _ in self._smoother_components:
            smoothed_variances = np.sum(covariance @ loadings * loadings, axis=0)
            variances += np.outer(set_weights[:, set_index], smoothed_variances.clip(0))
        return normalize_by_output(variances[:-1], variances[-1], self._row_count)

    def _decompose_batch(
        self, batch: OutputBatch, perturbations: list[NDArray], rng: np.random.Generator
    ) -> _SetVariances:
        """Sum the variances of the terms of `batch` by set.

        The draws combine coefficient errors from `rng` with the marginal `perturbations`.
        """
        fit, posterior, set_count = batch.fit, batch.fit.posterior, len(self._set_keys)
        set_indices = self._find_set_indices(fit.terms)
        total_scale = batch.scales @ batch.scales
        term_variances = np.sum(_zero_inactive_coefficients(batch) ** 2, axis=1)
        shrinkage = (1 - posterior.effective_dof).clip(1e-12)
        posterior_variances = posterior.prior_variances * shrinkage * total_scale
        truncated_sets = self._find_set_indices(fit.truncated_terms)
        truncated = np.bincount(truncated_sets, fit.truncated_variances * total_scale, set_count)

        draws = np.zeros((set_count, DRAW_COUNT)) + truncated[:, None]
        error_draws = self._expansion.draw_coefficient_errors(batch, rng)
        term_draws = sum(
            (coefficients[:, None] + errors) ** 2
            for coefficients, errors in zip(batch.coefficients.T, error_draws, strict=True)
        )
        np.add.at(draws, set_indices, term_draws)
        for terms, changes in propagate_perturbations(self._expansion.bases, batch, perturbations):
            np.add.at(draws, self._find_set_indices(terms), changes)
        return _SetVariances(
            estimated=np.bincount(set_indices, term_variances, set_count),
            draws=draws,
            posterior=np.bincount(set_indices, posterior_variances, set_count),
            truncated=truncated,
        )

    def _estimate_bias_bound(self, signal_variance: float, posterior_variance: float) -> float:
        """Return a bound on the part of `signal_variance` whose error the draws do not reflect.

        The `posterior_variance`, and signal too weak to be distinguished from noise, may belong to
        sets where the prior does not expect it. That is more likely the less of y is explained.
        """
        noise_variance, row_count = self.noise_variance, self._row_count
        undetectable = noise_variance * DETECTABLE_CHI_SQUARE / (DETECTABLE_CHI_SQUARE + row_count)
        unexplained_variance = posterior_variance + noise_variance
        unexplained_fraction = min(unexplained_variance / self._expansion.response_variance, 1)
        relative_bias = self._heavy_tail_bias + TRUNCATION_TOLERANCE / np.sqrt(row_count)
        misallocated = (posterior_variance + undetectable) * unexplained_fraction
        return misallocated + signal_variance * relative_bias

    def _estimate_smoother_components(self) -> Iterator[_SmootherComponent]:
        """Apply each smoother in turn to the residuals of the expansion and of earlier ones."""
        expansion, residuals = self._expansion, self._expansion.residuals
        weights = expansion.model.dataset.table.rows.weights
        for smoother in expansion.model.smoothers:
            signal, next_residuals = smoother.estimate_signal(residuals, weights)
            weighted_residuals = residuals if weights is None else residuals * weights
            covariance = weighted_residuals @ signal.T / self._row_count
            pair_squares = smoother.sum_squared_pair_products(
                weighted_residuals[:_MAX_STD_ERROR_OUTPUTS]
            )
            column_mask = np.isin(expansion.columns, smoother.columns)
            yield _SmootherComponent(
                set_index=self._find_set_indices(column_mask[None]).item(),
                covariance=covariance * (np.trace(covariance) > 0),
                std_error=float(np.sqrt(2 * max(pair_squares, 0)) / self._row_count),
            )
            residuals = next_residuals

    def _merge_batches(self) -> tuple[NDArray, NDArray]:
        """Return the distinct terms of all batches, and coefficients of shape (terms, outputs)."""
        batches = self._expansion.batches
        terms = np.vstack([batch.fit.terms for batch in batches])
        _, first_indices, inverse = np.unique(
            hash_terms(terms), return_index=True, return_inverse=True
        )
        stacked = np.vstack([_zero_inactive_coefficients(batch) @ batch.axes for batch in batches])
        coefficients = np.zeros((len(first_indices), stacked.shape[1]))
        np.add.at(coefficients, inverse, stacked)
        return terms[first_indices], coefficients

    def _compute_membership(self, terms: NDArray) -> NDArray[np.bool_]:
        """Return a mask of shape (terms, factors) of the factors in each of `terms`."""
        return (terms > 0).astype(np.float32) @ self._is_column_in_factor.astype(np.float32) > 0

    def _find_set_indices(self, terms: NDArray) -> NDArray[np.intp]:
        """Return the index of the set of each of `terms`, which must be in the decomposition."""
        return np.searchsorted(self._set_keys, hash_terms(self._compute_membership(terms)))


def _zero_inactive_coefficients(batch: OutputBatch) -> NDArray[np.float64]:
    """Return the coefficients of `batch`, with 0 for every term that has an inactive column."""
    has_column = batch.fit.terms > 0
    is_inactive = batch.fit.posterior.effective_dof @ has_column < _MIN_ACTIVE_COLUMN_DOF
    return batch.coefficients * ~has_column[:, is_inactive].any(axis=1, keepdims=True)
