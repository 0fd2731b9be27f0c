"""The model of y in the selected factors: a basis regression, and smoothers of its residuals."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from first_py._inference.design import get_design
from first_py._inference.independence import are_columns_independent
from first_py._model.autocorrelation import estimate_design_effects
from first_py._model.binning import Term
from first_py._model.dataset import BinnedDataset
from first_py._model.hyperparameters import (
    AUXILIARY_ALPHA,
    CORRELATED_COLUMN_WEIGHT,
    DETECTABLE_CHI_SQUARE,
    DRIFTING_COLUMN_WEIGHT,
    FINAL_TOLERANCE,
    HUBER_SCALE,
    MAX_FACTORS_ALWAYS_REFITTED,
    MIN_SKEWNESS_TO_COUNT,
    MIN_TERM_GAIN,
)
from first_py._model.outlier_rows import find_outlier_rows
from first_py._model.panels import RowPartition
from first_py._model.regression import BasisRegression
from first_py._model.screening import screen_terms
from first_py._model.smoothers import NeighborSmoother
from first_py._model.stepwise import compute_signals, select_terms_stepwise
from first_py._model.whitener_fitting import fit_to_residuals

# No p-value in double precision repays this cost.
_INERT_COLUMN_COST = 1000.0
_CORRELATION_Z_SCORE = -ndtri(AUXILIARY_ALPHA / 2)


class ModelSpecification(NamedTuple):
    """A model's factors, the terms of its regression, and the columns of its smoothers."""

    factors: tuple[int, ...] = ()
    terms: Sequence[Term] = ()
    smoother_columns: Sequence[tuple[int, ...]] = ()


class ProjectionLoss(NamedTuple):
    """The part of a fit that a projection misses, the terms it lost, and its residual dof."""

    values: NDArray[np.float64]
    term_count: int
    residual_dof: int


@dataclass(frozen=True)
class ModelCache:
    """The results that `projections` and `fixed_effects` have derived from one model."""

    losses: dict[frozenset[int], ProjectionLoss] = field(default_factory=dict)
    replacement_terms: dict[int, list[Term]] = field(default_factory=dict)
    cells: dict[int, RowPartition] = field(default_factory=dict)
    absorbed_models: dict[tuple[int, ...], SelectionModel] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class SelectionModel:
    """The fit of y in `factors`, which are listed in order of entry.

    `known_correlated` is the value of `is_correlated`, where that need not be computed.
    `serial_effect` is the factor by which correlated rows that are not whitened multiply the
    variance of a coefficient. `min_search_cost` is what a column pays for the search over
    columns, even if robust residuals single it out.
    """

    dataset: BinnedDataset
    factors: tuple[int, ...]
    regression: BasisRegression
    smoothers: tuple[NeighborSmoother, ...] = ()
    known_correlated: NDArray[np.bool_] | None = None
    serial_effect: float = 1.0
    min_search_cost: float = 0.0
    cache: ModelCache = field(default_factory=ModelCache, init=False)

    @classmethod
    def create_empty(cls, dataset: BinnedDataset) -> Self:
        """Return the model of no factors."""
        return cls.from_specification(dataset, ModelSpecification())

    @classmethod
    def from_specification(cls, dataset: BinnedDataset, specification: ModelSpecification) -> Self:
        """Fit the `specification` of another sample's model to `dataset`, and select more terms."""
        factors, terms, smoother_columns = specification
        regression = BasisRegression.fit_terms(
            dataset.bins, dataset.whitener, dataset.response, terms
        )
        smoothers = tuple(map(dataset.get_smoother, smoother_columns))
        return cls(dataset, factors, regression, smoothers).refit().select_terms()

    def get_specification(self) -> ModelSpecification:
        """Return the structure of the model, without its rows."""
        smoother_columns = [smoother.columns for smoother in self.smoothers]
        return ModelSpecification(self.factors, self.regression.terms[1:], smoother_columns)

    def remove_whitening(self) -> Self:
        """Return the ordinary fit in the same factors, which estimates E[y | factors].

        A fit that is whitened for time or space explains only what a row's neighbors do not.
        """
        return self._ordinary_fit if self.regression.whitener.models_correlation else self

    @cached_property
    def _ordinary_fit(self) -> Self:
        fit = self.from_specification(self.dataset.ignore_correlation(), self.get_specification())
        # That fit absorbs slow noise, so its own residuals would understate their correlation.
        order, residuals = self.dataset.whitener.order, self.dataset.response - self.fitted_values
        effects = estimate_design_effects(fit.fitted_values[:, order], residuals[:, order])
        return replace(fit, serial_effect=float(effects.max()))

    def get_cells(self, column: int) -> RowPartition:
        """Return the rows in each cell of `column`, with the weights of the regression."""
        if column not in self.cache.cells:
            codes, weights = self.dataset.get_cell_codes(column), self.regression.whitener.weights
            self.cache.cells[column] = RowPartition(codes, weights)
        return self.cache.cells[column]

    def add_smoother(self, smoother: NeighborSmoother) -> Self:
        """Return the model with `smoother` too, which shares the projections of its regression."""
        model = replace(self, smoothers=(*self.smoothers, smoother))
        model.cache.losses.update(self.cache.losses)
        return model

    def restore_noise(self) -> Self:
        """Return the same fit on the observed response, if its dataset has a reduced one."""
        if (reduction := self.dataset.reduction) is None:
            return self
        response = self.regression.whitener.whiten(reduction.restored_response)
        regression = self.regression.replace_response(response)
        return type(self)(reduction.observed, self.factors, regression, self.smoothers)

    @property
    def tested_row_count(self) -> float:
        """The number of rows whose power a test has, given streamed rows and the variance floor."""
        return self.regression.informative_row_count / self.dataset.noise_fraction

    @cached_property
    def columns(self) -> list[int]:
        """The columns of the factors."""
        return self.dataset.get_columns(self.factors)

    @cached_property
    def categories(self) -> list[int]:
        """Those of `columns` that are unordered, and have more levels than one term can fit."""
        level_counts = self.dataset.table.features.level_counts
        return [column for column in self.columns if level_counts[column] > 2]

    @cached_property
    def has_independent_columns(self) -> bool:
        """Whether no test shows the factors' columns to depend on each other."""
        return are_columns_independent(get_design(self.dataset), self.columns, self.columns)

    @property
    def may_have_proxies(self) -> bool:
        """Whether new terms in the other factors might replace a factor."""
        return len(self.factors) <= MAX_FACTORS_ALWAYS_REFITTED or not self.has_independent_columns

    @cached_property
    def is_correlated(self) -> NDArray[np.bool_]:
        """For each column, whether it is outside the model and correlated with the fit."""
        if self.known_correlated is not None:
            return self.known_correlated
        is_correlated = self.test_correlation(np.arange(len(self.dataset.factor_widths)))
        is_correlated[self.columns] = False
        return is_correlated

    def test_correlation(self, columns: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return whether each of `columns` is correlated with the fit, at `AUXILIARY_ALPHA`."""
        if not self.factors:
            return np.zeros(len(columns), bool)
        z_scores = self.dataset.bins.compute_correlation_scores(self.fitted_values[0], columns)
        return np.abs(z_scores) > _CORRELATION_Z_SCORE

    @cached_property
    def column_costs(self) -> NDArray[np.float64]:
        """The negative log of each column's alpha weight, which unselected factors divide (Holm).

        Columns that are correlated with the fit divide `CORRELATED_COLUMN_WEIGHT`. That depends on
        X alone, not on the residuals. Columns that were screened out before encoding count too.
        """
        dataset, widths = self.dataset, self.dataset.factor_widths
        weights = np.full(len(widths), 1 / max(dataset.factor_count - len(self.factors), 1))
        if correlated_count := (self.is_correlated / widths).sum():
            weights += CORRELATED_COLUMN_WEIGHT * (self.is_correlated / correlated_count - weights)
        if self.regression.whitener.has_lags:
            weights = np.where(
                dataset.dynamics.is_drifting, DRIFTING_COLUMN_WEIGHT * weights, weights
            )
        costs = -np.log(weights * dataset.table.features.encoded_fraction / widths)
        costs[get_design(dataset).inert_columns] = _INERT_COLUMN_COST
        return costs

    @cached_property
    def fitted_values(self) -> NDArray[np.float64]:
        """The regression's fitted values, of shape (outputs, rows)."""
        return self.regression.compute_fitted_values()

    @cached_property
    def residuals(self) -> NDArray[np.float64]:
        """The standardized residuals of regression and smoothers, each shrunk by least squares."""
        residuals, whitener = self.regression.standardized_residuals, self.regression.whitener
        for smoother in self.smoothers:
            unweighted = whitener.remove_sqrt_weights(residuals)
            means = whitener.apply_sqrt_weights(
                smoother.compute_weighted_means(unweighted, whitener.weights)
            )
            slope = max(np.vdot(means, residuals), 0) / (np.vdot(means, means) + 1e-300)
            residuals = residuals - slope * means
        return self.regression.residualize_series(residuals) if self.smoothers else residuals

    @property
    def is_exact(self) -> bool:
        """Whether the residuals hold less variance than the limit that the variance floor sets."""
        rss = float(np.vdot(self.residuals, self.residuals))
        return self.regression.output_whitening.relative_floor > 0.5 and rss < DETECTABLE_CHI_SQUARE

    @cached_property
    def robust_residuals(self) -> NDArray[np.float64]:
        """The pseudo-Huber scores of `residuals`, scaled to the same variance."""
        squares = np.square(self.residuals).sum(axis=0)
        scale = HUBER_SCALE * np.sqrt(squares).sum() / len(squares)
        scores = self.regression.residualize_series(
            self.residuals / np.sqrt(squares + (scale**2 + 1e-300))
        )
        return scores * np.sqrt(squares.sum() / (np.vdot(scores, scores) + 1e-300))

    @cached_property
    def variance_column_count(self) -> int:
        """The number of unselected columns that explain `robust_residuals`, but not `residuals`.

        Those change the variance of skewed noise. With classes, the mean determines the variance.
        """
        residuals, costs = self.residuals, self.column_costs
        columns = np.delete(np.arange(len(costs)), self.columns)
        if len(residuals) > 1 or self.dataset.table.target.is_binary or not len(columns):
            return 0
        if abs(np.vdot(residuals, residuals * residuals)) < MIN_SKEWNESS_TO_COUNT * residuals.size:
            return 0
        columns = columns[self._screen_columns(self.robust_residuals, columns) > costs[columns]]
        if not len(columns):
            return 0
        return int(np.count_nonzero(self._screen_columns(residuals, columns) < MIN_TERM_GAIN))

    def _screen_columns(self, residuals: NDArray, columns: NDArray) -> NDArray[np.float32]:
        """Return the score of the best univariate term of each of `columns`."""
        signals = compute_signals(self.regression, residuals)
        return screen_terms(self.dataset.bins, signals, columns).scores.max(axis=1)

    @cached_property
    def unsmoothed_fraction(self) -> float:
        """The fraction of the regression's RSS that the smoothers leave."""
        if not self.smoothers:
            return 1.0
        unsmoothed = self.regression.standardized_residuals
        return float(np.sum(self.residuals**2) / (np.sum(unsmoothed**2) + 1e-300))

    @cached_property
    def explained_fraction(self) -> float:
        """An estimate of the fraction of the variance of y that is explained."""
        dataset, regression = self.dataset, self.regression
        reduction = dataset.reduction
        response = dataset.response if reduction is None else reduction.restored_response
        noise = dataset.compute_variance(response - self.fitted_values)
        noise *= (dataset.table.row_count - 1) / regression.residual_dof
        noise *= self.unsmoothed_fraction
        return max(1 - float(noise / (dataset.compute_variance(response) + 1e-300)), 0)

    def estimate_fraction_without(self, terms: Sequence[Term]) -> float:
        """Return about the `explained_fraction` of this model without `terms`, by algebra alone."""
        regression = self.regression
        indices = [regression.terms.index(term) for term in terms if term in regression.terms]
        rss = float(np.vdot(regression.residuals, regression.residuals)) + 1e-300
        increase = regression.compute_partial_sum_of_squares(indices) / rss
        increase *= self.dataset.noise_fraction
        return max(1 - (1 - self.explained_fraction) * (1 + increase), 0)

    @cached_property
    def factor_gains(self) -> dict[int, float]:
        """For each factor, the log likelihood that would be lost with all its terms."""
        regression, gains = self.regression, {}
        noise = 2 * (regression.noise_variance + regression.variance_floor) + 1e-300
        for factor in self.factors:
            indices = self.get_term_indices(factor)
            gains[factor] = regression.compute_partial_sum_of_squares(indices) / noise
        return gains

    def get_term_indices(self, factor: int) -> list[int]:
        """Return the indices of the regression's terms that use `factor`, in increasing order."""
        by_column = self.regression.term_indices_by_column
        columns = self.dataset.table.features.factor_columns[factor]
        return sorted({index for column in columns for index in by_column.get(column, ())})

    def list_strongest_terms(self, factor: int) -> list[Term]:
        """Return the terms that use `factor`, by decreasing partial sum of squares."""
        sums_of_squares = self.regression.partial_sums_of_squares
        indices = sorted(self.get_term_indices(factor), key=sums_of_squares.item, reverse=True)
        return [self.regression.terms[index] for index in indices]

    def get_new_factors(self, columns: Sequence[int]) -> tuple[int, ...]:
        """Return the factors of `columns` that are not yet in the model."""
        return tuple([f for f in self.dataset.get_factors(columns) if f not in self.factors])

    def select_terms(self, tolerance: float = FINAL_TOLERANCE) -> Self:
        """Select terms stepwise in all the factors, to `tolerance` as a fraction of the RSS."""
        regression = select_terms_stepwise(self.regression, self.columns, tolerance)
        if regression is self.regression:
            return self
        return replace(self, regression=regression).refit()

    def refit(self) -> Self:
        """Estimate the whitener again, and replace the response of outliers by fitted values."""
        dataset, regression = self.dataset, self.regression
        response, residuals = dataset.response, dataset.response - self.fitted_values
        outliers = find_outlier_rows(regression.whitener.apply_sqrt_weights(residuals), response)
        if len(outliers):
            response, median = response.copy(), np.median(residuals, axis=1, keepdims=True)
            response[:, outliers] -= residuals[:, outliers] - median
            residuals[:, outliers] = median
        if regression.whitener.models_correlation:
            whitener = dataset.fit_whitener(regression, response)
        elif dataset.linearization is None or regression.whitener.subjects is not None:
            whitener = fit_to_residuals(regression.whitener, dataset.table, residuals)
        else:
            whitener = regression.whitener  # Its weights already allow for replicates.
        if whitener is not regression.whitener:
            regression = BasisRegression.fit_terms(
                dataset.bins, whitener, response, regression.terms[1:]
            )
        elif response is not regression.response:
            regression = regression.replace_response(whitener.whiten(response))
        return self if regression is self.regression else replace(self, regression=regression)
