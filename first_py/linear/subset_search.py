"""Exhaustive search for the best subset of terms, by branch and bound."""

from collections.abc import Iterable
from math import comb
from typing import Any, NamedTuple, get_args

import numpy as np

from first_py.linear.coding import build_coding
from first_py.linear.criteria import InformationCriterion
from first_py.linear.frame import ModelFrame, read_model_frame
from first_py.linear.search import (
    TIE_TOLERANCE,
    Selection,
    Submodel,
    build_null_model,
    find_first_minimum,
)
from first_py.linear.table import Table
from first_py.options import check_choice, check_count

MAX_SUBSET_COUNT = 2**20  # The bounds prune little when all terms are equally important.
MAX_SEARCH_COST = 4e11  # in multiplications, as _check_search_cost counts them: 3 or 4 minutes
_OVERHEAD_PER_SUBSET = 330_000  # the interpreter's time for one subset, in multiplications
_RSS_RATIO_DECIMALS = 10  # so that rounding error does not change the order of tied terms


class _SubsetFit(NamedTuple):
    """The sorted term indices of a model, with its rank and RSS."""

    terms: list[int]
    rank: int
    rss: float


def best_subsets(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    criterion: InformationCriterion = "bic",
    max_terms: int | None = None,
    include: str | Iterable[str] | None = None,
) -> Selection:
    """Find the best model of each size among all that respect marginality.

    The search may cover 2**20 subsets: all subsets of 20 terms, or the small subsets of more terms.
    The limit is lower if terms have many columns. A larger search raises ValueError at once.

    Parameters
    ----------
    X, y, data
        As for `lm`. The columns of X, or the formula's terms, are the scope.
    criterion : {"bic", "aic", "aicc"}
        Ranks the models. Among models of equal rank, each criterion gives the order of RSS.
    max_terms : int, optional
        The largest number of terms in a model, counting `include`.
    include : str or list of str, optional
        Terms that are in every model, along with their margins.

    Returns
    -------
    Selection
        The best model overall. Its path has the size, rank, rss and criterion of the best model of
        each size.
    """
    check_choice("criterion", criterion, get_args(InformationCriterion))
    frame = read_model_frame(X, y, data)
    term_count = len(frame.formula.terms)
    forced_terms = frame.formula.find_terms_with_margins(include)
    free_terms = [term for term in range(term_count) if term not in forced_terms]
    check_count("max_terms", max_terms, len(forced_terms), optional=True)
    # Every model keeps one residual degree of freedom.
    max_size = min(term_count, frame.row_count - 1 - frame.formula.intercept)
    if max_terms is not None:
        max_size = min(max_size, max_terms)
    _check_search_cost(frame, free_terms, max_size)
    root = build_null_model(frame).add_terms(forced_terms)
    root.check_residual_df(criterion)
    fits = _find_best_of_each_size(root, free_terms, max_size, criterion)
    path = _build_path(root, fits, criterion)
    return root.build_selection(fits[path[criterion].argmin()].terms, path)


def _find_best_of_each_size(
    root: Submodel, free_terms: list[int], max_size: int, criterion: str
) -> list[_SubsetFit]:
    """Return the best extension of `root` by `free_terms` for each size up to `max_size` terms."""
    best_fits = {len(root.terms): _SubsetFit(list(root.terms), root.qr.rank, root.qr.rss)}
    if max_size <= len(root.terms):
        return list(best_fits.values())
    best_scores = np.full(max_size + 1, np.inf)  # indexed by size

    def search_subtree(model: Submodel, remaining_terms: list[int]) -> None:
        """Update `best_fits` with every extension of `model` by a subset of `remaining_terms`."""
        size = len(model.terms) + 1
        terms, rss, rank = model.evaluate_additions(remaining_terms)
        scores = model.compute_scores(criterion, rss, rank)
        # An addition must raise the rank, and keep a residual degree of freedom.
        scores[(rank == model.qr.rank) | (rank >= model.frame.row_count)] = np.inf
        if scores.min(initial=np.inf) < best_scores[size] - TIE_TOLERANCE:
            best = find_first_minimum(scores)
            best_scores[size] = scores[best]
            best_fits[size] = _SubsetFit(sorted([*model.terms, terms[best]]), rank[best], rss[best])
        if size == max_size:
            return
        rss_bounds = _compute_rss_bounds(model, remaining_terms)
        for candidate in np.flatnonzero(np.isfinite(scores)):
            index = remaining_terms.index(terms[candidate])
            later_terms = remaining_terms[index + 1 :]
            # Each further term raises the rank by at least 1.
            added_counts = np.arange(1, min(max_size - size, len(later_terms)) + 1)
            min_ranks = rank[candidate] + added_counts
            score_bounds = model.compute_scores(criterion, rss_bounds[index], min_ranks)
            if (score_bounds < best_scores[size + added_counts] - TIE_TOLERANCE).any():
                search_subtree(model.add_terms([terms[candidate]]), later_terms)

    search_subtree(root, _sort_terms(root, free_terms))
    return list(best_fits.values())


def _sort_terms(root: Submodel, terms: list[int]) -> list[int]:
    """Sort `terms` by degree, and then by the RSS after adding each to `root`.

    Margins must precede their interactions. Visiting strong terms first tightens the bounds.
    """
    rss, _ = root.qr.evaluate_additions(root.get_column_groups(terms))
    rss_ratios = (rss / root.qr.clip_rss(root.qr.rss)).round(_RSS_RATIO_DECIMALS)
    degrees = [len(root.frame.formula.terms[term]) for term in terms]
    return [terms[index] for index in np.lexsort((rss_ratios, degrees))]


def _compute_rss_bounds(model: Submodel, terms: list[int]) -> np.ndarray:
    """Return, for each i, the RSS of `model` plus ``terms[i:]``: a lower bound for any subset."""
    full_qr = model.add_terms(terms[::-1]).qr
    squared_effects = np.zeros(full_qr.work.shape[1])
    squared_effects[list(full_qr.basis)] = full_qr.effects**2
    sums_of_squares = [
        squared_effects[group.start : group.stop].sum() for group in model.get_column_groups(terms)
    ]
    return full_qr.rss + np.cumsum([0.0, *sums_of_squares])


def _build_path(root: Submodel, fits: list[_SubsetFit], criterion: str) -> Table:
    """Tabulate the size, rank, RSS and `criterion` of each of `fits`."""
    labels = root.frame.formula.labels
    rank = np.array([fit.rank for fit in fits])
    rss = np.array([fit.rss for fit in fits])
    columns = {
        "size": np.array([len(fit.terms) for fit in fits]),
        "rank": rank,
        "rss": rss,
        criterion: root.compute_scores(criterion, rss, rank),
    }
    rows = [" + ".join(labels[term] for term in fit.terms) or "<none>" for fit in fits]
    return Table(rows, columns, f"best subsets: by {criterion}")


def _check_search_cost(frame: ModelFrame, free_terms: list[int], max_size: int) -> None:
    """Raise ValueError if an unpruned search of `free_terms` up to `max_size` exceeds the limits.

    The message gives the largest `max_terms` that is accepted.
    """
    groups = build_coding(frame, for_search=True).groups
    column_count = sum(map(len, groups))
    forced_count = len(groups) - len(free_terms)
    widths = sorted(len(groups[term]) for term in free_terms)
    mean_width = sum(widths) / max(len(free_terms), 1)
    # A term takes one Householder reflection for each of its columns. To evaluate the term, they
    # are applied to its own columns. To descend into its subtree, they are applied to all columns.
    cost_per_column = min(frame.row_count, column_count) * mean_width
    evaluation_cost = _OVERHEAD_PER_SUBSET + cost_per_column * mean_width
    subset_count = 1
    min_model_width = 0
    for size in range(1, max_size - forced_count + 1):
        parent_count = subset_count
        subset_count += comb(len(free_terms), size)
        cost = subset_count * evaluation_cost + parent_count * cost_per_column * column_count
        # The search never extends a model that has as many columns as rows.
        is_reachable = min_model_width < frame.row_count
        if subset_count > MAX_SUBSET_COUNT or (cost > MAX_SEARCH_COST and is_reachable):
            raise ValueError(
                f"{len(free_terms)} terms, with {sum(widths):,} columns, have too many subsets to "
                f"search in minutes. Pass max_terms={forced_count + size - 1} or less, "
                "or use stepwise."
            )
        min_model_width += widths[size - 1]
