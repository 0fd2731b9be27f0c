"""What is reported of one output of a surrogate, or of the event that it exceeds a threshold."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from first_py._model.hyperparameters import DETECTABLE_CHI_SQUARE
from first_py._sobol.noise_floor import is_noise_free
from first_py._sobol.surrogate.analysis import (
    MarginalSample,
    PolynomialAnalysis,
    SampledAnalysis,
    SurfaceAnalysis,
)
from first_py._sobol.surrogate.quadrature import PointSampler, WeightedPoints
from first_py._sobol.surrogate.search import compute_loo_error
from first_py._sobol.surrogate.surface import DRAW_COUNT, Surface
from first_py._sobol.surrogate.trainer import MAX_SEARCHED_OUTPUT_COUNT, SurrogateTrainer

# The base points of a pick-freeze design: the budget over the number of outputs, within the bounds.
_POINT_BUDGET = 1 << 18
_MIN_POINT_COUNT = 2048
_SMOOTH_POINT_COUNT, _KINK_POINT_COUNT, _STEP_POINT_COUNT = 8192, 16_384, 32_768
# Those counts suit so many runs. More runs resolve y more finely, so the count grows with their
# square root, up to this factor.
_BASE_RUN_COUNT, _MAX_POINT_GROWTH = 120, 4
# The points over which a main effect is averaged: for a few outputs, and for many.
_EFFECT_POINT_COUNTS = 256, 32
# The base points times the squared number of columns, which bounds the time of a design.
_MAX_DESIGN_SIZE = 1 << 22
# The boundary of a jump may be of a shape that its prior does not expect. This fraction of its
# leave-one-out error then counts as unresolved.
_BOUNDARY_MISFIT_FRACTION = 0.6
# A regime of this many rows could as well have any extent, which leaves half the signal unresolved.
_MIN_REGIME_SIZE = 2
# No run tests the surface beyond the range of y. The relative standard error of what lies beyond is
# this multiple of the RMS leave-one-out error, up to the limit, which is what coverage requires.
_EXTRAPOLATION_ERROR_RATIO, _MAX_EXTRAPOLATION_ERROR = 10, 0.5
# With less than this fraction of the variance of y, residuals do not blur a threshold.
_MIN_NOISE_FRACTION = 0.01


class AnalysisSettings(NamedTuple):
    """The arguments of `SampledAnalysis`, and the options `noise` and `threshold`."""

    factor_masks: NDArray[np.bool_]
    marginal_sample: MarginalSample
    seed: int
    noise: bool
    threshold: float | None


class OutputAnalysis:
    """The analysis of the output at `index` in `trainer`."""

    def __init__(self, trainer: SurrogateTrainer, index: int, settings: AnalysisSettings) -> None:
        self._trainer, self._index, self._settings = trainer, index, settings
        self._y, self._fit = trainer.runs.outputs[index], trainer.fits[index]
        self._surface = self._fit.surface
        self._has_many_outputs = len(trainer.fits) > MAX_SEARCHED_OUTPUT_COUNT
        # Functions are integrated in these units, so that their squares cannot overflow.
        self._unit = 1.0 if settings.threshold is not None else float(np.ptp(self._y))
        self._get_pruned = cache(self._surface.prune_terms)
        self._sampler = PointSampler(trainer.marginals)
        self._rng = np.random.default_rng(settings.seed)

    @cached_property
    def explained_fraction(self) -> float:
        """The leave-one-out R² of y."""
        return max(1 - compute_loo_error(self._fit, self._y), 0)

    @cached_property
    def noise_fraction(self) -> float:
        """The fraction of the variance of y that no term of the surface explains."""
        return self._trainer.compute_training_error(self._index)

    @property
    def signal_fraction(self) -> float:
        """The variance of the function, relative to that of y in the runs."""
        return 1 - self.noise_fraction

    @cached_property
    def analysis(self) -> SurfaceAnalysis:
        """The indices of the function."""
        trainer, settings, surface = self._trainer, self._settings, self._surface
        analysis: SurfaceAnalysis
        is_stated = all(marginal.is_stated for marginal in trainer.marginals)
        if surface.is_polynomial and is_stated and settings.threshold is None:
            errors = self._project_extrapolation_errors()
            analysis = PolynomialAnalysis(
                surface, trainer.dictionary, settings.factor_masks, errors
            )
        else:
            analysis = SampledAnalysis(
                surface,
                self._evaluate,
                self._sampler,
                settings.factor_masks,
                importances=self._importances,
                point_count=self._count_points(),
                marginal_sample=settings.marginal_sample,
                rng=self._rng,
            )
        if settings.threshold is None:
            analysis.unresolved_fraction = self._estimate_unresolved_fraction()
        elif not self._has_noise:
            blur = self._average_blurred_event(lambda probability: probability * (1 - probability))
            analysis.unresolved_fraction = blur / (blur + analysis.variance + 1e-300)
        return analysis

    def estimate_exceedance(self) -> tuple[float, float]:
        """Return the probability that y exceeds the threshold, and its standard error."""
        assert isinstance(self.analysis, SampledAnalysis)
        probability, std_error = self.analysis.estimate_mean()
        if self._has_noise:
            return min(probability, 1), std_error
        # Residuals that are not in the surface would move the probability by this much.
        shift = self._average_blurred_event(lambda blurred: blurred - (blurred > 1 / 2))
        return float(np.clip(probability + shift, 0, 1)), float(np.hypot(std_error, shift))

    def estimate_effect(self, column: int, positions: NDArray) -> NDArray[np.float64]:
        """Return the main effect of `column` at `positions`, and its errors; shape (2, points)."""
        points = self._effect_points
        grid = np.tile(points.positions, 1 + len(positions))
        grid[column, points.positions.shape[1] :] = np.repeat(positions, points.positions.shape[1])
        responses = self._evaluate(grid, DRAW_COUNT).reshape(1 + DRAW_COUNT, 1 + len(positions), -1)
        weights = points.compute_weights()
        # Differences from the same points cancel the integration error of the other columns.
        changes = responses[:, 1:] - responses[:, :1]
        curves = changes @ weights / weights.sum()
        interactions = changes[0] - changes[0].mean(axis=0) - curves[0, :, None] + curves[0].mean()
        variances = np.mean((curves[1:] - curves[0]) ** 2, axis=0)
        variances *= self._surface.inflation_factor**2
        variances += np.mean((interactions * weights) ** 2, axis=1) / len(weights) ** 1.5
        return np.array([curves[0], np.sqrt(variances)]) * self._unit

    @cached_property
    def _effect_points(self) -> WeightedPoints:
        return self._sampler.draw_points(_EFFECT_POINT_COUNTS[self._has_many_outputs], self._rng)

    @cached_property
    def _is_noise_free(self) -> bool:
        """Whether y was stated, or is seen, to be a deterministic function of the inputs."""
        if not self._settings.noise:
            return True
        values, response = self._trainer.runs.values, self._surface.transform.apply(self._y)
        return is_noise_free(values, self._importances, response, self._surface.noise_variance)

    @cached_property
    def _importances(self) -> NDArray[np.float64]:
        trainer = self._trainer
        return self._surface.compute_column_variances(trainer.dictionary, len(trainer.marginals))

    @cached_property
    def _has_noise(self) -> bool:
        return self.noise_fraction > _MIN_NOISE_FRACTION and not self._is_noise_free

    def _count_points(self) -> int:
        """Return the size of the pick-freeze design. A step converges slowly, and gets more."""
        has_step = self._surface.has_boundary or self._settings.threshold is not None
        is_smooth = self._surface.structure.name == "smooth"
        count = _SMOOTH_POINT_COUNT if is_smooth else _KINK_POINT_COUNT
        growth = np.clip(np.sqrt(len(self._y) / _BASE_RUN_COUNT), 1, _MAX_POINT_GROWTH)
        count = min(
            int(growth * (_STEP_POINT_COUNT if has_step else count)),
            _POINT_BUDGET // len(self._trainer.fits),
            _MAX_DESIGN_SIZE // len(self._trainer.marginals) ** 2,
        )
        return 1 << max(count, _MIN_POINT_COUNT).bit_length() - 1

    def _estimate_unresolved_fraction(self) -> float:
        """Return the fraction of the signal variance that may have been taken for noise.

        That is all of the residuals if y is noise-free. Otherwise it is the excess of their tails
        over normal noise, and a signal too weak to detect.
        """
        y, noise_fraction = self._y, self.noise_fraction
        fraction = 1.0
        if not self._is_noise_free:
            transform = self._surface.transform
            residuals = transform.apply(y) - transform.apply(self._fit.loo_predictions)
            normal_variance = (np.median(np.abs(residuals)) / ndtri(0.75)) ** 2
            tail_fraction = 1 - normal_variance / (np.mean(residuals**2) + 1e-300)
            undetectable = DETECTABLE_CHI_SQUARE / (DETECTABLE_CHI_SQUARE + len(y))
            fraction = max(tail_fraction, 0) ** 2 + undetectable * (1 - self.explained_fraction)
        unresolved = min(fraction, 1) * noise_fraction
        if self._surface.structure.name == "jump":
            unresolved += _BOUNDARY_MISFIT_FRACTION * compute_loo_error(self._fit, y)
            unresolved += self._estimate_regime_error()
        return unresolved / (unresolved + self.signal_fraction + 1e-300)

    def _estimate_regime_error(self) -> float:
        """Return the variance fraction that is in doubt if a regime of a jump has few runs."""
        dictionary, positions = self._trainer.dictionary, self._trainer.positions
        margins, heights = (
            dictionary.evaluate_expansion(terms, coefficients[:1], positions)[0]
            for terms, coefficients, _ in self._surface.expansions[1:]
        )
        is_inside = margins > 0
        is_smaller = is_inside if is_inside.mean() < 1 / 2 else ~is_inside
        if not is_smaller.any():
            return _MIN_REGIME_SIZE**2
        jump_fraction = min(float(np.mean(is_smaller * heights**2)), 1)
        return (_MIN_REGIME_SIZE / is_smaller.sum()) ** 2 * jump_fraction

    @cached_property
    def _extrapolation_draws(self) -> NDArray[np.float64]:
        """Draws of the relative error in `_compute_excess`, of shape (draws, 1)."""
        std = _EXTRAPOLATION_ERROR_RATIO * np.sqrt(1 - self.explained_fraction)
        scores = ndtri((np.arange(DRAW_COUNT)[:, None] + 0.5) / DRAW_COUNT)
        return min(std, _MAX_EXTRAPOLATION_ERROR) * scores * (not self._surface.has_boundary)

    def _compute_excess(self, y: NDArray) -> NDArray[np.float64]:
        """Return how far each of `y` lies beyond the range of the runs."""
        return y - y.clip(self._y.min(), self._y.max())

    def _project_extrapolation_errors(self) -> NDArray[np.float64]:
        """Return `_extrapolation_draws` as errors of a polynomial's coefficients."""
        dictionary, transform = self._trainer.dictionary, self._surface.transform
        positions = self._sampler.draw_points(self._count_points(), self._rng).positions
        excess = self._compute_excess(self._get_pruned(0).evaluate(dictionary, positions)[0])
        beyond, terms = np.flatnonzero(excess), self._surface.expansions[0].terms
        values = dictionary.evaluate_expansion(terms, np.eye(len(terms)), positions[:, beyond])
        projections = values @ (excess[beyond] / transform.unit / transform.scale) / len(excess)
        return self._extrapolation_draws * projections

    def _evaluate(self, positions: NDArray, draw_count: int) -> NDArray[np.float64]:
        y = self._get_pruned(draw_count).evaluate(self._trainer.dictionary, positions, draw_count)
        if draw_count:
            y[1:] += self._extrapolation_draws * self._compute_excess(y[0])
        if (threshold := self._settings.threshold) is None:
            return y / self._unit
        if self._has_noise:
            return _blur_event(self._surface, y, threshold)
        return (y > threshold).astype(np.float64)

    def _average_blurred_event(self, function: Callable[[NDArray], NDArray]) -> float:
        """Return the mean of `function` of the event's probability, with residuals as noise."""
        assert self._settings.threshold is not None
        points = self._sampler.draw_points(_KINK_POINT_COUNT, self._rng)
        y = self._get_pruned(0).evaluate(self._trainer.dictionary, points.positions)[0]
        probabilities = _blur_event(self._surface, y, self._settings.threshold)
        return float(np.average(function(probabilities), weights=points.compute_weights()))


def _blur_event(surface: Surface, y: NDArray, threshold: float) -> NDArray[np.float64]:
    """Return the probability that `y` plus the noise of `surface` exceeds `threshold`."""
    stds = surface.compute_noise_std(y)
    scores = np.divide(
        y - threshold, stds, out=np.where(y > threshold, np.inf, -np.inf), where=stds > 0
    )
    return ndtr(scores)
