"""The choice of further runs, by greedy reduction of the surrogate's integrated variance."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from first_py._sobol.surrogate.marginals import Marginal
from first_py._sobol.surrogate.quadrature import PointSampler

# Runs are chosen in batches of at most this size, each from its own candidates.
_BATCH_SIZE = 256
_CANDIDATE_COUNT = 2048
# The posterior correlation of two points is modeled as a Gaussian kernel whose value is 1/e at this
# multiple of the spacing of the runs.
_CORRELATION_SPACINGS = 1.0
# Every point has at least this fraction of the mean variance, since the surrogate may have missed a
# feature altogether. Likewise every column has at least this fraction of the largest importance.
_MIN_RELATIVE_VARIANCE = 0.03
_MIN_RELATIVE_IMPORTANCE = 0.02
_NUGGET = 0.02


def select_next_positions(
    marginals: Sequence[Marginal],
    compute_variances: Callable[[NDArray], NDArray],
    importances: NDArray,
    existing_count: int,
    run_count: int,
    rng: np.random.Generator,
) -> NDArray[np.float64]:
    """Return the positions of `run_count` runs, of shape (columns, runs).

    `compute_variances` maps positions to the variance that each contributes to the indices, which
    is small near the `existing_count` runs. `importances` has shape (columns,).
    """
    sampler = PointSampler(marginals)
    sampler.adapt_to_function(lambda positions: np.sqrt(compute_variances(positions)), rng)
    scales = (importances / importances.max() + _MIN_RELATIVE_IMPORTANCE) ** 0.25
    batches = []
    for start in range(0, run_count, _BATCH_SIZE):
        points = sampler.draw_points(_CANDIDATE_COUNT, rng)
        variances, weights = compute_variances(points.positions), points.compute_weights()
        variances = variances / (np.average(variances, weights=weights) + 1e-300)
        stds = np.sqrt(variances + _MIN_RELATIVE_VARIANCE)
        coordinates = np.array(
            [
                scale * _standardize(marginal.compute_scores()[np.rint(positions).astype(np.intp)])
                for marginal, positions, scale in zip(
                    marginals, points.positions, scales, strict=True
                )
            ]
        ).T
        count = min(run_count - start, _BATCH_SIZE)
        covariance = _compute_correlations(coordinates, existing_count + count)
        covariance *= np.outer(stds, stds * np.sqrt(weights))
        batches.append(points.positions[:, _select_greedily(covariance, weights, count)])
    return np.hstack(batches)


def _standardize(values: NDArray) -> NDArray[np.float64]:
    return (values - values.mean()) / (values.std() + 1e-300)


def _compute_correlations(coordinates: NDArray, run_count: int) -> NDArray[np.float64]:
    """Return the kernel between `coordinates`, for a design of `run_count` runs."""
    norms = np.sum(coordinates**2, axis=1)
    distances = (norms[:, None] + norms - 2 * coordinates @ coordinates.T).clip(0)
    rank = max(len(coordinates) // run_count, 1)
    spacing = np.median(np.partition(distances[:64], rank, axis=1)[:, rank])
    return np.exp(-distances / (_CORRELATION_SPACINGS**2 * spacing + 1e-12))


def _select_greedily(covariance: NDArray, weights: NDArray, count: int) -> list[int]:
    """Return the `count` points that most reduce the sum of variances, under `weights`.

    Each column of `covariance` has been multiplied by the root of its weight.
    """
    roots = np.sqrt(weights)
    variances = covariance.diagonal() / roots
    nuggets, gains = _NUGGET * variances, np.sum(covariance**2, axis=1)
    factors = np.zeros((count, len(weights)))
    selected: list[int] = []
    for step in range(count):
        scores = gains / (variances + nuggets)
        scores[selected] = -np.inf
        selected.append(best := int(scores.argmax()))
        # This is a step of a pivoted Cholesky factorization, which conditions on the new point.
        earlier = factors[:step]
        factor = covariance[best] / roots - earlier[:, best] @ earlier
        factor /= np.sqrt(variances[best] + nuggets[best])
        products = covariance @ (roots * factor) - (earlier @ (weights * factor)) @ earlier
        gains += factor * (factor * (weights @ factor**2) - 2 * products)
        variances = (variances - factor**2).clip(0)
        factors[step] = factor
    return selected
