"""Penalized quasi-likelihood under a link, with prior variances from the marginal likelihood."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, log_softmax, logit, softmax

from first_py._parallel import check_cancelled
from first_py._prediction import hyperparameters
from first_py._prediction.gram import invert_cholesky

_MAX_LOG_MEAN = 80.0  # exp of more would overflow single precision
_MAX_GRADIENT_STEPS, _MAX_HALVINGS = 12, 20
# Conjugate gradient ends when a step gains less than this much log likelihood, or this much for
# each coefficient, whose sampling error alone costs 0.5.
_CONVERGENCE_TOLERANCE, _TOLERANCE_PER_COEFFICIENT = 0.05, 0.002
_MIN_DISPERSION = 1e-7  # of a standardized y, whose inner products have single precision


def apply_inverse_link(link: str, predictor: NDArray) -> NDArray:
    """Return the mean for a linear `predictor` of shape (outputs, rows)."""
    match link:
        case "log":
            return np.exp(np.minimum(predictor, _MAX_LOG_MEAN))
        case "logit":
            return expit(predictor)
        case "softmax":
            return softmax(predictor, axis=0)
    return predictor


def apply_link(link: str, mean: NDArray) -> NDArray:
    """Return a linear predictor whose inverse link is `mean`. It is finite at a mean of 0 or 1."""
    match link:
        case "log" | "softmax":
            return np.log(np.maximum(mean, 1e-300))
        case "logit":
            return logit(np.clip(mean, 1e-300, 1 - 1e-16))
    return mean


def shift_mean(link: str, mean: NDArray, shift: NDArray) -> NDArray:
    """Return `mean` + `shift`, limited so that it stays strictly within the range of `link`."""
    if link == "identity":
        return mean + shift
    margin = hyperparameters.MIN_SMOOTHED_MEAN_FRACTION
    return np.clip(mean + shift, margin * mean, None if link == "log" else 1 - margin * (1 - mean))


def compute_variance_function(link: str, mean: NDArray) -> NDArray:
    """Return the variance at `mean` over the dispersion. It is also d mean / d predictor."""
    match link:
        case "log":
            return mean
        case "logit" | "softmax":
            return mean * (1 - mean)
    return np.ones_like(mean)


def _compute_losses(link: str, predictor: NDArray, target: NDArray) -> NDArray:
    """Return each row's negative quasi-log-likelihood, up to a constant."""
    match link:
        case "log":
            losses = apply_inverse_link(link, predictor) - target * predictor
        case "logit":
            losses = -log_expit(predictor) + (1 - target) * predictor
        case "softmax":
            losses = -target * log_softmax(predictor, axis=0)
        case _:
            losses = np.square(target - predictor) / 2
    return losses.sum(axis=0)


class LinkProblem(NamedTuple):
    """A regression under a link.

    Attributes
    ----------
    values
        Shape (terms, rows). The first term is the intercept.
    block_of_term, prior_variances
        Each term's block, and each block's initial prior variance over the noise variance.
    target
        Shape (outputs, rows): of order 1, and within the link's range.
    weights
        Shape (rows,), of mean 1.
    is_categorical
        Whether `target` holds class indicators, whose dispersion is known.
    """

    values: NDArray[np.float32]
    block_of_term: NDArray[np.intp]
    prior_variances: NDArray[np.float64]
    target: NDArray[np.float64]
    weights: NDArray[np.float64]
    is_categorical: bool


class LinkFit(NamedTuple):
    """A fit under a link.

    Attributes
    ----------
    coefficients
        Shape (terms, outputs).
    mean
        The fitted values, of shape (outputs, rows).
    covariance_factor
        F, where FᵀF is the posterior covariance of one output's coefficients.
    effective_parameter_count
        The trace of the hat matrix.
    dispersion
        The variance of the weighted score, over that which the variance function implies.
    prior_variances
        The final prior variance of each term's coefficient.
    """

    coefficients: NDArray[np.float64]
    mean: NDArray[np.float64]
    covariance_factor: NDArray[np.float64]
    effective_parameter_count: float
    dispersion: float
    prior_variances: NDArray[np.float64]


def fit_link(problem: LinkProblem, link: str) -> LinkFit:
    """Fit by iteratively reweighted least squares, with MacKay's (1992) updates of the priors.

    Outputs share one weighted Gram matrix, which preconditions conjugate gradient. With one output
    that matrix is the Hessian, so the first step is Newton's.
    """
    values, blocks, _, target, weights, _ = problem
    gram = _compute_weighted_gram(values, weights)
    priors = problem.prior_variances.copy()
    factor = invert_cholesky(gram + np.diag(1 / priors[blocks]))
    coefficients = factor.T @ (factor @ _multiply(values, (target * weights).T))
    mean = predictor = _multiply(coefficients.T, values)
    if link != "identity":
        predictor = _initialize_predictor(link, mean, target @ weights / len(weights))
        mean = apply_inverse_link(link, predictor)
    for iteration in range(1 if link == "identity" else hyperparameters.REWEIGHTING_COUNT):
        check_cancelled()
        curvature = weights * compute_variance_function(link, mean).mean(axis=0)
        # Scaling the loss keeps priors in units of the noise variance of the working response.
        loss_scale = 1 / (curvature.mean() + 1e-300)
        if link != "identity":
            gram = _compute_weighted_gram(values, curvature * loss_scale)
            factor = invert_cholesky(gram + np.diag(1 / priors[blocks]))
        if link != "identity" and not iteration:
            working = loss_scale * (curvature * predictor + weights * (target - mean))
            coefficients = factor.T @ (factor @ _multiply(values, working.T))
        for update in range(hyperparameters.PRIOR_UPDATE_COUNT + 1):
            effective_counts = np.bincount(
                blocks, 1 - np.einsum("ij,ij->j", factor, factor) / priors[blocks]
            )
            parameter_count = min(effective_counts.sum(), len(weights) - 1)
            noise = loss_scale * _estimate_dispersion(problem, link, mean, parameter_count)
            precisions = 1 / priors[blocks]
            coefficients = _minimize_loss(
                problem, link, coefficients, precisions, factor, loss_scale, noise
            )
            predictor = _multiply(coefficients.T, values)
            mean = apply_inverse_link(link, predictor)
            if update < hyperparameters.PRIOR_UPDATE_COUNT:
                squares = np.bincount(blocks, np.mean(coefficients**2, axis=1)) / noise
                damping = hyperparameters.PRIOR_DAMPING
                priors[1:] = ((squares + damping * priors) / (effective_counts.clip(0) + damping))[
                    1:
                ]
                factor = invert_cholesky(gram + np.diag(1 / priors[blocks]))
    return LinkFit(
        coefficients,
        mean,
        factor * np.sqrt(noise),
        parameter_count,
        noise / loss_scale,
        noise * priors[blocks],
    )


def choose_link(problem: LinkProblem) -> str:
    """Return "identity" or "log", whichever has the smaller generalized cross-validation error."""
    row_step = -(-len(problem.weights) // hyperparameters.LINK_CHOICE_ROWS)
    rows, terms = slice(None, None, row_step), slice(hyperparameters.LINK_CHOICE_TERMS)
    blocks = problem.block_of_term[terms]
    sample = problem._replace(
        values=np.ascontiguousarray(problem.values[terms, rows]),
        block_of_term=blocks,
        prior_variances=problem.prior_variances[: blocks[-1] + 1],
        target=problem.target[:, rows],
        weights=problem.weights[rows],
    )
    fits = {link: fit_link(sample, link) for link in ("identity", "log")}
    # Errors are relative to one fit's mean, so that a few large values do not decide.
    scale = np.abs(fits["identity"].mean) + 0.05 * problem.target.mean()

    def compute_error(link: str) -> float:
        error = np.sum(sample.weights * (sample.target - fits[link].mean) ** 2 / scale)
        return error / (1 - fits[link].effective_parameter_count / len(sample.weights)) ** 2

    is_log_better = compute_error("log") < hyperparameters.MAX_LOG_ERROR_RATIO * compute_error(
        "identity"
    )
    return "log" if is_log_better else "identity"


def _multiply(left: NDArray, right: NDArray) -> NDArray[np.float64]:
    """Return a matrix product in single precision, so that the terms' values are never copied."""
    product = left.astype(np.float32, copy=False) @ right.astype(np.float32, copy=False)
    return product.astype(np.float64)


def _compute_weighted_gram(values: NDArray[np.float32], weights: NDArray) -> NDArray[np.float64]:
    """Return the Gram matrix of `values` under `weights`, summed over blocks of rows."""
    gram, roots = np.zeros((len(values),) * 2), np.sqrt(weights).astype(np.float32)
    for start in range(0, len(roots), 2048):
        block = values[:, start : start + 2048] * roots[start : start + 2048]
        gram += block @ block.T
    return gram


def _initialize_predictor(link: str, linear_fit: NDArray, output_means: NDArray) -> NDArray:
    """Return the link of `linear_fit`, after moving that into the link's range."""
    means = output_means[:, None]
    predictor = np.log(np.maximum(linear_fit, 0.1 * means) + 1e-30)
    if link == "logit":
        predictor -= np.log(np.maximum(1 - linear_fit, 0.1 * (1 - means)) + 1e-30)
    return predictor


def _estimate_dispersion(
    problem: LinkProblem, link: str, mean: NDArray, parameter_count: float
) -> float:
    """Return the variance of the weighted score, over that which the variance function implies."""
    weights, squares = problem.weights, (problem.target - mean) ** 2
    if problem.is_categorical and link != "identity":
        # This is 1 without weights. An oversampled class is known better than its weight implies.
        dispersion = np.min((squares @ weights**2 + 1e-300) / (squares @ weights + 1e-300))
    else:
        variances = compute_variance_function(link, mean).sum(axis=0) @ weights + 1e-300
        dispersion = (
            squares.sum(axis=0) @ weights**2 / variances / (1 - parameter_count / len(weights))
        )
    return max(float(dispersion), _MIN_DISPERSION)


def _minimize_loss(
    problem: LinkProblem,
    link: str,
    coefficients: NDArray,
    precisions: NDArray,
    factor: NDArray,
    loss_scale: float,
    noise: float,
) -> NDArray[np.float64]:
    """Minimize the penalized loss from `coefficients`, preconditioned by `factor`ᵀ `factor`."""
    values, target, weights = problem.values, problem.target, problem.weights * loss_scale

    def compute_objective(predictor: NDArray, coefficients: NDArray) -> float:
        penalty = precisions @ np.sum(coefficients**2, axis=1) / 2
        return float(_compute_losses(link, predictor, target) @ weights + penalty)

    predictor = _multiply(coefficients.T, values)
    objective = compute_objective(predictor, coefficients)
    direction, previous_norm = np.zeros_like(coefficients), np.inf
    tolerance = max(_CONVERGENCE_TOLERANCE, _TOLERANCE_PER_COEFFICIENT * coefficients.size)
    for _ in range(_MAX_GRADIENT_STEPS):
        mean = apply_inverse_link(link, predictor)
        descent = (
            _multiply(values, ((target - mean) * weights).T) - precisions[:, None] * coefficients
        )
        newton_step = factor.T @ (factor @ descent)
        norm = float(np.vdot(descent, newton_step))
        if norm < 2 * tolerance * noise:
            break
        direction, previous_norm = newton_step + norm / previous_norm * direction, norm
        change = _multiply(direction.T, values)
        curvatures = compute_variance_function(link, mean) * change**2
        curvature = curvatures.sum(axis=0) @ weights + precisions @ np.sum(direction**2, axis=1)
        step = np.vdot(descent, direction) / curvature
        for _ in range(_MAX_HALVINGS):
            new_objective = compute_objective(
                predictor + step * change, coefficients + step * direction
            )
            if new_objective < objective:
                break
            step /= 2
        else:
            break
        coefficients, predictor = coefficients + step * direction, predictor + step * change
        objective = new_objective
    return coefficients
