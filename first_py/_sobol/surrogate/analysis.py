"""The sensitivity indices of one surface: in closed form if possible, and otherwise by sampling."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple, override

import numpy as np
from numpy.typing import NDArray
lazy from scipy.stats import qmc

from first_py._parallel import check_cancelled
from first_py._sobol.estimates import UNINFORMATIVE_STD_ERROR, Z_95, Estimates, IndexKind
from first_py._sobol.surrogate.dictionary import Dictionary
from first_py._sobol.surrogate.quadrature import PointSampler
from first_py._sobol.surrogate.surface import DRAW_COUNT, Surface
from first_py._sobol.variance_components import compute_set_weights

# Maps positions of shape (columns, points), and a number of draws, to shape (1 + draws, points).
type Response = Callable[[NDArray, int], NDArray]

# The integration error is estimated from the scatter between so many blocks of the points.
_BLOCK_COUNT = 8
# Together they are a finer net, so their mean converges at a rate that depends on the function. The
# rate is estimated from so many smaller blocks, between that of Monte Carlo and that of a net.
_SMALL_BLOCK_COUNT = 128
_CONVERGENCE_RATE_BOUNDS = 0.5, 1.0
# Intervals are normal, but the scatter has 7 degrees of freedom: the ratio of the 97.5% quantiles.
_STUDENT_FACTOR = 1.21
# Draws are evaluated on this fraction of the points, since only their spread matters.
_POINTS_PER_DRAW_POINT = 8
# The uncertainty of an estimated marginal is that of the probabilities between these normal scores.
_BIN_EDGES = np.linspace(-2.8, 2.8, 15)
# Even in a stratified design, the number of rows in an interval has this variance.
_STRATIFIED_COUNT_VARIANCE = 0.4


class MarginalSample(NamedTuple):
    """The rows from which marginals are estimated.

    `variance_ratio` is from `DesignDiagnostics.estimate_margin_variance`.
    """

    row_count: int
    variance_ratio: float


class Replicated(NamedTuple):
    """A quantity's `values`, with errors of shape (replicates, ...) from two sources."""

    values: NDArray[np.float64]
    posterior_errors: NDArray[np.float64]
    integration_errors: NDArray[np.float64]


class SurfaceAnalysis(ABC):
    """Indices for `factor_masks`, of shape (factors, columns), of a function of `surface`.

    Attributes
    ----------
    variance
        The variance of the function, in any units.
    unresolved_fraction
        The fraction of the signal variance that the function may lack.
    """

    variance: float
    unresolved_fraction = 0.0

    def __init__(self, surface: Surface, factor_masks: NDArray[np.bool_]) -> None:
        self._factor_masks = factor_masks
        self._inflation_factor = surface.inflation_factor

    @abstractmethod
    def _replicate_indices(self, kind: IndexKind) -> Replicated:
        """Return the index of `kind` of each factor."""

    @abstractmethod
    def _replicate_pairs(self) -> Replicated:
        """Return the second-order indices, in the order of `np.triu_indices`."""

    @abstractmethod
    def _replicate_prefixes(self, order: Sequence[int]) -> Replicated:
        """Return the closed index of each prefix of the factors in `order`."""

    @property
    def zero_std_error(self) -> float:
        """The standard error that `unresolved_fraction` gives every index."""
        if self.variance <= 0:
            return UNINFORMATIVE_STD_ERROR
        return self.unresolved_fraction / Z_95

    def estimate_indices(self, kind: IndexKind) -> Estimates:
        """Return the index of `kind` of each factor."""
        return self._summarize(self._replicate_indices(kind))

    def estimate_pairs(self) -> Estimates:
        """Return the second-order indices, in the order of `np.triu_indices`."""
        return self._summarize(self._replicate_pairs())

    def estimate_prefixes(self, order: Sequence[int]) -> Estimates:
        """Return the closed index of each prefix of the factors in `order`."""
        return self._summarize(self._replicate_prefixes(order))

    def _summarize(self, replicated: Replicated) -> Estimates:
        values, posterior_errors, integration_errors = replicated
        variances = np.mean(posterior_errors**2, axis=0) * self._inflation_factor**2
        variances += np.mean(integration_errors**2, axis=0) + self.zero_std_error**2
        return Estimates(values.clip(0, 1), np.sqrt(variances).clip(None, UNINFORMATIVE_STD_ERROR))


class PolynomialAnalysis(SurfaceAnalysis):
    """The indices of a `surface` that `is_polynomial`: sums of its squared coefficients.

    `extra_errors`, of shape (draws, terms), are added to the draws of the coefficients.
    """

    def __init__(
        self,
        surface: Surface,
        dictionary: Dictionary,
        factor_masks: NDArray[np.bool_],
        extra_errors: NDArray,
    ) -> None:
        super().__init__(surface, factor_masks)
        terms, coefficients, _ = surface.expansions[0]
        has_factor = factor_masks.T[dictionary.columns[terms[1:]]] & (terms[1:, :, None] > 0)
        self._membership = has_factor.any(axis=1)
        squares = (coefficients + np.pad(extra_errors, [(1, 0), (0, 0)]))[:, 1:] ** 2
        self._fractions = squares / (squares.sum(axis=1, keepdims=True) + 1e-300)
        self.variance = float(squares[0].sum())

    def _sum_terms(self, term_weights: NDArray) -> Replicated:
        sums = self._fractions @ term_weights.T
        return Replicated(sums[0], sums[1:] - sums[0], np.zeros((1, len(term_weights))))

    @override
    def _replicate_indices(self, kind: IndexKind) -> Replicated:
        return self._sum_terms(compute_set_weights(self._membership, kind))

    @override
    def _replicate_pairs(self) -> Replicated:
        first, second = np.triu_indices(len(self._factor_masks), 1)
        members = self._membership.T & (self._membership.sum(axis=1) == 2)
        return self._sum_terms(members[first] & members[second])

    @override
    def _replicate_prefixes(self, order: Sequence[int]) -> Replicated:
        last_ranks = np.max(self._membership * np.argsort(order), axis=1)
        return self._sum_terms(last_ranks <= np.arange(len(order))[:, None])


class _PickFreezeSample:
    """Two sets of points A and B, and the changes in a function as they exchange columns.

    `evaluate` maps positions to shape (replicates, points). `positions` has shape (2, columns,
    points). `ratios`, whose products are the weights, has (2, columns, replicates or 1, points).
    Each method returns means over the points, with the replicates on the first axis.
    """

    def __init__(
        self,
        evaluate: Callable[[NDArray], NDArray],
        positions: NDArray,
        ratios: NDArray,
        factor_masks: NDArray[np.bool_],
    ) -> None:
        self._evaluate, self._positions, self._ratios = evaluate, positions, ratios
        self._factor_masks = factor_masks
        self._weights = ratios.prod(axis=1)
        self._responses = np.array([evaluate(side) for side in positions])

    def split_replicates(self, count: int) -> _PickFreezeSample:
        """Return the points as `count` replicates, for moments and the factors' total variances."""
        split = copy(self)
        split._ratios, split._weights, split._responses, split._forward_changes = (
            array.reshape(*array.shape[:-2], count, -1)
            for array in (self._ratios, self._weights, self._responses, self._forward_changes)
        )
        return split

    def compute_moments(self, center: float) -> tuple[NDArray, NDArray]:
        """Return the mean of the function less `center`, and its mean square."""
        deviations = self._responses - center
        first, second = (np.sum(self._weights * deviations**k, axis=(0, 2)) for k in (1, 2))
        return first / self._weights.sum(axis=(0, 2)), second / self._weights.sum(axis=(0, 2))

    def compute_total_variances(self, masks: NDArray[np.bool_] | None = None) -> NDArray:
        """Return Jansen's estimate of the total effect of each of `masks`, or of each factor."""
        changes = self._forward_changes if masks is None else self._compute_changes(0, masks)
        variances = []
        for mask, change in zip(
            self._factor_masks if masks is None else masks, changes, strict=True
        ):
            weights = self._weights[0] * self._ratios[1, mask].prod(axis=0)
            variances.append(np.sum(weights * change**2, axis=1) / (2 * weights.sum(axis=1)))
        return np.array(variances).T

    @cached_property
    def low_order_variances(self) -> NDArray[np.float64]:
        """Shape (replicates, factors, factors): second-order variances, with first-order between.

        The change in A from factor j and that in B from factor k have the covariance V_jk, or
        -2 V_j if j is k. So the estimate is exactly 0 for a factor that has no effect.
        """
        weights = self._weights.prod(axis=0)
        forward = self._forward_changes * (weights / weights.sum(axis=1, keepdims=True))
        backward = self._compute_changes(1, self._factor_masks)
        products = forward.transpose(1, 0, 2) @ backward.transpose(1, 2, 0)
        return (products + products.mT) / 2 * (1 - 1.5 * np.eye(len(forward)))

    @cached_property
    def _forward_changes(self) -> NDArray[np.float64]:
        return self._compute_changes(0, self._factor_masks)

    def _compute_changes(self, side: int, masks: NDArray[np.bool_]) -> NDArray[np.float64]:
        changes = np.empty((len(masks), *self._responses[side].shape))
        for change, mask in zip(changes, masks, strict=True):
            check_cancelled()
            hybrid = np.where(mask[:, None], self._positions[1 - side], self._positions[side])
            np.subtract(self._evaluate(hybrid), self._responses[side], out=change)
        return changes


class SampledAnalysis(SurfaceAnalysis):
    """The indices of any `response` of `surface`, by pick-freeze estimates on `point_count` points.

    An estimated marginal of `sampler` has the uncertainty of `marginal_sample`. Columns get the
    dimensions of a Sobol' sequence in the order of `importances`, as the first are the most even.
    """

    def __init__(
        self,
        surface: Surface,
        response: Response,
        sampler: PointSampler,
        factor_masks: NDArray[np.bool_],
        *,
        importances: NDArray,
        point_count: int,
        marginal_sample: MarginalSample,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(surface, factor_masks)
        self._has_boundary = surface.has_boundary
        sampler.adapt_to_function(lambda positions: response(positions, 0)[0], rng)
        quantiles = qmc.Sobol(2 * len(sampler.marginals), rng=rng).random(point_count).T
        ranks = np.argsort(np.argsort(-importances, kind="stable"))
        sides = (sampler.transform_points(quantiles[2 * ranks + side]) for side in range(2))
        positions, ratios = map(np.array, zip(*sides, strict=True))
        self._blocks = _PickFreezeSample(
            lambda points: response(points, 0).reshape(_BLOCK_COUNT, -1),
            positions,
            ratios.reshape(*ratios.shape[:2], _BLOCK_COUNT, -1),
            factor_masks,
        )
        leading = slice(point_count // _POINTS_PER_DRAW_POINT)
        positions, ratios = positions[..., leading], ratios[:, :, None, leading]
        if not all(marginal.is_stated for marginal in sampler.marginals):
            ratios = ratios * _perturb_marginals(sampler, positions, marginal_sample, rng)
        self._draws = _PickFreezeSample(
            lambda points: response(points, DRAW_COUNT), positions, ratios, factor_masks
        )
        self._center = float(self._blocks.compute_moments(0)[0].mean())
        self._block_moments = self._blocks.compute_moments(self._center)
        self._draw_moments = self._draws.compute_moments(self._center)
        self.variance = float(self._block_moments[1].mean())

    def estimate_mean(self) -> tuple[float, float]:
        """Return the mean of the response, and its standard error."""
        block_means, draw_means = self._block_moments[0], self._draw_moments[0]
        variance = np.mean((draw_means[1:] - draw_means[0]) ** 2) * self._inflation_factor**2
        variance += block_means.var() / self._block_error_ratio**2
        return self._center, float(np.sqrt(variance))

    @cached_property
    def _block_error_ratio(self) -> float:
        """The standard deviation between blocks, over the integration error of their mean."""
        spreads = []
        for sample in self._blocks, self._blocks.split_replicates(_SMALL_BLOCK_COUNT):
            totals = sample.compute_total_variances()
            errors = _compute_ratio_errors(totals, sample.compute_moments(self._center)[1])
            spreads.append(np.sqrt(np.sum(errors**2) / (len(errors) - 1)) + 1e-150)
        rate = np.log(spreads[1] / spreads[0]) / np.log(_SMALL_BLOCK_COUNT / _BLOCK_COUNT)
        rate = np.clip(rate, *_CONVERGENCE_RATE_BOUNDS)
        return float(_BLOCK_COUNT**rate * np.sqrt(1 - 1 / _BLOCK_COUNT) / _STUDENT_FACTOR)

    def _replicate(
        self,
        compute_variances: Callable[[_PickFreezeSample], NDArray],
        combine: Callable[[NDArray], NDArray] = np.asarray,
    ) -> Replicated:
        """Apply `combine` to each replicate of `compute_variances`, as variance fractions."""
        blocks, draws = compute_variances(self._blocks), compute_variances(self._draws)
        draw_variances = self._draw_moments[1] - self._draw_moments[0] ** 2
        fractions = blocks.mean(axis=0) / (self.variance + 1e-300)
        block_errors = _compute_ratio_errors(blocks, self._block_moments[1])
        block_errors /= self._block_error_ratio
        draws = (draws.T / np.maximum(draw_variances, 1e-300)).T
        # The mean of an uncertain boundary is smoother than the true one, and draws are rougher.
        center = (draws[0] + draws[1:].mean(axis=0)) / 2 if self._has_boundary else draws[0]
        fractions = fractions + center - draws[0]
        values = combine(fractions)
        posterior_errors = np.array(list(map(combine, draws[1:]))) - combine(center)
        integration_errors = np.array(list(map(combine, fractions + block_errors))) - values
        return Replicated(values, posterior_errors, integration_errors)

    def _replicate_decomposition(self, select: Callable[[_Decomposition], NDArray]) -> Replicated:
        def stack_variances(sample: _PickFreezeSample) -> NDArray:
            totals = sample.compute_total_variances()[:, None]
            return np.concatenate([totals, sample.low_order_variances], axis=1)

        return self._replicate(stack_variances, lambda rows: select(_decompose(rows[0], rows[1:])))

    @override
    def _replicate_indices(self, kind: IndexKind) -> Replicated:
        if kind == "total":
            return self._replicate(_PickFreezeSample.compute_total_variances)
        replicated = self._replicate_decomposition(lambda indices: getattr(indices, kind))
        if kind == "first_order":
            return replicated
        bounds = self._replicate_decomposition(lambda indices: indices.shapley_bias_bound).values
        errors = np.hypot(replicated.integration_errors, bounds / Z_95)
        return replicated._replace(integration_errors=errors)

    @override
    def _replicate_pairs(self) -> Replicated:
        upper = np.triu_indices(len(self._factor_masks), 1)
        return self._replicate_decomposition(lambda indices: indices.second_order[upper])

    @override
    def _replicate_prefixes(self, order: Sequence[int]) -> Replicated:
        complements = ~np.logical_or.accumulate(self._factor_masks[list(order)])
        return self._replicate(
            lambda sample: sample.compute_total_variances(complements), lambda lost: 1 - lost
        )


def _compute_ratio_errors(numerators: NDArray, denominators: NDArray) -> NDArray[np.float64]:
    """Return each block's error in the ratio of the means of `numerators` and `denominators`.

    The ratio is linearized, since a block may have none of a rare event.
    """
    denominator = denominators.mean() + 1e-300
    ratios = numerators.mean(axis=0) / denominator
    return (numerators - np.multiply.outer(denominators, ratios)) / denominator


class _Decomposition(NamedTuple):
    first_order: NDArray[np.float64]
    second_order: NDArray[np.float64]
    shapley: NDArray[np.float64]
    shapley_bias_bound: NDArray[np.float64]


def _decompose(totals: NDArray, low_order: NDArray) -> _Decomposition:
    """Return indices that satisfy the ANOVA inequalities, from sampled `totals` and `low_order`.

    Shapley effects treat all sets of three or more factors as having their mean size. The bias
    bound is what a factor would gain if its own sets had only three.
    """
    totals = totals.clip(0, 1)
    first_order = low_order.diagonal().clip(0, totals)
    first_order /= max(first_order.sum(), 1)
    pairs = low_order.clip(0) * (1 - np.eye(len(totals)))
    limits = np.minimum((totals - first_order) / (pairs.sum(axis=1) + 1e-300), 1)
    pairs *= np.minimum.outer(limits, limits)
    remainders = (totals - first_order - pairs.sum(axis=1)).clip(0)
    shapley = first_order + pairs.sum(axis=1) / 2
    share = np.clip((1 - shapley.sum()) / (remainders.sum() + 1e-300), 0, 1)
    shapley += remainders * share
    bias_bound = remainders * max(1 / 3 - share, 0)
    return _Decomposition(first_order, pairs, shapley / max(shapley.sum(), 1e-300), bias_bound)


def _perturb_marginals(
    sampler: PointSampler, positions: NDArray, sample: MarginalSample, rng: np.random.Generator
) -> NDArray[np.float32]:
    """Return Bayesian bootstrap weights of shape (2, columns, 1 + draws, points) at `positions`."""
    ratios = np.ones((*positions.shape[:2], 1 + DRAW_COUNT, positions.shape[2]), np.float32)
    for column, marginal in enumerate(sampler.marginals):
        if marginal.is_stated:
            continue
        bin_indices = np.searchsorted(_BIN_EDGES, marginal.compute_scores())
        counts = np.maximum(np.bincount(bin_indices, marginal.probabilities) * sample.row_count, 1)
        variances = sample.variance_ratio / counts + _STRATIFIED_COUNT_VARIANCE / counts**2
        weights = rng.gamma(1 / variances, variances, (DRAW_COUNT, len(counts)))
        point_bins = bin_indices[np.rint(positions[:, column]).astype(np.intp)]
        ratios[:, column, 1:] = weights[:, point_bins].transpose(1, 0, 2)
    return ratios
