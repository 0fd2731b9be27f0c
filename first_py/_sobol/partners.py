"""Partners: the selected factors that explain much of what another one explains alone."""

import numpy as np
from numpy.typing import NDArray

from first_py._data.subsets import Subset
from first_py._inference.projections import compute_projection_loss
from first_py._neighbors.scorer import SubsetScorer
from first_py._sobol.conditional_variance import ProjectionScorer
from first_py._sobol.elimination import compute_explained_fractions

# A factor that alone explains less than this fraction of what the selection does has no partners:
# its first-order effect is too small to compare with another factor's.
_MIN_RELATIVE_FIRST_ORDER = 0.1
# A pair is not scored if the bound on its gain exceeds this fraction of the first-order effect. The
# margin over 1/2 allows for the sampling error of the bound.
_MAX_RELATIVE_BOUND = 0.75
# So many of the other pairs are scored in all, or one for each factor. The rest keep their bounds.
_MAX_SCORED_PAIR_COUNT = 256


def find_partners(scorer: SubsetScorer, selected: Subset) -> dict[int, list[int]]:
    """Map each of `selected` to the others that explain over half of its first-order effect.

    The most redundant comes first.
    """
    factors, partners = np.array(selected), {factor: list[int]() for factor in selected}
    first_orders = compute_explained_fractions(scorer, scorer.score_extensions((), selected))
    total = compute_explained_fractions(scorer, scorer.score_subset(selected))
    (strong,) = (first_orders > _MIN_RELATIVE_FIRST_ORDER * total).nonzero()
    if len(selected) < 2 or not len(strong):
        return partners
    # gains[i, j] is what factor i adds to factor j.
    gains, scored_count = np.zeros((len(selected),) * 2), len(selected)
    if isinstance(scorer, ProjectionScorer):
        gains = _bound_gains(scorer, selected)
        scored_count = max(_MAX_SCORED_PAIR_COUNT // len(strong), 1)
    np.fill_diagonal(gains, np.inf)
    for index in strong.tolist():
        row, first_order = gains[index], first_orders[index]
        scored = np.argsort(row, kind="stable")[:scored_count]
        scored = scored[row[scored] < _MAX_RELATIVE_BOUND * first_order]
        scores = scorer.score_extensions((selected[index],), factors[scored].tolist())
        row[scored] = compute_explained_fractions(scorer, scores) - first_orders[scored]
        order = np.argsort(row, kind="stable")
        partners[selected[index]] = factors[order[row[order] < first_order / 2]].tolist()
    return partners


def _bound_gains(scorer: ProjectionScorer, selected: Subset) -> NDArray[np.float64]:
    """Return lower bounds on the fraction of Var y that each of `selected` adds to each other.

    They come from a regression on just the two curves E[fit | factor], which is exact if the pair's
    effect is a combination of those.
    """
    model = scorer.model
    sqrt_weights = np.sqrt(scorer.sample.rows.weights)
    curves = np.empty((len(selected), model.fitted_values.size), np.float32)
    for curve, factor in zip(curves, selected, strict=True):
        projection = model.fitted_values - compute_projection_loss(model, (factor,)).values
        curve[:] = (model.dataset.center_series(projection) * sqrt_weights).ravel()
    covariances = (curves @ curves.T).astype(np.float64) / max(scorer.variance.sum(), 1e-300)
    variances = covariances.diagonal()[:, None]
    # The fit's covariance with a curve is that curve's variance. The floor covers float32 rounding.
    residual_variances = variances - covariances**2 / (variances.T + 1e-300)
    return (variances - covariances) ** 2 / (residual_variances.clip(1e-4 * variances) + 1e-300)
