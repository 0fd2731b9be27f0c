"""`substitutes`: which factors carry the same information as each selected one."""

from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

import numpy as np

from first_py._api.assumptions import describe_assumptions
from first_py._api.common import create_executor, run_calibrated_search
from first_py._data.subsets import Subset
from first_py._neighbors.builders import load_scorer
from first_py._neighbors.scorer import SubsetScorer
from first_py._selection import published
from first_py._selection.config import build_search_config
from first_py._selection.history import SearchHistory
from first_py._selection.reselection import Reselector
from first_py._sobol.conditional_variance import build_projection_scorer
from first_py._sobol.elimination import compute_explained_fractions
from first_py._sobol.partners import find_partners
from first_py.options import Options, SharedKeywords
from first_py.results import Substitute, Substitutes


def substitutes(
    X: Any, y: Any, *, n_forward: int = 2, alpha: float = 0.01, **options: Unpack[SharedKeywords]
) -> Substitutes:
    """Show which factors can replace each selected one.

    A factor can explain much alone and still have little importance, because others carry the
    same information. This names those others.

    Parameters
    ----------
    X, y, n_forward, alpha, **options
        As for `first`.

    Returns
    -------
    Substitutes
        For each selected factor: what it explains `alone`, the `replacements` that are selected
        when it is excluded, the selected `partners` that each explain at least half of what it
        does, and the `loss` without it. All are fractions of the variance of y.
    """
    settings = Options.from_keywords(options)
    reselect_without: Callable[[int], Subset]
    with create_executor(settings):
        if settings.method == "published":
            (table, _), scorer, _ = load_scorer(X, y, settings)
            config = build_search_config(table.features, n_forward=n_forward, alpha=alpha)
            history = SearchHistory(table.features.names, settings.verbose)
            selected = published.select_factors(scorer, config, history)
            reselect_without = partial(published.reselect_without, scorer, config, selected)
        else:
            run = run_calibrated_search(X, y, settings, n_forward=n_forward, alpha=alpha)
            scorer = build_projection_scorer(run.fit.model, settings, run.seed)
            table, selected = run.fit.table, run.fit.selected
            reselect_without = Reselector(run.fit.model, run.config).select_without
        partners = find_partners(scorer, selected)
        entries = [
            _build_substitute(scorer, selected, factor, reselect_without(factor), partners[factor])
            for factor in selected
        ]
        explained = float(compute_explained_fractions(scorer, scorer.score_subset(selected)))
    entries.sort(key=lambda entry: -entry.alone)
    return Substitutes(
        tuple(entries), min(explained, 1.0), settings.method, **describe_assumptions(table)
    )


def _build_substitute(
    scorer: SubsetScorer, selected: Subset, factor: int, reselected: Subset, partners: list[int]
) -> Substitute:
    """Describe `factor` of `selected`, given the selection `reselected` that excludes it."""
    names = scorer.sample.table.features.names
    scores = scorer.score_subsets([selected, reselected, (factor,)])
    # A debiased score can be negative, which would give a fraction above 1.
    fractions = np.minimum(compute_explained_fractions(scorer, scores), 1)
    with_factor, without_factor, alone = fractions.tolist()
    return Substitute(
        factor=names[factor],
        alone=alone,
        replacements=tuple(names[other] for other in reselected if other not in selected),
        partners=tuple(names[other] for other in partners),
        loss=max(with_factor - without_factor, 0.0),
    )
