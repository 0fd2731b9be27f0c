"""A chaos expansion of a transform of y."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._sobol.chaos_basis import MultiIndices, evaluate_terms
from first_py._sobol.chaos_fit import (
    ExpansionFit,
    InitialEstimate,
    find_first_occurrences,
    fit_expansion,
)
from first_py._sobol.chaos_posterior import RidgePosterior, RidgeProblem
from first_py._sobol.surrogate.dictionary import BasisSystem
from first_py._sobol.surrogate.structures import Structure
from first_py._sobol.surrogate.surface import (
    Expansion,
    ResponseTransform,
    Surface,
    SurfaceFit,
    draw_noise,
)

# The pilot regression has these prior variances for a linear term and for any other.
_PILOT_VARIANCES = 0.2, 0.02
# Its noise variance is the best of these. The smallest limits what an exact fit can gain.
_PILOT_NOISE_VARIANCES = 10.0 ** np.arange(-6, 0.1, 0.5)
# Its noise variance is only a starting value, so it is kept away from 0 and 1.
_INITIAL_NOISE_BOUNDS = 1e-4, 0.5


class PilotFit(NamedTuple):
    """A small ridge regression of a transform of y, which ranks transforms and starts a fit."""

    system: BasisSystem
    transform: ResponseTransform
    log_evidence: float
    initial: InitialEstimate


class PilotRegression:
    """A ridge regression in `system` on linear and quadratic main effects, and suggested terms.

    Each of `suggested_terms` maps columns to functions of shape (rows,), and is replaced by the
    product of the basis functions that are most like those.
    """

    def __init__(self, system: BasisSystem, suggested_terms: Sequence[dict[int, NDArray]]) -> None:
        self._system, bases = system, system.bases
        matched = np.zeros((len(suggested_terms), len(bases)), np.int16)
        for term, functions in zip(matched, suggested_terms, strict=True):
            for column, function in functions.items():
                values = bases[column].functions[:, bases[column].bin_indices]
                norms = np.linalg.norm(values, axis=1) + 1e-300
                term[column] = np.abs(values @ (function - function.mean()) / norms).argmax() + 1
        linear = np.eye(len(bases), dtype=np.int16)
        quadratic = 2 * linear[[len(basis.degrees) > 1 for basis in bases]]
        terms = np.vstack([linear, quadratic, matched])
        self._terms: MultiIndices = terms[find_first_occurrences(terms)]
        self._scales = np.sqrt(np.where(self._terms.sum(axis=1) == 1, *_PILOT_VARIANCES))
        design = center_rows(evaluate_terms(bases, self._terms)) * self._scales[:, None]
        self._left, self._singular_values, self._right = np.linalg.svd(design, full_matrices=False)

    def fit_response(self, y: NDArray, power: float) -> PilotFit:
        """Fit the Box-Cox transform of `y` with `power`."""
        transform = ResponseTransform.fit(y, power)
        projections = self._right @ transform.apply(y)
        remainder = max(len(y) - projections @ projections, 0)
        totals = self._singular_values**2 + _PILOT_NOISE_VARIANCES[:, None]
        deviances = np.sum(np.log(totals) + projections**2 / totals, axis=1)
        deviances += (len(y) - len(projections)) * np.log(_PILOT_NOISE_VARIANCES)
        deviances += remainder / _PILOT_NOISE_VARIANCES
        best = deviances.argmin()
        weights = self._left @ (projections * self._singular_values / totals[best])
        noise_variance = float(np.clip(_PILOT_NOISE_VARIANCES[best], *_INITIAL_NOISE_BOUNDS))
        column_variances = ((weights * self._scales) ** 2 @ (self._terms > 0)).clip(None, 1)
        column_variances += noise_variance / len(column_variances)
        initial = InitialEstimate(column_variances, noise_variance / 2, self._terms, 1.0)
        log_evidence = transform.compute_log_jacobian(y) - deviances[best] / 2
        return PilotFit(self._system, transform, log_evidence, initial)


class SmoothFit(NamedTuple):
    """The expansion that `pilot` started, and the variance that depends on each column."""

    pilot: PilotFit
    expansion_fit: ExpansionFit
    column_variances: NDArray[np.float64]


def center_rows(values: NDArray) -> NDArray[np.float64]:
    """Subtract from each series of `values`, of shape (series, rows), its mean."""
    return values - values.mean(axis=1, keepdims=True)


def fit_smooth_expansion(pilot: PilotFit, y: NDArray) -> SmoothFit:
    """Select terms and their prior for `y`, in the system and the transform of `pilot`."""
    response = pilot.transform.apply(y)[None]
    # Few runs identify hardly any product of unbounded inputs, yet together they matter. The bases
    # are bounded at high degrees, and the draws show what the runs leave open.
    fit = fit_expansion(
        pilot.system.bases, center_rows, response, pilot.initial, filter_terms=False
    )
    return SmoothFit(pilot, fit, fit.posterior.mean[:, 0] ** 2 @ (fit.terms > 0))


def build_smooth_surface(fit: SmoothFit, y: NDArray, rng: np.random.Generator) -> SurfaceFit:
    """Fit `y` with the terms and the prior of `fit`, which may be those of a similar output."""
    system, terms, row_count = fit.pilot.system, fit.expansion_fit.terms, len(y)
    transform = ResponseTransform.fit(y, fit.pilot.transform.power)
    response, design = transform.apply(y), evaluate_terms(system.bases, terms)
    prior = fit.expansion_fit.posterior
    problem = RidgeProblem(center_rows(design), response[None])
    posterior = RidgePosterior(problem, prior.prior_variances, prior.noise_variance)

    # The common scale of the prior and the noise is estimated again, for the sake of other outputs.
    residuals = posterior.compute_residuals()[0]
    chi_square = residuals @ residuals / prior.noise_variance + posterior.standardized_squares.sum()
    scale = max(chi_square / (row_count - 1), 1)
    fractions = np.maximum(posterior.compute_residual_fractions() - 1 / row_count, 1e-13)
    noise_draws = draw_noise(prior.noise_variance * scale, residuals, fractions, rng)
    errors = posterior.draw_errors(noise_draws / np.sqrt(scale), rng) * np.sqrt(scale)
    coefficients = posterior.mean + np.pad(errors, [(0, 0), (1, 0)])
    intercepts = np.append(0, noise_draws.mean(axis=1)) - design.mean(axis=1) @ coefficients
    surface = Surface(
        (Expansion(system.index_terms(terms), np.vstack([intercepts, coefficients]).T),),
        Structure("smooth"),
        transform,
        noise_variance=prior.noise_variance * scale,
        dof_fraction=posterior.effective_dof.sum() / row_count,
    )
    deviance = chi_square / scale + row_count * np.log(prior.noise_variance * scale)
    log_evidence = -deviance / 2 - posterior.complexity_penalty - fit.expansion_fit.prior_penalty
    return SurfaceFit(
        surface,
        log_evidence + transform.compute_log_jacobian(y),
        transform.invert(response - residuals / fractions),
    )
