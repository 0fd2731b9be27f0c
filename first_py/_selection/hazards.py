"""Repeating the search of a censored table, as the hazard ratios of its model improve.

The first search assumes one hazard for all rows. Rows at high risk leave early, so under that
assumption a column that only shortens the follow-up seems to change the hazard.
"""

from first_py._data.censoring import RiskSets, linearize_table
from first_py._inference.selection_model import SelectionModel
from first_py._model.cox import fit_log_hazards
from first_py._selection.calibrated import CalibratedSearch
from first_py._selection.config import SearchConfig
from first_py._selection.history import SearchHistory

# The selection nearly always recurs after two or three rounds.
_MIN_ROUND_COUNT, _MAX_ROUND_COUNT = 2, 4


def refine_hazards(
    search: CalibratedSearch, config: SearchConfig, history: SearchHistory
) -> CalibratedSearch:
    """Fit Cox's regression on the terms of `search` and search again, until its factors recur."""
    for round_count in range(1, _MAX_ROUND_COUNT + 1):
        model, dataset = search.model, search.model.dataset
        if not model.factors and round_count == 1:
            break
        values = dataset.bins.evaluate_terms(model.regression.terms)[1:]
        log_hazards = fit_log_hazards(RiskSets.from_rows(dataset.table.rows), values)
        dataset = dataset.replace_target(linearize_table(dataset.table, log_hazards))
        history.steps[:] = [step for step in history.steps if step.action != "keep"]
        refitted = SelectionModel.from_specification(dataset, model.get_specification())
        search = type(search)(refitted, config, history)
        search.run_forward(with_interactions=False)
        search.run_backward()
        if round_count >= _MIN_ROUND_COUNT and set(search.model.factors) == set(model.factors):
            break
    return search
