"""Total and first-order Sobol' indices, and a ranking, from the scores of subsets."""

from collections.abc import Sequence

import numpy as np

from first_py._data.subsets import Subset
from first_py._sobol.elimination import order_by_elimination
from first_py._sobol.estimates import Estimates
from first_py._sobol.explained_variance import ExplainedVariances, shift_to_nonnegative


def compute_total_indices(
    variances: ExplainedVariances, complements: Sequence[Subset]
) -> Estimates:
    """Return the fraction of the signal variance that each of `complements` does not explain.

    The complement of a factor is the subset that represents all the other factors.
    """
    scores = variances.scorer.score_subsets(complements)
    return variances.normalize_totals(shift_to_nonnegative(scores - variances.noise_totals))


def compute_first_order_indices(variances: ExplainedVariances, factors: Sequence[int]) -> Estimates:
    """Return the fraction of the signal variance that each of `factors` explains alone."""
    scores = variances.scorer.score_extensions((), factors)
    explained_totals = shift_to_nonnegative(variances.scorer.variance - scores)
    return variances.normalize_totals(explained_totals, lost_totals=scores - variances.noise_totals)


def rank_by_elimination(variances: ExplainedVariances, factors: Sequence[int]) -> list[int]:
    """Return `factors` in decreasing order of importance.

    Those in ``variances.full_set`` come first, ranked by backward elimination. The others follow in
    order of their first-order indices.
    """
    removed = order_by_elimination(variances.scorer, variances.full_set)
    unselected = sorted(set(factors) - set(variances.full_set))
    order = np.argsort(variances.scorer.score_extensions((), unselected).sum(axis=1), kind="stable")
    return [*reversed(removed), *(unselected[index] for index in order)]
