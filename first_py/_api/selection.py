"""`first`: select factors by either method, and report their importances."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack, get_args

import numpy as np

from first_py._api.assumptions import describe_assumptions
from first_py._api.common import (
    create_executor,
    get_min_std_error,
    run_calibrated_search,
    scatter_by_factor,
)
from first_py._api.prediction import defer_fit
from first_py._data import Features, group_columns_by_factor
from first_py._data.source import Source
from first_py._data.table import Table
from first_py._inference.optimism import estimate_optimism
from first_py._inference.selection_model import SelectionModel
from first_py._selection.config import SearchConfig, build_search_config
from first_py._selection.fit import CalibratedFit
from first_py._selection.goals import GoalSelection
from first_py._selection.history import SearchHistory
from first_py._sobol.clusters import find_clusters
from first_py._sobol.conditional_variance import build_projection_scorer
from first_py._sobol.explained_variance import ExplainedVariances
from first_py._sobol.first_order import estimate_first_order
from first_py._sobol.importance import Importances, compute_importances
from first_py._warnings import warn_user
from first_py.model import DeferredEffects
from first_py.options import Goal, Link, Options, SharedKeywords, check_choice
from first_py.results import Cluster, Selection, Step
lazy from first_py._neighbors.builders import load_scorer
lazy from first_py._selection import published


def first(
    X: Any,
    y: Any,
    *,
    goal: Goal = "needed",
    n_forward: int = 2,
    alpha: float = 0.01,
    fdr: float | None = None,
    importance: Literal["total", "shapley"] = "total",
    include: Any = None,
    max_factors: int | None = None,
    link: Link = "auto",
    positive_class: Any = None,
    **options: Unpack[SharedKeywords],
) -> Selection:
    """Select the factors that matter for y, and say how much each one does.

    Parameters
    ----------
    X : array or data frame of shape (rows, columns)
        The inputs: numbers, categories, text or dates, with or without missing values.
    y : array, series or data frame
        The response: numbers, class labels, or several numeric columns. Or the name of a column
        of X.
    goal : {"needed", "predict", "relevant"}
        "needed" keeps the factors that the others cannot replace. "predict" adds those that may
        help a model, and "relevant" all that are related to y or to a needed factor. Added factors
        have an importance of 0. The published method ignores it.
    n_forward : int
        The most forward runs. Each gives the candidates that were dropped early another chance.
    alpha : float
        The approximate chance that any factor which does not matter is selected. The published
        method makes no tests and ignores it.
    fdr : float, optional
        Control the false discovery rate at this level, in place of `alpha`: the expected fraction
        of the selected factors that do not matter. It finds more of many weak factors.
    importance : {"total", "shapley"}
        Total Sobol' indices or Shapley effects, among the selected factors.
    include : names or positions, optional
        Factors to force in. They are never removed, and may score 0.
    max_factors : int, optional
        The most factors to select, the included ones among them. If more qualify, the default
        method selects the subset of this size that predicts best.
    link : {"auto", "identity", "log", "logit"}
        The link of `Selection.model`; "logit" is a softmax for three or more classes. Importances
        remain fractions of the variance of y itself. The published method fits no model.
    positive_class : label, optional
        Of two classes, the one whose probability effects and contributions describe. By default it
        is the later in sorted order.
    **options
        `method`, `groups`, `n_jobs` and the others that `first_py.Options` describes.

    Returns
    -------
    Selection
        With `selected`, `columns`, `importance`, `std_error`, `support`, `p_values`,
        `tentative`, `explained_variance`, `first_order`, `clusters`, `equivalent_factors`, `model`,
        `effects`, `interactions`, `steps` and `write_report`.

    References
    ----------
    Huang and Joseph, "Factor Importance Ranking and Selection using Total Indices",
    Technometrics, 2025.

    Examples
    --------
    >>> from first_py import datasets, first
    >>> data = datasets.ishigami(1000, 6)
    >>> sorted(first(data.X, data.y).selected)
    ['x0', 'x1', 'x2']
    """
    check_choice("importance", importance, ("total", "shapley"))
    settings = Options.from_keywords(options)
    check_choice("link", link, get_args(Link))
    is_passed = {
        "link": link != "auto",
        "positive_class": positive_class is not None,
        "fdr": fdr is not None,
    }
    if settings.method == "published" and any(is_passed.values()):
        names = " and ".join(name for name in is_passed if is_passed[name])
        raise ValueError(
            f"The published method fits no model, and makes no tests. Remove {names}, or pass "
            "method='calibrated'."
        )
    select = (
        _select_published
        if settings.method == "published"
        else partial(_select_calibrated, link=link, positive_class=positive_class)
    )
    with create_executor(settings):
        return select(
            X,
            y,
            settings,
            use_shapley=importance == "shapley",
            goal=goal,
            n_forward=n_forward,
            alpha=alpha,
            fdr=fdr,
            include=include,
            max_factors=max_factors,
        )


def _select_published(
    X: Any, y: Any, options: Options, *, use_shapley: bool, **search_options: Any
) -> Selection:
    (table, source), scorer, seed = load_scorer(X, y, options)
    config = build_search_config(table.features, **search_options)
    history = SearchHistory(table.features.names, options.verbose)
    selected = published.select_factors(scorer, config, history)
    importances = compute_importances(scorer, selected, seed, use_shapley=use_shapley)
    return _build_selection(table, source, options, config, selected, importances, history.steps)


def _select_calibrated(
    X: Any,
    y: Any,
    options: Options,
    *,
    use_shapley: bool,
    link: Link,
    positive_class: Any,
    **search_options: Any,
) -> Selection:
    may_stream = search_options["goal"] != "relevant" and options.weight_type != "frequency"
    run = run_calibrated_search(X, y, options, may_stream=may_stream, **search_options)
    source, selection, config, steps, seed = run
    fit, names = selection.fit, selection.fit.table.features.names
    scorer = build_projection_scorer(fit.model, options, seed)
    importances = compute_importances(scorer, fit.selected, seed, use_shapley=use_shapley)
    sharing = _summarize_sharing(scorer.model, importances.variances)
    noise_scale = 1 + _estimate_optimism(fit, config)
    explained_fraction = importances.variances.compute_explained_fraction()
    if fit.min_explained_fraction > explained_fraction:
        noise_scale *= (1 - fit.min_explained_fraction) / (1 - explained_fraction)
        # Least squares fits a single factor well, so only the denominator of its index changes.
        sharing["first_order"] *= explained_fraction / fit.min_explained_fraction
    # A member of a cluster ranks with the cluster, as in the printout.
    joint = {
        name: cluster.importance for cluster in sharing["clusters"] for name in cluster.factors
    }
    ranks = [
        joint.get(names[f], value)
        for f, value in zip(fit.selected, importances.values, strict=True)
    ]
    by_importance = [fit.selected[i] for i in np.lexsort([-importances.values, np.negative(ranks)])]
    deferred_fit = defer_fit(run, by_importance, options.task, link, positive_class)
    return _build_selection(
        fit.table,
        source,
        options,
        config,
        selection.selected,
        importances,
        steps,
        noise_scale=noise_scale,
        goal=config.goal,
        fdr=config.fdr,
        also_kept=tuple(names[factor] for factor in selection.added),
        equivalent_factors=_name_equivalents(selection),
        _deferred_fit=deferred_fit,
        effects=DeferredEffects(deferred_fit),
        **sharing,
        **_summarize_tests(fit.table.features, selection),
    )


def _build_selection(
    table: Table,
    source: Source,
    options: Options,
    config: SearchConfig,
    selected: tuple[int, ...],
    importances: Importances,
    steps: list[Step],
    noise_scale: float = 1.0,
    **method_fields: Any,
) -> Selection:
    """Return the result for `selected`, with `method_fields` that only one method provides.

    `noise_scale` corrects the noise variance of `importances`.
    """
    features, variances = table.features, importances.variances
    included = (*config.included_factors, *config.included_constants)
    _warn_about_id_factors(features, set(selected) - set(included))
    zero_std_error = variances.compute_zero_std_error()
    searched_count = variances.scorer.sample.table.rows.source_row_count
    if options.method == "calibrated":
        zero_std_error = max(
            zero_std_error, get_min_std_error(variances.scorer.sample.table, table)
        )
    std_error = scatter_by_factor(features, features.usable_factors, zero_std_error)
    std_error[list(importances.factors)] = importances.std_errors
    explained_fraction = variances.compute_explained_fraction()
    explained_fraction = max(explained_fraction - (noise_scale - 1) * (1 - explained_fraction), 0.0)
    result = Selection(
        names=features.names,
        importance=scatter_by_factor(features, importances.factors, importances.values),
        std_error=std_error,
        support=scatter_by_factor(features, [*selected, *included], 1.0) > 0,
        explained_variance=explained_fraction,
        noise_variance=(1 - explained_fraction) * table.target.variance,
        steps=tuple(steps),
        method=options.method,
        n_rows=table.rows.source_row_count,
        n_rows_searched=searched_count,
        detectable=variances.compute_detectable_fraction(),
        **describe_assumptions(table),
        **method_fields,
    )
    return replace(result, labels=_get_column_labels(source, options, result.selected))


def _estimate_optimism(fit: CalibratedFit, config: SearchConfig) -> float:
    """Return the fraction by which the choice of factors makes `fit` understate the noise."""
    model = fit.compared_model
    chosen = [factor for factor in model.factors if factor not in config.included_factors]
    candidates = [f for f in model.dataset.table.features.usable_factors if f not in fit.selected]
    return estimate_optimism(model, chosen, candidates)


def _get_column_labels(source: Source, options: Options, names: Iterable[str]) -> tuple[Any, ...]:
    """Return the labels in X of the columns that form the factors with `names`."""
    container = source.container
    columns_by_factor = group_columns_by_factor(container.names, options.factor_groups)
    return tuple(container.get_label(index) for name in names for index in columns_by_factor[name])


def _summarize_tests(features: Features, selection: GoalSelection) -> dict[str, Any]:
    """Return the `p_values`, `tentative` and `closest` fields of a `Selection`."""
    by_factor = selection.fit.log_p_values
    log_p = scatter_by_factor(features, list(by_factor), list(by_factor.values()), np.inf)
    unselected_log_p = log_p.copy()
    unselected_log_p[list(selection.selected)] = np.inf
    has_closest = unselected_log_p.min() < np.inf
    return {
        "p_values": np.exp(np.minimum(log_p, 0)),
        "tentative": tuple(features.names[factor] for factor in selection.tentative),
        "closest": features.names[unselected_log_p.argmin()] if has_closest else None,
    }


def _summarize_sharing(model: SelectionModel, variances: ExplainedVariances) -> dict[str, Any]:
    """Return the `first_order` and `clusters` fields of a `Selection`."""
    names = model.dataset.table.features.names
    first_order = estimate_first_order(model.dataset, variances)
    clusters = tuple(
        Cluster(tuple(names[factor] for factor in factors), importance, std_error)
        for factors, importance, std_error in find_clusters(model, variances, first_order)
    )
    return {"first_order": first_order, "clusters": clusters}


def _name_equivalents(selection: GoalSelection) -> dict[str, tuple[str, ...]]:
    """Return the value of `Selection.equivalent_factors`."""
    names, selected = selection.fit.table.features.names, set(selection.selected)
    equivalents = selection.equivalents
    return {
        names[factor]: tuple(
            names[other] for _, other in equivalents.get(factor, ()) if other not in selected
        )
        for factor in selection.selected
    }


def _warn_about_id_factors(features: Features, selected: set[int]) -> None:
    for factor in sorted(features.id_factors & selected):
        warn_user(
            f"{features.names[factor]!r} was selected, but looks like an identifier or row "
            "counter. The rows may be sorted by y, or y may drift over time. Drop it if it is "
            "not an input."
        )
