"""The default method's estimate of T(S) = E[Var(y | S)] for a subset S of factors.

T(S) is the noise variance plus the variance that the fit loses when it is projected onto S.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import batched, chain, filterfalse
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from first_py._data import Table
from first_py._data.subsets import Subset, add_factor
from first_py._inference.design import get_design
from first_py._inference.model_tasks import estimate_task_seconds, map_model_tasks
from first_py._inference.projections import compute_projection_loss
from first_py._inference.selection_model import ProjectionLoss, SelectionModel
from first_py._model.autocorrelation import estimate_autocorrelation_time
from first_py._model.hyperparameters import DETECTABLE_CHI_SQUARE, MAX_SMOOTHER_FACTORS
from first_py._neighbors.sample import BATCH_COUNT, make_scoring_sample
from first_py._neighbors.scorer import SubsetScorer
from first_py._neighbors.standard_errors import compute_standard_error
from first_py._neighbors.subsampling import draw_outer_weights
from first_py._sobol.level_effects import add_level_effects
from first_py._sobol.term_pool import BatchGrams, TermPool, find_proxy_terms, list_reference_subsets
from first_py.options import Options

# Less work than this does not repay sending the model to other processes.
_MIN_REMOTE_SECONDS = 0.1
# A `TermPool` projects on a subset in this fraction of the time of one projection.
_POOLED_COST_FRACTION = 0.1
# It projects on so many at once, within a limit on the values of their losses.
_MAX_POOLED_BATCH_SIZE, _MAX_POOLED_VALUES = 64, 1 << 22
# Building one costs as much as scoring all the subsets of this many players.
_MAX_UNPOOLED_PLAYERS = 5
# A batch of a time series spans this many autocorrelation times, so that batches are nearly
# independent. A standard error needs a minimum number of batches regardless.
_AUTOCORRELATION_TIMES_PER_BATCH = 4
_MIN_BATCH_COUNT = 4


def build_projection_scorer(model: SelectionModel, options: Options, seed: int) -> ProjectionScorer:
    """Return the scorer of `model`, with the outer rows of `options` drawn from `seed`."""
    model = add_level_effects(model.remove_whitening())
    outer_weights = draw_outer_weights(model.dataset.table, options.n_mc, options.twin_mc, seed)
    return ProjectionScorer(model, outer_weights)


class ProjectionScorer(SubsetScorer):
    """Computes T(S) for any subset S, as batch totals, by projecting one fitted model.

    Parameters
    ----------
    model
        The fit in the selected factors.
    outer_weights
        Shape (rows,). The weight of each row in the outer expectation.
    """

    def __init__(self, model: SelectionModel, outer_weights: NDArray) -> None:
        dataset, table, regression = model.dataset, model.dataset.table, model.regression
        self.model = model
        # On correlated rows each term absorbs several rows' worth of the variation between batches.
        absorbed_fraction = len(regression.terms) * (model.serial_effect - 1) / table.row_count
        self.design_effect = get_design(dataset).design_effect * (1 + absorbed_fraction)
        self._residuals = dataset.center_series(dataset.response - model.fitted_values)
        if table.rows.groups is not None and not dataset.has_groups:  # blocks in time or space
            series = np.concatenate([model.fitted_values, self._residuals])
            table = _assign_time_batches(table, series)
        weights = 1.0 if table.rows.replicate_counts is None else table.rows.replicate_counts
        if table.rows.weights is not None:
            weights = weights * table.rows.weights
        self.sample = make_scoring_sample(table, dataset.response[:1].T, outer_weights * weights)
        dof_ratio = table.row_count / regression.residual_dof
        overfit_factor = 1 + (dof_ratio - 1) * regression.design_effect
        self._batch_weights = self.sample.sum_by_batch(1.0)
        self._noise_totals = self.sample.sum_by_batch(
            np.sum(self._residuals**2, axis=0) * overfit_factor
            + (table.target.replicate_variance + table.target.truncated_variance)
        )
        # Each estimated coefficient adds this variance to the fit. It excludes gross outliers,
        # which did not influence the coefficients.
        self._variance_per_term = regression.noise_variance / table.row_count
        self._variance_per_term *= dataset.noise_fraction
        self._pool: TermPool | None = None
        self._batch_grams: BatchGrams | None = None
        self._coalition_scorers: dict[Subset, Self] = {}
        super().__init__(self._score_batch([()])[0])

    def get_coalition_scorer(self, players: Subset) -> Self:
        """Return a scorer that projects by one `TermPool` of `players`, unless they are few."""
        if len(players) <= _MAX_UNPOOLED_PLAYERS:
            return self
        if players not in self._coalition_scorers:
            references = (
                [] if self._is_independent(players) else list_reference_subsets(self.model, players)
            )
            scorer = copy(self)
            scorer._cache, scorer._coalition_scorers = {(): self.variance}, {}
            scorer._pool = TermPool(
                self.model,
                self._run_tasks(find_proxy_terms, self.model, references, len(references)),
            )
            if not self.model.smoothers:  # A smoother needs the loss in each row.
                scorer._batch_grams = scorer._pool.build_batch_grams(self.sample, self._residuals)
            self._coalition_scorers[players] = scorer
        return self._coalition_scorers[players]

    def score_subsets(self, subsets: Iterable[Subset]) -> NDArray[np.float64]:
        """Score `subsets`, which gain nothing from a common base."""
        subsets = list(subsets)
        self._score_uncached(subsets)
        return self._get_cached_scores(subsets)

    def iterate_losses(self, subsets: Iterable[Subset]) -> Iterator[ProjectionLoss]:
        """Yield the part of the fit that its projection on each of `subsets` misses."""
        if self._pool is None:
            return (compute_projection_loss(self.model, subset) for subset in subsets)
        return chain.from_iterable(map(self._pool.iterate_losses, self._split_batches(subsets)))

    def estimate_removal_losses(self, subset: Subset) -> NDArray[np.float64]:
        """Return about the increase in T(`subset`) without each of its factors, by algebra alone.

        That ignores smoothers, and any new terms that could replace the factor.
        """
        model = self.model
        regression = model.regression.restrict_terms(model.dataset.get_columns(subset))
        indices = map(replace(model, regression=regression).get_term_indices, subset)
        squares = np.array(list(map(regression.compute_partial_sum_of_squares, indices)))
        return squares / model.dataset.table.row_count

    def estimate_bias_bound(self, unexplained: NDArray) -> NDArray[np.float64]:
        """Return how much of the scores `unexplained` may be signal that is too weak to detect.

        Heavy tails and dependent rows reduce the effective row count, so that is inferred from
        each score's standard error.
        """
        variance = np.maximum(unexplained.sum(axis=-1), 0)
        std_error = compute_standard_error(unexplained, self.sample.sum_by_batch(1.0))
        max_count = self.model.regression.residual_dof / self.model.serial_effect
        effective_row_count = np.minimum(2 * (variance / (std_error + 1e-150)) ** 2, max_count)
        effective_row_count /= self.model.dataset.noise_fraction
        return variance * DETECTABLE_CHI_SQUARE / (DETECTABLE_CHI_SQUARE + effective_row_count)

    def _compute_scores(self, requests: Sequence[tuple[Subset, Sequence[int]]]) -> None:
        self._score_uncached(
            [add_factor(base, factor) for base, candidates in requests for factor in candidates]
        )

    def _score_uncached(self, subsets: Sequence[Subset]) -> None:
        if uncached := [subset for subset in dict.fromkeys(subsets) if subset not in self._cache]:
            cost = len(uncached) * (1 if self._pool is None else _POOLED_COST_FRACTION)
            batches = self._split_batches(uncached)
            scores = self._run_tasks(ProjectionScorer._score_batch, self, batches, cost)
            self._cache.update(zip(uncached, chain.from_iterable(scores), strict=True))

    def _split_batches(self, subsets: Iterable[Subset]) -> list[tuple[Subset, ...]]:
        """Split `subsets` into the batches that are projected at once."""
        size = min(_MAX_POOLED_VALUES // self._residuals.size, _MAX_POOLED_BATCH_SIZE)
        return list(batched(subsets, 1 if self._pool is None else max(size, 1), strict=False))

    def _run_tasks[T](
        self, function: Callable[[Any, Any], T], shared: Any, tasks: Sequence[Any], cost: float
    ) -> list[T]:
        """Map `function` over `tasks`, which together take as long as `cost` projections."""
        seconds = cost * estimate_task_seconds(self.model)
        return map_model_tasks(
            self.model,
            function,
            tasks,
            shared=shared,
            seconds=seconds,
            holds_gil=seconds < _MIN_REMOTE_SECONDS and self.model.has_independent_columns,
            label="scoring",
            min_remote_seconds=_MIN_REMOTE_SECONDS,
        )

    def _score_batch(self, subsets: Sequence[Subset]) -> list[NDArray[np.float64]]:
        """Return the batch totals of T(S) for each of `subsets`."""
        pool = self._pool
        if pool is not None and not (pool.has_proxy_terms and self.model.has_independent_columns):
            if self._batch_grams is not None:
                solutions = pool.solve_subsets(subsets)
                squares, products = self._batch_grams.sum_losses(solutions.coefficients)
                squares *= (self.sample.table.row_count / solutions.residual_dofs)[:, None]
                return list(
                    map(self._combine_totals, squares, products, solutions.term_counts, strict=True)
                )
            losses = self.iterate_losses(subsets)
        else:
            refitted = self.iterate_losses(filterfalse(self._is_independent, subsets))
            losses = (
                _compute_loss_without_refit(self.model, subset)
                if self._is_independent(subset)
                else next(refitted)
                for subset in subsets
            )
        return list(map(self._score_loss, subsets, losses, strict=True))

    def _is_independent(self, subset: Subset) -> bool:
        """Return whether `subset` can substitute for no other factor, so that nothing is refitted.

        Where rows have values in common, as in a Saltelli design, new terms and smoothers would
        appear to substitute even for independent factors.
        """
        return set(self.model.factors).issuperset(subset) and self.model.has_independent_columns

    def _score_loss(self, subset: Subset, loss: ProjectionLoss) -> NDArray[np.float64]:
        """Return the batch totals of T(`subset`), whose projection has `loss`."""
        lost_fit = self.model.dataset.center_series(loss.values)
        row_scores = np.sum(lost_fit**2, axis=0) * (lost_fit.shape[1] / loss.residual_dof)
        if self.model.smoothers:
            residuals = self._residuals + (0 if self._is_independent(subset) else lost_fit)
            row_scores -= self._compute_smoothed_variances(subset, residuals)
        products = self.sample.sum_by_batch(np.sum(lost_fit * self._residuals, axis=0))
        return self._combine_totals(self.sample.sum_by_batch(row_scores), products, loss.term_count)

    def _combine_totals(
        self, lost_variances: NDArray, products: NDArray, term_count: int
    ) -> NDArray[np.float64]:
        """Return a score from a loss's batch totals: its variance, and its products with the noise.

        `term_count` is the number of lost terms.
        """
        # The centered cross term does not change the score. Its variation between batches adds the
        # estimation error of the coefficients to the standard error.
        cross_term = 2 * self.model.dataset.noise_fraction**0.5 * products
        offset = cross_term.sum() + term_count * self._variance_per_term
        return lost_variances + self._noise_totals + cross_term - offset * self._batch_weights

    def _compute_smoothed_variances(
        self, subset: Subset, residuals: NDArray
    ) -> NDArray[np.float64] | float:
        """Return, by row, the variance of `residuals` that kNN smoothers in `subset` explain.

        A smoother that loses columns gets the unselected factors of `subset` as proxies.
        """
        model, dataset = self.model, self.model.dataset
        proxy_factors = [factor for factor in subset if factor not in model.factors]
        available_columns = set(dataset.get_columns(subset))
        used_column_sets = set()
        variances = 0.0
        for smoother in model.smoothers:
            columns = available_columns.intersection(smoother.columns)
            if len(columns) < len(smoother.columns):
                columns.update(dataset.get_columns(proxy_factors[:MAX_SMOOTHER_FACTORS]))
            if not columns or frozenset(columns) in used_column_sets:
                continue
            used_column_sets.add(frozenset(columns))
            signal, next_residuals = dataset.get_smoother(columns).estimate_signal(
                residuals, dataset.table.rows.weights
            )
            variances = variances + np.sum(residuals * signal, axis=0)
            residuals = next_residuals
        return variances


def _compute_loss_without_refit(model: SelectionModel, subset: Subset) -> ProjectionLoss:
    """Return what the fit of `model` loses with the terms that use factors outside `subset`."""
    lost_fit, retained_count = model.regression.compute_lost_fit(model.dataset.get_columns(subset))
    lost_count = len(model.regression.terms) - retained_count
    return ProjectionLoss(lost_fit, lost_count, max(lost_fit.shape[1] - retained_count, 1))


def _assign_time_batches(table: Table, series: NDArray) -> Table:
    """Return `table` with contiguous groups, long enough for the autocorrelation of `series`."""
    row_count = table.row_count
    effective_row_count = row_count / estimate_autocorrelation_time(series)
    batch_count = effective_row_count / _AUTOCORRELATION_TIMES_PER_BATCH
    batch_count = min(int(np.clip(batch_count, _MIN_BATCH_COUNT, BATCH_COUNT)), row_count)
    batches = np.arange(row_count) * batch_count // row_count
    return table.replace_row_structure(groups=batches.astype(np.int32))
