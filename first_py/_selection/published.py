"""The selection loop of Huang and Joseph (2025): a factor is kept if it raises V(S) at all.

It is forward-backward selection with early dropping (Borboudakis and Tsamardinos, 2019).
"""

from dataclasses import replace
from itertools import compress

from first_py._data.subsets import Subset, make_subset, remove_factor
from first_py._neighbors.scorer import SubsetScorer
from first_py._selection.config import SearchConfig
from first_py._selection.history import CandidateScores, SearchHistory
from first_py._sobol.elimination import (
    TIE_TOLERANCE,
    compute_explained_fractions,
    find_first_maximum,
    find_least_important,
)


def select_factors(
    scorer: SubsetScorer, config: SearchConfig, history: SearchHistory, initial: Subset = ()
) -> Subset:
    """Run up to `config.n_forward` forward runs from `initial`, then backward elimination."""
    selected = initial
    if included := [factor for factor in config.included_factors if factor not in initial]:
        selected = (*selected, *included)
        history.record_step("add", included, "forced in", _score_selection(scorer, selected))
    for _ in range(config.n_forward):
        previous, selected = selected, _run_forward(scorer, config, history, selected)
        if selected == previous:
            break
    return make_subset(_run_backward(scorer, config, history, selected))


def reselect_without(
    scorer: SubsetScorer, config: SearchConfig, selected: Subset, factor: int
) -> Subset:
    """Select again with `factor` excluded, starting from the rest of `selected`."""
    config = replace(config, excluded_factors=(factor,))
    history = SearchHistory(scorer.sample.table.features.names)
    return select_factors(scorer, config, history, remove_factor(selected, factor))


def _run_forward(
    scorer: SubsetScorer, config: SearchConfig, history: SearchHistory, selected: tuple[int, ...]
) -> tuple[int, ...]:
    """Repeatedly add the best candidate to `selected`, and drop those that do not raise V(S)."""
    candidates = config.list_candidates(scorer.sample.table.features, selected)
    while candidates and config.allows_size(len(selected) + 1):
        extension_scores = scorer.score_extensions(make_subset(selected), candidates)
        fractions = compute_explained_fractions(scorer, extension_scores)
        current_fraction = _score_selection(scorer, selected)
        is_improvement = fractions > current_fraction + TIE_TOLERANCE
        best = candidates[find_first_maximum(fractions)]
        scores = CandidateScores(candidates, fractions, list(compress(candidates, ~is_improvement)))
        if not is_improvement.any():
            reason = "no candidate explains more"
            history.record_step("stop", [best], reason, current_fraction, scores)
            break
        selected = (*selected, best)
        new_fraction = _score_selection(scorer, selected)
        history.record_step("add", [best], "explains the most", new_fraction, scores)
        candidates = [factor for factor in compress(candidates, is_improvement) if factor != best]
    return selected


def _run_backward(
    scorer: SubsetScorer, config: SearchConfig, history: SearchHistory, selected: tuple[int, ...]
) -> tuple[int, ...]:
    """Remove the least important factor of `selected` while that does not lower V(S)."""
    while removable := [factor for factor in selected if factor not in config.included_factors]:
        weakest, remaining_fraction = find_least_important(scorer, selected, removable)
        current_fraction = _score_selection(scorer, selected)
        if remaining_fraction < current_fraction - TIE_TOLERANCE:
            reason = "less is explained without any one"
            history.record_step("keep", removable, reason, current_fraction)
            break
        selected = remove_factor(selected, weakest)
        reason = "as much is explained without it"
        history.record_step("remove", [weakest], reason, remaining_fraction)
    return selected


def _score_selection(scorer: SubsetScorer, selected: tuple[int, ...]) -> float:
    """Return V(S) / Var y for the factors in `selected`."""
    return float(compute_explained_fractions(scorer, scorer.score_subset(make_subset(selected))))
