"""Accumulated local effects (Apley and Zhu, 2020) of the model, in the units and range of y.

A local effect is the change in the prediction from a grid point's parent to that point, averaged
over rows at those two points. Its error follows from the coefficients' by the delta method.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from first_py._prediction.bin_mapper import UNSEEN_BIN
from first_py._prediction.blocks import evaluate_terms
from first_py._prediction.curve_grid import CurveGrid
from first_py._prediction.hyperparameters import MAX_SCREENED_OUTPUTS
from first_py._prediction.link import apply_inverse_link, compute_variance_function
from first_py._prediction.predictor import Predictor
from first_py._prediction.smoother import compute_coordinates
from first_py.results import Effect

# The rows that one curve averages over, and the most predictions that they may have in all.
_MAX_AVERAGED_ROW_COUNT, _MAX_PREDICTION_COUNT = 1 << 14, 1 << 21
# Each step averages this many rows whatever those limits, so that it has a sampling variance.
_MIN_ROWS_PER_STEP = 4
# An end of a step with fewer rows than this gets less weight, since its mean is noisy.
_OVERLAP_PSEUDO_COUNT = 30
# The sandwich variance sums scores within this many batches, which gives it an error of 12%.
_BATCH_COUNT = 128
# Shapes too weak to enter the model are missing from a curve. Its variance includes that of so many
# additional coefficients.
_UNSELECTED_TERM_COUNT = 4


class EffectEstimator:
    """Estimates the effects of the columns of `predictor`, from its training rows.

    Parameters
    ----------
    predictor
    values, target
        Shapes (columns, rows) and (outputs, rows), in the user's units.
    weights, groups
        Each row's weight, and its group or time block if rows are dependent.
    """

    def __init__(
        self,
        predictor: Predictor,
        values: NDArray,
        target: NDArray,
        weights: NDArray,
        groups: NDArray | None,
    ) -> None:
        self._predictor, self._values, self._weights = predictor, values, weights
        self._positions = predictor.mapper.transform(values)
        self._linear = predictor.sum_terms(values, predictor.terms, predictor.coefficients)
        self._mean = apply_inverse_link(predictor.link, self._linear)
        self._residuals = (target - predictor.offsets) / predictor.scales - self._mean
        self._term_columns = predictor.get_term_columns()
        self._fitted_count = len(predictor.covariance_factor)
        units = np.arange(len(weights)) if groups is None else groups.astype(np.intp)
        self._batches = units * min(_BATCH_COUNT, units[-1] + 1) // (units[-1] + 1)
        # Rows may be sorted by time or group, so each step takes a random sample of them.
        self._row_order = np.random.default_rng(0).permutation(len(weights))

    def estimate_effect(self, column: int, grid: CurveGrid) -> Effect:
        """Return the centered curve of `column` on `grid`, with its standard errors."""
        predictor, points = self._predictor, grid.locate_values(self._values[column])
        point_weights = np.bincount(points, self._weights)
        probabilities, parents = point_weights / point_weights.sum(), _find_parents(grid)
        changes, gradients, sampling_variances = self._compute_local_effects(
            column, grid, points, parents
        )
        curves, gradients = (
            _accumulate_steps(steps, grid, parents, probabilities) for steps in (changes, gradients)
        )
        variances = self._compute_coefficient_variances(gradients)
        if grid.ordered_count:
            accumulation = _accumulate_steps(np.eye(len(parents)), grid, parents, probabilities)
            variances += accumulation**2 @ sampling_variances
        else:
            variances += sampling_variances
            curves += self._average_smoothers(column, points, point_weights)
            curves -= probabilities @ curves
            # A level that is too rare for a term is known only as well as its mean residual.
            lacks_term = self._locate_points(column, grid) == UNSEEN_BIN
            variances += np.outer(lacks_term / point_weights, self._noise_variances)
        variances += probabilities @ curves**2 / len(points)  # the error of the center

        bounded = self._limit_span(curves) * predictor.scales.T
        means = predictor.target_labels.sign * (bounded - probabilities @ bounded)
        std_errors = np.sqrt(variances) * predictor.scales.T
        if means.shape[1] == 1:
            means, std_errors = means[:, 0], std_errors[:, 0]
        return Effect(
            name=predictor.schema.columns[column].name,
            x=grid.labels,
            mean=means,
            std_error=std_errors,
            are_levels=bool(predictor.mapper.has_levels[column]),
            outputs=predictor.target_labels.output_names,
            row_counts=grid.row_counts,
            target_name=predictor.target_labels.name,
            is_probability=predictor.classes is not None,
        )

    def _limit_span(self, curves: NDArray) -> NDArray[np.float64]:
        """Clip those `curves`, of shape (points, outputs), that span more than the range of y.

        Local effects can add up to more if other columns cancel them, but no prediction can move
        so far. The limits are as near as possible to those of y about its mean.
        """
        predictor = self._predictor
        bounds = np.array([predictor.lower_bounds, predictor.upper_bounds])
        lower, upper = ((bounds - predictor.offsets) / predictor.scales)[..., 0]
        max_spans = (upper - lower) * (1 - 1e-9)  # The margin is for rounding errors.
        starts = np.maximum(lower - np.average(self._mean, 1, self._weights), curves.min(axis=0))
        starts = np.minimum(starts, curves.max(axis=0) - max_spans)
        return curves.clip(starts, starts + max_spans)

    def _compute_local_effects(
        self, column: int, grid: CurveGrid, points: NDArray, parents: NDArray
    ) -> tuple[NDArray, NDArray, NDArray]:
        """Return each step's mean change, its gradient, and its variance over samples of rows.

        The gradient, in the fitted coefficients, has shape (points, terms), and the others
        (points, outputs).
        """
        predictor = self._predictor
        rows, steps, weights = self._sample_rows(points, parents)
        averaging = csr_array((weights, (steps, np.arange(len(rows)))), (len(parents), len(rows)))
        terms = np.flatnonzero((self._term_columns == column).any(axis=1))
        coefficients, is_fitted = predictor.coefficients[terms].T, terms < self._fitted_count
        positions, grid_positions = self._positions.take(rows, 1), self._locate_points(column, grid)
        other_terms = self._linear[:, rows] - coefficients @ self._evaluate(terms, positions)
        changes, slope_changes = np.zeros_like(other_terms), np.zeros(len(rows))
        own_gradients = np.zeros((len(parents), np.count_nonzero(is_fitted)))
        for sign, ends in (1, steps), (-1, parents[steps]):
            positions[column] = grid_positions[ends]
            term_values = self._evaluate(terms, positions)
            mean = apply_inverse_link(predictor.link, other_terms + coefficients @ term_values)
            if predictor.link == "log":  # An unseen combination of values could otherwise explode.
                mean = np.minimum(mean, predictor.upper_bounds / predictor.scales)
            slopes = sign * compute_variance_function(predictor.link, mean).mean(axis=0)
            changes += sign * mean
            slope_changes += slopes
            own_gradients += averaging @ (term_values[is_fitted] * slopes).T
        gradients = np.zeros((len(parents), self._fitted_count))
        if predictor.link != "identity":  # The other terms then set the slope of the inverse link.
            gradients += self._sum_fitted_terms(rows, steps, weights * slope_changes, len(parents))
        gradients[:, terms[is_fitted]] = own_gradients
        mean_changes = averaging @ changes.T
        return mean_changes, gradients, averaging**2 @ (changes.T - mean_changes[steps]) ** 2

    def _sample_rows(self, points: NDArray, parents: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Return rows at both ends of each step, their steps, and weights that sum to 1 by step."""
        limit = min(_MAX_AVERAGED_ROW_COUNT, _MAX_PREDICTION_COUNT // len(self._linear))
        limit = max(limit // len(parents), _MIN_ROWS_PER_STEP) // 2
        by_point = self._row_order[np.argsort(points[self._row_order], kind="stable")]
        counts = np.bincount(points)
        starts, ends = np.cumsum(counts) - counts, np.append(np.arange(len(parents)), parents)
        sizes = np.minimum(counts[ends], limit)
        offsets = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        rows = by_point[np.repeat(starts[ends], sizes) + offsets]
        steps = np.repeat(np.arange(len(ends)) % len(parents), sizes)
        # Moving the rows of a common value to a rare one would extrapolate, so the rarer end counts
        # more, as with the overlap weights of causal inference.
        end_weights = counts[ends] / (counts[ends] + _OVERLAP_PSEUDO_COUNT) ** 2
        weights = self._weights[rows] * np.repeat(end_weights / sizes, sizes)
        return rows, steps, weights / np.bincount(steps, weights)[steps]

    def _compute_coefficient_variances(self, gradients: NDArray) -> NDArray[np.float64]:
        """Return the variances, as (points, outputs), of curves with `gradients` (points, terms).

        They are the larger of the posterior's and the sandwich estimator's, which allows for
        heteroscedasticity and for dependent rows.
        """
        rotated, noise = gradients @ self._predictor.covariance_factor.T, self._noise_variances
        sandwich = np.square(rotated @ self._rotated_scores).sum(axis=1)
        sandwich /= noise[:MAX_SCREENED_OUTPUTS].sum() + 1e-300
        posterior = np.square(rotated).sum(axis=1) / (noise.mean() + 1e-300)
        misfit = _UNSELECTED_TERM_COUNT / len(self._weights)
        return np.outer(np.maximum(posterior, sandwich) + misfit, noise)

    @cached_property
    def _noise_variances(self) -> NDArray[np.float64]:
        """For each output, the row count times the variance of the weighted mean residual."""
        return np.mean((self._residuals * self._weights) ** 2, axis=1)

    @cached_property
    def _rotated_scores(self) -> NDArray[np.float64]:
        """The influence of each batch and leading output, in the posterior's whitened basis."""
        rows, count = np.arange(len(self._weights)), self._batches[-1] + 1
        scores = [
            self._sum_fitted_terms(rows, self._batches, self._weights * residuals, count)
            for residuals in self._residuals[:MAX_SCREENED_OUTPUTS]
        ]
        predictor = self._predictor
        return predictor.covariance_factor @ np.vstack(scores).T / predictor.score_dispersion

    def _sum_fitted_terms(
        self, rows: NDArray, labels: NDArray, weights: NDArray, label_count: int
    ) -> NDArray[np.float64]:
        """Return the sums by `labels` of the fitted terms at `rows`, times `weights`."""
        predictor, sums = self._predictor, np.zeros((label_count, self._fitted_count))
        terms = predictor.terms[: self._fitted_count]
        for block, term_values in predictor.evaluate_in_blocks(self._values[:, rows], terms):
            present, indices = np.unique(labels[block], return_inverse=True)
            indicators = np.zeros((len(indices), len(present)), np.float32)
            indicators[np.arange(len(indices)), indices] = weights[block]
            sums[present] += (term_values @ indicators).T
        return sums

    def _average_smoothers(self, column: int, points: NDArray, point_weights: NDArray) -> NDArray:
        """Return the mean at each level of the smoothers in `column`, which fit its rare levels."""
        predictor, sums = self._predictor, np.zeros((len(point_weights), len(self._linear)))
        for smoother in predictor.smoothers:
            if column in smoother.columns:
                coordinates = compute_coordinates(predictor.mapper, self._values, smoother.columns)
                np.add.at(sums, points, (smoother.predict(coordinates) * self._weights).T)
        return sums / point_weights[:, None]

    def _locate_points(self, column: int, grid: CurveGrid) -> NDArray[np.float32]:
        mapper = self._predictor.mapper.select_columns(np.array([column]))
        return mapper.transform(grid.values[None].copy())[0]

    def _evaluate(self, term_indices: NDArray, positions: NDArray) -> NDArray[np.float32]:
        predictor = self._predictor
        terms = predictor.terms[term_indices]
        return evaluate_terms(terms, predictor.tables, predictor.function_columns, positions)


def _find_parents(grid: CurveGrid) -> NDArray[np.intp]:
    """Return each point's parent: the previous point, the most frequent level, or the median."""
    if not grid.ordered_count:
        return np.full(len(grid.values), grid.row_counts.argmax())
    parents = np.maximum(np.arange(len(grid.values)) - 1, 0)
    cumulative_counts = np.cumsum(grid.row_counts[: grid.ordered_count])
    parents[grid.ordered_count :] = np.searchsorted(cumulative_counts, cumulative_counts[-1] / 2)
    return parents


def _accumulate_steps(
    steps: NDArray, grid: CurveGrid, parents: NDArray, probabilities: NDArray
) -> NDArray[np.float64]:
    """Sum `steps`, of shape (points, curves), along `parents`, and center the curves."""
    curves, ordered_count = steps.copy(), grid.ordered_count
    curves[:ordered_count] = np.cumsum(steps[:ordered_count], axis=0)
    curves[ordered_count:] += curves[parents[ordered_count:]]
    return curves - probabilities @ curves
