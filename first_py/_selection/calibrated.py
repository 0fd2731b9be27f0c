"""The default method's selection loop: add factors at a lenient level, and remove them at alpha."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from math import inf

from first_py._data.subsets import Subset, make_subset
from first_py._inference.model_updates import add_hypotheses, add_neighbor_smoothers
from first_py._inference.projections import drop_factor
from first_py._inference.selection_model import SelectionModel
from first_py._model.hyperparameters import (
    FINAL_TOLERANCE,
    FORWARD_TOLERANCE,
    INTERACTION_REPEAT_FRACTION,
    MIN_GAIN_TO_REFIT,
)
from first_py._selection.config import SearchConfig
from first_py._selection.criterion import Decision, SelectionCriterion
from first_py._selection.history import NO_CANDIDATES, Action, CandidateScores, SearchHistory


class CalibratedSearch:
    """Forward-backward selection with early dropping, on one sample.

    Attributes
    ----------
    model
        The current fit. Its `factors` are the selection, in order of entry.
    criterion
        The tests, and their latest p-values.
    """

    def __init__(self, model: SelectionModel, config: SearchConfig, history: SearchHistory) -> None:
        self.model = model
        self.criterion = SelectionCriterion(config.alpha, model.dataset.table.row_count)
        self._config, self._history = config, history
        self._smoothed_selections: list[set[int]] = []  # those already searched for smoothers
        self._noise_at_interaction_search = inf
        self._selection_at_removal: dict[int, set[int]] = {}

    def run_forward(self, *, with_interactions: bool = True) -> None:
        """Add all factors that pass `alpha_to_enter`, alone or `with_interactions`."""
        if included := [f for f in self._config.included_factors if f not in self.model.factors]:
            self._add_factors([Decision(tuple(included), True, "forced in")])
        while True:
            for _ in range(self._config.n_forward):
                if not self._run_forward_pass():
                    break
            if not (with_interactions and self._search_interactions(self.criterion.alpha_to_enter)):
                return

    def run_backward(self) -> None:
        """Remove the factors that fail at alpha, and add any that their removal reveals."""
        # A factor can be added, removed and added again, so the loop ends when a selection recurs.
        visited = set()
        kept = self.eliminate_factors()
        while self._search_interactions(self._config.alpha):
            selection, kept = frozenset(self.model.factors), self.eliminate_factors()
            if selection in visited:
                break
            visited.add(selection)
        for decision in kept:
            self._record_step("keep", decision)

    def compute_log_p_values(self) -> dict[int, float]:
        """Return the adjusted log p-value of each factor, given the other selected ones."""
        model, removed = self.model, self._selection_at_removal
        self.criterion.run_drop_one_tests(model, self._config.included_factors)
        current = {factor for factor in removed if removed[factor] == set(model.factors)}
        self.criterion.retest_unselected(model, current)
        return self.criterion.log_p_values

    def _run_forward_pass(self) -> bool:
        """Add accepted candidates with early dropping, and return whether any was added."""
        candidates, initial_size = self._list_candidates(), len(self.model.factors)
        while candidates and self._config.allows_size(len(self.model.factors) + 1):
            decisions, scores = self.criterion.test_candidates(self.model, candidates)
            if not decisions[0].is_accepted:
                self._record_step("stop", decisions[0], scores)
                break
            # A factor that is only on trial is too weak for further terms to matter yet.
            is_on_trial = not _filter_accepted(decisions, self._config.alpha)
            self._add_factors(decisions, scores, None if is_on_trial else FORWARD_TOLERANCE)
            unavailable = {*self.model.factors, *scores.dropped}
            candidates = [factor for factor in candidates if factor not in unavailable]
        if len(self.model.factors) == initial_size:
            return False
        self.model = self.model.select_terms()
        return True

    def _search_interactions(self, level: float) -> bool:
        """Add kNN smoothers, then any candidates that pass at `level`; return whether any did.

        The search for interactions is expensive. It is repeated only after a success, or once the
        noise has fallen by `INTERACTION_REPEAT_FRACTION`.
        """
        selected = set(self.model.factors)
        if not any(selection >= selected for selection in self._smoothed_selections):
            self._smoothed_selections.append(selected)
            self.model = add_neighbor_smoothers(self.model)
        # A factor removed from exactly this selection has had a stronger test than a forward one.
        removed = self._selection_at_removal
        candidates = [f for f in self._list_candidates() if removed.get(f) != selected]
        decisions = self.criterion.test_candidates(self.model, candidates)[0] if candidates else []
        noise = 1 - self.model.explained_fraction
        has_less_noise = (
            noise < (1 - INTERACTION_REPEAT_FRACTION) * self._noise_at_interaction_search
        )
        if has_less_noise and not _filter_accepted(decisions, level):
            decisions = self.criterion.test_interactions(self.model, candidates)
            is_significant = _filter_accepted(decisions, self._config.alpha)
            self._noise_at_interaction_search = inf if is_significant else noise
        return self._add_factors(_filter_accepted(decisions, level))

    def eliminate_factors(self) -> list[Decision]:
        """Remove the weakest factor until all pass, and return the decisions on the rest."""
        included = self._config.included_factors
        while removable := [factor for factor in self.model.factors if factor not in included]:
            decisions = self.criterion.test_selected(self.model, removable)
            if decisions[0].is_accepted:
                return decisions
            self._remove_factor(decisions[0].factors[0])
            self._record_step("remove", decisions[0])
        return []

    def _add_factors(
        self,
        decisions: Sequence[Decision],
        scores: CandidateScores = NO_CANDIDATES,
        tolerance: float | None = FINAL_TOLERANCE,
    ) -> bool:
        """Apply the `decisions` that fit within `max_factors`, and return whether any did.

        Terms are then selected to `tolerance`, unless that is None.
        """
        applicable, size = [], len(self.model.factors)
        for decision in decisions:
            if self._config.allows_size(size + len(decision.factors)):
                applicable.append(decision)
                size += len(decision.factors)
        if not applicable:
            return False
        factors = [factor for decision in applicable for factor in decision.factors]
        hypotheses = [d.hypothesis for d in applicable if d.hypothesis is not None]
        self.model = replace(self.model, factors=(*self.model.factors, *factors))
        self.model = add_hypotheses(self.model, hypotheses)
        later_terms = [hypothesis.term for hypothesis in hypotheses[1:]]
        fractions = [
            self.model.estimate_fraction_without(later_terms[index:])
            for index in range(len(applicable) - 1)
        ]
        self.model = self.model.refit()
        if tolerance is not None:
            self.model = self.model.select_terms(tolerance)
        for decision, fraction in zip_longest(applicable, fractions):
            self._record_step("add", decision, scores, fraction)
            scores = NO_CANDIDATES
        return True

    def _remove_factor(self, factor: int) -> None:
        previous = self.model
        self.model = drop_factor(previous, factor, min_gain=MIN_GAIN_TO_REFIT)
        if self.model.regression is not previous.regression:
            self.model = self.model.refit()
        if self.model.smoothers != previous.smoothers:
            self._smoothed_selections.clear()  # so that smoothers are proposed again
        self._selection_at_removal[factor] = self.criterion.discard_test(factor)

    def _list_candidates(self) -> list[int]:
        return self._config.list_candidates(self.model.dataset.table.features, self.model.factors)

    def _record_step(
        self,
        action: Action,
        decision: Decision,
        scores: CandidateScores = NO_CANDIDATES,
        fraction: float | None = None,
    ) -> None:
        fraction = self.model.explained_fraction if fraction is None else fraction
        self._history.record_step(
            action, decision.factors, decision.reason, fraction, scores, decision.p_value
        )


def reselect_without(model: SelectionModel, config: SearchConfig, factor: int) -> Subset:
    """Select again with `factor` excluded, keeping all the other factors of `model`."""
    base = drop_factor(model, factor)
    config = replace(
        config,
        alpha=config.compute_reselection_level(model.factors),
        max_factors=None,
        included_factors=base.factors,
        excluded_factors=(factor,),
    )
    search = CalibratedSearch(base, config, SearchHistory(model.dataset.table.features.names))
    search.run_forward()
    search.run_backward()
    return make_subset(search.model.factors)


def _filter_accepted(decisions: Sequence[Decision], level: float) -> list[Decision]:
    """Return the accepted `decisions` whose p-value is at most `level`."""
    return [d for d in decisions if d.is_accepted and (d.p_value or 0) <= level]
