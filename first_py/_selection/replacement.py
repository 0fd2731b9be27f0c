"""Replacing selected factors after the search: by better equivalents, or by a best subset."""

from collections.abc import Sequence
from dataclasses import replace
from math import log

from first_py._inference.equivalence import Comparison, find_equivalents
from first_py._inference.projections import drop_factor
from first_py._model.hyperparameters import SWAP_Z_SCORE
from first_py._selection.config import SearchConfig
from first_py._selection.criterion import SelectionCriterion
from first_py._selection.fit import CalibratedFit
from first_py._selection.history import SearchHistory


def swap_equivalents(
    fit: CalibratedFit, config: SearchConfig, history: SearchHistory
) -> tuple[CalibratedFit, dict[int, list[Comparison]]]:
    """Replace each factor of `fit` by an equivalent that fits clearly better, if there is one.

    Returns the new fit and its equivalents. Swaps are made only if every factor then passes alpha.
    """
    equivalents = find_equivalents(fit.compared_model)
    swaps = {
        factor: best.candidate
        for factor, (best, *_) in equivalents.items()
        if best.z_score < -SWAP_Z_SCORE and factor not in config.included_factors
    }
    if not swaps:
        return fit, equivalents
    factors = list(dict.fromkeys(swaps.get(factor, factor) for factor in fit.model.factors))
    swapped = try_selection(fit, factors, config, history, "swapped for a better fit")
    if swapped is None:
        return fit, equivalents
    return swapped, find_equivalents(swapped.compared_model)


def try_selection(
    fit: CalibratedFit,
    factors: Sequence[int],
    config: SearchConfig,
    history: SearchHistory,
    reason: str,
) -> CalibratedFit | None:
    """Return `replace_selection`, or None if a factor fails or a fit of raw values is lost."""
    trial_history, level = SearchHistory(history.names), config.compute_level(factors)
    trial = replace_selection(fit, factors, level, trial_history, reason)
    tested = set(factors) - set(config.included_factors)
    # A comparison in bins cannot show what raw values alone fit.
    noise, new_noise = (1 - each.compared_model.explained_fraction for each in (fit, trial))
    is_worse = bool(fit.compared_model.dataset.bins.raw_values) and new_noise > noise
    if is_worse or any(trial.log_p_values[factor] > log(level) for factor in tested):
        return None
    for step in trial_history.steps:
        history.append_step(step)
    return trial


def replace_selection(
    fit: CalibratedFit, factors: Sequence[int], alpha: float, history: SearchHistory, reason: str
) -> CalibratedFit:
    """Return the fit in exactly `factors`, with every factor tested anew; record the change."""
    model = fit.tested_model or fit.model
    if added := tuple(factor for factor in factors if factor not in model.factors):
        model = replace(model, factors=model.factors + added).select_terms()
        history.record_step("add", added, reason, model.explained_fraction)
    if removed := [factor for factor in model.factors if factor not in factors]:
        for factor in reversed(removed):
            model = drop_factor(model, factor)
        model = model.refit().select_terms()
        history.record_step("remove", removed, reason, model.explained_fraction)
    criterion = SelectionCriterion(alpha)
    criterion.run_drop_one_tests(model, factors)
    criterion.retest_unselected(model)
    return fit.replace_model(model, criterion.log_p_values)
