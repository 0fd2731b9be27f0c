"""Estimators that compute indices from T(S) = E[Var(y | S)], and so allow dependent inputs."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from typing import override

import numpy as np
from numpy.typing import NDArray

from first_py._data.subsets import Subset, make_subset, remove_factor
from first_py._inference.design import DesignDiagnostics
from first_py._inference.forward_tests import run_marginal_tests
from first_py._inference.selection_model import SelectionModel
from first_py._model.hyperparameters import ALPHA_TO_ENTER, DETECTABLE_CHI_SQUARE
from first_py._neighbors.scorer import SubsetScorer
from first_py._neighbors.standard_errors import compute_standard_error
from first_py._sobol.ale import AleEstimator
from first_py._sobol.conditional_variance import ProjectionScorer
from first_py._sobol.estimates import (
    UNINFORMATIVE_STD_ERROR,
    Z_95,
    Estimates,
    IndexKind,
    normalize_by_output,
)
from first_py._sobol.estimators.base import FactorIndices, IndexEstimator, get_effect_columns
from first_py._sobol.explained_variance import ExplainedVariances
from first_py._sobol.indices import (
    compute_first_order_indices,
    compute_total_indices,
    rank_by_elimination,
)
from first_py._sobol.shapley import check_player_count, compute_shapley_effects, draw_shapley_values
from first_py.results import Effect

# The published method has signal at this z score. The margin over Z_95 is needed because batch
# standard errors ignore the correlation between the losses of neighboring rows.
_MIN_SIGNAL_Z_SCORE = 1.5 * Z_95


class SubsetScoreEstimator(IndexEstimator):
    """Computes indices from the scores of `scorer`, where `full_set` explains all the signal."""

    def __init__(self, scorer: SubsetScorer, full_set: Subset, seed: int, noise: bool) -> None:
        self._scorer, self._full_set, self._seed = scorer, full_set, seed
        self._usable_factors = scorer.sample.table.features.usable_factors
        self._has_noise = noise

    @abstractmethod
    def _get_complement(self, factor: int) -> Subset:
        """Return the factors that represent all but `factor`."""

    @abstractmethod
    def _find_players(self) -> Subset:
        """Return the factors that can have a Shapley effect."""

    @cached_property
    def _variances(self) -> ExplainedVariances:
        return ExplainedVariances(self._scorer, self._full_set, noise=self._has_noise)

    @cached_property
    @override
    def explained_fraction(self) -> float:
        # Without the noise estimate, this would be 1 however poor the fit.
        variances = ExplainedVariances(self._scorer, self._full_set, noise=True)
        return variances.compute_explained_fraction()

    @cached_property
    @override
    def noise_fraction(self) -> float:
        # This can exceed 1, since neighbors can differ by more than random rows. A tiny n_mc can
        # draw only rows at the mean of y, in which case all the variance counts as noise.
        variance = self._scorer.variance.sum()
        return self._variances.noise_totals.sum() / variance if variance > 1e-14 else 1.0

    @override
    def estimate_indices(self, kind: IndexKind) -> FactorIndices:
        factors, variances = self._find_factors(kind), self._variances
        if kind == "shapley":
            rng = np.random.default_rng(self._seed)
            estimates = compute_shapley_effects(variances, factors, rng)
        elif kind == "total":
            complements = [self._get_complement(factor) for factor in factors]
            estimates = compute_total_indices(variances, complements)
        else:
            estimates = compute_first_order_indices(variances, factors)
        return FactorIndices(factors, estimates, variances.compute_zero_std_error())

    @override
    def rank_factors(self) -> tuple[list[int], Estimates]:
        variances = self._variances
        order = rank_by_elimination(variances, self._usable_factors)
        prefixes = [make_subset(order[: index + 1]) for index in range(len(self._full_set))]
        return order, variances.normalize_totals(variances.compute_explained_totals(prefixes))

    def _find_factors(self, kind: IndexKind) -> Subset:
        """Return the factors whose index of `kind` can be nonzero."""
        if kind == "shapley":
            check_player_count(self._full_set)  # before the expensive search for other players
            return self._find_players()
        return self._full_set if kind == "total" else self._usable_factors


class PublishedEstimator(SubsetScoreEstimator):
    """The published method's estimator: nearest-neighbor scores, with no selection of factors."""

    def __init__(self, scorer: SubsetScorer, seed: int, noise: bool) -> None:
        super().__init__(scorer, scorer.sample.table.features.usable_factors, seed, noise)

    @cached_property
    @override
    def has_signal(self) -> bool:
        signal_totals = self._variances.signal_totals
        std_error = compute_standard_error(signal_totals, self._scorer.sample.sum_by_batch(1.0))
        return bool(signal_totals.sum() > _MIN_SIGNAL_Z_SCORE * std_error)

    @override
    def estimate_indices(self, kind: IndexKind) -> FactorIndices:
        indices = super().estimate_indices(kind)
        if self.has_signal:
            return indices
        # The denominator of the indices may be 0, so their intervals must be uninformative.
        values, std_errors = indices.estimates
        std_errors = np.maximum(std_errors, np.maximum(abs(values), 1))
        return indices._replace(estimates=Estimates(values, std_errors))

    @override
    def _get_complement(self, factor: int) -> Subset:
        return remove_factor(self._full_set, factor)

    @override
    def _find_players(self) -> Subset:
        return self._full_set


class ProjectionEstimator(SubsetScoreEstimator):
    """The default method's estimator for dependent inputs: `scorer` projects `model` onto subsets.

    `reselect_without` repeats the selection with one factor of `model` excluded.
    """

    independent_inputs = False
    _scorer: ProjectionScorer

    def __init__(
        self,
        model: SelectionModel,
        design: DesignDiagnostics,
        scorer: ProjectionScorer,
        reselect_without: Callable[[int], Subset],
        seed: int,
        noise: bool,
    ) -> None:
        super().__init__(scorer, make_subset(model.factors), seed, noise)
        self._model, self._design = model.remove_whitening(), design
        self._reselect_without = cache(reselect_without)

    @override
    def estimate_output_indices(self, kind: IndexKind) -> Estimates:
        factors = self._find_factors(kind)
        scorer = self._scorer.get_coalition_scorer(factors) if kind == "shapley" else self._scorer
        compute_variances = partial(self._compute_output_variances, scorer)
        signal_variances = compute_variances([self._full_set])[0]
        if kind == "shapley":
            rng = np.random.default_rng(self._seed)
            variances = draw_shapley_values(compute_variances, factors, rng).mean(axis=0)
        elif kind == "total":
            complements = map(self._get_complement, factors)
            variances = (signal_variances - compute_variances(complements)).clip(0)
        else:
            variances = compute_variances((factor,) for factor in factors)
        row_count = self._model.dataset.table.row_count
        values = normalize_by_output(variances, signal_variances, row_count)
        # This is the variance of a ratio of normal variances, with noise in the numerator's fit.
        noise_ratios = ((1 - signal_variances) / np.maximum(signal_variances, 1e-12)).clip(0)[
            :, None
        ]
        spreads = (values * (1 - values)).clip(0) * (1 + noise_ratios)
        biases = noise_ratios * DETECTABLE_CHI_SQUARE / (DETECTABLE_CHI_SQUARE + row_count) / Z_95
        std_errors = np.sqrt(4 * spreads / self._design.effective_row_count + biases**2)
        # The pooled errors reflect heavy tails and dependent rows, which that formula does not.
        std_errors = np.maximum(std_errors, self.estimate_indices(kind).estimates.std_errors)
        return Estimates(values, std_errors.clip(None, UNINFORMATIVE_STD_ERROR))

    @override
    def estimate_effects(self) -> dict[int, Effect]:
        ale_estimator = AleEstimator(self._model, self._design)
        columns = get_effect_columns(self._model)
        return {column: ale_estimator.estimate_effect(column) for column in columns}

    @override
    def _get_complement(self, factor: int) -> Subset:
        return self._reselect_without(factor)

    @override
    def _find_players(self) -> Subset:
        """Return the selection, its substitutes, and the factors marginally associated with y."""
        dataset = self._model.dataset
        players = set(self._full_set).union(*map(self._get_complement, self._full_set))
        if candidates := [factor for factor in self._usable_factors if factor not in players]:
            null_model = SelectionModel.create_empty(dataset)
            results, _ = run_marginal_tests(null_model, candidates, ALPHA_TO_ENTER, exhaustive=True)
            for log_p_value, hypothesis in results:
                if log_p_value <= np.log(ALPHA_TO_ENTER):
                    players.update(dataset.get_factors(hypothesis.columns))
        return make_subset(players)

    def _compute_output_variances(
        self, scorer: ProjectionScorer, subsets: Iterable[Subset]
    ) -> NDArray[np.float64]:
        """Return the variance of the fit projected onto `subsets`; shape (subsets, outputs)."""
        model = scorer.model
        loadings = self._design.source.outputs.map_to_outputs(np.eye(len(model.fitted_values)))
        variances = []
        for loss in scorer.iterate_losses(subsets):
            projection = model.fitted_values - loss.values
            covariance = np.atleast_2d(np.cov(projection, aweights=self._design.weights))
            variances.append(np.sum(covariance @ loadings * loadings, axis=0))
        return np.array(variances)
