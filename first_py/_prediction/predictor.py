"""The arrays of a fitted model, and its predictions.

A pickled `first_py.FittedModel` stores these fields by name, and those of the tuples among them.
To change one, add a migration to `Predictor.from_state`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._prediction.bin_mapper import BinMapper
from first_py._prediction.blocks import evaluate_terms
from first_py._prediction.cell_index import CellIndex
from first_py._prediction.link import apply_inverse_link, compute_variance_function, shift_mean
from first_py._prediction.schema import UNSEEN_CODE, ColumnSchema, InputSchema
from first_py._prediction.smoother import ResidualSmoother, compute_coordinates
from first_py._prediction.target_labels import TargetLabels
from first_py._prediction.term_sums import MAX_FUSED_OUTPUTS, sum_terms_fused

# The term values that are held at once, so that they stay in the cache.
_BLOCK_VALUES = 1 << 18
# The most frequent levels, whose effects show how far that of an unseen level may be from the mean.
_MAX_REFERENCE_LEVELS = 32


class Predictor(NamedTuple):
    """A sum of products of one-column functions under a link, plus kNN smoothers.

    Attributes
    ----------
    schema, mapper
        From X to numbers, and from those to positions in `tables`.
    tables, function_columns, terms
        As in `evaluate_terms`.
    coefficients
        Shape (terms, outputs). In single precision a prediction would depend on its row's position.
    link
        "identity", "log", "logit" or "softmax".
    offsets, scales, lower_bounds, upper_bounds
        Shape (outputs, 1). A prediction is offset + scale * mean, clipped to the bounds.
    covariance_factor, dispersions
        As in `LinkFit`, for the leading terms; and each output's noise over its variance function.
    smoothers
        These add to the mean.
    classes
        The labels of a classifier, in sorted order.
    row_count
        The number of training rows.
    factor_names
        The name of the factor of each column.
    target_labels
        The names of y and of its outputs.
    term_moments
        Shape (terms, `len(AXIS_MASKS)`): the training mean of each partial product of each term.
    score_dispersion
        The `dispersion` of the `LinkFit`.
    is_log_hazard
        Whether y was censored, so that predictions are log hazard ratios.
    """

    schema: InputSchema
    mapper: BinMapper
    tables: NDArray[np.float32]
    function_columns: NDArray[np.int64]
    terms: NDArray[np.int64]
    coefficients: NDArray[np.float64]
    link: str
    offsets: NDArray[np.float64]
    scales: NDArray[np.float64]
    lower_bounds: NDArray[np.float64]
    upper_bounds: NDArray[np.float64]
    covariance_factor: NDArray[np.float32]
    dispersions: NDArray[np.float64]
    smoothers: tuple[ResidualSmoother, ...]
    classes: NDArray | None
    row_count: int
    factor_names: tuple[str, ...]
    target_labels: TargetLabels
    term_moments: NDArray[np.float64]
    score_dispersion: float
    is_log_hazard: bool = False

    def predict(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return E[y | X] of shape (outputs, rows), for `values` from `schema`."""
        mean = self.predict_spline_mean(values)
        for smoother in self.smoothers:
            mean = self.apply_smoother(smoother, values, mean)
        return self.convert_to_y_units(mean)

    def apply_smoother(self, smoother: ResidualSmoother, values: NDArray, mean: NDArray) -> NDArray:
        """Return `mean` plus the residuals that `smoother` predicts at `values`."""
        coordinates = compute_coordinates(self.mapper, values, smoother.columns)
        return shift_mean(self.link, mean, smoother.predict(coordinates))

    def convert_to_y_units(self, mean: NDArray) -> NDArray[np.float64]:
        """Return `mean`, of shape (outputs, rows), in the units and within the range of y."""
        return np.clip(self.offsets + self.scales * mean, self.lower_bounds, self.upper_bounds)

    def predict_spline_mean(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the inverse link of the terms' sum, before smoothers, scales and bounds."""
        return apply_inverse_link(self.link, self.sum_terms(values, self.terms, self.coefficients))

    def sum_terms(self, values: NDArray, terms: NDArray, coefficients: NDArray) -> NDArray:
        """Return the sum of `terms` times `coefficients` at `values`, as (outputs, rows)."""
        if coefficients.shape[1] <= MAX_FUSED_OUTPUTS:
            return sum_terms_fused(
                self.mapper, self.tables, self.function_columns, terms, coefficients, values
            )
        sums = np.empty((coefficients.shape[1], values.shape[1]))
        for rows, term_values in self.evaluate_in_blocks(values, terms):
            sums[:, rows] = coefficients.T @ term_values
        return sums

    def get_term_columns(self) -> NDArray[np.int64]:
        """Return `terms` with each function replaced by its column. The padding stays -1."""
        return np.append(self.function_columns, -1)[self.terms]

    def predict_std(self, values: NDArray[np.float64], predictions: NDArray) -> NDArray[np.float64]:
        """Return the standard deviation of a new y about `predictions`, from noise and fit."""
        variances = np.empty(values.shape[1])
        leading_terms = self.terms[: len(self.covariance_factor)]
        for rows, term_values in self.evaluate_in_blocks(values, leading_terms):
            variances[rows] = np.sum(np.square(self.covariance_factor @ term_values), axis=0)
        variances = variances + self._compute_unseen_level_variances(values)
        slopes = compute_variance_function(self.link, (predictions - self.offsets) / self.scales)
        return self.scales * np.sqrt(self.dispersions * slopes + slopes**2 * variances)

    def _compute_unseen_level_variances(self, values: NDArray) -> NDArray[np.float64]:
        """Return the variance of the terms' sum, if an unseen level is like a random known one."""
        variances = np.zeros((self.coefficients.shape[1], values.shape[1]))
        for column in np.flatnonzero(~self.mapper.is_ordered):
            (rows,) = (values[column] == UNSEEN_CODE).nonzero()
            if not len(rows):
                continue
            level_count = min(self.mapper.knot_counts[column], _MAX_REFERENCE_LEVELS)
            levels = self.mapper.knots[column, :level_count]
            replaced = values.take(rows, 1)
            sums = self.sum_terms(replaced, self.terms, self.coefficients)
            for level in levels:
                replaced[column] = level
                deviations = self.sum_terms(replaced, self.terms, self.coefficients) - sums
                variances[:, rows] += deviations**2 / len(levels)
        return variances

    def evaluate_in_blocks(
        self, values: NDArray, terms: NDArray
    ) -> Iterator[tuple[slice, NDArray]]:
        """Yield blocks of the rows of `values`, each with its `terms` of shape (terms, rows)."""
        block_size = max(_BLOCK_VALUES // max(len(terms), len(values), 1), 256)
        for start in range(0, values.shape[1], block_size):
            rows = slice(start, start + block_size)
            positions = self.mapper.transform(np.ascontiguousarray(values[:, rows]))
            yield rows, evaluate_terms(terms, self.tables, self.function_columns, positions)

    def to_state(self) -> dict[str, Any]:
        """Return the fields as dicts and arrays, so that pickles name no private class."""
        columns = [column._asdict() for column in self.schema.columns]
        return self._asdict() | {
            "schema": self.schema._asdict() | {"columns": columns},
            "mapper": self.mapper._asdict(),
            "target_labels": self.target_labels._asdict(),
            "smoothers": [
                smoother._asdict() | {"cell_index": smoother.cell_index._asdict()}
                for smoother in self.smoothers
            ],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Predictor:
        """Invert `to_state`."""
        columns = tuple(ColumnSchema(**column) for column in state["schema"]["columns"])
        nested: dict[str, Any] = {
            "schema": InputSchema(**state["schema"] | {"columns": columns}),
            "mapper": BinMapper(**state["mapper"]),
            "target_labels": TargetLabels(**state["target_labels"]),
            "smoothers": tuple(
                ResidualSmoother(**smoother | {"cell_index": CellIndex(**smoother["cell_index"])})
                for smoother in state["smoothers"]
            ),
        }
        return cls(**state | nested)
