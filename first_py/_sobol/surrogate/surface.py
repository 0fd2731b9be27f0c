"""The surrogate of one output, with draws from its posterior.

A pickled `first_py.SurrogateModel` stores the fields of these tuples by name.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from first_py._sobol.surrogate.dictionary import Dictionary
from first_py._sobol.surrogate.structures import Structure

# The number of posterior draws. A standard error then has a relative error of 10%.
DRAW_COUNT = 48
# The values of a latent function that are held at once, so that they stay in the cache.
_BLOCK_VALUES = 1 << 16
# Terms with this fraction of a function's variance change no index by more than about 1e-4.
_PRUNING_TOLERANCE = 3e-7
# A nonlinear surface can diverge where there are no runs. So y is bounded where a lognormal tail
# through its median and its extreme reaches this normal score, or this multiple of the extreme's.
_MAX_TAIL_SCORE, _MAX_TAIL_EXTENSION = 6.0, 2.5
# Few labels leave the prior of a boundary uncertain, which its draws omit. Their spread grows by
# this multiple of the squared degrees of freedom per row, which is what coverage requires.
_BOUNDARY_INFLATION = 0.8


def draw_noise(
    noise_variance: float, residuals: NDArray, fractions: NDArray, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Return noise for posterior draws, of shape (`DRAW_COUNT`, rows).

    The prior does not expect misfit that is concentrated in a tail or at a kink. So a row's noise
    gains what its squared leave-one-out residual has beyond its expected value, as in a jackknife.
    `fractions` are one minus the leverages of `residuals`.
    """
    excess = (residuals / fractions) ** 2 - noise_variance / fractions
    stds = np.sqrt(noise_variance + excess.clip(0))
    return rng.standard_normal((DRAW_COUNT, len(stds))) * stds


class Expansion(NamedTuple):
    """A latent function.

    Attributes
    ----------
    terms
        As in `Dictionary.evaluate_expansion`. The first is the constant.
    coefficients
        Shape (1 + `DRAW_COUNT`, terms). The posterior mean, and then the draws.
    bounds
        The function is clipped to this interval.
    """

    terms: NDArray[np.intp]
    coefficients: NDArray[np.float64]
    bounds: tuple[float, float] = (-np.inf, np.inf)

    def prune_terms(self, draw_count: int, tolerance: float) -> Expansion:
        """Keep `draw_count` draws, and drop terms that have `tolerance` of the variance in all."""
        coefficients = self.coefficients[: 1 + draw_count]
        squares = np.mean(coefficients[:, 1:] ** 2, axis=0)
        order = np.argsort(squares, kind="stable")
        is_needed = np.cumsum(squares[order]) > tolerance * squares.sum()
        kept = np.append(0, 1 + np.sort(order[is_needed]))
        return Expansion(self.terms[kept], coefficients[:, kept], self.bounds)


class ResponseTransform(NamedTuple):
    """The Box-Cox transform of ``y / unit`` with `power`, less `center` and over `scale`.

    `bounds` limit ``y / unit`` under the inverse.
    """

    power: float
    unit: float
    center: float = 0.0
    scale: float = 1.0
    bounds: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def fit(cls, y: NDArray, power: float) -> ResponseTransform:
        """Return the transform that standardizes `y`, which has one sign unless `power` is 1."""
        unit = float(np.abs(y).max() if power == 1 else np.median(y))
        transformed = cls(power, unit).apply(y)
        transform = cls(power, unit, float(transformed.mean()), float(transformed.std()))
        return transform if power == 1 else transform.limit_range(y)

    def limit_range(self, y: NDArray) -> ResponseTransform:
        """Return this transform with `bounds` some way beyond the range of `y`."""
        extension = min(_MAX_TAIL_SCORE / -ndtri(0.5 / len(y)), _MAX_TAIL_EXTENSION)
        ratios = y / self.unit
        extremes = np.array([ratios.min(), ratios.max()])
        if self.power != 1:
            low, high = extremes**extension
        else:  # The inverse hyperbolic sine is a logarithm for either sign.
            median = np.median(ratios)
            spread = np.mean(np.abs(ratios - median))
            # A side on which y is cut short, as by a kink, may still have a tail.
            distances = np.maximum(np.abs(extremes - median) / spread, 1) * [-1, 1]
            low, high = median + spread * np.sinh(extension * np.arcsinh(distances))
        return self._replace(bounds=(float(low), float(high)))

    def apply(self, y: NDArray) -> NDArray[np.float64]:
        """Return the transformed `y`."""
        ratios = y / self.unit
        transformed = ratios**self.power / self.power if self.power else np.log(ratios)
        return (transformed - self.center) / self.scale

    def invert(self, values: NDArray) -> NDArray[np.float64]:
        """Return the y whose transform is `values`."""
        values = values.astype(np.float64)
        if np.isfinite(self.bounds[0]):
            values = values.clip(*self.apply(np.array(self.bounds) * self.unit))
        values = self.center + self.scale * values
        if self.power == 1:
            return self.unit * values
        if self.power == 0:
            return self.unit * np.exp(values)
        return self.unit * np.maximum(self.power * values, 1e-150) ** (1 / self.power)

    def compute_log_jacobian(self, y: NDArray) -> float:
        """Return the sum over `y` of the log absolute derivative of the transform."""
        log_ratio_sum = 0.0 if self.power == 1 else float(np.log(y / self.unit).sum())
        return (self.power - 1) * log_ratio_sum - len(y) * np.log(self.scale * abs(self.unit))


class Surface(NamedTuple):
    """The function ``transform.invert(structure.combine_latents(expansions))``.

    Attributes
    ----------
    expansions, structure, transform
    noise_variance
        The variance of the transformed y that no term explains.
    dof_fraction
        The effective degrees of freedom per training row.
    """

    expansions: tuple[Expansion, ...]
    structure: Structure
    transform: ResponseTransform
    noise_variance: float
    dof_fraction: float

    @property
    def is_polynomial(self) -> bool:
        """Whether y is an affine function of the first expansion."""
        is_unbounded = bool(np.isinf(self.expansions[0].bounds).all())
        return self.structure.name == "smooth" and self.transform.power == 1 and is_unbounded

    @property
    def has_boundary(self) -> bool:
        """Whether y is discontinuous, where a latent function changes its sign."""
        return self.structure.name in ("jump", "event")

    @property
    def inflation_factor(self) -> float:
        """The factor on the spread of the draws. Those of values already allow for misfit."""
        return 1 + self.has_boundary * _BOUNDARY_INFLATION * self.dof_fraction**2

    def compute_noise_std(self, y: NDArray) -> NDArray[np.float64]:
        """Return the standard deviation of the noise about the values `y` of the surface."""
        power, unit, center, scale, _ = self.transform
        if self.structure.name == "event":
            probabilities = ((y - center) / scale).clip(0, 1)
            return scale * np.sqrt(probabilities * (1 - probabilities))
        stds = self.noise_variance**0.5 * scale * abs(unit) * np.abs(y / unit) ** (1 - power)
        for bound in filter(np.isfinite, self.expansions[0].bounds):  # A clipped y has no noise.
            stds[y == self.transform.invert(np.array([bound], np.float32))] = 0
        return stds

    def compute_column_variances(self, dictionary: Dictionary, column_count: int) -> NDArray:
        """Return the fraction of each expansion's variance in each column, summed over them."""
        variances = np.zeros(column_count)
        for terms, coefficients, _ in self.expansions:
            squares = coefficients[0, 1:, None] ** 2 / (np.sum(coefficients[0, 1:] ** 2) + 1e-300)
            np.add.at(variances, dictionary.columns[terms[1:]], squares * (terms[1:] > 0))
        return variances

    def prune_terms(self, draw_count: int) -> Surface:
        """Return a surface with `draw_count` draws, which has the same indices and fewer terms."""
        expansions = (part.prune_terms(draw_count, _PRUNING_TOLERANCE) for part in self.expansions)
        return self._replace(expansions=tuple(expansions))

    def evaluate(
        self, dictionary: Dictionary, positions: NDArray, draw_count: int = 0
    ) -> NDArray[np.float64]:
        """Return y at `positions`: a row for the posterior mean, and then `draw_count` draws."""
        block_size = _BLOCK_VALUES // (1 + draw_count)
        responses = np.empty((1 + draw_count, positions.shape[1]))
        for start in range(0, positions.shape[1], block_size):
            rows, latents = slice(start, start + block_size), []
            for terms, coefficients, bounds in self.expansions:
                draws = coefficients[: 1 + draw_count]
                latent = dictionary.evaluate_expansion(terms, draws, positions[:, rows])
                latents.append(latent.clip(*bounds))
            responses[:, rows] = self.transform.invert(self.structure.combine_latents(latents))
        return responses


class SurfaceFit(NamedTuple):
    """A `surface`, and the measures by which it is compared with others.

    Attributes
    ----------
    surface
    log_evidence
        The log marginal likelihood of y, less the hyperprior's penalty. NaN if it is no density.
    loo_predictions
        Shape (rows,). Each y as predicted from the other rows, at the fitted hyperparameters.
    regime_predictions
        For a jump, the same given each row's regime. In a regime of few rows they are y itself.
    """

    surface: Surface
    log_evidence: float
    loo_predictions: NDArray[np.float64]
    regime_predictions: NDArray[np.float64] | None = None
