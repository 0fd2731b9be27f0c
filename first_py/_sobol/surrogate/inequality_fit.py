"""A latent function of which some rows give only a bound, fitted by expectation propagation.

That covers a y that is clipped at a limit, an indicator, and the boundary between two regimes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr

from first_py._parallel import check_cancelled
from first_py._sobol.chaos_fit import MIN_NOISE_VARIANCE
from first_py._sobol.chaos_posterior import RidgePosterior, RidgeProblem
from first_py._sobol.surrogate.dictionary import BasisSystem
from first_py._sobol.surrogate.latent import LatentFunction, build_expansions
from first_py._sobol.surrogate.surface import Expansion

# A round selects terms once, and then updates the sites and the prior several times.
_ROUND_COUNT = 5
_STEPS_PER_ROUND = 7
# All sites are updated at once, which oscillates unless each moves only this part of the way.
_DAMPING = 0.6
_INITIAL_NOISE_VARIANCE = 0.05
# One update multiplies the noise variance by a factor within these bounds.
_NOISE_UPDATE_BOUNDS = 0.5, 2
# A bound carries less information than a value, so fewer terms are fitted.
_MAX_TERM_COUNT = 120
# A sharp boundary may misplace this fraction of the smaller class, since it is only approximated.
_MAX_VIOLATION_FRACTION = 0.03


class InequalityFit(NamedTuple):
    """A latent function and its leave-one-out distributions.

    Attributes
    ----------
    expansion, noise_variance, dof_fraction
        As in `Surface`.
    loo_means, loo_stds
        Shape (rows,). Of the function plus noise, at each row given the others.
    is_sharp
        Whether the posterior mean satisfies nearly every bound, so that there may be no noise.
    log_evidence
        The log marginal likelihood, less the hyperprior's penalty.
    """

    expansion: Expansion
    noise_variance: float
    dof_fraction: float
    loo_means: NDArray[np.float64]
    loo_stds: NDArray[np.float64]
    is_sharp: bool
    log_evidence: float

    def compute_loo_probabilities(self) -> NDArray[np.float64]:
        """Return the leave-one-out probability that the function is positive at each row."""
        return ndtr(self.loo_means / self.loo_stds)


def fit_boundary(
    system: BasisSystem, labels: NDArray[np.bool_], rng: np.random.Generator
) -> InequalityFit:
    """Fit a function that is positive where `labels` is true, and negative elsewhere.

    Labels carry too little information to switch off nonlinear terms, so a plane is tried too.
    """
    column_variances = np.full(len(system.bases), 1 / len(system.bases))
    targets, sides = np.zeros(len(labels)), np.where(labels, 1.0, -1.0)
    plane, curved = (
        fit_inequalities(system, targets, sides, column_variances, rng, term_count)
        for term_count in (0, _MAX_TERM_COUNT)
    )
    return curved if curved.log_evidence > plane.log_evidence else plane


def fit_inequalities(
    system: BasisSystem,
    targets: NDArray,
    sides: NDArray,
    column_variances: NDArray,
    rng: np.random.Generator,
    term_count: int = _MAX_TERM_COUNT,
) -> InequalityFit:
    """Fit a function plus noise that is above, at or below `targets` where `sides` is 1, 0 or -1.

    It has `term_count` nonlinear terms. Each row is approximated by a *site*: a normal observation
    with its own precision.
    """
    latent = LatentFunction(system, np.zeros(len(system.bases) + 1), column_variances)
    noise_variance, is_exact = _INITIAL_NOISE_VARIANCE, sides == 0
    precisions = np.where(is_exact, 1 / noise_variance, 1.0)
    shifts = precisions * (targets + sides / 2)
    for step in range(_ROUND_COUNT * _STEPS_PER_ROUND):
        check_cancelled()
        if term_count and step % _STEPS_PER_ROUND == 0:
            latent.select_terms(term_count)
        roots = np.sqrt(precisions)
        problem = RidgeProblem(latent.design * roots, (shifts / roots)[None])
        posterior = RidgePosterior(problem, latent.compute_prior_variances(), 1.0)
        latent.coefficients = posterior.mean[:, 0]

        # The cavity distribution of a row is the posterior without its site.
        means, variances = latent.compute_values(), posterior.compute_variances(latent.design)
        fractions = np.maximum(1 - precisions * variances, 1e-9)
        cavity_means, cavity_variances = (
            (means - shifts * variances) / fractions,
            variances / fractions,
        )
        stds = np.sqrt(cavity_variances + noise_variance)
        slopes, curvatures = _differentiate_log_likelihood(cavity_means - targets, stds, sides)

        site_deviances = np.log(fractions) + precisions * (shifts / precisions - means) ** 2 * (
            1 - 1 / fractions
        )
        deviance = site_deviances.sum() + posterior.standardized_squares.sum()
        log_evidence = -deviance / 2 - posterior.complexity_penalty - latent.compute_penalty()

        ratio = slopes @ slopes / (curvatures.sum() + 1e-300)
        noise_variance *= float(np.clip(ratio, *_NOISE_UPDATE_BOUNDS))
        noise_variance = max(noise_variance, MIN_NOISE_VARIANCE)
        denominators = np.maximum(1 - curvatures * cavity_variances, 1e-9)
        precisions += _DAMPING * (curvatures / denominators + 1e-12 - precisions)
        shifts += _DAMPING * ((slopes + curvatures * cavity_means) / denominators - shifts)
        precisions[is_exact], shifts[is_exact] = (
            1 / noise_variance,
            targets[is_exact] / noise_variance,
        )
        latent.update_prior(posterior.effective_dof)
    minority_count = min(np.sum(sides > 0), np.sum(sides < 0))
    # A boundary is determined by the smaller class, and a clipped function by the unclipped rows.
    informative_count = max(is_exact.sum(), minority_count, 1)
    scores = (cavity_means - targets) / stds
    log_likelihoods = np.where(is_exact, -(scores**2) / 2 - np.log(stds), log_ndtr(sides * scores))
    residuals = is_exact * roots * (targets - means)
    return InequalityFit(
        expansion=build_expansions([latent], posterior, residuals, rng)[0],
        noise_variance=noise_variance,
        dof_fraction=min(posterior.effective_dof.sum() / informative_count, 1),
        loo_means=cavity_means,
        loo_stds=stds,
        is_sharp=bool(
            np.sum(sides * (means - targets) < 0) <= _MAX_VIOLATION_FRACTION * minority_count
        ),
        log_evidence=log_evidence + log_likelihoods.sum(),
    )


def _differentiate_log_likelihood(
    margins: NDArray, stds: NDArray, sides: NDArray
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the slope, and minus the curvature, in `margins` of each row's log likelihood."""
    scores = sides * margins / stds
    hazards = np.exp(-(scores**2) / 2 - log_ndtr(scores)) / np.sqrt(2 * np.pi)
    slopes = np.where(sides == 0, -margins / stds, sides * hazards) / stds
    curvatures = np.where(sides == 0, 1, (hazards * (hazards + scores)).clip(0, 1)) / stds**2
    return slopes, curvatures
