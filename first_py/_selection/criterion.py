"""The default method's decisions on factors, from hypothesis tests, and its cache of p-values."""

from collections.abc import Collection, Sequence
from functools import partial
from itertools import compress
from math import exp, inf, log
from typing import NamedTuple

import numpy as np

from first_py._inference.drop_one_test import run_drop_one_test
from first_py._inference.forward_tests import (
    run_interaction_tests,
    run_marginal_tests,
    select_compatible_results,
)
from first_py._inference.hypotheses import Hypothesis
from first_py._inference.hypothesis_tests import HypothesisResult, run_hypothesis_tests
from first_py._inference.model_tasks import map_model_tasks
from first_py._inference.selection_model import SelectionModel
from first_py._model.hyperparameters import (
    ALPHA_TO_ENTER,
    LENIENT_ROW_COUNT,
    MAX_GAIN_LOSS,
    P_VALUE_TO_SKIP_RETEST,
    SAFE_P_VALUE_RATIO,
)
from first_py._selection.history import CandidateScores

_REASONS = {
    "univariate": "related to the residuals",
    "product": "related to the residuals, through a selected factor",
    "pair": "related to the residuals, in a pair",
    "triple": "related to the residuals, in a triple",
    "smoother": "its neighbours' residuals agree",
}


class Decision(NamedTuple):
    """Whether `factors` are accepted into the selection, and the test that decided it."""

    factors: tuple[int, ...]
    is_accepted: bool
    reason: str
    p_value: float | None = None
    hypothesis: Hypothesis | None = None


class _DropOneRecord(NamedTuple):
    """A factor's drop-one test, the selection it was made in, and the factor's gain then."""

    result: HypothesisResult | None
    selected: frozenset[int]
    gain: float


class SelectionCriterion:
    """Tests candidates at `alpha_to_enter` and selected factors at `alpha`, for any model.

    The level to enter falls with `row_count`, the size of the sample.
    """

    def __init__(self, alpha: float, row_count: int = LENIENT_ROW_COUNT) -> None:
        level = ALPHA_TO_ENTER * LENIENT_ROW_COUNT / row_count
        self.alpha, self.alpha_to_enter = alpha, max(min(level, ALPHA_TO_ENTER), alpha)
        self._drop_one_records: dict[int, _DropOneRecord] = {}
        self._marginal_log_p: dict[int, float] = {}
        self._interaction_results: list[HypothesisResult] = []
        self._interaction_factors: set[int] = set()
        self._interaction_log_p: dict[int, float] = {}
        self._drop_one_log_p: dict[int, float] = {}
        self._last_forward_step: tuple[tuple, tuple[list[Decision], CandidateScores]] | None = None

    @property
    def log_p_values(self) -> dict[int, float]:
        """The latest Bonferroni-adjusted log p-value of each tested factor; it may exceed 0."""
        forward_minima = {
            factor: min(self._marginal_log_p.get(factor, inf), log_p)
            for factor, log_p in self._interaction_log_p.items()
        }
        return self._marginal_log_p | forward_minima | self._drop_one_log_p

    def set_alpha(self, alpha: float) -> None:
        """Test both candidates and selected factors at `alpha` from now on. It may exceed 1."""
        self.alpha = self.alpha_to_enter = alpha
        self._last_forward_step = None

    def retest_unselected(self, model: SelectionModel, current: Collection[int] = ()) -> None:
        """Make the p-value of each unselected factor conditional on the factors of `model`.

        `current` are the factors that were removed from exactly those, and keep their tests.
        """
        selected, usable = set(model.factors), model.dataset.table.features.usable_factors
        candidates = [f for f in usable if f not in selected and f not in current]
        for factor in self._drop_one_log_p.keys() & candidates:
            del self._drop_one_log_p[factor]
        last_step = self._last_forward_step
        if candidates and (last_step is None or last_step[0] != (model, tuple(candidates))):
            results = run_marginal_tests(model, candidates, self.alpha, exhaustive=True)[0]
            self._marginal_log_p |= dict.fromkeys(candidates, inf) | _get_min_log_p(model, results)
        if self._interaction_factors != selected:
            hypotheses = [h for log_p, h in self._interaction_results if log_p < 0]
            self._interaction_log_p = _get_min_log_p(model, run_hypothesis_tests(model, hypotheses))

    def test_candidates(
        self, model: SelectionModel, candidates: Sequence[int]
    ) -> tuple[list[Decision], CandidateScores]:
        """Test the best-screened `candidates` given `model`, and drop those that score below 0."""
        key = model, tuple(candidates)
        if self._last_forward_step is None or self._last_forward_step[0] != key:
            results, scores = run_marginal_tests(model, candidates, self.alpha_to_enter)
            self._marginal_log_p |= dict.fromkeys(candidates, inf) | _get_min_log_p(model, results)
            decisions = self._decide_additions(model, results)
            accepted = {factor for d in decisions if d.is_accepted for factor in d.factors}
            dropped = [f for f in compress(candidates, scores < 0) if f not in accepted]
            gains = np.clip(2 * scores * model.dataset.noise_fraction / model.residuals.size, 0, 1)
            fractions = model.explained_fraction + (1 - model.explained_fraction) * gains
            candidate_scores = CandidateScores(candidates, fractions, dropped)
            self._last_forward_step = key, (decisions, candidate_scores)
        return self._last_forward_step[1]

    def test_interactions(self, model: SelectionModel, candidates: Sequence[int]) -> list[Decision]:
        """Test `candidates` in pairs, triples and kNN smoothers, given `model`."""
        is_searched = bool(candidates) and not model.is_exact
        results = run_interaction_tests(model, candidates) if is_searched else []
        self._interaction_results, self._interaction_factors = results, set(model.factors)
        self._interaction_log_p = _get_min_log_p(model, results)
        return self._decide_additions(model, results)

    def test_selected(self, model: SelectionModel, removable: Sequence[int]) -> list[Decision]:
        """Decide on each of `removable` given the other factors of `model`, the weakest first.

        Tests are expensive, so factors with large gains wait until the others have passed, and a
        stale test is repeated only when it would decide the next removal, or at the end.
        """
        gains, records = model.factor_gains, self._drop_one_records
        doubtful = [factor for factor in removable if gains[factor] < -log(P_VALUE_TO_SKIP_RETEST)]
        self.run_drop_one_tests(model, [factor for factor in doubtful if factor not in records])
        while True:
            ranked = self._sort_weakest_first([factor for factor in removable if factor in records])
            stale = [f for f in removable if not self._is_cache_valid(model, f, gains[f])]
            if ranked and self._drop_one_log_p[ranked[0]] > log(self.alpha):
                if ranked[0] in stale:
                    stale = ranked[:1]
                elif records[ranked[0]].result is not None:
                    stale = []
            if not stale:
                return [self._decide((f,), records[f].result, self.alpha) for f in ranked]
            self.run_drop_one_tests(model, stale)

    def run_drop_one_tests(self, model: SelectionModel, factors: Sequence[int]) -> None:
        """Test each of `factors` given the other factors of `model`, and cache the results."""
        gains, selected = model.factor_gains if factors else {}, frozenset(model.factors)
        # Independent factors need no projections, and what is left is mostly Python.
        holds_gil = len(factors) < 2 or model.has_independent_columns
        run_test = partial(run_drop_one_test, alpha=self.alpha)
        results = map_model_tasks(model, run_test, factors, holds_gil=holds_gil)
        for factor, result in zip(factors, results, strict=True):
            self._drop_one_records[factor] = _DropOneRecord(result, selected, gains[factor])
            self._drop_one_log_p[factor] = inf if result is None else result.log_p

    def discard_test(self, factor: int) -> set[int]:
        """Discard the drop-one test of a removed `factor`, and return its conditioning factors.

        The factor keeps its p-value until `retest_unselected`.
        """
        return set(self._drop_one_records.pop(factor).selected - {factor})

    def _is_cache_valid(self, model: SelectionModel, factor: int, gain: float) -> bool:
        """Return whether a new test of `factor` is expected to agree with the cached one.

        A pass by a wide margin stays valid unless `gain` has fallen by that margin, and a failure
        unless it has risen by as much. An added factor may replace any other, so it also
        invalidates a test whose factor has lost `MAX_GAIN_LOSS` of its gain. A removed category
        invalidates a failure, which may have been within its levels.
        """
        record, selected = self._drop_one_records.get(factor), frozenset(model.factors)
        if record is None:
            return False
        if selected == record.selected:
            return True
        log_p, has_additions = self._drop_one_log_p[factor], not selected <= record.selected
        margin, gain_change = log(SAFE_P_VALUE_RATIO), 2 * (gain - record.gain)
        if log_p > log(self.alpha):
            is_clear = log_p - max(gain_change, 0) > log(self.alpha) + margin
            removed = model.dataset.get_columns(record.selected - selected)
            has_lost_cells = (model.dataset.table.features.level_counts[removed] > 2).any()
            return is_clear and record.result is not None and not (has_additions or has_lost_cells)
        if has_additions and gain <= (1 - MAX_GAIN_LOSS) * record.gain:
            return False
        is_decisive = log_p < log(P_VALUE_TO_SKIP_RETEST)
        return is_decisive or log_p - min(gain_change, 0) < log(self.alpha) - margin

    def _sort_weakest_first(self, factors: Sequence[int]) -> list[int]:
        """Sort `factors` by decreasing p-value. Of tied factors, the later one comes first."""
        # A factor that a category determines is removed only if that category passes its own test.
        log_p, barely_failing = self._drop_one_log_p, log(self.alpha) + 1e-5
        keys = {f: round(barely_failing if log_p[f] == inf else log_p[f], 6) for f in factors}
        return sorted(factors, key=keys.__getitem__)[::-1]

    def _decide_additions(
        self, model: SelectionModel, results: Sequence[HypothesisResult]
    ) -> list[Decision]:
        """Decide on the best of `results`, and accept others that still pass beside it."""
        if not results:
            return [Decision((), False, "no candidate is related to the residuals")]
        level = self.alpha_to_enter
        return [
            self._decide(model.get_new_factors(result.hypothesis.columns), result, level)
            for result in select_compatible_results(model, results, level)
        ]

    def _decide(
        self, factors: tuple[int, ...], result: HypothesisResult | None, level: float
    ) -> Decision:
        if result is None:
            return Decision(factors, False, "the other factors determine it", 1.0)
        p_value, hypothesis = exp(min(result.log_p, 0)), result.hypothesis
        if result.log_p <= log(level):
            prefix = "" if result.log_p <= log(self.alpha) else "on trial, as perhaps "
            return Decision(factors, True, prefix + _REASONS[hypothesis.kind], p_value, hypothesis)
        is_close = p_value <= ALPHA_TO_ENTER
        reason = "close, but short of alpha" if is_close else "no better than chance"
        return Decision(factors, False, reason, p_value)


def _get_min_log_p(model: SelectionModel, results: Sequence[HypothesisResult]) -> dict[int, float]:
    """Return the smallest log p-value of each unselected factor; `results` are sorted by it."""
    by_column = {column: log_p for log_p, h in reversed(results) for column in h.columns}
    minima: dict[int, float] = {}
    for column, log_p in by_column.items():
        if (factor := model.dataset.factor_of_column.item(column)) not in model.factors:
            minima[factor] = min(log_p, minima.get(factor, inf))
    return minima
