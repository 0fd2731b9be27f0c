"""The importance of selected factors, and the redundancy between them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._data.subsets import Subset
from first_py._neighbors.scorer import SubsetScorer
from first_py._sobol.conditional_variance import ProjectionScorer
from first_py._sobol.estimates import Estimates
from first_py._sobol.explained_variance import ExplainedVariances
from first_py._sobol.shapley import compute_shapley_effects


class Importances(NamedTuple):
    """The importance of each of `factors`, and the variances from which they were computed."""

    factors: Subset
    values: NDArray[np.float64]
    std_errors: NDArray[np.float64]
    variances: ExplainedVariances


def compute_importances(
    scorer: SubsetScorer, selected: Subset, seed: int, *, use_shapley: bool
) -> Importances:
    """Return the total Sobol' index, or Shapley effect, of each factor within `selected`."""
    variances = ExplainedVariances(scorer, selected, noise=True)
    if use_shapley and selected:
        rng = np.random.default_rng(seed)
        values, std_errors = compute_shapley_effects(variances, selected, rng)
        return Importances(selected, values, std_errors, variances)
    values, std_errors = compute_lost_fractions(variances, [(factor,) for factor in selected])
    return Importances(selected, values, std_errors, variances)


def compute_lost_fractions(variances: ExplainedVariances, subsets: Sequence[Subset]) -> Estimates:
    """Return the fraction of the signal of `variances` that is lost without each of `subsets`."""
    selected = variances.full_set
    complements = [tuple(f for f in selected if f not in subset) for subset in subsets]
    scores = variances.scorer.score_subsets([selected, *complements])
    values, std_errors = variances.normalize_totals(scores[1:] - scores[0])
    # The published estimator can exceed 1, and keeps its numbers.
    limit = 1 if isinstance(variances.scorer, ProjectionScorer) else None
    return Estimates(values.clip(0, limit), std_errors)
