"""Bayesian ridge regression by Gibbs sampling."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from first_py.linear.frame import read_model_frame
from first_py.linear.spectrum import Shrinkage, StandardizedSVD
from first_py.linear.table import Table
from first_py.options import check_count, check_fraction


@dataclass(frozen=True, eq=False, repr=False)
class BayesianRidge(Shrinkage):
    """A posterior sample. `coef` is the Rao-Blackwellized posterior mean.

    Attributes
    ----------
    draws : ndarray
        One row of coefficients for each draw, in the original units.
    kappa, sigma : ndarray
        The draws of the penalty and of the noise standard deviation.
    """

    draws: np.ndarray
    kappa: np.ndarray
    sigma: np.ndarray

    def credible_interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Return the equal-tailed credible interval of each coefficient.

        Parameters
        ----------
        level : float
            The posterior probability of each interval.

        Returns
        -------
        lower, upper : ndarray
            One limit for each of `names`.
        """
        check_fraction("level", level)
        lower, upper = np.quantile(self.draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return lower, upper

    def summary(self) -> Table:
        """Return the posterior means with their 95% credible intervals."""
        lower, upper = self.credible_interval()
        columns = {"estimate": self.coef, "2.5%": lower, "97.5%": upper}
        return replace(super().summary(), columns=columns)


def bayesian_ridge(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    n_draws: int = 5000,
    burn_in: int = 500,
    random_state: int | np.random.Generator = 0,
) -> BayesianRidge:
    """Average ridge regression over the posterior of its penalty.

    The intercept has a flat prior, the noise precision phi has density 1/phi, the standardized
    coefficients are N(0, 1/(phi * kappa)), and kappa is Gamma(shape 1/2, rate 1/2).

    Parameters
    ----------
    X, y, data
        As for `lm`.
    n_draws : int
        The number of draws to return.
    burn_in : int
        The number of initial draws to discard.
    random_state : int or numpy.random.Generator

    Returns
    -------
    BayesianRidge
    """
    check_count("n_draws", n_draws, 1)
    check_count("burn_in", burn_in, 0)
    svd = StandardizedSVD(read_model_frame(X, y, data))
    if svd.is_exact_fit and svd.residual_df:
        raise ValueError("The fit is exact, so the noise has no proper posterior. Use lm.")
    rng = np.random.default_rng(random_state)
    chains = _run_gibbs_sampler(svd, burn_in + n_draws, rng)
    gamma, phi, kappa = (chain[burn_in:] for chain in chains)
    draws = _draw_coefficients(svd, gamma, phi, kappa, rng)
    factors = svd.compute_ridge_factors(kappa[:, None]).mean(axis=0)
    return svd.build_result(
        BayesianRidge, "Bayesian ridge", factors, draws=draws, kappa=kappa, sigma=phi**-0.5
    )


def _run_gibbs_sampler(
    svd: StandardizedSVD, draw_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `draw_count` draws of gamma (the coefficients of `svd`'s components), phi and kappa.

    The sampler alternates (phi, gamma | kappa) and (kappa | phi, gamma). Drawing phi and gamma as
    one block mixes faster.
    """
    eigenvalues = svd.singular_values**2
    squared_effects = svd.effects**2
    cross_products = svd.singular_values * svd.effects
    # The loop transforms each of these standard draws, in place, into a conditional draw.
    gamma = rng.standard_normal((draw_count, svd.component_count))
    phi = rng.standard_gamma((svd.row_count - svd.has_intercept) / 2, draw_count)
    kappa = rng.standard_gamma((svd.component_count + 1) / 2, draw_count)
    current_kappa = 1.0
    for draw in range(draw_count):
        precision = eigenvalues + current_kappa
        phi[draw] /= (svd.ols_rss + current_kappa * np.sum(squared_effects / precision)) / 2
        gamma[draw] = cross_products / precision + gamma[draw] / np.sqrt(phi[draw] * precision)
        kappa[draw] /= (1 + phi[draw] * gamma[draw] @ gamma[draw]) / 2
        current_kappa = kappa[draw]
    return gamma, phi, kappa


def _draw_coefficients(
    svd: StandardizedSVD,
    gamma: np.ndarray,
    phi: np.ndarray,
    kappa: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw all coefficients in original units, given each draw of `gamma`, `phi` and `kappa`."""
    slopes = gamma @ svd.loadings
    if svd.component_count < len(svd.scales):
        # In the null space of X, the posterior is the prior.
        prior_draws = rng.standard_normal(slopes.shape) / np.sqrt(phi * kappa)[:, None]
        slopes += prior_draws - (prior_draws @ svd.loadings.T) @ svd.loadings
    draws = svd.unstandardize_slopes(slopes)
    if svd.has_intercept:
        draws[:, 0] += rng.standard_normal(len(draws)) / np.sqrt(svd.row_count * phi)
    return draws
