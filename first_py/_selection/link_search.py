"""Continuing the search of a skewed y under a log link, where that describes y better.

Only the tests use the link. Importances are shares of the variance of y itself, so they come from
least squares on y in the factors that the tests select.
"""

import numpy as np
from numpy.typing import NDArray

from first_py._inference.selection_model import ModelSpecification, SelectionModel
from first_py._model.dataset import BinnedDataset, Linearization
from first_py._model.hyperparameters import (
    DETECTABLE_CHI_SQUARE,
    LINK_NOISE_FRACTION,
    MIN_LINK_SKEWNESS,
    MIN_TERM_GAIN,
    MIN_VARIANCE_FRACTION,
)
from first_py._model.log_link import (
    LogLinkFit,
    compute_laplace_loss,
    compute_skewness,
    fit_log_link,
    fit_standard_deviations,
)
from first_py._model.regression import BasisRegression
from first_py._model.stepwise import select_terms_stepwise
from first_py._selection.calibrated import CalibratedSearch
from first_py._selection.config import SearchConfig
from first_py._selection.history import SearchHistory


def search_under_log_link(
    search: CalibratedSearch, config: SearchConfig, history: SearchHistory
) -> CalibratedSearch:
    """Continue the forward `search` on a working response; return it unchanged if that is worse."""
    model = search.model
    if not _may_gain_from_link(model):
        return search
    # This response has its outliers replaced. Without correlation, the whitener only scales rows.
    scales = model.regression.whitener.whiten(np.ones(model.regression.response.shape))[0]
    response = model.regression.response[0] / scales
    if abs(compute_skewness(response, scales**2)) < MIN_LINK_SKEWNESS:
        return search
    # Least squares on y may have found nothing, so log y proposes the factors and their terms.
    saturated = LogLinkFit.create_saturated(response, scales**2)
    proposed = _search_factors(_linearize(model, saturated), model.factors, config)
    if not proposed.factors:
        return search
    initial = saturated.replace_log_means(proposed.fitted_values[0])
    dataset = _linearize(model, initial)
    regression = BasisRegression.fit_terms(
        dataset.bins, dataset.whitener, dataset.response, proposed.regression.terms[1:]
    )
    fit, regression = fit_log_link(regression, initial)
    residuals = model.regression.residuals[0] * np.ptp(fit.response) / np.ptp(response)
    extra_term_count = len(proposed.regression.terms) - len(model.regression.terms)
    if not _is_link_better(fit, residuals, extra_term_count):
        return search

    linked = SelectionModel(_linearize(model, fit), proposed.factors, regression)
    linked = linked.refit().select_terms()
    history.reason_suffix += ", under a log link"
    for factor in linked.factors[len(model.factors) :]:
        history.record_step("add", [factor], "on trial", linked.explained_fraction)
    search = type(search)(linked, config, history)
    search.run_forward(with_interactions=False)
    return search


def remove_link(model: SelectionModel) -> SelectionModel:
    """Return the least-squares fit of y itself in the factors of `model`.

    A selection of terms on y would distrust its largest rows, and miss much of the signal. So the
    terms are selected to follow the link's fitted values, and only their coefficients come from y.
    """
    if (linearization := model.dataset.linearization) is None:
        return model
    observed, columns = linearization.observed, set(model.columns)
    factors, terms, smoother_columns = model.get_specification()
    terms = [*terms, *(term for term in linearization.terms if columns.issuperset(dict(term)))]
    smoother_columns = [
        *smoother_columns,
        *filter(columns.issuperset, linearization.smoother_columns),
    ]
    fit, _ = fit_log_link(model.regression, linearization.fit)
    regression = BasisRegression.fit_terms(
        observed.bins, observed.whitener, fit.means[None], list(dict.fromkeys(terms))
    )
    noise = observed.compute_variance((fit.response - fit.means)[None])
    regression = regression.add_variance(LINK_NOISE_FRACTION * noise)
    regression = select_terms_stepwise(regression, model.columns)
    # Every factor keeps a term, however little of the variance it explains.
    missing = columns - regression.columns
    regression = regression.add_terms([term for term in terms if missing & dict(term).keys()])
    regression = regression.replace_response(observed.whitener.whiten(observed.response))
    smoothers = tuple(map(observed.get_smoother, dict.fromkeys(smoother_columns)))
    return SelectionModel(observed, factors, regression, smoothers).refit()


def _may_gain_from_link(model: SelectionModel) -> bool:
    """Return whether y is one number per uncorrelated row, and noisy enough to hide a factor."""
    dataset, explained = model.dataset, model.explained_fraction
    return (
        len(dataset.response) == 1
        and not dataset.table.target.is_binary
        and dataset.table.rows.events is None
        and dataset.reduction is None
        and not dataset.whitener.models_correlation
        and DETECTABLE_CHI_SQUARE * (1 - explained)
        > MIN_VARIANCE_FRACTION * explained * dataset.table.row_count
    )


def _linearize(model: SelectionModel, fit: LogLinkFit) -> BinnedDataset:
    _, terms, smoother_columns = model.get_specification()
    return model.dataset.linearize(Linearization(fit, model.dataset, terms, smoother_columns))


def _search_factors(
    dataset: BinnedDataset, factors: tuple[int, ...], config: SearchConfig
) -> SelectionModel:
    """Return the model of an unreported forward search of `dataset` from `factors`."""
    initial = SelectionModel.from_specification(dataset, ModelSpecification(factors))
    search = CalibratedSearch(initial, config, SearchHistory(dataset.table.features.names))
    search.run_forward(with_interactions=False)
    return search.model


def _is_link_better(fit: LogLinkFit, identity_residuals: NDArray, extra_term_count: int) -> bool:
    """Return whether the noise grows with the mean, and `fit` has the larger penalized likelihood.

    The whitened `identity_residuals` may use a variance function too, so that a sum of effects
    stays one however its noise grows.
    """
    loss, identity_loss = (
        compute_laplace_loss(residuals, fit_standard_deviations(residuals, fit.means))
        for residuals in ((fit.response - fit.means) * np.sqrt(fit.row_weights), identity_residuals)
    )
    homoscedastic_loss = compute_laplace_loss(identity_residuals)
    return loss + MIN_TERM_GAIN < homoscedastic_loss and (
        loss + MIN_TERM_GAIN * extra_term_count < min(identity_loss, homoscedastic_loss)
    )
