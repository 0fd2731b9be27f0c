"""Accumulated local effects (Apley and Zhu, 2020) of the selection model's regression.

A local effect is the change in the regression from a grid point's parent to that point, averaged
over the rows at those two points.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import batched

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from first_py._data.source import Source
from first_py._inference.design import DesignDiagnostics
from first_py._inference.selection_model import SelectionModel
from first_py._sobol.effect_grid import EffectGrid, build_effect_grid
from first_py._sobol.effects import build_effect
from first_py.results import Effect

# So many interaction terms are evaluated on all rows at a time, which bounds memory.
_TERM_BATCH_SIZE = 32
# Basis functions too weak to be selected are missing from a curve. Its variance includes that of so
# many additional coefficients.
_UNSELECTED_TERM_COUNT = 8
# Basis functions depend on sample ranks, which differ from the population's quantiles. That adds
# this multiple of the curve's mean square over the row count.
_RANK_ERROR_FACTOR = 4
# With fewer rows than this beyond a point, the fit cannot adapt to the error of its rank.
_MAX_TAIL_SIZE = 32


def estimate_effects(
    model: SelectionModel, source: Source, factors: Iterable[int]
) -> dict[str, Effect]:
    """Return the accumulated local effects of each column of `factors`, keyed by its name."""
    estimator = AleEstimator(model, DesignDiagnostics(model.dataset, source))
    effects = map(estimator.estimate_effect, model.dataset.get_columns(factors))
    return {effect.name: effect for effect in effects}


class AleEstimator:
    """Estimates the accumulated local effects of the columns of `model`."""

    def __init__(self, model: SelectionModel, design: DesignDiagnostics) -> None:
        self._model, self._design = model.remove_whitening(), design

    def estimate_effect(self, column: int) -> Effect:
        """Return the centered curve of `column` with its standard errors, in the user's units."""
        regression, row_count = self._model.regression, self._model.dataset.table.row_count
        grid = build_effect_grid(self._design, column)
        term_indices = [
            index for index, term in enumerate(regression.terms) if column in dict(term)
        ]
        local_effects, variances = self._compute_local_effects(column, grid, term_indices)
        term_curves = _accumulate_effects(grid, local_effects)
        means = term_curves @ regression.coefficients[term_indices]

        covariance = self._unscaled_covariance[term_indices][:, term_indices]
        leverages = np.sum(term_curves @ covariance * term_curves, axis=1)
        leverages += _UNSELECTED_TERM_COUNT / row_count
        variances = variances + np.outer(leverages, self._noise_variances)
        variances += np.maximum(
            _RANK_ERROR_FACTOR * grid.probabilities @ means**2 / row_count,
            self._compute_rank_variances(column, grid, means),
        )
        return build_effect(self._design, column, grid, means, variances, self._residuals)

    def _compute_rank_variances(
        self, column: int, grid: EffectGrid, means: NDArray
    ) -> NDArray[np.float64]:
        """Return the variance that the sampling error of each point's rank gives the curve `means`.

        The logit of a quantile u has variance 1 / (rows u (1 - u)), which is large in the tails.
        Ties reduce it, since the rows of a tied value identify its effect.
        """
        variances, count = np.zeros_like(means), grid.ordered_count
        if count < 3:
            return variances
        codes = self._model.dataset.bins.binned_values[column]
        sorted_codes, point_codes = np.sort(codes), codes[grid.representative_rows[:count]]
        starts = np.searchsorted(sorted_codes, point_codes)
        stops = np.searchsorted(sorted_codes, point_codes, "right")
        present_count = np.count_nonzero(grid.nearest_points < count)
        quantiles = (starts + stops) / (2 * present_count)
        slopes = np.gradient(means[:count], logit(quantiles), axis=0)
        tail_sizes = present_count * quantiles * (1 - quantiles)
        tail = np.flatnonzero(tail_sizes < _MAX_TAIL_SIZE)
        variances[tail] = slopes[tail] ** 2 / (tail_sizes * (stops - starts) ** 2)[tail, None]
        return variances

    def _compute_local_effects(
        self, column: int, grid: EffectGrid, term_indices: list[int]
    ) -> tuple[NDArray, NDArray | float]:
        """Return the local effects in `column` of the terms at `term_indices`, and a variance.

        The local effects have shape (points, terms). Those of an interaction depend on its other
        columns, and are averaged over few rows. The variance, of shape (points, outputs), is the
        sampling variance that this gives the curve.
        """
        regression, bins = self._model.regression, self._model.dataset.bins
        terms = [regression.terms[index] for index in term_indices]
        univariate_terms = [((column, dict(term)[column]),) for term in terms]
        grid_values = bins.evaluate_terms(univariate_terms, rows=grid.representative_rows)
        local_effects = grid_values - grid_values[:, grid.parents]
        interactions = [index for index, term in enumerate(terms) if len(term) > 1]
        if not interactions:
            return local_effects.T, 0.0

        coefficients = regression.coefficients[term_indices]
        row_effects = np.zeros((len(regression.response), bins.row_count))
        for batch in map(list, batched(interactions, _TERM_BATCH_SIZE, strict=False)):
            # The cofactor of a term is the term without this column.
            cofactors = [tuple(pair for pair in terms[i] if pair[0] != column) for i in batch]
            cofactor_values = bins.evaluate_terms(cofactors)
            cofactor_means = _average_by_interval(grid, cofactor_values)
            cofactor_values *= local_effects[batch].take(grid.nearest_points, axis=1)
            row_effects += coefficients[batch].T @ cofactor_values
            local_effects[batch] *= cofactor_means

        mean_effects = coefficients[interactions].T @ local_effects[interactions]
        row_effects -= mean_effects.take(grid.nearest_points, axis=1)
        variances = _average_by_interval(grid, row_effects**2) / np.bincount(grid.nearest_points)
        if not grid.ordered_count:  # Each level is one interval from the reference level.
            return local_effects.T, variances.T
        accumulation_matrix = _accumulate_effects(grid, np.eye(len(grid.parents)))
        return local_effects.T, accumulation_matrix**2 @ variances.T

    @cached_property
    def _residuals(self) -> NDArray[np.float64]:
        """The residuals before whitening, of shape (outputs, rows)."""
        return self._model.dataset.response - self._model.fitted_values

    @cached_property
    def _noise_variances(self) -> NDArray[np.float64]:
        """The variance of the whitened residuals of each output."""
        residuals = self._model.regression.residuals
        return np.einsum("ij,ij->i", residuals, residuals) / self._model.regression.residual_dof

    @cached_property
    def _unscaled_covariance(self) -> NDArray[np.float64]:
        """The covariance of the coefficients over the noise variance.

        With dependent or weighted rows it is the sandwich estimator.
        """
        regression, dataset = self._model.regression, self._model.dataset
        has_groups = regression.whitener.group_starts is not None
        if not has_groups and dataset.table.rows.weights is None:
            return regression.inverse_gram
        scores = regression.values * regression.standardized_residuals[0]
        if has_groups:
            scores = regression.whitener.sum_by_group(scores)
        return regression.inverse_gram @ (scores @ scores.T) @ regression.inverse_gram


def _average_by_interval(grid: EffectGrid, values: NDArray) -> NDArray[np.float64]:
    """Average `values`, of shape (series, rows), over the rows at each point and its parent."""
    sums, weights = grid.sum_by_point(values), grid.point_weights
    return (sums + sums[:, grid.parents]) / (weights + weights[grid.parents])


def _accumulate_effects(grid: EffectGrid, local_effects: NDArray) -> NDArray[np.float64]:
    """Sum `local_effects`, of shape (points, curves), along the parents, and center the curves."""
    curves, ordered_count = local_effects.copy(), grid.ordered_count
    curves[:ordered_count] = np.cumsum(local_effects[:ordered_count], axis=0)
    curves[ordered_count:] += curves[grid.parents[ordered_count:]]
    return grid.center_curves(curves)
