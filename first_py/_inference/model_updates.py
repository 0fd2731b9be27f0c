"""Adding an accepted hypothesis, or the significant kNN smoothers, to a model."""

from collections.abc import Sequence
from dataclasses import replace
from math import log

import numpy as np

from first_py._inference import interaction_screening
from first_py._inference.hypotheses import Hypothesis, make_smoother_hypothesis
from first_py._inference.hypothesis_tests import run_hypothesis_tests, run_smoother_test
from first_py._inference.selection_model import SelectionModel
from first_py._model.hyperparameters import AUXILIARY_ALPHA, MAX_SMOOTHER_FACTORS


def add_neighbor_smoothers(model: SelectionModel) -> SelectionModel:
    """Add to `model` each kNN smoother of the residuals that passes at `AUXILIARY_ALPHA`.

    Candidates use one column, two, or the first `MAX_SMOOTHER_FACTORS` factors.
    """
    if not model.factors or model.is_exact:
        return model
    columns = np.array(model.columns)
    leading_columns = model.dataset.get_columns(model.factors[:MAX_SMOOTHER_FACTORS])
    candidates = [
        *interaction_screening.propose_column_smoothers(model, columns),
        *interaction_screening.propose_pair_smoothers(model, columns),
        *interaction_screening.propose_joint_smoother(model, leading_columns),
    ]
    if len(identifiers := sorted(model.dataset.identifier_columns & {*model.columns})) > 1:
        candidates.append(make_smoother_hypothesis(model, identifiers))
    while True:
        fitted = {smoother.columns for smoother in model.smoothers}
        unadjusted = [h._replace(cost=0) for h in candidates if h.columns not in fitted]
        results = run_hypothesis_tests(model, unadjusted)
        candidates = [
            result.hypothesis for result in results if result.log_p < log(AUXILIARY_ALPHA)
        ]
        if not candidates:
            return model
        model = add_hypothesis(model, candidates.pop(0))


def add_hypotheses(model: SelectionModel, hypotheses: Sequence[Hypothesis]) -> SelectionModel:
    """Add one hypothesis of any kind to `model`, or any number of terms."""
    if len(hypotheses) == 1:
        return add_hypothesis(model, hypotheses[0])
    return replace(model, regression=model.regression.add_terms([h.term for h in hypotheses]))


def add_hypothesis(model: SelectionModel, hypothesis: Hypothesis) -> SelectionModel:
    """Add the term or the smoother of `hypothesis` to `model`.

    A smoother may have detected a product for which the regression had no parent term. A term has
    less variance, so it comes first, and the smoother is added only if it is still significant.
    """
    if hypothesis.term:
        return replace(model, regression=model.regression.add_terms([hypothesis.term]))
    columns = np.array(hypothesis.columns)
    products = [
        *interaction_screening.propose_products(model, columns, 2),
        *interaction_screening.propose_products(model, columns, 3),
    ]
    results = run_hypothesis_tests(model, products)
    if results and results[0].log_p < 0:
        model = add_hypothesis(model, results[0].hypothesis).select_terms()
        if run_smoother_test(model, hypothesis) > log(AUXILIARY_ALPHA):
            return model
    return model.add_smoother(model.dataset.get_smoother(hypothesis.columns))
