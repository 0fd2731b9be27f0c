"""The test of a selected factor, given all the others."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, log

import numpy as np

from first_py._inference import interaction_screening
from first_py._inference.covariance_test import compute_term_log_p
from first_py._inference.fixed_effects import retest_within_cells
from first_py._inference.hypotheses import (
    Hypothesis,
    make_smoother_hypothesis,
    make_term_hypothesis,
    propose_raw_terms,
    propose_screened_terms,
    propose_smooth_terms,
    screen_columns,
)
from first_py._inference.hypothesis_tests import (
    HypothesisResult,
    run_hypothesis_tests,
    sort_results,
)
from first_py._inference.projections import drop_factor
from first_py._inference.score_test import apply_score_test
from first_py._inference.selection_model import SelectionModel
from first_py._inference.variance_trend import apply_variance_trend
from first_py._model.binning import Term
from first_py._model.hyperparameters import (
    DOUBLE_SELECTION_NOISE_RATIO,
    DROP_ONE_HYPOTHESIS_COUNT,
    MIN_CLOSE_FIT_ROWS,
    MIN_GAIN_TO_REFIT,
    P_VALUE_TO_SKIP_REFIT,
    P_VALUE_TO_SKIP_RETEST,
    SAFE_P_VALUE_RATIO,
)
from first_py._model.regression import BasisRegression
from first_py._model.stepwise import extend_projection, list_partial_terms, select_terms_stepwise

_DECISIVE_LOG_P = log(P_VALUE_TO_SKIP_RETEST)
# A factor of this gain usually has one term that is decisive alone.
_STRONG_GAIN = -8 * _DECISIVE_LOG_P
_STREAMED_MISFIT_RATIO = 2


def run_drop_one_test(model: SelectionModel, factor: int, alpha: float) -> HypothesisResult | None:
    """Test whether y is mean-independent of `factor`, given the other factors of `model`.

    Tests run in order of cost, until the outcome at `alpha` is clear. The result is None if the
    other factors determine `factor`.
    """
    columns = model.dataset.table.features.factor_columns[factor]
    if model.dataset.is_determined(columns, {*model.columns} - {*columns}):
        return None
    result = _test_given_others(model, factor, alpha)
    if result is None or result.log_p > log(alpha):
        return result
    return retest_within_cells(model, factor, result)


def _test_given_others(model: SelectionModel, factor: int, alpha: float) -> HypothesisResult | None:
    """Return the most significant hypothesis on `factor`, given the terms of the other factors."""
    columns = model.dataset.table.features.factor_columns[factor]
    terms = model.list_strongest_terms(factor)[:DROP_ONE_HYPOTHESIS_COUNT]
    is_strong = model.factor_gains[factor] > _STRONG_GAIN
    # Independent factors can replace nothing, so a decisive term needs no fit without it.
    has_link = model.dataset.linearization is not None
    is_decisive = model.factor_gains[factor] > -_DECISIVE_LOG_P and not has_link
    if is_decisive and model.has_independent_columns:
        result = _test_fitted_term(model, model.regression.terms.index(terms[0]))
        if result.log_p < _DECISIVE_LOG_P:
            return result
    base = _drop_for_test(model, factor)
    results = _test_terms_given_others(model, base, columns, terms, alpha, is_strong)
    if has_link:
        results = apply_score_test(base, results, alpha)
    elif _DECISIVE_LOG_P < _get_min_log_p(results) <= log(alpha):
        results = apply_variance_trend(base, results, alpha)
    if _get_min_log_p(results) > log(alpha):
        dropped = [s.columns for s in model.smoothers if s not in base.smoothers]
        results += run_hypothesis_tests(base, [make_smoother_hypothesis(base, c) for c in dropped])
    return sort_results(results)[0] if results else None


def _test_terms_given_others(
    model: SelectionModel,
    base: SelectionModel,
    columns: Sequence[int],
    terms: Sequence[Term],
    alpha: float,
    is_strong: bool,
) -> list[HypothesisResult]:
    """Test the `terms` of `model` in `columns` against `base`, and others if those are weak."""
    if len(terms) > 1 and is_strong:
        results = run_hypothesis_tests(base, [make_term_hypothesis(base, terms[0])])
        if _get_min_log_p(results) < get_decisive_log_p(model):
            return results
    results = run_hypothesis_tests(base, [make_term_hypothesis(base, term) for term in terms])
    if _get_min_log_p(results) < log(alpha / SAFE_P_VALUE_RATIO):
        base, results = _apply_double_selection(model, base, results, alpha)
        if _get_min_log_p(results) <= log(alpha):
            return results
    results = run_hypothesis_tests(base, _propose_hypotheses(model, base, columns, terms))
    return _apply_double_selection(model, base, results, alpha)[1]


def _get_min_log_p(results: Sequence[HypothesisResult]) -> float:
    return results[0].log_p if results else inf


def _drop_for_test(model: SelectionModel, factor: int) -> SelectionModel:
    """Drop `factor`, and test only its own columns anew for correlation with the fit."""
    base = drop_factor(model, factor, min_gain=MIN_GAIN_TO_REFIT)
    columns = np.array(model.dataset.table.features.factor_columns[factor], np.int64)
    is_correlated = model.is_correlated & bool(base.factors)
    is_correlated[columns] = base.test_correlation(columns)
    min_search_cost = log(max(model.variance_column_count, 1))
    return replace(base, known_correlated=is_correlated, min_search_cost=min_search_cost)


def _propose_hypotheses(
    model: SelectionModel, base: SelectionModel, columns: Sequence[int], terms: Sequence[Term]
) -> list[Hypothesis]:
    """Return `terms`, and all other promising hypotheses on `columns`, which `base` lacks."""
    screen, indices = screen_columns(base, columns), range(len(columns))
    if partial_terms := list_partial_terms(model.regression, base.columns):
        # These may be in `model` only because of `columns`, so they cost as much as any other term.
        product_screen = screen_columns(base, columns, partial_terms)
        products = propose_screened_terms(base, product_screen, indices, DROP_ONE_HYPOTHESIS_COUNT)
        terms = [*terms, *(hypothesis.term for hypothesis in products)]
    return [
        *propose_screened_terms(base, screen, indices, DROP_ONE_HYPOTHESIS_COUNT),
        *propose_smooth_terms(base, columns),
        *propose_raw_terms(base, columns),
        *(make_term_hypothesis(base, term) for term in dict.fromkeys(terms)),
        *interaction_screening.propose_column_smoothers(base, screen.columns),
    ]


def _test_fitted_term(model: SelectionModel, index: int) -> HypothesisResult:
    """Test the term at `index` in the regression of `model`, given all its other terms."""
    regression = model.regression
    # A row of the inverse Gram matrix combines the terms into one term's residual on the others.
    combination = regression.inverse_gram[:, [index]] / regression.inverse_gram[index, index]
    residualized = regression.design.combine_terms(combination)
    slopes = regression.output_whitening.matrix @ regression.coefficients[[index]].T
    residuals = regression.standardized_residuals + slopes * residualized
    hypothesis = make_term_hypothesis(model, regression.terms[index])
    values = residualized.astype(np.float32)
    log_p = compute_term_log_p(regression, residuals, values, [hypothesis.term]).item()
    return HypothesisResult(log_p + hypothesis.cost, hypothesis)


def _apply_double_selection(
    model: SelectionModel, base: SelectionModel, results: list[HypothesisResult], alpha: float
) -> tuple[SelectionModel, list[HypothesisResult]]:
    """Repeat a narrow pass in `results`, with terms added to `base` that predict the tested term.

    The test's bias is then the product of two misfits, that of y and that of the term (Belloni,
    Chernozhukov and Hansen, 2014). A pass that stays very narrow is repeated with more terms for y.
    Return the extended model, and the new results.
    """
    is_borderline = get_decisive_log_p(model) < _get_min_log_p(results) <= log(alpha)
    if not (is_borderline and results[0].hypothesis.term and model.may_have_proxies):
        return base, results
    if (extended := _add_controls(model, base, results[0].hypothesis.term)) is None:
        return base, results
    base = replace(base, regression=extended.replace_response(base.regression.response))
    hypotheses = [result.hypothesis for result in results[:DROP_ONE_HYPOTHESIS_COUNT]]
    results = run_hypothesis_tests(base, hypotheses)
    if log(P_VALUE_TO_SKIP_REFIT) < _get_min_log_p(results) <= log(alpha):
        # The factor's terms kept out others that fit y better, and no projection can find those.
        base = replace(base, regression=select_terms_stepwise(base.regression, base.columns))
        # That selection may also remove controls, so it cannot strengthen the evidence.
        results = max(results, run_hypothesis_tests(base, hypotheses), key=_get_min_log_p)
    return base, results


def get_decisive_log_p(model: SelectionModel) -> float:
    """Return the log p-value below which a pass in `model` needs no double selection.

    Terms are selected on a sample, so beside the noise of a stream their misfit is larger.
    """
    return _DECISIVE_LOG_P * (1 if model.dataset.reduction is None else _STREAMED_MISFIT_RATIO)


def list_control_terms(model: SelectionModel, factor: int, term: Term) -> list[Term]:
    """Return the terms on which double selection conditions the test of `factor` by `term`."""
    base = _drop_for_test(model, factor)
    return (_add_controls(model, base, term) or base.regression).terms


def _add_controls(
    model: SelectionModel, base: SelectionModel, term: Term
) -> BasisRegression | None:
    """Return the regression of `term` on the terms of `base` and new ones; None if none is new."""
    regression = base.regression
    values = regression.evaluate_whitened([term]).astype(np.float64)
    initial = regression.replace_response(values)
    # A term that would enter the fit of y in place of this one is always worth adding.
    chi_square = np.sum((base.residuals @ initial.residuals[0]) ** 2) / initial.residual_dof
    chi_square /= initial.noise_variance + 1e-300
    # The closer the fit of y, the more of its residuals is misfit, which only controls can remove.
    noise_to_signal = 1 / max(model.explained_fraction, 0.5) - 1 + 1e-12
    ratio = min(
        DOUBLE_SELECTION_NOISE_RATIO * noise_to_signal,
        initial.residual_dof / (chi_square + 1e-300),
    )
    initial = initial.add_variance(ratio * initial.noise_variance)
    parents = list_partial_terms(model.regression, base.columns)
    extended = extend_projection(initial, base.columns, parents, model.tested_row_count)
    is_near_proxy = (
        extended.explained_sum_of_squares > extended.noise_variance * extended.residual_dof
    )
    if is_near_proxy and model.tested_row_count >= MIN_CLOSE_FIT_ROWS:
        # A screen underrates what is left to find, and on so many rows even that biases the test.
        closer_terms = select_terms_stepwise(extended, base.columns).terms
        extended = extended.add_terms([new for new in closer_terms if new not in extended.terms])
    if (reduction := model.dataset.reduction) is not None:
        # Only these terms have the precision of the stream, with which to explain the pass away.
        terms = [new for new in reduction.terms if dict(new).keys() <= {*base.columns}]
        extended = extended.add_terms([new for new in terms if new not in extended.terms])
    return None if extended is initial else extended
