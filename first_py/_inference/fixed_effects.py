"""Testing a factor within the cells of other factors that predict it, such as a category's levels.

A regression has indicators of only the most distinct levels, and a smoother shrinks the others.
What they miss would admit any column that is correlated with the levels' effects. The same holds
for a rough curve in one column.
"""

from dataclasses import replace
from functools import partial
from math import inf, log
from typing import cast

import numpy as np
from numpy.typing import NDArray

from first_py._inference.hypotheses import Hypothesis, make_term_hypothesis
from first_py._inference.hypothesis_tests import (
    HypothesisResult,
    run_hypothesis_tests,
    run_term_tests,
    sort_results,
)
from first_py._inference.projections import drop_factor
from first_py._inference.selection_model import SelectionModel
from first_py._model.hyperparameters import (
    DROP_ONE_HYPOTHESIS_COUNT,
    MAX_FITTED_LEVEL_COUNT,
    MAX_UNFITTED_LEVEL_GAIN,
    MIN_CELL_Z_SCORE,
    MIN_LEVEL_Z_SCORE,
    MIN_ROWS_PER_ABSORBED_LEVEL,
    P_VALUE_TO_SKIP_REFIT,
)
from first_py._model.panels import RowFilter, RowPartition
from first_py._model.regression import BasisRegression

# Cells must predict one of this many of a factor's strongest terms.
_PREDICTED_TERM_COUNT = 2


def retest_within_cells(
    model: SelectionModel, factor: int, result: HypothesisResult
) -> HypothesisResult:
    """Return the weaker of the pass `result` of `factor`, and its test with fixed effects."""
    cell_columns = _list_cell_columns(model, factor)
    if not (cell_columns and (confounders := _find_confounders(model, factor, cell_columns))):
        return result
    base = drop_factor(_absorb_cells(model, confounders), factor, min_gain=inf)
    base = replace(base, known_correlated=model.is_correlated)
    run_tests = partial(_test_within_cells, base, model.dataset.get_columns([factor]))
    results = run_tests([result.hypothesis])
    if results[0].log_p > log(P_VALUE_TO_SKIP_REFIT):
        terms = model.list_strongest_terms(factor)[:DROP_ONE_HYPOTHESIS_COUNT]
        results += run_tests([make_term_hypothesis(base, term) for term in terms])
    return sort_results([sort_results(results)[0], result])[-1]


def _absorb_cells(model: SelectionModel, columns: tuple[int, ...]) -> SelectionModel:
    """Return the fit of the terms of `model`, with a fixed effect for each cell of `columns`."""
    if columns not in model.cache.absorbed_models:
        dataset, old = model.dataset, model.regression
        whitener = old.whitener.absorb_levels(list(map(model.get_cells, columns)))
        response = dataset.response
        if old.whitener.filters is None:  # This response has its outliers replaced.
            response = old.whitener.remove_sqrt_weights(old.response)
        absorbed = [(column,) for column in columns]
        indicators = [(column,) for column in model.categories if column in columns]
        terms = [term for term in old.terms[1:] if tuple(dict(term)) not in indicators]
        regression = BasisRegression.fit_terms(dataset.bins, whitener, response, terms)
        model.cache.absorbed_models[columns] = replace(
            model,
            regression=regression.add_variance(old.variance_floor),
            smoothers=tuple(s for s in model.smoothers if s.columns not in absorbed),
        )
    return model.cache.absorbed_models[columns]


def _test_within_cells(
    base: SelectionModel, columns: list[int], hypotheses: list[Hypothesis]
) -> list[HypothesisResult]:
    """Test `hypotheses` on `columns` against `base`, whose first filter has the fixed effects.

    A product's part in `columns` is centered by cell too, since cells may differ in their slopes.
    """
    if not hypotheses or not hypotheses[0].term:
        return run_hypothesis_tests(base, hypotheses)
    bins, whitener = base.dataset.bins, base.regression.whitener
    own, others = (
        bins.evaluate_float32(
            [tuple([p for p in h.term if (p[0] in columns) == is_own]) for h in hypotheses]
        )
        for is_own in (True, False)
    )
    effects = cast(tuple[RowFilter, ...], whitener.filters)[0]
    centered = whitener.remove_sqrt_weights(effects.apply(whitener.apply_sqrt_weights(own)))
    values = whitener.whiten((centered * others).astype(np.float32))
    log_p = run_term_tests(base, hypotheses, values).tolist()
    return list(map(HypothesisResult, log_p, hypotheses, strict=True))


def _list_cell_columns(model: SelectionModel, factor: int) -> list[int]:
    """Return the other columns in whose cells `model` may have misfit."""
    columns = model.dataset.get_columns([factor])
    others = [c for c in model.categories if c not in columns and _could_explain(model, factor, c)]
    if not model.has_independent_columns:
        smoothed = [s.columns[0] for s in model.smoothers if len(s.columns) == 1]
        others += [column for column in smoothed if column not in columns]
    return list(dict.fromkeys(others))


def _find_confounders(
    model: SelectionModel, factor: int, cell_columns: list[int]
) -> tuple[int, ...]:
    """Return those of `cell_columns` whose cells predict `factor`, given the other factors.

    A category also counts if it does so alone. A proxy can hide that once others are fitted.
    """
    dataset, regression = model.dataset, model.regression
    columns = dataset.get_columns([factor])
    terms = model.list_strongest_terms(factor)[:_PREDICTED_TERM_COUNT]
    values = regression.evaluate_whitened(terms or list(map(dataset.bins.get_linear_term, columns)))
    base = regression.restrict_terms(regression.columns.difference(columns))
    residualized, candidates = base.residualize_series(values), []
    for column in cell_columns:
        cells = model.get_cells(column)
        dof = free_dof = len(cells.sizes) - 1
        z_score, threshold = -inf, MIN_CELL_Z_SCORE
        if column in model.categories:
            z_score = _compute_anova_z_score(model, values, cells, dof)
            threshold = MIN_LEVEL_Z_SCORE
            free_dof -= _count_indicators(model, column)
        z_score = max(z_score, _compute_anova_z_score(model, residualized, cells, free_dof))
        if z_score > threshold:
            candidates.append((z_score, column, MIN_ROWS_PER_ABSORBED_LEVEL * dof))
    confounders, free_row_count = [], regression.residual_dof
    for _, column, row_count in sorted(candidates, reverse=True):
        if row_count <= free_row_count:
            confounders.append(column)
            free_row_count -= row_count
    return tuple(sorted(confounders))


def _could_explain(model: SelectionModel, factor: int, column: int) -> bool:
    """Return whether the levels of `column` without indicators could hold the gain of `factor`."""
    level_count = model.dataset.bins.occupied_bin_counts.item(column)
    if level_count > MAX_FITTED_LEVEL_COUNT:
        return True
    unfitted_count = level_count - 1 - _count_indicators(model, column)
    return unfitted_count > 0 and model.factor_gains[factor] < MAX_UNFITTED_LEVEL_GAIN * level_count


def _count_indicators(model: SelectionModel, column: int) -> int:
    regression = model.regression
    indices = regression.term_indices_by_column.get(column, ())
    return sum(len(regression.terms[index]) == 1 for index in indices)


def _compute_anova_z_score(
    model: SelectionModel, values: NDArray, cells: RowPartition, dof: int
) -> float:
    """Return the largest z score of the variance of the whitened `values` between `cells`."""
    whitener, dof = model.regression.whitener, max(dof, 1)
    loadings = cells.compute_loadings(values)
    by_mean = whitener.apply_sqrt_weights(values).sum(axis=1) ** 2 / values.shape[1]
    variances = (np.vecdot(values, values) - by_mean) / model.regression.residual_dof + 1e-30
    chi_square = ((np.vecdot(loadings, loadings) - by_mean) / variances).max()
    return float((chi_square - dof) / np.sqrt(2 * dof))
