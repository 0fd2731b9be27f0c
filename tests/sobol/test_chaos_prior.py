"""The hierarchical prior: its beam search, and the update of its hyperparameters."""

from itertools import product

import numpy as np

from first_py._sobol.chaos_basis import evaluate_terms
from first_py._sobol.chaos_posterior import RidgePosterior, RidgeProblem
from first_py._sobol.chaos_prior import HierarchicalPrior


def compute_log_marginal_likelihood(design, y, prior_variances, noise_variance):
    """Return the Gaussian log density of `y`, up to a constant."""
    covariance = design.T * prior_variances @ design + noise_variance * np.eye(len(y))
    return -(np.linalg.slogdet(covariance)[1] + y @ np.linalg.solve(covariance, y)) / 2


def test_beam_search_finds_terms_of_largest_prior_variance(bases):
    prior = HierarchicalPrior(bases, np.array([0.5, 0.1, 0.02]))
    function_numbers = [range(len(basis.functions) + 1) for basis in bases]
    nonconstant_terms = np.array(list(product(*function_numbers))[1:], np.int16)
    variances = prior.build_term_prior(nonconstant_terms).compute_variances()
    expected_terms = nonconstant_terms[np.argsort(-variances)[:20]]
    assert set(map(tuple, expected_terms)) <= set(map(tuple, prior.find_top_terms(40)))


def test_each_update_increases_penalized_marginal_likelihood(bases):
    noise_variance = 0.05
    prior = HierarchicalPrior(bases, np.full(3, 0.1))
    terms = prior.find_top_terms(40)
    design, term_prior = evaluate_terms(bases, terms), prior.build_term_prior(terms)
    uses_only_first_column = ~terms[:, 1:].any(axis=1)
    y = design[uses_only_first_column][:2].sum(axis=0)
    objectives = []
    for _ in range(6):
        variances = term_prior.compute_variances()
        log_likelihood = compute_log_marginal_likelihood(design, y, variances, noise_variance)
        objectives.append(log_likelihood - term_prior.compute_penalty())
        posterior = RidgePosterior(RidgeProblem(design, y[None]), variances, noise_variance)
        term_prior.update_parameters(posterior.standardized_squares, posterior.effective_dof)
    assert (np.diff(objectives) > 0).all()
    assert objectives[-1] > objectives[0] + 3
