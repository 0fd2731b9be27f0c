"""Sensitivity indices of every factor, and a ranking."""

from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from first_py._api.assumptions import describe_assumptions
from first_py._api.common import scatter_by_factor
from first_py._api.index_fit import IndexFit, build_indices, run_fit
from first_py._api.runs import copy_arguments
from first_py._api.study import compute_convergence, defer_model
from first_py._prediction.target import read_training_target
from first_py._prediction.target_labels import read_target_labels
from first_py._simulator.suggestions import read_layout
from first_py._sobol.estimates import UNINFORMATIVE_STD_ERROR
from first_py._sobol.shapley import TooManyPlayersError
from first_py.options import SharedKeywords
from first_py.results import Effect, Indices, Ranking, Sensitivity
from first_py.surrogate import DeferredStudy

# At this many factors, a matrix of second-order indices takes 32 MB.
MAX_SECOND_ORDER_FACTORS = 2000


def sensitivity(
    X: Any,
    y: Any,
    *,
    noise: bool = True,
    distributions: Any = None,
    threshold: float | None = None,
    positive_class: Any = None,
    **options: Unpack[SharedKeywords],
) -> Sensitivity:
    """Estimate total, first-order, second-order and Shapley indices and effects, from one fit.

    With independent inputs, the ANOVA decomposition writes the signal variance Var E[y | X] as a
    sum of variances Vᵤ over sets u of factors (Sobol', 2001). A total index is the fraction in the
    sets that contain a factor, and a first- or second-order index is the fraction in one set. No
    particular sampling design is required.

    Parameters
    ----------
    X, y, noise, distributions, threshold, **options
        As for `total_sobol`.
    positive_class : label, optional
        As for `first`.

    Returns
    -------
    Sensitivity
        With `total`, `first_order`, `shapley`, `second_order`, `effects` and
        `model`. A field that is undefined for these inputs, or exceeds a size limit,
        is None, and `omitted` gives the reason.

    Examples
    --------
    >>> from first_py import datasets, sensitivity
    >>> data = datasets.ishigami(2000, noise=0)
    >>> result = sensitivity(data.X, data.y)
    >>> result.total.values.round(1).tolist(), float(result.second_order[0, 2].round(1))
    ([0.6, 0.4, 0.2], 0.2)
    """
    if positive_class is not None and options.get("method") == "published":
        raise ValueError(
            "The published method fits no effect curves. Remove positive_class, or pass "
            "method='calibrated'."
        )
    summarize = partial(_build_sensitivity, positive_class=positive_class)
    return run_fit(summarize, X, y, noise, distributions, threshold, options)


def total_sobol(
    X: Any,
    y: Any,
    *,
    noise: bool = True,
    distributions: Any = None,
    threshold: float | None = None,
    **options: Unpack[SharedKeywords],
) -> Indices:
    """Estimate total Sobol' indices: the fraction of Var E[y | X] lost without each factor.

    Parameters
    ----------
    X, y
        As for `first`.
    noise : bool
        Whether to estimate the noise variance and exclude it from the indices. Pass False if y is
        a deterministic function of X.
    distributions : sequence, mapping or SALib problem, optional
        A SciPy distribution for each column of X, by position or by name; None for a column that
        has the distribution of its values. It states that the inputs are independent, and the
        indices are then those of these distributions, however the runs were laid out.
    threshold : float, optional
        Give the indices of the event ``y > threshold``, and its `exceedance_probability`.
    **options
        See `first_py.Options`.

    Returns
    -------
    Indices
        With `values`, `std_error`, `confidence_interval`, `explained_variance` and `by_output`.
    """
    summarize = partial(build_indices, kind="total")
    return run_fit(summarize, X, y, noise, distributions, threshold, options)


def first_order_sobol(
    X: Any,
    y: Any,
    *,
    noise: bool = True,
    distributions: Any = None,
    threshold: float | None = None,
    **options: Unpack[SharedKeywords],
) -> Indices:
    """Estimate first-order Sobol' indices: the fraction of Var E[y | X] due to each factor alone.

    Parameters
    ----------
    X, y, noise, distributions, threshold, **options
        As for `total_sobol`.

    Returns
    -------
    Indices
    """
    summarize = partial(build_indices, kind="first_order")
    return run_fit(summarize, X, y, noise, distributions, threshold, options)


def shapley_effects(
    X: Any,
    y: Any,
    *,
    noise: bool = True,
    distributions: Any = None,
    threshold: float | None = None,
    **options: Unpack[SharedKeywords],
) -> Indices:
    """Estimate Shapley effects: fractions of Var E[y | X] that sum to 1, even for dependent inputs.

    For independent inputs the default method computes them in closed form. Otherwise all subsets
    are evaluated for up to 10 factors, and permutations are sampled for up to 64, in which case the
    standard errors include the Monte Carlo error. For the default method, only factors that are
    associated with y count toward these limits.

    Parameters
    ----------
    X, y, noise, distributions, threshold, **options
        As for `total_sobol`.

    Returns
    -------
    Indices
    """
    summarize = partial(build_indices, kind="shapley")
    return run_fit(summarize, X, y, noise, distributions, threshold, options)


def rank_factors(
    X: Any,
    y: Any,
    *,
    noise: bool = True,
    distributions: Any = None,
    threshold: float | None = None,
    **options: Unpack[SharedKeywords],
) -> Ranking:
    """Rank factors by backward elimination, with the variance that each prefix explains.

    Parameters
    ----------
    X, y, noise, distributions, threshold, **options
        As for `total_sobol`.

    Returns
    -------
    Ranking
        With the `order` of the columns, and the fraction of Var E[y | X] that each prefix of it
        explains, as `explained_variance`.
    """
    return run_fit(_build_ranking, X, y, noise, distributions, threshold, options)


def _build_sensitivity(fit: IndexFit, positive_class: Any) -> Sensitivity:
    """Return every kind of index from `fit`, and its effects."""
    estimator, features = fit.estimator, fit.table.features
    total, first_order = build_indices(fit, "total"), build_indices(fit, "first_order")
    shapley, omitted = None, {}
    second_order: tuple[NDArray | None, NDArray | None] = None, None
    try:
        shapley = build_indices(fit, "shapley")
    except TooManyPlayersError as error:
        omitted["shapley"] = str(error)
    if fit.options.method == "published":
        omitted["second_order"] = "The published method has no second-order indices."
        omitted["effects"] = "The published method fits no effect curves."
    elif not estimator.independent_inputs:
        omitted["second_order"] = "Second-order indices have no meaning for dependent inputs."
    elif fit.factory is not None and fit.factory.design.is_star:
        omitted["second_order"] = "Second-order indices need runs that change two inputs."
    elif len(features.names) > MAX_SECOND_ORDER_FACTORS:
        omitted["second_order"] = (
            f"Second-order indices are limited to {MAX_SECOND_ORDER_FACTORS:,} factors."
        )
    else:
        second_order = _build_pair_matrices(fit)
    effects = _sort_effects(fit, estimator.estimate_effects(), total.values)
    if positive_class is not None:
        effects = _orient_effects(fit, effects, positive_class)
    study = _defer_study(fit, total, positive_class)
    return Sensitivity(
        total,
        first_order,
        shapley,
        *second_order,
        effects,
        omitted,
        study,
        **describe_assumptions(fit.table),
    )


def _build_ranking(fit: IndexFit) -> Ranking:
    """Return the ranking of all factors from `fit`."""
    order, (values, errors) = fit.estimator.rank_factors()
    has_signal = fit.estimator.has_signal
    features = fit.table.features
    # Factors that the estimator did not rank come last, and add no explained variance.
    order = list(dict.fromkeys([*order, *features.usable_factors, *range(len(features.names))]))
    final_value = values[-1] if len(values) else 0.0
    cumulative = scatter_by_factor(features, range(len(values)), values, final_value)
    errors = scatter_by_factor(features, range(len(errors)), errors)
    errors = errors if has_signal else np.maximum(errors, UNINFORMATIVE_STD_ERROR)
    row_count = fit.table.rows.source_row_count
    return Ranking(
        fit.names,
        np.array(order),
        cumulative,
        errors,
        fit.options.method,
        row_count,
        has_signal,
        **describe_assumptions(fit.table),
    )


def _orient_effects(
    fit: IndexFit, effects: dict[str, Effect], positive_class: Any
) -> dict[str, Effect]:
    """Return `effects`, which describe the later of two classes, for `positive_class`."""
    classes = read_training_target(fit.table, fit.source, fit.options.task).classes
    labels = read_target_labels(fit.source, classes, positive_class)
    return {
        name: replace(effect, mean=labels.sign * effect.mean, outputs=labels.output_names)
        for name, effect in effects.items()
    }


def _defer_study(fit: IndexFit, total: Indices, positive_class: Any) -> DeferredStudy | None:
    """Copy from `fit` what its model, its next runs and the convergence of `total` need."""
    run, factory = fit.run, fit.factory
    if run is None or factory is None:
        return None
    runs = None if factory.trainer is None else factory.trainer.runs
    # If the event itself was fitted, y is already its indicator.
    threshold = None if fit.estimator.estimate_exceedance() is None else fit.threshold
    estimate_totals = partial(
        total_sobol,
        noise=fit.noise,
        distributions=runs.stated_marginals if runs and fit.marginals else None,
        threshold=threshold,
        n_jobs=1,
        random_state=run.seed,
    )
    arguments = None
    if factory.columns:
        arguments = copy_arguments(fit.table, fit.source, factory.columns, runs, fit.options)
    rows = fit.table.rows.source_indices
    return DeferredStudy(
        defer_model(run, factory, fit.options.task, threshold, fit.names, positive_class),
        None if runs is None else read_layout(fit.source, rows, fit.marginals, run.seed),
        partial(compute_convergence, estimate_totals, arguments, total),
        run.seed,
    )


def _build_pair_matrices(fit: IndexFit) -> tuple[NDArray, NDArray]:
    """Return the symmetric matrices of second-order indices and of their standard errors."""
    pairs, estimates, zero_std_error = fit.estimator.estimate_second_order()
    factor_count = len(fit.names)
    matrices = np.zeros((factor_count, factor_count)), zero_std_error * (1 - np.eye(factor_count))
    for matrix, values in zip(matrices, estimates, strict=True):
        matrix[pairs[:, 0], pairs[:, 1]] = matrix[pairs[:, 1], pairs[:, 0]] = values
    return matrices[0], np.maximum(matrices[1], fit.min_std_error * (1 - np.eye(factor_count)))


def _sort_effects(
    fit: IndexFit, effects: dict[int, Effect], total_indices: NDArray
) -> dict[str, Effect]:
    """Key `effects` by name instead of column, in decreasing order of `total_indices`."""
    factors = np.argsort(-total_indices, kind="stable")
    columns = (column for factor in factors for column in fit.table.features.factor_columns[factor])
    ordered = (effects[column] for column in columns if column in effects)
    return {(name := fit.get_name(e.name)): replace(e, name=name) for e in ordered}
