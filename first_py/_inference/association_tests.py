"""Each factor's p-value against a target, with no correction for the number of factors."""

from collections.abc import Iterator, Sequence
from math import inf, log

import numpy as np
from numpy.typing import NDArray

from first_py._inference.covariance_test import compute_term_log_p, residualize_terms
from first_py._inference.hypotheses import (
    make_smoother_hypothesis,
    propose_screened_terms,
    propose_smooth_terms,
    screen_columns,
)
from first_py._inference.hypothesis_tests import evaluate_in_batches, run_smoother_test
from first_py._inference.multiple_testing import apply_benjamini_hochberg
from first_py._inference.selection_model import SelectionModel
from first_py._model.basis import CUBIC, LINEAR, QUADRATIC
from first_py._model.dataset import BinnedDataset
from first_py._model.hyperparameters import MIN_TERM_GAIN

# A response with more distinct values is not a class label.
_MAX_CLASS_COUNT = 32
# Exact tests go to twice as many columns as pass the screen, and to this many more.
_EXTRA_TESTED_COLUMNS = 64
# Above this many levels, each level's effect can be too weak to show in its indicator.
_MAX_INDICATOR_LEVELS = 4
# The most frequent levels of a categorical column that serve as targets.
_MAX_TARGET_LEVELS = 8


def compute_factor_log_p(
    model: SelectionModel, candidates: NDArray, level: float
) -> NDArray[np.float64]:
    """Return the log p-value of each of `candidates` against the residuals of `model`.

    It is infinite where the screen shows no chance of passing at `level`, among the others.
    """
    dataset, log_p = model.dataset, dict.fromkeys(candidates.tolist(), inf)
    screen = screen_columns(model, dataset.get_columns(log_p))
    best_scores = screen.scores.max(axis=1)
    count = _EXTRA_TESTED_COLUMNS + 2 * np.count_nonzero(
        apply_benjamini_hochberg(-best_scores, level)
    )
    leading = np.argsort(-best_scores, kind="stable")[:count]
    promising = leading[best_scores[leading] > -log(level) - 2 * MIN_TERM_GAIN].tolist()
    hypotheses = list(propose_screened_terms(model, screen, promising, 2))
    if model.regression.whitener.ar_order:  # The screen underrates a column that changes slowly.
        hypotheses += propose_smooth_terms(model, screen.columns[leading].tolist())

    def record_log_p(column: int, adjusted: float) -> None:
        factor_log_p = adjusted - model.column_costs[column] + log(dataset.factor_widths[column])
        # A column represents those that were screened out before encoding.
        factor_log_p -= log(dataset.table.features.encoded_fraction)
        factor = int(dataset.factor_of_column[column])
        log_p[factor] = min(log_p[factor], factor_log_p)

    for batch, values in evaluate_in_batches(model, hypotheses):
        term_log_p = compute_term_log_p(
            model.regression, model.residuals, residualize_terms(model.regression, values)
        )
        for hypothesis, unadjusted_log_p in zip(batch, term_log_p.tolist(), strict=True):
            new_column = next(
                column for column in hypothesis.columns if column not in model.columns
            )
            record_log_p(new_column, unadjusted_log_p + hypothesis.cost)
    level_counts = dataset.table.features.level_counts[screen.columns]
    for column in screen.columns[level_counts > _MAX_INDICATOR_LEVELS].tolist():
        if dataset.has_neighbors:
            hypothesis = make_smoother_hypothesis(model, [column])
            record_log_p(column, run_smoother_test(model, hypothesis) + hypothesis.cost)
    return np.array(list(log_p.values()))


def compute_marginal_log_p(
    dataset: BinnedDataset, target: NDArray, candidates: NDArray, level: float
) -> NDArray[np.float64]:
    """Return `compute_factor_log_p` against `target` (series, rows), given no other factor."""
    return compute_factor_log_p(
        SelectionModel.create_empty(dataset.replace_response(target)), candidates, level
    )


def generate_targets(
    dataset: BinnedDataset, columns: Sequence[int]
) -> Iterator[NDArray[np.float64]]:
    """Yield y, and then the low-order basis functions of each of `columns`."""
    bins = dataset.bins
    yield dataset.response
    for column in columns:
        basis_indices: Sequence[int] = LINEAR, QUADRATIC, CUBIC
        if not bins.is_ordered[column]:
            basis_indices = list(map(bins.get_level_indicator, range(_MAX_TARGET_LEVELS)))
        count = max(int(bins.occupied_bin_counts[column]) - 1, 1)
        yield bins.evaluate_terms(
            [((column, basis_index),) for basis_index in basis_indices[:count]]
        )


def make_class_indicators(dataset: BinnedDataset) -> NDArray[np.float64] | None:
    """Return an indicator for each value of y, if it has so few that they may be labels."""
    values = np.unique(dataset.response[0])
    if len(dataset.response) > 1 or not 2 < len(values) <= _MAX_CLASS_COUNT:
        return None
    return (dataset.response == values[:, None]).astype(np.float64)


def select_under_homoscedasticity(
    model: SelectionModel, candidates: Sequence[int], level: float
) -> list[int]:
    """Return the `candidates` with a smooth term that passes at `level` under homoscedasticity."""
    if not (hypotheses := list(propose_smooth_terms(model, model.dataset.get_columns(candidates)))):
        return []
    residualized = residualize_terms(
        model.regression, model.regression.evaluate_whitened([h.term for h in hypotheses])
    )
    term_log_p = compute_term_log_p(
        model.regression, model.residuals, residualized, homoscedastic=True
    )
    passed = (
        hypothesis
        for hypothesis, unadjusted_log_p in zip(hypotheses, term_log_p, strict=True)
        if unadjusted_log_p + hypothesis.cost <= log(level)
    )
    return list(model.dataset.get_factors(hypothesis.columns[0] for hypothesis in passed))
