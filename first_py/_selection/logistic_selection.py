"""Correcting the result for two classes that a logistic regression separates far better.

Least squares follows a sharp boundary only roughly, and counts the rest as noise. Correlated
columns can take up that misfit.
"""

from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._inference.forward_tests import run_marginal_tests
from first_py._inference.selection_model import SelectionModel
from first_py._model.basis import RAW_VALUE
from first_py._model.binning import Term
from first_py._model.hyperparameters import (
    MAX_CALIBRATED_NOISE_RATIO,
    MAX_LOGISTIC_NOISE_RATIO,
    MAX_LOGISTIC_TERM_COUNT,
    MAX_UNSCREENED_VALUE_COUNT,
    MIN_LOGISTIC_TERM_GAIN,
    SHARP_EXPLAINED_FRACTION,
)
from first_py._model.logistic import LogisticSearch
from first_py._model.raw_values import ValueReader, evaluate_on_rows
from first_py._model.regression import BasisRegression
from first_py._selection.config import SearchConfig
from first_py._selection.fit import CalibratedFit
from first_py._selection.history import SearchHistory
from first_py._selection.replacement import try_selection
from first_py._selection.value_terms import (
    get_value_term,
    list_numeric_columns,
)


class _LogisticModel(NamedTuple):
    """The `factors` of a logistic fit, its fitted means, and its leave-one-out R²."""

    factors: tuple[int, ...]
    probabilities: NDArray[np.float64]
    explained_fraction: float


def apply_logistic_fit(
    fit: CalibratedFit, read_values: ValueReader, config: SearchConfig, history: SearchHistory
) -> CalibratedFit:
    """Return `fit` with the factors and explained fraction of any far better logistic fit."""
    model, table = fit.model, fit.model.dataset.table
    if not table.target.is_binary or len(model.factors) < 2:
        return fit
    if table.rows.groups is not None or fit.tested_model is not None:
        # Leave-one-out errors need independent rows, and a streamed fit has more than these.
        return fit
    columns = list_numeric_columns(model, config.list_candidates(table.features, model.factors))
    is_small = len(columns) * table.row_count <= MAX_UNSCREENED_VALUE_COUNT
    if not (is_small and _has_sharp_boundary(model)):
        return fit
    if (logistic := _fit_logistic(model, read_values, columns)) is None:
        return fit
    level = config.compute_level(model.factors)
    additional = _find_additional_factors(model, logistic.factors, logistic.probabilities, level)
    factors = tuple(dict.fromkeys([*config.included_factors, *logistic.factors, *additional]))
    if set(factors) != set(model.factors) and config.allows_size(len(factors)):
        fit = try_selection(fit, factors, config, history, "for a logistic fit") or fit
    if not set(fit.selected).issuperset(logistic.factors):
        return fit
    return fit._replace(min_explained_fraction=logistic.explained_fraction)


def _create_search(model: SelectionModel, values: NDArray) -> tuple[LogisticSearch, float]:
    """Return the search among an intercept and `values`, and the noise of `model` on its scale."""
    dataset, weights = model.dataset, model.dataset.table.rows.weights
    y = (dataset.response - dataset.response.min()) / (np.ptp(dataset.response) + 1e-300)
    ones = np.ones(y.shape[1])
    z_scores = values / (values.std(axis=1, keepdims=True, dtype=np.float64) + 1e-20)
    search = LogisticSearch(np.vstack([ones, z_scores]), y[0], ones if weights is None else weights)
    return search, (1 - model.explained_fraction) * dataset.compute_variance(y)


def _has_sharp_boundary(model: SelectionModel) -> bool:
    """Return whether `model` leaves little noise, or a logistic curve in its fit removes much."""
    if model.explained_fraction > SHARP_EXPLAINED_FRACTION:
        return True
    search, noise = _create_search(model, model.dataset.center_series(model.fitted_values))
    error = search.estimate_held_out_error(search.fit_series([0, 1]))
    return error < MAX_CALIBRATED_NOISE_RATIO * noise


def _list_terms(model: SelectionModel, columns: list[int]) -> list[Term]:
    """Return the values of `columns`, the terms of `model`, and the functions of its columns."""
    bins = model.dataset.bins
    functions = sorted(
        (rank, column, function)
        for column in model.columns
        for rank, function in enumerate(bins.list_spanning_functions(column))
    )
    terms = [get_value_term(bins, column) for column in columns]
    terms += filter(None, model.regression.ranked_terms[: MAX_LOGISTIC_TERM_COUNT // 4])
    terms += [((column, function),) for _, column, function in functions]
    max_count = min(MAX_LOGISTIC_TERM_COUNT, MAX_UNSCREENED_VALUE_COUNT // bins.row_count)
    return list(dict.fromkeys(terms))[:max_count]


def _fit_logistic(
    model: SelectionModel, read_values: ValueReader, columns: list[int]
) -> _LogisticModel | None:
    """Return a stepwise fit, if it leaves far less noise than `model`.

    The numeric columns of `model` come first in `columns`, and their values are the start.
    """
    dataset, terms = model.dataset, _list_terms(model, columns)
    values = evaluate_on_rows(dataset, read_values, terms, np.arange(dataset.table.row_count))
    search, noise = _create_search(model, values)
    fit = search.fit_series(list(range(1 + len(set(columns) & set(model.columns)))))
    fit = search.select_series(fit, MIN_LOGISTIC_TERM_GAIN)
    factors = dataset.get_factors([c for index in fit.indices[1:] for c, _ in terms[index - 1]])
    noise_ratio = search.estimate_held_out_error(fit) / (noise + 1e-300)
    if not factors or noise_ratio >= MAX_LOGISTIC_NOISE_RATIO:
        return None
    explained_fraction = 1 - noise_ratio * (1 - model.explained_fraction)
    return _LogisticModel(factors, search.compute_probabilities(fit), explained_fraction)


def _find_additional_factors(
    model: SelectionModel, factors: tuple[int, ...], probabilities: NDArray, level: float
) -> list[int]:
    """Return the factors of `model` outside `factors` that pass `level`, given `probabilities`."""
    if not (others := [factor for factor in model.factors if factor not in factors]):
        return []
    # A term cannot use so many columns, so this one is assigned to the first.
    part = model.dataset.get_columns(factors)[0], RAW_VALUE
    centered = (probabilities - probabilities.mean()).astype(np.float32)
    dataset = model.dataset.add_raw_values({part: centered})
    regression = BasisRegression.fit_terms(
        dataset.bins, dataset.whitener, dataset.response, [(part,)]
    )
    base = SelectionModel(dataset, factors, regression)
    results, _ = run_marginal_tests(base, others, level, exhaustive=True)
    passed = [hypothesis.columns for log_p, hypothesis in results if log_p <= log(level)]
    return [factor for columns in passed for factor in base.get_new_factors(columns)]
