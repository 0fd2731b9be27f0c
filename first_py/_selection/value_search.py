"""Continuing a search with terms in the user's values.

Those are kept if they remove much of the noise, or fit as well with other factors. Any other search
uses only ranks, so increasing transforms of the columns leave it unchanged.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import exp, log

import numpy as np
from numpy.typing import NDArray

from first_py._inference.selection_model import SelectionModel
from first_py._model.autocorrelation import estimate_autocorrelation_time
from first_py._model.binning import Term
from first_py._model.dataset import BinnedDataset
from first_py._model.hyperparameters import (
    DOF_PER_SEARCHED_TERM,
    MAX_RAW_VALUE_KURTOSIS,
    MAX_RAW_VALUE_MEDIAN_RATIO,
    MAX_RAW_VALUE_NOISE_RATIO,
    MAX_UNSCREENED_VALUE_COUNT,
    MIN_RAW_VALUE_CHI_SQUARE,
    MIN_REPLACED_FACTOR_GAIN,
    MIN_REPLACEMENT_GAIN,
    MIN_TERM_GAIN,
    MIN_VARIANCE_FRACTION,
)
from first_py._model.raw_values import (
    ValueReader,
    attach_raw_values,
    compute_held_out_error,
    estimate_noise_ratio,
)
from first_py._model.regression import BasisRegression
from first_py._model.sparse_fit import SparseFit, SparseSearch
from first_py._selection.calibrated import CalibratedSearch
from first_py._selection.config import SearchConfig
from first_py._selection.fit import CalibratedFit
from first_py._selection.history import SearchHistory
from first_py._selection.value_terms import (
    has_dependent_columns,
    list_numeric_columns,
    list_value_terms,
)

# The screen fits a sample, and its many useless columns make it noisy.
_SCREENING_MARGIN = 1.15


class RawValueSearch:
    """Tries the values that `read_values` gives, in the searches of one table."""

    def __init__(
        self, read_values: ValueReader | None, config: SearchConfig, history: SearchHistory
    ) -> None:
        self.read_values, self._config, self._history = read_values, config, history
        self._has_untested_gain = False

    def continue_search(
        self, search: CalibratedSearch, *, with_interactions: bool, is_final: bool
    ) -> CalibratedSearch:
        """Continue the forward `search` with raw values if those fit better, or return it.

        Only a search that `is_final` is checked for factors that are proxies of others.
        """
        previous, config = search.model, self._config
        candidates = config.list_candidates(previous.dataset.table.features, previous.factors)
        model = self._fit_values(previous, candidates, may_replace=is_final)
        if model is None:
            return search
        if not (config.allows_size(len(model.factors)) and _is_testable(model, previous)):
            self._has_untested_gain = True
            return search
        model = model.refit().select_terms()
        if added := model.factors[len(previous.factors) :]:
            reason = "on trial, as perhaps linear in its values"
            self._history.record_step("add", added, reason, model.explained_fraction)
        search = type(search)(model, config, self._history)
        search.run_forward(with_interactions=with_interactions)
        return search

    def refine_fit(self, fit: CalibratedFit) -> CalibratedFit:
        """Return `fit` with raw values for its importances, if they did not suit the tests."""
        # The standard errors of a stream would not hold for a fit to its sample alone.
        is_streamed = fit.model.dataset.noise_fraction < 1
        if (
            is_streamed
            or not self._has_untested_gain
            or (model := self._fit_values(fit.model, [])) is None
        ):
            return fit
        # Every factor keeps a term, however little of the variance it explains.
        missing = set(model.columns) - model.regression.columns
        terms = [term for term in fit.model.regression.terms if missing & dict(term).keys()]
        model = replace(model, regression=model.regression.add_terms(terms)).refit()
        return fit._replace(model=model, tested_model=fit.tested_model or fit.model)

    def _fit_values(
        self, model: SelectionModel, candidates: Sequence[int], *, may_replace: bool = False
    ) -> SelectionModel | None:
        """Return `model` with the values of its factors and `candidates`, if that fits far better.

        With `may_replace`, a fit in other factors needs only to be as good.
        """
        if self.read_values is None or model.dataset.table.target.is_binary:
            return None  # A probability is bounded. See `logistic_selection`.
        if not (terms := list_value_terms(model, list_numeric_columns(model, candidates))):
            return None
        may_replace = may_replace and _may_have_replacements(model, len(terms))
        if not (may_replace or _may_remove_much_noise(model, self.read_values, terms)):
            return None
        dataset, old = attach_raw_values(model.dataset, self.read_values, terms), model.regression
        search = _create_sparse_search(model, dataset, terms)
        fit = search.select_terms()
        factors = dataset.get_factors([column for term in fit.terms for column, _ in term])
        if _is_nearly_exact(model) and len(factors) > len(model.factors):
            return None  # No gain is left that could justify more factors.
        max_ratio = _compute_max_noise_ratio(model)
        if may_replace and _replaces_factors(model, factors, fit, search):
            max_ratio = max(max_ratio, _estimate_held_out_ratio(model))
        if fit.rss_ratio * old.residual_dof > max_ratio * (old.bins.row_count - len(fit.terms)):
            return None
        regression = BasisRegression.fit_terms(
            dataset.bins, old.whitener, dataset.response, fit.terms
        )
        # A long tail can fit one outlier by chance, and a slow series another. Folds show both.
        if compute_held_out_error(regression) > max_ratio * _compute_squared_errors(model).mean():
            return None
        factors = tuple(dict.fromkeys([*model.factors, *factors]))
        return replace(model, dataset=dataset, factors=factors, regression=regression)


def _is_nearly_exact(model: SelectionModel) -> bool:
    return 1 - model.explained_fraction < MIN_VARIANCE_FRACTION


def _may_remove_much_noise(
    model: SelectionModel, read_values: ValueReader, terms: Sequence[Term]
) -> bool:
    """Return whether `terms` come close to `MAX_RAW_VALUE_NOISE_RATIO`, on a sample of the rows."""
    old_terms = model.regression.terms
    if _is_nearly_exact(model) or not (terms := [term for term in terms if term not in old_terms]):
        return False
    ratio = estimate_noise_ratio(model.dataset, read_values, model.fitted_values, old_terms, terms)
    return ratio <= _SCREENING_MARGIN * MAX_RAW_VALUE_NOISE_RATIO


def _may_have_replacements(model: SelectionModel, term_count: int) -> bool:
    """Return whether the rows are uncorrelated and few enough, and some columns are dependent."""
    dataset = model.dataset
    is_small = term_count * dataset.table.row_count <= MAX_UNSCREENED_VALUE_COUNT
    return is_small and not dataset.whitener.models_correlation and has_dependent_columns(model)


def _create_sparse_search(
    model: SelectionModel, dataset: BinnedDataset, terms: Sequence[Term]
) -> SparseSearch:
    """Return the search among the terms of `model` and the new `terms`, which `dataset` has."""
    regression = model.regression.replace_bins(dataset.bins)
    # An outlier may be the end of a long tail, so the response is the observed one.
    regression = regression.replace_response(regression.whitener.whiten(dataset.response))
    cost = MIN_TERM_GAIN + log(len(terms))
    is_selected = [term[0][0] in model.columns for term in terms]
    costs = np.where(is_selected, cost, max(cost, MIN_REPLACED_FACTOR_GAIN) + MIN_TERM_GAIN)
    return SparseSearch(regression, cost, terms, costs)


def _replaces_factors(
    model: SelectionModel, factors: Sequence[int], fit: SparseFit, search: SparseSearch
) -> bool:
    """Return whether `fit` has other `factors` than `model`, and owes that to its new terms."""
    gains = model.factor_gains
    has_lost = any(gains[f] > MIN_REPLACED_FACTOR_GAIN for f in model.factors if f not in factors)
    has_changed = has_lost or not gains.keys() >= set(factors)
    return has_changed and fit.loss < search.select_old_terms().loss - MIN_REPLACEMENT_GAIN


def _estimate_held_out_ratio(model: SelectionModel) -> float:
    """Return the error of `model` on new rows, over the noise variance of its regression."""
    regression, dof = model.regression, model.regression.residual_dof
    searched_dof = dof - (DOF_PER_SEARCHED_TERM - 1) * len(regression.terms)
    return model.unsmoothed_fraction * dof / max(searched_dof, dof / 2)


def _compute_max_noise_ratio(model: SelectionModel) -> float:
    """Return the fraction of the noise below which a fit is far, and significantly, better."""
    row_count, regression = float(model.dataset.table.row_count), model.regression
    if regression.whitener.series is not None:  # Beside a lag of y, residuals stay correlated.
        row_count /= estimate_autocorrelation_time(
            regression.residuals[:, regression.whitener.order]
        )
    return min(MAX_RAW_VALUE_NOISE_RATIO, exp(-MIN_RAW_VALUE_CHI_SQUARE / row_count))


def _compute_squared_errors(model: SelectionModel) -> NDArray[np.float64]:
    """Return each row's whitened squared residual, outliers included, scaled for the fit's dof."""
    residuals = model.regression.whitener.whiten(model.dataset.response - model.fitted_values)
    return np.mean(residuals**2, axis=0) * (residuals.shape[1] / model.regression.residual_dof)


def _is_testable(model: SelectionModel, previous: SelectionModel) -> bool:
    """Return whether `model` gains on `previous` in most rows, or leaves no rows that dominate.

    Where the noise grows along a long tail, tests on ranks have more power and keep their level.
    """
    squares, previous_squares = map(_compute_squared_errors, (model, previous))
    if np.median(squares) < MAX_RAW_VALUE_MEDIAN_RATIO * np.median(previous_squares):
        return True
    return bool(np.mean(squares**2) < MAX_RAW_VALUE_KURTOSIS * squares.mean() ** 2)
