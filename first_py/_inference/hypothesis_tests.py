"""Testing hypotheses against a model's residuals, each at its weight in alpha."""

from collections.abc import Iterable, Iterator, Sequence
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._inference.covariance_test import (
    compute_smoother_log_p,
    compute_term_log_p,
    residualize_terms,
)
from first_py._inference.hypotheses import Hypothesis
from first_py._inference.selection_model import SelectionModel
from first_py._model.hyperparameters import MAX_ROBUST_SANDWICH_ROWS, P_VALUE_TO_SKIP_RETEST

# A batch of this many values stays in the cache.
_CACHED_VALUE_COUNT = 1 << 18
_MIN_BATCH_SIZE, _MAX_BATCH_SIZE = 6, 128
# Adding this rounds a log p-value to about six decimals, much faster than `round` does.
_ROUNDING_OFFSET = 2.0**32


class HypothesisResult(NamedTuple):
    """A hypothesis, and the logarithm of its p-value over its weight in alpha."""

    log_p: float
    hypothesis: Hypothesis


def run_hypothesis_tests(
    model: SelectionModel, hypotheses: Iterable[Hypothesis]
) -> list[HypothesisResult]:
    """Test `hypotheses` against the residuals of `model`, and return the most significant first."""
    hypotheses = list(dict.fromkeys(hypotheses))
    results: list[HypothesisResult] = []
    for batch, values in evaluate_in_batches(model, [h for h in hypotheses if h.term]):
        results += map(
            HypothesisResult, run_term_tests(model, batch, values).tolist(), batch, strict=True
        )
    for hypothesis in hypotheses:
        if not hypothesis.term and model.dataset.has_neighbors:
            log_p = run_smoother_test(model, hypothesis) + hypothesis.cost
            results.append(HypothesisResult(log_p, hypothesis))
    return sort_results(results)


def evaluate_in_batches(
    model: SelectionModel, hypotheses: Sequence[Hypothesis]
) -> Iterator[tuple[Sequence[Hypothesis], NDArray[np.float32]]]:
    """Yield batches of `hypotheses`, with the whitened values of their terms.

    A batch stays in the cache, unless it must be larger to amortize a pass over the design matrix.
    """
    size = max(_CACHED_VALUE_COUNT // model.dataset.table.row_count, model.regression.batch_size)
    size = min(max(size, _MIN_BATCH_SIZE), _MAX_BATCH_SIZE)
    for start in range(0, len(hypotheses), size):
        batch = hypotheses[start : start + size]
        yield batch, model.regression.evaluate_whitened([hypothesis.term for hypothesis in batch])


def run_term_tests(
    model: SelectionModel, hypotheses: Sequence[Hypothesis], values: NDArray
) -> NDArray[np.float64]:
    """Return the adjusted log p-values of `hypotheses`, whose terms have `values`.

    Heavy tails cost a test of the mean much power. Robust residuals have more, but under skewed
    noise they respond to its variance too, so they select nothing. They only single out a column,
    whose test of the mean then pays only for the columns that change the variance. On few rows they
    also replace the raw residuals in the sandwich variance, which misfitted rows would inflate.
    """
    residualized = residualize_terms(model.regression, values)
    costs = np.array([hypothesis.cost for hypothesis in hypotheses])
    terms = [hypothesis.term for hypothesis in hypotheses]
    log_p = compute_term_log_p(model.regression, model.residuals, residualized, terms) + costs
    if model.dataset.reduction is not None:  # Only the mean has the precision of the stream.
        return log_p
    column_costs = model.column_costs.copy()
    column_costs[model.columns] = 0
    search_costs = np.array([max(map(column_costs.item, h.columns)) for h in hypotheses])
    lower_bounds = log_p - np.maximum(search_costs - model.min_search_cost, 0)
    if model.dataset.table.row_count <= MAX_ROBUST_SANDWICH_ROWS:
        pooled_log_p = compute_term_log_p(
            model.regression, model.residuals, residualized, terms, homoscedastic=True
        )
        lower_bounds = np.minimum(lower_bounds, pooled_log_p + costs)
    (retested,) = ((log_p > log(P_VALUE_TO_SKIP_RETEST)) & (lower_bounds < 0)).nonzero()
    if len(retested):
        robust_log_p = costs[retested] + compute_term_log_p(
            model.regression,
            model.robust_residuals,
            residualized[retested],
            [terms[i] for i in retested],
        )
        log_p[retested] = np.clip(robust_log_p, lower_bounds[retested], log_p[retested])
    return log_p


def sort_results(results: Iterable[HypothesisResult]) -> list[HypothesisResult]:
    """Sort `results` by p-value. Those that differ only by rounding keep their order."""
    return sorted(results, key=lambda result: result.log_p + _ROUNDING_OFFSET)


def run_smoother_test(model: SelectionModel, hypothesis: Hypothesis) -> float:
    """Return the unadjusted log p-value of the smoother of `hypothesis`.

    It is conditional on the smoothers of `model`, and on one in its own selected columns.
    """
    dataset, fitted = model.dataset, list(model.smoothers)
    selected = tuple(column for column in hypothesis.columns if column in model.columns)
    if selected and selected not in [hypothesis.columns, *(other.columns for other in fitted)]:
        fitted.append(dataset.get_smoother(selected))
    regression, smoother = model.regression, dataset.get_smoother(hypothesis.columns)
    if dataset.identifier_columns.issuperset(hypothesis.columns):
        # The filter takes the subjects' levels for noise, but they are the effect of these columns.
        regression = model.remove_whitening().regression
    return compute_smoother_log_p(regression, regression.standardized_residuals, smoother, fitted)
