"""Empirical Bayes fit of a polynomial chaos expansion.

The fit alternates between selecting the terms of the largest prior variance, and maximizing the
marginal likelihood over the hyperparameters of the prior.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._parallel import check_cancelled
from first_py._sobol.chaos_basis import (
    MultiIndices,
    UnivariateBasis,
    evaluate_terms,
    filter_identifiable_terms,
    hash_terms,
)
from first_py._sobol.chaos_posterior import RidgePosterior, RidgeProblem
from first_py._sobol.chaos_prior import HierarchicalPrior, TermPrior

# Terms whose variance fractions sum to less than this over √rows are left out of the fit.
TRUNCATION_TOLERANCE = 0.01
# With noise the tolerance is this many noise standard deviations over √rows, if that is larger.
_TOLERANCE_PER_NOISE_STD = 0.25
# On few rows additional terms cost little, so both truncation thresholds shrink with the row count.
_MAX_TOLERANCE_PER_SQUARED_ROW_COUNT = 1e-10
_MIN_SIGNAL_TO_NOISE_PER_ROW = 1e-4
# A term is detectable if its prior variance is this multiple of its sampling variance.
_MIN_SIGNAL_TO_NOISE = 0.5

# A round selects terms once, and then takes several Newton steps on the hyperparameters.
_MAX_ROUNDS = 8
_NEWTON_STEPS_PER_ROUND = 4
# The fit has converged when no total index changes by this plus a third of its standard error.
_CONVERGENCE_TOLERANCE = 0.002

# Time is cubic in the number of terms. Very many columns raise this limit.
_MAX_TERM_COUNT = 800
_MAX_TERMS_PER_COLUMN = 4
# The design matrix has at most this many entries (256 MB), unless that allows too few terms.
_MAX_DESIGN_SIZE = 1 << 25
_MIN_TERM_LIMIT = 32
# The first round is small: on many rows terms are expensive, and the selection model has already
# found most of them.
_INITIAL_DESIGN_SIZE = 1 << 17
_INITIAL_TERMS_PER_COLUMN = 12
_TERM_BUDGET_GROWTH = 4
# These many terms are fitted whatever their prior variance, so that the data can correct the prior.
_MIN_TERM_COUNT = 16

# The floor keeps the fit of a deterministic y well conditioned.
MIN_NOISE_VARIANCE = 1e-7
# One update multiplies the noise variance by a factor within these bounds.
_NOISE_UPDATE_BOUNDS = 0.1, 10
# The hyperparameters are fitted to the same rows, which takes about this many degrees of freedom,
# or one for so many rows if that is fewer.
_HYPERPARAMETER_DOF = 5
_ROWS_PER_HYPERPARAMETER_DOF = 10


class InitialEstimate(NamedTuple):
    """The starting point of a fit, for a response of unit variance.

    Attributes
    ----------
    column_variances
        Shape (columns,). The variance that depends on each column.
    noise_variance
        The variance of the whitened residuals.
    terms
        Terms to consider in the first round, in addition to those that the prior proposes.
    design_effect
        The factor by which the row weights inflate the effective noise variance.
    """

    column_variances: NDArray[np.float64]
    noise_variance: float
    terms: MultiIndices
    design_effect: float


class ExpansionFit(NamedTuple):
    """The fit of outputs that have a common prior.

    Attributes
    ----------
    terms, posterior
        The fitted terms, and the posterior of their coefficients.
    truncated_terms, truncated_variances
        The best candidates that were not fitted, and their prior variances.
    noise_variance
        The variance of the whitened residuals, corrected for overfitting.
    log_likelihood_ratio
        The log marginal likelihood relative to pure noise, minus the hyperprior's penalty.
    prior_penalty
        That penalty.
    """

    terms: MultiIndices
    posterior: RidgePosterior
    truncated_terms: MultiIndices
    truncated_variances: NDArray[np.float64]
    noise_variance: float
    log_likelihood_ratio: float
    prior_penalty: float


def fit_expansion(
    bases: Sequence[UnivariateBasis],
    whiten_rows: Callable[[NDArray], NDArray],
    response: NDArray,
    initial: InitialEstimate,
    *,
    filter_terms: bool = True,
) -> ExpansionFit:
    """Fit `response`, of shape (outputs, rows), by products of the functions in `bases`.

    `response` has unit variance, and `whiten_rows` has already been applied to it. If
    `filter_terms` is True, only terms that pass `filter_identifiable_terms` are fitted.
    """
    output_count, row_count = response.shape
    noise_variance, design_effect = initial.noise_variance, initial.design_effect
    term_budget, max_term_count = _compute_term_limits(row_count, len(bases), len(initial.terms))
    prior = HierarchicalPrior(bases, initial.column_variances)
    keep_terms = partial(filter_identifiable_terms, bases) if filter_terms else np.asarray
    terms = keep_terms(initial.terms)
    terms = terms[find_first_occurrences(terms)]
    problem: RidgeProblem | None = None
    total_indices = np.full(len(bases), np.inf)

    for _ in range(_MAX_ROUNDS):
        proposed_terms = keep_terms(prior.find_top_terms(2 * term_budget))
        candidates, is_new = _merge_terms(terms, proposed_terms)
        variances = prior.build_term_prior(candidates).compute_variances()
        if problem is None:  # The prior has not yet learned that the initial terms matter.
            variances[~is_new] += initial.column_variances.min()
        is_fitted = _select_terms(variances, noise_variance * design_effect, row_count, term_budget)
        new_variance = variances[is_fitted & is_new].sum()
        if problem is None or new_variance > _compute_tolerance(noise_variance, row_count):
            terms = candidates[is_fitted]
            term_budget = min(_TERM_BUDGET_GROWTH * term_budget, max_term_count)
            problem = RidgeProblem(whiten_rows(evaluate_terms(bases, terms)), response)
        else:
            is_fitted = ~is_new

        term_prior = prior.build_term_prior(terms)
        for _ in range(_NEWTON_STEPS_PER_ROUND):
            check_cancelled()
            posterior = RidgePosterior(
                problem, term_prior.compute_variances(), noise_variance * design_effect
            )
            effective_dof = output_count * posterior.effective_dof
            term_prior.update_parameters(posterior.standardized_squares, effective_dof)
            noise_variance = update_noise_variance(
                noise_variance, posterior.residual_sum_of_squares, posterior, row_count
            )
        prior.copy_parameters(term_prior)

        previous_indices = total_indices
        total_indices = np.mean(posterior.mean**2, axis=1) @ (terms > 0)
        max_change = np.abs(total_indices - previous_indices).max()
        if max_change < _CONVERGENCE_TOLERANCE + np.sqrt(noise_variance / row_count) / 3:
            break

    # The truncated terms are part of the residuals, so their sum cannot exceed the noise variance.
    truncated_variances = variances[~is_fitted]
    truncated_variances *= min(noise_variance / (truncated_variances.sum() + 1e-300), 1)
    return ExpansionFit(
        terms=terms,
        posterior=posterior,
        truncated_terms=candidates[~is_fitted],
        truncated_variances=truncated_variances,
        noise_variance=noise_variance,
        log_likelihood_ratio=_compute_log_likelihood_ratio(
            posterior, term_prior, design_effect, total_dof=output_count * (row_count - 1)
        ),
        prior_penalty=term_prior.compute_penalty(),
    )


def _compute_term_limits(
    row_count: int, column_count: int, initial_term_count: int
) -> tuple[int, int]:
    """Return the maximum number of terms in the first round, and in any round."""
    time_limit = max(_MAX_TERM_COUNT, _MAX_TERMS_PER_COLUMN * column_count)
    memory_limit = max(_MAX_DESIGN_SIZE // row_count, _MIN_TERM_LIMIT)
    initial_limit = max(
        _INITIAL_DESIGN_SIZE // row_count,
        _INITIAL_TERMS_PER_COLUMN * column_count + initial_term_count,
    )
    return min(initial_limit, time_limit, memory_limit), min(time_limit, memory_limit)


def find_first_occurrences(terms: MultiIndices) -> NDArray[np.intp]:
    """Return the sorted indices at which each distinct row of `terms` first occurs."""
    return np.sort(np.unique(hash_terms(terms), return_index=True)[1])


def _merge_terms(
    current_terms: MultiIndices, proposed_terms: MultiIndices
) -> tuple[MultiIndices, NDArray[np.bool_]]:
    """Return the union of both lists, and a mask of the terms not in `current_terms`."""
    terms = np.vstack([current_terms, proposed_terms])
    indices = find_first_occurrences(terms)
    return terms[indices], indices >= len(current_terms)


def _select_terms(
    variances: NDArray, noise_variance: float, row_count: int, max_count: int
) -> NDArray[np.bool_]:
    """Return a mask of at most `max_count` terms, those of the largest prior `variances`.

    The list ends where terms are undetectable, or together too small to change an index.
    """
    order = np.argsort(-variances, kind="stable")
    min_signal_to_noise = min(row_count * _MIN_SIGNAL_TO_NOISE_PER_ROW, _MIN_SIGNAL_TO_NOISE)
    is_detectable = variances[order] > min_signal_to_noise * noise_variance / row_count
    tail_fractions = np.cumsum(variances[order[::-1]])[::-1] / variances.sum()
    exceeds_tolerance = tail_fractions > _compute_tolerance(noise_variance, row_count) / 2
    count = int(np.count_nonzero(is_detectable & exceeds_tolerance))
    return np.argsort(order) < min(max(count, _MIN_TERM_COUNT), max_count)


def _compute_tolerance(noise_variance: float, row_count: int) -> float:
    """Return a variance fraction that is negligible beside the standard errors of the indices."""
    tolerance = max(TRUNCATION_TOLERANCE, np.sqrt(noise_variance) * _TOLERANCE_PER_NOISE_STD)
    return min(row_count**2 * _MAX_TOLERANCE_PER_SQUARED_ROW_COUNT, tolerance / np.sqrt(row_count))


def update_noise_variance(
    noise_variance: float, residual_squares: float, posterior: RidgePosterior, row_count: int
) -> float:
    """Return the fixed-point update of `noise_variance`, given the sum of `residual_squares`."""
    output_count = posterior.mean.shape[1]
    hyperparameter_dof = min(_HYPERPARAMETER_DOF, row_count / _ROWS_PER_HYPERPARAMETER_DOF)
    chi_square = residual_squares / noise_variance + hyperparameter_dof
    ratio = chi_square / (output_count * posterior.residual_dof)
    return max(noise_variance * float(np.clip(ratio, *_NOISE_UPDATE_BOUNDS)), MIN_NOISE_VARIANCE)


def _compute_log_likelihood_ratio(
    posterior: RidgePosterior, term_prior: TermPrior, design_effect: float, total_dof: int
) -> float:
    """Return the penalized log ratio of `posterior` to pure noise, each at its optimal variance."""
    ridge_penalty = posterior.noise_variance * posterior.standardized_squares.sum()
    unexplained_fraction = (posterior.residual_sum_of_squares + ridge_penalty) / total_dof
    log_ratio = -total_dof / 2 * np.log(unexplained_fraction + 1e-300) / design_effect
    return log_ratio - posterior.complexity_penalty - term_prior.compute_penalty()
