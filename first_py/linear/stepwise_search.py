"""Stepwise selection by F tests or by an information criterion."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from first_py._warnings import warn_user
from first_py.linear.criteria import compare_nested_models
from first_py.linear.frame import read_model_frame
from first_py.linear.search import (
    TIE_TOLERANCE,
    Candidates,
    Selection,
    Submodel,
    build_null_model,
    find_first_minimum,
)
from first_py.linear.table import Table
from first_py.options import check_choice, check_fraction

Direction = Literal["forward", "backward", "both"]
Criterion = Literal["f", "aic", "aicc", "bic"]
Start = Literal["null", "full"]


class _Step(NamedTuple):
    """A row of the path: a label such as "+ x0", and the RSS and rank after the step."""

    label: str
    rss: float
    rank: int


def stepwise(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    direction: Direction = "both",
    criterion: Criterion = "aic",
    alpha: float = 0.05,
    include: str | Iterable[str] | None = None,
    start: Start | None = None,
) -> Selection:
    """Select terms by adding or dropping one at a time, as R's step does.

    All columns of a term enter or leave together, and every model respects marginality and has at
    least one residual degree of freedom.

    Parameters
    ----------
    X, y, data
        As for `lm`. The columns of X, or the formula's terms, are the scope.
    direction : {"both", "forward", "backward"}
    criterion : {"aic", "aicc", "bic", "f"}
        "f" drops the term with the largest p-value above `alpha` or, if there is none, adds the
        term with the smallest p-value below `alpha`.
    alpha : float
        The significance level of the F tests.
    include : str or list of str, optional
        Terms that are in every model, along with their margins.
    start : {"null", "full"}, optional
        The initial model. The default is "full" for a backward search, and otherwise "null".

    Returns
    -------
    Selection
        Its path has the df, rss, criterion (AIC under "f"), f and p of each step.
    """
    _check_options(direction, criterion, alpha, start)
    frame = read_model_frame(X, y, data)
    all_terms = tuple(range(len(frame.formula.terms)))
    forced_terms = frame.formula.find_terms_with_margins(include)
    model = build_null_model(frame).add_terms(forced_terms)
    if direction == "backward" or start == "full":
        free_terms = [term for term in all_terms if term not in forced_terms]
        # Ties are broken in the order of `terms`, which must be the formula's order.
        model = model.add_terms(free_terms)._replace(terms=all_terms)
    model.check_residual_df(criterion)
    model, steps = _run_search(model, forced_terms, direction, criterion, alpha)
    return model.build_selection(model.terms, _build_path(model, steps, direction, criterion))


def _check_options(direction: str, criterion: str, alpha: float, start: str | None) -> None:
    """Validate each option of `stepwise`, and the combination of `direction` and `start`."""
    check_choice("direction", direction, get_args(Direction))
    check_choice("criterion", criterion, get_args(Criterion))
    check_fraction("alpha", alpha)
    if start is not None:
        check_choice("start", start, get_args(Start))
    if (direction, start) in (("forward", "full"), ("backward", "null")):
        raise ValueError(
            f"direction={direction!r} has no possible step from start={start!r}. Omit start."
        )


def _run_search(
    model: Submodel, forced_terms: list[int], direction: str, criterion: str, alpha: float
) -> tuple[Submodel, list[_Step]]:
    """Step from `model` until no step improves `criterion`. Return the last model and the steps."""
    labels = model.frame.formula.labels
    addable_terms = range(0 if direction == "backward" else len(labels))
    visited_models = [set(model.terms)]
    steps = [_Step("<start>", model.qr.rss, model.qr.rank)]
    while True:
        removals = model.evaluate_removals(model.terms if direction == "forward" else forced_terms)
        term = _choose_term(model, removals, addable_terms, criterion, alpha)
        if term is None:
            break
        if term in model.terms:
            model, sign = model.drop_term(term), "-"
        else:
            model, sign = model.add_terms([term]), "+"
        steps.append(_Step(f"{sign} {labels[term]}", model.qr.rss, model.qr.rank))
        if set(model.terms) in visited_models:
            # F tests on terms of unequal df optimize no single objective, so they might cycle.
            warn_user("The search stopped because it returned to an earlier model.")
            break
        visited_models.append(set(model.terms))
    return model, steps


def _choose_term(
    model: Submodel, removals: Candidates, addable_terms: range, criterion: str, alpha: float
) -> int | None:
    """Return the best term to drop among `removals` or add among `addable_terms`, or None."""
    aliased_terms = removals.terms[removals.rank == model.qr.rank]
    if aliased_terms.size:  # As in R, first drop the last term that has no degree of freedom.
        return int(aliased_terms[-1])
    additions = model.evaluate_additions(addable_terms)
    candidates = Candidates(
        terms=np.concatenate([removals.terms, additions.terms]),
        rss=np.concatenate([removals.rss, additions.rss]),
        rank=np.concatenate([removals.rank, additions.rank]),
    )
    # An addition must raise the rank, and keep a residual degree of freedom.
    is_valid = (candidates.rank != model.qr.rank) & (candidates.rank < model.frame.row_count)
    candidates = Candidates(*(field[is_valid] for field in candidates))
    if criterion == "f":
        return _choose_by_f_test(model, candidates, alpha)
    return _choose_by_criterion(model, candidates, criterion)


def _choose_by_criterion(model: Submodel, candidates: Candidates, criterion: str) -> int | None:
    """Return the term of `candidates` that lowers `criterion` most, or None if none lowers it."""
    scores = model.compute_scores(criterion, candidates.rss, candidates.rank)
    current_score = model.compute_scores(criterion, model.qr.rss, model.qr.rank)
    if current_score <= scores.min(initial=np.inf) + TIE_TOLERANCE:
        return None
    return int(candidates.terms[find_first_minimum(scores)])


def _choose_by_f_test(model: Submodel, candidates: Candidates, alpha: float) -> int | None:
    """Return a term of `candidates`, or None if no F test at level `alpha` calls for a step.

    The least significant removal takes precedence over the most significant addition.
    """
    qr = model.qr
    _, _, f_statistics, p_values = compare_nested_models(
        qr.clip_rss(qr.rss),
        qr.rank,
        qr.clip_rss(candidates.rss),
        candidates.rank,
        model.frame.row_count,
    )
    is_removable = (candidates.rank < qr.rank) & (p_values > alpha)
    is_addable = (candidates.rank > qr.rank) & (p_values < alpha)
    if is_removable.any():
        priorities = np.where(is_removable, p_values, 0)
    elif is_addable.any():
        # Very small p-values all underflow to 0, so F breaks the ties.
        has_min_p_value = p_values <= p_values[is_addable].min() * (1 + TIE_TOLERANCE)
        priorities = np.where(is_addable & has_min_p_value, f_statistics, 0)
    else:
        return None
    return int(candidates.terms[np.argmax(priorities >= priorities.max() * (1 - TIE_TOLERANCE))])


def _build_path(model: Submodel, steps: list[_Step], direction: str, criterion: str) -> Table:
    """Tabulate `steps`, with the score of each and its F test against the previous step."""
    rss = np.array([step.rss for step in steps])
    rank = np.array([step.rank for step in steps])
    clipped_rss = model.qr.clip_rss(rss)
    tests = compare_nested_models(
        clipped_rss[:-1], rank[:-1], clipped_rss[1:], rank[1:], model.frame.row_count
    )
    reported_criterion = "aic" if criterion == "f" else criterion
    columns = {
        "df": np.append(np.nan, tests.df),
        "rss": rss,
        reported_criterion: model.compute_scores(reported_criterion, rss, rank),
        "f": np.append(np.nan, tests.f_statistic),
        "p": np.append(np.nan, tests.p_value),
    }
    return Table([step.label for step in steps], columns, f"stepwise: {direction}, by {criterion}")
