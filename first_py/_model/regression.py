"""Least squares on selected terms, updated by algebra on their Gram matrix."""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import compress
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from first_py._kernels.regression import run_stepwise_sweeps
from first_py._model.binning import BinnedColumns, Term
from first_py._model.design_matrix import DesignMatrix
from first_py._model.hyperparameters import (
    DETECTABLE_CHI_SQUARE,
    MIN_ROWS_PER_PARAMETER,
    MIN_VARIANCE_FRACTION,
)
from first_py._model.normal_equations import NormalEquations, take_submatrix
from first_py._model.output_whitening import OutputWhitening
from first_py._model.panels import CommonTimes
from first_py._model.term_costs import compute_term_costs
from first_py._model.univariate_fits import UnivariateFits
from first_py._model.whitening import RowWhitener

# With enough rows or little enough noise, any misfit is significant. This fraction of the explained
# sum of squares is added to the noise, so that a quarter of `MIN_VARIANCE_FRACTION` is the limit.
_RELATIVE_VARIANCE_FLOOR = MIN_VARIANCE_FRACTION / 4 / DETECTABLE_CHI_SQUARE
# Limits on the values of a model's terms, and of one batch of candidates.
_MAX_DESIGN_SIZE, _MAX_BATCH_SIZE = 1 << 26, 1 << 22
# An updated inverse is recomputed once it leaves this relative error in the sum of squares.
_MAX_INVERSE_ERROR = 1e-13


class BasisRegression:
    """An immutable least-squares fit of `response` on `terms`, of which the first is the intercept.

    Attributes
    ----------
    design, response
        Whitened, of shapes (terms, rows) and (outputs, rows).
    equations
        The normal equations.
    coefficients, inverse_gram
        Of shapes (terms, outputs) and (terms, terms).
    added_variance
        A variance that is added to that of the residuals when terms are selected.
    last_rss_decreases
        The cache of `stepwise`: by columns, the fraction of the RSS that its last round removed.
    """

    def __init__(
        self,
        bins: BinnedColumns,
        whitener: RowWhitener,
        terms: list[Term],
        design: DesignMatrix,
        response: NDArray,
        equations: NormalEquations,
        added_variance: float = 0.0,
    ) -> None:
        self.bins, self.whitener, self.terms, self.design = bins, whitener, terms, design
        self.response, self.added_variance = response, added_variance
        self.last_rss_decreases: dict[tuple[int, ...], float] = {}
        self.residual_dof = max(bins.row_count - len(terms) - whitener.absorbed_dof, 1)
        gram, inverse_gram, cross_products = equations
        # One step of iterative refinement also measures the drift of the updated inverse.
        estimate = inverse_gram @ cross_products
        defect = cross_products - gram @ estimate
        correction = inverse_gram @ defect
        self.coefficients = estimate + correction
        error = abs(np.vdot(defect, correction))
        if not error <= _MAX_INVERSE_ERROR * np.vdot(estimate, cross_products):
            equations = equations._replace(inverse_gram=np.linalg.inv(gram))
            self.coefficients = equations.solve(cross_products)
        self.equations, self.inverse_gram = equations, equations.inverse_gram

    @classmethod
    def fit_terms(
        cls, bins: BinnedColumns, whitener: RowWhitener, response: NDArray, terms: Sequence[Term]
    ) -> Self:
        """Fit an unwhitened `response` on an intercept and the linearly independent `terms`."""
        intercept = whitener.whiten(np.ones((1, bins.row_count), np.float32))
        design, response = DesignMatrix.from_values(intercept), whitener.whiten(response)
        gram = design.multiply_terms(intercept)
        equations = NormalEquations(gram, 1 / gram, design.multiply_series(response))
        return cls(bins, whitener, [()], design, response, equations).add_terms(terms)

    @property
    def values(self) -> NDArray[np.float32]:
        """A copy of the whitened values of the terms, of shape (terms, rows)."""
        return self.design.to_array()

    @property
    def squared_norms(self) -> NDArray[np.float64]:
        """The sum of squares of each whitened term."""
        return self.equations.gram.diagonal()

    @property
    def batch_size(self) -> int:
        """The number of candidates that amortize a pass over `design`, within a memory limit."""
        return min(len(self.terms) // 2, _MAX_BATCH_SIZE // self.bins.row_count)

    @cached_property
    def term_indices_by_column(self) -> dict[int, list[int]]:
        """The indices of the terms that use each column."""
        indices: dict[int, list[int]] = {}
        for index, term in enumerate(self.terms):
            for column, _ in term:
                indices.setdefault(column, []).append(index)
        return indices

    @cached_property
    def columns(self) -> frozenset[int]:
        """The columns that the terms use."""
        return frozenset([column for term in self.terms for column, _ in term])

    @cached_property
    def residuals(self) -> NDArray[np.float64]:
        """The whitened residuals, of shape (outputs, rows)."""
        return self.design.subtract_from(self.response, self.coefficients)

    @cached_property
    def noise_variance(self) -> float:
        """The residual variance that applies to a weighted estimate, summed over outputs."""
        weighted = self.whitener.apply_sqrt_weights(self.residuals)
        return float(np.vdot(weighted, weighted)) / self.weighted_dof[0]

    @cached_property
    def weighted_dof(self) -> tuple[float, float]:
        """The divisor of Σ (w r)² in a variance, and the degrees of freedom of that variance.

        A row of large weight has more leverage, so its residual shows less of its noise.
        """
        if (weights := self.whitener.weights) is None:
            return self.residual_dof, self.residual_dof
        effective = weights * self.residual_dof / (self.residual_dof + len(self.terms) * weights)
        total = float(effective.sum())
        return total, total**2 / float(effective @ effective) * self.residual_dof / len(effective)

    @cached_property
    def design_effect(self) -> float:
        """The ratio of an estimate's variance to the one that least squares assumes.

        It is 1 for exposures, more for survey weights, and less where rare rows were oversampled.
        """
        if self.whitener.weights is None:
            return 1.0
        nominal = float(np.vdot(self.residuals, self.residuals)) / self.residual_dof
        return (self.noise_variance + 1e-300) / (nominal + 1e-300)

    @cached_property
    def explained_sum_of_squares(self) -> float:
        """The whitened sum of squares that the terms explain, beyond the intercept."""
        gram, _, cross_products = self.equations
        by_intercept = cross_products[0] @ cross_products[0] / gram[0, 0]
        return max(float(np.vdot(self.coefficients, cross_products) - by_intercept), 0)

    @cached_property
    def variance_floor(self) -> float:
        """A variance that is added to the residuals', so that negligible misfit is not detected."""
        misfit = _RELATIVE_VARIANCE_FLOOR * self.explained_sum_of_squares
        rounding = 1e-14 * float(np.vdot(self.response, self.response))
        return self.added_variance + misfit + rounding

    @cached_property
    def partial_sums_of_squares(self) -> NDArray[np.float64]:
        """The increase in the RSS if each term alone is dropped."""
        return np.square(self.coefficients).sum(axis=1) / self.inverse_gram.diagonal()

    @cached_property
    def ranked_terms(self) -> list[Term]:
        """The terms, in decreasing order of their partial sums of squares."""
        return [
            self.terms[i] for i in (-self.partial_sums_of_squares).argsort(kind="stable").tolist()
        ]

    @cached_property
    def output_whitening(self) -> OutputWhitening:
        """The combinations of the outputs whose residuals are uncorrelated, of unit variance."""
        if len(self.response) == 1:
            return OutputWhitening.from_variance(self.noise_variance, self.variance_floor)
        weighted = self.whitener.apply_sqrt_weights(self.residuals)
        covariance = weighted @ weighted.T / self.weighted_dof[0]
        return OutputWhitening.from_covariance(covariance, self.variance_floor, self.residual_dof)

    @property
    def informative_row_count(self) -> float:
        """The number of rows that would give the same power without a variance floor."""
        return self.bins.row_count * (1 - self.output_whitening.relative_floor)

    @cached_property
    def standardized_residuals(self) -> NDArray[np.float64]:
        """The residuals after `output_whitening`, of shape (components, rows)."""
        matrix = self.output_whitening.matrix
        return matrix * self.residuals if matrix.size == 1 else matrix @ self.residuals

    @cached_property
    def between_group_dof(self) -> float:
        """The residual degrees of freedom of the groups' means."""
        return self._count_between_dof(self.whitener, *self.design.get_storage())

    @cached_property
    def between_subject_dof(self) -> float:
        """The same for the means of the whitener's series, where those are not its groups."""
        terms = self.values[:, self.whitener.order]
        return self._count_between_dof(self.whitener.subject_whitener, terms)

    @cached_property
    def between_time_dof(self) -> float:
        """The same for the means at the whitener's `common_times`."""
        partition, _ = cast(CommonTimes, self.whitener.common_times)
        loadings = partition.compute_loadings(self.values)
        return loadings.shape[1] - float(np.vdot(self.inverse_gram @ loadings, loadings))

    def _count_between_dof(
        self, whitener: RowWhitener, terms: NDArray, indices: NDArray | None = None
    ) -> float:
        sums = whitener.sum_weighted_by_group(terms, indices) / np.sqrt(whitener.group_sizes)
        return sums.shape[1] - float(np.vdot(self.inverse_gram @ sums, sums))

    @cached_property
    def intraclass_correlation(self) -> float:
        """The correlation between two residuals of one group."""
        noise, dof = self.noise_variance / len(self.residuals), max(self.between_group_dof, 0.5)
        variances = self.whitener.estimate_intercept_variance(self.residuals, noise, dof)
        return float(np.clip(variances.sum() / (self.noise_variance + 1e-300), 0, 1))

    def evaluate_whitened(self, terms: Sequence[Term]) -> NDArray[np.float32]:
        """Return the whitened values of any `terms`, of shape (terms, rows)."""
        return self.whitener.whiten(self.bins.evaluate_float32(terms))

    def compute_fitted_values(self) -> NDArray[np.float64]:
        """Return the unwhitened fitted values, of shape (outputs, rows)."""
        if self.whitener.filters is None:
            return self.whitener.remove_sqrt_weights(self.response - self.residuals)
        return self._combine_unwhitened(self.coefficients)

    def compute_lost_fit(self, columns: Collection[int]) -> tuple[NDArray[np.float64], int]:
        """Return the part of the fit that the terms within `columns` miss, and their count."""
        kept, equations = self._restrict_equations(columns)
        lost = self.coefficients.copy()
        lost[kept] -= equations.inverse_gram @ equations.cross_products
        return self._combine_unwhitened(lost), len(kept)

    def compute_partial_sum_of_squares(self, indices: Sequence[int]) -> float:
        """Return the increase in the RSS if the terms at `indices` are dropped together."""
        if len(indices) < 2:
            return self.partial_sums_of_squares.item(indices[0]) if indices else 0.0
        coefficients = self.coefficients.take(indices, 0)
        covariance = take_submatrix(self.inverse_gram, np.array(indices))
        return float(np.vdot(coefficients, np.linalg.solve(covariance, coefficients)))

    def residualize_series(self, series: NDArray) -> NDArray:
        """Return the residuals of each row of the whitened `series` on the terms, in its dtype."""
        design = self.design
        multiply = design.multiply_terms if series.dtype == np.float32 else design.multiply_series
        return design.subtract_from(series, self.inverse_gram @ multiply(series))

    def add_variance(self, variance: float) -> Self:
        """Return the same fit, with `variance` as its `added_variance`."""
        regression = self._derive(self.terms, self.design, self.response, self.equations, variance)
        regression.residuals = self.residuals
        return regression

    def replace_response(self, response: NDArray) -> Self:
        """Fit another whitened `response` on the same terms."""
        equations = self.equations._replace(cross_products=self.design.multiply_series(response))
        return self._derive(self.terms, self.design, response, equations, 0.0)

    def replace_bins(self, bins: BinnedColumns) -> Self:
        """Return the same fit, whose further terms are evaluated by `bins`."""
        arguments = self.terms, self.design, self.response, self.equations, self.added_variance
        return type(self)(bins, self.whitener, *arguments)

    def restrict_terms(self, columns: Collection[int], *, of_fit: bool = False) -> Self:
        """Return the regression on the terms that use only `columns`.

        With `of_fit`, its response is this regression's fitted values, and the noise becomes its
        `added_variance`, so that what is small beside the noise remains too small to select.
        """
        kept, equations = self._restrict_equations(columns)
        terms, design = [self.terms[i] for i in kept.tolist()], self.design.select_terms(kept)
        if not of_fit:
            return self._derive(terms, design, self.response, equations, self.added_variance)
        fitted_values = self.response - self.residuals
        return self._derive(terms, design, fitted_values, equations, self.noise_variance)

    def add_terms(
        self, candidates: Sequence[Term], entry_costs: NDArray | None = None, exit_cost: float = 0.0
    ) -> Self:
        """Add all independent `candidates`, or stepwise those that gain their `entry_costs`.

        Gains are in log likelihood. A term that gains less than `exit_cost` is removed. The result
        is this regression itself if nothing changes.
        """
        if not candidates:
            return self
        values, old_count = self.evaluate_whitened(candidates), len(self.terms)
        term_count, row_count = old_count + len(values), self.bins.row_count
        gram, cross_products = self.equations.extend_terms(self.design, values, self.response)
        swept = self._sweep_current_terms(gram, cross_products)
        is_active = np.arange(term_count) < old_count
        max_term_count = min(row_count // MIN_ROWS_PER_PARAMETER, _MAX_DESIGN_SIZE // row_count)
        component_count = len(swept) - term_count
        floor = self.output_whitening.relative_floor * component_count * self.residual_dof
        run_stepwise_sweeps(
            swept,
            gram.diagonal().copy(),
            is_active,
            entry_costs is None,
            *compute_term_costs(self, values, entry_costs, exit_cost),
            float(row_count),
            floor / self.design_effect,
            max(max_term_count, 2),
        )
        (kept,) = is_active.nonzero()
        if len(kept) == old_count and kept[-1] < old_count:
            return self
        kept_old_count = kept.searchsorted(old_count)
        design = self.design.select_terms(kept[:kept_old_count])
        design = design.append_terms(values, kept[kept_old_count:] - old_count)
        terms = list(compress([*self.terms, *candidates], is_active.tolist()))
        equations = NormalEquations(
            take_submatrix(gram, kept), -take_submatrix(swept, kept), cross_products[kept]
        )
        return self._derive(terms, design, self.response, equations, self.added_variance)

    def remove_terms(self, exit_cost: float) -> Self:
        """Remove the weakest term until each gains `exit_cost` in log likelihood."""
        return self.add_terms([()], np.array([np.inf]), exit_cost)

    def compute_remaining_squares(
        self, values: NDArray, residuals: NDArray, fits: UnivariateFits
    ) -> NDArray[np.float64]:
        """Return Σ (w e)² for the residuals e of each of `fits` of `residuals` on `values`."""
        if self.whitener.weights is None:
            return np.vecdot(residuals, residuals) - fits.slopes**2
        slopes = (fits.slopes / np.sqrt(fits.squared_norms)).astype(values.dtype)
        errors = slopes[:, None] * values
        errors -= residuals.astype(values.dtype)
        errors = self.whitener.apply_sqrt_weights(errors)
        return np.vecdot(errors, errors).astype(np.float64)

    def _derive(
        self,
        terms: list[Term],
        design: DesignMatrix,
        response: NDArray,
        equations: NormalEquations,
        added_variance: float,
    ) -> Self:
        """Return a regression on the same rows, with the same whitener."""
        bins, whitener = self.bins, self.whitener
        return type(self)(bins, whitener, terms, design, response, equations, added_variance)

    def _combine_unwhitened(self, coefficients: NDArray) -> NDArray[np.float64]:
        if self.whitener.filters is None:
            return self.whitener.remove_sqrt_weights(self.design.combine_terms(coefficients))
        design = DesignMatrix.from_values(self.bins.evaluate_float32(self.terms))
        return design.combine_terms(coefficients)

    def _restrict_equations(self, columns: Collection[int]) -> tuple[NDArray, NormalEquations]:
        """Return the indices of the terms that use only `columns`, and their normal equations."""
        is_kept = np.ones(len(self.terms), bool)
        for column in self.columns.difference(columns):
            is_kept[self.term_indices_by_column[column]] = False
        (kept,), (dropped,) = is_kept.nonzero(), (~is_kept).nonzero()
        return kept, self.equations.select_terms(kept, dropped)

    def _sweep_current_terms(self, gram: NDArray, cross_products: NDArray) -> NDArray[np.float64]:
        """Return the Gram matrix of terms, candidates and standardized outputs, swept on terms.

        Of the block of outputs, only the diagonal is filled.
        """
        matrix, residuals = self.output_whitening.matrix, self.standardized_residuals
        old, new = slice(len(self.terms)), slice(len(self.terms), len(gram))
        outputs, border = slice(len(gram), None), gram[old, new]
        swept = np.empty((len(gram) + len(matrix),) * 2)
        np.negative(self.inverse_gram, out=swept[old, old])
        swept[old, new] = slopes = self.equations.solve(border)
        swept[new, old] = slopes.T
        swept[new, new] = gram[new, new] - border.T @ slopes
        swept[old, outputs] = self.coefficients @ matrix.T
        swept[new, outputs] = (cross_products[new] - border.T @ self.coefficients) @ matrix.T
        swept[outputs, : len(gram)] = swept[: len(gram), outputs].T
        swept[outputs, outputs] = np.vecdot(residuals, residuals)
        return swept
