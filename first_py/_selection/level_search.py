"""Continuing a search by generalized least squares for the random levels of groups or of times.

The first search takes those levels for noise, which can hide an effect that is plain within each
group or time. Whitening them away cannot replace that search: it would hide any factor of a y that
is constant within groups. So it only adds factors, and importances come from the ordinary fit.
"""

from dataclasses import replace
from math import inf
from typing import cast

from numpy.typing import NDArray

from first_py._data.row_structure import has_repeated_codes
from first_py._inference.selection_model import SelectionModel
from first_py._kernels.sorting import compute_dense_ranks
from first_py._model.dataset import is_constant_within_levels
from first_py._model.hyperparameters import MAX_LEVEL_SCALE
from first_py._model.panels import RowPartition, fit_level_filter
from first_py._model.whitening import RowWhitener
from first_py._selection.calibrated import CalibratedSearch
from first_py._selection.config import SearchConfig
from first_py._selection.history import SearchHistory


def search_within_levels(
    search: CalibratedSearch, config: SearchConfig, history: SearchHistory
) -> tuple[SelectionModel, dict[int, float]]:
    """Return the model and log p-values of a finished `search`, with what levels had hidden."""
    model, log_p_values = search.model, search.compute_log_p_values()
    if (whitener := _build_level_whitener(model)) is None:
        return model, log_p_values
    whitened = SelectionModel.from_specification(
        model.dataset.replace_whitener(whitener), model.get_specification()
    )
    included = tuple(dict.fromkeys([*config.included_factors, *model.factors]))
    partition = cast(RowPartition, whitener.simultaneous_rows or whitener.subjects)
    excluded = (*config.excluded_factors, *_list_level_factors(model, partition))
    unit = "groups" if partition is whitener.subjects else "times"
    suffix = f"{history.reason_suffix}, within {unit}"
    trial_history = SearchHistory(history.names, reason_suffix=suffix)
    config = replace(config, included_factors=included, excluded_factors=excluded)
    within = type(search)(whitened, config, trial_history)
    within.run_forward()
    within.run_backward()
    if len(within.model.factors) == len(model.factors):
        return model, log_p_values
    for step in trial_history.steps:
        history.append_step(step)
    within.criterion.retest_unselected(within.model)
    for factor, log_p in within.criterion.log_p_values.items():
        if factor not in excluded:
            log_p_values[factor] = min(log_p, log_p_values.get(factor, inf))
    return _add_factors(model, within.model), log_p_values


def _build_level_whitener(model: SelectionModel) -> RowWhitener | None:
    """Return the whitener that also filters the distinct levels of groups or times, if any."""
    dataset, whitener, rows = model.dataset, model.dataset.whitener, model.dataset.table.rows
    if whitener.spatial_covariance:
        return None
    if rows.groups is not None and dataset.has_groups and not whitener.subjects:
        whitener = replace(whitener, subjects=_find_distinct_levels(model, rows.groups))
    if rows.times is not None:
        times = _find_distinct_levels(model, compute_dense_ranks(rows.times[:, 0]))
        whitener = replace(whitener, simultaneous_rows=times)
    is_new = whitener.simultaneous_rows or whitener.subjects is not dataset.whitener.subjects
    return whitener if is_new else None


def _find_distinct_levels(model: SelectionModel, codes: NDArray) -> RowPartition | None:
    """Return the sets of rows with equal `codes`, if the residuals' levels differ much in those."""
    if not has_repeated_codes(int(codes.max()) + 1, len(codes)):
        return None
    whitener = model.regression.whitener
    partition = RowPartition(codes, whitener.weights)
    residuals = whitener.apply_sqrt_weights(model.dataset.response - model.fitted_values)
    is_distinct = fit_level_filter(partition, residuals, ()).scales.mean() < MAX_LEVEL_SCALE
    return partition if is_distinct else None


def _list_level_factors(model: SelectionModel, partition: RowPartition) -> list[int]:
    """Return the factors that are constant within each set of `partition`, and so gain nothing."""
    features, set_count = model.dataset.table.features, len(partition.sizes)
    return [
        factor
        for factor in features.usable_factors
        if all(
            is_constant_within_levels(features.values[column], partition.codes, set_count)
            for column in features.factor_columns[factor]
        )
    ]


def _add_factors(model: SelectionModel, whitened: SelectionModel) -> SelectionModel:
    """Return the ordinary `model` with the new factors of `whitened`, and what it fits in those."""
    new_columns = set(whitened.columns) - set(model.columns)
    terms = [term for term in whitened.regression.terms if new_columns & dict(term).keys()]
    smoothers = [smoother for smoother in whitened.smoothers if new_columns & {*smoother.columns}]
    return SelectionModel(
        model.dataset,
        whitened.factors,
        model.regression.add_terms(terms),
        (*model.smoothers, *smoothers),
    )
