"""Selecting again without each selected factor, which shows the factors that can replace it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import log

import numpy as np
from numpy.typing import NDArray

from first_py._data.blocks import split_into_blocks
from first_py._data.subsets import Subset, make_subset, remove_factor
from first_py._inference.forward_tests import run_interaction_tests
from first_py._inference.hypotheses import Hypothesis, screen_columns
from first_py._inference.hypothesis_tests import run_hypothesis_tests
from first_py._inference.model_updates import add_hypotheses
from first_py._inference.projections import drop_factor
from first_py._inference.selection_model import SelectionModel
from first_py._model.hyperparameters import (
    DETECTABLE_CHI_SQUARE,
    FORWARD_TOLERANCE,
    P_VALUE_TO_SKIP_RETEST,
)
from first_py._model.stepwise import select_terms_stepwise
from first_py._selection.calibrated import reselect_without
from first_py._selection.config import SearchConfig
from first_py._selection.criterion import SelectionCriterion

# Up to this many factors, each gets a whole search.
_MAX_FULL_SEARCH_COUNT = 8
# A screening score is a gain in log likelihood, less at most this for a linear term.
_LINEAR_TERM_COST = 3
# A candidate is tested if it may gain this much, which is about half of what a pass needs.
_MIN_SCREENED_GAIN = 7
# A search for interactions serves one factor for this many rows. A replacement that recovers an
# eighth of a factor's lost fit then has `DETECTABLE_CHI_SQUARE`.
_ROWS_PER_GROUP_MEMBER = 8 * DETECTABLE_CHI_SQUARE
# An interaction that passes at this level in a group is tested for each member.
_GROUP_ALPHA = 0.1


class Reselector:
    """Repeats the selection of `model` with one factor excluded, keeping all the others.

    A whole search for each of many factors would cost far more than the selection did. So their
    replacements are first sought one term at a time, and the search for interactions is shared by a
    group of factors. Only a factor that an interaction can replace gets a whole search.
    """

    def __init__(self, model: SelectionModel, config: SearchConfig) -> None:
        self._model, self._config = model, config
        self._candidates = config.list_candidates(model.dataset.table.features, model.factors)
        self._alpha = config.compute_reselection_level(model.factors)

    def select_without(self, factor: int) -> Subset:
        """Return the selection that excludes `factor`."""
        model = self._model
        if not self._candidates:
            return remove_factor(make_subset(model.factors), factor)
        if len(model.factors) <= _MAX_FULL_SEARCH_COUNT or self._is_in_smoother(factor):
            return reselect_without(model, self._config, factor)
        return self._selections[factor]

    def _is_in_smoother(self, factor: int) -> bool:
        """Return whether a smoother uses `factor`, whose lost fit is then not all in terms."""
        get_factors = self._model.dataset.get_factors
        return any(factor in get_factors(smoother.columns) for smoother in self._model.smoothers)

    @cached_property
    def _selections(self) -> dict[int, Subset]:
        factors = [factor for factor in self._model.factors if not self._is_in_smoother(factor)]
        group_size = max(self._model.dataset.table.row_count // _ROWS_PER_GROUP_MEMBER, 1)
        group_count = -(-len(factors) // group_size)
        selections: dict[int, Subset] = {}
        for start in range(group_count):
            selections |= self._select_for_group(factors[start::group_count])
        return selections

    def _select_for_group(self, factors: Sequence[int]) -> dict[int, Subset]:
        models = {factor: self._add_replacements(factor) for factor in factors}
        hypotheses = self._propose_interactions(models)
        selections = {}
        for factor, model in models.items():
            untested = [
                h
                for h in hypotheses
                if (new := model.get_new_factors(h.columns)) and factor not in new
            ]
            results = run_hypothesis_tests(model, untested)
            if results and results[0].log_p <= log(_GROUP_ALPHA):
                selections[factor] = reselect_without(self._model, self._config, factor)
            else:
                selections[factor] = make_subset(model.factors)
        return selections

    def _add_replacements(self, factor: int) -> SelectionModel:
        """Return the model without `factor`, and with the candidates that then pass singly."""
        model = replace(
            drop_factor(self._model, factor), known_correlated=self._model.is_correlated
        )
        candidates = self._shortlist_candidates(model)
        kept_count, criterion = len(model.factors), SelectionCriterion(self._alpha)
        criterion.set_alpha(self._alpha)
        p_values: dict[int, float] = {}
        while candidates:
            decisions, scores = criterion.test_candidates(model, candidates)
            if not (accepted := [decision for decision in decisions if decision.is_accepted]):
                break
            added = [new_factor for decision in accepted for new_factor in decision.factors]
            p_values |= {new: d.p_value or 0 for d in accepted for new in d.factors}
            model = replace(model, factors=(*model.factors, *added))
            model = add_hypotheses(model, [d.hypothesis for d in accepted if d.hypothesis])
            # Only the new columns get further terms, since the others' terms were just refitted.
            columns = model.dataset.get_columns(model.factors[kept_count:])
            regression = select_terms_stepwise(model.regression, columns, FORWARD_TOLERANCE)
            model, unavailable = replace(model, regression=regression), {*added, *scores.dropped}
            candidates = [candidate for candidate in candidates if candidate not in unavailable]
        while doubtful := _list_factors_to_retest(model, p_values):
            weakest = criterion.test_selected(model, doubtful)[0]
            if weakest.is_accepted:
                break
            model = drop_factor(model, weakest.factors[0], min_gain=np.inf)
            criterion.discard_test(weakest.factors[0])
        return model

    def _shortlist_candidates(self, model: SelectionModel) -> list[int]:
        """Return the candidates whose screening score against `model` merits a test."""
        screen = screen_columns(model, model.dataset.get_columns(self._candidates))
        gains = (screen.scores.max(axis=1) + _LINEAR_TERM_COST) * self._variance_inflations
        return list(model.dataset.get_factors(screen.columns[gains > _MIN_SCREENED_GAIN].tolist()))

    @cached_property
    def _variance_inflations(self) -> NDArray[np.float64]:
        """For each candidate column, the ratio by which collinearity lowers its screened gain."""
        dataset, regression = self._model.dataset, self._model.regression
        columns = dataset.get_columns(self._candidates)
        inflations = np.empty(len(columns))
        for block in split_into_blocks(len(columns), dataset.table.row_count):
            ranks = dataset.bins.evaluate_ranks(columns[block]).astype(np.float32)
            values = regression.whitener.whiten(ranks)
            residuals = regression.residualize_series(values)
            inflations[block] = np.vecdot(values, values) / (np.vecdot(residuals, residuals) + 1e-9)
        return inflations

    def _propose_interactions(self, models: dict[int, SelectionModel]) -> list[Hypothesis]:
        """Search for interactions in the sum of what `models`, by excluded factor, have lost.

        Those losses have no noise, and are scaled to count equally.
        """
        full, total = self._model, np.zeros(self._model.fitted_values.shape)
        regression = full.regression
        noise = regression.noise_variance + regression.variance_floor
        for model in models.values():
            lost = full.dataset.center_series(full.fitted_values - model.fitted_values)
            # No test could detect a replacement for a smaller loss.
            if (squares := np.vdot(lost, lost)) * len(lost) > DETECTABLE_CHI_SQUARE / 2 * noise:
                total += lost * np.sqrt(lost.shape[1] / squares)
        if not total.any():
            return []
        others = tuple(factor for factor in full.factors if factor not in models)
        regression = regression.restrict_terms(full.dataset.get_columns(others))
        regression = regression.replace_response(regression.whitener.whiten(total))
        group_model = SelectionModel(full.dataset.replace_response(total), full.factors, regression)
        results = run_interaction_tests(group_model, self._candidates)
        return [hypothesis for log_p, hypothesis in results if log_p <= log(_GROUP_ALPHA)]


def _list_factors_to_retest(model: SelectionModel, p_values: dict[int, float]) -> list[int]:
    """Return the factors of `model` that entered at `p_values`, and need a drop-one test.

    One that entered decisively does not, unless a later one has taken over most of its gain.
    """
    added = [factor for factor in model.factors if factor in p_values]
    return [
        factor
        for factor in added
        if p_values[factor] > P_VALUE_TO_SKIP_RETEST
        or (len(added) > 1 and model.factor_gains[factor] < -log(P_VALUE_TO_SKIP_RETEST))
    ]
