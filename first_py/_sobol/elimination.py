"""Comparing subsets by the variance fraction that they explain, V(S) / Var y."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from first_py._data.subsets import Subset, make_subset, remove_factor
from first_py._neighbors.scorer import SubsetScorer
from first_py._sobol.conditional_variance import ProjectionScorer

# Variance fractions that differ by less than this are equal up to rounding error.
TIE_TOLERANCE = 1e-11
# A step of elimination scores the removal of so many factors at a time, the likeliest first.
_REMOVAL_BATCH_SIZE = 3


def compute_explained_fractions(scorer: SubsetScorer, scores: NDArray) -> NDArray[np.float64]:
    """Convert `scores` of shape (..., batches) from `scorer` to V(S) / Var y."""
    return np.maximum(1 - scores.sum(axis=-1) / max(scorer.variance.sum(), 1e-300), 0)


def find_first_maximum(fractions: NDArray) -> int:
    """Return the first index at which `fractions` is within `TIE_TOLERANCE` of its maximum."""
    return int(np.argmax(fractions >= fractions.max() - TIE_TOLERANCE))


def find_least_important(
    scorer: SubsetScorer, selected: Iterable[int], removable: Sequence[int]
) -> tuple[int, float]:
    """Return the factor of `removable` that `selected` needs least, and V / Var y without it.

    Of tied factors, the one with the highest index is returned.
    """
    subset, factors = make_subset(selected), sorted(removable, reverse=True)
    scores = scorer.score_subsets(remove_factor(subset, factor) for factor in factors)
    fractions = compute_explained_fractions(scorer, scores)
    index = find_first_maximum(fractions)
    return factors[index], float(fractions[index])


def order_by_elimination(scorer: SubsetScorer, selected: Subset) -> list[int]:
    """Return `selected` in the order in which backward elimination removes them."""
    remaining, removed = selected, []
    measured: dict[int, tuple[float, float]] = {}
    while len(remaining) > 1:
        candidates: Sequence[int] = remaining
        if isinstance(scorer, ProjectionScorer):
            candidates = _shortlist_removals(scorer, remaining, measured)
        removed.append(find_least_important(scorer, remaining, candidates)[0])
        remaining = remove_factor(remaining, removed[-1])
    return [*removed, *remaining]


def _shortlist_removals(
    scorer: ProjectionScorer, remaining: Subset, measured: dict[int, tuple[float, float]]
) -> list[int]:
    """Score the removal of some of `remaining`, until no other is expected to lose less.

    This is lazy greedy selection (Minoux, 1978). `measured` holds each factor's last scored loss
    and the algebraic estimate at that step, which correct its later estimates. It is updated.
    """
    estimates = dict(zip(remaining, scorer.estimate_removal_losses(remaining), strict=True))
    losses = dict.fromkeys(remaining, -np.inf)
    for factor in measured.keys() & losses.keys():
        (loss, old_estimate), estimate = measured[factor], estimates[factor]
        # New terms recover a fraction of a loss, and a smoother adds a constant to it.
        is_recovered = 0 < loss < old_estimate
        losses[factor] = (
            estimate * loss / old_estimate if is_recovered else estimate + loss - old_estimate
        )
    base_score, scored = scorer.score_subset(remaining).sum(), list[int]()
    while min(remaining, key=losses.__getitem__) not in scored:
        unscored = sorted(set(remaining).difference(scored), key=lambda f: (losses[f], f))
        batch = unscored[: _REMOVAL_BATCH_SIZE if measured else None]
        scores = scorer.score_subsets(remove_factor(remaining, factor) for factor in batch)
        for factor, loss in zip(batch, scores.sum(axis=1) - base_score, strict=True):
            losses[factor], measured[factor] = loss, (loss, estimates[factor])
        scored += batch
    return scored
