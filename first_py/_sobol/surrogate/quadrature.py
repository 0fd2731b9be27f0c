"""Quasi-Monte Carlo points under the marginals, with importance sampling of the tails."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.stats import qmc

from first_py._sobol.surrogate.marginals import Marginal

_PILOT_POINT_COUNT = 2048
# Sampling is adapted to a function of at least this kurtosis, whose variance lies in the tails.
_MIN_ADAPTED_KURTOSIS = 6.0
_ADAPTATION_ROUNDS = 2
# A proposal includes this fraction of the marginal, which bounds each column's weight.
_DEFENSIVE_FRACTION = 0.3
# Normal scores are spread by this factor to look for an event that the pilot points missed.
_EXPLORATION_SPREAD = 2.5
# The sample of a proposal's mean and spread is shrunk by this many points of the marginal.
_PRIOR_POINT_COUNT = 4


class WeightedPoints(NamedTuple):
    """`positions` and each one's importance `ratios`, both of shape (columns, points)."""

    positions: NDArray[np.float64]
    ratios: NDArray[np.float64]

    def compute_weights(self) -> NDArray[np.float64]:
        """Return the importance weight of each point."""
        return self.ratios.prod(axis=0)


class PointSampler:
    """Draws points for integrals under `marginals`, initially without importance sampling."""

    def __init__(self, marginals: Sequence[Marginal]) -> None:
        self.marginals = marginals
        self._proposals = [marginal.probabilities for marginal in marginals]

    def transform_points(self, quantiles: NDArray) -> WeightedPoints:
        """Map `quantiles`, of shape (columns, points), from the unit cube."""
        positions, ratios = np.empty((2, *quantiles.shape))
        for column, marginal in enumerate(self.marginals):
            proposal = self._proposals[column]
            positions[column] = marginal.invert_cdf(quantiles[column], proposal)
            ratios[column] = (marginal.probabilities / proposal)[
                _round_positions(positions[column])
            ]
        return WeightedPoints(positions, ratios)

    def draw_points(self, count: int, rng: np.random.Generator) -> WeightedPoints:
        """Return `count` points, a power of 2, of a scrambled Sobol' sequence."""
        return self.transform_points(qmc.Sobol(len(self.marginals), rng=rng).random(count).T)

    def adapt_to_function(
        self, evaluate: Callable[[NDArray], NDArray], rng: np.random.Generator
    ) -> None:
        """Shift the sampling toward where the variance of ``evaluate(positions)`` lies."""
        for round_index in range(_ADAPTATION_ROUNDS + 1):
            points = self.draw_points(_PILOT_POINT_COUNT, rng)
            values, weights = evaluate(points.positions), points.compute_weights()
            if np.ptp(values) == 0:
                self._set_proposals([(0, _EXPLORATION_SPREAD)] * len(self.marginals))
                continue
            squares = ((values - np.average(values, weights=weights)) / np.ptp(values)) ** 2
            masses = weights * squares / (weights @ squares)
            kurtosis = masses @ squares / np.average(squares, weights=weights)
            if round_index == 0 and kurtosis < _MIN_ADAPTED_KURTOSIS:
                return
            shrinkage = 1 / (1 + _PRIOR_POINT_COUNT * masses @ masses)
            moments = []
            for marginal, positions in zip(self.marginals, points.positions, strict=True):
                scores = marginal.compute_scores()[_round_positions(positions)]
                mean = shrinkage * masses @ scores
                moments.append((mean, max(masses @ (scores - mean) ** 2, 1) ** 0.5))
            self._set_proposals(moments)

    def _set_proposals(self, moments: Sequence[tuple[float, float]]) -> None:
        """Give the normal scores of each column the mean and the spread in `moments`."""
        for column, (marginal, (mean, spread)) in enumerate(
            zip(self.marginals, moments, strict=True)
        ):
            scores, probabilities = marginal.compute_scores(), marginal.probabilities
            tilted = probabilities * np.exp((scores**2 - ((scores - mean) / spread) ** 2) / 2)
            tilted *= (1 - _DEFENSIVE_FRACTION) / tilted.sum()
            self._proposals[column] = tilted + _DEFENSIVE_FRACTION * probabilities


def _round_positions(positions: NDArray) -> NDArray[np.intp]:
    return np.rint(positions).astype(np.intp)
