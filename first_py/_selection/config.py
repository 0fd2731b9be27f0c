"""The configuration of a search: its limits, its goal, and the factors it must keep or skip."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

from first_py._data import Features, resolve_indices
from first_py.options import Goal, check_choice, check_count, check_fraction


@dataclass(frozen=True)
class SearchConfig:
    """The validated search options of `first`, with factors as indices.

    Attributes
    ----------
    n_forward, alpha, goal, fdr
        As for `first`. With `fdr`, `alpha` is the level of a selection of one factor.
    max_factors
        The limit on selected factors, not counting `included_constants`.
    included_factors
        The factors that are always selected.
    included_constants
        The factors in `include` that have no column. They are reported as selected, but take no
        part in the search.
    excluded_factors
        The factors that are never selected.
    """

    n_forward: int = 2
    alpha: float = 0.01
    goal: Goal = "needed"
    max_factors: int | None = None
    included_factors: tuple[int, ...] = ()
    included_constants: tuple[int, ...] = ()
    excluded_factors: tuple[int, ...] = ()
    fdr: float | None = None

    def count_discoveries(self, selected: Sequence[int]) -> int:
        """Return the number of `selected` factors that had to pass a test, or 1 if none did."""
        return max(len(set(selected) - set(self.included_factors)), 1)

    def compute_level(self, selected: Sequence[int]) -> float:
        """Return the level at which each of `selected` must pass."""
        return self.alpha if self.fdr is None else self.fdr * self.count_discoveries(selected)

    def compute_reselection_level(self, selected: Sequence[int]) -> float:
        """Return the level of a search without one of `selected`. They share alpha (Bonferroni)."""
        return self.alpha / (2 * max(len(selected), 1))

    def allows_size(self, factor_count: int) -> bool:
        """Return whether a selection of `factor_count` factors is within `max_factors`."""
        return self.max_factors is None or factor_count <= self.max_factors

    def list_candidates(self, features: Features, selected: Sequence[int]) -> list[int]:
        """Return the factors that may be added to `selected`: none, if it is at `max_factors`."""
        if not self.allows_size(len(selected) + 1):
            return []
        unavailable = {*selected, *self.excluded_factors}
        return [factor for factor in features.usable_factors if factor not in unavailable]


def build_search_config(
    features: Features,
    *,
    n_forward: int = SearchConfig.n_forward,
    alpha: float = SearchConfig.alpha,
    goal: Goal = SearchConfig.goal,
    include: Any = None,
    max_factors: int | None = None,
    fdr: float | None = None,
) -> SearchConfig:
    """Validate the search options of `first`, and resolve `include` among `features`."""
    included = resolve_indices(features.names, include, "include")
    check_choice("goal", goal, get_args(Goal))
    check_count("n_forward", n_forward, 1)
    check_fraction("alpha", alpha)
    if fdr is not None:
        check_fraction("fdr", fdr)
    check_count("max_factors", max_factors, max(len(included), 1), optional=True)
    constants = tuple(factor for factor in included if not features.factor_columns[factor])
    return SearchConfig(
        n_forward=int(n_forward),
        alpha=float(alpha if fdr is None else fdr),
        fdr=None if fdr is None else float(fdr),
        goal=goal,
        max_factors=None if max_factors is None else int(max_factors) - len(constants),
        included_factors=tuple(factor for factor in included if factor not in constants),
        included_constants=constants,
    )
