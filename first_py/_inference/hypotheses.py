"""The hypotheses to test, and their weights in a weighted Bonferroni correction.

A cost is the negative logarithm of a weight. The weights of all hypotheses that could ever be
proposed add up to 1, so a p-value over its weight compares with alpha, however it was found.
"""

from collections.abc import Collection, Iterator, Sequence
from math import factorial, inf, log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._inference.selection_model import SelectionModel
from first_py._kernels.simd import VECTOR_WIDTH
from first_py._model.basis import SMOOTH_FUNCTION_COUNT, get_basis_dictionary
from first_py._model.binning import Term
from first_py._model.hyperparameters import ALPHA_WEIGHTS, UNSELECTED_COLUMN_WEIGHT
from first_py._model.screening import ScreeningScores, screen_terms
from first_py._model.stepwise import compute_signals, list_parent_terms


class Hypothesis(NamedTuple):
    """That `term` is uncorrelated with the residuals, or if it is (), a smoother in `columns`.

    `kind` is a key of `ALPHA_WEIGHTS`.
    """

    kind: str
    columns: tuple[int, ...]
    cost: float
    term: Term = ()


def screen_columns(
    model: SelectionModel, columns: Sequence[int], hints: Sequence[Term] = ()
) -> ScreeningScores:
    """Screen the terms of `columns`, whose first parents are `hints`.

    A score approximates the negative log p-value, adjusted for the terms of one column.
    """
    parents, column_array = (
        list_parent_terms(model.regression, VECTOR_WIDTH, hints),
        np.array(columns, int),
    )
    costs = compute_kind_costs(len(parents))
    signals = compute_signals(model.regression, model.residuals)
    return screen_terms(model.dataset.bins, signals, column_array, parents, costs)


def compute_kind_costs(parent_count: int) -> tuple[float, float]:
    """Return the costs of a univariate term, and of a product with one of `parent_count` terms."""
    if not parent_count:
        return -log(ALPHA_WEIGHTS["univariate"] + ALPHA_WEIGHTS["product"]), 0.0
    return -log(ALPHA_WEIGHTS["univariate"]), log(parent_count / ALPHA_WEIGHTS["product"])


def propose_screened_terms(
    model: SelectionModel,
    screen: ScreeningScores,
    indices: Sequence[int],
    count: int,
    min_scores: NDArray | float = -inf,
) -> Iterator[Hypothesis]:
    """Yield the best `count` terms of each of ``screen.columns[indices]``, down to `min_scores`."""
    rows = np.array(indices, np.intp)
    options = (-screen.scores[rows]).argsort(axis=1, kind="stable")[:, :count]
    scores = screen.scores[rows[:, None], options]
    is_proposed = (scores > -inf) & (scores >= np.asarray(min_scores).reshape(-1, 1))
    rows = rows[is_proposed.nonzero()[0]]
    terms, basis_costs = screen.get_terms(model.dataset.bins, rows, options[is_proposed])
    costs = (model.column_costs[screen.columns[rows]] + basis_costs).tolist()
    kind_costs = compute_kind_costs(len(screen.parents) - screen.parents.count(()))
    for term, cost in zip(terms, costs, strict=True):
        kind = "product" if len(term) > 1 else "univariate"
        yield Hypothesis(kind, _get_columns(term), cost + kind_costs[len(term) > 1], term)


def propose_smooth_terms(model: SelectionModel, columns: Sequence[int]) -> Iterator[Hypothesis]:
    """Yield the smoothest terms of `columns`, which the screen underrates in a correlated one."""
    bins, resolutions = model.dataset.bins, get_basis_dictionary().resolutions
    for column in columns:
        for basis_index in range(SMOOTH_FUNCTION_COUNT if bins.is_ordered[column] else 0):
            if resolutions[basis_index] <= bins.max_resolutions[column]:
                yield make_term_hypothesis(model, ((column, basis_index),))


def propose_raw_terms(model: SelectionModel, columns: Sequence[int]) -> list[Hypothesis]:
    """Return the linear terms of those `columns` that have raw values, which no screen scores."""
    return [make_term_hypothesis(model, t) for t in model.dataset.bins.list_raw_terms(columns)]


def propose_streamed_pairs(
    model: SelectionModel, candidates: Sequence[int]
) -> Iterator[Hypothesis]:
    """Yield the products of several `candidates` that streamed rows have estimated."""
    if (reduction := model.dataset.reduction) is not None:
        for term in reduction.terms:
            factors = model.get_new_factors(_get_columns(term))
            if len(factors) > 1 and set(factors).issubset(candidates):
                yield make_term_hypothesis(model, term)


def make_term_hypothesis(model: SelectionModel, term: Term) -> Hypothesis:
    """Return the hypothesis of any `term`, at the cost of a search among all of its order."""
    kind, columns = ("univariate", "pair", "triple")[len(term) - 1], _get_columns(term)
    cost = _compute_columns_cost(model, columns) - log(ALPHA_WEIGHTS[kind])
    for column, basis_index in term:
        cost -= log(model.dataset.bins.get_alpha_weight(column, basis_index))
    return Hypothesis(kind, columns, cost, term)


def make_smoother_hypothesis(model: SelectionModel, columns: Collection[int]) -> Hypothesis:
    """Return the hypothesis of the smoother in `columns`. Each further column halves the weight."""
    ordered = tuple(sorted(columns))
    cost = _compute_columns_cost(model, ordered) + len(ordered) * log(2)
    return Hypothesis("smoother", ordered, cost - log(ALPHA_WEIGHTS["smoother"]))


def _compute_columns_cost(model: SelectionModel, columns: Sequence[int]) -> float:
    """Return the cost of drawing `columns`, in any order.

    Columns that the regression uses are likely to interact, so they have a weight of their own.
    """
    costs, used = [model.column_costs.item(column) for column in columns], model.regression.columns
    if len(columns) > 1 and used:
        used_cost = log(len(used) / (1 - UNSELECTED_COLUMN_WEIGHT))
        costs = [
            used_cost if column in used else cost - log(UNSELECTED_COLUMN_WEIGHT)
            for column, cost in zip(columns, costs, strict=True)
        ]
    return sum(costs) - log(factorial(len(columns)))


def _get_columns(term: Term) -> tuple[int, ...]:
    return tuple([column for column, _ in term])
