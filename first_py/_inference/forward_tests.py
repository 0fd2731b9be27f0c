"""The tests of factors that are not selected."""

from collections.abc import Sequence
from itertools import chain
from math import log

import numpy as np
from numpy.typing import NDArray

from first_py._inference import interaction_screening
from first_py._inference.hypotheses import (
    propose_raw_terms,
    propose_screened_terms,
    propose_smooth_terms,
    propose_streamed_pairs,
    screen_columns,
)
from first_py._inference.hypothesis_tests import (
    HypothesisResult,
    run_hypothesis_tests,
    sort_results,
)
from first_py._inference.model_tasks import map_model_tasks
from first_py._inference.selection_model import SelectionModel
from first_py._model.hyperparameters import (
    CLEAR_SCREENING_MARGIN,
    FORWARD_BATCH_SIZE,
    HYPOTHESES_PER_COLUMN,
    MAX_SINGLE_STAGE_ROWS,
    MAX_SMOOTHER_FACTORS,
    MIN_TERM_GAIN,
)

# A term of this cost enters a regression before any other.
_FORCED_ENTRY_COST = -1e12
# The most drifting columns that a step tests without a screen, at a pass over the rows per term.
_MAX_DRIFTING_COUNT = 128


def run_marginal_tests(
    model: SelectionModel, candidates: Sequence[int], level: float, *, exhaustive: bool = False
) -> tuple[list[HypothesisResult], NDArray[np.float64]]:
    """Screen `candidates`, and test the best until one passes at `level` or none is promising.

    Return the results, and each candidate's screening score. With `exhaustive`, a pass does not
    end the tests.
    """
    dataset = model.dataset
    columns = dataset.get_columns(candidates)
    unscreened = [*propose_streamed_pairs(model, candidates), *propose_raw_terms(model, columns)]
    results = run_hypothesis_tests(model, unscreened)
    screen = screen_columns(model, columns)
    best_scores = screen.scores.max(axis=1)
    approximate_log_p = model.column_costs[screen.columns] - best_scores
    # The screen underrates only a column that is correlated with the fit. Any other column's
    # unpromising terms need no test, except the best, which gives the column its p-value.
    min_scores = np.minimum(best_scores, -MIN_TERM_GAIN)
    min_scores[model.is_correlated[screen.columns]] = -np.inf
    order = approximate_log_p.argsort(kind="stable").tolist()
    if model.regression.whitener.ar_order:
        # A filter in time shrinks a drifting column's smooth terms far more than the screen allows.
        drifting = screen.columns[order][dataset.dynamics.is_drifting[screen.columns[order]]]
        hypotheses = propose_smooth_terms(model, drifting[:_MAX_DRIFTING_COUNT].tolist())
        results += run_hypothesis_tests(model, hypotheses)
    is_clear = approximate_log_p[order[0]] < log(level) - CLEAR_SCREENING_MARGIN
    if is_clear and not exhaustive and dataset.table.row_count > MAX_SINGLE_STAGE_ROWS:
        # Some column is nearly sure to enter, and its other terms would only cost time.
        leading = propose_screened_terms(model, screen, order[:FORWARD_BATCH_SIZE], 1)
        leading_results = run_hypothesis_tests(model, leading)
        if leading_results[0].log_p <= log(level):
            results, order = results + leading_results, []
    for start in range(0, len(order), FORWARD_BATCH_SIZE):
        stop = start + FORWARD_BATCH_SIZE
        batch = order[start:stop]
        results += run_hypothesis_tests(
            model,
            propose_screened_terms(model, screen, batch, HYPOTHESES_PER_COLUMN, min_scores[batch]),
        )
        has_passed = not exhaustive and any(result.log_p <= log(level) for result in results)
        if has_passed or stop >= len(order) or approximate_log_p[order[stop]] > 0:
            break
    scores = np.full(len(dataset.table.features.names), -np.inf)
    np.maximum.at(scores, dataset.factor_of_column[screen.columns], best_scores.astype(np.float64))
    return sort_results(results), scores[list(candidates)]


def select_compatible_results(
    model: SelectionModel, results: Sequence[HypothesisResult], level: float
) -> list[HypothesisResult]:
    """Return the first of `results`, and those of other factors that pass at `level` beside it.

    They at most double the selection, since a proxy may pass until more terms are selected.
    """
    best, others = results[0], list[HypothesisResult]()
    included = set(model.get_new_factors(best.hypothesis.columns))
    for result in results[1:]:
        if result.log_p > log(level) or len(others) > len(model.factors):
            break
        factors = model.get_new_factors(result.hypothesis.columns)
        if best.hypothesis.term and result.hypothesis.term and included.isdisjoint(factors):
            others.append(result)
            included.update(factors)
    if not others:
        return [best]
    terms = [result.hypothesis.term for result in (best, *others)]
    costs = [_FORCED_ENTRY_COST, *(result.hypothesis.cost - log(level) for result in others)]
    kept = model.regression.add_terms(terms, np.array(costs)).terms
    return [best, *(result for result in others if result.hypothesis.term in kept)]


def run_interaction_tests(
    model: SelectionModel, candidates: Sequence[int]
) -> list[HypothesisResult]:
    """Test `candidates` for pure interactions, and for effects that only a kNN smoother shows."""
    new_columns = model.dataset.get_columns(candidates)
    ranked = interaction_screening.rank_by_variance_effect(model, [*model.columns, *new_columns])
    # These are generators, so each search runs in the task that consumes it.
    searches = [
        interaction_screening.propose_products(model, ranked, 2),
        interaction_screening.propose_products(model, ranked, 3),
        interaction_screening.propose_column_smoothers(model, np.array(new_columns)),
        interaction_screening.propose_pair_smoothers(model, ranked),
    ]
    if model.factors:
        leading_columns = model.dataset.get_columns(model.factors[:MAX_SMOOTHER_FACTORS])
        searches.append(
            interaction_screening.propose_smoother_extensions(
                model, leading_columns, ranked[np.isin(ranked, new_columns)]
            )
        )
    hypotheses = chain.from_iterable(
        map_model_tasks(model, lambda _, search: list(search), searches)
    )
    selected = set(model.columns)
    return run_hypothesis_tests(model, [h for h in hypotheses if not selected >= set(h.columns)])
