"""Checking a pass under a log link against the fit without the tested factor.

A test of the working response is a Wald test, since the factor's own terms helped to scale the
residuals. Under skewed noise it rejects too often, and the score test too rarely. The likelihood
ratio test lies between them, but needs a distribution of y.
"""

from dataclasses import replace
from math import log
from typing import cast

from first_py._inference.hypothesis_tests import (
    HypothesisResult,
    run_hypothesis_tests,
    sort_results,
)
from first_py._inference.selection_model import SelectionModel
from first_py._inference.variance_trend import apply_variance_trend, estimate_tail_skewness
from first_py._model.dataset import Linearization
from first_py._model.hyperparameters import (
    DROP_ONE_HYPOTHESIS_COUNT,
    P_VALUE_TO_SKIP_REFIT,
    SCORE_TEST_WEIGHT,
)
from first_py._model.log_link import fit_log_link


def apply_score_test(
    base: SelectionModel, results: list[HypothesisResult], alpha: float
) -> list[HypothesisResult]:
    """Check a pass in the sorted `results` against `base`, the model without the tested factor.

    A narrow pass moves toward a larger p-value of the score test. A region of zeros looks exact on
    the scale of the link, so even a wide pass must hold with the variance extrapolated to it.
    """
    if not results or results[0].log_p > log(alpha):
        return results
    is_narrow_pass = results[0].log_p > log(P_VALUE_TO_SKIP_REFIT)
    if not (is_narrow_pass or estimate_tail_skewness(base)):
        return results
    fit = cast(Linearization, base.dataset.linearization).fit
    initial = fit.replace_log_means(base.fitted_values[0])
    _, regression = fit_log_link(base.regression, initial)
    null_model = replace(base, regression=regression)
    checked = apply_variance_trend(null_model, results[:1], alpha)
    if checked[0].log_p > log(alpha) or not is_narrow_pass:
        return checked
    wald_log_p = {hypothesis: log_p for log_p, hypothesis in results[:DROP_ONE_HYPOTHESIS_COUNT]}
    return sort_results(
        HypothesisResult(wald_log_p[h] + SCORE_TEST_WEIGHT * max(log_p - wald_log_p[h], 0), h)
        for log_p, h in run_hypothesis_tests(null_model, wald_log_p)
    )
