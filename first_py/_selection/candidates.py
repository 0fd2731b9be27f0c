"""Choosing the candidates of the penalized model, from which a goal or `max_factors` selects."""

from collections.abc import Sequence

import numpy as np

from first_py._data.source import Source
from first_py._inference.hypotheses import screen_columns
from first_py._inference.selection_model import SelectionModel
from first_py._prediction import hyperparameters
from first_py._prediction.trainer import Trainer
from first_py._prediction.training import TrainingSet


def build_selection_trainer(
    model: SelectionModel, source: Source | None, factors: Sequence[int]
) -> Trainer:
    """Return a trainer whose candidates are `factors` alone."""
    return Trainer(TrainingSet(model, source, factors), hyperparameters.MIN_PATH_LENGTH)


def build_predictive_trainer(
    model: SelectionModel, source: Source | None, min_length: int
) -> Trainer:
    """Return a trainer whose candidates are all factors, or the best-screened of very many."""
    dataset = model.dataset
    factors = list(dataset.table.features.usable_factors)
    row_count = min(dataset.table.row_count, hyperparameters.MAX_TRAINING_ROWS)
    max_count = min(
        hyperparameters.MAX_CANDIDATE_COLUMNS, hyperparameters.MAX_CANDIDATE_CELLS // row_count
    )
    if len(dataset.factor_of_column) > max_count:
        # A useful column is related to y or, if it cancels another's noise, to the residuals.
        columns = range(len(dataset.factor_of_column))
        screens = [
            screen_columns(base, columns) for base in (SelectionModel.create_empty(dataset), model)
        ]
        scores = np.maximum(*(screen.scores.max(axis=1) for screen in screens))
        leading = dataset.get_factors(np.argsort(-scores, kind="stable")[:max_count].tolist())
        factors = sorted({*model.factors, *leading})
    min_length = max(min_length, hyperparameters.MIN_PATH_LENGTH)
    return Trainer(TrainingSet(model, source, factors), min_length)
