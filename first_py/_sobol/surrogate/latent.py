"""The state of a latent function during an iterative fit: its terms, coefficients and prior."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from first_py._sobol.chaos_basis import evaluate_terms, hash_terms
from first_py._sobol.chaos_fit import find_first_occurrences
from first_py._sobol.chaos_posterior import RidgePosterior
from first_py._sobol.chaos_prior import HierarchicalPrior
from first_py._sobol.surrogate.dictionary import BasisSystem
from first_py._sobol.surrogate.surface import Expansion, draw_noise

# The prior variance of a constant, for a response of unit variance.
_INTERCEPT_VARIANCE = 9.0


class LatentFunction:
    """An expansion in `system`, which starts as the affine function with `coefficients`.

    `column_variances`, of shape (columns,), starts the prior.

    Attributes
    ----------
    coefficients, design
        Shapes (1 + terms,) and (1 + terms, rows). The constant comes first.
    """

    def __init__(
        self, system: BasisSystem, coefficients: NDArray, column_variances: NDArray
    ) -> None:
        self._system, self.coefficients = system, coefficients
        self._prior = HierarchicalPrior(system.bases, column_variances)
        self._linear_terms = self._terms = np.eye(len(system.bases), dtype=np.int16)
        self._set_terms(self._terms)

    def compute_values(self) -> NDArray[np.float64]:
        """Return the function on the training rows."""
        return self.coefficients @ self.design

    def compute_prior_variances(self) -> NDArray[np.float64]:
        """Return the prior variance of each coefficient."""
        return np.append(_INTERCEPT_VARIANCE, self._term_prior.compute_variances())

    def compute_penalty(self) -> float:
        """Return minus the log hyperprior density."""
        return self._term_prior.compute_penalty()

    def select_terms(self, count: int) -> None:
        """Keep the linear terms, and the `count` others of the largest prior variance."""
        self._prior.copy_parameters(self._term_prior)
        candidates = np.vstack([self._terms, self._prior.find_top_terms(count)])
        candidates = candidates[find_first_occurrences(candidates)]
        variances = self._prior.build_term_prior(candidates).compute_variances()
        variances[: len(self._linear_terms)] = np.inf
        order = np.argsort(-variances, kind="stable")
        self._set_terms(candidates[order[: len(self._linear_terms) + count]])

    def update_prior(self, effective_dof: NDArray) -> None:
        """Take a Newton step on the hyperparameters, given each coefficient's `effective_dof`."""
        squares = self.coefficients[1:] ** 2 / self._term_prior.compute_variances()
        self._term_prior.update_parameters(squares, effective_dof[1:])

    def build_expansion(self, errors: NDArray) -> Expansion:
        """Return the finished function, with `errors` of shape (coefficients, draws)."""
        coefficients = self.coefficients + np.pad(errors.T, [(1, 0), (0, 0)])
        return Expansion(self._system.index_terms(self._terms), coefficients)

    def _set_terms(self, terms: NDArray) -> None:
        previous = dict(zip(hash_terms(self._terms).tolist(), self.coefficients[1:], strict=True))
        carried = [previous.get(key, 0.0) for key in hash_terms(terms).tolist()]
        self.coefficients = np.append(self.coefficients[0], carried)
        self._terms, self._term_prior = terms, self._prior.build_term_prior(terms)
        values = evaluate_terms(self._system.bases, terms)
        self.design = np.pad(values, [(1, 0), (0, 0)], constant_values=1)


def split_by_latent(latents: Sequence[LatentFunction], values: NDArray) -> list[NDArray]:
    """Split `values`, whose first axis runs over the coefficients of all `latents`."""
    return np.split(values, np.cumsum([len(latent.coefficients) for latent in latents[:-1]]))


def build_expansions(
    latents: Sequence[LatentFunction],
    posterior: RidgePosterior,
    residuals: NDArray,
    rng: np.random.Generator,
) -> list[Expansion]:
    """Return the finished `latents`, with draws from their joint `posterior` and `residuals`."""
    fractions = posterior.compute_residual_fractions()
    noise_draws = draw_noise(posterior.noise_variance, residuals, fractions, rng)
    errors = posterior.draw_errors(noise_draws, rng)
    return list(
        map(LatentFunction.build_expansion, latents, split_by_latent(latents, errors), strict=True)
    )
