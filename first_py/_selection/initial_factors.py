"""The factors from which a search of rows in time or space starts.

A filter that is fitted to y alone absorbs seasons, and whatever lags of y would explain. Those
factors could then never enter. So an ordinary fit proposes factors, the filter is fitted to its
residuals, and the factors that pass under that filter start the search.

Such a filter absorbs a trend too. So a column that is monotone in time, as a date is, is proposed
with its linear term. Unless the residuals return to that trend, the filter takes it for drift.
"""

from dataclasses import replace

import numpy as np

from first_py._inference.selection_model import ModelSpecification, SelectionModel
from first_py._model.binning import Term
from first_py._model.dataset import BinnedDataset
from first_py._model.hyperparameters import AUXILIARY_ALPHA, MAX_INITIAL_FACTOR_COUNT
from first_py._selection.calibrated import CalibratedSearch
from first_py._selection.config import SearchConfig
from first_py._selection.history import SearchHistory

# Of the drifting columns, this many that are most correlated with y may stand for the time.
_MAX_TREND_CANDIDATE_COUNT = 32


def select_initial_factors(
    dataset: BinnedDataset, config: SearchConfig, history: SearchHistory
) -> ModelSpecification:
    """Return the model that starts a search of `dataset`, and record its factors in `history`."""
    max_count = len(config.included_factors) + MAX_INITIAL_FACTOR_COUNT
    trend_term = _find_trend_term(dataset, config)
    # The terms of a column that drifts could fit any drift in y.
    drifting = dataset.get_factors(np.flatnonzero(dataset.dynamics.is_drifting).tolist())
    config = replace(
        config,
        alpha=min(config.alpha, AUXILIARY_ALPHA),
        max_factors=min(max_count, config.max_factors or max_count),
        n_forward=1,
        excluded_factors=(*config.excluded_factors, *drifting),
    )
    # The ordinary fit's p-values ignore the correlation, so its steps are not reported.
    unreported = SearchHistory(dataset.table.features.names)
    ordinary = SelectionModel.create_empty(dataset.ignore_correlation())
    search = CalibratedSearch(ordinary, config, unreported)
    search.run_forward(with_interactions=False)
    specification = search.model.get_specification()
    if trend_term is not None and config.allows_size(len(specification.factors) + 1):
        specification = _add_trend(search.model, trend_term, config)
    model = SelectionModel.from_specification(dataset, specification)
    search = CalibratedSearch(model, config, unreported)
    decisions = {decision.factors: decision for decision in search.eliminate_factors()}
    if not decisions:
        return ModelSpecification()
    fraction = search.model.explained_fraction
    for factor in search.model.factors:
        decision = decisions.get((factor,))
        reason, p_value = (decision.reason, decision.p_value) if decision else ("forced in", None)
        history.record_step("add", (factor,), reason, fraction, p_value=p_value)
    return search.model.get_specification()


def _find_trend_term(dataset: BinnedDataset, config: SearchConfig) -> Term | None:
    """Return the linear term of the candidate that is monotone in time and best follows y."""
    whitener, columns = dataset.whitener, np.flatnonzero(dataset.dynamics.is_drifting)
    is_candidate = np.isin(
        dataset.factor_of_column[columns],
        config.list_candidates(dataset.table.features, config.included_factors),
    )
    if whitener.series is None or not len(columns := columns[is_candidate]):
        return None
    scores = np.abs(dataset.bins.compute_correlation_scores(dataset.response[0], columns))
    columns = columns[np.argsort(-scores, kind="stable")[:_MAX_TREND_CANDIDATE_COUNT]].tolist()
    is_within_series = np.diff(whitener.series[whitener.order]) == 0
    steps = np.diff(dataset.bins.evaluate_ranks(columns)[:, whitener.order])[:, is_within_series]
    is_monotone = (steps > 0).any(axis=1) != (steps < 0).any(axis=1)
    return (
        dataset.bins.get_linear_term(columns[is_monotone.argmax()]) if is_monotone.any() else None
    )


def _add_trend(ordinary: SelectionModel, term: Term, config: SearchConfig) -> ModelSpecification:
    """Return the model `ordinary` with the trend `term`, and any factors that the trend hid."""
    dataset, regression = ordinary.dataset, ordinary.regression.add_terms([term])
    if term not in regression.terms:
        return ordinary.get_specification()
    slopes = regression.coefficients[regression.terms.index(term)]
    detrended = dataset.response - np.outer(slopes, dataset.bins.evaluate_terms([term]))
    model = SelectionModel.from_specification(
        dataset.replace_response(detrended), ordinary.get_specification()
    )
    config = replace(config, max_factors=config.max_factors and config.max_factors - 1)
    search = CalibratedSearch(model, config, SearchHistory(dataset.table.features.names))
    search.run_forward(with_interactions=False)
    factors, terms, smoother_columns = search.model.get_specification()
    factors = (*factors, *dataset.get_factors(dict(term)))
    return ModelSpecification(factors, [*terms, term], smoother_columns)
