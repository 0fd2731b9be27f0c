"""The polynomial chaos expansion of y, with bootstrap draws of its coefficients' errors."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from first_py._inference.design import DesignDiagnostics
from first_py._inference.selection_model import SelectionModel
from first_py._model.outlier_rows import find_outlier_rows
from first_py._sobol.chaos_basis import evaluate_terms
from first_py._sobol.chaos_fit import ExpansionFit, fit_expansion
from first_py._sobol.chaos_initialization import (
    build_bases,
    build_initial_estimate,
    build_row_whitener,
    match_regression_terms,
)

# The number of draws behind a standard error, which then has a relative error of about 6%.
DRAW_COUNT = 128
NORMAL_KURTOSIS = 3
# So many rows or groups get independent bootstrap multipliers. Further ones reuse them with a
# random sign, which saves time.
_MAX_INDEPENDENT_MULTIPLIERS = 1024
# So many outputs, or leading principal components, are each fitted with a separate prior.
_MAX_SEPARATE_OUTPUTS = 4
# Of more components, later ones whose variances differ by less than this ratio share a prior. They
# are nearly arbitrary mixtures of the outputs.
_MAX_UNMERGED_COMPONENTS, _MIN_VARIANCE_RATIO = 32, 2
# The components of one batch divide this many distinct draws, since their errors are summed.
_BATCH_DRAW_COUNT, _MIN_COMPONENT_DRAW_COUNT = 4 * DRAW_COUNT, 16


class OutputBatch(NamedTuple):
    """The fit of some linear combinations of the outputs, which have a common prior.

    Attributes
    ----------
    axes
        Shape (components, outputs), orthonormal. The linear combinations.
    fit, scales
        The fit of the whitened components after division by `scales`, of shape (components,).
    coefficients
        Shape (terms, components). The posterior mean, in the units of the response.
    """

    axes: NDArray[np.float64]
    fit: ExpansionFit
    scales: NDArray[np.float64]
    coefficients: NDArray[np.float64]


class ChaosExpansion:
    """The polynomial chaos expansion, in `columns`, of the response of `model`.

    `interactions` maps sets of columns that `model` lacks to their variance fractions.

    Attributes
    ----------
    columns, bases
        The columns of the expansion, and the univariate basis of each.
    response
        Shape (outputs, rows).
    batches
        The fits, which together cover all outputs.
    """

    def __init__(
        self,
        model: SelectionModel,
        design: DesignDiagnostics,
        columns: Sequence[int],
        interactions: Mapping[tuple[int, ...], float],
    ) -> None:
        self.model, self.design, self.columns = model, design, list(columns)
        self.bases = build_bases(model, design, self.columns)
        self._interactions = interactions
        self._matched_terms = match_regression_terms(model, self.columns, self.bases)
        self._whiten_rows = build_row_whitener(model)
        self._fit_outputs(np.eye(len(model.dataset.response)))

    def fit_output(self, loadings: NDArray) -> ChaosExpansion:
        """Return the expansion of ``loadings @ response`` alone, in the same bases."""
        expansion = copy(self)
        for name in "response_variance", "response_kurtosis", "residuals", "noise_variance":
            vars(expansion).pop(name, None)
        expansion._fit_outputs(loadings[None])
        return expansion

    def _fit_outputs(self, loadings: NDArray) -> None:
        """Fit the combinations of the model's outputs that are the rows of `loadings`."""
        self._loadings, self.response = loadings, loadings @ self.model.dataset.response
        whitened = self._whiten_rows(self._replace_outliers())
        self.batches = [self._fit_batch(axes, whitened) for axes in _split_outputs(whitened)]

    @cached_property
    def response_variance(self) -> float:
        """The weighted variance of the response, summed over outputs."""
        covariance = np.cov(self.response, aweights=self.design.weights)
        return float(np.trace(np.atleast_2d(covariance)))

    @cached_property
    def response_kurtosis(self) -> float:
        """The kurtosis of the response: 3 if it is normal, and about 100 for a class of 1%."""
        dataset = self.model.dataset
        squares = np.sum(dataset.center_series(self.response) ** 2, axis=0) * self.design.weights
        return max(float(np.mean(squares**2) / (squares.mean() ** 2 + 1e-300)), 1)

    @cached_property
    def residuals(self) -> NDArray[np.float64]:
        """The centered residuals before whitening, of shape (outputs, rows)."""
        residuals = self.response.copy()
        for batch in self.batches:
            coefficients = batch.coefficients @ batch.axes
            residuals -= coefficients.T @ evaluate_terms(self.bases, batch.fit.terms)
        return residuals - np.average(residuals, axis=1, weights=self.design.weights, keepdims=True)

    @cached_property
    def noise_variance(self) -> float:
        """The residual variance on new rows, excluding the estimation error of the coefficients."""
        total = 0.0
        for batch in self.batches:
            squares = np.sum((batch.axes @ self.residuals) ** 2, axis=0)
            in_sample_variance = np.mean(batch.fit.posterior.compute_residuals() ** 2)
            overfit_factor = batch.fit.noise_variance / (in_sample_variance + 1e-300)
            total += np.average(squares, weights=self.design.weights) * overfit_factor
        return float(total)

    def is_significant(self, alpha: float) -> bool:
        """Test the expansion, and then a linear model, against pure noise at level `alpha`.

        The likelihood ratio is discounted, because each column's prior is fitted to y too, and
        because heavy tails inflate it.
        """
        alpha /= len(self.batches)  # Bonferroni correction
        log_ratio = max(batch.fit.log_likelihood_ratio for batch in self.batches)
        log_ratio *= min(NORMAL_KURTOSIS / self.response_kurtosis, 1)
        if log_ratio - 2 * np.sqrt(len(self.columns)) > -np.log(alpha):
            return True
        return self._compute_linear_p_value() < alpha

    def draw_multipliers(self, rng: np.random.Generator) -> NDArray[np.float64]:
        """Draw normal bootstrap multipliers of shape (draws, rows), equal within a group."""
        table = self.model.dataset.table
        units = np.arange(table.row_count) if table.rows.groups is None else table.rows.groups
        unit_count = units[-1] + 1
        draws = rng.standard_normal((DRAW_COUNT, min(unit_count, _MAX_INDEPENDENT_MULTIPLIERS)))
        signs = rng.choice([-1.0, 1.0], unit_count)
        return draws.take(units % _MAX_INDEPENDENT_MULTIPLIERS, axis=1) * signs[units]

    def draw_coefficient_errors(
        self, batch: OutputBatch, rng: np.random.Generator
    ) -> Iterator[NDArray[np.float64]]:
        """Yield coefficient errors of shape (terms, draws) for each component of `batch`.

        The noise is a wild bootstrap of the residuals, so it may be heteroscedastic or correlated
        within groups. The variance that overfitting removed is added back to every row.
        """
        posterior, multipliers = batch.fit.posterior, self.draw_multipliers(rng)
        batch_residuals = posterior.compute_residuals()
        overfit_variance = max(batch.fit.noise_variance - np.mean(batch_residuals**2), 0)
        count = max(_BATCH_DRAW_COUNT // len(batch.scales), _MIN_COMPONENT_DRAW_COUNT)
        for residuals, scale in zip(batch_residuals, batch.scales, strict=True):
            inflated_residuals = np.copysign(np.sqrt(residuals**2 + overfit_variance), residuals)
            if count >= DRAW_COUNT:
                yield posterior.draw_errors(multipliers * inflated_residuals, rng) * scale
                continue
            draws = rng.permutation(DRAW_COUNT)
            errors = posterior.draw_errors(multipliers[draws[:count]] * inflated_residuals, rng)
            yield errors[:, draws % count] * rng.choice([-scale, scale], DRAW_COUNT)

    def _replace_outliers(self) -> NDArray[np.float64]:
        """Return a copy of the response, with gross outliers replaced by their fitted values.

        A row with the most extreme value of a column is kept, since that value may explain it.
        """
        response = self.response.copy()
        outlier_rows = find_outlier_rows(response, response)
        for basis in self.bases:
            bin_quantiles = np.cumsum(basis.probabilities) - basis.probabilities / 2
            quantiles = bin_quantiles[basis.bin_indices[outlier_rows]]
            tail_row_counts = np.minimum(quantiles, 1 - quantiles) * len(basis.bin_indices)
            outlier_rows = outlier_rows[tail_row_counts > 1]
        response[:, outlier_rows] = self._loadings @ self.model.fitted_values[:, outlier_rows]
        return response

    def _fit_batch(self, axes: NDArray, whitened_response: NDArray) -> OutputBatch:
        """Fit the components of `whitened_response` along `axes`, scaled to unit variance."""
        components = axes @ whitened_response
        scales = np.sqrt(np.sum(components**2, axis=1) / (components.shape[1] - 1)) + 1e-150
        output_transform = axes @ self._loadings / scales[:, None]
        initial = build_initial_estimate(
            self.model, self.columns, self._matched_terms, self._interactions, output_transform
        )
        fit = fit_expansion(self.bases, self._whiten_rows, components / scales[:, None], initial)
        return OutputBatch(axes, fit, scales, fit.posterior.mean * scales)

    def _compute_linear_p_value(self) -> float:
        """Return the smallest F-test p-value of a linear model, over each batch's first component.

        The regressors are the first function of each ordered column, and all level contrasts.
        """
        dataset = self.model.dataset
        regressors = [
            basis.functions[: 1 if dataset.bins.is_ordered[column] else None, basis.bin_indices]
            for column, basis in zip(self.columns, self.bases, strict=True)
        ]
        design_matrix = self._whiten_rows(np.vstack(regressors)).T
        first_axes = np.array([batch.axes[0] for batch in self.batches])
        components = first_axes @ self._whiten_rows(self.response.copy())
        coefficients, _, rank, _ = np.linalg.lstsq(design_matrix, components.T, rcond=None)
        residual_dof = len(design_matrix) - 1 - rank
        if residual_dof <= 0:
            return 1.0
        residual_squares = np.sum((components.T - design_matrix @ coefficients) ** 2, axis=0)
        unexplained_fractions = residual_squares / np.sum(components**2 + 1e-300, axis=1)
        return float(betainc(residual_dof / 2, rank / 2, min(unexplained_fractions.min(), 1)))


def _split_outputs(response: NDArray) -> list[NDArray[np.float64]]:
    """Return the axes of each batch, for `response` of shape (outputs, rows).

    A few outputs are one batch each. More are replaced by their principal components, of which the
    first few are one batch each, and the later ones form batches of doubling size. Of many
    such batches, neighbors of similar variance are merged.
    """
    if len(response) <= _MAX_SEPARATE_OUTPUTS:
        return list(np.eye(len(response))[:, None])
    eigenvalues, eigenvectors = np.linalg.eigh(response @ response.T)
    rank = int(np.count_nonzero(eigenvalues > 1e-14 * eigenvalues[-1]))
    axes = eigenvectors.T[::-1][:rank]
    doubling_boundaries = [_MAX_SEPARATE_OUTPUTS * 2**power for power in range(rank.bit_length())]
    boundaries = np.unique(np.minimum([*range(_MAX_SEPARATE_OUTPUTS), *doubling_boundaries], rank))
    variances, starts = eigenvalues[::-1], [0]
    for boundary in boundaries[1:-1]:
        is_distinct = variances[boundary] * _MIN_VARIANCE_RATIO < variances[starts[-1]]
        if is_distinct or rank <= _MAX_UNMERGED_COMPONENTS or boundary <= _MAX_SEPARATE_OUTPUTS:
            starts.append(boundary)
    return [axes[start:stop] for start, stop in pairwise([*starts, rank])]
