"""What is derived from a selection's model and its training rows, each part on request."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from first_py._data.columns import ColumnKind
from first_py._data.source import Source
from first_py._prediction.predictor import Predictor
from first_py._prediction.target import TrainingTarget
from first_py._prediction.trainer import Trainer
from first_py.results import Effect, Interaction
lazy from first_py._prediction.curve_grid import CurveGrid, build_curve_grid
lazy from first_py._prediction.effects import EffectEstimator
lazy from first_py._prediction.interactions import find_interactions


class Explainer:
    """The model of `target` in `factors`, under the option `link`, and its explanations.

    `effect_factors` are those that get effect curves, in their order. `source` is not retained.
    """

    def __init__(
        self,
        trainer: Trainer,
        factors: Sequence[int],
        target: TrainingTarget,
        link: str,
        effect_factors: Sequence[int],
        source: Source,
    ) -> None:
        self._trainer, self._factors, self._target, self._link = trainer, factors, target, link
        training = trainer.training
        self._columns = trainer.get_columns(factors)
        factor_of_column = training.factor_of_column[self._columns]
        self._effect_columns = [
            column
            for factor in effect_factors
            for column in np.flatnonzero(factor_of_column == factor).tolist()
        ]
        # Numbers alone would lose the type of a date, an integer or a flag.
        self._raw_values = {}
        schemas = training.schema.columns if training.schema else ()
        rows = training.table.rows.source_indices
        for column, index in enumerate(self._columns):
            is_shown = column in self._effect_columns or schemas[index].kind == ColumnKind.TIME
            if is_shown and schemas[index].levels is None:
                self._raw_values[column] = source.get_raw_values(training.columns[index], rows)

    @cached_property
    def predictor(self) -> Predictor:
        """The fitted model."""
        return self._trainer.fit_predictor(self._factors, self._target, self._link)

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """The training values of the model's columns, of shape (columns, rows)."""
        return self._trainer.training.values[self._columns]

    @cached_property
    def grids(self) -> list[CurveGrid]:
        """The grid of each of the model's columns."""
        mapper = self.predictor.mapper
        return [
            build_curve_grid(
                self.values[column],
                self._raw_values.get(column),
                schema,
                mapper.select_columns(np.array([column])),
            )
            for column, schema in enumerate(self.predictor.schema.columns)
        ]

    def estimate_effects(self) -> dict[str, Effect]:
        """Return the effect of each column of `effect_factors`, by its name."""
        if not self._effect_columns:
            return {}
        training = self._trainer.training
        estimator = EffectEstimator(
            self.predictor,
            self.values,
            self._target.values,
            training.weights,
            training.table.rows.groups,
        )
        effects = (estimator.estimate_effect(c, self.grids[c]) for c in self._effect_columns)
        return {effect.name: effect for effect in effects}

    def find_interactions(self) -> tuple[Interaction, ...]:
        """Return the pairs of factors that act together, the strongest first."""
        return find_interactions(
            self._trainer, self._factors, self._target, self._link, self.predictor
        )
