"""Stepwise selection of terms: rounds of a histogram screen and an exact forward-backward fit."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from math import inf, log

import numpy as np
from numpy.typing import NDArray

from first_py._data.sample_sizes import MIN_SAMPLE_SIZE
from first_py._kernels.simd import VECTOR_WIDTH
from first_py._model.basis import LINEAR, list_nearby_steps
from first_py._model.binning import BinnedColumns, Term
from first_py._model.hyperparameters import (
    CANDIDATES_PER_ROUND,
    FINAL_TOLERANCE,
    MAX_CALENDAR_CHANGE_RATE,
    MAX_CALENDAR_TERM_COUNT,
    MAX_CALENDAR_VALUE_COUNT,
    MAX_INTERACTION_ORDER,
    MAX_PARENT_COUNT,
    MAX_PROJECTION_SCALE,
    MAX_ROUND_COUNT,
    MAX_SCREENING_BIAS,
    MIN_CANDIDATES_PER_ROUND,
    MIN_CLOSE_FIT_ROWS,
    MIN_ROWS_PER_PARAMETER,
    MIN_TERM_GAIN,
    PROJECTION_CANDIDATE_COUNT,
    PROJECTION_ROW_COUNT,
    PROJECTION_TOLERANCE,
    SHIFTED_TERM_COUNT,
)
from first_py._model.regression import BasisRegression
from first_py._model.screening import ScreeningScores, screen_terms

# The entry cost of a term that is proposed without a screen, as one of a few.
_UNSCREENED_COST = 2 * MIN_TERM_GAIN


def list_parent_terms(
    regression: BasisRegression, max_count: int, priority_parents: Sequence[Term] = ()
) -> list[Term]:
    """Return `priority_parents`, and then the strongest terms that a basis function may multiply.

    They are the terms of `regression`, whole or less one part, and their columns' linear terms.
    """
    parents, is_ordered = dict.fromkeys(priority_parents), regression.bins.is_ordered.item
    for term in regression.ranked_terms:
        if len(parents) >= max_count:
            break
        parents.update(_derive_parents(term, tuple([is_ordered(column) for column, _ in term])))
    return list(parents)[:max_count]


@lru_cache(4096)
def _derive_parents(term: Term, are_ordered: tuple[bool, ...]) -> dict[Term, None]:
    """Return the parents that `term` gives, as the keys of a dict."""
    parents = [term[:i] + term[i + 1 :] for i in range(len(term) + 1)]
    parents += [((column, LINEAR),) for column, _ in compress(term, are_ordered)]
    return dict.fromkeys(parent for parent in parents if 0 < len(parent) < MAX_INTERACTION_ORDER)


def list_partial_terms(regression: BasisRegression, columns: Sequence[int]) -> list[Term]:
    """Return the parts in `columns` of the terms that also use others, the strongest first."""
    excluded = regression.columns.difference(columns)
    partial_terms = (
        tuple([part for part in term if part[0] not in excluded])
        for term in regression.ranked_terms
        if len(term) > 1 and not excluded.isdisjoint(dict(term))
    )
    return list(dict.fromkeys(filter(None, partial_terms)))


def list_shifted_products(regression: BasisRegression) -> list[Term]:
    """Return the strongest products of `regression` that have a step, with that step shifted.

    A screen of products uses coarse bins. On many rows, what it misplaces would admit a proxy.
    """
    if regression.informative_row_count < MIN_CLOSE_FIT_ROWS:
        return []
    shifted_terms = [
        (*term[:index], (column, step), *term[index + 1 :])
        for term in regression.ranked_terms[:SHIFTED_TERM_COUNT]
        if len(term) > 1
        for index, (column, basis_index) in enumerate(term)
        for step in list_nearby_steps(basis_index)
    ]
    return [term for term in shifted_terms if term not in regression.terms]


def _add_calendar_terms(regression: BasisRegression, columns: Sequence[int]) -> BasisRegression:
    """Add all terms of those `columns` that have few values and rarely change in time.

    A filter in time leaves only their jumps, which a screen underrates and no single term fits.
    """
    bins, whitener = regression.bins, regression.whitener
    terms: list[Term] = []
    for column in columns if whitener.ar_order else ():
        if bins.occupied_bin_counts[column] > MAX_CALENDAR_VALUE_COUNT:
            continue
        values = bins.binned_values[column, whitener.order]
        if np.count_nonzero(values[1:] != values[:-1]) < MAX_CALENDAR_CHANGE_RATE * len(values):
            terms += [((column, function),) for function in bins.list_spanning_functions(column)]
    max_count = min(MAX_CALENDAR_TERM_COUNT, regression.residual_dof // MIN_ROWS_PER_PARAMETER)
    return regression.add_terms(
        [term for term in terms if term not in regression.terms][:max_count]
    )


def _list_new_raw_terms(regression: BasisRegression, columns: Sequence[int]) -> list[Term]:
    terms = regression.bins.list_raw_terms(columns)
    return [term for term in terms if term not in regression.terms]


def compute_signals(regression: BasisRegression, residuals: NDArray) -> NDArray[np.float32]:
    """Return the series to screen unwhitened terms against, for standardized `residuals`."""
    signals = regression.whitener.apply_transpose(residuals)
    if regression.whitener.filters is not None:
        sum_of_squares = np.sum(regression.whitener.apply_sqrt_weights(residuals) ** 2)
        signals *= np.sqrt(sum_of_squares / (np.sum(signals**2) + 1e-300))
    return signals.astype(np.float32)


def select_terms_stepwise(
    regression: BasisRegression, columns: Sequence[int], tolerance: float = FINAL_TOLERANCE
) -> BasisRegression:
    """Add terms in `columns` to `regression`, and remove those below `MIN_TERM_GAIN`.

    Misfit is what admits a proxy, so a term needs far less evidence than a factor does. The
    selection ends with a round that removes less than the fraction `tolerance` of the RSS. For
    the final fit that is a fraction of the explained sum of squares, if that is smaller.
    """
    if (is_final := tolerance <= FINAL_TOLERANCE) and len(regression.terms) > 1:
        rss = regression.noise_variance * regression.residual_dof + 1e-300
        tolerance *= min(regression.explained_sum_of_squares / rss, 1)
    for _ in range(MAX_ROUND_COUNT if len(columns) else 0):
        if regression.last_rss_decreases.get(tuple(columns), inf) <= tolerance:
            break
        parent_count = VECTOR_WIDTH * (1 + len(regression.terms) // VECTOR_WIDTH)
        parents = list_parent_terms(regression, min(parent_count, MAX_PARENT_COUNT))
        signals = compute_signals(regression, regression.standardized_residuals)
        screen, costs = _screen_for_round(regression.bins, signals, columns, parents)
        max_count = max(CANDIDATES_PER_ROUND, regression.batch_size)
        terms, entry_costs = _select_top_candidates(regression, screen, costs, max_count)
        unscreened = _list_new_raw_terms(regression, columns)
        unscreened += list_shifted_products(regression) if is_final else []
        terms += unscreened
        entry_costs = np.append(entry_costs, [_UNSCREENED_COST] * len(unscreened))
        previous, regression = regression, regression.add_terms(terms, entry_costs, MIN_TERM_GAIN)
        regression.last_rss_decreases[tuple(columns)] = _compute_rss_decrease(previous, regression)
    return regression


def extend_projection(
    regression: BasisRegression,
    columns: Sequence[int],
    priority_parents: Sequence[Term],
    tested_row_count: float = 0.0,
) -> BasisRegression:
    """Add terms in `columns` to a `regression` whose response is a function of X, without noise.

    Only terms that explain a fair part of the residuals matter, and those show on a few rows. So
    the screen uses only the first rows, and the selection ends if it shows nothing. A test with the
    power of a larger `tested_row_count` needs a closer fit.
    """
    row_count = regression.bins.row_count
    scale = min(max(tested_row_count / MIN_SAMPLE_SIZE, 1), MAX_PROJECTION_SCALE)
    is_shuffled = regression.whitener.group_starts is None
    screened_count = min(row_count, int(scale * PROJECTION_ROW_COUNT)) if is_shuffled else row_count
    regression = _add_calendar_terms(regression, columns)
    if raw_terms := _list_new_raw_terms(regression, columns):
        regression = regression.add_terms(raw_terms, np.full(len(raw_terms), _UNSCREENED_COST))
    for _ in range(MAX_ROUND_COUNT if len(columns) else 0):
        signals = compute_signals(regression, regression.standardized_residuals)[:, :screened_count]
        signals -= signals.sum(axis=1, keepdims=True) / screened_count
        # A gain must be significant on these rows, and might repay its cost on all rows.
        min_variance = screened_count / row_count / MAX_SCREENING_BIAS
        variances = np.maximum(np.vecdot(signals, signals) / screened_count, min_variance)
        signals /= np.sqrt(variances)[:, None]
        parents = list_parent_terms(regression, VECTOR_WIDTH, priority_parents)
        screen, costs = _screen_for_round(regression.bins, signals, columns, parents)
        if not screen.scores.max() > 0:
            break
        candidates = _select_top_candidates(regression, screen, costs, PROJECTION_CANDIDATE_COUNT)
        previous, regression = regression, regression.add_terms(*candidates)
        if _compute_rss_decrease(previous, regression) <= PROJECTION_TOLERANCE / scale:
            break
    return regression


def _screen_for_round(
    bins: BinnedColumns, signals: NDArray, columns: Sequence[int], parents: Sequence[Term]
) -> tuple[ScreeningScores, tuple[float, float]]:
    """Screen `columns`, and also return the search costs of a univariate term and of a product."""
    parents = parents if len(columns) > 1 else []
    costs = log(len(columns)) / 2, log(len(columns)) / 2 + log(1 + len(parents))
    return screen_terms(bins, signals, np.array(columns, np.int64), parents, costs), costs


def _compute_rss_decrease(previous: BasisRegression, current: BasisRegression) -> float:
    """Return the largest fraction of an output's RSS in `previous` that `current` removes.

    Outputs are whitened, so that one of small variance counts as much as any other.
    """
    if current is previous:
        return 0.0
    before = previous.standardized_residuals
    after = previous.output_whitening.matrix @ current.residuals
    return 1 - float(
        ((np.vecdot(after, after) + 1e-300) / (np.vecdot(before, before) + 1e-300)).min()
    )


def _select_top_candidates(
    regression: BasisRegression, screen: ScreeningScores, costs: tuple[float, float], max_count: int
) -> tuple[list[Term], NDArray[np.float64]]:
    """Return up to `max_count` terms of `screen` that are not in `regression`, and their costs."""
    scores = screen.scores.ravel()
    count = min(max(int(np.count_nonzero(scores > 0)), MIN_CANDIDATES_PER_ROUND), max_count)
    threshold = np.partition(scores, -count)[-count] if count < len(scores) else -inf
    (best,) = ((scores >= threshold) & (scores > -inf)).nonzero()
    best = best[(-scores[best]).argsort(kind="stable")[:count]]
    terms, basis_costs = screen.get_terms(regression.bins, *np.divmod(best, len(screen.parents)))
    selected = set(regression.terms)
    candidates: dict[Term, float] = {}
    for term, basis_cost in zip(terms, basis_costs, strict=True):
        if term not in selected:
            candidates.setdefault(term, costs[len(term) > 1] + basis_cost + MIN_TERM_GAIN / 2)
    return list(candidates), np.maximum(list(candidates.values()), MIN_TERM_GAIN)
