"""Projecting a model's fit on some of its factors, which is how a factor is dropped.

The fitted values have no noise, so their regression follows E[fit | factors] more closely than a
fit to y does. Results are cached in the model, and the importances reuse those of the tests.
"""

from collections.abc import Sequence

from first_py._data.subsets import remove_factor
from first_py._inference.selection_model import ProjectionLoss, SelectionModel
from first_py._model.binning import Term
from first_py._model.regression import BasisRegression
from first_py._model.stepwise import extend_projection, list_partial_terms

# The most values of `ProjectionLoss` that a model caches.
_MAX_CACHED_LOSS_SIZE = 1 << 23


def project_fit(model: SelectionModel, factors: Sequence[int]) -> BasisRegression:
    """Return the regression of the fitted values of `model` on terms in `factors`."""
    columns = model.dataset.get_columns(factors)
    projection = model.regression.restrict_terms(columns, of_fit=True)
    if len(projection.terms) < len(model.regression.terms) and model.may_have_proxies:
        parents = list_partial_terms(model.regression, columns)
        projection = extend_projection(projection, columns, parents, model.tested_row_count)
    return projection


def compute_projection_loss(model: SelectionModel, factors: Sequence[int]) -> ProjectionLoss:
    """Return the loss of `project_fit` on `factors`, which a drop-one test may have cached."""
    cached = model.cache.losses.get(frozenset(factors))
    return cached or _measure_loss(model, project_fit(model, factors))


def get_replacement_terms(model: SelectionModel, factor: int) -> list[Term]:
    """Return the new terms in the other factors that best take the place of `factor`."""
    if factor not in model.cache.replacement_terms:
        _project_without(model, factor)
    return model.cache.replacement_terms[factor]


def drop_factor(model: SelectionModel, factor: int, *, min_gain: float = 0.0) -> SelectionModel:
    """Return `model` without `factor`, which new terms replace if it gains `min_gain`."""
    others, regression = remove_factor(model.factors, factor), model.regression
    columns = set(model.dataset.table.features.factor_columns[factor])
    if columns & regression.columns:
        is_replaced = model.factor_gains[factor] >= min_gain
        if is_replaced and factor not in model.cache.replacement_terms:
            regression = _project_without(model, factor).replace_response(regression.response)
        else:
            regression = regression.restrict_terms(regression.columns - columns)
            if is_replaced:
                regression = regression.add_terms(model.cache.replacement_terms[factor])
    smoothers = [smoother for smoother in model.smoothers if columns.isdisjoint(smoother.columns)]
    return SelectionModel(model.dataset, others, regression, tuple(smoothers))


def _project_without(model: SelectionModel, factor: int) -> BasisRegression:
    """Return `project_fit` on all factors but `factor`, and cache its new terms and its loss.

    Adding the cached terms again rounds differently, so a loss is never computed from them.
    """
    others, terms = remove_factor(model.factors, factor), set(model.regression.terms)
    projection = project_fit(model, others)
    model.cache.replacement_terms[factor] = [term for term in projection.terms if term not in terms]
    if model.factors.index(factor) * model.fitted_values.size < _MAX_CACHED_LOSS_SIZE:
        model.cache.losses[frozenset(others)] = _measure_loss(model, projection)
    return projection


def _measure_loss(model: SelectionModel, projection: BasisRegression) -> ProjectionLoss:
    lost_count = len({*model.regression.terms} - {*projection.terms})
    lost_values = model.fitted_values - projection.compute_fitted_values()
    return ProjectionLoss(lost_values, lost_count, projection.residual_dof)
