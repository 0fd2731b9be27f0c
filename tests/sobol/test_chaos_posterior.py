"""Bayesian ridge regression, against the closed-form posterior."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from first_py._sobol.chaos_posterior import RidgePosterior, RidgeProblem


@pytest.mark.parametrize("term_count", [10, 60], ids=["primal", "dual"])
def test_posterior_matches_closed_form(term_count, rng):
    row_count, noise_variance = 30, 0.3
    design = rng.normal(size=(term_count, row_count))
    response = rng.normal(size=(2, row_count))
    prior_variances = rng.random(term_count)
    covariance = np.linalg.inv(design @ design.T / noise_variance + np.diag(1 / prior_variances))

    posterior = RidgePosterior(RidgeProblem(design, response), prior_variances, noise_variance)

    assert_allclose(posterior.mean, covariance @ design @ response.T / noise_variance, atol=1e-9)
    assert_allclose(posterior.effective_dof, 1 - covariance.diagonal() / prior_variances, atol=1e-9)
    residuals = posterior.compute_residuals()
    assert posterior.residual_sum_of_squares == pytest.approx(np.sum(residuals**2))
    noise_draws = noise_variance**0.5 * rng.normal(size=(20_000, row_count))
    errors = posterior.draw_errors(noise_draws, rng)
    assert_allclose(np.cov(errors), covariance, atol=0.04 * covariance.max())
