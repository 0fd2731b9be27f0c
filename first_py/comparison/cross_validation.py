"""`compare`: the cross-validated error of FIRST and of each baseline."""

import time
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from first_py._api.selection import first
from first_py._data.arguments import get_named_columns
from first_py._data.censoring import compute_concordance
from first_py._data.reader import MIN_ROW_COUNT
from first_py._extras import import_extra
from first_py._parallel import resolve_worker_count
from first_py.comparison.baselines import fit_predict_ridge, fit_predict_stepwise, fit_stepwise
from first_py.comparison.dataset import ComparisonDataset, Fold
from first_py.comparison.folds import generate_folds
from first_py.comparison.formulas import evaluate_main_effects
from first_py.comparison.predictors import (
    FoldSelections,
    ModelPredictor,
    predict_with_baseline,
    predict_with_own_model,
)
from first_py.linear.frame import read_formula
from first_py.options import OPTION_DEFAULTS, FirstKeywords, Options
from first_py.results import Comparison


class _Method(NamedTuple):
    """A compared method: the factors that it uses on all rows, and its predictions for a fold."""

    name: str
    factor_names: list[str]
    predict: Callable[[Fold], NDArray]


def compare(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    cv: Any = 5,
    model: Any = None,
    **options: Unpack[FirstKeywords],
) -> Comparison:
    """Cross-validate FIRST, stepwise selection and ridge regression on the same folds.

    Selection, and the imputation of missing values in X, happen inside each fold. Every method is
    scored on every held-out row.

    Parameters
    ----------
    X, y, data
        X and y as for `first`, where y is one column of numbers or of classes. Or a formula of
        main effects, such as ``"log(price) ~ . - id"``, and its data.
    cv : int, "bootstrap", scikit-learn splitter or list of (train, test) indices
        An integer gives that many shuffled folds or, for time-ordered rows without `groups`,
        expanding-window folds. "bootstrap" makes 20 draws, fits on the distinct rows drawn and
        scores on the out-of-bag rows. Neither splits a group, nor a region of `coordinates`.
    model : scikit-learn estimator, optional
        Fitted to FIRST's factors and, as a reference, to all columns. The default is boosted
        trees. With classes, a model's `predict_proba` is used if it has one.
    **options
        As for `first`. `groups` is also passed to the splitter, and `random_state` seeds the
        folds. `sample_weight` applies to every fit and to the errors.

    Returns
    -------
    Comparison
        The `factors` that each method uses on all rows, its mean squared `error` on held-out
        rows, and its `seconds` over the folds. The error of classes is the Brier score, and that
        of a censored y is 1 less the concordance.
    """
    import_extra("sklearn", "sklearn")
    if parsed_formula := read_formula(X, y, data):
        formula, columns = parsed_formula
        option_columns = chain.from_iterable(get_named_columns(None, options).values())
        data = y if data is None else data
        X, y = evaluate_main_effects(formula, columns, data, list(option_columns))
    selection = first(X, y, **options)  # This also validates the data and the options.

    settings = Options.from_keywords(
        {name: value for name, value in options.items() if name in OPTION_DEFAULTS}
    )
    dataset = ComparisonDataset(X, y, settings)
    seed = int(settings.create_rng().integers(2**31))
    predictor = ModelPredictor(dataset, model, seed, resolve_worker_count(settings.n_jobs))
    is_time_ordered = not {"order", "panel", "raster"}.isdisjoint(selection.row_dependence)
    folds = list(generate_folds(dataset, cv, seed, is_time_ordered=is_time_ordered))
    _check_fold_sizes(folds)

    selections = FoldSelections(dataset, options)
    methods = [
        _Method(
            "FIRST + model",
            selection.selected,
            partial(predictor.predict_after_selection, selections),
        ),
        *_build_reference_methods(dataset, predictor),
    ]
    if settings.method == "calibrated":
        predict = partial(predict_with_own_model, dataset, selections)
        methods.append(_Method("FIRST's own model", selection.selected, predict))
    fold_errors, seconds = [], []
    for method in methods:
        start_time = time.perf_counter()
        fold_errors.append([_compute_fold_error(method, dataset, fold) for fold in folds])
        seconds.append(time.perf_counter() - start_time)
    if settings.method == "calibrated":
        seconds[-1] += selections.seconds  # The first method has already paid for the selections.
    return Comparison(
        methods=tuple(method.name for method in methods),
        factors=tuple(tuple(method.factor_names) for method in methods),
        fold_errors=np.array(fold_errors),
        seconds=np.array(seconds),
        metric=_get_metric_name(dataset),
        ignored_columns=selection.ignored_columns,
        inferred_categorical=selection.inferred_categorical,
        is_censored=selection.is_censored,
        row_dependence=selection.row_dependence,
    )


def _get_metric_name(dataset: ComparisonDataset) -> str:
    if dataset.events is not None:
        return "1 - concordance"
    return "Brier score" if dataset.is_multiclass else "mean squared error"


def _check_fold_sizes(folds: list[Fold]) -> None:
    if not folds or any(len(fold.train) < MIN_ROW_COUNT or len(fold.test) == 0 for fold in folds):
        raise ValueError(
            f"Every fold of cv needs at least {MIN_ROW_COUNT} rows to train on and 1 to score."
        )


def _build_reference_methods(
    dataset: ComparisonDataset, predictor: ModelPredictor
) -> list[_Method]:
    """Return the linear baselines on `dataset`, and the model of `predictor` on all columns."""
    rows = np.arange(dataset.row_count)
    X, _ = dataset.encode_factors(dataset.factor_columns, Fold(train=rows, test=rows[:0]))
    stepwise_fits = [fit_stepwise(X, y) for y in dataset.targets.T] if X else []
    stepwise_terms = [term for fit in stepwise_fits for term in fit.terms]
    nonconstant_factors = dataset.get_source_factors(X)
    predict_baseline = partial(predict_with_baseline, dataset)
    return [
        _Method(
            "stepwise",
            dataset.get_source_factors(stepwise_terms),
            partial(predict_baseline, fit_predict_stepwise),
        ),
        _Method("ridge", nonconstant_factors, partial(predict_baseline, fit_predict_ridge)),
        _Method(
            "model on all columns",
            nonconstant_factors,
            partial(predictor.predict, dataset.factor_columns),
        ),
    ]


def _compute_fold_error(method: _Method, dataset: ComparisonDataset, fold: Fold) -> float:
    """Return the weighted error of `method` on the test rows of `fold`."""
    if np.ptp(dataset.y[fold.train]) == 0:
        # The training rows can lack a rare class entirely, and then there is nothing to fit.
        predictions = dataset.targets[fold.train[0]]
    else:
        try:
            predictions = method.predict(fold)
        except ValueError as error:
            error.add_note(f"Raised in a fold of cv with {len(fold.train)} training rows.")
            raise
    if dataset.events is not None:
        return 1 - _compute_fold_concordance(predictions, dataset, fold.test)
    squared_errors = np.sum((dataset.targets[fold.test] - predictions) ** 2, axis=1)
    return float(np.average(squared_errors, weights=dataset.get_weights(fold.test)))


def _compute_fold_concordance(risks: NDArray, dataset: ComparisonDataset, rows: NDArray) -> float:
    """Return the concordance of `risks` on the `rows` of a censored `dataset`."""
    weights = None if dataset.sample_weights is None else dataset.sample_weights[rows]
    risks, events = np.resize(risks, len(rows)), np.asarray(dataset.events)[rows]
    concordance = compute_concordance(risks, dataset.y[rows], events, weights)
    if np.isnan(concordance):
        raise ValueError("A fold of cv has no event that another row outlives. Use fewer folds.")
    return concordance
